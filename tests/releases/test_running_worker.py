"""A d014b4e worker that is still running sends nothing more once its store is upgraded."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from actlatch import NotSent, Request, State
from actlatch.run.call import Call
from support import crash_at, policy_text, raising
from support.cli import invoke, spawn

pytestmark = pytest.mark.long

HERE = Path(__file__).parent
WAYS = ("sync", "async", "batch")


@pytest.fixture(scope="session")
def released_source(program, tmp_path_factory):
    command = [program("git"), "archive", "d014b4e", "engine"]
    archive = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, check=False)
    if archive.returncode:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs the commit d014b4e, which a shallow clone or a source archive lacks")
    folder = tmp_path_factory.mktemp("d014b4e")
    subprocess.run([program("tar"), "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "engine"


class Worker:
    def __init__(self, process):
        self.process = process

    def answer(self):
        return self.process.stdout.readline().strip()

    def go_on(self, line=""):
        print(line, file=self.process.stdin, flush=True)
        return self.answer()

    def run(self, id, way="sync", stop_at=None):
        return self.go_on(json.dumps([way, id, stop_at]))


@pytest.fixture
def start_worker(world, released_source):
    """Starts a worker, which creates the store and sends `control`."""

    def start(observes=False):
        store = getattr(world, "url", world.path)
        process = subprocess.Popen(
            [sys.executable, HERE / "worker.py", store, world.receiver.url, str(observes)],
            env=os.environ | {"PYTHONPATH": str(released_source)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        worker = Worker(cleanup.enter_context(process))
        cleanup.callback(process.kill)
        assert Path(worker.answer()).is_relative_to(released_source)
        assert worker.run("control") == "confirmed"
        return worker

    with ExitStack() as cleanup:
        yield start


def request(id):
    return Request(id, "notify", "room")


@pytest.mark.parametrize("observes", [False, True])
def test_an_idle_worker_can_send_nothing_after_the_upgrade(world, start_worker, observes):
    worker = start_worker(observes)
    world.engine(adapter=world.poster(raising(NotSent()))).run(request("released"))
    for way in WAYS:
        for id in ("new", "released"):
            answer = worker.run(id, way)
            assert answer.startswith("StoreError")
            assert "upgraded" in answer
    assert world.arrived == {"control": 1}
    engine = world.engine()
    engine.run_many([request(id) for id in ("control", "new", "released")])
    assert (world.arrived, engine.audit()) == ({"control": 1, "new": 1, "released": 1}, [])


@pytest.mark.parametrize("place", ["before the claim", "after the claim"])
def test_a_worker_that_is_observing_during_the_upgrade_does_not_submit(world, start_worker, place):
    worker = start_worker(observes=True)
    assert (worker.run("resumed", stop_at=place), worker.go_on()) == ("waiting", "confirmed")
    assert worker.run("caught", stop_at=place) == "waiting"
    engine = world.engine()
    assert worker.go_on().startswith(("StoreError", "released"))
    assert worker.run("next").startswith("StoreError")
    assert world.arrived == {"control": 1, "resumed": 1}
    # On PostgreSQL the claim lasts until its lease is over.
    world.clock.advance(3600)
    assert engine.run(request("caught")).state is State.CONFIRMED
    assert (world.arrived["caught"], engine.audit()) == (1, [])


def test_a_worker_does_not_submit_a_claim_that_the_new_release_has_taken_over(world, start_worker):
    worker = start_worker(observes=True)
    assert worker.run("caught", stop_at="after the claim") == "waiting"
    engine = world.engine()
    world.clock.advance(3600)
    assert engine.run(request("caught")).state is State.CONFIRMED
    assert worker.go_on().startswith(("StoreError", "confirmed", "released"))
    assert (world.arrived, engine.audit()) == ({"control": 1, "caught": 1}, [])


def test_a_call_in_flight_during_the_upgrade_is_not_sent_again(world, store_kind, start_worker):
    worker = start_worker()
    assert worker.run("in flight", stop_at="in submit") == "waiting"
    engine = world.engine()
    assert engine.show("in flight").state is State.SUBMITTED
    # Only SQLite still takes the answer.
    on_sqlite = store_kind == "sqlite"
    assert worker.go_on().startswith("confirmed" if on_sqlite else "StoreError")
    assert worker.run("next").startswith("StoreError")
    world.clock.advance(3600)
    assert engine.run(request("in flight")).state == ("confirmed" if on_sqlite else "unknown")
    assert (world.arrived, engine.audit()) == ({"control": 1, "in flight": 1}, [])


def test_an_older_operator_cannot_leave_a_used_approval_in_force(world, start_worker):
    worker = start_worker()
    world.clock.advance(-3600)
    engine = world.engine('targets = ["*"]\napproval = true')
    engine.run(request("paid"))
    engine.approve("paid")
    crash_at(engine, request("paid"), lambda instruction: isinstance(instruction, Call))
    assert worker.run("paid", "safe").startswith("StoreError")
    world.clock.advance(3600)
    engine.resolve("paid", "safe", "nothing arrived")
    assert (engine.run_approved(), engine.run(request("paid")).state) == ([], State.HELD)


def test_check_reads_a_workers_store_and_lets_it_go_on(world, start_worker):
    worker = start_worker()
    rules = 'targets = ["*"]\nlimits = [{ sum = "amount", max = 5, per = "1d" }]'
    (world.folder / "actlatch.toml").write_text(policy_text(rules))
    result = invoke(world.folder, "check", "--store", getattr(world, "url", world.path))
    assert "notify has 1 submission in the last 1d whose amount is not known" in result.out
    assert worker.run("next") == "confirmed"


@pytest.mark.parametrize("store_kind", ["postgresql"])
def test_the_documented_steps_upgrade_a_fleet_whose_old_worker_still_runs(
    world, start_worker, released_source, program
):
    page = (HERE.parents[1] / "docs/how-to/upgrade.md").read_text()
    section = page.partition("## Upgrade a fleet")[2].partition("\n## ")[0]
    drain, upgrade, resume = map(str.splitlines, re.findall(r"(?s)```sh\n(.*?)```", section))
    (world.folder / "actlatch.toml").write_text(f'store = "{world.url}"\n{policy_text()}')

    def follow(line):
        name, *arguments = shlex.split(line)
        if name == "pg_dump":
            command = [program(name), *arguments[:-1], world.url]
            return subprocess.run(command, cwd=world.folder, check=True)
        env = {"old/bin/actlatch": {"PYTHONPATH": str(released_source)}, "new/bin/actlatch": {}}
        result = spawn(world.folder, *arguments, env=env[name])
        assert result.code == 0, result.err
        return result.out

    worker = start_worker()
    assert worker.run("in flight", stop_at="in submit") == "waiting"
    assert "in flight" in [follow(line) for line in drain][-1]
    assert (worker.go_on(), worker.run("during the pause")) == ("confirmed", "denied")
    assert "in flight" not in follow(drain[-1])
    for line in upgrade:
        follow(line)
    assert "in flight" in (world.folder / "backup.sql").read_text()
    engine = world.engine()
    assert engine.run(request("during the pause")).reason == "capability_disabled"
    for line in resume:
        follow(line)
    assert "upgraded" in worker.run("missed")
    assert world.arrived == {"control": 1, "in flight": 1}

    ids = ["control", "in flight", "during the pause", "missed"]
    assert {outcome.state for outcome in engine.run_many(map(request, ids))} == {State.CONFIRMED}
    assert (world.arrived, engine.audit()) == (dict.fromkeys(ids, 1), [])
