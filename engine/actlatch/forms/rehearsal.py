"""A guard that answers to a store: what it holds is in the ledger, and a pause ends it."""

import os
import threading
from functools import partial
from typing import Self

from actlatch.adapters.browser.setup import Setup
from actlatch.browser import Held
from actlatch.browser.capture import Capture
from actlatch.model.errors import ActlatchError, StoreError
from actlatch.model.states import Reason
from actlatch.model.text import printable
from actlatch.run import decisions
from actlatch.run.opening import open_under
from actlatch.store import pauses
from actlatch.store.base import Transaction

_WATCH_S = 0.1


class Rehearsal:
    """Runs `guard` for a `with` block. Entering raises `ActlatchError` during a pause.

    A later pause, or a failure to write, stops the proxy and sets `stopped`. Leaving the block
    then raises it. `capture` is the folder under which the held requests' values are written.
    """

    def __init__(
        self,
        setup: Setup,
        store: str | os.PathLike[str] | None,
        id: str | None = None,
        port: int = 0,
        capture: str | os.PathLike[str] | None = None,
        has_page: bool = False,
    ) -> None:
        self.id = id or f"rehearsal:{os.urandom(4).hex()}"
        self.capture = None if capture is None else Capture(capture, self.id, keeps_page=has_page)
        self.guard = setup.guard(self._record, port, self.capture)
        self.stopped: ActlatchError | None = None
        self._setup = setup
        self._store, _ = open_under(setup.policy, store, None, create=True)
        self._recorded = 0
        self._progress = threading.Condition()
        self._over = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="actlatch", daemon=True)

    def __enter__(self) -> Self:
        self._refuse_if_paused()
        self._save_capture()
        self.guard.__enter__()
        self._watcher.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._over.set()
        self._watcher.join()
        with self._progress:
            self._progress.wait_for(lambda: self._recorded >= len(self.guard.held))
        self._store.close()
        if self.stopped:
            raise self.stopped
        self._save_capture()

    def _save_capture(self) -> None:
        if self.capture:
            self.capture.save()

    def _refuse_if_paused(self) -> None:
        operation = self._setup.name
        if self._store.read(lambda tx: pauses.stopping(tx, operation)):
            raise ActlatchError(
                f"{printable(operation)} is paused, so its rehearsal cannot reach the site. "
                "Start it again after: actlatch resume"
            )

    def _watch(self) -> None:
        try:
            while not self._over.wait(_WATCH_S):
                self._refuse_if_paused()
                self._save_capture()
        except ActlatchError as error:
            self.stopped = error
        finally:
            self.guard.__exit__()

    def _record(self, held: Held) -> None:
        try:
            body = partial(record_held, self._setup, self.id, Reason.HELD_IN_REHEARSAL, held)
            self._store.write(body, False)
        except StoreError as error:
            self.stopped = error
            self._over.set()
        finally:
            with self._progress:
                self._recorded += 1
                self._progress.notify_all()


def record_held(setup: Setup, id: str, reason: Reason, held: Held, tx: Transaction) -> None:
    words = {"button": held.label, "step": held.step}
    decisions.record(
        tx,
        setup.policy,
        id=id,
        operation=setup.name,
        adapter="rehearsal" if reason is Reason.HELD_IN_REHEARSAL else "browser",
        target=f"{held.method} {held.host}{held.path}",
        reason=reason,
        code=", ".join([held.reason, *(f"{k}: {v}" for k, v in words.items() if v)]),
        # The guard keeps no trace of a value, not even its size.
        sizes=dict.fromkeys(held.fields, 0),
    )
