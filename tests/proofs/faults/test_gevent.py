"""A real gunicorn, whose gevent worker is forked and patched after the engine was made."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from actlatch.testing.receiver import Receiver, Reply
from support import eventually, policy_text

pytestmark = pytest.mark.long

# gunicorn calls this in the worker, before gevent patches it.
CONFIG = """
def post_fork(server, worker):
    import gevent_site
    gevent_site.use_early("before the patch")
"""
PATCH_FIRST = "from gevent import monkey; monkey.patch_all()\n"


@contextmanager
def gunicorn(world, store, used, patch_first):
    """Yields a function that calls one of `gevent_site` by its path."""
    (world.folder / "config.py").write_text(PATCH_FIRST * patch_first + CONFIG)
    site = {"SITE_RECEIVER": world.receiver.url, "SITE_STORE": store, "SITE_USED": used}
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def get(path):
            with closing(HTTPConnection(*listener.getsockname(), timeout=25)) as connection:
                connection.request("GET", path)
                return json.load(connection.getresponse())

        command = [sys.executable, "-m", "gunicorn", "--preload", "-k", "gevent", "-c", "config.py"]
        command += ["--no-control-socket", "--pythonpath", Path(__file__).parent]
        command += ["--bind", f"fd://{listener.fileno()}", "gevent_site:application"]
        with subprocess.Popen(
            command,
            cwd=world.folder,
            env=os.environ | site,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ) as server:
            try:
                yield get
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(server.pid, signal.SIGKILL)


@contextmanager
def write_lock(world):
    if hasattr(world, "url"):
        import psycopg

        with psycopg.connect(world.url) as db:
            db.execute("SELECT pg_advisory_xact_lock(%s)", (int.from_bytes(b"actlatch"),))
            yield
    else:
        with closing(sqlite3.connect(world.path, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            yield


@pytest.mark.parametrize("store", ["world", "postgres_world"], ids=["sqlite", "postgresql"])
@pytest.mark.parametrize(
    ("used", "patch_first"),
    [
        ("never", False),
        ("before the fork", False),
        ("before the patch", False),
        ("before the fork", True),
    ],
)
def test_a_preloaded_engine_serves_many_greenlets_and_sends_each_id_once(
    request, store, used, patch_first
):
    world = request.getfixturevalue(store)
    place = getattr(world, "url", str(world.path))
    with ThreadPoolExecutor(20) as pool, gunicorn(world, place, used, patch_first) as get:
        assert get("/run/first") == "confirmed"

        # They pile up behind another program's lock, and the worker still answers meanwhile.
        with write_lock(world):
            runs = [pool.submit(get, f"/run/{id}") for id in "abcdabcd"]
            forks = [pool.submit(get, "/fork") for _ in range(2)]
            for _ in range(10):
                assert get("/use_early/now") is None
            assert not any(run.done() for run in runs)
        assert [run.result() for run in runs] == ["confirmed"] * 8
        assert [fork.result() for fork in forks] == [0, 0]

        assert get("/overdue/late") == "unknown"
        eventually(lambda: get("/show/late") == "confirmed")

        assert list(pool.map(get, ["/many/a/e/f", "/many/f/g/h"])) == [["confirmed"] * 3] * 2

        world.receiver.script(Reply.hang())
        arrived, pid = len(world.receiver.requests), get("/report")["pid"]
        batch = pool.submit(get, "/interrupted/hung")
        world.receiver.wait_for(arrived + 1)
        os.kill(pid, signal.SIGUSR2)
        assert batch.result() == "interrupted"

        ids = ["first", *"abcdefgh"]
        eventually(lambda: all([id, "confirmed"] in get("/report")["heard"] for id in ids))
        report = get("/report")
    assert (report["errors"], report["audit"]) == ([], [])
    sent = Counter(received.json["id"] for received in world.receiver.requests)
    assert sent == Counter([*ids, "hung"] + ["early"] * (used != "never"))


FORK_WITH_A_JOB_QUEUED = f"""
{PATCH_FIRST}
import os, time
from actlatch.drivers.threads import Threads
threads, parent = Threads(), os.getpid()
threads.start(lambda: os.write(1, b"parent " if os.getpid() == parent else b"again "))
child = os.fork()
if child:
    os.waitpid(child, 0)
else:
    threads.start(lambda: os.write(1, b"child "))
time.sleep(0.1)
"""


def test_a_greenlet_that_lives_on_in_a_fork_does_not_repeat_its_parents_job():
    command = [sys.executable, "-c", FORK_WITH_A_JOB_QUEUED]
    printed = subprocess.run(command, capture_output=True, check=True, timeout=25).stdout
    assert sorted(printed.split()) == [b"child", b"parent"]


HTTPS_AROUND_THE_PATCH = f"""
import os, sys
from actlatch import Engine, Policy, Request
engine = Engine(Policy.parse(sys.argv[1]), store=sys.argv[2])
engine.run(Request("before", "notify", "room", {{"id": "before"}})).unwrap()
if os.fork() == 0:
    {PATCH_FIRST}
    engine.run(Request("after", "notify", "room", {{"id": "after"}})).unwrap()
else:
    os.wait()
"""


def test_https_that_was_used_before_the_patch_works_after_it(tmp_path):
    with Receiver(tls=True) as receiver:
        options = f"options = {{ url = '{receiver.url}', ca_file = '{receiver.ca_file}' }}"
        policy = policy_text(f'adapter = "http"\ntargets = ["*"]\n{options}')
        command = [sys.executable, "-c", HTTPS_AROUND_THE_PATCH, policy, tmp_path / "actlatch.db"]
        with subprocess.Popen(command, start_new_session=True) as process:
            try:
                process.wait(25)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        assert [received.json["id"] for received in receiver.requests] == ["before", "after"]


KEPT_ALIVE_OVER_THE_PATCH = f"""
import sys
from actlatch import Engine, Policy, Request
from actlatch.adapters.http import connection
connection._KEEP_ALIVE_S = 60
engine = Engine(Policy.parse(sys.argv[1]), store=sys.argv[2])
engine.run(Request("before", "notify", "room", {{}})).unwrap()
{PATCH_FIRST}
import gevent
gevent.spawn(engine.run, Request("hangs", "notify", "room", {{}}))
# Wait for the test's word that this request has arrived, and let the greenlets run meanwhile.
gevent.os.tp_read(sys.stdin.fileno(), 1)
engine.run(Request("meanwhile", "notify", "room", {{}})).unwrap()
"""


def test_a_connection_from_before_the_patch_does_not_block_the_other_greenlets(world):
    world.receiver.script(Reply(), Reply.hang())
    rules = f'adapter = "http"\ntargets = ["*"]\noptions.url = "{world.receiver.url}"'
    command = [sys.executable, "-c", KEPT_ALIVE_OVER_THE_PATCH, policy_text(rules), world.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        try:
            world.receiver.wait_for(2)
            process.communicate(b"!", timeout=20)
        finally:
            process.kill()
    assert (process.returncode, len(world.receiver.requests)) == (0, 3)


SEND_ONE = f"""
{PATCH_FIRST}
import sys
from actlatch import Engine, Policy, Request
engine = Engine(Policy.parse(sys.argv[1]), store=sys.argv[2])
outcome = engine.run(Request("a", "notify", "b@example.com", {{"subject": "Hi", "text": "Hi"}}))
print(outcome.state)
"""


@pytest.mark.parametrize(
    ("adapter", "options"),
    [
        ("http", 'url = "https://127.0.0.1:{}"'),
        ("smtp", 'host = "127.0.0.1", port = {}, tls = "ssl", sender = "a@example.com"'),
    ],
)
def test_a_tls_handshake_that_drips_is_released_before_the_deadline(tmp_path, adapter, options):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = options.format(listener.getsockname()[1])
        rules = f'adapter = "{adapter}"\ntargets = ["*"]\ntimeout = "3s"\noptions = {{ {options} }}'
        command = [sys.executable, "-c", SEND_ONE, policy_text(rules), tmp_path / "actlatch.db"]
        listener.settimeout(25)
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE) as process,
            listener.accept()[0] as connection,
        ):
            with suppress(OSError):
                # The head of a long handshake record, whose bytes then come one at a time.
                connection.sendall(b"\x16\x03\x03\x20\x00")
                while process.poll() is None:
                    connection.sendall(b"\0")
                    time.sleep(0.1)
            assert process.stdout.read() == b"released\n"
