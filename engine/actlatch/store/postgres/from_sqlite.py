"""Moving a SQLite store to PostgreSQL, so that at no moment both can run.

Three commits do it. The destination is marked as incoming, which no engine opens. The old store is
retired, under a write lock that is held while the copy is made and verified. Last, the copy is
committed and the mark removed. After an interruption anywhere, the same move can be made again.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import psycopg

from actlatch.model.errors import OperatorError, StoreError
from actlatch.model.store_address import safe_name
from actlatch.store.base import Transaction
from actlatch.store.migrations import tables
from actlatch.store.postgres import schema
from actlatch.store.postgres.schema import Connection
from actlatch.store.sqlite.store import SqliteStore

_TABLES = tuple(table for table in tables() if table != "meta")


def move(
    source: SqliteStore, url: str, require_rest: Callable[[Transaction], None]
) -> dict[str, int]:
    """Move the store, and return each table's row count. `require_rest` may refuse the move."""
    name = safe_name(url)
    try:
        with psycopg.connect(**schema.connection_options(url, name)) as db:
            meta = schema.build(db, name)
            # Two URLs can lead to one database, so a destination is known by a random name.
            place = meta.get("place") or os.urandom(16).hex()
            retired = source.read(partial(_check_source, source, place, require_rest))
            if "incoming" in meta or not retired:
                _require_unused(db, name)
                schema.write_meta(db, {"place": place, "incoming": "yes"})
                db.commit()
                schema.build(db, name)
                _require_unused(db, name)
                source.write(partial(_copy, source, db, name, place, require_rest), True)
            return {table: _count(db, table) for table in _TABLES}
    except psycopg.Error as error:
        raise schema.failure(name, error) from None


def _check_source(
    source: SqliteStore, place: str, require_rest: Callable[[Transaction], None], tx: Transaction
) -> bool:
    """Whether the store is retired already, in favour of `place`."""
    meta = dict(tx.execute("SELECT name, value FROM meta", ()).fetchall())
    if "moved_to" not in meta:
        require_rest(tx)
    elif meta.get("moved_place") != place:
        raise OperatorError(
            f"{source.name} has moved to {meta['moved_to']}. A second copy could send everything "
            "again, so none is made."
        )
    return "moved_to" in meta


def _require_unused(db: Connection, name: str) -> None:
    if any(_count(db, table) for table in _TABLES):
        raise OperatorError(f"{name} already holds a store that has been used. Name another.")


def _copy(
    source: SqliteStore,
    db: Connection,
    name: str,
    place: str,
    require_rest: Callable[[Transaction], None],
    tx: Transaction,
) -> None:
    _check_source(source, place, require_rest, tx)
    for table in _TABLES:
        _copy_table(tx, db, table)
    schema.number_on(db)
    schema.write_meta(db, {"key": source.key.hex()})
    db.execute("DELETE FROM meta WHERE name = 'incoming'")
    for item in (("moved_to", name), ("moved_place", place)):
        tx.queue("INSERT OR IGNORE INTO meta VALUES (?, ?)", item)
    # Triggers, so that processes which already have the file open are stopped too.
    refusal = f"it has moved to {name}, so point the policy there".replace("'", "''")
    for table in _TABLES:
        for event in ("INSERT", "UPDATE", "DELETE"):
            tx.queue(
                f"CREATE TRIGGER IF NOT EXISTS moved_{table}_{event} BEFORE {event} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, '{refusal}'); END",
                (),
            )


def _copy_table(tx: Transaction, db: Connection, table: str) -> None:
    rows: Any = tx.execute(f"SELECT * FROM {table}", ())
    columns = ", ".join(column[0] for column in rows.description)
    with db.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
        expected = _digest(rows, copy.write_row)
    with db.cursor("verify", binary=True) as stored:
        stored.itersize = 5000
        stored.execute(f"SELECT {columns} FROM {table}")
        if _digest(stored, len) != expected:
            raise StoreError(f"The copy of the table {table} differs, so nothing was moved.")
    db.execute(f"ANALYZE {table}")


def _digest(rows: Iterable[Sequence[Any]], visit: Callable[[Sequence[Any]], object]) -> int:
    """A sum, so that the order of the rows does not count."""
    total = 0
    for row in rows:
        visit(row)
        total += int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest())
    return total


def _count(db: Connection, table: str) -> int:
    (count,) = db.execute(f"SELECT COUNT(*) FROM {table}").fetchone() or (0,)
    return int(count)
