"""A role that may only SELECT sees what anyone sees, and changes nothing."""

import re
from pathlib import Path

import pytest

from actlatch import State, StoreError
from actlatch.admin.admin import Admin
from actlatch.admin.census import Census
from actlatch.admin.paging import action_page
from actlatch.run.call import Call
from support import crash_at, policy_text, raising, request
from support.cli import invoke

RULES = 'targets = ["*"]\napproval = { field = "n", over = 5 }'


@pytest.fixture
def world(postgres_world):
    """A month ago a worker died, and since then only time has passed."""
    world = postgres_world
    world.clock.advance(-30 * 86400)
    engine = world.engine(RULES)
    crash_at(engine, request("lapsed", n=1), lambda instruction: isinstance(instruction, Call))
    engine.run(request("sent", n=1))
    engine.run(request("held", n=9))
    world.engine(RULES, world.poster(raising(OSError()))).run(request("unknown", n=1))
    world.clock.advance(30 * 86400)
    (world.folder / "actlatch.toml").write_text(policy_text(RULES))
    return world


@pytest.fixture(params=["on", "off"], ids=["read-only-by-default", "lacking-rights"])
def url(world, request):
    role = f"viewer_{world.database}"
    world.sql(
        f"CREATE ROLE {role} LOGIN PASSWORD 'SECRET-password';"
        f"ALTER ROLE {role} SET default_transaction_read_only = {request.param};"
        f"GRANT USAGE ON SCHEMA actlatch TO {role};"
        f"GRANT SELECT ON ALL TABLES IN SCHEMA actlatch TO {role}"
    )
    return world.url.replace("tester", role)


def test_each_command_that_looks_shows_a_lapsed_lease_as_unknown(world, url):
    before = world.stored_bytes()

    def look(*command):
        result = invoke(world.folder, *command, "--store", url)
        assert result.code == 0, result.err
        return result

    def listed(*filters):
        return [row["id"] for row in look("list", "--json", *filters).rows]

    assert look("status", "--json").rows[0]["counts"] == {"confirmed": 1, "held": 1, "unknown": 2}
    assert listed() == ["lapsed", "sent", "held", "unknown"]
    assert listed("--state", "unknown") == ["lapsed", "unknown"]
    assert listed("--reason", "unknown_after_crash") == ["lapsed"]
    assert listed("--state", "submitted") == listed("--operation", "other") == []
    assert listed("--state", "held") == ["held"]
    assert look("show", "lapsed", "--json").rows[0]["state"] == "unknown"
    assert len(look("ledger", "--json").rows) == 4
    assert look("report", "-o", "report.html", "--json").rows[0]["unknown"] == 2
    for command in (
        ["audit"],
        ["check"],
        ["prune", "--dry-run"],
        ["diagram", "--action", "lapsed"],
    ):
        look(*command)
    admin = Admin.of(world.engine(RULES, store=url))
    assert Census(admin).count().counts["notify", State.UNKNOWN] == 2
    first, after = action_page(admin, 0, 1, state="unknown")
    second, end = action_page(admin, after, 1, state="unknown")
    assert ([action.id for action in first + second], end) == (["lapsed", "unknown"], None)
    assert world.stored_bytes() == before


def test_such_a_role_can_neither_send_nor_give_a_command(world, url):
    engine, before = world.engine(RULES, store=url), world.stored_bytes()
    for change in (engine.pause, engine.recover, lambda: engine.run(request("new", n=1))):
        with pytest.raises(StoreError, match=r"permission denied|can only be read"):
            change()
    assert (world.arrived, world.stored_bytes()) == ({"sent": 1}, before)


def test_the_documented_grants_let_a_worker_send_and_a_viewer_look(world):
    page = (Path(__file__).parents[3] / "docs/reference/stores.md").read_text()
    world.sql(
        ";".join(f"CREATE ROLE {r} LOGIN PASSWORD 'SECRET-password'" for r in ("viewer", "worker"))
    )
    world.sql(re.findall(r"(?s)```sql\n(GRANT.*?)```", page)[0])
    viewer, worker = (
        world.engine(RULES, store=world.url.replace("tester", role))
        for role in ("viewer", "worker")
    )
    worker.run(request("new", n=1))
    worker.pause()
    assert (viewer.show("new").state, len(viewer.status().pauses)) == (State.CONFIRMED, 1)
    assert world.arrived == {"sent": 1, "new": 1}


@pytest.mark.parametrize("granted", [None, "USAGE", "CREATE"])
def test_a_role_that_may_not_fill_an_empty_schema_gets_no_temporary_store(postgres_world, granted):
    """The server passes over a schema that a role may not use, and `pg_temp` comes next."""
    world, role = postgres_world, f"stranger_{postgres_world.database}"
    world.sql(f"CREATE SCHEMA actlatch; CREATE ROLE {role} LOGIN PASSWORD 'SECRET-password'")
    if granted:
        world.sql(f"GRANT {granted} ON SCHEMA actlatch TO {role}")
    url = world.url.replace("tester", role)
    with pytest.raises(StoreError, match="needs USAGE and CREATE"):
        world.engine(store=url)
    world.sql(f"GRANT USAGE, CREATE ON SCHEMA actlatch TO {role}")
    world.engine(store=url).run(request())
    assert world.sql("SELECT id FROM actlatch.actions") == [("a-1",)]
