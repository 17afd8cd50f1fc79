"""One life of a flow under the crash sweep. It patches the engine, so it runs only in a child."""

import inspect
import json
import os
import signal
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from actlatch.drivers.sync import run_in_new_loop
from actlatch.model.outcome import OutcomeError
from actlatch.run.call import Answer, Call
from actlatch.store import actions, opening
from actlatch.store.base import Transaction
from actlatch.store.sqlite.store import SqliteStore


class Child:
    """Counts the flow's steps, dies at number `stop_at`, and leaves word of its end in `report`."""

    def __init__(self, folder: Path, report: Path, stop_at: int | None, restarted: bool) -> None:
        self._folder, self._report = folder, report
        self._stop_at, self._restarted = stop_at, restarted
        self._steps = 0
        self._opened: set[Path] = set()
        self._lock = threading.RLock()

    def run(self, flow: Callable[[Path], object]) -> None:
        self._watch_store()
        self._watch_calls()
        try:
            if inspect.isawaitable(value := flow(self._folder)):
                run_in_new_loop(value)
        except BaseException as error:
            clean_exit = isinstance(error, SystemExit) and not error.code
            # After a crash, stopping at an unknown is a right thing to do.
            gave_up = self._restarted and isinstance(error, OutcomeError | SystemExit)
            if not (clean_exit or gave_up):
                self._die("failed", f"raised an exception.\n\n{traceback.format_exc()}")
        self._die("ended", "")

    def _die(self, kind: str, text: str) -> None:
        """No `except`, `finally` or exit handler runs after this, and no other step."""
        with self._lock:
            self._report.write_text(json.dumps([kind, text]))
            os.kill(os.getpid(), signal.SIGKILL)

    def _step(self, where: str) -> None:
        with self._lock:
            self._steps += 1
            if self._steps == self._stop_at:
                self._die("killed", f"{where} (step {self._steps})")

    def _confine(self, path: Path | str) -> None:
        if isinstance(path, str) or not path.resolve().is_relative_to(self._folder):
            self._die(
                "failed",
                "used a store outside the folder that it was given. Make the engine inside the "
                'flow, with store=folder / "actlatch.db".',
            )

    def _watch_store(self) -> None:
        real_open, real_write = SqliteStore.__init__, SqliteStore.write

        def open_store(store: SqliteStore, path: Path, **options: Any) -> None:
            self._confine(path)
            self._step("before opening the store")
            real_open(store, path, **options)
            with self._lock:
                if self._restarted and path.resolve() not in self._opened:
                    self._opened.add(path.resolve())
                    # Moving the clock instead would also reset limits and approvals.
                    real_write(store, actions.end_leases, False)
            self._step("after opening the store")

        def write(store: SqliteStore, body: Callable[[Transaction], Any], sync: bool) -> Any:
            self._confine(store.path)
            what = "a commit"

            def up_to_the_commit(tx: Transaction) -> Any:
                nonlocal what
                value = body(tx)
                if tx.moves:
                    action, _entry = tx.moves[-1]
                    what = f"the commit of {action.id} as {action.state}"
                self._step(f"before {what}")
                return value

            value = real_write(store, up_to_the_commit, sync)
            self._step(f"after {what}")
            return value

        # A policy that names PostgreSQL must not lead a test to the real store.
        patch.object(opening, "require_psycopg", lambda url: self._confine(str(url))).start()
        patch.object(SqliteStore, "__init__", open_store).start()
        patch.object(SqliteStore, "write", write).start()

    def _watch_calls(self) -> None:
        real_enter, real_end = Call.enter, Call.end

        def enter(call: Call) -> bool:
            self._step(f"before {_named(call)}")
            return real_enter(call)

        def end(call: Call, answer: Answer) -> None:
            self._step(f"after {_named(call)}")
            real_end(call, answer)

        patch.object(Call, "enter", enter).start()
        patch.object(Call, "end", end).start()


def _named(call: Call) -> str:
    name = "submit" if call.submission else getattr(call.function, "__name__", "a call")
    id = getattr(call.argument, "id", None)
    return f"{name} for {id}" if id else name
