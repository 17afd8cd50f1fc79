"""Moving a SQLite store to PostgreSQL, so that at no moment both can run.

The copy is made and verified in one PostgreSQL transaction, while the old store's write lock is
held. Then the old store is retired, and only then is the copy committed. So an interruption leaves
either nothing changed, or neither store running until the move is made again.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import psycopg

from actlatch.model.errors import OperatorError, StoreError
from actlatch.store import postgres_schema
from actlatch.store.base import Transaction
from actlatch.store.migrations import tables
from actlatch.store.postgres_address import safe_name
from actlatch.store.postgres_schema import Connection
from actlatch.store.sqlite import SqliteStore

_TABLES = tuple(table for table in tables() if table != "meta")


def move(
    source: SqliteStore, url: str, require_rest: Callable[[Transaction], None]
) -> dict[str, int]:
    """The number of rows in each table of the new store. `require_rest` may refuse the move."""
    name = safe_name(url)
    try:
        with psycopg.connect(**postgres_schema.connection_options(url, name)) as db:
            copied = postgres_schema.build(db, name)["key"] == source.key.hex()
            source.write(partial(_copy, source, db, name, copied, require_rest), True)
            counts = {table: _count(db, table) for table in _TABLES}
    except psycopg.Error as error:
        raise postgres_schema.failure(name, error) from None
    source.write(lambda tx: tx.queue("INSERT OR IGNORE INTO meta VALUES ('moved', '')", ()), True)
    return counts


def _copy(
    source: SqliteStore,
    db: Connection,
    name: str,
    copied: bool,
    require_rest: Callable[[Transaction], None],
    tx: Transaction,
) -> None:
    meta = dict(tx.execute("SELECT name, value FROM meta", ()).fetchall())
    if copied and "moved_to" in meta:
        return
    if "moved" in meta or meta.get("moved_to", name) != name:
        raise OperatorError(
            f"{source.name} has moved to {meta['moved_to']}. A second copy could send everything "
            "again, so none is made."
        )
    if copied or any(_count(db, table) for table in _TABLES):
        raise OperatorError(f"{name} already holds a store that has been used. Name another.")
    if "moved_to" not in meta:
        require_rest(tx)
    for table in _TABLES:
        _copy_table(tx, db, table)
    postgres_schema.write_meta(db, {"key": source.key.hex()})
    # Triggers, so that processes which already have the file open are stopped too.
    tx.queue("INSERT OR IGNORE INTO meta VALUES ('moved_to', ?)", (name,))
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
    with db.cursor().copy(f"COPY actlatch.{table} ({columns}) FROM STDIN") as copy:
        expected = _digest(rows, copy.write_row)
    with db.cursor("verify", binary=True) as stored:
        stored.itersize = 5000
        stored.execute(f"SELECT {columns} FROM actlatch.{table}")
        if _digest(stored, len) != expected:
            raise StoreError(f"The copy of the table {table} differs, so nothing was moved.")
    db.execute(f"ANALYZE actlatch.{table}")


def _digest(rows: Iterable[Sequence[Any]], visit: Callable[[Sequence[Any]], object]) -> int:
    """A sum, so that the order of the rows does not count."""
    total = 0
    for row in rows:
        visit(row)
        total += int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest())
    return total


def _count(db: Connection, table: str) -> int:
    (count,) = db.execute(f"SELECT COUNT(*) FROM actlatch.{table}").fetchone() or (0,)
    return int(count)
