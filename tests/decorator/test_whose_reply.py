"""With `errors="http"`, only the reply that a client got to the write itself settles an action."""

import asyncio
import urllib.error
import urllib.request
from types import SimpleNamespace

import httpx
import pytest
import requests
import urllib3
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from actlatch import State
from actlatch.testing import Reply
from support import ANY_TARGET

SENDS = {
    "urllib": lambda url: urllib.request.urlopen(url, b"{}"),
    "urllib3": lambda url: urllib3.request("POST", url),
    "urllib3 pool": lambda url: urllib3.connection_from_url(url).request("POST", url),
    "requests": requests.post,
}
OWN_ANSWERS = {
    "HTTPException": lambda status: HTTPException(status, headers={"Retry-After": "0"}),
    "JSONResponse": lambda status: JSONResponse({}, status),
    "no headers": lambda status: SimpleNamespace(status_code=status),
    "like stripe": lambda status: Busy(http_status=status),
    "like twilio": lambda status: Busy(status=status, uri="/pay"),
    "like boto3": lambda status: Busy(response={"ResponseMetadata": {"HTTPStatusCode": status}}),
    "built httpx": httpx.Response,
    "built urllib3": lambda status: urllib3.HTTPResponse(status=status),
    "built urllib": lambda status: urllib.error.HTTPError("/pay", status, "", {}, None),
}


class Busy(Exception):
    def __init__(self, *held, **attributes):
        super().__init__(*held)
        vars(self).update(attributes)


@pytest.fixture
def run(world):
    def run(function, **options):
        engine = world.engine(f'{ANY_TARGET}\ntries = 3\nbackoff = "0.01s"', adapters={})
        guard = engine.action("notify", id="one", target="shop", errors="http", **options)
        return guard(lambda: function(world.receiver.url))()

    return run


@pytest.mark.parametrize("answer", OWN_ANSWERS)
@pytest.mark.parametrize("status", [400, 429])
@pytest.mark.parametrize("not_sent", [(), (Busy, HTTPException)], ids=["plain", "named"])
def test_an_error_status_that_the_function_made_itself_is_unknown(
    world, run, answer, status, not_sent
):
    world.receiver.respond = lambda _: Reply(503)

    def send(url):
        requests.post(url)
        own = OWN_ANSWERS[answer](status)
        if isinstance(own, Exception):
            raise own
        return own

    assert run(send, not_sent=not_sent).state is State.UNKNOWN
    assert len(world.receiver.requests) == 1


@pytest.mark.parametrize("client", SENDS)
def test_a_429_that_a_client_got_is_tried_again(world, run, client):
    world.receiver.script(Reply(429), Reply(200))
    assert run(SENDS[client]).state is State.CONFIRMED
    assert len(world.receiver.requests) == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda response: Busy(response),
        lambda response: Busy(reply=response, status_code=429, headers={}),
        lambda response: Busy(Busy(status_code=response.status_code)),
    ],
    ids=["argument", "attribute", "bare status"],
)
@pytest.mark.parametrize(("status", "count"), [(503, 1), (429, 2)])
def test_a_503_that_an_exception_holds_outranks_not_sent(world, run, make, status, count):
    world.receiver.script(Reply(status), Reply(200))

    def send(url):
        response = httpx.post(url, verify=False)
        if response.is_error:
            raise make(response)

    state = run(send, not_sent=Busy).state
    assert state is (State.UNKNOWN if status == 503 else State.CONFIRMED)
    assert len(world.receiver.requests) == count


@pytest.mark.parametrize("client", SENDS)
@pytest.mark.parametrize("returns", [False, True])
@pytest.mark.parametrize(
    ("status", "state"), [(200, State.CONFIRMED), (302, State.UNKNOWN), (303, State.UNKNOWN)]
)
def test_a_write_redirected_to_a_200_is_unknown(world, run, client, returns, status, state):
    world.receiver.script(Reply(status, headers={"Location": "/sign-in"}), Reply(200))

    def send(url):
        response = SENDS[client](url)
        return response if returns else None

    outcome = run(send)
    assert outcome.state is state
    assert len(world.receiver.requests) == (1 if status == 200 else 2)
    if status != 200:
        assert outcome.code == ("http_200_after_redirect" if returns else "redirected")


@pytest.mark.parametrize("methods", [("GET", "POST"), ("POST", "GET")])
def test_a_redirected_read_beside_a_successful_write_confirms(world, run, methods):
    moved = [Reply(302, headers={"Location": "/next"}), Reply(200)]
    world.receiver.script(*([*moved, Reply(200)] if methods[0] == "GET" else [Reply(200), *moved]))

    def send(url):
        for method in methods:
            requests.request(method, url)

    assert run(send).state is State.CONFIRMED
    assert len(world.receiver.requests) == 3


@pytest.mark.long
@pytest.mark.parametrize(("own", "state"), [(False, State.FAILED), (True, State.UNKNOWN)])
def test_a_400_of_aiohttp_counts_from_its_client_but_not_its_server(world, run, own, state):
    web = pytest.importorskip("aiohttp.web")
    from aiohttp import ClientSession

    world.receiver.script(Reply(400))

    async def send(url):
        async with ClientSession() as session, session.post(url) as response:
            return web.Response(status=400) if own else response

    assert run(lambda url: asyncio.run(send(url))).state is state
