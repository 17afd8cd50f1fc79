"""A fork while the engine is open and busy."""

import os
import signal
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from actlatch import State
from actlatch.testing.receiver import Reply
from support import request
from support.sizes import size

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def fork(work):
    """Start `work` in a child, and return a function that waits for it to succeed."""
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def join():
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0

    return join


def test_a_child_forked_during_a_call_waits_for_its_answer_and_does_not_repeat_it(world, run):
    heard = []
    engine = world.engine(listeners=[heard.append])
    world.receiver.script(Reply.hang())

    def child():
        run(engine, request("child")).unwrap()
        assert (heard[-1].id, heard[-1].state) == ("child", State.CONFIRMED)
        outcome = run(engine, request())
        assert (outcome.unwrap(), outcome.replayed) == ({"status": 200}, True)
        engine.close()

    with ThreadPoolExecutor() as pool:
        in_flight = pool.submit(run, engine, request())
        world.receiver.wait_for(1)
        join = fork(child)
        try:
            world.receiver.wait_for(2)
        finally:
            world.receiver.release()
        assert in_flight.result().state is State.CONFIRMED
    join()
    assert (world.arrived, engine.audit()) == ({"a-1": 1, "child": 1}, [])


def test_a_child_that_outlives_its_parents_engine_loses_nothing(world):
    engine = world.engine()
    engine.run(request("before"))
    wait, go = os.pipe()

    def child():
        engine.run(request("early")).unwrap()
        os.write(go, b".")
        os.read(closed, 1)
        engine.run(request("late")).unwrap()

    closed, tell = os.pipe()
    join = fork(child)
    os.close(go)
    os.read(wait, 1)
    engine.close()
    os.write(tell, b".")
    join()
    for end in (wait, closed, tell):
        os.close(end)
    ids = ["before", "early", "late"]
    assert all(world.engine().run(request(id)).replayed for id in ids)
    assert world.arrived == dict.fromkeys(ids, 1)


@pytest.mark.parametrize("forks", [2, pytest.param(size(10, 40), marks=pytest.mark.long)])
def test_forks_among_busy_threads_neither_hang_nor_send_twice(world, run, forks):
    engine, done, latest = world.engine(), threading.Event(), [0]

    def busy():
        while not done.is_set():
            run(engine, request(str(latest[0]))).unwrap()
            latest[0] += 1

    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(busy) for _ in range(2)]
        try:
            for _ in range(forks):
                fork(lambda: [run(engine, request(str(latest[0] + n))).unwrap() for n in (0, 1)])()
        finally:
            done.set()
        for thread in threads:
            thread.result()
    assert world.arrived == {action.id: 1 for action in engine.list(state="confirmed")}
    assert engine.audit() == []
