"""The wall clock jumps, forwards or back, at each step of a run."""

import itertools

import pytest

from actlatch import Observation, State
from actlatch.run.call import Call
from actlatch.testing.receiver import Reply
from support import crash_at, eventually, request

YEAR_S = 365 * 86400
JUMPS = {"an hour on": 3600, "an hour back": -3600, "decades on": 50 * YEAR_S}
JUMPS["decades back"] = -50 * YEAR_S

jumps = pytest.mark.parametrize("jump_s", JUMPS.values(), ids=JUMPS)


@jumps
def test_a_clock_jump_at_any_step_lets_no_second_worker_send_the_id_again(world, jump_s):
    adapter = world.poster(observe=lambda request: Observation(target=request.target))
    slow, other, met = world.engine(adapter=adapter), world.engine(), set()
    for step in itertools.count():
        id, steps = f"a-{step}", itertools.count()
        try:
            thaw = crash_at(slow, request(id), lambda _: next(steps) == step)  # noqa: B023
        except StopIteration:
            break
        world.clock.advance(jump_s)
        met.add(other.run(request(id)).state)
        thaw()
        world.clock.advance(-jump_s)
        assert (other.run(request(id)).state, world.arrived[id]) == (State.CONFIRMED, 1)
    assert met == {State.CONFIRMED, State.UNKNOWN}
    assert other.audit() == []


@jumps
def test_a_clock_jump_during_a_call_neither_ends_it_nor_loses_its_answer(world, run, jump_s):
    engine = world.engine(adapter=world.poster(after=lambda *_: world.clock.advance(jump_s)))
    assert run(engine, request()).state is State.CONFIRMED
    assert (run(engine, request()).replayed, world.arrived) == (True, {"a-1": 1})


def test_a_clock_set_back_does_not_put_a_deadline_off(world):
    adapter = world.poster(before=lambda *_: world.clock.advance(-3600))
    engine = world.engine('targets = ["*"]\ntimeout = "200ms"', adapter)
    world.receiver.script(Reply.hang())
    assert engine.run(request()).reason == "unknown_after_timeout"
    world.receiver.wait_for(1)
    world.receiver.release()
    eventually(lambda: engine.show("a-1").state is State.CONFIRMED)
    assert world.arrived == {"a-1": 1}


def test_a_clock_set_back_frees_no_quota_and_keeps_nobody_waiting_for_a_dead_worker(world):
    engine = world.engine('targets = ["*"]\nlimits = [{ count = 1, per = "1h" }]')
    crash_at(engine, request(), lambda need: isinstance(need, Call))
    world.clock.advance(-YEAR_S)
    assert engine.run(request()).reason == "unknown_after_crash"
    assert (engine.run(request("a-2")).reason, world.arrived) == ("limit_reached", {})
    world.clock.advance(YEAR_S + 3601)
    engine.run(request("a-2"))
    assert world.arrived == {"a-2": 1}


@jumps
def test_no_clock_jump_lifts_a_pause_or_approves_a_hold(world, jump_s):
    engine = world.engine('targets = ["*"]\napproval = true')
    engine.run(request())
    engine.pause()
    world.clock.advance(jump_s)
    assert engine.run(request("a-2")).reason == "capability_disabled"
    engine.resume()
    assert (engine.run_approved(), engine.run(request()).state) == ([], State.HELD)
    assert world.arrived == {}
    engine.approve("a-1")
    engine.run_approved()
    assert world.arrived == {"a-1": 1}
