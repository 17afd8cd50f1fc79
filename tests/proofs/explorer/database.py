"""A real `SqliteStore` in memory, whose whole database can be saved and put back."""

import sqlite3
import tempfile
from pathlib import Path

import attrs

from actlatch import OperatorError, StoreError
from actlatch.admin import audit
from actlatch.admin.commands import NotQuiet
from actlatch.store import actions
from actlatch.store.sqlite.store import SqliteStore

from . import keys
from .promises import Violation


@attrs.frozen(eq=False)
class Snapshot:
    """The database and the clock. `states` has the state of each stored id."""

    key: tuple
    image: bytes
    now: float
    states: dict


class InjectedFailure(StoreError):
    pass


class Database(SqliteStore):
    """`fault` is an error for the next transaction, and whether that commits before it comes.

    `synced` says how the last change since `load` was committed, and is None if there was none.
    """

    def __init__(self, ids, merge, state_keys):
        self.now, self.fault, self.synced, self.moves = keys.START, None, None, []
        self._ids, self._known = ids, {} if merge else None
        memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        with tempfile.TemporaryDirectory() as folder:
            super().__init__(Path(folder, "actlatch.db"), clock=lambda: self.now)
            # Small pages make small snapshots, and a database in memory cannot have a log.
            self._db.executescript("PRAGMA journal_mode = DELETE; PRAGMA page_size = 512; VACUUM")
            memory.deserialize(self._db.serialize())
            self._db.close()
        # A fixed key, so that a trace names the same store in every process.
        self.key = bytes(32)
        memory.execute("UPDATE meta SET value = ? WHERE name = 'key'", (self.key.hex(),))
        self._db, self._keys, self._queries = memory, state_keys, state_keys.queries(memory)
        self._loaded = None
        self.empty = self.save()

    def read(self, body):
        return self._with_fault(super().read, body)

    def write(self, body, sync):
        write = super().write

        def commit(body):
            before, self._loaded = self._db.total_changes, None
            value = write(body, sync)
            # SQLite syncs nothing for a transaction that changed nothing.
            if self._db.total_changes != before:
                self.synced = sync
            return value

        try:
            return self._with_fault(commit, body)
        except NotQuiet as refusal:
            # The admin would ask again for some seconds. Here that is a later order.
            raise OperatorError(str(refusal)) from None

    def _with_fault(self, transact, body):
        fault, self.fault = self.fault, None
        if fault is None:
            return transact(body)
        error, committed = fault

        def doomed(tx):
            body(tx)
            raise error

        transact(body if committed else doomed)
        raise error

    def load(self, snapshot):
        if snapshot is not self._loaded:
            self._db.deserialize(snapshot.image)
        self._loaded, self.now = snapshot, snapshot.now
        self.synced, self.moves = None, []

    def later(self, snapshot, seconds):
        self.load(snapshot)
        self._loaded, self.now = None, self.now + seconds
        return self.save()

    def save(self):
        """The snapshot that stands for the database as it now is."""
        if self._loaded is not None:
            return self._loaded
        key = self._keys.of_store(map(self._db.execute, self._queries), self.now)
        known = None if self._known is None else self._known.get(key)
        if known and not self.moves:
            return known
        states = self.read(self._audit)
        if known:
            return known
        self._loaded = Snapshot(key, self._db.serialize(), self.now, states)
        if self._known is not None:
            self._known[key] = self._loaded
        return self._loaded

    def _audit(self, tx):
        stored = [action for id in self._ids if (action := actions.load(tx, "live", id))]
        for action in stored:
            for finding in audit.check(action, actions.history(tx, action)):
                # A conflict is a true record of a late answer.
                if finding.kind != "conflict":
                    raise Violation("audit", finding.message)
        return {action.id: action.state for action in stored}
