"""The policies of `actlatch init --service`, each against a stand-in on loopback."""

import re
import subprocess
import sys
from base64 import b64encode
from contextlib import ExitStack
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest

from actlatch import Engine, Policy, Request
from actlatch.cli.init import _service_names
from actlatch.testing import Receiver, Reply
from support import recipes
from support.cli import invoke

TEXT = "Build 42 is live: search & filters"
SOON = {"Retry-After": "3600"}
NO_QUOTA = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "4102444800"}
# For each service: its reply to a good request, and what the sample's last row must look like.
GOOD = {
    "slack": (
        Reply(json={"ok": True, "channel": "C0123456789", "ts": "1.2"}),
        "/api/chat.postMessage",
        "Bearer sk_SLACK_BOT_TOKEN",
        {"channel": "C0123456789", "text": TEXT.replace("&", "&amp;")},
    ),
    "discord": (
        Reply(json={"id": "9", "channel_id": "123456789012345678"}),
        "/api/v10/channels/123456789012345678/messages",
        "Bot sk_DISCORD_BOT_TOKEN",
        {"content": TEXT, "allowed_mentions": {"parse": []}},
    ),
    "telegram": (
        Reply(json={"ok": True, "result": {"message_id": 9}}),
        "/botsk_TELEGRAM_BOT_TOKEN/sendMessage",
        None,
        {"chat_id": "123456789", "text": TEXT},
    ),
    "twilio": (
        Reply(201, json={"sid": "SM9", "status": "queued", "error_code": None}),
        "/2010-04-01/Accounts/sk_TWILIO_ACCOUNT_SID/Messages.json",
        "Basic " + b64encode(b"sk_TWILIO_ACCOUNT_SID:sk_TWILIO_AUTH_TOKEN").decode(),
        {
            "To": "+12025550102",
            "From": "sk_TWILIO_FROM",
            "Body": "Order 1042 is ready: fish & chips",
        },
    ),
    "stripe": (
        Reply(json={"id": "re_9", "status": "succeeded"}),
        "/v1/refunds",
        "Bearer sk_STRIPE_API_KEY",
        {"payment_intent": "pi_example1042", "amount": "499", "metadata[actlatch_key]": "KEY"},
    ),
    "sendgrid": (
        Reply(202),
        "/v3/mail/send",
        "Bearer sk_SENDGRID_API_KEY",
        {
            "personalizations": [
                {"to": [{"email": "bo@example.com"}], "custom_args": {"actlatch_key": "KEY"}}
            ],
            "from": {"email": "sk_SENDGRID_FROM"},
            "subject": "Order 1042 is on its way",
            "content": [{"type": "text/plain", "value": "It left today: nuts & bolts."}],
        },
    ),
    "github": (
        Reply(201, json={"number": 9}),
        "/repos/your-org/api/issues",
        "Bearer sk_GITHUB_TOKEN",
        {"title": "Tidy search & filters", "labels": []},
    ),
}
# Each reply, with the state that it must give. "later" is released with a time to come back.
BAD = {
    "slack": [
        (Reply(429, json={"ok": False, "error": "ratelimited"}, headers=SOON), "later"),
        (Reply(json={"ok": False, "error": "ratelimited"}), "released"),
        (Reply(json={"ok": False, "error": "invalid_auth"}), "released"),
        (Reply(json={"ok": False, "error": "channel_not_found"}), "failed"),
        (Reply(json={"ok": False, "error": "internal_error"}), "unknown"),
        (Reply(json={"ok": False, "error": "a_new_one"}), "unknown"),
    ],
    "discord": [
        (Reply(429, json={"retry_after": 3600, "global": False}, headers=SOON), "later"),
        (Reply(403, json={"code": 50013, "message": "Missing Permissions"}), "released"),
        (Reply(404, json={"code": 10003, "message": "Unknown Channel"}), "failed"),
        (Reply(403, body=b"<html>"), "unknown"),
    ],
    "telegram": [
        (Reply(429, json={"ok": False, "error_code": 429}, headers=SOON), "later"),
        (Reply(403, json={"ok": False, "error_code": 403}), "released"),
        (Reply(404, json={"ok": False, "error_code": 404}), "released"),
        (Reply(400, json={"ok": False, "error_code": 400}), "failed"),
        (Reply(json={"ok": False}), "unknown"),
    ],
    "twilio": [
        (Reply(429, json={"code": 20429, "status": 429}), "released"),
        (Reply(400, json={"code": 21211, "status": 400}), "failed"),
        (Reply(201, json={"sid": "SM9", "status": "failed"}), "failed"),
    ],
    "stripe": [
        (Reply(429, json={"error": {"code": "rate_limit"}}), "released"),
        (Reply(400, json={"error": {"code": "rate_limit"}}), "released"),
        (Reply(400, json={"error": {"code": "charge_already_refunded"}}), "failed"),
        (Reply(json={"id": "re_9", "status": "failed"}), "failed"),
        (Reply(400, json={"error": {"type": "idempotency_error"}}), "unknown"),
    ],
    "sendgrid": [
        (Reply(429, json={"errors": [{"field": None}]}, headers=NO_QUOTA), "later"),
        (Reply(403, json={"errors": [{"field": "from"}]}), "released"),
        (Reply(400, json={"errors": [{"field": "subject"}]}), "failed"),
        (Reply(200), "unknown"),
    ],
    "github": [
        (Reply(403, json={"message": "API rate limit exceeded"}, headers=NO_QUOTA), "later"),
        (Reply(403, json={"message": "Resource not accessible by integration"}), "released"),
        (Reply(410, json={"message": "Issues are disabled"}), "failed"),
        (Reply(403, json={"message": "Something else"}), "unknown"),
    ],
}
# The package's own command listens on every address, and saves to a fixed path in /tmp.
LOCALSTRIPE = """
import socket
from aiohttp import web
from localstripe import resources, server
resources.Store.dump_to_disk = lambda self: None
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
web.run_app(server.app, sock=listener, print=None)
"""


@pytest.fixture
def live(tmp_path, monkeypatch):
    """Writes a service's files, and makes the policy live toward `url` in place of the service."""

    def make(service, url, **keys):
        assert invoke(tmp_path, "init", "--service", service).code == 0
        path = tmp_path / "actlatch.toml"
        text = path.read_text().replace('mode = "dry-run"', 'mode = "live"')
        text = re.sub(r'(?m)^url = "https://[^/]+', f'url = "{url}', text)
        for key, value in keys.items():
            text = re.sub(rf"(?m)^{key} = .*", value, text)
        for name in re.findall(r"\$\{(\w+)\}", text):
            monkeypatch.setenv(name, f"sk_{name}")
        path.write_text(text)
        policy = Policy.load(path)
        [operation] = policy.operations.values()
        tables = [operation.options, operation.options.get("verify", operation.options)]
        assert {urlsplit(table["url"]).hostname for table in tables} == {"127.0.0.1"}
        return policy

    return make


def test_every_service_is_tested():
    assert sorted(GOOD) == sorted(BAD) == _service_names()


@pytest.mark.parametrize("service", GOOD)
def test_a_service_starts_as_a_dry_run_and_then_sends_its_sample_once(service, live, tmp_path):
    reply, path, login, body = GOOD[service]
    invoke(tmp_path / "..", "init", "--service", service, "--policy", tmp_path / "dry/a.toml")
    assert Policy.load(tmp_path / "dry/a.toml").mode == "dry-run"
    with Receiver() as receiver:
        receiver.respond = lambda _: reply
        policy = live(service, receiver.url)
        assert "Warning" not in "".join(invoke(tmp_path, "check")[1:])
        assert invoke(tmp_path, "run", "sample.csv", "--mode", "dry-run").code == 0
        assert receiver.requests == []
        for _ in range(2):
            ran = invoke(tmp_path, "run", "sample.csv", "--concurrency", 1)
            assert ran.code == 0, ran
    _, got = receiver.requests
    with Engine(policy) as engine:
        last_id = (tmp_path / "sample.csv").read_text().splitlines()[-1].partition(",")[0]
        key = engine.show(last_id).key
    is_json = "json" in got.headers["content-type"]
    sent = got.json if is_json else dict(parse_qsl(got.body.decode()))
    assert (got.method, got.path, got.headers.get("authorization")) == ("POST", path, login)
    assert repr(sent) == repr(body).replace("'KEY'", repr(key))
    assert got.headers.get("idempotency-key") == (key if service == "stripe" else None)


@pytest.mark.parametrize("service", BAD)
def test_a_service_s_errors_give_their_states(service, live):
    payload = {"text": "a", "subject": "a", "title": "a", "cents": 1}
    with Receiver() as receiver:
        policy = live(service, receiver.url, tries="", targets='targets = ["*"]')
        [name] = policy.operations
        with Engine(policy) as engine:
            for number, (reply, expected) in enumerate([*BAD[service], (Reply(502), "unknown")]):
                receiver.script(reply)
                target = f"{'a/' * (service == 'github')}{number}"
                outcome = engine.run(Request(str(number), name, target, payload))
                assert ("later" if outcome.retry_at else outcome.state) == expected, reply
    assert [got.method for got in receiver.requests].count("POST") == len(BAD[service]) + 1


def test_stripe_s_lost_reply_is_sent_again_under_the_same_key(live):
    with Receiver() as receiver:
        receiver.script(Reply.drop())
        receiver.respond = lambda got: GOOD["stripe"][0] if got.body else Reply(json={"data": []})
        policy = live("stripe", receiver.url, tries='tries = 2\nbackoff = "1ms"')
        with Engine(policy) as engine:
            assert engine.run(Request("a", "refund", "pi_1", {"cents": 5})).state == "confirmed"
    first, second = (got for got in receiver.requests if got.method == "POST")
    assert first == second
    assert first.headers["idempotency-key"]


def test_a_service_never_passes_for_written_when_a_policy_exists(tmp_path):
    invoke(tmp_path, "init")
    before = (tmp_path / "actlatch.toml").read_text()
    refused = invoke(tmp_path, "init", "--service", "slack")
    assert (refused.code, "--policy slack.toml" in refused.err) == (2, True)
    assert (tmp_path / "actlatch.toml").read_text() == before
    assert (
        "slack.csv" in invoke(tmp_path, "init", "--service", "Slack", "--policy", "slack.toml").out
    )
    assert invoke(tmp_path, "run", "slack.csv", "--policy", "slack.toml").code == 0
    assert "telegram" in invoke(tmp_path, "init", "--service", "teams").err


@pytest.mark.long
def test_stripe_s_policy_refunds_once_on_localstripe_and_finds_a_lost_reply(live, tmp_path):
    recipes.require("localstripe")
    with ExitStack() as stack:
        command = [sys.executable, "-c", recipes.ON_LOOPBACK + LOCALSTRIPE]
        server = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path)
        )
        stack.callback(server.kill)
        url = f"http://127.0.0.1:{int(server.stdout.readline())}"
        stripe = stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))
        login = {"Authorization": "Bearer sk_test_1"}
        paying = {"amount": 2000, "currency": "usd", "payment_method": "pm_card_visa"}
        paid, lost = (
            stripe.post(
                "/v1/payment_intents", data=paying | {"confirm": True}, headers=login
            ).json()["id"]
            for _ in range(2)
        )

        def relay(got):
            headers = {name: value for name, value in got.headers.items() if name != "host"}
            answer = stripe.request(got.method, got.path, content=got.body, headers=headers)
            is_lost = lost.encode() in got.body
            return Reply.drop() if is_lost else Reply(answer.status_code, json=answer.json())

        proxy = stack.enter_context(Receiver())
        proxy.respond = relay
        # localstripe ignores Idempotency-Key, so it cannot stand in for sending again.
        engine = stack.enter_context(Engine(live("stripe", proxy.url, idempotent_for="", tries="")))
        for _ in range(2):
            refund = engine.run(Request("a", "refund", paid, {"cents": "1250"})).unwrap()
            engine.run(Request("b", "refund", lost, {"cents": 499}))
        assert (engine.show("b").state, engine.show("b").reason) == ("confirmed", "verified")
        missing = engine.run(Request("c", "refund", "pi_none", {"cents": 1}))
        assert (missing.state, missing.code) == (
            "failed",
            "http_404: error.type=invalid_request_error",
        )
        refunds = stripe.get("/v1/refunds", headers=login).json()["data"]
        assert sorted((r["amount"], r["metadata"]["actlatch_key"]) for r in refunds) == [
            (499, engine.show("b").key),
            (1250, engine.show("a").key),
        ]
        assert refund["id"] in [r["id"] for r in refunds]
