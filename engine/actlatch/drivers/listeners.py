"""Telling listeners and the log what happened.

Listeners run on a thread of their own, and hear of each action's moves in order. A slow one on the
run's thread would use up its lease, and so could break it.
"""

import contextvars
import logging
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from actlatch.drivers.sync import run_in_new_loop
from actlatch.drivers.threads import Lane, Threads, run_logged
from actlatch.model.log import LOG
from actlatch.model.outcome import Outcome
from actlatch.model.records import REMARKS, Transition
from actlatch.model.states import State
from actlatch.model.text import describe_error, printable
from actlatch.run import views
from actlatch.store.rows import Entry, StoredAction

Listener = Callable[[Transition], object]

# How long a caller waits for listeners to hear of its run, and how far they may fall behind.
CATCH_UP_S = 1.0
_MOST_WAITING = 100_000


def log_outcome(outcome: Outcome[Any]) -> None:
    if outcome.state is State.UNKNOWN:
        LOG.warning("%s", outcome.message)
    elif LOG.isEnabledFor(logging.INFO):
        # Not the message: a guard of the user's own may have put anything in it.
        facts = (outcome.mode, outcome.reason, outcome.replayed and "replayed")
        details = ", ".join(str(fact) for fact in facts if fact)
        LOG.info("%s is %s (%s)", printable(outcome.id, 200), outcome.state, details)


def _log_move(move: Transition) -> None:
    LOG.debug("%s: %s from %s to %s", move.id, move.trigger, move.source, move.state)


class Listeners:
    def __init__(self, listeners: Iterable[Listener], mode: str, threads: Threads) -> None:
        self._listeners = tuple(listeners)
        for listener in self._listeners:
            if not callable(listener):
                raise TypeError(f"A listener is a function, not {type(listener).__name__}.")
        self._mode = mode
        self._lane: Lane[Callable[[], object]] = Lane(threads, self._work)
        self._thread: int | None = None
        self._missed = False
        # Set when a caller's wait for the listeners timed out, and cleared when they catch up.
        self.behind = False

    def publish(self, moves: list[tuple[StoredAction, Entry]]) -> None:
        """Called by the store after a commit, so it only queues, and never raises."""
        listeners = self._listeners
        if LOG.isEnabledFor(logging.DEBUG):
            listeners += (_log_move,)
        if listeners and len(self._lane) < _MOST_WAITING:
            context = contextvars.copy_context()
            try:
                self._lane.put(partial(context.run, self._deliver, listeners, moves))
            except RuntimeError:
                # Logged later, since a log handler is user code and the store is still locked.
                self._missed = True

    def when_caught_up(self, callback: Callable[[], None]) -> bool:
        """Call `callback` once every published move is delivered.

        Returns False, and never calls it, if the caller should not wait.
        """
        if self._missed:
            self._missed = False
            LOG.error("Listeners missed some transitions, since no thread could start.")
        wanted = self._listeners or LOG.isEnabledFor(logging.DEBUG)
        if not wanted or self.behind or self._thread == threading.get_ident():
            return False
        try:
            self._lane.put(callback)
        except RuntimeError:
            # Only an idle lane needs a new thread, so nothing is left to wait for.
            return False
        return True

    def catch_up(self) -> None:
        if self._listeners or LOG.isEnabledFor(logging.DEBUG):
            done = threading.Event()
            if self.when_caught_up(done.set) and not done.wait(CATCH_UP_S):
                self.behind = True

    def _work(self, jobs: list[Callable[[], object]]) -> None:
        self._thread = threading.get_ident()
        for job in jobs:
            run_logged(job)
        self._thread = None
        self.behind = self.behind and len(self._lane) > 0

    def _deliver(
        self, listeners: tuple[Listener, ...], moves: list[tuple[StoredAction, Entry]]
    ) -> None:
        for action, entry in moves:
            if entry.trigger not in REMARKS:
                run_logged(partial(self._tell, listeners, action, entry))

    def _tell(self, listeners: tuple[Listener, ...], action: StoredAction, entry: Entry) -> None:
        move = views.transition(action, entry, self._mode)
        for listener in listeners:
            try:
                if hasattr(answer := listener(move), "__await__"):
                    run_in_new_loop(answer)
            except BaseException as error:
                LOG.error("A listener raised %s on %s.", describe_error(error), move.id)
