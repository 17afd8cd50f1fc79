"""Ctrl-C during a run of a file: it cuts a row short, but never the counting of one."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from actlatch.model.outcome import Outcome
from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.runtime.desk import Desk


class Interrupts:
    """Within `with`, a first Ctrl-C waits for the next `allowed()`. A second never waits."""

    def __init__(self) -> None:
        self._allowed = self.pressed = False
        self._ours = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    def __enter__(self) -> "Interrupts":
        if self._ours:
            signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._allowed = True
        try:
            if self.pressed:
                raise KeyboardInterrupt
            yield
        finally:
            self._allowed = False

    def _handle(self, *_signal: object) -> None:
        at_once, self.pressed = self._allowed or self.pressed, True
        if at_once:
            raise KeyboardInterrupt


def cut_short(desk: Desk, request: Request, since: datetime) -> Outcome[Any] | None:
    """The outcome that an interrupted run stored but could not return. None if it never began."""
    rows = [row for row in desk.ledger(id=request.id, since=since) if row.ended_at is not None]
    if not rows:
        return None
    row = rows[-1]
    action = None if row.state in (State.DENIED, State.PREVIEWED) else desk.show(row.id)
    # The answer may have come since the interruption, so the stored action has the last word.
    latest = action or row
    unsent = f"{row.id} is {row.state}{f' ({row.reason})' if row.reason else ''}, and was not sent."
    return Outcome(
        id=row.id,
        mode=row.mode,
        state=latest.state,
        stored_state=action.state if action else None,
        reason=latest.reason,
        code=latest.code,
        message=action.message if action else unsent,
        result=action.result if action else None,
        replayed=row.replayed,
        invocations=row.invocations,
        run_id=row.run_id,
        guards=row.guards,
    )
