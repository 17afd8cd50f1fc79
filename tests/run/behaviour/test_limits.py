"""Counts and budgets over a sliding window, and stopping at a doubt."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import pytest

from actlatch import NotSent, Observation, Refused, State
from actlatch.run.call import Call
from actlatch.store import usage
from support import crash_at, policy_text, raising, request
from support.cli import invoke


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
    ("fault", "command", "next_reason"),
    [
        (NotSent(), None, None),
        (Refused(), None, "limit_reached"),
        (Refused(), lambda engine: engine.reopen("a", "again"), "limit_reached"),
        (OSError(), None, "limit_reached"),
        (OSError(), lambda engine: engine.resolve("a", "failed", "no"), "limit_reached"),
        (OSError(), lambda engine: engine.resolve("a", "safe", "not there"), None),
    ],
)
def test_a_submission_counts_unless_it_proves_not_sent(world, run, fault, command, next_reason):
    rules = limited('{ count = 1, per = "1h" }')
    run(world.engine(rules, world.poster(raising(fault))), request("a"))
    engine = world.engine(rules)
    if command:
        command(engine)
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


BUDGET = '{ sum = "amount", max = 100, per = "1d" }'
SHOWING = 'targets = ["*"]\nshow = ["amount"]'


def room_is(engine, room, target="team-room", prefix="fits"):
    """Whether exactly `room` is left, which is then spent."""
    over = engine.run(request("over", target, amount=str(Decimal(room) + Decimal("0.01"))))
    fits = engine.run(request(prefix, target, amount=room))
    return (over.reason, fits.state) == ("limit_reached", State.CONFIRMED)


@pytest.mark.parametrize("each", ["", ', each = "target"'])
@pytest.mark.parametrize("earlier", ['show = ["amount"]', 'approval = {field="amount", over=90}'])
def test_a_budget_added_later_counts_the_amounts_that_the_store_knows(world, earlier, each):
    before = world.engine(f'targets = ["*"]\n{earlier}')
    before.run_many([request("a", amount="60.10"), request("b", amount=9.9)])
    engine = world.engine(limited(f'{{ sum = "amount", max = 100, per = "1d"{each} }}'))
    wait = engine.run(request("c", amount=40)).retry_at - engine.show("a").history[2].at
    assert wait.total_seconds() == pytest.approx(86400, abs=1e-3)
    assert room_is(engine, 30)
    assert world.arrived == {"a": 1, "b": 1, "fits": 1}


def test_a_denial_before_observing_counts_shown_amounts_in_its_retry_at(world):
    world.engine(limited(BUDGET)).run(request("a", amount=60))
    world.clock.advance(1000)
    world.engine(SHOWING).run(request("b", amount=40))
    adapter = world.poster(observe=lambda r: Observation(target=r.target))
    engine = world.engine(limited(BUDGET), adapter)
    wait = engine.run(request("c", amount=70)).retry_at - engine.show("b").history[2].at
    assert wait.total_seconds() == pytest.approx(86400, abs=1e-3)


def test_a_budget_added_later_finds_an_amount_inside_a_shown_object(world):
    world.engine('targets = ["*"]\nshow = ["order"]').run(request("a", order={"total": 70}))
    engine = world.engine(limited('{ sum = "order.total", max = 100, per = "1d" }'))
    found = [engine.run(request(f"n{n}", order={"total": n})).reason for n in (31, 30)]
    assert found == ["limit_reached", None]


def test_a_shown_value_that_is_no_amount_adds_nothing_to_a_budget(world):
    values = ["1,5", -5, None, True, [3], 25]
    world.engine(SHOWING).run_many([request(f"n{n}", amount=v) for n, v in enumerate(values)])
    assert room_is(world.engine(limited(BUDGET)), 75)


def test_an_amount_that_a_budget_has_found_outlasts_the_pruned_ledger(world):
    rules = 'targets = ["*"]\nshow = ["amount", "card"]'
    world.engine(rules).run(request("a", amount=70, card="4242424242"))
    engine = world.engine(limited(BUDGET))
    assert engine.run(request("b", amount=31)).reason == "limit_reached"
    assert world.holds("4242424242")
    world.clock.advance(3600)
    engine.prune(timedelta(0))
    assert not world.holds("4242424242")
    assert room_is(engine, 30)


@pytest.mark.parametrize(("id", "mode"), [("a", None), ("a", "mock"), ("other", None)])
def test_a_budget_takes_no_amount_from_a_run_that_reuses_a_pruned_ledger_row(world, id, mode):
    before = world.engine(SHOWING)
    before.run(request("a", amount=0))
    world.clock.advance(3600)
    assert before.prune(timedelta(0)).ledger_rows == 1
    world.engine(SHOWING, mode=mode).run(request(id, amount=40))
    assert room_is(world.engine(limited(BUDGET)), 60 if id == "other" else 100)


def busy_budget(world):
    """An engine whose budget has a kept total, and 60 left."""
    engine = world.engine(limited(BUDGET))
    engine.run_many([request(f"n{n}", amount=1) for n in range(40)])
    return engine


def test_a_busy_budget_counts_another_policys_amounts_without_reading_its_window(
    world, monkeypatch
):
    engine, other = busy_budget(world), world.engine(SHOWING)
    groups, rows_read = usage._groups, []

    def counting(*arguments, **named):
        found = groups(*arguments, **named)
        rows_read.extend(n for _, n in found)
        return found

    monkeypatch.setattr(usage, "_groups", counting)
    other.run(request("shown", amount=25))
    other.run(request("no amount"))
    assert room_is(engine, 35)
    assert sum(rows_read) == 0
    world.clock.advance(86401)
    assert room_is(engine, 100, prefix="next day")
    assert sum(rows_read) == 43


def test_a_busy_budget_counts_a_failed_submission_once_its_rerun_shows_the_amount(world):
    world.engine(adapter=world.poster(raising(Refused()))).run(request("a", amount=20))
    engine = busy_budget(world)
    engine.reopen("a", "again")
    world.engine(SHOWING).run(request("a", amount=20))
    assert room_is(engine, 20)


def test_a_busy_budget_counts_a_late_confirmation_from_before_it_was_added(world):
    entered, answer = threading.Event(), threading.Event()
    slow = world.poster(before=lambda *_: (entered.set(), answer.wait(60)))
    before = world.engine(SHOWING, slow)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(before.run, request("a", amount=20))
        assert entered.wait(60)
        world.clock.advance(3600)
        before.resolve("a", "safe", "wrongly")
        engine = busy_budget(world)
        answer.set()
    assert engine.show("a").state is State.CONFIRMED
    assert room_is(engine, 40)


@pytest.mark.parametrize("seed", range(2))
def test_budgets_of_several_policies_agree_with_summing_every_known_amount(
    world, monkeypatch, seed
):
    """With refunds, a clock that goes both ways, and policies that only show or hide the amount."""
    monkeypatch.setattr(usage, "_BUSY", 2)
    monkeypatch.setattr(usage, "_PAGE", 2)
    rng, known, denials = random.Random(seed), [], 0

    def submit(request, _attempt):
        if request.payload["fails"]:
            raise NotSent

    adapter = world.poster(submit=submit)
    showing, hiding = world.engine(SHOWING, adapter), world.engine(adapter=adapter)
    budgets = {}
    for most, per, each in ((9, 55, False), (22, 155, False), (8, 95, True)):
        scope = ', each = "target"' if each else ""
        limit = f'{{ sum = "amount", max = {most}, per = "{per}s"{scope} }}'
        budgets[world.engine(limited(limit), adapter)] = most, per, each
    now, start = 0, time.time()
    for id in range(120):
        now += rng.choice([0, 0, 10, 10, 30, -20])
        world.clock.offset = start + now - time.time()
        target, n = rng.choice("xy"), Decimal(rng.randrange(30)) / 10
        engine = rng.choice([showing, showing, hiding, *(budgets if id > 20 else ())])
        outcome = engine.run(request(str(id), target, amount=str(n), fails=rng.random() < 0.2))
        if engine in budgets:
            most, per, each = budgets[engine]
            spent = sum(a for at, to, a in known if at > now - per and (to == target or not each))
            assert (outcome.reason == "limit_reached") == (spent + n > most)
            denials += spent + n > most
        if outcome.state is State.CONFIRMED and engine is not hiding:
            known.append((now, target, n))
    assert denials > 5


def check_warnings(world, rules, *flags):
    (world.folder / "actlatch.toml").write_text(policy_text(rules))
    store = getattr(world, "url", world.path)
    result = invoke(world.folder, "check", "--json", "--store", store, *flags)
    assert result.code == 0
    return [warning for warning in result.rows[0]["warnings"] if "budget" in warning]


def test_check_says_how_many_submissions_a_budget_cannot_count(world):
    rules = limited(BUDGET, '{ sum = "amount", max = 500, per = "7d" }', '{count=9, per="1d"}')
    assert check_warnings(world, rules) == []
    assert not world.path.exists()
    hiding = world.engine()
    world.clock.advance(-2 * 86400)
    hiding.run(request("older", amount=1))
    world.clock.advance(2 * 86400)
    hiding.run(request("hidden", amount=1))
    world.engine(SHOWING).run(request("shown", amount=1))
    world.engine(rules).run(request("charged", amount=1))
    world.engine(adapter=world.poster(raising(NotSent()))).run(request("not sent", amount=1))
    day, week = check_warnings(world, rules)
    assert day.startswith("notify has 1 submission in the last 1d whose amount is not known.")
    assert week.startswith("notify has 2 submissions in the last 7d whose amount is not known.")
    assert check_warnings(world, rules, "--mode", "mock") == []
