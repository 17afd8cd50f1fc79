"""`/metrics`, as Prometheus reads it."""

import random
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import timedelta

import pytest
from prometheus_client import REGISTRY
from prometheus_client.openmetrics.parser import text_string_to_metric_families as open_metrics
from prometheus_client.parser import text_string_to_metric_families

from actlatch import NotSent, Refused, Request
from actlatch.admin.admin import Admin
from actlatch.admin.census import Census
from actlatch.run.call import Call
from actlatch.store import tallies
from support import ANY_TARGET, crash_at, raising, request
from support.api import serve

HOLD_LARGE = 'approval = { field = "amount", over = 200 }'
FAULTS = {"u": OSError, "f": Refused, "r": NotSent}


@pytest.fixture(params=["world", pytest.param("postgres_world", marks=pytest.mark.long)])
def any_world(request):
    return request.getfixturevalue(request.param)


def by_first_letter(request, _attempt):
    if fault := FAULTS.get(request.id[0]):
        raise fault


def scrape(api):
    families = text_string_to_metric_families(api.send("GET", "/metrics", "viewer").text)
    return {
        (sample.name.removeprefix("actlatch_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def counted(census):
    return +Counter(census.count().counts)


def listed(engine):
    return Counter((action.operation, action.state) for action in engine.list())


def test_an_empty_store_has_every_series_at_zero_and_none_of_the_hosts(world):
    with serve(world) as api:
        samples = scrape(api)
    assert set(samples.values()) == {0}
    assert {("actions", "notify", "unknown"), ("oldest_held_age_seconds", "notify")} < set(samples)
    assert not any(key[0].startswith("python") for key in samples)
    assert not any(family.name.startswith("actlatch") for family in REGISTRY.collect())


def test_the_ages_are_those_of_the_oldest_and_fall_when_it_is_settled(any_world):
    def hours(state):
        return round(scrape(api)[f"oldest_{state}_age_seconds", "notify"] / 3600)

    with serve(any_world, HOLD_LARGE, any_world.poster(before=by_first_letter)) as api:
        for id, amount in (("u1", 1), ("h1", 900), ("u2", 1), ("h2", 900), ("c1", 1)):
            api.run(id, amount=amount)
            any_world.clock.advance(3600)
        api.run("h1", amount=900)
        counts = [scrape(api)["actions", "notify", s] for s in ("unknown", "held", "confirmed")]
        assert (counts, hours("unknown"), hours("held")) == ([2, 2, 1], 5, 4)
        api.engine.resolve("u1", "complete", "Found.")
        api.engine.reject("h1")
        assert (hours("unknown"), hours("held")) == (3, 2)


def test_a_resend_does_not_make_an_unknown_younger(world):
    adapter = world.poster(after=raising(OSError()))
    with serve(world, 'idempotent_for = "1d"', adapter) as api:
        api.run()
        world.clock.advance(3600)
        api.run()
        assert world.arrived == {"a-1": 2}
        assert scrape(api)["oldest_unknown_age_seconds", "notify"] >= 3600


def test_a_dead_workers_action_shows_as_unknown_with_no_reconciler(world):
    with serve(world) as api:
        crash_at(world.engine(), request(), lambda need: isinstance(need, Call))
        assert scrape(api)["actions", "notify", "submitted"] == 1
        world.clock.advance(3600)
        assert scrape(api)["actions", "notify", "unknown"] == 1


def test_pauses_show_by_operation_and_an_odd_name_stays_a_label(world):
    odd = 'say "hi" \\ é'
    with serve(world, f"[operations.'{odd}']\n{ANY_TARGET}") as api:
        keys = (("paused", "notify"), ("paused", odd), ("everything_paused",))
        api.engine.pause(odd)
        assert [scrape(api)[key] for key in keys] == [0, 1, 0]
        api.engine.pause()
        assert [scrape(api)[key] for key in keys] == [1, 1, 1]
        accept = {"accept": "application/openmetrics-text; version=1.0.0"}
        assert len(list(open_metrics(api.send("GET", "/metrics", headers=accept).text))) == 5


def test_the_counts_follow_every_move_that_another_engine_makes(any_world, monkeypatch):
    monkeypatch.setattr(tallies, "STRIDE", 3)
    rules, adapter = (
        f"{ANY_TARGET}\n[operations.other]\n{ANY_TARGET}",
        any_world.poster(by_first_letter),
    )
    engine, mock = (
        any_world.engine(rules, adapters={"notify": adapter, "other": adapter}, mode=mode)
        for mode in (None, "mock")
    )
    census, chance = Census(Admin.of(any_world.engine())), random.Random(1)
    for _ in range(12):
        for _ in range(chance.randrange(8)):
            id = f"{chance.choice('cufr')}{chance.randrange(9)}"
            chance.choice([engine, engine, mock]).run(
                Request(id, chance.choice(["notify", "other"]), id)
            )
        for action in engine.list(state="unknown", limit=chance.randrange(2)):
            engine.resolve(action.id, chance.choice(["safe", "complete", "failed"]), "Checked.")
        engine.prune(timedelta(0))
        assert counted(census) == listed(engine)
    assert len(listed(engine)) >= 6
    assert counted(Census(Admin.of(engine))) == listed(engine)
    assert counted(Census(Admin.of(mock))) == listed(mock)


def test_the_counts_start_again_when_the_store_is_restored_from_a_backup(world):
    engine = world.engine()
    census = Census(Admin.of(engine))
    engine.run(request("a"))
    with closing(sqlite3.connect(world.path)) as live, closing(sqlite3.connect(":memory:")) as copy:
        live.backup(copy)
        engine.run(request("b"))
        assert counted(census) == {("notify", "confirmed"): 2}
        copy.backup(live)
    assert counted(census) == {("notify", "confirmed"): 1}
