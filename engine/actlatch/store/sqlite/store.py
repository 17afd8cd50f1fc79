"""The store as one SQLite file in WAL mode."""

import json
import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from actlatch.model.errors import NoStore, StoreError
from actlatch.model.process_local import ProcessLocal
from actlatch.model.states import Mode, Reason, State
from actlatch.model.text import printable
from actlatch.store import actions
from actlatch.store.base import (
    LOCK_WAIT_S,
    SingleQuery,
    Store,
    Transaction,
    changed_meanwhile,
    insert_into,
    locked_store,
    newer_store,
)
from actlatch.store.migrations import migrations

A = TypeVar("A")
T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"actl")

# SQLite's own waiting backs off to long sleeps, which starve a writer among busy ones and hold up
# Ctrl-C. So it waits only this long, and `_patiently` asks again.
_BUSY_TIMEOUT_S = 0.03
_HEADER_BYTES = 100
# Raised by damaged JSON in a row, and by a SQLite error that quotes a damaged schema.
_UNREADABLE = (json.JSONDecodeError, UnicodeDecodeError)

# For each value whose type has no adapter, sqlite3 looks for one in three places, which in Python
# 3.11 takes an eighth of an action's work. These bind what it would, and a host's own comes first.
for _kind in (Mode, Reason, State):
    sqlite3.register_adapter(_kind, str)
sqlite3.adapters.setdefault((type(None), sqlite3.PrepareProtocol), lambda _none: None)


class _SqliteTransaction(Transaction):
    def __init__(self, db: sqlite3.Connection, now: float, writes: bool) -> None:
        super().__init__()
        self.execute = self.queue = db.execute
        self.now, self.writes = now, writes

    def insert(self, table: str, columns: str, values: Sequence[Any]) -> int:
        cursor: Any = self.execute(insert_into(table, columns), values)
        seq: int = cursor.lastrowid
        return seq

    def change_one(self, sql: str, values: Sequence[Any]) -> None:
        if self.execute(sql, values).rowcount != 1:
            raise changed_meanwhile()

    def damage(self) -> list[str]:
        rows = self.execute("PRAGMA integrity_check(20)", ()).fetchall()
        return [text for (text,) in rows if text != "ok"] or actions.losses(self)


class SqliteStore(Store):
    """One connection, which threads take in turn. No user code runs while one has it."""

    dialect = "sqlite"

    def __init__(
        self,
        path: Path,
        *,
        create: bool = True,
        upgrade: bool = True,
        clock: Callable[[], float] = time.time,
        lock_wait_s: float = LOCK_WAIT_S,
    ) -> None:
        self._db: sqlite3.Connection | None = None
        self.path = path.absolute()
        self._upgrade = upgrade
        self._clock = clock
        self._lock_wait_s = lock_wait_s
        # Re-entrant only so that a signal handler is refused, and not left waiting for itself.
        self._lock = ProcessLocal(lambda: threading.RLock())
        self._synced: bool | None = None
        self._busy = self._closed = self._scrub_due = self._scrub_waits = False
        self.name = printable(str(self.path))
        self.key = b""
        with _OPENING.get():
            _STORES.add(self)
            self._prepare_file(create)
        self.read(lambda _tx: None)

    def read(self, body: Callable[[Transaction], T]) -> T:
        asked_at = time.monotonic()
        with self._lock.get():
            self._refuse_if_busy()
            try:
                self._busy = True
                return self._patiently(self._read, body, asked_at)
            except sqlite3.Error as error:
                raise self._failure(error) from error
            except _UNREADABLE:
                raise self._damaged() from None
            finally:
                self._busy = False
                self._tidy()

    def write(self, body: Callable[[Transaction], T], sync: bool) -> T:
        asked_at = time.monotonic()
        with self._lock.get():
            self._refuse_if_busy()
            try:
                self._busy = True
                db = self._patiently(self._begin, sync, asked_at)
                tx = _SqliteTransaction(db, self._clock() + self.shift_s, True)
                value = body(tx)
                db.commit()
                if tx.erased and not self._scrub_due:
                    self._scrub_due = self._scrub_waits = True
                if tx.moves and self.on_commit:
                    self.on_commit(tx.moves)
                return value
            except sqlite3.Error as error:
                raise self._failure(error) from error
            except _UNREADABLE:
                raise self._damaged() from None
            finally:
                self._busy = False
                self._tidy()

    def close(self) -> None:
        with self._lock.get():
            self._closed = self._scrub_waits = True
            if not self._busy:
                self._tidy()

    def hold_for_fork(self) -> None:
        """Close the connection, and let no thread open another until the fork is over."""
        lock = self._lock.get()
        lock.acquire()
        _held_for_fork.append(lock.release)
        self._disconnect()

    def __del__(self) -> None:
        self._disconnect()

    def _refuse_if_busy(self) -> None:
        if self._busy:
            raise StoreError(
                "The store was called in the middle of its own transaction, as from a signal "
                "handler. Make that call on another thread."
            )

    def _read(self, body: Callable[[Transaction], T]) -> T:
        db = self._db or self._connect()
        if not (isinstance(body, SingleQuery) or db.in_transaction):
            db.execute("BEGIN")
        return body(_SqliteTransaction(db, self._clock() + self.shift_s, False))

    def _begin(self, sync: bool) -> sqlite3.Connection:
        db = self._db or self._connect()
        if db.in_transaction:
            # Ctrl-C got in before the last one was rolled back.
            db.rollback()
        if sync is not self._synced:
            self._synced = None
            db.execute("PRAGMA synchronous = FULL" if sync else "PRAGMA synchronous = NORMAL")
            self._synced = sync
        db.execute("BEGIN IMMEDIATE")
        return db

    def _patiently(self, attempt: Callable[[A], T], argument: A, asked_at: float) -> T:
        while True:
            try:
                return attempt(argument)
            except sqlite3.OperationalError as error:
                if not _is_busy(error) or time.monotonic() > asked_at + self._lock_wait_s:
                    raise
                time.sleep(0.001)

    def _tidy(self) -> None:
        """Leave no transaction open, and no erased payload in the log."""
        db = self._db
        try:
            if db and db.in_transaction:
                db.rollback()
        except sqlite3.Error:
            self._disconnect()
        if self._scrub_due:
            # A reader in the way is no failure: the next transaction tries again.
            with suppress(sqlite3.Error, StoreError):
                self._scrub()
        if self._closed:
            self._disconnect()

    def _scrub(self) -> None:
        """Empty the log, unless someone is using it.

        Only the first try and the one at close wait for that, since a reader may stay for hours.
        """
        db = self._db or self._connect()
        waits, self._scrub_waits = self._scrub_waits, False
        try:
            if not waits:
                db.execute("PRAGMA busy_timeout = 0")
            busy, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            self._scrub_due = bool(busy)
        finally:
            db.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_S * 1000:.0f}")

    def _disconnect(self) -> None:
        db, self._db, self._synced = self._db, None, None
        if db:
            db.close()

    def _prepare_file(self, create: bool) -> None:
        try:
            if self.path.is_dir():
                raise StoreError(f"The store {self.name} is a folder. Name a file.")
            if create and not self.path.exists():
                # Only its owner may read the file, since it holds results and the key to the
                # fingerprints.
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            size = self.path.stat().st_size
        except FileNotFoundError:
            cause = "its folder does not exist" if create else "nothing has run with it yet"
            raise NoStore(f"There is no store at {self.name}: {cause}.") from None
        except OSError as error:
            raise StoreError(f"Cannot open the store {self.name}: {error.strerror}.") from None
        # SQLite would take a file of one byte for an empty database.
        if 0 < size < _HEADER_BYTES:
            raise self._not_ours()

    def _open(self, access: str) -> sqlite3.Connection:
        return sqlite3.connect(
            f"{self.path.as_uri()}?mode={access}",
            uri=True,
            timeout=_BUSY_TIMEOUT_S,
            isolation_level=None,
            check_same_thread=False,
        )

    def _connect(self) -> sqlite3.Connection:
        if Path(f"{self.path}-wal").exists():
            # Closing a writable connection would fold a stranger's log into their file.
            with closing(self._open("ro")) as probe:
                self._version(probe)
        db = self._open("rw")
        try:
            version = self._version(db)
            db.execute("PRAGMA secure_delete = ON")
            if sys.platform == "darwin":
                db.execute("PRAGMA fullfsync = ON")
            if db.execute("PRAGMA journal_mode = WAL").fetchone()[0] != "wal":
                raise StoreError(f"{self.name} cannot use WAL. Put the store on a local disk.")
            if version < len(migrations()) and self._upgrade:
                self._migrate(db)
            self._adopt_key(db)
        except BaseException:
            db.close()
            raise
        self._db = db
        return db

    def _version(self, db: sqlite3.Connection) -> int:
        """How many migrations the store has had. Refuses a file that this release must not use."""
        application, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT COUNT(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != APPLICATION_ID and (application or version or tables):
            raise self._not_ours()
        if version > len(migrations()):
            raise newer_store(self.name, version)
        return int(version)

    def _migrate(self, db: sqlite3.Connection) -> None:
        db.execute("PRAGMA synchronous = FULL")
        db.execute("BEGIN IMMEDIATE")
        # Asked again under the lock, since another process may have been quicker.
        version = self._version(db)
        # A store that has moved refuses every change of a row, and so needs no other fence.
        moved = version and db.execute("SELECT 1 FROM meta WHERE name = 'moved_to'").fetchone()
        for statements in migrations()[version:]:
            for statement in statements:
                if not (moved and statement.split()[0] in ("DELETE", "UPDATE")):
                    db.execute(statement)
        if version == 0:
            db.execute("INSERT INTO meta VALUES ('key', ?)", (os.urandom(32).hex(),))
        elif version < len(migrations()) and not moved:
            _fence_older_workers(db)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(migrations())}")
        db.commit()

    def _adopt_key(self, db: sqlite3.Connection) -> None:
        row = db.execute("SELECT value FROM meta WHERE name = 'key'").fetchone()
        try:
            key = bytes.fromhex(row[0])
        except (TypeError, ValueError):
            raise StoreError(f"The store {self.name} is damaged: its key is gone.") from None
        if self.key not in (b"", key):
            raise StoreError(f"Another store has taken the place of {self.name}. Start again.")
        self.key = key
        moved = db.execute("SELECT value FROM meta WHERE name = 'moved_to'").fetchone()
        self.moved_to = moved and printable(str(moved[0]))

    def _not_ours(self) -> StoreError:
        return StoreError(f"{self.name} is not an actlatch store, and was left untouched.")

    def _damaged(self) -> StoreError:
        return StoreError(f"The store {self.name} is damaged. Restore it from a backup.")

    def _failure(self, error: sqlite3.Error) -> StoreError:
        if _code(error) == sqlite3.SQLITE_NOTADB:
            return self._not_ours()
        if _is_busy(error):
            return locked_store(self.name, f"{self._lock_wait_s:g}s")
        if _code(error) == sqlite3.SQLITE_CORRUPT:
            return self._damaged()
        # Without a code the text is Python's own, and may quote a stored value.
        cause = str(error) if _code(error) else type(error).__name__
        return StoreError(f"The store {self.name} failed: {printable(cause, 200)}.")


def _fence_older_workers(db: sqlite3.Connection) -> None:
    """Stop the workers of an older release, which check the store's format only at opening.

    They can begin no run, and lose each claim that is not yet submitted. A call that is under way
    can still store its answer.
    """
    triggers = {
        "older_workers": f"INSERT ON ledger WHEN NEW.format IS NOT {len(migrations())}",
        # Format 2 would settle an unknown and leave its approval in force.
        "older_operators": "UPDATE OF state ON actions WHEN OLD.state = 'unknown' "
        "AND NEW.state <> 'unknown' AND NEW.expires_at IS NOT NULL "
        "AND COALESCE(NEW.reason, '') NOT IN ('not_sent', 'cancelled')",
    }
    for name, event in triggers.items():
        db.execute(f"DROP TRIGGER IF EXISTS {name}")
        db.execute(
            f"CREATE TRIGGER {name} BEFORE {event} BEGIN SELECT RAISE(ABORT, "
            "'a newer actlatch has upgraded it, so upgrade this program and start it again'); END"
        )
    db.execute(
        "UPDATE actions SET leased_at = NULL, lease_until = NULL "
        "WHERE state IN ('claimed', 'rechecked')"
    )


def _code(error: sqlite3.Error) -> int:
    return (getattr(error, "sqlite_errorcode", 0) or 0) & 0xFF


def _is_busy(error: sqlite3.Error) -> bool:
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)


# A connection must not cross a fork: the child would believe that it holds the parent's file
# locks, and even closing it can corrupt the file. So each one is closed first, and both processes
# connect again when they next need to. The child makes locks of its own.
_OPENING = ProcessLocal(lambda: threading.Lock())
_STORES: "weakref.WeakSet[SqliteStore]" = weakref.WeakSet()
_held_for_fork: list[Callable[[], None]] = []


def _before_fork() -> None:
    opening = _OPENING.get()
    opening.acquire()
    _held_for_fork.append(opening.release)
    for store in list(_STORES):
        store.hold_for_fork()


def _after_fork() -> None:
    # Emptied before any is released, since the next fork may then begin.
    releases = _held_for_fork[::-1]
    _held_for_fork.clear()
    for release in releases:
        release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_held_for_fork.clear
    )
