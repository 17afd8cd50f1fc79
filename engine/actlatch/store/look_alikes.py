"""SQL that finds the stored actions that a new id could be another spelling of.

No index knows how ids look, so the database sifts them by a rough form that it can work out itself.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from actlatch.store.base import Store, Transaction
from actlatch.store.row_checks import ascending, checked, kinds

# Well within the number of values that either database takes in one statement.
MOST_ROUGH_FORMS = 20_000
_PAGE = 2000
_DROPPED = "0.,+"
_DROP = str.maketrans("", "", _DROPPED)


class Stored(NamedTuple):
    seq: int
    id: str
    operation: str
    target: str
    state: str
    fingerprint: bytes


_STORED = kinds(*Stored.__annotations__.values())


class Sieve(NamedTuple):
    """Passes an id that has one of these `rough` forms, fits a LIKE pattern, or is not ASCII."""

    rough_forms: Collection[str]
    patterns: Collection[str]


def rough(id: str) -> str:
    return id.lower().translate(_DROP)


def known_ids(store: Store, space: str, ids: Sequence[str]) -> set[str]:
    """Those of `ids` that have an action."""
    sql = f"SELECT id FROM actions WHERE space = ? AND id IN ({_marks(ids)})"
    return {id for (id,) in store.read(lambda tx: tx.execute(sql, (space, *ids)).fetchall())}


def candidates(
    store: Store, space: str, operations: Collection[str], sieve: Sieve | None
) -> Iterator[Stored]:
    """The actions of `operations` that pass the sieve, read a page at a time."""
    # An expression has no index, so this goes by `seq` and does not sort every action of the space.
    sql = (
        f"SELECT {', '.join(Stored._fields)} FROM actions "
        f"WHERE seq > ? AND operation IN ({_marks(operations)})"
    )
    values = [*operations]
    if sieve is not None:
        sql += f" AND ({_passes(sieve, store.dialect)})"
        values += [*sieve.rough_forms, *sieve.patterns]
    sql += f" AND '' || space = ? ORDER BY seq LIMIT {_PAGE}"

    def page(after: int, tx: Transaction) -> list[Any]:
        return ascending("an action", tx.execute(sql, (after, *values, space)).fetchall(), after)

    after = 0
    while True:
        rows = store.read(partial(page, after))
        yield from (Stored(*checked("an action", row, _STORED)) for row in rows)
        if len(rows) < _PAGE:
            return
        after = rows[-1][0]


def _passes(sieve: Sieve, dialect: str) -> str:
    form = "id"
    for character in _DROPPED:
        form = f"replace({form}, '{character}', '')"
    if dialect == "sqlite":
        form, like, size = f"{form} COLLATE NOCASE", "id LIKE ?", "length(CAST(id AS BLOB))"
    else:
        # In a Turkish database, the lower case of I is not i.
        form, like = f'lower({form} COLLATE "C")', 'id COLLATE "C" ILIKE ?'
        size = "octet_length(id)"
    tests = [f"{form} IN ({_marks(sieve.rough_forms)})", *[like] * len(sieve.patterns)]
    return " OR ".join([*tests, f"{size} <> length(id)"])


def _marks(values: Collection[str]) -> str:
    return ", ".join("?" * len(values))
