"""A SQLite store in memory, for the thousands of short scenarios that `explore` runs."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from actlatch.store import actions
from actlatch.store.base import SingleQuery, Transaction
from actlatch.store.rows import StoredAction
from actlatch.store.sqlite.store import SqliteStore

# The rows of each table.
Contents = dict[str, list[Any]]


class MemoryStore(SqliteStore):
    """It has the real store's tables and queries, and is gone once it is closed."""

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__(Path("throwaway"), clock=clock)
        names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'meta'"
        self._tables = self.read(lambda tx: [name for (name,) in tx.execute(names, ()).fetchall()])

    @property
    def shift_s(self) -> float:
        """Its time is `clock` alone, even while a test moves that of every other store."""
        return 0.0

    @shift_s.setter
    def shift_s(self, _shift_s: float) -> None:
        pass

    def dump(self) -> Contents:
        def select_all(tx: Transaction) -> Contents:
            return {
                name: tx.execute(f"SELECT * FROM {name}", ()).fetchall() for name in self._tables
            }

        return self.read(select_all)

    def restore(self, contents: Contents) -> None:
        """Go back to what `dump` gave. Unlike SQLite's own backup, this keeps prepared queries."""

        def replace_all(tx: Transaction) -> None:
            for name in self._tables:
                tx.execute(f"DELETE FROM {name}", ())
                for row in contents.get(name, ()):
                    tx.execute(f"INSERT INTO {name} VALUES (?{', ?' * (len(row) - 1)})", row)

        self.write(replace_all, False)

    def action(self, space: str, id: str) -> StoredAction | None:
        """The action as it is stored, with nothing settled first."""
        return self.read(SingleQuery(actions.load, space=space, id=id))

    def count_again(self, space: str, id: str, times: int) -> None:
        """Make the limits count an action's one submission `times` more, as if others like it went.

        That fills a limit of many thousands at once.
        """

        def copy(tx: Transaction) -> None:
            tx.execute(
                "WITH RECURSIVE copies(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM copies "
                "WHERE n < ?) INSERT INTO usage "
                "SELECT space, operation, scope, at, action, -n, counted, amounts "
                "FROM usage, copies "
                "WHERE action = (SELECT seq FROM actions WHERE space = ? AND id = ?)",
                (times, space, id),
            )
            tx.execute("DELETE FROM windows", ())

        self.write(copy, False)

    def hold_for_fork(self) -> None:
        """There are no file locks to protect, and closing the connection would lose the store."""

    def _prepare_file(self, create: bool) -> None:
        pass

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            ":memory:", isolation_level=None, check_same_thread=False, cached_statements=256
        )
        self._migrate(db)
        self._adopt_key(db)
        self._db = db
        return db

    def _scrub(self) -> None:
        self._scrub_due = False
