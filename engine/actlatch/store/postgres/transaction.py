"""One transaction in PostgreSQL."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

from psycopg import RawCursor

from actlatch.store import actions
from actlatch.store.base import SURVEY, Cursor, Transaction, changed_meanwhile
from actlatch.store.postgres.schema import Connection, translate

_NOW = "date_part('epoch', clock_timestamp())"
# Under the lock, the next row numbers are certain, so an INSERT need not be waited for.
_FACTS = (
    f"{_NOW}, (SELECT string_agg(value, ' ' ORDER BY name) FROM actlatch.meta "
    "WHERE name IN ('incoming', 'key', 'version')), (SELECT MAX(seq) FROM actlatch.actions), "
    f"(SELECT MAX(seq) FROM actlatch.ledger), {SURVEY}"
)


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
        """Fetched only if a reader needs it."""
        return float(self._execute(f"SELECT {_NOW}", ()).fetchone()[0]) + self._skew_s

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
        # Queued changes are sent as one statement, whose parts cannot see each other's rows. So
        # flush before a second change to a table, unless both are plain inserts.
        table, plain = _writes_to(sql)
        for earlier, _ in self._queued:
            other, other_plain = _writes_to(earlier)
            if (other == table and not (plain and other_plain)) or len(self._queued) >= 16:
                self.flush()
                break
        self._queued.append((sql, one_row))
        self._values += values


class LockedTransaction(PostgresTransaction):
    """A transaction that holds the write lock.

    It needs some facts about the store, such as its time and identity. To save a round trip, they
    are fetched with the first `find`, or by themselves if anything else comes first. `recognise`
    raises if the identity is another store's.
    """

    writes = True

    def __init__(self, db: Connection, skew_s: float, recognise: Callable[[str], None]) -> None:
        super().__init__(db, skew_s)
        self._recognise = recognise
        self._began_at: float | None = None

    @cached_property
    def now(self) -> float:  # type: ignore[override]
        return self._ask_facts()

    def find(self, sql: str, values: Sequence[Any]) -> Any:
        if self._began_at is not None:
            return super().find(sql, values)
        both = f"SELECT {_FACTS}, found.* FROM (SELECT) one LEFT JOIN ({sql}) found ON true"
        row = self._send(translate(both), values).fetchone()
        self._learn(*row[:6])
        return None if row[6] is None else row[6:]

    def _execute(self, sql: str, values: Sequence[Any]) -> Cursor:
        self._ask_facts()
        return super()._execute(sql, values)

    def _queue(self, sql: str, values: Sequence[Any], one_row: bool = False) -> None:
        self._ask_facts()
        super()._queue(sql, values, one_row)

    def _ask_facts(self) -> float:
        if self._began_at is None:
            return self._learn(*self._send(translate(f"SELECT {_FACTS}"), ()).fetchone())
        return self._began_at

    def _learn(
        self, now: float, identity: str, last_action: int | None, last_run: int | None, *flags: bool
    ) -> float:
        self._recognise(identity)
        self.has_totals, self.has_pauses = flags
        self.last_seq.update(actions=last_action or 0, ledger=last_run or 0)
        self._began_at = now + self._skew_s
        return self._began_at


@lru_cache(maxsize=512)
def _writes_to(sql: str) -> tuple[str, bool]:
    """The table, and whether the statement only inserts."""
    verb, second, third, *_ = sql.split()
    return second if verb == "UPDATE" else third, verb == "INSERT" and "ON CONFLICT" not in sql


@lru_cache(maxsize=512)
def _as_one(statements: tuple[tuple[str, bool], ...]) -> str:
    """Join the statements into one, which returns whether each one-row change hit one row."""
    parts = (f"s{n} AS ({sql} RETURNING 1)" for n, (sql, _) in enumerate(statements))
    checks = (f"(SELECT COUNT(*) FROM s{n}) = 1" for n, (_, one) in enumerate(statements) if one)
    return translate(f"WITH {', '.join(parts)} SELECT {' AND '.join(checks) or 'true'}")
