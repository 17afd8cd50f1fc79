"""Fixtures for every folder, and the tiers of the tests.

A test with no mark is quick. One that takes about a second, or a file whose tests mostly take a
tenth, is `slow`. One that needs a database server, a browser or many processes, or takes seconds,
is `long`. A long proof takes its size from `support.sizes`.
"""

import asyncio
import gc
import os
import shutil
import signal

import pytest

from support import World

SERVERS = {"postgres", "browser", "chromium"}


def pytest_configure():
    # At its default of 700, the garbage collector takes a twentieth of the run.
    gc.set_threshold(50_000)
    # A shell starts a background job with Ctrl-C ignored, which each child would inherit.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more worker than cores, since many tests wait for the disk, a lease or a server."""
    return (yield) + 1


# First, so that `-m` sees the marks.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVERS.intersection(item.fixturenames):
            item.add_marker(pytest.mark.long)


def pytest_collection_finish():
    """What was imported stays, so no later garbage collection need look through it."""
    gc.freeze()


@pytest.fixture
def figures(request):
    """Call it with a line to print after the run. What a parallel worker prints itself is lost."""
    return lambda line: request.node.user_properties.append(("figures", line))


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("passed", ()):
        for name, line in report.user_properties:
            if name == "figures":
                terminalreporter.line(line)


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


@pytest.fixture(
    params=["sync", *(pytest.param(name, marks=pytest.mark.long) for name in ("async", "batch"))]
)
def run(request):
    """Run one request through each driver in turn. They share the steps, so one is quick."""
    return DRIVERS[request.param]


@pytest.fixture(scope="session")
def postgres(program):
    from support.postgres import Server, add_to_path

    add_to_path()
    program("pgrep")
    with Server(program("initdb")) as server:
        yield server


@pytest.fixture(scope="session")
def bouncer(program, postgres):
    from support.postgres import Bouncer

    with Bouncer(program("pgbouncer"), postgres) as bouncer:
        yield bouncer


@pytest.fixture
def bouncer_world(tmp_path, actlatch_receiver, postgres, bouncer):
    from support.postgres import PostgresWorld

    world = PostgresWorld(tmp_path, actlatch_receiver, postgres, bouncer)
    yield world
    world.close()


@pytest.fixture
def postgres_world(tmp_path, actlatch_receiver, postgres):
    from support.postgres import PostgresWorld

    world = PostgresWorld(tmp_path, actlatch_receiver, postgres)
    yield world
    world.close()
