"""The crash sweep passes a sound flow, and fails each kind of unsound one."""

import asyncio
import os
import time
import uuid

import pytest

from actlatch import Engine, Observation, Policy
from actlatch.testing import crash_sweep
from support import Poster, policy_text, post, request

pytestmark = pytest.mark.slow

POLICY = Policy.parse(policy_text())


class Observer(Poster):
    def observe(self, request):
        return Observation(target=request.target)


@pytest.fixture
def engine(actlatch_receiver):
    def make(folder, kind=Poster, policy=POLICY):
        adapters = {"notify": kind(actlatch_receiver.url)}
        return Engine(policy, store=folder / "db", adapters=adapters)

    return make


@pytest.fixture
def sweep(actlatch_receiver):
    return lambda flow, **options: crash_sweep(flow, effects=actlatch_receiver, **options)


@pytest.mark.long
def test_a_sound_flow_dies_at_each_step_with_no_handler_run_and_no_lease_waited_for(
    engine, sweep, tmp_path
):
    def flow(folder):
        restarted = (folder / "started").exists()
        (folder / "started").touch()
        try:
            engine(folder).run(request()).unwrap()
        finally:
            with (tmp_path / "handlers").open("a") as log:
                log.write("restart " if restarted else "first ")

    # The lease is 31 s, so waiting for one would run into the timeout.
    found = sweep(flow, timeout=20)
    assert {where.partition(" (")[0]: len(sent) for where, sent in found.items()} == {
        "before opening the store": 1,
        "after opening the store": 1,
        "before the commit of a-1 as submitted": 1,
        "after the commit of a-1 as submitted": 0,
        "before submit for a-1": 0,
        "after submit for a-1": 1,
        "before the commit of a-1 as confirmed": 1,
        "after the commit of a-1 as confirmed": 1,
        "after the end": 1,
    }
    # Only the calm run, and the one that found no step left, came to their end.
    assert (tmp_path / "handlers").read_text().split().count("first") == 2


@pytest.mark.long
@pytest.mark.parametrize("driver", ["sync", "async", "batch"])
def test_each_driver_survives_the_sweep(driver, engine, sweep):
    requests = [request(f"a-{n}", f"room-{n}") for n in range(3)]

    async def gather(folder):
        await asyncio.gather(*map(engine(folder, Observer).arun, requests))

    flows = {
        "sync": lambda folder: list(map(engine(folder, Observer).run, requests)),
        "async": gather,
        "batch": lambda folder: engine(folder, Observer).run_many(requests, concurrency=3),
    }
    found = sweep(flows[driver])
    assert any(where.startswith("after observe for") for where in found)
    assert len(found["after the end"]) == 3


def test_random_ids_fail_the_sweep_though_no_two_effects_look_alike(engine, sweep):
    with pytest.raises(AssertionError, match=r"A duplicate.*2 arrived, and 1 with no crash"):
        sweep(lambda folder: engine(folder).run(request(str(uuid.uuid4()))))


@pytest.mark.long
def test_a_flow_that_calls_every_unknown_safe_fails_just_after_submit(engine, sweep):
    def flow(folder):
        with engine(folder) as latch:
            if latch.run(request()).state == "unknown":
                latch.resolve("a-1", "safe", note="Surely not sent")
                latch.run(request())

    with pytest.raises(AssertionError, match="A duplicate: stopped after submit for a-1"):
        sweep(flow)


def test_the_sweep_finds_a_duplicate_even_if_a_loss_evens_the_count(
    engine, sweep, actlatch_receiver
):
    def flow(folder):
        if not (folder / "done").exists():
            post(actlatch_receiver.url, "unguarded")
            if not (folder / "begun").exists():
                (folder / "begun").touch()
                engine(folder).run(request())
            (folder / "done").touch()

    with pytest.raises(AssertionError, match="2 arrived, and 2 with no crash"):
        sweep(flow)


def test_a_flow_that_never_sends_fails_the_sweep(engine, sweep):
    dry = Policy.parse(policy_text(mode="dry-run"))
    with pytest.raises(AssertionError, match="sent nothing"):
        sweep(lambda folder: engine(folder, policy=dry).run(request()))


def test_a_flow_with_no_engine_fails_the_sweep(sweep, actlatch_receiver):
    def flow(folder):
        if not (folder / "done").exists():
            post(actlatch_receiver.url, "unguarded")
            (folder / "done").touch()

    with pytest.raises(AssertionError, match="used no engine"):
        sweep(flow)


def test_a_store_outside_the_folder_is_refused_untouched(engine, sweep, tmp_path):
    with pytest.raises(AssertionError, match="store outside the folder"):
        sweep(lambda _folder: engine(tmp_path).run(request()))
    assert list(tmp_path.iterdir()) == []
    with engine(tmp_path) as made_before:
        with pytest.raises(AssertionError, match="store outside the folder"):
            sweep(lambda _folder: made_before.run(request()))
        assert made_before.list() == []


def test_a_flow_that_cannot_restart_fails_with_its_traceback(engine, sweep):
    def flow(folder):
        (folder / "out").mkdir()
        engine(folder).run(request())

    with pytest.raises(AssertionError, match=r"(?s)run again, the flow raised.*FileExistsError"):
        sweep(flow)


def test_a_flow_that_hangs_or_exits_is_reported(sweep):
    with pytest.raises(AssertionError, match=r"did not end in 0\.05s"):
        sweep(lambda _folder: time.sleep(60), timeout=0.05)
    with pytest.raises(AssertionError, match="with status 7"):
        sweep(lambda _folder: os._exit(7))
