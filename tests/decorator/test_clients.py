"""Six real clients behind `errors="http"`, set up as docs/how-to/guard-an-sdk.md says."""

import asyncio
import functools
import os
import pkgutil
import re
import socket
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import pytest

from actlatch import State
from actlatch.testing import Receiver, Reply

pytestmark = pytest.mark.long

PAGE = Path(__file__).parents[2] / "docs/how-to/guard-an-sdk.md"
ROW = r"(?m)^\| (\w+) \| `(.+)` \| `([\w.]+)` \| (\d+) request"
ROWS = {name: row for name, *row in re.findall(ROW, PAGE.read_text(encoding="utf-8"))}
SECRET = "made-up-secret"


def requests_write(url, make, timeout):
    import requests

    session = requests.Session()
    session.mount("http://", make())
    return lambda: session.post(url, json={}, timeout=timeout).raise_for_status()


def httpx_write(url, make, timeout):
    import httpx

    client = httpx.Client(transport=make(), timeout=timeout, follow_redirects=True)
    return lambda: client.post(url, json={}).raise_for_status()


def stripe_write(url, make, timeout):
    import stripe

    http_client = stripe.RequestsClient(timeout=timeout)
    client = make(f"sk_test_{SECRET}", base_addresses={"api": url}, http_client=http_client)
    return lambda: client.v1.refunds.create({"charge": "ch_1"})


def slack_sdk_write(url, make, timeout):
    client = make(f"xoxb-{SECRET}", base_url=url, timeout=timeout)
    return lambda: client.chat_postMessage(channel="C1", text="Hello")


def boto3_write(url, make, timeout):
    from botocore.config import Config

    client = make(
        "sqs",
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id="made-up",
        aws_secret_access_key=SECRET,
        config=Config(read_timeout=timeout).merge(make.keywords.get("config", Config())),
    )
    return lambda: client.send_message(QueueUrl=f"{url}/1/queue", MessageBody="Hello")


def twilio_write(url, make, timeout):
    from twilio.rest import Client

    http_client = make(timeout=timeout)
    # It sets its retries for https alone.
    http_client.session.mount("http://", http_client.session.adapters["https://"])
    client = Client("AC1", SECRET, http_client=http_client)
    client.api.base_url = url
    return lambda: client.messages.create(to="+15550100", from_="+15550101", body="Hello")


WRITES = {
    "requests": requests_write,
    "httpx": httpx_write,
    "stripe": stripe_write,
    "slack_sdk": slack_sdk_write,
    "boto3": boto3_write,
    "twilio": twilio_write,
}
each_client = pytest.mark.parametrize("client", WRITES)


def answer(status, **headers):
    error = {"error": {"message": SECRET}, "message": SECRET}
    body = {"ok": status == 200, **({} if status == 200 else error)}
    return Reply(status, json=body, headers=headers)


@pytest.fixture(autouse=True)
def only_our_servers(monkeypatch, tmp_path):
    """No client finds a setting of this machine, or looks up any host but loopback."""
    if not all(map(find_spec, WRITES)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the `recipes` extra")
    for name in list(os.environ):
        if re.search(r"(?i)^(aws|boto|stripe|slack|twilio)_|_proxy$", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "NETRC"):
        monkeypatch.setenv(name, str(tmp_path / "missing"))
    monkeypatch.setattr("stripe.enable_telemetry", False)
    strays, look_up = [], socket.getaddrinfo

    def checked(host, *arguments, **options):
        if host not in ("127.0.0.1", "localhost"):
            strays.append(host)
            raise OSError("These tests may reach only loopback.")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", checked)
    yield
    assert strays == []


@pytest.fixture
def closed_url():
    """A port that is ours and does not listen."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def guarded(world):
    def guard(client, url=world.receiver.url, defaults=False, timeout=30):
        import botocore.config

        setting, maker, _ = ROWS[client]
        options = {} if defaults else eval(f"dict({setting})", {"botocore": botocore})
        write = WRITES[client](
            url, functools.partial(pkgutil.resolve_name(maker), **options), timeout
        )
        engine = world.engine(adapters={})
        return engine.action("notify", id="one", target="shop", errors="http")(lambda: write())

    return guard


def test_the_docs_have_a_row_for_each_tested_client():
    assert list(ROWS) == list(WRITES)


@each_client
def test_a_refused_connection_releases(guarded, closed_url, client):
    outcome = guarded(client, closed_url)()
    assert (outcome.state, outcome.code) == (State.RELEASED, "connect_failed")


@each_client
@pytest.mark.parametrize("status", [401, 429])
def test_a_401_or_429_releases_and_the_next_call_sends_once(world, guarded, client, status):
    world.receiver.script(answer(status, **{"Retry-After": "90"}), answer(200))
    send, before = guarded(client), datetime.now(UTC)
    first = send()
    assert (first.state, first.code) == (State.RELEASED, f"http_{status}")
    assert type(first.exception).__module__.split(".")[0] in (client, "botocore")
    if client == "twilio":
        assert first.retry_at is None
    else:
        assert before <= first.retry_at - timedelta(seconds=90) <= datetime.now(UTC)
    assert not world.holds(SECRET)
    assert [send().state, send().state] == [State.CONFIRMED] * 2
    assert len(world.receiver.requests) == 2


@each_client
@pytest.mark.parametrize(
    ("reply", "state", "reason"),
    [
        pytest.param(answer(400), State.FAILED, "refused", id="400"),
        pytest.param(answer(503), State.UNKNOWN, "unknown_after_error", id="503"),
        pytest.param(Reply.drop(), State.UNKNOWN, "unknown_after_error", id="dropped"),
        pytest.param(Reply.hang(), State.UNKNOWN, "unknown_after_timeout", id="late"),
    ],
)
def test_a_call_that_gets_a_400_a_503_or_no_reply_is_not_sent_again(
    world, guarded, client, reply, state, reason
):
    world.receiver.respond = lambda _: reply
    send = guarded(client, timeout=0.3 if reply == Reply.hang() else 30)
    outcome = send()
    assert (outcome.state, outcome.reason) == (state, reason)
    assert send().invocations == 0
    assert len(world.receiver.wait_for(1)) == 1
    assert not world.holds(SECRET)


@each_client
@pytest.mark.parametrize("redirect", [303, 307])
@pytest.mark.parametrize("then", ["refused", 400, 401])
def test_a_failure_after_a_redirect_is_unknown(world, guarded, closed_url, client, redirect, then):
    if then == "refused":
        world.receiver.script(answer(redirect, Location=closed_url))
    else:
        world.receiver.script(answer(redirect, Location=f"{world.receiver.url}/next"), answer(then))
    assert guarded(client)().state is State.UNKNOWN
    assert world.receiver.requests[0].method == "POST"


@pytest.fixture
def no_backoff(monkeypatch):
    """Each of the SDKs waits a random share of its back-off."""
    monkeypatch.setattr("random.random", lambda: 0.0)
    monkeypatch.setattr("stripe.HTTPClient.INITIAL_DELAY", 0)


@each_client
@pytest.mark.usefixtures("no_backoff")
def test_a_client_with_its_defaults_sends_as_often_as_the_page_says(world, guarded, client):
    world.receiver.respond = lambda _: Reply.drop()
    assert guarded(client, defaults=True)().state is State.UNKNOWN
    assert len(world.receiver.requests) == int(ROWS[client][2])


@pytest.mark.parametrize("defaults", [False, True])
@pytest.mark.usefixtures("no_backoff")
def test_stripe_with_no_client_object_repeats_until_it_is_told_not_to(world, monkeypatch, defaults):
    import stripe

    row = r"no client object \| `(.+)` \|.*\| (\d+) requests"
    setting, count = re.search(row, PAGE.read_text(encoding="utf-8")).groups()
    monkeypatch.setattr(stripe, "api_base", world.receiver.url)
    monkeypatch.setattr(stripe, "max_network_retries", stripe.max_network_retries)
    if not defaults:
        exec(setting, {"stripe": stripe})
    world.receiver.respond = lambda _: Reply.drop()
    guard = world.engine(adapters={}).action("notify", id="one", target="shop", errors="http")
    outcome = guard(lambda: stripe.Refund.create(api_key="sk_test_1", charge="ch_1"))()
    keys = [sent.headers["idempotency-key"] for sent in world.receiver.requests]
    assert (outcome.state, keys) == (State.UNKNOWN, keys[:1] * (int(count) if defaults else 1))


def test_the_first_example_of_the_page_refunds_once_after_a_429(world, monkeypatch):
    import stripe

    text = PAGE.read_text(encoding="utf-8")
    policy, program = re.findall(r"(?s)```\w+\n(.*?)```", text)[:2]
    monkeypatch.chdir(world.folder)
    Path("actlatch.toml").write_text(policy, encoding="utf-8")
    monkeypatch.setenv("STRIPE_KEY", "sk_test_1")
    local = functools.partial(stripe.StripeClient, base_addresses={"api": world.receiver.url})
    monkeypatch.setattr(stripe, "StripeClient", local)
    world.receiver.script(answer(429, **{"Retry-After": "0"}), Reply(json={"id": "re_1"}))
    exec(program, names := {"__name__": "example"})
    with names["engine"]:
        assert [names["refund"]("ch_1").unwrap() for _ in range(2)] == ["re_1"] * 2
    assert len(world.receiver.requests) == 2


@pytest.mark.parametrize("client", ["slack_sdk", "boto3"])
@pytest.mark.parametrize("then", ["refused", 401])
@pytest.mark.usefixtures("no_backoff")
def test_a_failure_of_an_inner_retry_is_unknown(guarded, client, then):
    with Receiver() as receiver:
        if then == "refused":
            receiver.respond = lambda _: receiver.close() or Reply.drop()
        else:
            receiver.script(Reply.drop(), answer(then))
        assert guarded(client, receiver.url, defaults=True)().state is State.UNKNOWN
        assert len(receiver.requests) == (1 if then == "refused" else 2)


@pytest.mark.parametrize(("named", "state"), [(False, State.UNKNOWN), (True, State.RELEASED)])
def test_a_429_from_async_stripe_releases_only_if_its_type_is_named(world, named, state):
    import stripe

    world.receiver.script(answer(429))
    addresses, not_sent = {"api": world.receiver.url}, stripe.RateLimitError if named else ()
    client = stripe.StripeClient("sk_test_1", base_addresses=addresses, max_network_retries=0)
    engine = world.engine(adapters={})

    @engine.action("notify", id="one", target="shop", errors="http", not_sent=not_sent)
    async def refund():
        await client.v1.refunds.create_async({"charge": "ch_1"})

    outcome = asyncio.run(refund())
    assert (outcome.state, type(outcome.exception)) == (state, stripe.RateLimitError)


@pytest.mark.usefixtures("no_backoff")
def test_a_refused_retry_by_async_stripe_is_unknown(world):
    import stripe

    world.receiver.respond = lambda _: world.receiver.close() or Reply.drop()
    addresses = {"api": world.receiver.url}
    client = stripe.StripeClient("sk_test_1", base_addresses=addresses, max_network_retries=1)

    @world.engine(adapters={}).action("notify", id="one", target="shop", errors="http")
    async def refund():
        await client.v1.refunds.create_async({"charge": "ch_1"})

    assert asyncio.run(refund()).state is State.UNKNOWN
    assert len(world.receiver.requests) == 1


@pytest.mark.parametrize(("redirects", "state"), [(False, State.RELEASED), (True, State.UNKNOWN)])
def test_a_redirect_that_aiohttp_followed_outranks_not_sent(world, closed_url, redirects, state):
    import aiohttp

    world.receiver.script(answer(307, Location=closed_url))
    engine = world.engine(adapters={})

    @engine.action("notify", id="one", target="shop", not_sent=aiohttp.ClientConnectorError)
    async def send():
        async with aiohttp.ClientSession() as session:
            await session.post(world.receiver.url if redirects else closed_url)

    assert asyncio.run(send()).state is state
