"""A real standby is promoted, and the URL names both servers."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from actlatch import State, StoreError
from actlatch.store.postgres.connections import POOL_SIZE
from support import eventually, request
from support.postgres import Pair

QUICK = 'targets = ["*"]\ntimeout = "2s"'
WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def new_pair(postgres, program):
    with ExitStack() as stack:
        yield lambda synchronous: stack.enter_context(Pair(program("initdb"), synchronous))


def test_promoting_a_synchronous_standby_under_load_repeats_and_loses_nothing(new_pair, world):
    pair, heard, errors, stop = new_pair(synchronous=True), {}, [], threading.Event()

    def send(engine, prefix):
        n = 0
        while not stop.is_set():
            try:
                heard[f"{prefix}{n}"] = engine.run(request(f"{prefix}{n}")).state
                n += 1
            except StoreError as error:
                errors.append(str(error))
                time.sleep(0.02)

    engines = [world.engine(QUICK, store=pair.url) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        sending = [pool.submit(send, *each) for each in zip(engines, "aabcde", strict=True)]
        try:
            world.receiver.wait_for(100, timeout=120)
            pair.primary.kill()
            eventually(lambda: errors, 60)
            pair.standby.promote()
            world.receiver.wait_for(len(world.receiver.requests) + 100, timeout=120)
        finally:
            stop.set()
    assert [each.result() for each in sending] == [None] * 6
    stored = {action.id: action.state for action in engines[0].list()}
    confirmed = {id for id, state in heard.items() if state is State.CONFIRMED}
    assert confirmed <= world.arrived.keys() <= stored.keys()
    assert {stored[id] for id in confirmed} == {State.CONFIRMED}
    engines[0].run_many(map(request, stored))
    assert (set(world.arrived.values()), engines[0].audit()) == ({1}, [])
    assert "SECRET" not in "".join(errors)


def test_an_asynchronous_standby_loses_a_submission_and_a_pause_and_so_sends_again(new_pair, world):
    pair = new_pair(synchronous=False)
    engine = world.engine(store=pair.url)
    engine.run(request("copied"))
    pair.wait_for_the_standby()
    pair.standby.stop_following()
    engine.run(request("lost"))
    engine.pause()
    pair.fail_over()
    assert engine.status().pauses == ()
    engine.run_many([request("copied"), request("lost")])
    assert world.arrived == {"copied": 1, "lost": 2}


@pytest.mark.parametrize("ending", ["pg_cancel_backend", "pg_terminate_backend"])
def test_a_commit_that_only_the_primary_has_sends_nothing(new_pair, world, ending):
    """Such a commit is visible on the primary. After a cancel, it even reports success."""
    pair = new_pair(synchronous=True)
    pair.primary.sql("ALTER ROLE tester SET client_min_messages = error")
    engine = world.engine(store=pair.url)
    engine.run(request("control"))
    pair.standby.stop_following()

    def without_the_standby(call):
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(call)
            while not future.done():
                pair.primary.sql(f"SELECT {ending}(pid) {WAITING}")
                time.sleep(0.02)
        return future.exception()

    assert "sent nothing" in str(without_the_standby(lambda: engine.run(request())))
    assert pair.primary.sql("SELECT COUNT(*) FROM actlatch.actions") == [(2,)]
    # The second finds the row of the first, which proves nothing about the standby.
    for _ in range(2):
        assert isinstance(without_the_standby(engine.pause), StoreError)
    assert world.arrived == {"control": 1}
    pair.fail_over()
    assert engine.run(request()).state is State.CONFIRMED
    assert world.arrived == {"control": 1, "a-1": 1}


def test_a_standby_can_be_looked_at_but_nothing_is_sent_through_it(new_pair, world):
    pair = new_pair(synchronous=True)
    world.engine(store=pair.url).run(request("control"))
    pair.wait_for_the_standby()
    engine = world.engine(store=pair.standby.url())
    assert engine.status().counts == {State.CONFIRMED: 1}
    with pytest.raises(StoreError, match=r"can only be read.*name the primary.*sent nothing"):
        engine.run(request())
    assert world.arrived == {"control": 1}
    pair.fail_over()
    assert engine.run(request()).state is State.CONFIRMED


def test_a_connection_that_can_only_read_is_not_kept(postgres_world):
    """As when a host's name still led to the old primary for a moment."""
    world, setting = postgres_world, "default_transaction_read_only"
    world.store().close()
    world.server.sql(f"ALTER DATABASE {world.database} SET {setting} = on")
    engine = world.engine()
    with pytest.raises(StoreError, match="can only be read"):
        engine.run(request())
    world.server.sql(f"ALTER DATABASE {world.database} RESET {setting}")
    for _ in range(POOL_SIZE + 1):
        with suppress(StoreError):
            engine.run(request())
    assert world.arrived == {"a-1": 1}
