"""The HTTP adapter: one request for one attempt, never repeated and never redirected.

`request` makes the request, `connection` carries it, and `reply` judges the answer
by the rule in `status`. `oauth` gets the token, where the policy asks for one.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from actlatch.adapters.credentials import credentials_in, must_hide
from actlatch.adapters.http import reply as http_reply
from actlatch.adapters.http import request as http_request
from actlatch.adapters.http.oauth import TokenCache
from actlatch.adapters.http.options import HttpOptions, HttpVerifyOptions
from actlatch.adapters.verify import asking
from actlatch.model.adapter import Attempt
from actlatch.model.errors import AdapterSignal
from actlatch.model.payload import strings
from actlatch.model.records import Action
from actlatch.model.request import Request
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options
from actlatch.policy.variables import VARIABLE

if TYPE_CHECKING:
    from actlatch.adapters.http.connection import Connection

T = TypeVar("T")

# A shorter value is no secret, and would be found inside any word.
_SHORTEST_SECRET = 6


class HttpAdapter:
    """Safe to share between threads and across a fork. Making one touches nothing outside."""

    def __init__(self, operation: Operation) -> None:
        self._options: HttpOptions = read_options(operation)
        self._timeout = operation.timeout
        self._method = self._options.method_for(operation.kind)
        self._folder = operation.folder
        self._variables = {n for text in strings(operation.options) for n in VARIABLE.findall(text)}
        self._tokens = TokenCache(operation.timeout)
        self.carries_key = self._options.carries_key
        # A deque needs no lock, and so has none for a fork to inherit while it is held.
        self._idle: deque[Connection] = deque()
        self._closed = False

    def targets(self, request: Request) -> list[str]:
        """The one target. Raises `RequestError` for a request that could not be sent as it is."""
        http_request.check(self._options, self._method, request)
        return [request.target]

    def submit(self, request: Request, attempt: Attempt) -> dict[str, Any]:
        """Return a receipt, or raise `NotSent`, `Refused` or `InDoubt`."""
        return self._exchange(
            http_reply.receipt,
            request,
            attempt.key,
            attempt.seconds_left,
            lambda: attempt.cancelled,
        )

    def read(self, request: Request) -> Any:
        """Return the reply's JSON or text, or raise as `submit` does."""
        return self._exchange(http_reply.content, request, None, self._timeout)

    @property
    def verify(self) -> Callable[[Action], dict[str, Any]] | None:
        """None unless the options say how to ask."""
        verify = self._options.verify
        return None if verify is None else partial(self._ask, verify)

    def close(self) -> None:
        """Close the idle connections. One that is in use closes when its call ends."""
        self._closed = True
        while connection := self._take_idle():
            connection.close()

    def _ask(self, verify: HttpVerifyOptions, action: Action) -> dict[str, Any]:
        deadline = time.monotonic() + self._timeout
        with asking():
            question = http_request.build_question(self._options, verify, action, self._folder)
            reply = self._send(question, deadline)
        return http_reply.verified(verify, action, reply)

    def _exchange(
        self,
        judge: Callable[[HttpOptions, http_reply.Reply], T],
        request: Request,
        key: str | None,
        seconds: float,
        is_cancelled: Callable[[], bool] = bool,
    ) -> T:
        deadline = time.monotonic() + seconds
        prepared = http_request.build(self._options, self._method, request, key, self._folder)
        reply = self._send(prepared, deadline, is_cancelled)
        try:
            return judge(self._options, reply)
        except AdapterSignal as signal:
            if self._options.error_fields:
                secrets = [s for s in self._secrets(prepared) if len(s) >= _SHORTEST_SECRET]
                signal.code = http_reply.explained(self._options, reply, signal.code, secrets)
            raise

    def _secrets(self, prepared: http_request.Prepared) -> Iterator[str]:
        yield from (os.environ.get(name, "").strip() for name in self._variables)
        url = prepared.outgoing.url
        # Without a password, the name is the key.
        yield self._options.password or self._options.username or ""
        yield url.password or url.username
        yield from (value for name, value in url.params.multi_items() if must_hide(name))
        yield from credentials_in(self._options.template)
        for name, value in prepared.outgoing.headers:
            if must_hide(name):
                yield value.rpartition(" ")[2]

    def _send(
        self,
        prepared: http_request.Prepared,
        deadline: float,
        is_cancelled: Callable[[], bool] = bool,
    ) -> http_reply.Reply:
        oauth = self._options.oauth
        if oauth is None or not prepared.needs_token:
            return self._carry(prepared, deadline, is_cancelled)
        asking = http_request.build_token_request(
            self._options, oauth, prepared.route.tls, self._folder
        )
        token = self._tokens.get(asking, deadline, is_cancelled)
        prepared.outgoing.headers.append(("Authorization", f"Bearer {token}"))
        reply = self._carry(prepared, deadline, is_cancelled)
        # The request is not repeated here. The next attempt gets a new token.
        if reply.status == 401:
            self._tokens.forget(token)
        return reply

    def _carry(
        self, prepared: http_request.Prepared, deadline: float, is_cancelled: Callable[[], bool]
    ) -> http_reply.Reply:
        from actlatch.adapters.http.connection import Connection

        while (connection := self._take_idle()) and not connection.serves(prepared.route):
            connection.close()
        connection = connection or Connection(prepared.route)
        try:
            return connection.exchange(prepared.outgoing, deadline, is_cancelled)
        finally:
            self._idle.append(connection)
            if self._closed:
                self.close()

    def _take_idle(self) -> "Connection | None":
        try:
            return self._idle.pop()
        except IndexError:
            return None
