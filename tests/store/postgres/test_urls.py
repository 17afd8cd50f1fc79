"""A store's URL: the spellings of other programs, and a schema of its own."""

import shlex

import psycopg
import pytest

from actlatch import OperatorError, State, StoreError
from actlatch.model.store_address import read_url, safe_name, without_secrets
from actlatch.store.postgres.schema import connection_options, store_lock
from actlatch.store.postgres.store import PostgresStore
from support import raising, request
from support.cli import invoke, write_policy, write_rows
from support.postgres import PASSWORD, open_engine

SCHEMES = ["postgres", "POSTGRESQL", "postgis", "pgsql", "psql", "timescale", "timescalegis"]
SCHEMES += [f"postgresql+{driver}" for driver in ("psycopg", "psycopg2", "asyncpg", "pg8000")]
TWO_HOSTS = {"host": "a,b", "port": "1,2", "target_session_attrs": "primary"}


@pytest.mark.parametrize(
    ("url", "meant"),
    [
        ("postgresql://u:SECRET@a:1,b:2/db", TWO_HOSTS),
        ("postgresql://u:SECRET@/db?host=a,b&port=1,2", TWO_HOSTS),
        ("postgresql+psycopg://u:SECRET@/db?host=a:1&host=b%3A2", TWO_HOSTS),
        ("postgresql://u:SECRET@[::1]:1,[::2]:2/db", TWO_HOSTS | {"host": "::1,::2"}),
        ("postgresql://a,b/db?target_session_attrs=any", {"target_session_attrs": "any"}),
        ("postgresql://a/db", {"target_session_attrs": None}),
        ("postgresql+asyncpg://a/db?ssl=verify-full", {"sslmode": "verify-full"}),
        ("postgresql://a/db?ssl=true&sslpassword=SECRET", {"sslmode": "require"}),
        ("postgresql+psycopg://a/db?options=-c+x%3Dy", {"options": "-c x=y"}),
        ("postgres://u:SECRET+1@a/db?CONN_MAX_AGE=60&pgbouncer=true", {"password": "SECRET+1"}),
        ("postgres://u@%2Fsockets/db?pass%77ord=SECRET", {"host": "/sockets"}),
        (
            "postgres:///db?host=/cloudsql/project:region:one",
            {"host": "/cloudsql/project:region:one"},
        ),
        ("postgres:///db?host=/cloudsql/one:2", {"host": "/cloudsql/one:2"}),
    ],
)
def test_a_url_means_what_it_means_to_the_program_that_it_came_from(url, meant):
    options = connection_options(url, "the store")
    assert {name: options.get(name) for name in meant} == meant
    assert "SECRET" not in safe_name(url) + without_secrets(url) + repr(read_url(url))
    for printed in (safe_name(url), without_secrets(url)):
        again = connection_options(printed, "the store")
        assert (again["host"], again.get("port")) == (options["host"], options.get("port"))


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        *(
            (f"h/db?schema={name}", "a schema's name has")
            for name in ("", "Billing", "a.b", "a%22b", "a%00", "a%0A", "pg_temp", "a" * 64)
        ),
        ("h/db?schema=a&schema=b", "names two schemas"),
        ("h/db?password=a&SECRET", "each option is name=value"),
        ("u:SECRET/db", "a port is a number"),
    ],
)
def test_an_unclear_url_is_refused_without_being_quoted(rest, complaint):
    with pytest.raises(StoreError, match=complaint) as raised:
        read_url(f"postgresql://{rest}")
    assert "SECRET" not in str(raised.value)


def test_every_spelling_leads_to_the_same_store(postgres_world):
    world = postgres_world
    urls = [world.url.replace("postgresql", scheme, 1) for scheme in SCHEMES]
    for url in (*urls, f"{world.url}?schema=actlatch"):
        with open_engine(url, world.receiver.url) as engine:
            assert engine.run(request()).state is State.CONFIRMED
    assert world.arrived == {"a-1": 1}


@pytest.mark.parametrize("route", ["postgres_world", "bouncer_world"])
def test_two_applications_share_a_database_and_nothing_else(postgres, request_world, route):
    world = request_world(route)
    world.sql("CREATE TABLE public.actions (theirs text)")
    urls = [f"{world.url}?schema={name}" for name in ("select", "1-billing")]
    rules = 'targets = ["*"]\nlimits = [{ count = 2, per = "1h" }]'
    first, second = (world.engine(rules, store=url) for url in urls)
    assert [each.run(request()).replayed for each in (first, second)] == [False, False]
    first.pause()
    assert first.run(request("b")).reason == "capability_disabled"
    with psycopg.connect(world.server.url(world.database)) as db:
        db.execute("SELECT pg_advisory_xact_lock(%s)", (store_lock(urls[0]),))
        assert second.run(request("b")).state is State.CONFIRMED
    assert second.run(request("c")).reason == "limit_reached"
    assert (world.arrived, first.audit(), second.audit()) == ({"a-1": 2, "b": 1}, [], [])
    assert world.sql("SELECT * FROM pg_namespace WHERE nspname = 'actlatch'") == []
    with pytest.raises(StoreError, match=r"The schema public of .* is not a store"):
        PostgresStore(f"{world.url}?schema=public")


@pytest.fixture
def request_world(request):
    return request.getfixturevalue


def test_printed_advice_and_a_new_policy_lead_to_the_named_schema(postgres_world):
    world, env = postgres_world, {"PGPASSWORD": PASSWORD}
    url = f"{world.url}?schema=billing&sslmode=disable"
    assert invoke(world.folder, "init", "--store", url).code == 0
    assert "?sslmode=disable&schema=billing" in (world.folder / "actlatch.toml").read_text()
    write_policy(world.folder, world.receiver.url)
    write_rows(world.folder, 1)
    invoke(world.folder, "pause", "--store", url)
    said = invoke(world.folder, "status", "--store", url).out
    advice = shlex.split(said.partition("To go on, run: actlatch ")[2].splitlines()[0])
    assert "SECRET" not in said
    assert invoke(world.folder, *advice, env=env).code == 0
    assert invoke(world.folder, "run", "rows.csv", "--store", url).code == 0
    assert len(world.receiver.requests) == 1


def test_migrate_moves_a_store_into_a_schema_beside_another(world, postgres_world):
    neighbour, old = postgres_world.engine(), world.engine()
    neighbour.run(request("theirs"))
    old.run(request("sent"))
    world.engine(adapter=world.poster(raising(OSError()))).run(request("unknown"))
    old.pause()
    with pytest.raises(OperatorError, match="has been used"):
        old.migrate(postgres_world.url)
    url = f"{postgres_world.url}?schema=billing"
    old.migrate(url)
    with pytest.raises(StoreError, match=r"has moved to \S+\?schema=billing"):
        old.resume()
    new = postgres_world.engine(store=url)
    new.resume()
    states = [new.run(request(id)).state for id in ("sent", "unknown", "new")]
    assert states == ["confirmed", "unknown", "confirmed"]
    assert (world.arrived, new.audit()) == ({"theirs": 1, "sent": 1, "new": 1}, [])
    assert [action.id for action in neighbour.list()] == ["theirs"]
