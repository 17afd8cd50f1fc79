"""What a transaction will touch, said before it starts.

PostgreSQL takes these locks first, and sends the reads along with them. SQLite has one writer at a
time, and never asks.

A footprint is only ever an aid to speed. A body that has none gets the whole store to itself. The
queries say which lock they need as they run, and a body that needs more than it named is rolled
back and run again with more.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# What a lock covers: its kind, and then whatever tells it from the others of that kind.
Lock = tuple[str, ...]
Query = tuple[str, Sequence[Any]]

# Each writer shares this one, unless it has it alone. Whoever has it alone needs no other.
STORE: Lock = ("store",)
# A renewal of leases shares this one instead, and so does not queue behind whoever waits to have
# the store alone. Having the store alone includes it.
RENEWALS: Lock = ("renewals",)

# `tx.now`, for a query that is sent before its value is known.
NOW = "CAST(current_setting('actlatch.now') AS float8)"


class Footprint:
    """`locks` says of each lock whether it is taken alone, and not shared.

    Those in `if_free` are shared, or else left out. `ahead` has the queries whose answers hold
    until something under their lock changes. `new_rows` has a table for each row that may be added.
    An `urgent` transaction does not queue behind the other threads of its process.
    """

    def __init__(self, *new_rows: str, urgent: bool = False) -> None:
        self.locks: dict[Lock, bool] = {STORE: False}
        self.if_free: set[Lock] = set()
        self.ahead: dict[Lock, dict[Hashable, Query]] = {}
        self.new_rows = [*new_rows]
        self.urgent = urgent

    def lock(self, lock: Lock, alone: bool) -> Self:
        self.locks[lock] = alone or self.locks.get(lock, False)
        return self

    def read_ahead(self, lock: Lock, part: Hashable, sql: str, values: Sequence[Any]) -> None:
        self.ahead.setdefault(lock, {})[part] = sql, values


def touches(footprint: Callable[..., Footprint]) -> Callable[[F], F]:
    """Give a body its footprint. `footprint` gets the arguments of the body's `partial`."""

    def declare(body: F) -> F:
        vars(body)["footprint"] = footprint
        return body

    return declare


def footprint_of(body: Callable[..., Any]) -> Footprint:
    function, arguments, named = (
        (body.func, body.args, body.keywords) if isinstance(body, partial) else (body, (), {})
    )
    footprint: Callable[..., Footprint] = getattr(function, "footprint", _everything)
    return footprint(*arguments, **named)


def together(bodies: Iterable[Callable[..., Any]]) -> Footprint:
    """The footprint of several bodies in one transaction."""
    parts = [*map(footprint_of, bodies)]
    whole = Footprint(urgent=all(part.urgent for part in parts))
    whole.locks.clear()
    for part in parts:
        for lock, alone in part.locks.items():
            whole.lock(lock, alone)
        for lock, queries in part.ahead.items():
            whole.ahead.setdefault(lock, {}).update(queries)
        whole.if_free |= part.if_free
        whole.new_rows += part.new_rows
    if whole.locks.get(STORE):
        # Such a body may change anything, and need not say so.
        whole.ahead.clear()
    return whole


def _everything(*_arguments: object, **_named: object) -> Footprint:
    return Footprint().lock(STORE, True)
