"""docs/examples/celery_queue/tasks.py under real Celery workers, Redis and PostgreSQL."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import redis
from celery import Celery

from actlatch import Engine, Policy
from actlatch.testing.receiver import Reply
from support import eventually

pytestmark = pytest.mark.long

EXAMPLE = Path(__file__).parents[2] / "docs/examples/celery_queue"
VISIBILITY_S = 2

# The example as it is, with the control beside it and places at which a first delivery stops.
WORKER = f"""
import os, time
from pathlib import Path

import httpx
from celery import signals

from tasks import app, notify

app.conf.broker_transport_options = {{"visibility_timeout": {VISIBILITY_S}}}


@app.task(name="unguarded")
def unguarded(id, room, payload):
    url = f"{{os.environ['CHAT_URL']}}/rooms/{{room}}/messages"
    httpx.post(url, json=payload, timeout=60, trust_env=False).raise_for_status()
    return "confirmed"


def note(name):
    Path(name + ".new").write_text(str(os.getpid()))
    Path(name + ".new").rename(name)


def stop_once(id, place):
    if id == place and not Path(id + ".stopped").exists():
        note(id + ".stopped")
        time.sleep(60)


@signals.task_prerun.connect
def before(args, **_):
    note(args[0] + ".started")
    stop_once(args[0], "before")


def stop_after(task):
    # Not in a signal: those come once Celery has stored the result, which ends its deliveries.
    work = task.run

    def run(id, room, payload):
        result = work(id, room, payload)
        stop_once(id, "after")
        return result

    task.run = run


stop_after(notify)
stop_after(unguarded)


@signals.task_postrun.connect
def after(args, **_):
    with open("ended", "a") as ended:
        ended.write(args[0] + "\\n")


@signals.worker_ready.connect
def ready(**_):
    note(f"{{os.getpid()}}.ready")
"""


class Queue:
    """A Redis server, and workers that run a live copy of the example."""

    def __init__(self, world, redis_server, cleanup):
        self.receiver, self.cleanup = world.receiver, cleanup
        self.folder = shutil.copytree(EXAMPLE, world.folder / "example")
        self.policy = self.folder / "actlatch.toml"
        self.policy.write_text(self.policy.read_text().replace('"dry-run"', '"live"'))
        (self.folder / "worker.py").write_text(WORKER)
        (self.folder / "ended").touch()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.start(redis_server, "--bind", "127.0.0.1", "--port", str(port), "--save", "")
        self.url = f"redis://127.0.0.1:{port}/0"
        self.redis = cleanup.enter_context(redis.Redis.from_url(self.url))
        eventually(self.redis_answers)
        self.app = cleanup.enter_context(Celery(broker=self.url, set_as_current=False))
        self.results = Celery(backend=self.url, set_as_current=False).backend

    def redis_answers(self):
        with suppress(redis.ConnectionError):
            return self.redis.ping()

    def start(self, *command, **options):
        process = subprocess.Popen(command, cwd=self.folder, start_new_session=True, **options)
        self.cleanup.callback(self.kill_whole, process)
        return process

    def kill_whole(self, process):
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def workers(self, count):
        env = {**os.environ, "CELERY_BROKER_URL": self.url, "CELERY_RESULT_BACKEND": self.url}
        command = [sys.executable, "-m", "celery", "--quiet", "--app=worker", "worker"]
        command += ["--concurrency=2", "--without-mingle", "--without-gossip"]
        started = [self.start(*command, env=env) for _ in range(count)]
        for worker in started:
            self.pid(f"{worker.pid}.ready")
        return started

    def pid(self, name):
        eventually((self.folder / name).exists, 40)
        return int((self.folder / name).read_text())

    def put(self, id, task="tasks.notify", room=None, readers=4):
        arguments = [id, room or f"team-{id}", {"text": id, "readers": readers}]
        return self.app.send_task(task, arguments).id

    def status(self, task_id):
        return self.results.get_task_meta(task_id, cache=False)["status"]

    def end(self, task_id):
        """What the task returned, or the name of what it raised."""
        eventually(lambda: self.status(task_id) in ("SUCCESS", "FAILURE"), 40)
        result = self.results.get_task_meta(task_id, cache=False)["result"]
        return result if isinstance(result, str) else type(result).__name__

    def drain(self, ids):
        """Wait until each task has run to its end, and Redis has nothing left to deliver."""
        eventually(lambda: set(ids) <= set((self.folder / "ended").read_text().split()), 40)
        eventually(lambda: not self.redis.exists("celery", "unacked"), 40)

    @property
    def arrived(self):
        return Counter(received.json["text"] for received in self.receiver.requests)

    def answer_first(self, replies):
        """The first arrival of each of these ids gets its reply, and any other a 200."""
        self.receiver.respond = lambda received: replies.pop(received.json["text"], Reply())


@pytest.fixture
def queue(postgres_world, program, monkeypatch):
    monkeypatch.setenv("STORE_URL", postgres_world.url)
    monkeypatch.setenv("CHAT_URL", postgres_world.receiver.url)
    with ExitStack() as cleanup:
        yield Queue(postgres_world, program("redis-server"), cleanup)


CALM = [f"calm{n}" for n in range(24)]
# `during` loses one process of a pool while it waits for the reply, and `whole` all of its worker.
ONCE_EACH = dict.fromkeys([*CALM, "before", "during", "after", "whole"], 1)


def run_with_kills(queue, task):
    """How each task ended."""
    workers = queue.workers(3)
    queue.answer_first({"during": Reply.hang(), "whole": Reply.hang()})
    tasks = {"whole": queue.put("whole", task)}
    eventually(lambda: queue.arrived["whole"])
    group = os.getpgid(queue.pid("whole.started"))
    (victim,) = (worker for worker in workers if worker.pid == group)
    queue.kill_whole(victim)
    # A worker looks for tasks past their visibility timeout when it starts, and then only rarely.
    time.sleep(VISIBILITY_S)
    queue.workers(1)

    for n, id in enumerate(["before", "during", "after"]):
        tasks |= {each: queue.put(each, task) for each in [id, *CALM[n::3]]}
        if id == "during":
            eventually(lambda: queue.arrived["during"])
        os.kill(queue.pid(f"{id}.{'started' if id == 'during' else 'stopped'}"), signal.SIGKILL)
    queue.drain(tasks)
    return {id: queue.end(task_id) for id, task_id in tasks.items()}


def test_without_actlatch_killed_workers_send_duplicates(queue):
    ends = run_with_kills(queue, "unguarded")
    assert queue.arrived == {**ONCE_EACH, "during": 2, "after": 2, "whole": 2}
    assert ends == dict.fromkeys(ONCE_EACH, "confirmed")


def test_with_actlatch_nothing_arrives_twice_and_each_task_is_confirmed_or_visibly_unknown(queue):
    ends = run_with_kills(queue, "tasks.notify")
    assert queue.arrived == ONCE_EACH
    doubts = {"during": "MaybeSent", "whole": "MaybeSent"}
    assert ends == dict.fromkeys(ONCE_EACH, "confirmed") | doubts
    with Engine(Policy.load(queue.policy)) as engine:
        assert {action.id for action in engine.list(state="unknown")} == set(doubts)
        assert {action.id for action in engine.list(state="confirmed")} == {*ends} - {*doubts}
        assert [row.replayed for row in engine.ledger(id="after")] == [False, True]
        assert engine.audit() == []


def test_the_celery_task_retries_only_what_waiting_can_mend(queue, postgres_world):
    queue.workers(1)
    busy = Reply(429, headers={"Retry-After": "1"})
    queue.answer_first({"busy": busy, "401": Reply(401), "422": Reply(422), "503": Reply(503)})
    tasks = {id: queue.put(id) for id in ("busy", "401", "422", "503")}
    tasks |= {"held": queue.put("held", readers=101), "denied": queue.put("denied", room="board")}
    assert {id: queue.end(task_id) for id, task_id in tasks.items()} == {
        "busy": "confirmed",
        "401": "confirmed",
        "422": "NotDelivered",
        "503": "MaybeSent",
        "held": "held",
        "denied": "NotDelivered",
    }
    assert queue.arrived == {"busy": 2, "401": 2, "422": 1, "503": 1}

    def waits(id, **options):
        task_id = queue.put(id, **options)
        eventually(lambda: queue.status(task_id) == "RETRY")
        assert queue.arrived[id] == 0
        return task_id

    with Engine(Policy.load(queue.policy)) as engine:
        engine.approve("held")
        engine.run_approved()
        engine.pause()
        paused = waits("paused")
        engine.resume()
    assert queue.end(paused) == "confirmed"

    postgres_world.sql("ALTER SCHEMA actlatch RENAME TO away")
    # With no schema at all, a worker that had not opened the store yet would make a new one.
    postgres_world.sql("CREATE SCHEMA actlatch CREATE TABLE stranger ()")
    no_store = waits("no-store")
    postgres_world.sql("DROP SCHEMA actlatch CASCADE; ALTER SCHEMA away RENAME TO actlatch")
    assert queue.end(no_store) == "confirmed"

    for id in ("first", "second", "third"):
        assert queue.end(queue.put(id, room="team-full")) == "confirmed"
    waits("fourth", room="team-full")
    assert [queue.arrived[id] for id in ("held", "paused", "no-store", "third")] == [1, 1, 1, 1]
