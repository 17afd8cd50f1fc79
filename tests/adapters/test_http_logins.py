"""Basic login, OAuth 2 client credentials and client certificates."""

import itertools
import logging
import os
import ssl
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem

from actlatch import NotSent, PolicyError
from actlatch.adapters.http import oauth as token_cache
from actlatch.adapters.http.adapter import HttpAdapter
from actlatch.adapters.http.request import build_token_request
from actlatch.model.adapter import Attempt
from actlatch.policy.options import read_options
from actlatch.testing import Receiver, Reply, check_adapter
from support import http_policy
from support.http_policy import brief, policy, request

stack, receiver, engine = http_policy.stack, http_policy.receiver, http_policy.engine


@pytest.fixture
def issuer(stack, monkeypatch):
    """Gives out the tokens MARKER-1, MARKER-2 and so on."""
    monkeypatch.setenv("SECRET", "MARKER s:/+\n")
    numbers = itertools.count(1)
    made = stack.enter_context(Receiver())
    made.respond = lambda _: token(f"MARKER-{next(numbers)}")
    return made


def token(value, **more):
    return Reply(json={"access_token": value, "token_type": "Bearer", "expires_in": 3600} | more)


def oauth(issuer, more=""):
    return (
        f'[operations.send.options.oauth]\ntoken_url = "{issuer.url}/token"\n'
        f'client_id = "app"\nclient_secret = "${{SECRET}}"\n{more}\n'
    )


def logins(receiver):
    return [got.headers.get("authorization") for got in receiver.requests]


def basic(got):
    return b64decode(got.headers["authorization"].removeprefix("Basic ")).decode()


def test_a_basic_login_arrives_as_it_is_written(engine, receiver, monkeypatch):
    live = engine(receiver.url, 'username = "${LOGIN}"\npassword = "${PASSWORD}"')
    monkeypatch.setenv("PASSWORD", " p%40:/é\n")
    monkeypatch.setenv("LOGIN", "a:b")
    assert brief(live.run(request())) == ("released", "bad_username")
    monkeypatch.setenv("LOGIN", "ann\udcff")
    assert brief(live.run(request())) == ("released", "variable_not_utf8")
    monkeypatch.setenv("LOGIN", "ann@example.com")
    assert live.run(request()).state == "confirmed"
    assert list(map(basic, receiver.requests)) == ["ann@example.com: p%40:/é"]


@pytest.mark.parametrize("login", ["basic", "oauth"])
@pytest.mark.parametrize("same_server", [True, False])
def test_a_question_has_the_login_only_on_the_same_server(
    engine, receiver, issuer, stack, login, same_server
):
    asked = receiver if same_server else stack.enter_context(Receiver())
    verify = f'verify = {{ url = "{asked.url}/q", found_if.ref = "{{id}}" }}\n'
    live = engine(receiver.url, verify + (oauth(issuer) if login == "oauth" else 'username = "a"'))
    receiver.script(Reply.drop())
    asked.respond = lambda _: Reply(json={"ref": "a"})
    live.run(request())
    assert live.verify("a").state == "confirmed"
    assert logins(receiver)[0] is not None
    assert logins(asked)[-1] == (logins(receiver)[0] if same_server else None)


def test_threads_share_one_token_that_is_never_stored_or_logged(
    engine, receiver, issuer, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG)
    options = 'error_fields = ["why"]\n' + oauth(issuer, 'scope = "a b"\nparams.audience = "pay"')
    assert engine(receiver.url, options, mode="dry-run").run(request()).state == "previewed"
    assert engine(receiver.url, options, mode="mock").run(request()).state == "confirmed"
    assert issuer.requests == []
    live = engine(receiver.url, options)
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda n: live.run(request(str(n), f"t{n}")), range(8)))
    assert {outcome.state for outcome in outcomes} == {"confirmed"}
    assert logins(receiver) == ["Bearer MARKER-1"] * 8
    [asked] = issuer.requests
    assert basic(asked) == "app:MARKER+s%3A%2F%2B"
    assert asked.body == b"grant_type=client_credentials&scope=a+b&audience=pay"
    receiver.script(Reply(400, json={"why": "not MARKER-1"}))
    assert live.run(request()).code == "http_400: why=not ***"
    assert "MARKER" not in caplog.text
    assert b"MARKER" not in b"".join(file.read_bytes() for file in tmp_path.glob("s.db*"))


def test_the_secret_can_go_in_the_body(engine, receiver, issuer):
    assert (
        engine(receiver.url, oauth(issuer, 'client_auth = "body"')).run(request()).state
        == "confirmed"
    )
    assert logins(issuer) == [None]
    sent = dict(parse_qsl(issuer.requests[0].body.decode()))
    assert (sent["client_id"], sent["client_secret"]) == ("app", "MARKER s:/+")


def test_a_token_is_renewed_after_a_401_and_for_a_new_secret(engine, receiver, issuer, monkeypatch):
    live = engine(receiver.url, oauth(issuer))
    ids = map(str, itertools.count())

    def token_used():
        assert live.run(request(next(ids))).state == "confirmed"
        return logins(receiver)[-1].removeprefix("Bearer MARKER-")

    assert [token_used(), token_used()] == ["1", "1"]
    receiver.script(Reply(401))
    assert brief(live.run(request("rejected"))) == ("released", "http_401")
    assert len(receiver.requests) == 3
    assert [token_used(), token_used()] == ["2", "2"]
    monkeypatch.setenv("SECRET", "another")
    assert token_used() == "3"


def test_a_token_is_given_up_a_minute_before_its_end(issuer, monkeypatch):
    clock = SimpleNamespace(now=time.monotonic())
    monkeypatch.setattr(token_cache, "time", SimpleNamespace(monotonic=lambda: clock.now))
    options = read_options(policy(issuer.url, oauth(issuer)).operations["send"])
    asking = build_token_request(options, options.oauth, False, Path())
    cache, tokens = token_cache.TokenCache(30), []
    for seconds in (0, 3539, 2):
        clock.now += seconds
        tokens.append(cache.get(asking, clock.now + 120, bool))
    cache.forget("MARKER-1")
    tokens.append(cache.get(asking, clock.now + 120, bool))
    assert tokens == ["MARKER-1", "MARKER-1", "MARKER-2", "MARKER-2"]


def test_any_failure_to_get_a_token_releases_the_action(engine, receiver, issuer):
    live = engine(receiver.url, oauth(issuer))
    for reply, why in [
        (Reply(401, json={"error": "invalid_client", "error_description": "x"}), "invalid_client"),
        (Reply(400, json={"error": "MARKER"}), "http_400"),
        (Reply(500), "http_500"),
        (Reply(302, headers={"Location": receiver.url}), "http_302"),
        (Reply.drop(), "reply_lost"),
        (Reply(body=b"<html>"), "no_bearer_token"),
        (token("a\r\nX: 1"), "no_bearer_token"),
        (token("a", token_type="DPoP"), "no_bearer_token"),
        (Reply(429, headers={"Retry-After": "0"}), "http_429"),
    ]:
        issuer.script(reply)
        assert brief(live.run(request())) == ("released", f"token_failed:{why}")
    assert receiver.requests == []
    issuer.script(token("t", expires_in="soon"))
    assert live.run(request()).state == "confirmed"
    assert logins(receiver) == ["Bearer t"]


def test_a_silent_token_server_is_given_up_as_not_sent(receiver, issuer):
    issuer.script(Reply.hang())
    adapter = HttpAdapter(policy(receiver.url, oauth(issuer)).operations["send"])
    with pytest.raises(NotSent, match="token_failed:"):
        adapter.submit(request(), Attempt("key", time.monotonic() + 0.4, print))
    assert receiver.requests == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_a_token_is_fetched_gets_its_own(receiver, issuer, stack):
    adapter = HttpAdapter(policy(receiver.url, oauth(issuer)).operations["send"])
    stack.callback(adapter.close)
    issuer.script(Reply.hang())
    with ThreadPoolExecutor(1) as pool:
        pool.submit(adapter.submit, request(), Attempt("key", time.monotonic() + 120, print))
        issuer.wait_for(1)
        if (child := os.fork()) == 0:
            try:
                adapter.submit(request(), Attempt("key", time.monotonic() + 40, print))
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        issuer.release()
    assert logins(receiver) == ["Bearer MARKER-1"]


def test_a_client_certificate_is_shown_and_a_renewed_one_is_taken_up(engine, stack, tmp_path):
    server = stack.enter_context(Receiver(tls=True))
    ours, cert = trustme.CA(), tmp_path / "client.pem"
    ours.configure_trust(server._tls)
    server._tls.verify_mode = ssl.CERT_REQUIRED
    # Before TLS 1.3, a server judges the certificate before the request is written.
    server._tls.maximum_version = ssl.TLSVersion.TLSv1_2
    trust = f'ca_file = "{server.ca_file}"\n'
    assert brief(engine(server.url, trust).run(request())) == ("released", "tls_failed")
    live = engine(server.url, f'{trust}client_cert = "{cert}"')
    assert brief(live.run(request())) == ("released", "bad_client_cert")
    trustme.CA().issue_cert("app.example").private_key_and_cert_chain_pem.write_to_path(cert)
    os.utime(cert, (1, 1))
    assert brief(live.run(request())) == ("released", "tls_failed")
    assert server.requests == []
    ours.issue_cert("app.example").private_key_and_cert_chain_pem.write_to_path(cert)
    os.utime(cert, (1, 1))
    assert live.run(request()).state == "confirmed"
    # The context without a certificate is another one.
    assert brief(engine(server.url, trust).run(request("b"))) == ("released", "tls_failed")
    assert len(server.requests) == 1


def test_an_unknown_goes_again_only_with_the_certificate_that_it_went_with(engine, stack, tmp_path):
    server = stack.enter_context(Receiver(tls=True))
    ours, cert = trustme.CA(), tmp_path / "client.pem"
    ours.configure_trust(server._tls)
    server._tls.verify_mode = ssl.CERT_REQUIRED
    first, second = (ours.issue_cert(name) for name in ("a.example", "b.example"))
    first.private_key_and_cert_chain_pem.write_to_path(cert)
    options = f'ca_file = "{server.ca_file}"\nclient_cert = "{cert}"'
    live = engine(server.url, options, 'idempotent_for = "1h"')
    server.script(Reply.drop())
    assert live.run(request()).state == "unknown"
    second.private_key_and_cert_chain_pem.write_to_path(cert)
    assert (live.run(request()).state, len(server.requests)) == ("unknown", 1)
    first.private_key_and_cert_chain_pem.write_to_path(cert)
    assert (live.run(request()).state, len(server.requests)) == ("confirmed", 2)


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("{}/?api_key=MARKER", ""),
        ("{}", 'template = { text = "{payload.text}", auth = { value = "MARKER" } }'),
        ("{}", 'username = "MARKER"'),
        ("{}", 'username = "bot"\npassword = "MARKER"'),
    ],
)
def test_a_credential_that_the_policy_spells_out_is_hidden_in_an_error(
    engine, receiver, url, options
):
    receiver.script(Reply(400, json={"why": "MARKER is wrong"}))
    live = engine(url.format(receiver.url), f'error_fields = ["why"]\n{options}')
    assert live.run(request()).code == "http_400: why=*** is wrong"


def test_an_encrypted_key_needs_its_password_and_never_prompts(engine, stack, tmp_path):
    server = stack.enter_context(Receiver(tls=True))
    ours = trustme.CA()
    ours.configure_trust(server._tls)
    server._tls.verify_mode = ssl.CERT_REQUIRED
    issued = ours.issue_cert("app.example")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "c.pem")
    key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
    locked = pem.BestAvailableEncryption(b"pw")
    (tmp_path / "k.pem").write_bytes(
        key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, locked)
    )
    files = f'ca_file = "{server.ca_file}"\nclient_cert = "{tmp_path}/c.pem"\n'
    files += f'client_key = "{tmp_path}/k.pem"\n'
    assert brief(engine(server.url, files).run(request())) == ("released", "bad_client_cert")
    assert (
        engine(server.url, files + 'client_key_password = "pw"').run(request()).state == "confirmed"
    )
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ('password = "MARKER"', "password needs username"),
        ('username = "a:MARKER"', "username must have no colon"),
        ('username = "${MARKER"', "username has a"),
        ('username = "a"\nheaders.authorization = "MARKER"', "username and headers.Authorization"),
        ('client_key = "MARKER"', "client_key needs client_cert"),
        ('oauth = { token_url = "https://a.example", client_id = "a" }', "oauth.client_secret is"),
        (
            'oauth = { token_url = "http://a.example", client_id = "a", client_secret = "MARKER" }',
            "oauth.token_url must start with https",
        ),
        (
            'oauth = { token_url = "https://a.example/{target}", client_id = "MARKER" }',
            "oauth.token_url has a placeholder",
        ),
    ],
)
def test_a_bad_login_stops_the_policy_by_key_and_not_by_value(options, complaint):
    with pytest.raises(PolicyError, match=rf"^operations\.send\.options\.{complaint}") as caught:
        policy("https://example.com/", options)
    assert "MARKER" not in str(caught.value)


@pytest.mark.long
def test_the_adapter_conforms_with_a_token_and_a_template(issuer):
    replies = {"drop": Reply.drop(), "hang": Reply.hang(), "refuse": Reply(422)}

    def destination(situation):
        with Receiver() as receiver:
            receiver.respond = lambda _: replies.get(situation, Reply())
            if situation == "down":
                receiver.close()
            options = 'key_header = ""\ntemplate.a = ["{key}", "{payload.text}"]\n' + oauth(issuer)
            timeout = 'timeout = "4s"' if situation == "hang" else ""
            yield policy(receiver.url + "/{target}", options, timeout), receiver

    states = check_adapter(destination, request(), idempotent=True)
    assert list(states.values()) == ["confirmed", "unknown", "unknown", "failed", "released"]
