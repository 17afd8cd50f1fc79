"""Another program, in a process of its own, holds the store."""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from actlatch import State, StoreError
from support import policy_text, request

pytestmark = pytest.mark.slow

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


def test_a_write_lock_blocks_runs_and_commands_but_not_queries_until_its_holder_dies(world, run):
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


APPROVAL = 'targets = ["*"]\napproval = true'


@pytest.mark.parametrize("forks", [False, True])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_closing_clears_an_erased_payload_that_a_reader_had_kept_in_the_log(world, forks):
    engine = world.engine(APPROVAL)
    engine.run(request(text="SECRET-text"))
    # A program that stays connected, so that SQLite does not remove the log by itself.
    with holding(world.path, "SELECT * FROM meta"):
        with holding(world.path, "BEGIN", "SELECT * FROM held_payloads"):
            engine.approve("a-1")
            engine.run_approved()
            if forks:
                os.waitpid(os.fork() or os._exit(0), 0)
        assert world.holds("SECRET-text")
        engine.close()
        assert not world.holds("SECRET-text")


SENDS_BESIDE_A_READER = """
import os, sqlite3, sys
from actlatch import Engine, Policy, Request
class Adapter:
    def submit(self, request, attempt):
        return {}
engine = Engine(Policy.parse(sys.argv[2]), store=sys.argv[1], adapters={"notify": Adapter()})
reader = sqlite3.connect(sys.argv[1], isolation_level=None)
reader.execute("BEGIN")
reader.execute("SELECT * FROM meta").fetchall()
for id in "abcd":
    engine.run(Request(id, "notify", "room", {}))
    engine.approve(id)
    engine.run_approved()[0].unwrap()
    os.write(1, b"SENT")
os._exit(0)
"""


def test_only_the_first_erasure_waits_for_a_reader_that_stays(world, program):
    trace = world.folder / "trace"
    strace = [program("strace"), "-qq", "-e", "trace=write,nanosleep,clock_nanosleep", "-o", trace]
    script = [sys.executable, "-c", SENDS_BESIDE_A_READER, world.path, policy_text(APPROVAL)]
    subprocess.run([*strace, *script], check=True, capture_output=True)
    first, *later = (part.count("nanosleep(") for part in trace.read_text().split("SENT"))
    assert (first > 0, later) == (True, [0] * 4)


STOPPED_IN_A_WRITE = """
import os, signal, sys
from actlatch.store.opening import open_store
signal.signal(signal.SIGTSTP, signal.SIG_DFL)
open_store(os.environ["STORE"], False).write(lambda tx: signal.raise_signal(signal.SIGTSTP), True)
"""


@contextmanager
def shell_with_a_stopped_writer(bash, store):
    """Yields a function that types a command into that shell, and returns what it printed."""
    env = os.environ | {"PYTHON": sys.executable, "SCRIPT": STOPPED_IN_A_WRITE, "STORE": store}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([bash], env=env, text=True, start_new_session=True, **pipes) as shell:

        def enter(command):
            print(f"{command}\necho END", file=shell.stdin, flush=True)
            return "".join(iter(shell.stdout.readline, "END\n"))

        enter('set -m; "$PYTHON" -c "$SCRIPT" &\nwait %1')
        try:
            yield enter
        finally:
            for pid in enter("jobs -ps").split():
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)


@pytest.mark.parametrize("way", ["kill", "fg"])
@pytest.mark.parametrize("store", ["world", pytest.param("postgres_world", marks=pytest.mark.long)])
def test_the_errors_advice_frees_a_store_that_a_stopped_command_has_locked(
    request, program, store, way
):
    world = request.getfixturevalue(store)
    engine = world.engine(store=world.store(lock_wait_s=0.3))
    place = getattr(world, "url", str(world.path))
    with shell_with_a_stopped_writer(program("bash"), place) as enter:
        with pytest.raises(StoreError, match="Ctrl-Z") as raised:
            engine.resume()
        find, kill, go_on = re.findall("`(.*?)`", str(raised.value))
        pid = re.search(r"(\d+) Stopped", enter(find))[1]
        enter(kill.replace("PID", pid) if way == "kill" else go_on)
        world.engine().pause()
    assert engine.status().pauses
