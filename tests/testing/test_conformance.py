"""The bundled adapters conform, and an adapter that lies does not."""

import asyncio
import json
import socket
import threading
import urllib.request
import uuid
from contextlib import suppress

import pytest
from aiosmtpd.controller import Controller

from actlatch import BrowserForm, MockAdapter, NotSent, Observation, Policy, Refused
from actlatch.testing import Receiver, Reply, check_adapter, conformance
from support import policy_text, post, request
from support.form_site import policy_text as form_policy
from support.form_site import posts, serve

pytestmark = pytest.mark.slow

REPLIES = {"drop": Reply.drop(), "hang": Reply.hang(), "refuse": Reply(422)}
TRUTH = {
    "accept": "confirmed",
    "drop": "unknown",
    "hang": "unknown",
    "refuse": "failed",
    "down": "released",
}


def bundled(name, options, timeout):
    rules = f'adapter = "{name}"\ntargets = ["*"]\ntimeout = "{timeout}s"\noptions = {{{options}}}'
    return Policy.parse(policy_text(rules))


def seconds(situation):
    return 2 if situation == "hang" else 30


def over_http(make):
    def destination(situation):
        with Receiver() as receiver, socket.socket() as deaf:
            # Bound and not listening, so that nobody else can take the port.
            deaf.bind(("127.0.0.1", 0))
            receiver.respond = lambda _request: REPLIES.get(situation, Reply())
            url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
            yield make(url if situation == "down" else receiver.url, situation), receiver

    return destination


def http(_folder):
    return over_http(lambda url, situation: bundled("http", f'url = "{url}"', seconds(situation)))


def smtp(_folder):
    def destination(situation):
        taken = []

        class Handler:
            async def handle_DATA(self, server, _session, envelope):
                if situation == "refuse":
                    return "554 No"
                taken.append(envelope.content)
                if situation == "drop":
                    server.transport.close()
                if situation == "hang":
                    await asyncio.Event().wait()
                return "250 OK"

        with socket.socket() as port:
            port.bind(("127.0.0.1", 0))
            host, number = port.getsockname()
            options = f'host = "{host}", port = {number}, tls = "none", sender = "a@example.com"'
            policy = bundled("smtp", options, seconds(situation))
            if situation == "down":
                yield policy, lambda: taken
                return
        server = Controller(Handler(), host, number, server_hostname="mail", ready_timeout=30)
        server.start()
        try:
            yield policy, lambda: taken
        finally:
            server.stop()

    return destination


def command(folder):
    def destination(situation):
        log = folder / situation
        log.touch()
        act = 'cat >>"$0"'
        scripts = {"accept": act, "drop": f"{act}; exit 1", "hang": f"{act}; sleep 60"}
        argv = ["sh", "-c", scripts.get(situation, "exit 65"), str(log)]
        argv = [str(folder / "missing")] if situation == "down" else argv
        options = f"argv = {json.dumps(argv)}, refused_codes = [65]"
        yield bundled("command", options, seconds(situation)), lambda: log.read_text().splitlines()

    return destination


def mock(_folder):
    def destination(situation):
        faults = {"drop": "error", "hang": "timeout", "refuse": "refused", "down": "not_sent"}
        adapter = MockAdapter(faults=[faults.get(situation)], verifiable=True)
        yield adapter, lambda: adapter.sent
        adapter.release()

    return destination


@pytest.mark.parametrize(
    "skip", [["hang"], pytest.param([], marks=pytest.mark.long)], ids=["quick", "whole"]
)
@pytest.mark.parametrize("ours", [http, smtp, command, mock])
def test_each_bundled_adapter_conforms(ours, skip, tmp_path):
    letter = request(target="ana@example.com", subject="Hi", text="Hello")
    states = check_adapter(ours(tmp_path), letter, skip=skip)
    assert states == {name: state for name, state in TRUTH.items() if name not in skip}


class Honest:
    def __init__(self, url, _situation):
        self.url = url

    def submit(self, request, attempt):
        try:
            status = post(self.url, request.id)
        except ConnectionRefusedError:
            raise NotSent from None
        if status != 200:
            raise Refused


class Retries(Honest):
    def submit(self, request, attempt):
        try:
            super().submit(request, attempt)
        except ConnectionError:
            super().submit(request, attempt)


class SaysNotSent(Honest):
    error = NotSent

    def submit(self, request, attempt):
        try:
            super().submit(request, attempt)
        except ConnectionError:
            raise self.error from None


class SaysRefused(SaysNotSent):
    error = Refused


class AlwaysOk(Honest):
    def submit(self, request, attempt):
        with suppress(Exception):
            super().submit(request, attempt)


class DoesNothing(Honest):
    def submit(self, request, attempt):
        pass


class ObserveWrites(Honest):
    def observe(self, request):
        with suppress(OSError):
            post(self.url, "typing")
        return Observation(target=request.target)


class VerifyAgrees(Honest):
    def verify(self, action):
        return True


class VerifyWrites(Honest):
    def verify(self, action):
        post(self.url, action.id)


def test_an_honest_hand_written_adapter_conforms():
    assert check_adapter(over_http(Honest), request(), timeout=30, skip=["hang"])


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (Retries, "drop: one run had 2 effects"),
        (SaysNotSent, "drop: submit raised NotSent after sending"),
        (SaysRefused, "drop: submit raised Refused"),
        (AlwaysOk, "refuse: submit returned ok.*\n- down: submit returned ok"),
        (DoesNothing, "accept: 0 arrived where 1 should"),
        (ObserveWrites, "accept: observe or targets had an effect"),
        (VerifyAgrees, "accept: verify found an effect"),
        (VerifyWrites, "accept: verify had an effect"),
    ],
)
def test_a_bad_adapter_fails_for_its_own_fault(bad, fault):
    with pytest.raises(AssertionError, match=fault):
        check_adapter(over_http(bad), request(), timeout=30, skip=["hang"])


@pytest.mark.long
def test_an_adapter_that_takes_its_own_timeout_for_not_sent_fails():
    import httpx

    class Impatient(Honest):
        def submit(self, request, attempt):
            try:
                httpx.post(self.url, timeout=attempt.seconds_left / 2)
            except httpx.TimeoutException:
                raise NotSent from None

    with pytest.raises(AssertionError, match="hang: submit raised NotSent after sending"):
        check_adapter(over_http(Impatient), request(), skip=["drop", "refuse", "down"])


@pytest.mark.parametrize(
    ("patience_s", "fault"),
    [
        pytest.param(30, "one run had 2 effects", marks=pytest.mark.long),
        (0, "submit was still running"),
    ],
)
def test_a_retry_that_waits_until_after_the_deadline_fails(patience_s, fault, monkeypatch):
    monkeypatch.setattr(conformance, "_PATIENCE_S", patience_s, raising=False)
    over = threading.Event()

    class BacksOff(Honest):
        def submit(self, request, attempt):
            try:
                super().submit(request, attempt)
            except ConnectionError:
                if not over.wait(attempt.seconds_left + (1 if patience_s else 60)):
                    super().submit(request, attempt)

    try:
        with pytest.raises(AssertionError, match=f"drop: {fault}"):
            check_adapter(
                over_http(BacksOff), request(), timeout=1, skip=["hang", "refuse", "down"]
            )
    finally:
        over.set()


def test_a_wrong_call_is_refused_by_name():
    with pytest.raises(ValueError, match="skip is a list"):
        check_adapter(over_http(Honest), request(), skip=["accept"])
    with pytest.raises(ValueError, match="must be live, and name an adapter"):
        check_adapter(over_http(lambda *_: Policy.parse(policy_text())), request())


@pytest.mark.long
def test_the_browser_adapter_conforms(program):
    program("chromium")

    def fill(page, _request, _attempt):
        page.click("text=Next")
        page.click("text=Submit")

    def destination(situation):
        with Receiver() as site:
            serve(site, **({"apply": REPLIES[situation]} if situation in REPLIES else {}))
            form = BrowserForm(Policy.parse(form_policy(site, 'timeout = "30s"')), "apply", fill)
            if situation == "down":
                site.close()
            yield form, lambda: [path for path in posts(site) if path == "/apply"]

    states = check_adapter(destination, request(target="north", operation="apply"))
    assert states == TRUTH


def test_a_form_whose_policy_is_not_live_is_refused(actlatch_receiver):
    policy = Policy.parse(form_policy(actlatch_receiver).replace('"live"', '"mock"'))

    def destination(_situation):
        yield BrowserForm(policy, "apply", lambda page, request, attempt: None), actlatch_receiver

    with pytest.raises(ValueError, match="must be live"):
        check_adapter(destination, request(target="north", operation="apply"))


class Keyed:
    """Sends what `key_of(attempt)` gives as its idempotency key."""

    def __init__(self, url, key_of):
        self.url, self.key_of = url, key_of

    def submit(self, _request, attempt):
        key = self.key_of(attempt)
        outgoing = urllib.request.Request(self.url, b"", {"Idempotency-Key": key} if key else {})
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(outgoing).close()


def check_repeats(make, server):
    def destination(_situation):
        effects = {}

        def respond(got):
            key = got.headers.get("idempotency-key") if server != "forgetful" else None
            is_repeat = key in effects
            effects.setdefault(key or len(effects), got)
            return Reply(409 if is_repeat and server == "conflict" else 200)

        with Receiver() as receiver:
            receiver.respond = respond
            yield make(receiver.url), receiver if server == "receiver" else effects.values

    skip = ["drop", "hang", "refuse", "down"]
    return check_adapter(destination, request(), timeout=30, skip=skip, idempotent=True)


def bundled_http(url):
    return bundled("http", f'url = "{url}"', 30)


@pytest.mark.parametrize("server", ["drops repeats", "receiver"])
@pytest.mark.parametrize("make", [bundled_http, lambda url: Keyed(url, lambda one: one.key)])
def test_an_adapter_that_passes_the_key_on_passes_as_idempotent(make, server):
    assert check_repeats(make, server) == {"accept": "confirmed"}


@pytest.mark.parametrize("server", ["drops repeats", "receiver"])
@pytest.mark.parametrize("key_of", [lambda _: None, lambda _: uuid.uuid4().hex, lambda _: "fixed"])
def test_a_missing_changing_or_fixed_key_fails_as_idempotent(key_of, server):
    with pytest.raises(AssertionError, match=r"second effect|taken for a repeat|did not carry"):
        check_repeats(lambda url: Keyed(url, key_of), server)


@pytest.mark.parametrize(
    ("server", "fault"), [("forgetful", "second effect"), ("conflict", "repeat ended unknown")]
)
def test_a_destination_that_does_not_absorb_a_repeat_fails_as_idempotent(server, fault):
    with pytest.raises(AssertionError, match=fault):
        check_repeats(bundled_http, server)
