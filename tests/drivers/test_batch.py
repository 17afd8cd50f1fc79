"""What is particular to `run_many`: order, shared commits and Ctrl-C."""

import random
import signal
import threading
import time
from itertools import accumulate

import pytest

from actlatch import State, StoreError
from actlatch.drivers import batch as batch_driver
from actlatch.drivers.batch import Batch, Collector
from support import request


def test_outcomes_and_each_targets_effects_keep_the_inputs_order(world):
    rng = random.Random(7)
    requests = [request(f"n{n}", f"t{rng.randrange(6)}", nap=rng.random() / 200) for n in range(60)]
    engine = world.engine(adapter=world.poster(lambda r, _: time.sleep(r.payload["nap"])))
    outcomes = engine.run_many(iter(requests), concurrency=8)
    assert [(o.id, o.state) for o in outcomes] == [(r.id, State.CONFIRMED) for r in requests]
    arrivals = [received.json for received in world.receiver.requests]
    for target in {r.target for r in requests}:
        ids = [r.id for r in requests if r.target == target]
        assert [id for id in arrivals if id in ids] == ids


def test_exactly_as_many_run_at_once_as_were_asked_for(world):
    together, running, most = threading.Barrier(4, timeout=20), set(), []

    def before(request, _attempt):
        running.add(request.id)
        together.wait()
        most.append(len(running))

    engine = world.engine(adapter=world.poster(before, lambda r, _: running.discard(r.id)))
    # The first rows share a target, so the batch has to look past them to fill up.
    requests = [request(f"n{n}", f"t{n // 3}") for n in range(12)]
    assert {o.state for o in engine.run_many(requests, 4)} == {State.CONFIRMED}
    assert max(most) == 4


@pytest.mark.parametrize(("concurrency", "shares"), [(1, False), (4, True)])
def test_the_next_request_shares_a_confirmations_commit_and_adds_no_doubt(
    world, concurrency, shares
):
    engine, commits = world.engine(), []
    engine._store.on_commit = lambda moves: commits.append([entry.dest for _, entry in moves])
    # Each call ends before the batch looks, so the commits do not depend on the threads' timing.
    engine._runner.driver.threads.start = lambda job: job()
    engine.run_many([request(f"n{n}", f"t{n}") for n in range(12)], concurrency)
    assert world.arrived == {f"n{n}": 1 for n in range(12)}
    assert any({State.CONFIRMED, State.SUBMITTED} <= {*states} for states in commits) is shares
    changes = (states.count(State.SUBMITTED) - states.count(State.CONFIRMED) for states in commits)
    assert max(accumulate(changes)) == concurrency


def test_the_first_of_two_requests_with_one_id_wins(world):
    requests = [request("x", "a"), request("dup", "a"), request("dup", "b"), request("dup", "a")]
    outcomes = world.engine().run_many(requests, 4)
    assert [(o.reason, o.replayed) for o in outcomes[1:]] == [
        (None, False),
        ("id_conflict", False),
        (None, True),
    ]
    assert world.arrived == {"x": 1, "dup": 1}


def test_an_inline_action_is_submitted_only_when_its_call_can_start(world):
    in_flight = []
    adapter = world.poster(lambda *_: in_flight.append(len(engine.list(state="submitted"))))
    adapter.inline = True
    engine = world.engine(adapter=adapter)
    engine.run_many([request(f"n{n}", f"t{n}") for n in range(4)], 4)
    assert in_flight == [1] * 4


def test_ctrl_c_leaves_a_true_record(world, monkeypatch):
    monkeypatch.setattr(batch_driver, "_GRACE_S", 0.05)
    gate, together = threading.Event(), threading.Barrier(3, timeout=20)

    def after(request, _attempt):
        if request.id != "n0":
            if together.wait() == 0:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            gate.wait()

    engine = world.engine(adapter=world.poster(after=after))
    requests = [request(f"n{n}", f"t{n}") for n in range(8)]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            engine.run_many(requests, 3)
        stored = {action.id: action.reason for action in engine.list()}
    finally:
        signal.signal(signal.SIGINT, before)
        gate.set()
    assert stored == {"n0": None, **dict.fromkeys(["n1", "n2", "n3"], "unknown_after_cancel")}
    assert world.arrived == dict.fromkeys(stored, 1)
    world.engine().run_many(requests, 3)
    assert world.arrived == {r.id: 1 for r in requests}


def test_an_interrupt_during_the_commit_of_submitted_starts_no_call(world):
    engine = world.engine()
    batch = Batch(engine._runner.driver, [engine._runner.job(request())], 1, Collector())
    engine._store.on_commit = lambda _moves: batch.interrupt()
    with pytest.raises(KeyboardInterrupt):
        batch.drive()
    assert (engine.show("a-1").reason, world.arrived) == ("cancelled", {})
    engine.run(request())
    assert world.arrived == {"a-1": 1}


def test_a_batch_keeps_a_recipients_requests_in_order_however_the_target_is_spelt(world):
    adapter = world.poster(lambda r, _: time.sleep(0.05 * (r.id == "first")))
    adapter.targets = lambda r: [r.target.removeprefix("Dear ")]
    world.engine(adapter=adapter).run_many([request("first", "Dear x"), request("second", "x")], 2)
    assert list(world.arrived) == ["first", "second"]


def test_a_failing_store_stops_the_batch(world, monkeypatch):
    store = world.store()
    engine = world.engine(store=store)
    write = store.write

    def write_until_full(body, sync):
        if len(world.arrived) >= 2:
            raise StoreError("The disk is full.")
        return write(body, sync)

    monkeypatch.setattr(store, "write", write_until_full)
    with pytest.raises(StoreError, match="n1 may have been sent"):
        engine.run_many([request(f"n{n}") for n in range(5)], 2)
    assert world.arrived == {"n0": 1, "n1": 1}


@pytest.mark.parametrize(
    ("requests", "concurrency", "error"),
    [([request(), "text"], 1, TypeError), ([request()], 0, ValueError)],
)
def test_run_many_refuses_bad_arguments_before_the_first_send(world, requests, concurrency, error):
    with pytest.raises(error):
        world.engine().run_many(requests, concurrency)
    assert world.arrived == {}
