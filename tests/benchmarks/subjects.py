"""What the benchmark times. Each subject is a function that does `count` actions with new ids."""

import os
import sqlite3
import threading
import time
from contextlib import closing
from queue import SimpleQueue

from actlatch import Engine, Policy, Request

AT_ONCE = 32
LIMIT = 'limits = [{ count = 100000000, per = "30d" }]'
LIMIT_FOR_EACH = 'limits = [{ count = 100000000, per = "30d", each = "target" }]'


def new_ids(count):
    """Random, as real ones may be: ids in order would flatter every index."""
    return [os.urandom(8).hex() for _ in range(count)]


def floor_on(db, transaction, mark, effect=None):
    """Two commits for an action, each of one action row and one history row."""
    history = f"INSERT INTO history (id, state, at) VALUES ({mark}, {mark}, {mark})"
    insert = f"INSERT INTO actions (state, at, id) VALUES ({mark}, {mark}, {mark})"
    update = f"UPDATE actions SET state = {mark}, at = {mark} WHERE id = {mark}"

    def floor(count):
        for id in new_ids(count):
            for state, sql in (("submitted", insert), ("confirmed", update)):
                with transaction():
                    db.execute(sql, (state, time.time(), id))
                    db.execute(history, (id, state, time.time()))
                if effect and sql is insert:
                    effect()

    return floor


def hand_over(stack):
    """The least that a hard deadline costs: wake a thread, and wait for its answer."""
    there, back = SimpleQueue(), SimpleQueue()

    def echo():
        while there.get():
            back.put(None)

    threading.Thread(target=echo, daemon=True).start()
    stack.callback(there.put, False)
    return lambda: there.put(True) or back.get(timeout=30)


def sqlite_floor(stack, path, effect=None):
    db = stack.enter_context(closing(sqlite3.connect(path, isolation_level="IMMEDIATE")))
    db.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "CREATE TABLE actions (id TEXT PRIMARY KEY, state TEXT, at REAL);"
        "CREATE TABLE history (seq INTEGER PRIMARY KEY, id TEXT, state TEXT, at REAL);"
    )
    return floor_on(db, lambda: db, "?", effect)


def postgres_floor(stack, url):
    import psycopg

    db = stack.enter_context(psycopg.connect(url, autocommit=True))
    db.execute("CREATE TABLE IF NOT EXISTS actions (id text PRIMARY KEY, state text, at float8)")
    db.execute(
        "CREATE TABLE IF NOT EXISTS history (seq bigserial PRIMARY KEY, "
        "id text, state text, at float8)"
    )
    return floor_on(db, db.transaction, "%s")


def dbos(stack, url):
    """One workflow of one step for each action, on DBOS's default settings."""
    from dbos import DBOS, SetWorkflowID

    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.step()
    def effect():
        return None

    @DBOS.workflow()
    def action():
        return effect()

    DBOS.launch()
    stack.callback(DBOS.destroy)

    def run(count):
        for id in new_ids(count):
            with SetWorkflowID(id):
                action()

    return run


class Destination:
    def __init__(self, seconds=0.0, inline=False):
        self.seconds, self.inline, self.effects = seconds, inline, []

    def submit(self, _request, _attempt):
        if self.seconds:
            time.sleep(self.seconds)
        self.effects.append(None)


class Subject:
    """An engine with its default guards, deadline and ledger. Every run must be sent."""

    def __init__(self, store, rules="", **destination):
        self.destination = Destination(**destination)
        policy = Policy.parse(f'mode = "live"\n[operations.notify]\ntargets = ["*"]\n{rules}')
        self.engine = Engine(policy, store=store, adapters={"notify": self.destination})

    def close(self):
        self.engine.close()

    def one(self, count):
        for id in new_ids(count):
            self.engine.run(_request(id)).unwrap()
        self._expect(count)

    def many(self, count):
        for outcome in self.engine.run_many(map(_request, new_ids(count)), AT_ONCE):
            outcome.unwrap()
        self._expect(count)

    def replay(self, count):
        (id,) = new_ids(1)
        for _ in range(count):
            self.engine.run(_request(id)).unwrap()
        self._expect(1)

    def _expect(self, effects):
        assert len(self.destination.effects) == effects
        self.destination.effects.clear()


def engine_run(stack, store, rules):
    return stack.enter_context(closing(Subject(store, rules))).one


def _request(id):
    return Request(id, "notify", f"room-{id[:3]}", {"text": "Hello"})


def fill(path, count):
    """Copy one real action `count` times, under new ids, for 4,096 targets, within the last day."""
    with closing(Subject(path, LIMIT)) as subject:
        subject.one(1)
    n = f"WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"
    new = {
        "seq": "i",
        "action": "i",
        "ledger_seq": "i",
        "id": "lower(hex(randomblob(8)))",
        "scope": "CASE scope WHEN '' THEN '' ELSE printf('%03x%017d', i % 4096, 0) END",
        "at": f"at - 86400.0 * ({count} - i) / {count}",
    }
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA cache_size = -1000000")
        for table in ("actions", "history", "ledger", "usage"):
            names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
            columns = ", ".join(new.get(name, f"first.{name}") for name in names)
            db.execute(f"CREATE TEMP TABLE first AS SELECT * FROM {table}")
            db.execute(f"{n} INSERT INTO {table} SELECT {columns} FROM n CROSS JOIN first")
            db.execute("DROP TABLE first")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
