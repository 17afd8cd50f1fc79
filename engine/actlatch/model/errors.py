"""What actlatch raises, and what an adapter raises to say how a call ended."""

from datetime import datetime


class ActlatchError(Exception):
    """The base of every error that actlatch raises."""


class PolicyError(ActlatchError, ValueError):
    """The policy cannot be read, or does not allow the engine that was asked for."""


class RequestError(ActlatchError, ValueError):
    """A request or a request file is malformed.

    Raised by an adapter's `targets`, it denies the request as `invalid_input`. Its text is shown
    to the caller, so it should quote no payload value.
    """


class StoreError(ActlatchError):
    """The store cannot be opened or written. The message says whether anything may be sent."""


class NoStore(StoreError):
    """Nothing has made the store yet."""


class StoreForbids(StoreError):
    """The database does not let this connection do that: it lacks the right, or is to a standby."""


class OperatorError(ActlatchError):
    """An operator's command was refused, and changed nothing."""


class AdapterSignal(Exception):
    """How an adapter says that its call ended. `code` is stored: keep secrets out of it."""

    def __init__(self, code: str = "") -> None:
        super().__init__(code)
        self.code = code


class NotSent(AdapterSignal):
    """Raise this only with proof that nothing left. The action is `released` and may run again.

    A fault of the set-up, such as bad credentials, belongs here, so that it uses no id up.
    `retry_at` is when the destination expects to be ready.
    """

    def __init__(self, code: str = "", *, retry_at: datetime | None = None) -> None:
        super().__init__(code)
        self.retry_at = retry_at


class NoBytesLeft(NotSent):
    """Proof that not one byte was written, so the destination cannot have seen the key."""


class UnprovenAbsence(NotSent):
    """From a bundled `verify`: "not there", said only by a status that a proxy could give too."""


class Refused(AdapterSignal):
    """Raise this when the destination judged this request and said no. The action is `failed`."""


class InDoubt(AdapterSignal):
    """Raise this when the effect may have happened. The action is `unknown`.

    Any other exception has the same result, but only its type and place are stored. This one's
    `code` is stored. With `timed_out`, the reason is `unknown_after_timeout`. `retry_at` is when
    the destination expects to be ready, for an operation that may send an unknown again.
    """

    def __init__(
        self, code: str = "", *, timed_out: bool = False, retry_at: datetime | None = None
    ) -> None:
        super().__init__(code)
        self.timed_out = timed_out
        self.retry_at = retry_at
