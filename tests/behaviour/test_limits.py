"""Counts and budgets over a sliding window, and stopping at a doubt."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from actlatch import NotSent, Observation, Refused, State
from actlatch.runtime.needs import Call
from support import crash_at, raising, request


def limited(*limits):
    return f'targets = ["*"]\nlimits = [{", ".join(limits)}]'


def reasons(run, engine, *requests):
    return [run(engine, one).reason for one in requests]


def test_a_count_slides_and_a_denial_says_when_there_is_room(world, run):
    engine = world.engine(limited('{ count = 2, per = "1h" }'))
    run(engine, request("a"))
    world.clock.advance(1000)
    run(engine, request("b"))
    denied = run(engine, request("c"))
    assert (denied.state, denied.reason) == (State.DENIED, "limit_reached")
    submitted_at = engine.show("a").history[2].at
    assert (denied.retry_at - submitted_at).total_seconds() == pytest.approx(3600, abs=1e-3)
    assert run(engine, request("a")).replayed

    world.clock.advance(2601)
    assert reasons(run, engine, request("c"), request("d")) == [None, "limit_reached"]
    assert world.arrived == {"a": 1, "b": 1, "c": 1}


def test_each_recipient_has_a_count_of_its_own(world, run):
    adapter = world.poster(targets=lambda r: [r.target, *r.payload.get("cc", [])])
    engine = world.engine(limited('{ count = 1, per = "1d", each = "target" }'), adapter)
    requests = [
        request("a", "x", cc=["y"]),
        request("b", "x"),
        request("c", "y"),
        request("d", "z"),
    ]
    assert reasons(run, engine, *requests) == [None, "limit_reached", "limit_reached", None]


def test_a_budget_sums_decimals_exactly(world, run):
    engine = world.engine(limited('{ sum = "amount", max = 0.3, per = "1d" }'))
    amounts = [0.1, "0.25", "0.2", "0.0000000000000000000000000000001", 0]
    found = reasons(run, engine, *(request(f"n{n}", amount=a) for n, a in enumerate(amounts)))
    assert found == [None, "limit_reached", None, "limit_reached", None]
    assert world.arrived == {"n0": 1, "n2": 1, "n4": 1}


def test_retry_at_is_when_enough_has_left_every_window(world, run):
    rules = limited('{ sum = "amount", max = 10, per = "1h" }', '{ count = 3, per = "1m" }')
    engine = world.engine(rules)
    for id, amount in (("a", 2), ("b", 5), ("c", 3)):
        run(engine, request(id, amount=amount))
        world.clock.advance(10)
    wait = run(engine, request("d", amount=6)).retry_at - engine.show("b").history[2].at
    assert wait.total_seconds() == pytest.approx(3600, abs=1e-3)
    too_big = run(engine, request("e", amount=11))
    assert (too_big.reason, too_big.retry_at) == ("limit_reached", None)


@pytest.mark.parametrize(
    ("fault", "order", "next_reason"),
    [
        (NotSent(), None, None),
        (Refused(), None, "limit_reached"),
        (Refused(), lambda engine: engine.reopen("a", "again"), "limit_reached"),
        (OSError(), None, "limit_reached"),
        (OSError(), lambda engine: engine.resolve("a", "failed", "no"), "limit_reached"),
        (OSError(), lambda engine: engine.resolve("a", "safe", "not there"), None),
    ],
)
def test_a_submission_counts_unless_it_proves_not_sent(world, run, fault, order, next_reason):
    rules = limited('{ count = 1, per = "1h" }')
    run(world.engine(rules, world.poster(raising(fault))), request("a"))
    engine = world.engine(rules)
    if order:
        order(engine)
    assert run(engine, request("b")).reason == next_reason


def test_a_late_confirmation_takes_its_share_again(world, run):
    engine = world.engine(limited('{ count = 1, per = "1h" }'))
    thaw = crash_at(engine, request("a"), lambda need: isinstance(need, Call))
    world.clock.advance(32)
    engine.resolve("a", "safe", "wrongly")
    thaw()
    assert run(engine, request("b")).reason == "limit_reached"


def test_only_live_submissions_count_and_a_new_limit_sees_the_past(world, run):
    rules = limited('{ count = 2, per = "1h" }')
    for mode in ("dry-run", "mock"):
        run(world.engine(rules, mode=mode), request(mode))
    run(world.engine(), request("before"))
    assert reasons(run, world.engine(rules), request("a"), request("b")) == [None, "limit_reached"]
    assert run(world.engine(rules, mode="dry-run"), request("c")).reason == "limit_reached"


@pytest.mark.parametrize("observes", [False, True])
def test_sixteen_threads_against_a_limit_of_five_send_five(world, run, observes):
    seen = {"observe": lambda r: Observation(target=r.target)} if observes else {}
    rules = limited('{ count = 5, per = "1h" }')
    engines = [world.engine(rules, world.poster(**seen)) for _ in range(4)]
    start = threading.Barrier(16)

    def race(n):
        start.wait()
        return run(engines[n % 4], request(f"n{n}")).reason

    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(race, range(16)))
    assert (found.count(None), found.count("limit_reached")) == (5, 11)
    assert world.arrived.total() == 5


@pytest.mark.parametrize("crashed", [False, True])
def test_stop_on_unknown_halts_one_target_until_its_doubt_is_settled(world, run, crashed):
    rules = 'targets = ["*"]\nstop_on_unknown = true'
    engine = world.engine(rules)
    if crashed:
        crash_at(engine, request("a", "x"), lambda need: isinstance(need, Call))
        world.clock.advance(32)
    else:
        run(world.engine(rules, world.poster(raising(OSError()))), request("a", "x"))
    halted = run(engine, request("b", "x"))
    assert (halted.state, halted.reason) == (State.DENIED, "target_in_doubt")
    assert "a is unknown" in halted.message
    run(engine, request("c", "y"))
    assert world.arrived == {"c": 1}
    engine.resolve("a", "complete", "found it")
    run(engine, request("b", "x"))
    assert world.arrived == {"b": 1, "c": 1}
