"""A call that outlives its timeout keeps its lease, whatever other transactions wait for."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import partial

import pytest

from actlatch import State
from actlatch.store import actions
from actlatch.store.footprint import Footprint, touches
from actlatch.store.postgres import store, transaction
from store.postgres.test_locks import WAITERS, held_before_commit
from support import ANY_TARGET, eventually, request


@pytest.fixture
def world(postgres_world, monkeypatch):
    # No timeout may come to the rescue of a renewal that is stuck.
    monkeypatch.setattr(transaction, "LONGEST_IDLE", "100s")
    monkeypatch.setattr(store, "_GRACE_S", 100)
    return postgres_world


@pytest.fixture
def engine(world):
    """Its call for `slow` is overdue, and still runs. So will any other that it makes."""
    over = threading.Event()
    adapter = world.poster(after=lambda *_: over.wait(100))
    engine = world.engine(
        f'{ANY_TARGET}\ntimeout = "0.2s"', adapter, store=world.store(lock_wait_s=200)
    )
    run_until_overdue(engine, "slow")
    yield engine
    over.set()
    eventually(lambda: not engine._runner.driver.leases.kept())


def run_until_overdue(engine, *names):
    """On a slow machine, a run can time out before its call starts."""
    eventually(lambda: engine.run(request(*names)).state is State.UNKNOWN)


@contextmanager
def stalled_with(world, footprint):
    body = touches(lambda: footprint)(lambda tx: None)
    with held_before_commit(partial(world.store().write, body, False)):
        yield


def is_still_renewed(world):
    def wait_for_a_renewal():
        lease = "SELECT leased_at FROM actlatch.actions WHERE id = 'slow'"
        before = world.sql(lease)
        eventually(lambda: world.sql(lease) != before, 20)

    # The first may have been under way already.
    for _ in range(2):
        wait_for_a_renewal()
    return True


def test_a_lease_is_renewed_while_replays_share_the_lock_of_its_action(world, engine):
    with stalled_with(world, Footprint().lock(actions.lock("live", "slow"), False)):
        assert is_still_renewed(world)


def test_a_lease_is_renewed_while_the_news_of_another_call_waits_for_a_lock(world, engine):
    in_doubt = actions.doubt_lock("live", engine._setting.recipient_digest("x"))
    with ThreadPoolExecutor(1) as pool, stalled_with(world, Footprint().lock(in_doubt, False)):
        other = pool.submit(run_until_overdue, engine, "b", "x")
        # Its run and the keeper of leases both try to store that it is overdue.
        eventually(lambda: len(world.sql(WAITERS)) == 2)
        assert is_still_renewed(world)
    other.result()


@pytest.mark.parametrize("waiter", ["pause", "prune"])
def test_a_lease_is_renewed_while_someone_waits_to_have_the_store_alone(world, engine, waiter):
    work = engine.pause if waiter == "pause" else partial(engine.prune, timedelta(0))
    with ThreadPoolExecutor(1) as pool, stalled_with(world, Footprint()):
        waiting = pool.submit(work)
        eventually(lambda: world.sql(WAITERS))
        assert is_still_renewed(world)
        assert not waiting.done()
    waiting.result()
