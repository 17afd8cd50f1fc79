"""One transaction in PostgreSQL, where a round trip costs more than any statement.

The first round trip takes the locks, and then reads the clock and what the footprint asks for. The
body's changes are queued, and go with the commit in the second. Only a query that the footprint
did not foresee costs another.
"""

import time
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import psycopg

from actlatch.store import actions
from actlatch.store.base import SURVEY, Cursor, Transaction, changed_meanwhile, insert_into
from actlatch.store.footprint import STORE, Footprint, Lock, Query
from actlatch.store.postgres.locks import MOST_LOCKS, Locks
from actlatch.store.postgres.pipeline import PipelineConnection, Reply

# This also sets what `footprint.NOW` reads.
_CLOCK = (
    "CAST(set_config('actlatch.now', CAST(date_part('epoch', clock_timestamp()) + ? AS text), "
    "true) AS float8)"
)
_WAITED = "date_part('epoch', clock_timestamp() - transaction_timestamp())"
_IDENTITY = (
    "(SELECT string_agg(value, ' ' ORDER BY name) FROM meta "
    "WHERE name IN ('incoming', 'key', 'version'))"
)
_NEW_SEQS = "SELECT nextval(name || '_seq_seq') FROM unnest(CAST(? AS text[])) AS name"
_SETTINGS = (
    "SELECT set_config('search_path', ?, true), set_config('synchronous_commit', ?, true), "
    "set_config('lock_timeout', ?, true), "
    "set_config('idle_in_transaction_session_timeout', ?, true), "
    # Only a warning tells of a commit that the standby lacks, and a role may have turned them off.
    "set_config('client_min_messages', 'warning', true)"
)
# A writer that freezes between two round trips is cut off, so that it cannot keep its locks.
LONGEST_IDLE = "10s"


class Settings(NamedTuple):
    """They are set for each transaction, since behind a pooler the connection is not ours."""

    search_path: str
    synchronous_commit: str
    lock_timeout: str


class MissingLocks(Exception):
    """A body came to something that its transaction had not locked."""


class PostgresTransaction(Transaction):
    def __init__(self, db: PipelineConnection) -> None:
        super().__init__()
        self.execute, self.queue = self._execute, self._queue
        self._db = db
        self._queued: list[Query] = []
        self._ahead: dict[Lock, dict[Hashable, list[Any]]] = {}

    def find(self, lock: Lock, sql: str, values: Sequence[Any]) -> Any:
        self.reads(lock)
        rows = self.ahead(lock).get(sql)
        return self._execute(sql, values).fetchone() if rows is None else next(iter(rows), None)

    def ahead(self, lock: Lock) -> Mapping[Hashable, list[Any]]:
        return self._ahead.get(lock, {})

    def forget(self) -> None:
        super().forget()
        self._ahead.clear()

    def damage(self) -> list[str]:
        return actions.losses(self)

    def _open(self, statements: list[Query], footprint: Footprint) -> list[Reply]:
        """Run `statements`, and in the same round trip what the footprint reads ahead."""
        parts = [(lock, part) for lock, queries in footprint.ahead.items() for part in queries]
        reads = [footprint.ahead[lock][part] for lock, part in parts]
        replies = self._db.round_trip(statements + reads)
        for (lock, part), reply in zip(parts, replies[len(statements) :], strict=True):
            self._ahead.setdefault(lock, {})[part] = reply.rows
        return replies[: len(statements)]

    def _execute(self, sql: str, values: Sequence[Any]) -> Cursor:
        return self._send(sql, values)

    def _send(self, sql: str, values: Sequence[Any]) -> Reply:
        statements, self._queued = [*self._queued, (sql, values)], []
        return self._db.round_trip(statements)[-1]

    def _queue(self, sql: str, values: Sequence[Any]) -> None:
        self._queued.append((sql, values))


class Reading(PostgresTransaction):
    """It takes no locks. With `single`, each round trip is a transaction of its own."""

    def __init__(
        self,
        db: PipelineConnection,
        search_path: str,
        footprint: Footprint,
        skew_s: float,
        single: bool,
    ) -> None:
        super().__init__(db)
        enter = ("SELECT set_config('search_path', ?, true)", (search_path,))
        self._each_time: list[Query] = [enter] if single else []
        # Only a run judges guards, and its store is sure to have the survey's tables.
        survey = SURVEY if footprint.ahead and not single else "NULL, NULL"
        statements: list[Query] = [enter, (f"SELECT {_CLOCK}, {survey}", (skew_s,))]
        if not single:
            statements.insert(0, ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ()))
        self.now, self.has_totals, self.has_pauses = self._open(statements, footprint)[-1].rows[0]

    def _execute(self, sql: str, values: Sequence[Any]) -> Cursor:
        self._queued += self._each_time
        return self._send(sql, values)


class Writing(PostgresTransaction):
    """`held` has its locks, and `missing` those that its body then asked for in vain.

    `identity` tells the store from one that has replaced it, or from its own upgrade.
    """

    writes = True

    def __init__(
        self,
        db: PipelineConnection,
        settings: Settings,
        locks: Locks,
        footprint: Footprint,
        skew_s: float,
    ) -> None:
        super().__init__(db)
        self.held = dict(footprint.locks)
        self.missing: dict[Lock, bool] = {}
        if self.held.get(STORE) or len(self.held) > MOST_LOCKS:
            self.held = {STORE: True}
        # A renewal of very many leases would take too many locks as well.
        if len(tried := [*footprint.if_free]) > MOST_LOCKS:
            self.held, tried = {STORE: True}, []
        tables = footprint.new_rows
        statements = {
            "begin": ("BEGIN ISOLATION LEVEL READ COMMITTED", ()),
            "settings": (_SETTINGS, (*settings, LONGEST_IDLE)),
            "locks": locks.take(self.held),
            **({"tried": locks.take_if_free(tried)} if tried else {}),
            # A statement sees the store as it was when that statement began, so the facts must not
            # share one with the locks.
            "facts": (f"SELECT {_CLOCK}, {_WAITED}, {_IDENTITY}, {SURVEY}", (skew_s,)),
            **({"seqs": (_NEW_SEQS, (f"{{{','.join(tables)}}}",))} if tables else {}),
        }
        replies = self._open([*statements.values()], footprint)
        rows = {name: reply.rows for name, reply in zip(statements, replies, strict=True)}
        self.now, waited_s, self.identity, self.has_totals, self.has_pauses = rows["facts"][0]
        # The wait for the locks is no part of a lease.
        self.began = min(self.began + max(waited_s, 0.0), time.monotonic())
        for lock, (was_free,) in zip(tried, rows.get("tried", ()), strict=True):
            if was_free:
                self.held[lock] = False
        self._seqs: dict[str, deque[int]] = {}
        for table, (seq,) in zip(tables, rows.get("seqs", ()), strict=True):
            self._seqs.setdefault(table, deque()).append(seq)

    def has(self, lock: Lock) -> bool:
        return self.held.get(STORE) or lock in self.held

    def reads(self, *locks: Lock) -> None:
        self._require([lock for lock in locks if lock not in self.held], False)

    def changes(self, *locks: Lock) -> None:
        self._require([lock for lock in locks if not self.held.get(lock)], True)
        for lock in locks:
            self._ahead.pop(lock, None)

    def insert(self, table: str, columns: str, values: Sequence[Any]) -> int:
        if drawn := self._seqs.get(table):
            seq = drawn.popleft()
            self._queue(insert_into(table, f"seq, {columns}"), (seq, *values))
            return seq
        return int(self._send(f"{insert_into(table, columns)} RETURNING seq", values).rows[0][0])

    def change_one(self, sql: str, values: Sequence[Any]) -> None:
        # The commit is on its way before the answer is here. So the server itself has to fail the
        # transaction, which it does by dividing by zero.
        self._queue(f"WITH changed AS ({sql} RETURNING 1) SELECT 1 / COUNT(*) FROM changed", values)

    def commit(self) -> None:
        if self.missing:
            # The body caught the exception, and went on.
            raise MissingLocks
        if self._send("COMMIT", ()).tag != b"COMMIT":
            raise psycopg.errors.InFailedSqlTransaction("an earlier statement had failed")

    def _send(self, sql: str, values: Sequence[Any]) -> Reply:
        try:
            return super()._send(sql, values)
        except psycopg.errors.DivisionByZero:
            raise changed_meanwhile() from None

    def _require(self, lacking: list[Lock], alone: bool) -> None:
        if lacking and not self.held.get(STORE):
            self.missing.update(dict.fromkeys(lacking, alone))
            raise MissingLocks
