"""A function that returns a failure, and does not raise it, has not succeeded."""

import subprocess
import sys

import httpx
import pytest
import requests
import urllib3

from actlatch import State
from actlatch.testing.receiver import Reply
from support import raising, request

CLIENTS = {
    "requests": lambda url: requests.post(url, json="a", allow_redirects=False),
    "httpx": lambda url: httpx.post(url, json="a", verify=False),
    "urllib3": lambda url: urllib3.request("POST", url, json="a", retries=False),
    "a list of them": lambda url: [httpx.post(url, json="a", verify=False)],
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("status", [201, 303, 207, 307, 400, 503])
def test_a_returned_response_with_an_error_status_is_unknown(world, client, status):
    @world.engine().action("notify", id="{id}", target="room")
    def send(id):
        return CLIENTS[client](world.receiver.url)

    world.receiver.script(Reply(status))
    outcome = send("a")
    if status in (201, 303):
        assert outcome.state is State.CONFIRMED
    else:
        assert (outcome.state, outcome.code) == (State.UNKNOWN, f"http_{status}")
    assert (send("a").replayed, world.arrived) == (True, {"a": 1})


@pytest.mark.parametrize(("code", "state"), [(0, State.CONFIRMED), (3, State.UNKNOWN)])
def test_a_returned_process_that_failed_is_unknown(world, code, state):
    @world.engine().action("notify", id="{id}", target="room")
    def send(id):
        return subprocess.run([sys.executable, "-S", "-c", f"raise SystemExit({code})"])

    assert send("a").state is state


@pytest.mark.parametrize(("status", "state"), [(200, State.CONFIRMED), (404, State.UNKNOWN)])
def test_verify_has_found_nothing_when_it_returns_an_error_response(world, status, state):
    adapter = world.poster(raising(OSError()), verify=lambda _: httpx.get(world.receiver.url))
    engine = world.engine(adapter=adapter)
    engine.run(request())
    world.receiver.script(Reply(status))
    assert engine.verify("a-1").state is state
