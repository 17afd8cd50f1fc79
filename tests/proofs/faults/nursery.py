"""A warm, single-threaded process that forks a worker for each job, so that a death is cheap.

Jobs and answers are lines of JSON. An answer lists what the worker said before it ended.
"""

import asyncio
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from actlatch import Engine, Observation, Policy, StoreError
from actlatch.store.sqlite.store import SqliteStore
from support import Poster, eventually, policy_text, request

POLICY = Policy.parse(policy_text())
GROUP = 4
# strace counts each worker's calls from zero, and fails the one of this number.
FAILING_CALL = 150


class Nursery:
    """The test's end. `prefix` is a command to run it under, such as strace."""

    def __init__(self, folder, *prefix):
        self._process = subprocess.Popen(
            [*map(str, prefix), sys.executable, "-m", "proofs.faults.nursery", str(folder)],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._process.communicate(timeout=60)

    def fork(self, work, **job):
        print(json.dumps({"work": work, **job}, default=str), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        assert answer["code"] == (-signal.SIGKILL if "kill_after_s" in job else 0), answer
        return answer["said"]


def open_engine(job):
    adapter = Poster(job["url"])
    if job.get("observes"):
        adapter.observe = lambda request: Observation(target=request.target)
    store = SqliteStore(Path(job["store"]), clock=lambda: time.time() + job.get("clock_s", 0))
    return Engine(POLICY, store=store, adapters={"notify": adapter})


def numbered(id):
    """With a target of its own, so that a batch runs it beside the others."""
    return request(id, target=f"room-{id}")


def run_all(engine, driver, ids):
    """Yield each outcome as soon as the driver gives it."""
    requests = [numbered(id) for id in ids]

    async def together():
        return await asyncio.gather(*map(engine.arun, requests))

    if driver == "sync":
        yield from map(engine.run, requests)
    elif driver == "async":
        yield from asyncio.run(together())
    else:
        yield from engine.run_many(requests, concurrency=GROUP)


def endless(job, say):
    """Run the ids from `first` on, until killed."""
    engine = open_engine(job)
    say("open")
    for first in itertools.count(job["first"], GROUP):
        for outcome in run_all(engine, job["driver"], map(str, range(first, first + GROUP))):
            say([outcome.id, outcome.state])


def traced(job, say):
    """Run `ids` between two marks, after a run that has begun the log."""
    with open_engine(job) as engine:
        engine.run(request("first"))
        say("MARK-begin")
        for outcome in run_all(engine, job["driver"], job["ids"]):
            say(f"MARK-heard {outcome.state}")
        say("MARK-pause")
        engine.pause()
        say("MARK-end")


def failing(job, say):
    """Open, run and close, with the disk failing at the `nth` use of `call`."""
    for _ in range(FAILING_CALL - job["nth"]):
        with suppress(OSError):
            os.pwrite(0, b"", 0) if job["call"] == "pwrite64" else os.fdatasync(0)
        if job["call"] != "pwrite64":
            with suppress(OSError):
                os.fsync(0)
    try:
        engine = open_engine(job)
        say(engine.run(request()).state)
        if job["closes"]:
            engine.close()
    except StoreError as error:
        say(str(error))
    # Leaving here keeps the engine from being closed by its collection.
    os._exit(0)


def serve(job):
    hear, tell = os.pipe()
    if threading.active_count() != 1:
        raise RuntimeError("A fork is sound only from a single thread.")
    worker = os.fork()
    if worker == 0:
        try:
            signal.alarm(120)
            work = {"endless": endless, "traced": traced, "failing": failing}[job["work"]]
            work(job, lambda words: os.write(tell, json.dumps(words).encode() + b"\n"))
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(tell)
    with os.fdopen(hear) as lines:
        said = []
        if "kill_after_s" in job:
            said += itertools.islice(lines, job["kill_after_lines"])
            time.sleep(job["kill_after_s"])
            os.kill(worker, signal.SIGKILL)
        said += lines
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    return {"code": code, "said": [json.loads(line) for line in said]}


def warm_up(folder):
    """Load what a run loads lazily, so that no worker spends its short life on imports."""
    idle = SimpleNamespace(submit=lambda *_: None)
    with Engine(POLICY, store=Path(folder, "warm.db"), adapters={"notify": idle}) as engine:
        for driver in ("sync", "async", "batch"):
            list(run_all(engine, driver, [driver]))
    "".encode("idna")
    eventually(lambda: engine.close() or threading.active_count() == 1)


if __name__ == "__main__":
    warm_up(sys.argv[1])
    for line in sys.stdin:
        print(json.dumps(serve(json.loads(line))), flush=True)
