"""The store in PostgreSQL, for several hosts. Its times are the server's."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal, TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from actlatch.model.errors import NoStore, StoreError, StoreForbids
from actlatch.model.process_local import ProcessLocal
from actlatch.model.store_address import safe_name
from actlatch.store.base import (
    LOCK_WAIT_S,
    RolledBack,
    SingleQuery,
    Store,
    Transaction,
    locked_store,
)
from actlatch.store.footprint import STORE, Footprint, Lock, Query, footprint_of
from actlatch.store.migrations import migrations
from actlatch.store.postgres.commit_order import CommitOrder
from actlatch.store.postgres.connections import POOL_SIZE, Connections
from actlatch.store.postgres.locks import Locks
from actlatch.store.postgres.pipeline import PipelineConnection, Reply, Silence
from actlatch.store.postgres.schema import (
    build,
    connection_options,
    failure,
    read_meta,
    search_path,
    store_lock,
)
from actlatch.store.postgres.transaction import (
    LONGEST_IDLE,
    MissingLocks,
    Reading,
    Settings,
    Writing,
)

T = TypeVar("T")

# How long `pause` lets a writer go on before it ends that writer's connection.
_GRACE_S = 2.0
# A body that still lacks a lock after this many tries gets the whole store.
_TRIES_WITH_FEW_LOCKS = 3
# How long a lock that had to be taken alone after all is taken alone from the start.
_REMEMBER_S = 10.0


class PostgresStore(Store):
    """`skew` is added to the server's clock, for tests."""

    dialect = "postgres"
    # So that their locks stay within `MOST_LOCKS`, and little is read ahead in vain.
    most_together = 48
    commits_out_of_order = True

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
        self._search_path, self._locks = search_path(self.name), Locks(store_lock(self.name))
        self._order = ProcessLocal(CommitOrder)
        self._alone_until: dict[Lock, float] = {}
        timeouts = (
            f"SET LOCAL lock_timeout = {_milliseconds(lock_wait_s)}; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{LONGEST_IDLE}'"
        )
        try:
            with psycopg.connect(**options) as db:
                asked_at = time.time()
                ((durability, servers_time),) = db.execute(
                    "SELECT current_setting('synchronous_commit'), "
                    "date_part('epoch', clock_timestamp())"
                ).fetchall()
                self.note_time(servers_time, asked_at)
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
        self._synced = "remote_apply" if durability == "remote_apply" else "on"

    def read(self, body: Callable[[Transaction], T]) -> T:
        single, footprint = isinstance(body, SingleQuery), footprint_of(body)

        def read_all(db: PipelineConnection) -> T:
            skew_s, asked_at = self._skew() + self.shift_s, time.time()
            tx = Reading(db, self._search_path, footprint, skew_s, single)
            self.note_time(tx.now - skew_s, asked_at)
            return body(tx)

        return self._briefly(read_all)

    def write(self, body: Callable[[Transaction], T], sync: bool) -> T:
        footprint = footprint_of(body)
        if footprint.urgent:
            return self._write(body, footprint, sync)
        writers = self._connections.writers
        if not writers.acquire(timeout=self._lock_wait_s):
            raise StoreError(f"The store {self.name} was busy for {self._lock_wait_s:g}s.")
        try:
            return self._write(body, footprint, sync)
        finally:
            writers.release()

    def outlast_writers(self) -> None:
        """Take the store's lock alone. Writers that come later queue behind, and cannot starve it.

        A process that is frozen in the middle of a statement is beyond the server's timeouts.
        """
        grace_s = min(_GRACE_S, self._lock_wait_s / 2)
        give_up_at = time.monotonic() + self._lock_wait_s
        earlier = self._writers()
        wait: list[Query] = [
            ("SELECT set_config('lock_timeout', ?, true)", (_milliseconds(grace_s),)),
            self._locks.take({STORE: True}),
        ]

        def take_or_cut_off(db: PipelineConnection) -> None:
            try:
                db.round_trip(wait)
            except psycopg.errors.LockNotAvailable:
                try:
                    db.round_trip([self._locks.cut_off(earlier)])
                except psycopg.errors.InsufficientPrivilege:
                    raise StoreError(
                        f"A writer of {self.name} is stuck, and this role may not end its "
                        "connection. End that process, or use a role that has pg_signal_backend."
                    ) from None

        while earlier:
            if time.monotonic() > give_up_at:
                raise locked_store(self.name, f"{self._lock_wait_s:g}s")
            self._briefly(take_or_cut_off)
            earlier = self._writers(among=earlier)

    def settled_seq(self, table: Literal["actions", "ledger"], wait_s: float) -> int | None:
        # Whoever drew a lower number has committed, or has shared the store's lock ever since.
        last, give_up_at = super().settled_seq(table, wait_s), time.monotonic() + wait_s
        earlier, pause_s = self._writers(), 0.002
        while earlier:
            if time.monotonic() > give_up_at:
                return None
            time.sleep(pause_s)
            earlier, pause_s = self._writers(among=earlier), min(2 * pause_s, 0.1)
        return last

    def close(self) -> None:
        self._connections.close()

    def _writers(self, among: list[str] | None = None) -> list[str]:
        """The transactions that have the store's lock or that of renewals, shared or alone."""
        replies: list[Reply] = self._briefly(lambda db: db.round_trip([self._locks.holders()]))
        return [name for (name,) in replies[0].rows if among is None or name in among]

    def _write(self, body: Callable[[Transaction], T], footprint: Footprint, sync: bool) -> T:
        commit = self._synced if sync else "off"
        settings = Settings(self._search_path, commit, _milliseconds(self._lock_wait_s))
        for lock, until in self._alone_until.copy().items():
            if until < time.monotonic():
                self._alone_until.pop(lock, None)
            elif lock in footprint.locks:
                footprint.lock(lock, True)
        tries = 0
        while True:
            db, tx = self._start(partial(self._begin, settings, footprint))
            try:
                return self._run(body, db, tx)
            except MissingLocks:
                # To wait for one more lock now would break their order, so start again.
                tries += 1
                self._widen(footprint, tx.missing)
                footprint.lock(STORE, tries >= _TRIES_WITH_FEW_LOCKS)

    def _widen(self, footprint: Footprint, missing: dict[Lock, bool]) -> None:
        for lock, alone in missing.items():
            if lock in footprint.locks:
                # Most likely another policy keeps a total here, which the next run will meet too.
                self._alone_until[lock] = time.monotonic() + _REMEMBER_S
            footprint.lock(lock, alone)

    def _begin(self, settings: Settings, footprint: Footprint, db: PipelineConnection) -> Writing:
        skew_s, asked_at = self._skew() + self.shift_s, time.time()
        try:
            tx = Writing(db, settings, self._locks, footprint, skew_s)
        except psycopg.errors.ReadOnlySqlTransaction:
            # After a failover, a new connection to the same name may reach the new primary.
            db.close()
            raise
        self.note_time(tx.now - skew_s, asked_at)
        if tx.identity != self._identity:
            raise StoreError(f"{self.name} was upgraded or replaced. Start again.")
        return tx

    def _run(self, body: Callable[[Transaction], T], db: PipelineConnection, tx: Writing) -> T:
        with self._order.get().turn(tx.held) as earlier:
            try:
                value = body(tx)
                self._commit(db, tx)
            except psycopg.Error as error:
                raise failure(self.name, error) from None
            finally:
                self._give_back(db)
            if tx.moves and self.on_commit:
                for over in earlier:
                    over.wait(self._lock_wait_s)
                self.on_commit(tx.moves)
            return value

    def _commit(self, db: PipelineConnection, tx: Writing) -> None:
        notices: list[str | None] = []

        def note(notice: psycopg.errors.Diagnostic) -> None:
            notices.append(notice.source_function)

        db.add_notice_handler(note)
        try:
            tx.commit()
        except psycopg.Error as error:
            # Only a transaction that is still open is sure not to have been committed.
            if not db.closed and db.pgconn.transaction_status != TransactionStatus.IDLE:
                cause = failure(self.name, error)
                raise (
                    cause if isinstance(cause, StoreForbids) else RolledBack(*cause.args)
                ) from None
            if not db.closed:
                raise
            raise StoreError(
                f"The connection to {self.name} was lost during a commit, which may or may not "
                "have been stored."
            ) from None
        finally:
            db.remove_notice_handler(note)
        # The server only warns if its wait for a synchronous standby is cancelled.
        if "SyncRepWaitForLSN" in notices:
            raise StoreError(
                f"The standby of {self.name} was lost during a commit, which a failover may undo."
            )

    def _briefly(self, harmless: Callable[[PipelineConnection], T]) -> T:
        db, value = self._start(harmless)
        self._give_back(db)
        return value

    def _start(self, harmless: Callable[[PipelineConnection], T]) -> tuple[PipelineConnection, T]:
        """Take a connection and run `harmless`. If the connection dies first, try another."""
        tries_left = POOL_SIZE
        try:
            while True:
                db = self._connections.take()
                try:
                    return db, harmless(db)
                except BaseException as error:
                    died = (
                        isinstance(error, psycopg.Error)
                        and db.closed
                        and not isinstance(error, Silence)
                    )
                    self._give_back(db)
                    if not (died and tries_left):
                        raise
                    tries_left -= 1
        except psycopg.Error as error:
            raise failure(self.name, error) from None

    def _give_back(self, db: PipelineConnection) -> None:
        """Roll back whatever is open, and keep the connection if that works."""
        try:
            if not db.closed and db.pgconn.transaction_status != TransactionStatus.IDLE:
                with suppress(psycopg.Error):
                    db.round_trip([("ROLLBACK", ())])
        finally:
            self._connections.give_back(db)


def _milliseconds(seconds: float) -> str:
    return str(max(1, int(seconds * 1000)))
