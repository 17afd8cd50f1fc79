"""The store in PostgreSQL, for several hosts. Its times are the server's."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import psycopg

from actlatch.model.errors import NoStore, StoreError
from actlatch.model.store_address import safe_name
from actlatch.store.base import LOCK_WAIT_S, SingleQuery, Store, Transaction
from actlatch.store.migrations import migrations
from actlatch.store.postgres.connections import POOL_SIZE, Connections, Silence
from actlatch.store.postgres.schema import (
    WRITE_LOCK,
    Connection,
    build,
    connection_options,
    failure,
    read_meta,
)
from actlatch.store.postgres.transaction import LockedTransaction, PostgresTransaction

T = TypeVar("T")


# A writer that freezes with the lock is cut off, so that it cannot stop every other host.
_TIMEOUTS = (
    "SET LOCAL lock_timeout = {wait_ms}; SET LOCAL idle_in_transaction_session_timeout = '10s'"
)
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; {timeouts}; SET LOCAL synchronous_commit = {commit}; "
    f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"
)


class PostgresStore(Store):
    """`skew` is added to the server's clock, for tests."""

    dialect = "postgres"

    def __init__(
        self,
        url: str,
        *,
        create: bool = True,
        upgrade: bool = True,
        skew: Callable[[], float] = float,
        lock_wait_s: float = LOCK_WAIT_S,
    ) -> None:
        self.name = safe_name(url)
        options = connection_options(url, self.name)
        self._skew, self._lock_wait_s = skew, lock_wait_s
        self._connections = Connections(options, 2 * lock_wait_s)
        timeouts = _TIMEOUTS.format(wait_ms=max(1, int(lock_wait_s * 1000)))
        try:
            with psycopg.connect(**options) as db:
                (durability,) = db.execute("SHOW synchronous_commit").fetchone() or ("off",)
                meta = read_meta(db, self.name)
                if meta.get("version") != str(len(migrations())) and (upgrade if meta else create):
                    meta = build(db, self.name, timeouts)
        except psycopg.Error as error:
            raise failure(self.name, error) from None
        if not meta:
            raise NoStore(f"There is no store at {self.name}: nothing has run with it yet.")
        if "incoming" in meta:
            raise StoreError(f"A move to {self.name} is not finished. Run actlatch migrate again.")
        self.key = bytes.fromhex(meta["key"])
        self._identity = f"{meta['key']} {meta['version']}"
        # A synced commit is never weaker than `on`, whatever the server's default.
        synced = "remote_apply" if durability == "remote_apply" else "on"
        self._begin = {
            sync: _BEGIN.format(timeouts=timeouts, commit=synced if sync else "off")
            for sync in (True, False)
        }

    def read(self, body: Callable[[Transaction], T]) -> T:
        single = isinstance(body, SingleQuery)

        def read_all(db: Connection) -> T:
            if single:
                return body(PostgresTransaction(db, self._skew() + self.shift_s))
            db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            try:
                return body(PostgresTransaction(db, self._skew() + self.shift_s))
            finally:
                # Not a rollback, at which psycopg forgets its prepared statements.
                with suppress(psycopg.Error):
                    db.commit()

        db, value = self._start(read_all)
        self._connections.give_back(db)
        return value

    def write(self, body: Callable[[Transaction], T], sync: bool) -> T:
        # This process's writers queue here, and so leave the pool to its readers.
        writing = self._connections.writing
        if not writing.acquire(timeout=self._lock_wait_s):
            raise StoreError(f"The store {self.name} was busy for {self._lock_wait_s:g}s.")
        try:
            db, tx = self._start(partial(self._lock, sync))
            try:
                value = body(tx)
                tx.flush()
                self._commit(db)
            except psycopg.Error as error:
                raise failure(self.name, error) from None
            except Exception:
                # Such as a refused operator's command. Roll back, and keep the connection.
                with suppress(psycopg.Error):
                    db.rollback()
                raise
            finally:
                self._connections.give_back(db)
            if tx.moves and self.on_commit:
                self.on_commit(tx.moves)
            return value
        finally:
            writing.release()

    def close(self) -> None:
        self._connections.close()

    def _commit(self, db: Connection) -> None:
        try:
            db.commit()
        except psycopg.OperationalError:
            raise StoreError(
                f"The connection to {self.name} was lost during a commit, which may or may not "
                "have been stored."
            ) from None

    def _lock(self, sync: bool, db: Connection) -> PostgresTransaction:
        db.execute(self._begin[sync], prepare=False)
        return LockedTransaction(db, self._skew() + self.shift_s, self._recognise)

    def _recognise(self, identity: str) -> None:
        if identity != self._identity:
            raise StoreError(f"{self.name} was upgraded or replaced. Start again.")

    def _start(self, harmless: Callable[[Connection], T]) -> tuple[Connection, T]:
        """Take a connection and run `harmless`. If it had died while idle, try another."""
        tries_left = POOL_SIZE
        try:
            while True:
                db = self._connections.take()
                try:
                    return db, harmless(db)
                except BaseException as error:
                    died = (
                        isinstance(error, psycopg.Error)
                        and db.broken
                        and not isinstance(error, Silence)
                    )
                    self._connections.give_back(db)
                    if not (died and tries_left):
                        raise
                    tries_left -= 1
        except psycopg.Error as error:
            raise failure(self.name, error) from None
