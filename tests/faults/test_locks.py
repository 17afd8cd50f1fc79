"""Another program, in a process of its own, holds the store."""

import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from actlatch import State, StoreError
from support import request

HOLDER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
for statement in sys.argv[2:]:
    db.execute(statement).fetchall()
print("held", flush=True)
sys.stdin.read()
"""


@contextmanager
def holding(path, *statements):
    command = [sys.executable, "-IS", "-c", HOLDER, path, *statements]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"held\n"
        yield other


def test_a_writer_stops_runs_and_orders_but_not_looking_and_its_death_frees_them(world, run):
    world.engine().run(request("before"))
    engine = world.engine(store=world.store(lock_wait_s=0.02))
    with holding(world.path, "BEGIN IMMEDIATE", "DELETE FROM actions") as other:
        with pytest.raises(StoreError, match=r"locked by another program.*sent nothing for a-1"):
            run(engine, request())
        with pytest.raises(StoreError, match="locked by another program"):
            engine.pause()
        assert engine.show("before").state is State.CONFIRMED
        assert world.arrived == {"before": 1}
        other.kill()
    assert [run(engine, request(id)).replayed for id in ("before", "a-1")] == [True, False]
    assert world.arrived == {"before": 1, "a-1": 1}


def test_a_lock_that_ends_in_time_only_delays_a_run(world):
    engine, outcomes = world.engine(), []
    caller = threading.Thread(target=lambda: outcomes.append(engine.run(request())))
    with holding(world.path, "BEGIN IMMEDIATE"):
        caller.start()
        caller.join(0.15)
        assert (caller.is_alive(), world.arrived) == (True, {})
    caller.join()
    assert (outcomes[0].state, world.arrived) == (State.CONFIRMED, {"a-1": 1})


def test_a_store_held_exclusively_is_reported_as_locked_when_it_is_opened(world):
    world.engine().close()
    with (
        holding(world.path, "PRAGMA locking_mode = EXCLUSIVE", "BEGIN EXCLUSIVE"),
        pytest.raises(StoreError, match="locked by another program"),
    ):
        world.store(lock_wait_s=0.02)
    assert world.engine().run(request()).state is State.CONFIRMED


def test_a_reader_stops_nothing_and_an_erased_payload_goes_once_it_has_left(world):
    engine = world.engine('targets = ["*"]\napproval = true')
    engine.run(request(text="SECRET-text"))
    with holding(world.path, "BEGIN", "SELECT * FROM held_payloads"):
        engine.approve("a-1")
        assert [outcome.state for outcome in engine.run_approved()] == [State.CONFIRMED]
    engine.status()
    assert (world.folder / "actlatch.db-wal").stat().st_size == 0
    engine.close()
    assert b"SECRET" not in world.stored_bytes()
