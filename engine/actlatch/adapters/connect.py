"""Opening a connection within a time limit, for the HTTP and SMTP adapters."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol, TypeVar


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


def connect_within(seconds: float, connect: Callable[[], C]) -> C:
    """Return what `connect` opens, or raise `TimeoutError`. A late connection is closed.

    A socket's own timeout is not enough: a name look-up has none, and each of a host's addresses
    gets a whole one, as does each read of a TLS handshake under gevent. So `connect` runs on a
    thread that can be left behind.
    """
    connected: Future[C] = Future()

    def work() -> None:
        try:
            connected.set_result(connect())
        except Exception as error:
            connected.set_exception(error)

    threading.Thread(target=work, name="actlatch-connect", daemon=True).start()
    try:
        return connected.result(seconds)
    except BaseException:
        connected.add_done_callback(_discard)
        raise


def _discard(connected: Future[C]) -> None:
    if connected.exception() is None:
        connected.result().close()
