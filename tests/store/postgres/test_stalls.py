"""A writer that is stopped with the lock, and a process that can start no thread."""

import threading

import psycopg
import pytest

from actlatch import State, StoreError
from actlatch.store.postgres import store
from actlatch.store.postgres.schema import WRITE_LOCK
from proofs.faults.test_locks import shell_with_a_stopped_writer
from support import raising, request

pytestmark = pytest.mark.long


def test_pause_outwaits_a_stopped_writer_which_the_server_cuts_off(postgres_world, program):
    engine = postgres_world.engine()
    with shell_with_a_stopped_writer(program("bash"), postgres_world.url) as enter:
        engine.pause()
        assert "Stopped" in enter("jobs")
    assert engine.status().pauses


def test_a_program_stopped_while_it_builds_the_store_would_be_cut_off(postgres_world, monkeypatch):
    build, found = store.build, []

    def watched(db, *rest):
        meta = build(db, *rest)
        found.extend(db.execute("SHOW idle_in_transaction_session_timeout").fetchone())
        return meta

    monkeypatch.setattr(store, "build", watched)
    postgres_world.engine()
    assert found == ["10s"]


def test_building_a_store_gives_up_on_a_lock_that_stays(postgres_world):
    with psycopg.connect(postgres_world.url) as other:
        # So that a wait without end fails the test.
        other.execute("SET idle_in_transaction_session_timeout = '5s'")
        other.execute("SELECT pg_advisory_xact_lock(%s)", (WRITE_LOCK,))
        with pytest.raises(StoreError, match="locked by another program"):
            postgres_world.store(lock_wait_s=0.05)
    assert postgres_world.engine().run(request()).state is State.CONFIRMED


def test_pause_works_when_no_thread_can_start(postgres_world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", raising(RuntimeError("can't start new thread")))
        engine = postgres_world.engine()
        engine.pause()
    assert engine.run(request()).state is State.DENIED
    engine.resume()
    assert engine.run(request()).state is State.CONFIRMED
