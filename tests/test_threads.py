"""No job may wait behind a hung one, however threads come and go."""

import random
import threading
import time

import pytest

from actlatch.runtime import threads


@pytest.mark.parametrize("idle_s", [0.0005, 5.0])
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
    pool.close()
    for thread in used:
        thread.join(20)
    assert not any(thread.is_alive() for thread in used)
