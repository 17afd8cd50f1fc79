"""No job may wait behind a hung one, however threads come and go."""

import queue
import random
import threading
import time

import pytest

from actlatch import State
from actlatch.drivers import threads
from actlatch.run import views
from support import eventually, raising, request


@pytest.mark.parametrize("idle_s", [0.0005, pytest.param(5.0, marks=pytest.mark.long)])
def test_jobs_that_wait_for_each_other_all_get_a_thread(monkeypatch, idle_s):
    monkeypatch.setattr(threads, "_IDLE_S", idle_s)
    pool, chance, used = threads.Threads(), random.Random(1), set()

    def meet(barrier):
        used.add(threading.current_thread())
        barrier.wait()

    for _ in range(200):
        count = chance.randint(1, 6)
        barrier = threading.Barrier(count + 1, timeout=20)
        for _ in range(count):
            pool.start(lambda barrier=barrier: meet(barrier))
        barrier.wait()
        time.sleep(chance.random() * 0.001)
    # Closed again and again, since a thread that was still busy goes idle only afterwards.
    eventually(lambda: pool.close() or not any(thread.is_alive() for thread in used))


def test_a_wait_that_runs_out_at_once_ends():
    items, ended = threads.Threads.new_queue(), threading.Event()

    def wait_again_and_again():
        for n in range(1000):
            items.put(n)
            assert threads.next_within(items, 1e-7) == n
            with pytest.raises(queue.Empty):
                threads.next_within(items, 1e-7)
        ended.set()

    threading.Thread(target=wait_again_and_again, daemon=True).start()
    assert ended.wait(60)


def no_new_threads(patch):
    patch.setattr(threading.Thread, "start", raising(RuntimeError("can't start new thread")))


def test_work_for_which_no_thread_can_start_is_refused_and_never_done_later(monkeypatch):
    pool, done = threads.Threads(), queue.SimpleQueue()
    lane = threads.Lane(pool, done.put)
    with monkeypatch.context() as patch:
        no_new_threads(patch)
        with pytest.raises(RuntimeError):
            pool.start(lambda: done.put("refused"))
        with pytest.raises(RuntimeError):
            lane.put("refused")
    assert len(lane) == 0
    lane.put("accepted")
    assert (done.get(timeout=20), done.empty()) == (["accepted"], True)


@pytest.mark.parametrize("error", [ValueError, SystemExit])
def test_a_lane_goes_on_after_its_handler_raised_and_logs_the_error(error, caplog):
    handled = queue.SimpleQueue()

    def handle(items):
        handled.put(items)
        if items == ["bad"]:
            raise error

    lane = threads.Lane(threads.Threads(), handle)
    for item in ("bad", "good"):
        lane.put(item)
        assert handled.get(timeout=5) == [item]
    assert f"Background work raised {error.__name__}" in caplog.text


def test_listeners_hear_the_next_run_after_a_fault_in_telling_them(world, monkeypatch):
    heard, transition = queue.SimpleQueue(), views.transition
    engine = world.engine(listeners=[heard.put])

    def faulty(action, *rest):
        return 1 / 0 if action.id == "bad" else transition(action, *rest)

    monkeypatch.setattr(views, "transition", faulty)
    engine.run_many([request("bad", "one"), request("good", "two")], concurrency=2)
    assert heard.get(timeout=5).id == "good"


def test_an_operators_command_succeeds_though_no_thread_can_tell_the_listeners(
    world, monkeypatch, caplog
):
    rules, heard = 'targets = ["*"]\napproval = true', []
    world.engine(rules).run(request())
    engine = world.engine(rules, listeners=[heard.append])
    with monkeypatch.context() as patch:
        no_new_threads(patch)
        engine.approve("a-1")
    assert (heard, "Listeners missed some transitions" in caplog.text) == ([], True)
    assert [outcome.state for outcome in engine.run_approved()] == [State.CONFIRMED]
