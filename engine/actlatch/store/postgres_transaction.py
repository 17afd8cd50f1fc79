"""One transaction in PostgreSQL."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from psycopg import RawCursor

from actlatch.store import actions
from actlatch.store.base import Cursor, Transaction, changed_meanwhile
from actlatch.store.postgres_schema import Connection, translate

NOW = "date_part('epoch', clock_timestamp())"


class PostgresTransaction(Transaction):
    """Queued statements travel as one, since a round trip costs more than any of them."""

    def __init__(self, db: Connection, skew_s: float) -> None:
        super().__init__()
        self.execute, self.queue = self._execute, self._queue
        self.last_seq: dict[str, int] = {}
        self._db, self._skew_s = db, skew_s
        self._queued: list[tuple[str, bool]] = []
        self._values: list[Any] = []

    @cached_property
    def now(self) -> float:  # type: ignore[override]
        """Fetched only if a reader needs it. A writer has it set with the lock."""
        return float(self._execute(f"SELECT {NOW}", ()).fetchone()[0]) + self._skew_s

    def insert(self, table: str, columns: str, values: Sequence[Any]) -> int:
        if table not in self.last_seq:
            (last,) = self._execute(f"SELECT MAX(seq) FROM {table}", ()).fetchone()
            self.last_seq[table] = last or 0
        seq = self.last_seq[table] = self.last_seq[table] + 1
        self._queue(
            f"INSERT INTO {table} (seq, {columns}) VALUES (?{', ?' * len(values)})", (seq, *values)
        )
        return seq

    def change_one(self, sql: str, values: Sequence[Any]) -> None:
        self._queue(sql, values, True)

    def damage(self) -> list[str]:
        return actions.losses(self)

    def flush(self) -> None:
        if self._queued:
            sql, values = _as_one(tuple(self._queued)), self._values
            self._queued, self._values = [], []
            if self._send(sql, values).fetchone() != (True,):
                raise changed_meanwhile()

    def _execute(self, sql: str, values: Sequence[Any]) -> Cursor:
        self.flush()
        return self._send(translate(sql), values)

    def _send(self, sql: str, values: Sequence[Any]) -> Cursor:
        return RawCursor(self._db).execute(sql, values, binary=True)

    def _queue(self, sql: str, values: Sequence[Any], one_row: bool = False) -> None:
        # The parts of one statement cannot see each other, which only plain inserts never need to.
        table, plain = _writes_to(sql)
        for earlier, _ in self._queued:
            other, other_plain = _writes_to(earlier)
            if (other == table and not (plain and other_plain)) or len(self._queued) >= 16:
                self.flush()
                break
        self._queued.append((sql, one_row))
        self._values += values


@lru_cache(maxsize=512)
def _writes_to(sql: str) -> tuple[str, bool]:
    """The table, and whether the statement only inserts."""
    verb, second, third, *_ = sql.split()
    return second if verb == "UPDATE" else third, verb == "INSERT" and "ON CONFLICT" not in sql


@lru_cache(maxsize=512)
def _as_one(statements: tuple[tuple[str, bool], ...]) -> str:
    """A statement that does all of these, and says whether each that must changed one row."""
    parts = (f"s{n} AS ({sql} RETURNING 1)" for n, (sql, _) in enumerate(statements))
    checks = (f"(SELECT COUNT(*) FROM s{n}) = 1" for n, (_, one) in enumerate(statements) if one)
    return translate(f"WITH {', '.join(parts)} SELECT {' AND '.join(checks) or 'true'}")
