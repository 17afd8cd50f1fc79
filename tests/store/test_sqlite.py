"""The SQLite file: what it refuses, what it syncs, and what it never holds."""

import os
import re
import sqlite3
from contextlib import closing

import attrs
import pytest

from actlatch import Engine, Observation, Policy, Request, State, StoreError
from actlatch.admin.admin import Admin
from actlatch.model.payload import canonical, freeze
from actlatch.run.call import Call
from actlatch.run.instructions import Write
from actlatch.run.setting import Setting
from actlatch.store.migrations import migrations
from support import crash_at, policy_text, raising, request

POLICY = Policy.parse(policy_text())


def sql(path, *statements):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def newer(path):
    Engine(POLICY, store=path).close()
    sql(path, "PRAGMA user_version = 999")


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (newer, "newer actlatch"),
        (lambda path: sql(path, "CREATE TABLE notes (text)"), "not an actlatch store"),
        (lambda path: sql(path, "PRAGMA journal_mode = WAL", "CREATE TABLE t (x)"), "not an act"),
        (lambda path: sql(path, "PRAGMA application_id = 7"), "not an actlatch store"),
        (lambda path: path.write_text("id,target\n" * 100), "not an actlatch store"),
        (lambda path: path.write_text("\n"), "not an actlatch store"),
    ],
)
def test_a_newer_store_or_a_strangers_file_is_refused_and_untouched(tmp_path, make, complaint):
    make(tmp_path / "s.db")
    before = files(tmp_path)
    with pytest.raises(StoreError, match=complaint):
        Engine(POLICY, store=tmp_path / "s.db")
    assert files(tmp_path) == before


def test_a_strangers_log_is_not_folded_into_their_file(tmp_path):
    with closing(sqlite3.connect(tmp_path / "live.db", isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE notes (text)")
        left = {end: (tmp_path / f"live.db{end}").read_bytes() for end in ("", "-wal")}
    for end, content in left.items():
        (tmp_path / f"s.db{end}").write_bytes(content)
    with pytest.raises(StoreError, match="not an actlatch store"):
        Engine(POLICY, store=tmp_path / "s.db")
    assert {end: (tmp_path / f"s.db{end}").read_bytes() for end in left} == left


def test_only_an_engine_creates_a_store_and_only_its_owner_can_read_it(tmp_path):
    path = tmp_path / "odd ?#%name.db"
    with pytest.raises(StoreError, match="There is no store"):
        Admin.open(POLICY, store=path)
    with pytest.raises(StoreError, match="folder does not exist"):
        Engine(POLICY, store=tmp_path / "missing" / "s.db")
    assert files(tmp_path) == {}
    Engine(POLICY, store=path).close()
    assert (list(files(tmp_path)), path.stat().st_mode & 0o777) == ([path.name], 0o600)
    assert sql(path, "PRAGMA journal_mode") == [("wal",)]


@pytest.mark.parametrize("observes", [False, True])
def test_a_run_syncs_twice_once_before_the_adapter_and_once_after(world, observes):
    seen = {"observe": lambda r: Observation(target=r.target)} if observes else {}
    engine, order = world.engine(adapter=world.poster(**seen)), []

    def note(need):
        if isinstance(need, Write) and need.sync:
            order.append("sync")
        elif isinstance(need, Call) and need.submission:
            order.append(sql(world.path, "SELECT state FROM actions"))

    for _ in range(2):
        with pytest.raises(StopIteration):
            crash_at(engine, request(), note)
    assert order == ["sync", [("submitted",)], "sync"]


def test_a_locked_store_means_no_submission(world):
    engine = world.engine(store=world.store(lock_wait_s=0.05))
    with closing(sqlite3.connect(world.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match=r"locked by another program.*sent nothing for a-1"):
            engine.run(request())
    assert world.arrived == {}
    engine.run(request())
    assert world.arrived == {"a-1": 1}


def test_a_call_from_inside_a_transaction_is_refused_and_does_not_hang(world):
    engine = world.engine()

    def like_a_signal_handler(_tx):
        with pytest.raises(StoreError, match="signal handler"):
            engine.pause()
        engine.close()

    engine._store.write(like_a_signal_handler, True)


def test_an_answer_that_cannot_be_stored_says_so_and_is_stored_later(world):
    store = world.store(lock_wait_s=0.05)
    other = sqlite3.connect(world.path, isolation_level=None, check_same_thread=False)
    adapter = world.poster(after=lambda *_: other.execute("BEGIN IMMEDIATE"))
    with closing(other), pytest.raises(StoreError, match="a-1 may have been sent"):
        world.engine(adapter=adapter, store=store).run(request())
    assert world.engine().run(request()).unwrap() == {"status": 200}
    assert world.arrived == {"a-1": 1}


@pytest.mark.parametrize(
    ("tampering", "complaint"),
    [
        ("UPDATE actions SET state = 'released'", "its history ends in confirmed"),
        ("DELETE FROM history WHERE move = 'recheck'", "starts from rechecked, not claimed"),
        ("UPDATE history SET move = 'approve' WHERE move = 'submit'", "is not in the table"),
    ],
)
def test_an_audit_finds_a_history_that_the_table_does_not_allow(world, tampering, complaint):
    engine = world.engine()
    engine.run(request())
    assert engine.audit() == []
    sql(world.path, tampering)
    assert any(complaint in finding.message for finding in engine.audit())


def test_the_store_holds_no_payload_value_but_those_that_the_policy_shows(world):
    adapter = world.poster(after=raising(OSError("SECRET-error")))
    engine = world.engine('targets = ["*"]\nshow = ["channel"]', adapter)
    made = request(text="SECRET-text", channel="SHOWN-channel")
    outcome = engine.run(made)
    (row,) = engine.ledger()
    assert (row.fields, row.shown) == ({"text": 11, "channel": 13}, {"channel": "SHOWN-channel"})
    assert (row.adapter, row.policy_digest) == ("Poster", engine.policy.digest)
    assert row.guards == outcome.guards
    assert "SECRET" not in repr([made, outcome, row, engine.show("a-1")])
    engine.close()
    assert b"SHOWN-channel" in world.stored_bytes()
    assert b"SECRET" not in world.stored_bytes()


def test_the_canonical_form_and_the_digests_are_pinned_as_the_store_format():
    payload = freeze({"b": [1.0, 2.5, True, None], "a": {"\u00e9": 'x"\n', "Z": 1e22}})
    form = canonical(payload)
    assert (
        form == '{"a":{"Z":10000000000000000000000,"é":"x\\"\\n"},"b":[1,2.5,true,null]}'.encode()
    )
    setting = Setting(policy=POLICY, mode=POLICY.mode, key=b"k" * 32, clock=float)
    assert setting.fingerprint(form).hex()[:16] == "46a132e87971e9e0"
    assert setting.attempt_key("a-1") == "3f5cac0a-53d3-4a02-ae1c-96ac835c6a11"
    assert setting.recipient_digest("team-room") == "6d5a5eab29c3d9fa5af0"


def undoing(later_migrations):
    script = " ".join(statement for statements in later_migrations for statement in statements)
    for kind in ("INDEX", "TABLE"):
        yield from (f"DROP {kind} {name}" for name in re.findall(rf"CREATE {kind} (\w+)", script))
    for table, column in re.findall(r"ALTER TABLE (\w+) ADD COLUMN (\w+)", script):
        yield f"ALTER TABLE {table} DROP {column}"


def test_a_store_of_the_first_format_is_migrated_whole(world):
    first = world.engine()
    first.run(request())
    before = first.show("a-1"), first.ledger()
    first.close()
    sql(
        world.path,
        *undoing(migrations()[1:]),
        "PRAGMA user_version = 1",
    )
    engine = world.engine()
    assert (engine.show("a-1"), engine.ledger()) == (
        before[0],
        [attrs.evolve(row, by=None) for row in before[1]],
    )
    assert (engine.run(request()).replayed, sql(world.path, "PRAGMA user_version")) == (
        True,
        [(3,)],
    )


def test_two_stores_give_one_id_different_keys(tmp_path):
    keys = set()
    for name in "ab":
        with Engine(POLICY, store=tmp_path / name, mode="mock") as engine:
            engine.run(Request("a-1", "notify", "room"))
            keys.add(engine.show("a-1").key)
    assert len(keys) == 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_engine_on_sqlite_works_on_both_sides_of_a_fork(world):
    engine = world.engine()
    engine.run(request("before"))
    child = os.fork()
    if child == 0:
        ok = False
        try:
            ok = all(engine.run(request(id)).state is State.CONFIRMED for id in ("both", "child"))
            engine.close()
        finally:
            os._exit(0 if ok else 1)
    engine.run(request("both"))
    assert os.waitpid(child, 0)[1] == 0
    engine.run(request("after"))
    assert world.arrived == dict.fromkeys(["before", "both", "child", "after"], 1)
    assert (len(world.engine().list()), engine.audit()) == (4, [])
