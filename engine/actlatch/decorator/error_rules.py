"""`errors`, `not_sent` and `refused`: how a client's failure becomes an adapter's signal.

Only a failure of the function's one write proves anything. So any sign of another request, or of
a request with no answer, outranks both the HTTP rules and the types that the user named.
"""

import inspect
import itertools
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any

from actlatch.adapters.http import status
from actlatch.decorator import clients, sent_requests
from actlatch.decorator.clients import Reply
from actlatch.decorator.sent_requests import Sent
from actlatch.model.errors import AdapterSignal, InDoubt, NoBytesLeft, NotSent, Refused
from actlatch.model.text import describe_error
from actlatch.run.bindings import Method

ErrorTypes = type[Exception] | tuple[type[Exception], ...]

_READS = ("GET", "HEAD", "OPTIONS")
_MULTI_STATUS = 207


class ErrorRules:
    def __init__(self, errors: str | None, not_sent: ErrorTypes, refused: ErrorTypes) -> None:
        if errors not in (None, "http"):
            raise ValueError(f'errors is "http" or None, not {errors!r}.')
        self._http = errors == "http"
        self._not_sent, self._refused = _types("not_sent", not_sent), _types("refused", refused)
        for both in (cls for cls in self._not_sent if cls in self._refused):
            raise ValueError(f"{both.__name__} is in both not_sent and refused. Keep it in one.")

    def around(self, call: Method) -> Method:
        """The same call, raising a signal wherever these rules know how it ended."""
        if not (self._http or self._not_sent or self._refused):
            return call
        sent_requests.start_noting()

        async def finish(awaitable: Awaitable[Any], sent: list[Sent]) -> Any:
            with self._reading_errors(sent):
                value = await awaitable
            return self._checked(value, sent)

        async def call_async(*arguments: object) -> Any:
            return await finish(call(*arguments), [])

        def call_sync(*arguments: object) -> Any:
            sent: list[Sent] = []
            with self._reading_errors(sent):
                value = call(*arguments)
            # A plain wrapper around an `async def` returns its coroutine.
            return finish(value, sent) if inspect.iscoroutine(value) else self._checked(value, sent)

        return call_async if inspect.iscoroutinefunction(call) else call_sync

    @contextmanager
    def _reading_errors(self, sent: list[Sent]) -> Iterator[None]:
        try:
            with sent_requests.noted_in(sent):
                yield
        except AdapterSignal:
            raise
        except Exception as error:
            try:
                signal = self._signal(error, sent)
            except Exception:
                # An exception that cannot be read proves nothing.
                signal = None
            if signal is None:
                raise
            raise _standing_for(error, signal) from error

    def _checked(self, value: Any, sent: list[Sent]) -> Any:
        if not self._http:
            return value
        reply = clients.response_reply(value)
        history = reply.history if reply else None
        if _write_was_redirected(sent) or any(earlier // 100 == 3 for earlier in history or ()):
            # Even a 200, which may be a sign-in page.
            code = f"http_{reply.status}_after_redirect" if reply else "redirected"
            raise _standing_for(None, InDoubt(code))
        if reply is None or _is_success(reply):
            return value
        raise _standing_for(None, _by_status(reply, sent))

    def _signal(self, error: Exception, sent: list[Sent]) -> AdapterSignal | None:
        """None leaves the exception as it is, which makes the action unknown."""
        chain, causes = clients.chain(error), clients.causes(error)
        if signs := _signs_that_bytes_left(chain):
            return InDoubt(describe_error(error), timed_out=any(map(clients.is_timeout, signs)))
        found = [reply for one in chain for reply in clients.error_replies(one)]
        # One exception may report the response that another only holds. The report is kept.
        replies = {r.source_id: r for r in sorted(found, key=lambda r: r.from_client)}
        if len(replies) > 1 or any(map(clients.shows_earlier_request, chain)):
            return None
        connect = next(filter(None, map(clients.failed_connect, causes)), None)
        if connect and (sent or replies):
            return None
        named = self._named(error)
        for reply in replies.values():
            is_cause = any(r.from_client for one in causes for r in clients.error_replies(one))
            return self._after_reply(reply, sent, named, self._http and is_cause)
        if connect and self._http and not any(clients.method_of(e) in _READS for e in causes):
            return NoBytesLeft(connect)
        # To be refused, a request has to leave.
        return named if len(sent) <= (1 if isinstance(named, Refused) else 0) else None

    def _after_reply(
        self, reply: Reply, sent: list[Sent], named: AdapterSignal | None, reads_status: bool
    ) -> AdapterSignal | None:
        proved = _by_status(reply, sent)
        by_status = proved if reads_status else None
        if named is None or _follows_another_request(reply, sent):
            return by_status
        if _is_success(reply):
            return named if isinstance(named, Refused) else by_status
        if isinstance(status.failure(reply.status, reply.headers, ()), InDoubt):
            return by_status
        if sent and not reply.from_client and isinstance(named, NotSent):
            # A request left, and nothing shows what it got.
            return None
        # The status and the user agree that nothing happened.
        if isinstance(by_status, NotSent):
            return by_status
        if isinstance(named, NotSent):
            named.retry_at = status.retry_at(reply.headers)
        return named

    def _named(self, error: Exception) -> AdapterSignal | None:
        """The nearest class decides, so one list may name a subclass of the other's."""
        for cls in type(error).__mro__:
            if cls in self._not_sent:
                return NotSent(type(error).__name__)
            if cls in self._refused:
                return Refused(type(error).__name__)
        return None


def _types(argument: str, given: ErrorTypes) -> tuple[type[Exception], ...]:
    types = tuple(given) if isinstance(given, tuple | list) else (given,)
    for cls in types:
        if cls in (Exception, BaseException):
            raise ValueError(
                f"{argument} cannot be {cls.__name__}, which also covers errors that come after "
                "the effect. Name the exact types."
            )
        if not (isinstance(cls, type) and issubclass(cls, Exception)):
            shown = cls.__name__ if isinstance(cls, type) else f"a {type(cls).__name__} object"
            raise TypeError(
                f"{argument} takes a subclass of Exception, or a tuple of them, not {shown}."
            )
        if issubclass(cls, AdapterSignal):
            raise ValueError(f"{argument} cannot be {cls.__name__}, which says how a call ended.")
    return types


def _signs_that_bytes_left(chain: list[BaseException]) -> list[BaseException]:
    # The socket's own timeout or reset is no such sign where it is why a connect failed.
    excused = {
        id(cause)
        for error in filter(clients.failed_connect, chain)
        for cause in clients.causes(error)
        if type(cause).__module__ in ("builtins", "ssl")
    }
    return [e for e in chain if id(e) not in excused and clients.shows_bytes_left(e)]


def _is_success(reply: Reply) -> bool:
    return reply.status // 100 == 2 and reply.status != _MULTI_STATUS


def _write_was_redirected(sent: list[Sent]) -> bool:
    """A redirect of a read casts no doubt, unless a read is all that was seen."""
    has_write = any(one.method not in _READS for one in sent)
    return any(
        after.follows_redirect and (before.method not in _READS or not has_write)
        for before, after in itertools.pairwise(sent)
    )


def _follows_another_request(reply: Reply, sent: list[Sent]) -> bool:
    return len(sent) > 1 or bool(reply.history)


def _by_status(reply: Reply, sent: list[Sent]) -> AdapterSignal:
    """What the status proves, if it is known to answer the one write."""
    if _follows_another_request(reply, sent):
        return InDoubt(f"http_{reply.status}_after_another_request")
    may_hide_a_redirect = reply.history is None and not sent
    is_read = reply.method in _READS or any(one.method in _READS for one in sent)
    if may_hide_a_redirect or is_read or not reply.from_client:
        return InDoubt(f"http_{reply.status}")
    return status.failure(reply.status, reply.headers, ())


def _standing_for(error: Exception | None, signal: AdapterSignal) -> AdapterSignal:
    """`Outcome.exception` shows `error` in the signal's place."""
    vars(signal)["stands_for"] = error
    return signal
