"""Counting actions by operation and state, again and again, without reading them all each time.

An action's row is never deleted, and its operation never changes. So each operation's total is kept
here, up to a `seq` below which no more rows can appear, and only later rows are added to it. The
unconfirmed actions are counted afresh from their index, and the rest are confirmed.
"""

import threading
from collections import Counter
from functools import partial
from typing import NamedTuple

from actlatch.admin import lapsed
from actlatch.admin.admin import Admin
from actlatch.model.records import Pause
from actlatch.model.states import State
from actlatch.store import pauses, tallies
from actlatch.store.base import Transaction

# If a writer takes longer, the newest rows are counted for this once, and again the next time.
_WAIT_FOR_WRITERS_S = 0.25


class Figures(NamedTuple):
    """The store at one moment. Both mappings are keyed by operation and state."""

    counts: dict[tuple[str, str], int]
    oldest_s: dict[tuple[str, str], float]
    pauses: tuple[Pause, ...]


class Census:
    """Threads may share one. Its first count reads every action."""

    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._lock = threading.Lock()
        self._totals: Counter[str] = Counter()
        self._bookmark: tallies.Bookmark | None = None

    def count(self) -> Figures:
        # Otherwise a dead worker's action would stay `submitted`, and set off no alarm.
        self._admin._recover_if_allowed()  # noqa: SLF001
        store = self._admin._store  # noqa: SLF001
        with self._lock:
            settled = store.settled_seq("actions", _WAIT_FOR_WRITERS_S) or 0
            while True:
                if figures := store.read(partial(self._advance, settled)):
                    return figures

    def _advance(self, settled: int, tx: Transaction) -> Figures | None:
        """Add new rows to the totals. None if there are more than one transaction should read."""
        space = self._admin.setting.space
        if self._bookmark is not None and not tallies.has_row(tx, self._bookmark):
            self._totals, self._bookmark = Counter(), None
        after = self._bookmark.seq if self._bookmark else 0
        added, last = tallies.added(tx, space, after, settled)
        if last is not None:
            self._totals, self._bookmark = self._totals + Counter(added), last
            if last.seq - after >= tallies.STRIDE:
                return None
        newest = tallies.by_operation(tx, space, last.seq if last else after)
        totals = self._totals + Counter(newest)
        counts: dict[tuple[str, str], int] = {
            (operation, State.CONFIRMED): total for operation, total in totals.items()
        }
        oldest_s = {}
        for operation, state, actions, since in tallies.unconfirmed(tx, space):
            counts[operation, state] = actions
            counts[operation, State.CONFIRMED] -= actions
            oldest_s[operation, state] = max(tx.now - since, 0.0)
        for action in lapsed.find(tx, space):
            unknown = (action.operation, State.UNKNOWN)
            counts[action.operation, State.SUBMITTED] -= 1
            counts[unknown] = counts.get(unknown, 0) + 1
            oldest_s[unknown] = max(oldest_s.get(unknown, 0.0), tx.now - action.updated_at)
        return Figures(counts, oldest_s, pauses.in_force(tx))
