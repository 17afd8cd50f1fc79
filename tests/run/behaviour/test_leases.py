"""A live process keeps its leases, and enters no adapter too late."""

import asyncio
import logging
import threading
import time

import pytest

from actlatch import OperatorError, State, StoreError
from actlatch.run.call import Call
from support import crash_at, eventually, raising, request, triggers

BRIEF = 'targets = ["*"]\ntimeout = "200ms"'


def state_of(engine, id="a-1"):
    return engine.show(id).state


def spy_on_writes(engine, monkeypatch, before):
    write = engine._store.write

    def spy(body, sync):
        before()
        return write(body, sync)

    monkeypatch.setattr(engine._store, "write", spy)


def test_a_call_that_waits_behind_an_inline_one_past_its_deadline_is_never_entered(world):
    other, blocker = world.engine(), []

    def block_the_loop(sent, _attempt):
        if not blocker:
            blocker.append(sent.id)
            waiting = "b" if sent.id == "a" else "a"
            eventually(lambda: len(other.list()) == 2)
            eventually(lambda: state_of(other, waiting) is not State.SUBMITTED)
            blocker.append(other.show(waiting))
            assert other.run(request(waiting)).state is State.CONFIRMED

    engine = world.engine(BRIEF.replace("200ms", "1s"), world.poster(block_the_loop, inline=True))

    async def both():
        return await asyncio.gather(engine.arun(request("a")), engine.arun(request("b")))

    outcomes = asyncio.run(both())
    assert (blocker[1].state, blocker[1].code) == (State.RELEASED, "never_started")
    assert [outcome.state for outcome in outcomes] == [State.CONFIRMED] * 2
    assert world.arrived == {"a": 1, "b": 1}


def test_a_stalled_event_loop_loses_no_lease_and_no_answer(world):
    entered, go_on = threading.Event(), threading.Event()
    engine = world.engine(BRIEF, world.poster(lambda *_: (entered.set(), go_on.wait(30))))
    other = world.engine()

    async def stall():
        task = asyncio.create_task(engine.arun(request()))
        while not entered.is_set():
            await asyncio.sleep(0.005)
        # From here to the last line, nothing else runs on the loop.
        eventually(lambda: state_of(other) is State.UNKNOWN)
        assert other.show("a-1").reason == "unknown_after_timeout"
        with pytest.raises(OperatorError, match="still running"):
            other.resolve("a-1", "safe", "nothing arrived")
        go_on.set()
        eventually(lambda: state_of(other) is State.CONFIRMED)
        return await task

    assert (asyncio.run(stall()).state, world.arrived) == (State.CONFIRMED, {"a-1": 1})


def test_a_process_that_slept_through_its_lease_does_not_enter_the_adapter(world, monkeypatch):
    engine = world.engine()
    thaw = crash_at(engine, request(), lambda need: isinstance(need, Call))
    # A suspended machine wakes to a later date, and to the same monotonic time.
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3600)
    assert (thaw().state, world.arrived) == (State.RELEASED, {})
    assert (engine.run(request()).state, world.arrived) == (State.CONFIRMED, {"a-1": 1})


def test_the_leases_of_many_hung_calls_are_renewed_together(world, monkeypatch):
    go_on, writers = threading.Event(), []
    engine = world.engine(BRIEF, world.poster(lambda *_: go_on.wait(60)))
    requests = [request(f"a-{n}", f"room-{n}") for n in range(70)]
    hung = [each.id for each in engine.run_many(requests, 70) if each.state is State.UNKNOWN]
    assert len(hung) > 10
    other = world.store()

    def renewals(tx):
        table = "SELECT leased_at FROM actions WHERE state = 'unknown'"
        return {at for (at,) in tx.execute(table, ()).fetchall()}

    before = max(other.read(renewals))
    spy_on_writes(engine, monkeypatch, lambda: writers.append(threading.get_ident()))
    eventually(lambda: min(other.read(renewals)) > before and len(writers) > 1)
    assert (len(other.read(renewals)), len(set(writers))) == (1, 1)
    other.close()
    go_on.set()
    eventually(lambda: len(engine.list(state="confirmed")) == len(hung))
    assert world.arrived == dict.fromkeys(hung, 1)


def test_a_late_answer_that_the_store_refuses_is_logged_and_offered_until_it_is_stored(
    world, monkeypatch, caplog
):
    go_on, refusals = threading.Event(), []
    engine = world.engine(BRIEF, world.poster(lambda *_: go_on.wait(30)))
    assert engine.run(request()).state is State.UNKNOWN

    def refuse():
        refusals.append(None)
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch, caplog.at_level(logging.WARNING, "actlatch"):
        spy_on_writes(engine, patch, refuse)
        go_on.set()
        eventually(lambda: "a-1 was confirmed. That is not stored yet: The disk" in caplog.text)
        eventually(lambda: len(refusals) > 2)
    eventually(lambda: state_of(engine) is State.CONFIRMED)
    assert caplog.text.count("was confirmed. That is not stored yet") == 1


def test_an_answer_is_logged_even_if_the_store_had_already_refused_the_doubt(
    world, monkeypatch, caplog
):
    is_full = threading.Event()

    def refuse():
        if is_full.is_set():
            raise StoreError("The disk is full.")

    def answer_late(*_):
        is_full.set()
        eventually(lambda: "a-1 may have been sent. That is not stored yet" in caplog.text)

    engine = world.engine(BRIEF, world.poster(answer_late))
    spy_on_writes(engine, monkeypatch, refuse)
    with pytest.raises(StoreError, match="may have been sent"):
        engine.run(request())
    eventually(lambda: "a-1 was confirmed. That is not stored yet" in caplog.text)
    is_full.clear()
    eventually(lambda: state_of(engine) is State.CONFIRMED)
    assert world.arrived == {"a-1": 1}


def test_one_damaged_action_in_a_shared_commit_fails_no_other_run(world, monkeypatch):
    from actlatch.store import usage

    def charge(tx, action, *rest, charge=usage.charge):
        charge(tx, action, *rest)
        if action.id == "a-7":
            raise StoreError("Damaged.")

    monkeypatch.setattr(usage, "charge", charge)
    engine = world.engine()
    requests = [request(f"a-{n}", f"room-{n}") for n in range(21)]
    with pytest.raises(StoreError, match="sent nothing for a-7"):
        engine.run_many(requests, 21)
    assert world.arrived == {each.id: 1 for each in requests if each.id != "a-7"}
    assert engine.audit() == []


@pytest.mark.parametrize("refused", ["actlatch", "actlatch leases"])
def test_a_thread_that_cannot_start_releases_the_action(world, run, monkeypatch, refused):
    engine = world.engine()

    def start(thread, start=threading.Thread.start):
        return (raising(RuntimeError("can't start")) if thread.name == refused else start)(thread)

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", start)
        outcome = run(engine, request())
    assert (outcome.state, outcome.code, world.arrived) == (State.RELEASED, "no_thread", {})
    assert (run(engine, request()).state, world.arrived) == (State.CONFIRMED, {"a-1": 1})
    assert triggers(engine.show("a-1")).count("submit") == 2
