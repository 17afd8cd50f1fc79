"""Pruning, and limits whose windows hold many submissions."""

import random
from datetime import timedelta
from decimal import Decimal

import pytest

from actlatch import NotSent, Refused, State, diagram
from actlatch.run.call import Call
from actlatch.store import pruning, usage
from support import crash_at, raising, request, triggers

DAY = 86400
MONTH = timedelta(days=30)


def test_pruning_keeps_what_blocks_a_repeat_and_all_that_is_unsettled(world, monkeypatch):
    monkeypatch.setattr(pruning, "STRIDE", 2)
    for id, fault in (("failed", Refused()), ("unknown", OSError()), ("released", NotSent())):
        world.engine(adapter=world.poster(raising(fault))).run(request(id))
    world.engine('targets = ["*"]\napproval = { expires = "100d" }').run(request("held"))
    world.engine(mode="mock").run(request("mock"))
    engine = world.engine(adapter=world.poster(submit=lambda *_: "RESULT"))
    engine.run(request("old"))
    engine.run(request("denied", operation="other"))
    engine.add_evidence("old", "receipt")
    unsettled = [engine.show(id) for id in ("unknown", "released", "held")]
    assert engine.prune(MONTH).actions == 0

    world.clock.advance(31 * DAY)
    engine = world.engine()
    engine.run(request("new"))
    assert world.holds("RESULT")
    pruned = engine.prune(MONTH)
    assert (pruned.actions, engine.prune(MONTH).actions, world.holds("RESULT")) == (2, 0, False)
    assert {"unknown", "released", "held"} <= {row.id for row in engine.ledger()}
    assert {"old", "failed", "denied"}.isdisjoint(row.id for row in engine.ledger())
    assert [engine.show(action.id) for action in unsettled] == unsettled
    assert (triggers(engine.show("old")), engine.show("old").evidence) == (["note"], ())
    assert b"earlier history was pruned" in diagram(engine, action="old").render("dot")
    assert engine.show("new").result == {"status": 200}
    assert world.engine(mode="mock").show("mock").history

    again = engine.run(request("old"))
    assert (again.state, again.replayed, again.result) == (State.CONFIRMED, True, None)
    assert engine.run(request("old", text="Other")).reason == "id_conflict"
    assert engine.run(request("failed")).state is State.FAILED
    assert world.arrived == {"new": 1}
    engine.reopen("failed", "again")
    engine.run(request("failed"))
    assert (triggers(engine.show("failed"))[1], engine.audit()) == ("reopen", [])


def test_pruning_keeps_a_conflict_for_the_audit(world):
    engine = world.engine()
    thaw = crash_at(engine, request(), lambda need: isinstance(need, Call))
    world.clock.advance(32)
    engine.resolve("a-1", "safe", "wrongly")
    thaw()
    world.clock.advance(31 * DAY)
    assert (engine.prune(MONTH).actions, len(engine.audit())) == (0, 1)


def test_pruning_gives_no_quota_back_while_its_window_lasts(world, monkeypatch):
    monkeypatch.setattr(usage, "_BUSY", 0)
    engine = world.engine('targets = ["*"]\nlimits = [{ count = 2, per = "400d" }]')
    engine.run_many([request("a"), request("b")])
    world.clock.advance(399 * DAY)
    engine.prune(timedelta(0))
    assert engine.run(request("c")).reason == "limit_reached"
    world.clock.advance(2 * DAY)
    engine.prune(timedelta(0))
    assert engine._store.read(lambda tx: tx.execute("SELECT * FROM usage", ()).fetchall()) == []
    assert [engine.run(request(id)).reason for id in "cde"] == [None, None, "limit_reached"]


@pytest.mark.parametrize("seed", range(3))
def test_kept_totals_agree_with_counting_from_scratch(world, monkeypatch, seed):
    """With refunds, a clock that goes both ways, and a second policy that has no limits."""
    monkeypatch.setattr(usage, "_BUSY", 1)
    monkeypatch.setattr(usage, "_PAGE", 2)
    rng, counted = random.Random(seed), []

    def submit(request, _attempt):
        if request.payload["fails"]:
            raise NotSent

    limits = '{ count = 8, per = "95s" }, { sum = "n", max = 6, per = "55s", each = "target" }'
    adapter = world.poster(submit=submit)
    strict = world.engine(f'targets = ["*"]\nlimits = [{limits}]', adapter)
    lax = world.engine(adapter=adapter)
    denials = 0
    for id in range(120):
        world.clock.advance(rng.choice([0, 0, 10, 10, 20, -10]))
        now, target, n = world.clock.offset, rng.choice("xy"), Decimal(rng.randrange(30)) / 10
        engine = rng.choice([strict, strict, strict, lax])
        count = sum(at > now - 95 for at, _, _ in counted)
        spent = sum(amount for at, to, amount in counted if at > now - 55 and to == target)
        fits = engine is lax or (count < 8 and spent + n <= 6)
        outcome = engine.run(request(str(id), target, n=str(n), fails=rng.random() < 0.2))
        assert (outcome.reason != "limit_reached") == fits
        assert (outcome.retry_at is None) == fits
        denials += not fits
        if outcome.state is State.CONFIRMED:
            counted.append((now, target, n if engine is strict else 0))
    assert denials > 10
    assert strict._store.read(lambda tx: tx.execute("SELECT 1 FROM windows", ()).fetchall())
