"""Filters, results and counts, on each store."""

from datetime import timedelta

import pytest

from actlatch import NotSent, OperatorError, State
from actlatch.admin.admin import Admin
from actlatch.admin.base import resolution
from actlatch.admin.commands import NO_RESULT
from support import ANY_TARGET, raising, request, scripted

LOST = ConnectionResetError()
KEEP = f'{ANY_TARGET}\nkeep_payload = "1d"'


def test_list_takes_a_prefix_and_a_target_as_exact_text_and_stops_at_the_limit(world):
    engine, ids = world.engine(), ["a%1", "a_2", "ab3", "A%4", "é\\5", "a%6"]
    engine.run_many([request(id, f"room-{n % 2}") for n, id in enumerate(ids)])

    def listed(**filters):
        return [action.id for action in engine.list(**filters)]

    assert [listed(prefix=text) for text in ("a%", "a_", "é\\", "%")] == [
        ["a%1", "a%6"],
        ["a_2"],
        ["é\\5"],
        [],
    ]
    assert (listed(target="room-0", limit=2), listed(target="room"), listed(limit=0)) == (
        ["a%1", "ab3"],
        [],
        [],
    )
    with pytest.raises(OperatorError, match="not negative"):
        listed(limit=-1)


@pytest.mark.parametrize(
    ("keep", "given", "replayed"),
    [
        ("true", {"result": {"id": 7}}, ({"id": 7}, True)),
        ("true", {"result": None}, (None, True)),
        ("true", {}, (None, False)),
        ("false", {"result": {"id": 7}}, (None, False)),
    ],
)
def test_a_resolved_result_is_replayed_if_the_policy_keeps_results(world, keep, given, replayed):
    engine = world.engine(f"{ANY_TARGET}\nkeep_result = {keep}", world.poster(after=raising(LOST)))
    engine.run(request())
    for word, result in (("safe", None), ("complete", object())):
        with pytest.raises(OperatorError, match="result"):
            engine.resolve("a-1", word, "seen", result=result)
    engine.resolve("a-1", "complete", "seen", **given)
    outcome = engine.run(request())
    assert ((outcome.result, outcome.result_kept), world.arrived) == (replayed, {"a-1": 1})


def test_a_released_action_that_did_arrive_is_confirmed_counted_and_never_sent_again(world):
    rules = f'{KEEP}\nlimits = [{{ count = 1, per = "1h" }}]'
    engine = world.engine(rules, world.poster(after=scripted(NotSent())))
    assert engine.run(request()).state is State.RELEASED
    engine.resolve("a-1", "complete", "it is there", by="ann")
    last = engine.show("a-1").history[-1]
    assert (last.trigger, last.reason, last.by, last.note) == (
        "confirm",
        "resolved_complete",
        "ann",
        "it is there",
    )
    assert (engine.run(request()).replayed, engine.reconcile(send=True).sent) == (True, ())
    assert engine.run(request("next")).reason == "limit_reached"
    assert (world.arrived, engine.audit()) == ({"a-1": 1}, [])


def test_a_command_is_void_after_a_submission_that_the_operator_did_not_see(world):
    engine = world.engine(f'{ANY_TARGET}\nidempotent_for = "1h"', world.poster(raising(LOST)))
    engine.run_many([request(), request()])
    safe, admin = resolution("safe", "not there", None, NO_RESULT), Admin.of(engine)
    with pytest.raises(OperatorError, match="sent again"):
        admin.give("a-1", safe._replace(seen="unknown.1"))
    assert admin.give("a-1", safe._replace(seen="unknown.2")).state is State.RELEASED


def test_a_dry_prune_counts_what_a_prune_then_removes(world):
    engine = world.engine(adapter=world.poster(scripted(LOST)))
    engine.run_many([request(id) for id in "abcc"])
    world.clock.advance(100)
    counted = engine.prune(timedelta(seconds=50), dry_run=True)
    assert (counted.actions, counted.ledger_rows, len(engine.ledger())) == (2, 3, 4)
    assert engine.prune(timedelta(seconds=50)) == counted


def test_status_counts_a_kept_unknown_only_while_it_could_be_sent_again(world):
    engine = world.engine(f'{KEEP}\nidempotent_for = "1h"', world.poster(scripted(LOST, NotSent())))
    engine.run_many([request(id) for id in "abc"])
    assert engine.status().kept == 2
    world.clock.advance(3600)
    assert engine.status().kept == len(engine.reconcile(send=True).sent) == 1


def test_only_the_last_days_runs_count_as_under_another_policy(world):
    old, new = world.engine(), world.engine(KEEP)
    old.run(request("a"))
    assert Admin.of(old).runs_under_other_policy() is None
    new.run(request("b"))
    assert Admin.of(new).runs_under_other_policy() == (1, old.ledger(id="a")[0].started_at)
    world.clock.advance(86401)
    assert Admin.of(new).runs_under_other_policy() is None
