"""Moving a SQLite store to PostgreSQL: at no moment can both run."""

import attrs
import psycopg
import pytest

from actlatch import Event, MockAdapter, OperatorError, State, StoreError
from actlatch.run.call import Call
from actlatch.store.postgres import from_sqlite
from support import crash_at, raising, request
from support.cli import invoke
from support.postgres import PASSWORD

RULES = (
    'targets = ["*"]\nlimits = [{ count = 4, per = "1h" }]\napproval = { field = "n", over = 5 }'
)
INBOX = MockAdapter(events=[Event("1", "room"), Event("2", "room")])


@pytest.fixture
def old(world):
    """A paused SQLite store with something of everything."""
    engine = world.engine(RULES)
    engine.run(request("sent", n=1))
    engine.run(request("held", n=9, text="\u00e9\0"))
    engine.add_evidence("sent", "receipt")
    world.engine(RULES, world.poster(raising(OSError()))).run(request("unknown", n=1))
    world.engine(RULES, mode="mock").run(request("mock", n=1))
    polling = world.engine(RULES, INBOX)
    polling.ack(polling.poll("notify")[0])
    engine.pause()
    return engine


def contents(engine):
    shown = [attrs.evolve(engine.show(action.id), message="") for action in engine.list()]
    return shown, engine.ledger(), engine.status().pauses


def test_migrate_copies_everything_and_the_old_store_then_refuses_to_run(
    world, postgres_world, old
):
    before = contents(old)
    to = postgres_world.url.replace(PASSWORD, "${WORD}")
    arguments = ("migrate", "--store", world.path, "--to", to)
    result = invoke(world.folder, *arguments, env={"WORD": PASSWORD})
    assert "has moved to" in invoke(world.folder, "list", "--store", world.path).err
    assert (result.code, "holds 4 actions" in result.out, "SECRET" in result.out) == (
        0,
        True,
        False,
    )
    for refused in (old.resume, lambda: old.run(request("new", n=1))):
        with pytest.raises(StoreError, match="has moved to postgresql://tester@"):
            refused()

    new = postgres_world.engine(RULES)
    assert contents(new) == before
    assert new.run(request("new", n=1)).reason == "capability_disabled"
    new.resume()
    assert [event.id for event in postgres_world.engine(RULES, INBOX).poll("notify")] == ["2"]
    new.approve("held")
    assert new.run_approved()[0].state is State.CONFIRMED
    outcomes = new.run_many([request(id, n=1) for id in ("sent", "unknown", "new", "fifth")])
    assert [o.state for o in outcomes] == ["confirmed", "unknown", "confirmed", "denied"]
    assert (world.arrived, new.audit()) == ({"sent": 1, "held": 1, "new": 1}, [])

    assert old.migrate(postgres_world.url)["actions"] == 5
    elsewhere = f"{postgres_world.url}?dbname={postgres_world.server.new_database()}"
    with pytest.raises(OperatorError, match="A second copy"):
        old.migrate(elsewhere)


@pytest.mark.parametrize(("step", "old_runs"), [("_digest", True), ("_count", False)])
def test_an_interrupted_migration_can_be_run_again(
    postgres_world, old, monkeypatch, step, old_runs
):
    real, before = getattr(from_sqlite, step), contents(old)

    def retired():
        sql = "SELECT 1 FROM meta WHERE name = 'moved_to'"
        return bool(old._store.read(lambda tx: tx.execute(sql, ()).fetchall()))

    def interrupt(*arguments):
        if step == "_digest" or (not old._store._busy and retired()):
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(from_sqlite, step, interrupt)
        with pytest.raises(KeyboardInterrupt):
            old.migrate(postgres_world.url)
    with pytest.raises(StoreError, match="Run actlatch migrate again"):
        postgres_world.store()
    assert retired() is not old_runs
    old.migrate(postgres_world.url)
    assert contents(postgres_world.engine(RULES)) == before


def test_migrate_keeps_the_old_store_in_use_if_the_copy_differs(postgres_world, old, monkeypatch):
    real = psycopg.Copy.write_row
    monkeypatch.setattr(
        psycopg.Copy,
        "write_row",
        lambda copy, row: real(copy, ["released" if v == "unknown" else v for v in row]),
    )
    with pytest.raises(StoreError, match="table actions differs"):
        old.migrate(postgres_world.url)
    old.resume()


def test_only_a_store_at_rest_migrates_and_only_to_an_unused_one(world, postgres_world):
    engine = world.engine()
    thaw = crash_at(engine, request(), lambda need: isinstance(need, Call))
    with pytest.raises(OperatorError, match="Only a paused store"):
        engine.migrate(postgres_world.url)
    engine.pause()
    with pytest.raises(OperatorError, match="may still answer for a-1"):
        engine.migrate(postgres_world.url)
    thaw()
    postgres_world.engine().run(request("other"))
    with pytest.raises(OperatorError, match="has been used"):
        engine.migrate(postgres_world.url)
    engine.resume()
