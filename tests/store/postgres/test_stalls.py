"""A writer that is stopped with the lock, and a process that can start no thread."""

import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

import support
from actlatch import State, StoreError
from actlatch.store.postgres import store
from actlatch.store.postgres.schema import WRITE_LOCK
from proofs.faults import test_locks
from support import eventually, raising, request
from support.postgres import PASSWORD

pytestmark = pytest.mark.long

HOLDERS = (
    "SELECT DISTINCT state FROM pg_locks JOIN pg_stat_activity USING (pid) "
    "WHERE locktype = 'advisory' AND datname = current_database()"
)

# It stops itself with most of a statement sent, where no timeout of the server can reach it.
FROZEN_IN_A_STATEMENT = """
import os, signal, struct, sys
from actlatch.store.footprint import RENEWALS, STORE, Footprint, touches
from actlatch.store.opening import open_store

def freeze(tx):
    server = tx._db.pgconn
    server.enter_pipeline_mode()
    server.send_query_params(b"SELECT 1", None)
    server.flush()
    os.write(server.socket, b"P" + struct.pack("!I", 100_000) + b"x" * 1000)
    signal.raise_signal(signal.SIGSTOP)

footprint = Footprint()
footprint.locks = {RENEWALS if sys.argv[2] == "renewal" else STORE: sys.argv[2] == "alone"}
open_store(sys.argv[1], False).write(touches(lambda: footprint)(freeze), True)
"""


@contextmanager
def frozen_writer(world, lock="shared"):
    command = [sys.executable, "-c", FROZEN_IN_A_STATEMENT, world.url, lock]
    with subprocess.Popen(command) as writer:
        try:
            assert os.WIFSTOPPED(os.waitpid(writer.pid, os.WUNTRACED)[1])
            eventually(lambda: world.sql(HOLDERS) == [("active",)])
            yield
        finally:
            writer.kill()


@pytest.mark.parametrize("lock", ["shared", "alone", "renewal"])
@pytest.mark.parametrize("way", ["postgres_world", "bouncer_world"])
def test_pause_ends_the_connection_of_a_writer_that_is_frozen_in_a_statement(request, way, lock):
    world = request.getfixturevalue(way)
    engine = world.engine()
    with frozen_writer(world, lock):
        engine.pause()
        assert world.sql(HOLDERS) == []
        assert engine.run(support.request("paused")).state is State.DENIED
        engine.resume()
        engine.run(support.request("control"))
    assert world.arrived == {"control": 1}


def test_a_pause_that_may_not_end_a_frozen_writer_says_so_and_still_stands(postgres_world):
    world, role = postgres_world, f"operator_{postgres_world.database}"
    engine = world.engine()
    world.sql(
        f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA actlatch TO {role};"
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA actlatch TO {role};"
        f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA actlatch TO {role}"
    )
    operator = world.engine(store=store.PostgresStore(world.url.replace("tester", role)))
    with frozen_writer(world):
        with pytest.raises(StoreError, match=r"pause is stored.*may still submit.*may not end"):
            operator.pause()
        assert engine.run(request("paused")).state is State.DENIED
    operator.pause()
    operator.resume()
    operator.run(request("control"))
    assert world.arrived == {"control": 1}


def test_a_stream_of_submissions_cannot_starve_a_pause_and_none_follows_it(postgres_world):
    world, stop = postgres_world, threading.Event()
    engine, submitted = world.engine(), "SELECT SUM(submissions) FROM actlatch.actions"

    def send(prefix):
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            engine.run(request(f"{prefix}{n}"))

    with ThreadPoolExecutor(8) as pool:
        workers = [pool.submit(send, prefix) for prefix in "abcdefgh"]
        try:
            world.receiver.wait_for(30, timeout=60)
            engine.pause()
            then = world.sql(submitted)
            eventually(lambda: sum(row.state == "denied" for row in engine.ledger()) > 16)
        finally:
            stop.set()
    assert ([worker.result() for worker in workers], world.sql(submitted)) == ([None] * 8, then)


def test_the_server_cuts_off_a_writer_that_is_stopped_between_two_statements(
    postgres_world, program, monkeypatch
):
    engine = postgres_world.engine()
    monkeypatch.setattr(
        test_locks,
        "STOPPED_IN_A_WRITE",
        "from actlatch.store.postgres import transaction; transaction.LONGEST_IDLE = '1s'"
        + test_locks.STOPPED_IN_A_WRITE,
    )
    with test_locks.shell_with_a_stopped_writer(program("bash"), postgres_world.url) as enter:
        assert engine.run(request()).state is State.CONFIRMED
        assert "Stopped" in enter("jobs")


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
