"""What passes between the engine and an adapter."""

import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Protocol

import attrs

from actlatch.model.errors import ActlatchError
from actlatch.model.request import Request, field_names, frozen_payload, require_text


@attrs.frozen(kw_only=True)
class Observation:
    """What an adapter sees at the destination right now.

    `target` is the one that a submission would reach, `certain` says whether the adapter is sure
    of that, and `draft` whether someone's unsent input is in the way.
    """

    connected: bool = True
    target: str | None = attrs.field(default=None, repr=False)
    certain: bool = True
    draft: bool = attrs.field(default=False, repr=lambda draft: repr(bool(draft)))


@attrs.frozen
class Attempt:
    """One call to `submit`. `key` is the same for every attempt at an id."""

    key: str
    _deadline: float = attrs.field(repr=False)
    _store_mark: Callable[[str], object] = attrs.field(repr=False)
    _is_cancelled: Callable[[], bool] = attrs.field(default=bool, repr=False)
    # Commits a transaction's body in the engine's store, for a bundled adapter's own ledger rows.
    _write: Callable[[Callable[[Any], object]], object] = attrs.field(default=bool, repr=False)

    @property
    def cancelled(self) -> bool:
        """True once the caller has cancelled. If nothing has left yet, raise `NotSent`."""
        return self._is_cancelled()

    @property
    def seconds_left(self) -> float:
        """How long the caller will still wait."""
        return max(0.0, self._deadline - time.monotonic())

    def mark(self, boundary: str) -> None:
        """Store how far the call has come. An unknown reports the last mark: put no secret in it.

        Raises `StoreError` if the mark cannot be stored.
        """
        self._store_mark(boundary)


# The attempts that the running code is inside, innermost last.
ATTEMPTS: ContextVar[tuple[Attempt, ...]] = ContextVar("actlatch_attempts", default=())


def current_attempt() -> Attempt:
    """The attempt that the calling code runs in. Raises `ActlatchError` outside an action."""
    attempts = ATTEMPTS.get()
    if not attempts:
        raise ActlatchError("current_attempt() works only while an action is being submitted.")
    return attempts[-1]


@attrs.frozen
class Event:
    """Something that arrived, such as a message. `own` marks the account's own messages.

    `id` must be the same each time the source lists the event. `engine.poll` fills `operation` in.
    """

    id: str = attrs.field(validator=require_text)
    target: str = attrs.field(validator=require_text)
    payload: Mapping[str, Any] = attrs.field(
        factory=dict, converter=frozen_payload, repr=field_names, hash=False
    )
    own: bool = attrs.field(default=False, kw_only=True)
    operation: str = attrs.field(default="", kw_only=True)


class _Submits(Protocol):
    def submit(self, request: Request, attempt: Attempt, /) -> Any: ...


class _Reads(Protocol):
    def read(self, request: Request, /) -> Any: ...


class _Polls(Protocol):
    def poll(self) -> Any: ...


class _PollsFromCursor(Protocol):
    def poll(self, cursor: Any) -> Any: ...


# Any of these may also have `observe(request)`, `verify(action)`, `targets(request)`, and the
# flags `inline` and `offline`.
Adapter = _Submits | _Reads | _Polls | _PollsFromCursor
