"""The pytest entry point, which loads in every project where actlatch is installed.

It is installed as the top-level module `pytest_actlatch`, since a module inside the package would
import the engine. It does nothing, and imports nothing of actlatch, until a test asks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from actlatch import Engine, MockAdapter
    from actlatch.testing import FakeOpenAI, Receiver
    from actlatch.testing.clock import Clock

_PICTURES = (".svg", ".png", ".dot", ".gv", ".mmd", ".mermaid", ".json")


def pytest_addoption(parser: pytest.Parser) -> None:
    offline = "remove inherited keys, use a throwaway data folder and reach only loopback"
    parser.getgroup("actlatch").addoption("--actlatch-offline", action="store_true", help=offline)
    parser.addini("actlatch_offline", offline, type="bool", default=False)
    parser.addini("actlatch_scrub_env", "globs of more variables to remove offline", type="args")
    parser.addini("actlatch_keep_env", "globs of variables to keep when offline", type="args")
    parser.getgroup("actlatch").addoption(
        "--actlatch-cov",
        nargs="?",
        const="",
        metavar="FILE",
        help="list the moves and guard verdicts that no test reached, and draw them in FILE",
    )
    parser.getgroup("actlatch").addoption(
        "--actlatch-cov-fail-under",
        type=float,
        metavar="N",
        help="fail if transition coverage is under N percent",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    config = early_config
    for n, (argument, following) in enumerate(pairwise(args)):
        # In `--actlatch-cov tests/`, the path is what to test and not where to draw.
        if argument == "--actlatch-cov" and not following.lower().endswith(_PICTURES):
            args[n] = "--actlatch-cov="
    if config.known_args_namespace.actlatch_offline or config.getini("actlatch_offline"):
        from actlatch.testing.extras import require

        try:
            require("pytest_socket", "The offline bootstrap")
        except ModuleNotFoundError as error:
            raise pytest.UsageError(str(error)) from None
        from actlatch.testing.offline import Offline

        config.pluginmanager.register(Offline(config), "actlatch-offline")


def pytest_configure(config: pytest.Config) -> None:
    file, least = config.getoption("actlatch_cov"), config.getoption("actlatch_cov_fail_under")
    if file is not None or least is not None:
        from actlatch.testing.coverage.session import CoverageSession

        config.pluginmanager.register(CoverageSession(config, file, least), "actlatch-cov")


@pytest.fixture
def actlatch_clock() -> Iterator[Clock]:
    """The time of the test's engines: `advance("1d")`, `set(moment)` and `now()`."""
    from actlatch.testing.clock import running_clock

    with running_clock() as clock:
        yield clock


@pytest.fixture
def actlatch_mock() -> MockAdapter:
    """The mock adapter behind `actlatch_engine`. `sent` lists what took effect."""
    from actlatch.testing.scripted_mock import ScriptedMock

    return ScriptedMock()


@pytest.fixture
def actlatch_engine(
    actlatch_mock: MockAdapter, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., Engine]]:
    """Call it with a policy, its path or its text: an engine in mock mode on a throwaway store."""
    from actlatch.testing.engines import make_engine

    store = tmp_path_factory.mktemp("actlatch") / "actlatch.db"
    with ExitStack() as cleanup:
        yield partial(make_engine, cleanup, store, actlatch_mock)


@pytest.fixture
def actlatch_receiver() -> Iterator[Receiver]:
    """A recording HTTP server on loopback, which can answer, hang, drip or drop."""
    from actlatch.testing import Receiver

    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def actlatch_https_receiver() -> Iterator[Receiver]:
    """`actlatch_receiver` over TLS. Clients must trust its `ca_file`."""
    from actlatch.testing import Receiver

    with Receiver(tls=True) as receiver:
        yield receiver


@pytest.fixture
def actlatch_openai() -> Iterator[FakeOpenAI]:
    """A fake OpenAI-compatible server at `base_url`, with scripted replies and tool calls."""
    from actlatch.testing import FakeOpenAI

    with FakeOpenAI() as server:
        yield server
