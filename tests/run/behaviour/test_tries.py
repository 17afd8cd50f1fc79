"""`tries`: a run goes again after proof of not sent, and after nothing else."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from actlatch import NotSent, Refused, State
from actlatch.run import tries
from actlatch.run.instructions import Sleep
from support import crash_at, request, scripted

THREE = 'targets = ["*"]\ntries = 3\nbackoff = "1ms"'


def waits_of(engine):
    """Run without sleeping. The outcome, and the length of each wait between two tries."""
    runner, waits, is_waiting = engine._runner, [], False
    steps = runner.steps(request())
    try:
        instruction = next(steps)
        while True:
            if isinstance(instruction, Sleep):
                waits += [] if is_waiting else [0]
                waits[-1] += instruction.seconds
                is_waiting, instruction = True, steps.send(None)
            else:
                is_waiting = is_waiting and not hasattr(instruction, "sync")
                instruction = steps.send(runner.driver.meet(instruction))
    except StopIteration as end:
        return end.value, waits


def test_a_run_tries_again_until_it_is_sent(world, run):
    engine = world.engine(THREE, world.poster(scripted(NotSent(), NotSent())))
    outcome = run(engine, request())
    assert (outcome.state, outcome.invocations, outcome.replayed) == (State.CONFIRMED, 3, False)
    assert (world.arrived, outcome.exception, engine.audit()) == ({"a-1": 1}, None, [])
    assert len({row.run_id for row in engine.ledger()}) == 3


def test_a_run_stops_after_its_tries_and_keeps_the_last_exception(world, run):
    errors = [NotSent("first"), NotSent("second"), NotSent("third")]
    engine = world.engine(THREE, world.poster(scripted(*errors)))
    outcome = run(engine, request())
    assert (outcome.state, outcome.code, outcome.exception) == ("released", "third", errors[2])
    assert (world.arrived, run(engine, request()).state) == ({}, State.CONFIRMED)


@pytest.mark.parametrize(("error", "state"), [(OSError(), "unknown"), (Refused(), "failed")])
def test_doubt_and_a_refusal_are_not_tried_again(world, run, error, state):
    outcome = run(world.engine(THREE, world.poster(after=scripted(error))), request())
    assert (outcome.state, outcome.invocations, world.arrived) == (state, 1, {"a-1": 1})


def test_each_wait_is_twice_the_last_up_to_a_bound(world):
    rules = 'targets = ["*"]\ntries = 4\nbackoff = "1s"'
    _, waits = waits_of(world.engine(rules, world.poster(scripted(*[NotSent()] * 4))))
    assert [
        least <= wait <= 1.25 * least for least, wait in zip((1, 2, 4), waits, strict=True)
    ] == [True] * 3
    assert len({tries.backoff_s(1, 1) for _ in range(5)}) > 1
    assert 300 <= tries.backoff_s(1, 999) <= 375


@pytest.mark.parametrize(("asked_s", "state"), [(30, "confirmed"), (3600, "released")])
def test_the_destinations_wait_replaces_the_backoff_unless_it_is_very_long(world, asked_s, state):
    later = datetime.now(UTC) + timedelta(seconds=asked_s)
    outcome, waits = waits_of(world.engine(THREE, world.poster(scripted(NotSent(retry_at=later)))))
    assert outcome.state == state
    if state == "confirmed":
        assert 15 < waits[0] <= 30
    else:
        assert (waits, outcome.retry_at) == ([], later)


def test_a_pause_ends_the_wait_between_tries(world, run):
    def pause_and_fail(*_):
        engine.pause()
        raise NotSent

    engine = world.engine(THREE.replace("1ms", "1h"), world.poster(pause_and_fail))
    outcome = run(engine, request())
    assert (outcome.state, outcome.invocations, world.arrived) == (State.RELEASED, 1, {})


def test_a_wait_holds_no_lease_so_another_run_can_send_and_nothing_goes_twice(world):
    engine = world.engine(THREE, world.poster(scripted(NotSent())))
    thaw = crash_at(engine, request(), lambda instruction: isinstance(instruction, Sleep))
    assert world.engine().run(request()).state is State.CONFIRMED
    outcome = thaw()
    assert (outcome.state, outcome.replayed, world.arrived) == ("confirmed", True, {"a-1": 1})


def test_a_cancel_ends_the_wait_between_tries_and_erases_the_kept_payload(world):
    rules = THREE.replace("1ms", "1h") + '\nkeep_payload = "1d"'
    engine = world.engine(rules, world.poster(scripted(NotSent())))

    async def cancel_while_it_waits():
        task = asyncio.create_task(engine.arun(request()))
        while not engine.list(state="released"):
            await asyncio.sleep(0.005)
        assert engine.show("a-1").payload == {"text": "Hello"}
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel_while_it_waits())
    assert (engine.reconcile(send=True).sent, world.arrived) == ((), {})
    assert (engine.run(request()).state, world.arrived) == (State.CONFIRMED, {"a-1": 1})


@pytest.mark.parametrize(("wait", "sent"), [(False, 1), (True, 2)])
def test_run_many_sleeps_through_a_limit_when_told_to_wait(world, wait, sent):
    engine = world.engine('targets = ["*"]\nlimits = [{ count = 1, per = "300ms" }]')
    engine.run_many([request("a", "one"), request("b", "two")], 2, wait=wait)
    assert world.arrived.total() == sent
