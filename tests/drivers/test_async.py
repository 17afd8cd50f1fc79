"""What is particular to `arun`: the loop stays free, and a cancel is final."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from actlatch import Observation, State
from support import eventually, post, request


def test_a_hundred_tasks_with_one_id_cause_one_effect(world):
    engine = world.engine()

    async def race():
        return await asyncio.gather(*(engine.arun(request()) for _ in range(100)))

    outcomes = asyncio.run(race())
    assert {outcome.state for outcome in outcomes} == {State.CONFIRMED}
    assert (world.arrived, sum(outcome.invocations for outcome in outcomes)) == ({"a-1": 1}, 1)


def test_the_loop_runs_on_while_the_store_is_locked_and_while_the_adapter_blocks(world):
    entered, gate = threading.Event(), threading.Event()
    engine = world.engine(adapter=world.poster(lambda *_: entered.set() or gate.wait()))

    async def main(other):
        other.execute("BEGIN IMMEDIATE")
        task = asyncio.create_task(engine.arun(request()))
        # Only this loop can lift either block, so a run that held the loop up would never end.
        await asyncio.sleep(0.05)
        other.rollback()
        while not entered.is_set():
            await asyncio.sleep(0.001)
        gate.set()
        return await task

    with closing(sqlite3.connect(world.path, isolation_level=None)) as other:
        assert asyncio.run(main(other)).state is State.CONFIRMED


class Stepping:
    """An async adapter that gives the loop a turn at each point where it could be cancelled."""

    def __init__(self, url):
        self.url = url

    async def observe(self, request):
        await asyncio.sleep(0)
        return Observation(target=request.target)

    async def submit(self, request, attempt):
        await asyncio.sleep(0)
        attempt.mark("ready")
        post(self.url, request.id)
        await asyncio.sleep(0)


def test_a_cancel_reaches_a_coroutine_that_a_plain_function_returned(world):
    async def main():
        started, stopped = asyncio.Event(), asyncio.Event()

        async def send():
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                stopped.set()

        engine = world.engine(adapter=world.poster(submit=lambda _request, _attempt: send()))
        task = asyncio.create_task(engine.arun(request()))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.wait_for(stopped.wait(), 20)
        return engine.show("a-1").state

    assert asyncio.run(main()) is State.UNKNOWN


def test_a_cancel_at_any_turn_of_the_loop_is_recorded_and_nothing_follows_it(world):
    engine = world.engine(adapter=Stepping(world.receiver.url))

    async def cancel_after(turns, id):
        task = asyncio.create_task(engine.arun(request(id)))
        for _ in range(turns):
            # Let the store's step end, so that the same turn is the same point each time.
            while engine._runner.driver.store_lane._backlog.get().busy:
                time.sleep(0.0005)
            await asyncio.sleep(0)
        sent_before = world.arrived[id]
        if not task.cancel():
            return None
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.sleep(0.002)
        assert world.arrived[id] == sent_before
        (row,) = engine.ledger(id=id)
        assert row.ended_at is not None
        unsent = ("denied", "released", "unknown")
        assert row.state in (("unknown", "confirmed") if sent_before else unsent)
        return row.state

    seen = []
    while state := asyncio.run(cancel_after(len(seen) + 1, f"n{len(seen)}")):
        seen.append(state)
    assert set(seen) == {"denied", "released", "unknown", "confirmed"}
    assert engine.audit() == []


def test_a_cancel_while_submitted_is_being_committed_releases(world):
    engine = world.engine()

    async def main(other):
        other.execute("BEGIN IMMEDIATE")
        task = asyncio.create_task(engine.arun(request()))
        await asyncio.sleep(0.1)
        task.cancel()
        task.cancel()
        other.rollback()
        with pytest.raises(asyncio.CancelledError):
            await task

    with closing(sqlite3.connect(world.path, isolation_level=None)) as other:
        asyncio.run(main(other))
    assert ([row.reason for row in engine.ledger()], world.arrived) == (["cancelled"], {})
    engine.run(request())
    assert world.arrived == {"a-1": 1}


def test_a_thread_cannot_be_cancelled_so_it_is_unknown_until_it_answers(world):
    entered, gate = threading.Event(), threading.Event()
    engine = world.engine(adapter=world.poster(lambda *_: entered.set() or gate.wait()))

    async def main():
        task = asyncio.create_task(engine.arun(request()))
        await asyncio.to_thread(entered.wait)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert engine.show("a-1").reason == "unknown_after_cancel"
    gate.set()
    eventually(lambda: engine.show("a-1").state is State.CONFIRMED)


def test_an_overdue_coroutine_goes_on_and_confirms_late(world):
    async def main():
        gate = asyncio.Event()

        async def submit(request, _attempt):
            await gate.wait()
            post(world.receiver.url, request.id)

        engine = world.engine('targets = ["*"]\ntimeout = "100ms"', world.poster(submit=submit))
        assert (await engine.arun(request())).reason == "unknown_after_timeout"
        gate.set()
        await asyncio.to_thread(eventually, lambda: engine.show("a-1").state is State.CONFIRMED)

    asyncio.run(main())
    assert world.arrived == {"a-1": 1}
