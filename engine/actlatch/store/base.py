"""What the engine needs from a database."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from actlatch.store.rows import Entry, StoredAction

T = TypeVar("T")


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...


class Transaction:
    """One transaction: a way to run SQL, the time at its start, and the moves that it made."""

    __slots__ = ("erased", "execute", "moves", "now")

    def __init__(self, execute: Callable[[str, Sequence[Any]], Cursor], now: float) -> None:
        self.execute = execute
        self.now = now
        self.moves: list[tuple[StoredAction, Entry]] = []
        # Set when a secret was deleted, so that the store also clears its own copies.
        self.erased = False

    def insert(self, sql: str, values: Sequence[Any]) -> int:
        """Run an INSERT into a table keyed by `seq`, and return the new row's."""
        raise NotImplementedError

    def damage(self) -> list[str]:
        """What the database itself reports as broken, or else signs of lost actions."""
        raise NotImplementedError


class Store:
    """A database that threads may share. Each failure of it is a `StoreError`.

    `key` is the store's own random secret, and `name` is safe to print. `on_commit` is given the
    moves of each transaction that made any, in the order of their commits.
    """

    key: bytes
    name: str
    on_commit: Callable[[list[tuple[StoredAction, Entry]]], None] | None = None

    def read(self, body: Callable[[Transaction], T]) -> T:
        """Run `body`, which only reads, without holding up any writer."""
        raise NotImplementedError

    def write(self, body: Callable[[Transaction], T], sync: bool) -> T:
        """Run `body` and commit all of it or none. With `sync`, the commit outlives power loss."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the database. A late result can still be written afterwards."""
        raise NotImplementedError
