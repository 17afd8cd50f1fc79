"""What the engine needs from a database."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, partial
from typing import Any, Literal, Protocol, TypeVar

from actlatch.model.errors import StoreError
from actlatch.store.footprint import Lock
from actlatch.store.rows import Entry, StoredAction

T = TypeVar("T")

LOCK_WAIT_S = 15.0

SURVEY = "EXISTS (SELECT 1 FROM windows), EXISTS (SELECT 1 FROM pauses WHERE lifted_at IS NULL)"


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


Execute = Callable[[str, Sequence[Any]], Cursor]


class Transaction:
    """One transaction: ways to run SQL, the time at its start, and the moves that it made.

    A query names the lock that covers it through `find`, `reads` or `changes`. As written here,
    those are for a transaction that has the store to itself, or that only reads.
    """

    execute: Execute
    # `execute` for a change whose result is not needed, so a store may send it later.
    queue: Callable[[str, Sequence[Any]], object]
    now: float
    writes = False
    # Whether the store has any kept totals or pauses. None until a query has found out.
    has_totals: bool | None = None
    has_pauses: bool | None = None
    # Set when a secret was deleted, so that the store also clears its own copies.
    erased = False

    def __init__(self) -> None:
        self.moves: list[tuple[StoredAction, Entry]] = []
        # `now`, or a little before, by this process's monotonic clock.
        self.began = time.monotonic()
        # What a module of queries has learnt under each lock, and keeps up to date itself.
        self.known: dict[Lock, Any] = {}

    def reads(self, *locks: Lock) -> None:
        """Go on only with these locks, shared or alone."""

    def changes(self, *locks: Lock) -> None:
        """Go on only with these locks alone. What was read ahead under them no longer holds."""

    def has(self, lock: Lock) -> bool:
        """Whether it has the lock, shared or alone."""
        return True

    def ahead(self, lock: Lock) -> Mapping[Hashable, list[Any]]:
        """The rows of what its footprint read ahead under `lock`, if they still hold."""
        return {}

    def forget(self) -> None:
        """Drop what is known or was read ahead, after a change that reaches many locks."""
        self.known.clear()
        self.has_pauses = None

    def survey(self) -> None:
        """Set `has_totals` and `has_pauses`.

        Most stores have neither, so this one query saves each run two.
        """
        if self.has_pauses is None:
            self.has_totals, self.has_pauses = self.execute(f"SELECT {SURVEY}", ()).fetchone()

    def find(self, lock: Lock, sql: str, values: Sequence[Any]) -> Any:
        """The one row that `lock` covers, or None. It may have been read ahead, as part `sql`."""
        return self.execute(sql, values).fetchone()

    def insert(self, table: str, columns: str, values: Sequence[Any]) -> int:
        """Add a row to a table that is keyed by `seq`, and return the new `seq`."""
        raise NotImplementedError

    def change_one(self, sql: str, values: Sequence[Any]) -> None:
        """Queue a change that must reach exactly one row, or fail the transaction."""
        raise NotImplementedError

    def damage(self) -> list[str]:
        """What the database itself reports as broken, or else signs of lost actions."""
        raise NotImplementedError


# What one transaction does. It may be run again after a rollback, and can have a footprint.
Body = Callable[[Transaction], Any]


class SingleQuery(partial[T]):
    """A body with a single query, which needs no transaction around it."""


class Store:
    """A database that threads may share. Each failure of it is a `StoreError`.

    `key` is the store's own random secret, and `name` is safe to print. `on_commit` is given the
    moves of each transaction that made any. Those of one action come in the order of their commits.
    """

    # For the few queries that the two databases spell differently.
    dialect: Literal["sqlite", "postgres"]
    key: bytes
    name: str
    # Where the store went, if it was migrated. It can then be read, and not written.
    moved_to: str | None = None
    # How far a test has moved this store's time.
    shift_s = 0.0
    # How far the server's clock is ahead of this host's.
    ahead_s = 0.0
    # How many bodies should share one transaction at most, if there is such a limit.
    most_together: int | None = None
    # Whether a row can appear after one with a higher `seq`.
    commits_out_of_order = False
    on_commit: Callable[[list[tuple[StoredAction, Entry]]], None] | None = None

    def read(self, body: Callable[[Transaction], T]) -> T:
        """Run `body`, which only reads, without holding up any writer.

        It sees the store as of one moment, unless it is a `SingleQuery`.
        """
        raise NotImplementedError

    def write(self, body: Callable[[Transaction], T], sync: bool) -> T:
        """Run `body` and commit all of it or none. With `sync`, the commit outlives power loss."""
        raise NotImplementedError

    def note_time(self, servers_time: float, asked_at: float) -> None:
        """Learn from a time that the server read between `asked_at` and now, by this host's clock.

        `ahead_s` changes only if it is proved wrong, and then to the least that it can be, so that
        no wait ends early.
        """
        least, most = servers_time - time.time(), servers_time - asked_at
        if not least <= self.ahead_s <= most:
            self.ahead_s = least

    def outlast_writers(self) -> None:
        """Return once no transaction that began before the last commit can still commit.

        With one writer at a time, that is so already.
        """

    def settled_seq(self, table: Literal["actions", "ledger"], wait_s: float) -> int | None:
        """A `seq` up to which no more rows will appear, and no lower than any row's that has.

        None if a writer does not finish within `wait_s`.
        """
        sql = f"SELECT MAX(seq) FROM {table}"
        return int(self.read(SingleQuery(lambda tx: tx.execute(sql, ()).fetchone()[0] or 0)))

    def close(self) -> None:
        """Let go of the database. A late result can still be written afterwards."""
        raise NotImplementedError


class RolledBack(StoreError):
    """The database refused a change, and so is known to have stored none of the transaction."""


@cache
def insert_into(table: str, columns: str) -> str:
    return f"INSERT INTO {table} ({columns}) VALUES (?{', ?' * columns.count(',')})"


def changed_meanwhile() -> StoreError:
    return RolledBack("An action changed under a transaction that was writing it.")


def locked_store(name: str, wait: str) -> StoreError:
    """The error for a locked store. It advises KILL, the only signal to end a stopped process."""
    return StoreError(
        f"The store {name} was locked by another program for {wait}. If a command was stopped "
        "with Ctrl-Z, find its PID with `jobs -l` in that terminal and end it with "
        "`kill -KILL PID`, or let it go on sending with `fg`. Then try again."
    )


def newer_store(name: str, version: int) -> StoreError:
    return StoreError(
        f"{name} was written by a newer actlatch (store format {version}), "
        "and was left untouched. Upgrade actlatch."
    )
