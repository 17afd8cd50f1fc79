"""`kind = "repeatable"`: every guard, but no replay and no lock."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from actlatch import NotSent, Observation, Policy, PolicyError
from actlatch.run.call import Call
from support import crash_at, eventually, policy_text, raising, request, scripted, triggers

RULES = 'kind = "repeatable"\ntargets = ["team-*"]\n'


def test_each_call_is_sent_under_its_own_id_and_key_and_is_charged(world):
    keys = []
    adapter = world.poster(before=lambda _request, attempt: keys.append(attempt.key))
    engine = world.engine(RULES + 'limits = [{ count = 3, per = "1h" }]', adapter)
    outcomes = [engine.run(request(text=text)) for text in "ABAA"]
    assert [(each.state, each.replayed) for each in outcomes[:3]] == [("confirmed", False)] * 3
    assert (outcomes[2].result, outcomes[3].reason) == ({"status": 200}, "limit_reached")
    assert world.arrived == {"a-1": 1, "a-1#2": 1, "a-1#3": 1}
    assert len(set(keys)) == 3
    assert not engine.audit()


def test_a_model_is_told_not_to_retry_a_done_call_but_not_that_it_may_never_repeat_it(world):
    words = world.engine(RULES).run(request()).for_model()
    assert words == "DONE: this happened. Do not retry it. (Reference: a-1)"


def test_a_dry_run_a_pause_and_the_targets_stop_it(world):
    assert world.engine(RULES, policy_mode="dry-run").run(request()).state == "previewed"
    engine = world.engine(RULES)
    assert engine.run(request(target="ceo")).reason == "target_not_allowed"
    engine.pause()
    assert engine.run(request()).reason == "capability_disabled"
    assert not world.arrived
    engine.resume()
    engine.run(request())
    assert world.arrived == {"a-1": 1}


def test_an_approval_is_found_by_the_same_call_alone_and_used_once(world):
    engine = world.engine(RULES + "approval = true")
    assert [engine.run(request(text=text)).id for text in "ABA"] == ["a-1", "a-1#2", "a-1"]
    engine.approve("a-1")
    assert engine.run(request("another", text="A")).state == "held"
    assert engine.run(request(text="B")).state == "held"
    with ThreadPoolExecutor(6) as pool:
        outcomes = list(pool.map(lambda _: engine.run(request(text="A")), range(6)))
    expected = [("a-1", "confirmed")] + [("a-1#3", "held")] * 5
    assert sorted((each.id, each.state) for each in outcomes) == expected
    engine.approve("a-1#2")
    assert [each.id for each in engine.run_approved()] == ["a-1#2"]
    assert world.arrived == {"a-1": 1, "a-1#2": 1}


def test_an_approved_call_that_another_worker_sent_first_is_not_made_anew(world):
    engine = world.engine(RULES + "approval = true")
    engine.approve(engine.run(request()).id)
    jobs = engine._runner.approved_jobs()
    world.engine(RULES + "approval = true").run_approved()
    (outcome,) = engine._runner.collect(jobs, 1)
    assert (outcome.id, outcome.replayed, world.arrived) == ("a-1", True, {"a-1": 1})


def test_a_call_that_lost_its_claim_does_not_go_on_under_a_new_id(world):
    adapter = world.poster(observe=lambda request: Observation(target=request.target))
    engine = world.engine(RULES, adapter)
    thaw = crash_at(engine, request(), lambda _need: bool(engine.list()))
    world.clock.advance(3600)
    assert engine.show("a-1").state == "released"
    assert engine.run(request()).id == "a-1"
    assert (thaw().id, world.arrived) == ("a-1", {"a-1": 1})


def test_calls_at_the_same_time_neither_wait_nor_replay(world):
    together = threading.Barrier(6, timeout=60)
    engine = world.engine(RULES, world.poster(before=lambda *_: together.wait()))
    with ThreadPoolExecutor(6) as pool:
        outcomes = list(pool.map(lambda _: engine.run(request()), range(6)))
    assert {each.state for each in outcomes} == {"confirmed"}
    assert list(world.arrived.values()) == [1] * 6


def test_a_batch_and_a_decorated_function_send_each_repeat(world):
    engine = world.engine(RULES)
    assert [each.id for each in engine.run_many([request()] * 2)] == ["a-1", "a-1#2"]

    @engine.action("notify", id="f:{n}", target="team-room")
    async def notify(n):
        return world.poster().submit(request(f"f{n}"), None)

    assert [asyncio.run(notify(1)).id for _ in range(2)] == ["f:1", "f:1#2"]
    assert world.arrived == {"a-1": 1, "a-1#2": 1, "f1": 2}


def test_an_error_waits_for_nobody_and_keeps_its_charge(world):
    adapter = world.poster(after=raising(OSError()))
    engine = world.engine(RULES + 'limits = [{ count = 2, per = "1h" }]', adapter)
    first = engine.run(request())
    assert (first.state, first.reason) == ("failed", "unknown_after_error")
    assert "may have been sent" in first.message
    assert first.for_model().startswith("NOT CONFIRMED")
    assert [row.side_effects for row in engine.ledger()] == ["possible"]
    assert [engine.run(request()).state for _ in range(2)] == ["failed", "denied"]
    assert world.arrived == {"a-1": 1, "a-1#2": 1}
    assert engine.status().counts == {"failed": 2}


def test_an_answer_after_the_timeout_is_noted_and_is_no_conflict(world):
    go = threading.Event()
    engine = world.engine(RULES + 'timeout = "1s"', world.poster(after=lambda *_: go.wait(60)))
    assert engine.run(request()).reason == "unknown_after_timeout"
    go.set()
    eventually(lambda: triggers(engine.show("a-1"))[-2:] == ["abandon", "note"])
    assert (engine.show("a-1").state, engine.audit()) == ("failed", [])


def test_a_dead_workers_call_is_abandoned_under_any_policy_and_stops_no_action(world):
    crash_at(world.engine(RULES), request(), lambda need: isinstance(need, Call))
    world.clock.advance(60)
    other = world.engine('targets = ["*"]\nstop_on_unknown = true')
    assert other.run(request("b")).state == "confirmed"
    other.recover()
    action = other.show("a-1")
    assert (action.state, action.reason) == ("failed", "unknown_after_crash")


def test_a_doubt_is_not_called_safe_to_repeat_once_the_operation_is_an_action(world):
    world.engine(RULES, world.poster(after=raising(OSError()))).run(request())
    again = world.engine('targets = ["team-*"]').run(request())
    assert again.for_model().startswith("UNKNOWN")
    assert "may have been sent" in again.message
    assert "new call" not in again.message
    assert world.arrived == {"a-1": 1}


def test_an_actions_id_is_never_taken_over_by_a_numbered_call(world):
    adapter = world.poster(after=raising(OSError()))
    action = world.engine('targets = ["team-*"]', adapter)
    assert action.run(request("a-1#2")).state == "unknown"
    engine = world.engine(RULES)
    assert [engine.run(request()).id for _ in range(2)] == ["a-1", "a-1#3"]
    assert action.run(request("a-1#2")).state == "unknown"
    assert world.arrived == {"a-1": 1, "a-1#2": 1, "a-1#3": 1}


def test_tries_and_a_call_after_one_that_was_not_sent_keep_the_id(world):
    adapter = world.poster(before=scripted(None, NotSent(), NotSent(), NotSent()))
    engine = world.engine(RULES + 'tries = 2\nbackoff = "1ms"', adapter)
    states = [engine.run(request()).state for _ in range(3)]
    assert states == ["confirmed", "released", "confirmed"]
    assert world.arrived == {"a-1": 1, "a-1#2": 1}


@pytest.mark.parametrize(
    "rule",
    [
        "stop_on_unknown = true",
        'idempotent_for = "1h"',
        'absent_after = "1h"',
        'keep_payload = "1h"',
        "retry = true",
        '[operations.next]\nrequires = [{ operation = "notify", id = "n:{id}" }]',
    ],
)
def test_a_key_that_could_never_apply_is_refused(rule):
    with pytest.raises(PolicyError, match=r"is repeatable|needs kind"):
        Policy.parse(policy_text(RULES + rule))
