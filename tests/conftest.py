import asyncio
import gc
import os
import shutil

import pytest

from support import World


@pytest.fixture(scope="session")
def program():
    """Find a system program. Without it a test skips, except in CI, where it fails."""

    def find(name):
        path = shutil.which(name)
        if path is None:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"needs the program `{name}`")
        return path

    return find


@pytest.fixture
def no_collector():
    """For tests that reach the recursion limit, where another test's finalizer would fail."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def world(tmp_path, actlatch_receiver):
    world = World(tmp_path, actlatch_receiver)
    yield world
    world.close()


DRIVERS = {
    "sync": lambda engine, request: engine.run(request),
    "async": lambda engine, request: asyncio.run(engine.arun(request)),
    "batch": lambda engine, request: engine.run_many([request], concurrency=4)[0],
}


@pytest.fixture(params=DRIVERS)
def run(request):
    """Run one request through each driver in turn."""
    return DRIVERS[request.param]


@pytest.fixture(scope="session")
def postgres(program):
    from support.postgres import Server, add_to_path

    add_to_path()
    program("pgrep")
    with Server(program("initdb")) as server:
        yield server


@pytest.fixture
def postgres_world(tmp_path, actlatch_receiver, postgres):
    from support.postgres import PostgresWorld

    world = PostgresWorld(tmp_path, actlatch_receiver, postgres)
    yield world
    world.close()
