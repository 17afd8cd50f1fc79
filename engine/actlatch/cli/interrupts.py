"""Ctrl-C, SIGTERM and SIGHUP during a run: they cut rows short, but never the counting of one."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from actlatch.cli import exits

_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]


class Interrupts:
    """Within `with`, each signal that asks the process to stop raises `KeyboardInterrupt`.

    One that is ignored, as under `nohup`, or that the host program handles, is left alone.
    """

    def __init__(self) -> None:
        self._first: int | None = None
        self._interrupt: Callable[[], None] | None = None
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                default = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
                if signal.getsignal(number) is default:
                    self._before[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_exception: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    @property
    def exit_code(self) -> int:
        return exits.SIGNALLED + (self._first or signal.SIGINT)

    @contextmanager
    def first_calls(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Within `with`, the first signal only calls `interrupt`. A further Ctrl-C still raises."""
        self._interrupt = interrupt
        try:
            yield
        finally:
            self._interrupt = None
        self.raise_if_signalled()

    def raise_if_signalled(self) -> None:
        """For a signal that came as the work ended, or whose exception another error replaced."""
        if self._first is not None:
            raise KeyboardInterrupt

    def _handle(self, number: int, _frame: object) -> None:
        if self._first is None:
            self._first = number
            if self._interrupt is not None:
                self._interrupt()
                return
        elif number != signal.SIGINT:
            # A supervisor often signals both the process and its group, which is no sign of hurry.
            return
        raise KeyboardInterrupt
