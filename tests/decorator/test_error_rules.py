"""`errors`, `not_sent` and `refused`. The SDKs are in test_clients.py."""

import asyncio
import inspect
import socket
import subprocess
import sys
import urllib.request

import httpx
import pytest
import requests
from urllib3 import Retry

from actlatch import NotSent, OutcomeError, State
from actlatch.testing import Receiver, Reply
from support import ANY_TARGET, post, raising

SECRET = "made-up-secret"


class Busy(Exception):
    pass


class Declined(Busy):
    pass


@pytest.fixture
def guard(world):
    """Guards a function that takes no arguments."""

    def make(function, rules=ANY_TARGET, **options):
        make.engine = world.engine(rules, adapters={})
        decorate = make.engine.action("notify", id="one", target="shop", **options)
        return (
            decorate(function)
            if inspect.iscoroutinefunction(function)
            else decorate(lambda: function())
        )

    return make


@pytest.fixture
def url(world):
    return world.receiver.url


@pytest.fixture
def closed_url():
    """A port that is ours and does not listen."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def httpx_post(url):
    return httpx.post(url, verify=False, follow_redirects=True)


async def httpx_post_async(url):
    async with httpx.AsyncClient(verify=False, follow_redirects=True) as client:
        return await client.post(url)


def urllib_post(url):
    return urllib.request.urlopen(url, b"{}")


def error_of(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error
    raise AssertionError("it did not fail")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"errors": "smtp"}, ValueError, "errors is \"http\" or None, not 'smtp'"),
        ({"not_sent": Exception}, ValueError, "not_sent cannot be Exception"),
        ({"refused": (Busy, BaseException)}, ValueError, "refused cannot be BaseException"),
        ({"not_sent": Busy, "refused": (Busy,)}, ValueError, "Busy is in both"),
        ({"not_sent": KeyboardInterrupt}, TypeError, "not KeyboardInterrupt"),
        ({"not_sent": Busy()}, TypeError, "not a Busy object"),
        ({"refused": NotSent}, ValueError, "refused cannot be NotSent"),
    ],
)
def test_a_bad_argument_is_refused_at_decoration(guard, options, error, words):
    with pytest.raises(error, match=words):
        guard(print, **options)


@pytest.mark.parametrize("send", [requests.post, httpx_post, urllib_post])
@pytest.mark.parametrize(
    ("status", "state"),
    [
        (201, State.CONFIRMED),
        (207, State.UNKNOWN),
        (300, State.UNKNOWN),
        (400, State.FAILED),
        (403, State.UNKNOWN),
        (429, State.RELEASED),
        (503, State.UNKNOWN),
    ],
)
def test_a_status_is_read_by_the_rules_of_the_http_adapter(world, guard, url, send, status, state):
    world.receiver.script(Reply(status))
    outcome = guard(lambda: send(url), errors="http")()
    assert outcome.state is state
    assert state is State.CONFIRMED or outcome.code == f"http_{status}"
    raised = send is urllib_post and status >= 300
    assert type(outcome.exception) is (urllib.error.HTTPError if raised else type(None))


def test_no_status_is_read_without_errors_http(world, guard, url):
    world.receiver.script(Reply(429))
    assert guard(lambda: urllib_post(url), not_sent=Busy)().state is State.UNKNOWN


@pytest.mark.parametrize("send", [requests.post, httpx_post])
@pytest.mark.parametrize("status", [200, 401])
def test_a_response_returned_after_a_redirect_is_unknown(world, guard, url, send, status):
    world.receiver.script(Reply(302, headers={"Location": "/sign-in"}), Reply(status))
    outcome = guard(lambda: send(url), errors="http")()
    assert (outcome.state, outcome.code) == (State.UNKNOWN, f"http_{status}_after_redirect")


@pytest.mark.parametrize(
    ("case", "state"),
    [("refused", State.RELEASED), ("429", State.RELEASED), ("redirect", State.UNKNOWN)],
)
@pytest.mark.parametrize("wrapped", [False, True])
def test_errors_http_applies_to_an_async_function(
    world, guard, url, closed_url, case, state, wrapped
):
    world.receiver.script(Reply(429 if case == "429" else 307, headers={"Location": closed_url}))

    async def send():
        return await httpx_post_async(closed_url if case == "refused" else url)

    if wrapped:
        assert guard(lambda: send(), errors="http")().state is state
    else:
        assert asyncio.run(guard(send, errors="http")()).state is state


@pytest.mark.parametrize("send", [requests.post, httpx.post, urllib_post])
def test_an_untrusted_certificate_releases(guard, send):
    with Receiver(tls=True) as receiver:
        assert guard(lambda: send(receiver.url), errors="http")().state is State.RELEASED
        assert receiver.requests == []


def test_a_status_after_a_retry_by_urllib3_is_unknown(world, guard, url):
    world.receiver.script(Reply.drop(), Reply(401))
    session, retry = requests.Session(), Retry(1, allowed_methods=None)
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
    assert guard(lambda: session.post(url), errors="http")().state is State.UNKNOWN
    assert len(world.receiver.requests) == 2


@pytest.mark.parametrize("client", [requests, httpx])
@pytest.mark.parametrize("connects", [False, True])
def test_a_failed_read_after_the_write_is_unknown(world, guard, url, closed_url, client, connects):
    world.receiver.script(Reply(), Reply(401))

    def send():
        httpx_post(url)
        client.get(url if connects else closed_url, verify=False).raise_for_status()

    assert guard(send, errors="http")().state is State.UNKNOWN


def test_a_refused_connection_that_is_not_of_an_http_client_is_unknown(guard, url, closed_url):
    def send():
        httpx_post(url)
        socket.create_connection(("127.0.0.1", int(closed_url.rpartition(":")[2])))

    outcome = guard(send, errors="http")()
    assert (outcome.state, type(outcome.exception)) == (State.UNKNOWN, ConnectionRefusedError)


@pytest.mark.parametrize(
    ("link", "state"), [("__cause__", State.RELEASED), ("__context__", State.UNKNOWN)]
)
def test_a_wrapped_failed_connect_releases_only_if_it_is_the_stated_cause(
    guard, closed_url, link, state
):
    error = Busy()
    setattr(error, link, error_of(httpx_post, closed_url))
    assert guard(raising(error), errors="http")().state is state


def test_a_failed_connect_while_handling_a_lost_reply_is_unknown(world, guard, url, closed_url):
    world.receiver.script(Reply.drop())

    def send():
        try:
            httpx_post(url)
        except httpx.TransportError:
            httpx_post(closed_url)

    assert guard(send, errors="http", not_sent=httpx.ConnectError)().state is State.UNKNOWN


@pytest.mark.parametrize("link", ["__cause__", "__context__", "reason", "args", "group"])
@pytest.mark.parametrize(
    ("reply", "state"),
    [(Reply.drop(), State.UNKNOWN), (Reply(503), State.UNKNOWN), (Reply(429), State.RELEASED)],
    ids=["dropped", "503", "429"],
)
def test_a_sign_of_sending_anywhere_in_the_exception_chain_outranks_not_sent(
    world, guard, url, link, reply, state
):
    world.receiver.script(reply)
    inner, error = error_of(lambda: httpx_post(url).raise_for_status()), Busy()
    if link == "group":
        error.__cause__ = ExceptionGroup("", [KeyError(), inner])
    else:
        setattr(error, link, (inner,) if link == "args" else inner)
    assert guard(raising(error), not_sent=Busy)().state is state


@pytest.mark.parametrize(
    ("options", "state"), [({"not_sent": Busy}, State.UNKNOWN), ({"refused": Busy}, State.FAILED)]
)
def test_a_request_that_left_outranks_not_sent_but_not_refused(guard, url, options, state):
    def send():
        post(url, "one")
        raise Busy

    assert guard(send, **options)().state is state


def test_a_timeout_outranks_refused(guard):
    outcome = guard(raising(Busy(TimeoutError())), refused=Busy)()
    assert (outcome.state, outcome.reason) == (State.UNKNOWN, "unknown_after_timeout")


@pytest.mark.parametrize(
    ("error", "state"),
    [(Busy(SECRET), State.RELEASED), (Declined(SECRET), State.FAILED), (KeyError(), State.UNKNOWN)],
)
def test_the_nearest_listed_exception_class_decides_and_the_outcome_has_the_error(
    world, guard, error, state
):
    outcome = guard(raising(error), not_sent=Busy, refused=(Declined,))()
    assert (outcome.state, outcome.exception) == (state, error)
    assert outcome.code.startswith(type(error).__name__)
    with pytest.raises(OutcomeError) as raised:
        outcome.unwrap()
    assert raised.value.__cause__ is error
    assert not world.holds(SECRET)


def test_a_signal_that_the_function_raises_is_taken_at_its_word(guard):
    signal = NotSent("own")
    signal.__cause__ = TimeoutError()
    outcome = guard(raising(signal), errors="http")()
    assert (outcome.state, outcome.code, outcome.exception) == (State.RELEASED, "own", signal)


def test_a_failure_of_an_inner_action_proves_nothing_of_the_outer(world, guard, closed_url):
    engine = world.engine(adapters={})
    decorate = engine.action("notify", id="inner", target="other", errors="http")
    inner = decorate(lambda: httpx_post(closed_url))
    assert guard(lambda: inner().unwrap(), errors="http")().state is State.UNKNOWN
    assert engine.show("inner").state is State.RELEASED


def test_an_exception_that_cannot_be_read_is_unknown(guard):
    error = Busy()
    error.http_status, error.headers = 429, "no mapping"
    outcome = guard(raising(error), errors="http")()
    assert (outcome.state, outcome.exception) == (State.UNKNOWN, error)


def test_errors_http_applies_to_a_call_made_by_run_approved(world, guard, url):
    world.receiver.script(Reply(400))
    guard(lambda: urllib_post(url), f"{ANY_TARGET}\napproval = true", errors="http")()
    guard.engine.approve("one")
    assert [(o.state, o.code) for o in guard.engine.run_approved()] == [(State.FAILED, "http_400")]


def test_errors_http_applies_to_a_call_made_by_reconcile(world, guard, url):
    world.receiver.script(Reply(429), Reply(400))
    send = guard(lambda: urllib_post(url), f'{ANY_TARGET}\nkeep_payload = "1d"', errors="http")
    assert send().state is State.RELEASED
    world.clock.advance(3600)
    sent = guard.engine.reconcile(send=True).sent
    assert [(o.state, o.code) for o in sent] == [(State.FAILED, "http_400")]


@pytest.mark.parametrize(("reaches", "state"), [(False, State.CONFIRMED), (True, State.UNKNOWN)])
def test_a_failed_connect_does_not_start_the_window_of_a_key(
    world, guard, url, closed_url, reaches, state
):
    world.receiver.script(*[Reply(429)] * reaches, Reply.drop())
    urls = [url if reaches else closed_url, url, url]
    rules = f'{ANY_TARGET}\nidempotent_for = "1h"'
    send = guard(lambda: urllib_post(urls.pop(0)), rules, errors="http")
    assert send().state is State.RELEASED
    world.clock.advance(7200)
    assert send().state is State.UNKNOWN
    world.clock.advance(600)
    assert send().state is state


@pytest.mark.slow
def test_the_error_rules_import_no_http_client():
    code = "import sys, actlatch.decorator.error_rules; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "actlatch.decorator.clients" in loaded
    assert {"requests", "urllib3", "httpx", "httpcore", "stripe", "botocore"}.isdisjoint(loaded)


def test_a_timeout_in_the_handshake_releases(guard):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        outcome = guard(lambda: httpx.post(url, verify=False, timeout=0.05), errors="http")()
    assert (outcome.state, outcome.code) == (State.RELEASED, "connect_timeout")
