"""A policy with one HTTP operation, `send`, and an engine and a receiver for it."""

import json
from contextlib import ExitStack

import pytest

from actlatch import Engine, Policy, Request
from actlatch.testing.receiver import Receiver


def policy(url, options="", operation=""):
    return Policy.parse(
        f'mode = "live"\n[operations.send]\nadapter = "http"\ntargets = ["*"]\n{operation}\n'
        f"[operations.send.options]\nurl = {json.dumps(url)}\n{options}"
    )


def request(id="a", target="room", payload=None):
    return Request(id, "send", target, {"text": "hi"} if payload is None else payload)


def brief(outcome):
    return outcome.state, outcome.code


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def receiver(stack):
    return stack.enter_context(Receiver())


@pytest.fixture
def engine(stack, tmp_path):
    def make(url, options="", operation="", mode=None):
        made = Engine(policy(url, options, operation), store=tmp_path / "s.db", mode=mode)
        return stack.enter_context(made)

    return make
