"""A web application for gunicorn. Its engine is made at import, which preloading does early."""

import json
import logging
import os
import signal
import subprocess
import time

from actlatch import Engine, Policy, Request
from actlatch.drivers.batch import Batch, Collector

URL, USED = os.environ["SITE_RECEIVER"], os.environ["SITE_USED"]
POLICY = f"""
mode = "live"
owner = "ops@example.com"
[operations.post]
adapter = "http"
targets = ["*"]
options.url = "{URL}"
[operations.slow]
targets = ["*"]
timeout = "0.5s"
"""
heard, answers, errors = [], [], []


class Slow:
    """Answers only once it is told to."""

    def submit(self, request, attempt):
        while request.id not in answers:
            time.sleep(0.01)
        return {}


class Errors(logging.Handler):
    def emit(self, record):
        errors.append(record.getMessage())


def listen(move):
    time.sleep(0.001)
    heard.append([move.id, move.state])


def request(id, operation="post"):
    return Request(id, operation, id, {"id": id})


logging.getLogger("actlatch").addHandler(Errors(logging.ERROR))
engine = Engine(
    Policy.parse(POLICY),
    store=os.environ["SITE_STORE"],
    adapters={"slow": Slow()},
    listeners=[listen],
)


def use_early(moment):
    if moment == USED:
        engine.run(request("early")).unwrap()


use_early("before the fork")


def run(id):
    return engine.run(request(id)).state


def many(*ids):
    return [outcome.state for outcome in engine.run_many(map(request, ids), concurrency=4)]


def overdue(id):
    state = engine.run(request(id, "slow")).state
    answers.append(id)
    return state


def show(id):
    return engine.show(id).state


def fork():
    """gevent's subprocess runs the fork hooks."""
    return subprocess.run(["true"], check=False).returncode


def interrupted(id):
    """A batch that waits for its call, until a signal handler interrupts it."""
    batch = Batch(engine._runner.driver, [engine._runner.job(request(id))], 1, Collector())
    signal.signal(signal.SIGUSR2, lambda *_: batch.interrupt())
    try:
        batch.drive()
    except KeyboardInterrupt:
        return "interrupted"


def report():
    return {"heard": heard, "errors": errors, "audit": engine.audit(), "pid": os.getpid()}


def application(environ, start_response):
    name, *arguments = environ["PATH_INFO"].split("/")[1:]
    body = json.dumps(globals()[name](*arguments)).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
