import gzip
import logging
import os
import random
import re
import select
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback
import tracemalloc
import zlib
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qsl

import httpx
import pytest
import trustme

from actlatch import Engine, Policy
from actlatch.adapters.http.adapter import HttpAdapter
from actlatch.adapters.http.reply import MAX_REPLY_BYTES
from actlatch.model.adapter import Attempt
from actlatch.model.errors import AdapterSignal, InDoubt, NotSent, PolicyError, Refused
from actlatch.testing.receiver import Receiver, Reply
from support import http_policy
from support.http_policy import brief, policy, request

stack, receiver, engine = http_policy.stack, http_policy.receiver, http_policy.engine

pytestmark = pytest.mark.usefixtures("no_collector")

MATCHERS = """
confirm_if = { ok = true }
not_sent_if = { error.code = "busy" }
refused_if = { ok = false }
"""
BUSY = {"code": "busy", "detail": 1}
LATIN_1 = '{"ok":false,"error":"ungültig"}'.encode("latin-1")
GZIP = {"Content-Encoding": "gzip"}
CUT_SHORT = Reply(body=b'{"ok": tr', headers={"Content-Length": "99"})


def attempt(seconds=30):
    return Attempt("key", time.monotonic() + seconds, lambda _mark: None)


@pytest.fixture
def adapter(stack):
    def make(*args, **kwargs):
        made = HttpAdapter(policy(*args, **kwargs).operations["send"])
        return stack.enter_context(closing(made))

    return make


@pytest.fixture
def port(stack):
    """A socket of our own that does not listen until a test says so."""
    bound = stack.enter_context(socket.socket())
    bound.bind(("127.0.0.1", 0))
    bound.settimeout(30)
    return bound


def url_of(bound, scheme="http"):
    return f"{scheme}://127.0.0.1:{bound.getsockname()[1]}"


def read_request(connection):
    data = bytearray()
    while not data.endswith(b'"text":"hi"}'):
        piece = connection.recv(65536)
        assert piece
        data += piece
    return data


def server_context(ca_file):
    ca, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(ca_file)
    return context


def empty_reply(status):
    return b"HTTP/1.1 %d Any\r\nContent-Length: 0\r\n\r\n" % status


# What is sent


def test_a_request_arrives_once_as_configured_and_leaves_a_receipt(engine, receiver, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0ken\n")
    receiver.script(Reply(201, json={"id": 7, "meta": {"ts": "1.2"}, "private": "x"}))
    live = engine(
        receiver.url + "/rooms/{target}/messages?v=2",
        'method = "PUT"\nheaders = { Authorization = "Bearer ${TOKEN}" }\n'
        'result_fields = ["id", "meta.ts", "absent"]',
    )
    sent = request(target="#é ?${TOKEN}", payload={"text": "ü ${TOKEN} {target}"})
    assert live.run(sent).unwrap() == {"http_status": 201, "id": 7, "meta.ts": "1.2"}
    assert live.run(sent).replayed
    [got] = receiver.requests
    assert (got.method, got.path) == ("PUT", "/rooms/%23%C3%A9%20%3F%24%7BTOKEN%7D/messages?v=2")
    assert got.json == sent.payload
    assert got.headers["authorization"] == "Bearer t0ken"
    assert got.headers["content-type"] == "application/json"
    assert got.headers["idempotency-key"] == live.show("a").key


def test_a_header_of_the_policy_replaces_a_default_in_any_case(adapter, port):
    http = adapter(url_of(port), 'headers = { HOST = "example.com", user-agent = "mine" }')
    port.listen()
    with ThreadPoolExecutor() as pool:
        pool.submit(http.submit, request(), attempt())
        with port.accept()[0] as connection:
            head = read_request(connection).decode().lower().split("\r\n")[1:-2]
    assert sorted(head) == [
        "accept-encoding: gzip",
        "accept: */*",
        "content-length: 13",
        "content-type: application/json",
        "host: example.com",
        "idempotency-key: key",
        "user-agent: mine",
    ]


def test_a_form_encoded_body_carries_the_target_and_flat_values(engine, receiver):
    live = engine(receiver.url.replace("//", "//me:p%40ss@"), 'body = "form"\ntarget_field = "to"')
    payload = {"text": "a&to=b", "n": [1, 2.5], "on": True, "off": None, "total": "1"}
    assert live.run(request(target="a/b", payload=payload)).state == "confirmed"
    [got] = receiver.requests
    assert got.body == b"text=a%26to%3Db&n=1&n=2.5&on=true&off=&total=1&to=a%2Fb"
    assert got.headers["authorization"] == "Basic bWU6cEBzcw=="


def test_input_that_could_redirect_the_request_is_invalid_in_every_mode(engine, receiver):
    targets = [".", "..", "a/b", "../admin", "a\\b", "%2e%2e", "a%252Fb", "..;x"]
    payloads = [{name: "ceo"} for name in ("to", "TO", " to", "to[]")]
    payloads += [{"a": {"b": 1}}, {"a": [[1]]}]
    bad = [request(target=t) for t in targets] + [request(payload=p) for p in payloads]
    for mode in ("dry-run", "live"):
        run = engine(
            receiver.url + "/{target}", 'body = "form"\ntarget_field = "to"', mode=mode
        ).run
        assert {run(one).reason for one in bad} == {"invalid_input"}
    assert receiver.requests == []
    assert run(request(target="v1..2", payload={"to": "v1..2"})).state == "confirmed"
    assert [got.path for got in receiver.requests] == ["/v1..2"]


def test_a_target_placed_by_a_variable_is_checked_too(engine, receiver, monkeypatch):
    monkeypatch.setenv("HOOK", receiver.url + "/rooms/{target}")
    live = engine("${HOOK}")
    assert brief(live.run(request(target=".."))) == ("released", "invalid_input")
    assert live.run(request("b")).state == "confirmed"
    assert [got.path for got in receiver.requests] == ["/rooms/room"]


@pytest.mark.parametrize("mark", ["/", "?", "#"])
def test_a_login_arrives_whole_and_cannot_change_the_host(
    engine, receiver, stack, monkeypatch, mark
):
    other = stack.enter_context(Receiver())
    user = f"ann@{other.url.removeprefix('http://')}{mark}token"
    monkeypatch.setenv("LOGIN", user)
    monkeypatch.setenv("TOKEN", "a/b%40[{target}]")
    with_login = receiver.url.replace("//", "//${LOGIN}:${TOKEN}@")
    assert engine(with_login + "/x").run(request("a")).state == "confirmed"
    assert engine(other.url, f'proxy = "{with_login}"').run(request("b")).state == "confirmed"
    assert other.requests == []
    direct, proxied = receiver.requests
    for value in (direct.headers["authorization"], proxied.headers["proxy-authorization"]):
        assert b64decode(value.removeprefix("Basic ")).decode() == f"{user}:a/b@[{{target}}]"


@pytest.mark.parametrize(
    ("template", "good", "bad"),
    [
        ("http://${V}.0.0.1:OURS/", "127", "127.0.0.1:OTHER/"),
        ("http://${V}:OURS/", "127.0.0.1", "127.0.0.1:OTHER#"),
        ("http://127.0.0.1:${V}/", "OURS", "1@127.0.0.1:OTHER"),
        ("${BASE}${V}", "/", "@127.0.0.1:OTHER/"),
        ("${V}", "http://a:b@127.0.0.1:OURS", "http://a@127.0.0.1:OTHER/t:b@127.0.0.1:OURS"),
    ],
)
@pytest.mark.parametrize("option", ["url", "proxy"])
def test_a_variable_cannot_move_a_url_off_its_host(
    engine, receiver, stack, monkeypatch, template, good, bad, option
):
    other = stack.enter_context(Receiver())
    ours, theirs = (one.url.rpartition(":")[2] for one in (receiver, other))
    template, good, bad = (
        text.replace("OURS", ours).replace("OTHER", theirs) for text in (template, good, bad)
    )
    monkeypatch.setenv("BASE", receiver.url)
    live = engine(template) if option == "url" else engine(receiver.url, f'proxy = "{template}"')
    monkeypatch.setenv("V", bad)
    assert brief(live.run(request())) == ("released", f"bad_{option}")
    monkeypatch.setenv("V", good)
    assert live.run(request()).state == "confirmed"
    assert (len(receiver.requests), other.requests) == (1, [])


def test_a_variable_may_fill_a_host_in_but_not_lengthen_a_whole_one(monkeypatch):
    from actlatch.policy.variables import expand_url

    for template, value in [
        ("https://example.com${V}", "/a@b"),
        ("https://example.com${V}/a", ":8443"),
        ("https://api${V}.example.com/", "-eu"),
        ("https://example.${V}/", "org"),
        ("https://${V}/a", "me:pw@example.com:8443/v1"),
        ("${V}:send", "https://example.com/messages"),
    ]:
        monkeypatch.setenv("V", value)
        assert expand_url(template) == template.replace("${V}", value)
    for template, value in [
        ("https://example.com${V}", ".example.net/"),
        ("https://${V}.example.com/", "example.net\\"),
    ]:
        monkeypatch.setenv("V", value)
        with pytest.raises(ValueError, match="would change"):
            expand_url(template)


def test_a_dotted_target_field_is_a_path_only_where_a_json_payload_has_its_start(engine, receiver):
    live = engine(receiver.url, 'target_field = "to.0.email"')
    cases = [
        ({"to": [{"name": "Ann"}], "n": 1}, {"to": [{"name": "Ann", "email": "room"}], "n": 1}),
        ({"to": []}, {"to": [{"email": "room"}]}),
        ({"to": {"0": {}}}, {"to": {"0": {"email": "room"}}}),
        ({"to": [{"email": "room"}]}, {"to": [{"email": "room"}]}),
        ({"n": 1}, {"n": 1, "to.0.email": "room"}),
    ]
    for n, (payload, _) in enumerate(cases):
        live.run(request(str(n), payload=payload)).unwrap()
    assert [got.json for got in receiver.requests] == [sent for _, sent in cases]
    form = engine(receiver.url, 'target_field = "user.email"\nbody = "form"')
    form.run(request(payload={"user": "ann"})).unwrap()
    assert receiver.requests[-1].body == b"user=ann&user.email=room"


@pytest.mark.parametrize("mode", ["dry-run", "live"])
def test_a_payload_cannot_name_a_recipient_along_the_path_of_target_field(engine, receiver, mode):
    run = engine(receiver.url, 'target_field = "to.0.email"', mode=mode).run
    for payload in [
        {"to": [{"email": "ceo"}]},
        {"to": [{"Email": "ceo"}]},
        {"to": [{}, {"email": "ceo"}]},
        {"to": [{}, "ceo"]},
        {"To": [{"email": "ceo"}]},
        {"to": [], "TO": [{"email": "ceo"}]},
        {"to": [], "to.0.email": "ceo"},
        {"to": "ceo"},
        {"to": {"email": "ceo"}},
        {"to": {"1": {"email": "ceo"}}},
    ]:
        assert run(request(payload=payload)).reason == "invalid_input"
    assert run(request(payload={"to": [{}]})).state in ("confirmed", "previewed")
    assert len(receiver.requests) == (mode == "live")


def test_key_in_a_header_is_filled_in_and_other_braces_are_left(engine, receiver, monkeypatch):
    monkeypatch.setenv("key", "{key}")
    headers = """headers = { Request-Id = "r-{key}", Arg = '{"a": {id}} ${key}' }"""
    live = engine(receiver.url, headers)
    for id in "ab":
        live.run(request(id))
        got = receiver.requests[-1].headers
        assert (got["request-id"], got["arg"]) == (f"r-{live.show(id).key}", '{"a": {id}} {key}')


def test_each_read_has_a_key_of_its_own_in_a_header(adapter, receiver):
    http = adapter(receiver.url, 'headers = { Request-Id = "{key}" }', 'kind = "read"')
    for _ in range(2):
        http.read(request())
    assert len({got.headers["request-id"] for got in receiver.requests}) == 2


def test_a_dry_run_works_while_the_urls_variable_is_unset(engine, monkeypatch):
    monkeypatch.delenv("HOOK", raising=False)
    assert engine("${HOOK}/{target}", mode="dry-run").run(request()).state == "previewed"


@pytest.mark.slow
def test_making_an_adapter_and_asking_for_targets_imports_no_http_library():
    code = """
import sys
from actlatch import Policy, Request
from actlatch.adapters.http.adapter import HttpAdapter
policy = Policy.parse('operations.a = { adapter = "http", options = { url = "${U}" } }')
print(HttpAdapter(policy.operations["a"]).targets(Request("1", "a", "t")))
print({"httpx", "httpcore"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['t']\nset()\n"


def test_no_cookie_passes_from_one_action_to_the_next(engine, receiver):
    receiver.script(Reply(headers={"Set-Cookie": "session=1; Path=/"}))
    live = engine(receiver.url)
    live.run(request("a"))
    live.run(request("b"))
    assert ["cookie" in got.headers for got in receiver.requests] == [False, False]


# What a reply means


@pytest.mark.parametrize(
    ("state", "statuses"),
    [
        ("confirmed", [200, 201, 202, 204, 299]),
        ("released", [401, 407, 429]),
        ("unknown", [207, 403, 406, 499]),
        ("unknown", [408, 409, 301, 302, 303, 304, 307, 308, 500, 502, 503, 504, 600]),
        ("failed", [400, 404, 410, 413, 422]),
    ],
)
def test_the_http_status_decides_the_state_and_only_a_released_id_is_sent_again(
    engine, receiver, state, statuses
):
    live = engine(receiver.url + "/{target}")
    for status in statuses:
        receiver.script(Reply(status, headers={"Location": receiver.url + "/elsewhere"}))
        one = request(str(status), str(status))
        assert brief(live.run(one)) == (state, None if state == "confirmed" else f"http_{status}")
        assert live.run(one).state == ("confirmed" if state == "released" else state)
    times = 2 if state == "released" else 1
    assert [got.path for got in receiver.requests] == [
        f"/{status}" for status in statuses for _ in range(times)
    ]
    assert len({got.headers["idempotency-key"] for got in receiver.requests}) == len(statuses)


def test_every_status_settles_only_what_it_proves(adapter, receiver):
    http, found = adapter(receiver.url), {}
    for status in range(200, 600):
        receiver.script(Reply(status))
        try:
            kind = type(http.submit(request(), attempt()))
        except AdapterSignal as signal:
            kind = type(signal)
        found.setdefault(kind, []).append(status)
    assert found.pop(dict) == [status for status in range(200, 300) if status != 207]
    assert found.pop(NotSent) == [401, 407, 429]
    assert found.pop(Refused) == [
        400,
        402,
        404,
        405,
        *range(410, 418),
        422,
        423,
        426,
        428,
        431,
        451,
    ]
    assert (list(found), len(receiver.requests)) == ([InDoubt], 400)


@pytest.mark.parametrize(
    ("headers", "options", "state", "arrived"),
    [
        ({}, "", "unknown", 1),
        ({"X-RateLimit-Remaining": "57", "X-RateLimit-Reset": "60"}, "", "unknown", 1),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "60"}, "", "released", 3),
        ({"X-RateLimit-Remaining": "57", "Retry-After": "0"}, "", "released", 3),
        ({"RateLimit-Reset": "60"}, "", "released", 3),
        ({}, "not_sent_status = [403]", "released", 3),
        ({}, "not_sent_status = [503]", "unknown", 1),
    ],
)
def test_a_403_goes_again_only_for_a_rate_limit_or_on_the_policys_word(
    engine, receiver, headers, options, state, arrived
):
    receiver.respond = lambda _got: Reply(403, headers=headers)
    live = engine(receiver.url, options)
    assert [brief(live.run(request())) for _ in range(3)] == [(state, "http_403")] * 3
    assert len(receiver.requests) == arrived


def test_the_matchers_in_the_docs_doubt_an_error_that_may_have_posted(engine, receiver):
    page = (Path(__file__).parents[2] / "docs/reference/http.md").read_text(encoding="utf-8")
    live = engine(receiver.url, "\n".join(re.findall(r"(?m)^(?!found|absent)\w+_if = .*", page)))
    for error, state in [
        ("internal_error", "unknown"),
        ("fatal_error", "unknown"),
        ("never_heard_of", "unknown"),
        ("ratelimited", "released"),
        ("invalid_auth", "released"),
        ("channel_not_found", "failed"),
    ]:
        receiver.script(Reply(json={"ok": False, "error": error}))
        assert live.run(request(error)).state == state


def test_retry_after_becomes_retry_at_and_nonsense_is_ignored(engine, receiver):
    live = engine(receiver.url)

    def retry_at(value):
        receiver.script(Reply(429, headers={"Retry-After": value}))
        outcome = live.run(request(value))
        assert outcome.state == "released"
        return outcome.retry_at

    before = datetime.now(UTC).replace(microsecond=0)
    assert before <= retry_at("120") - timedelta(seconds=120) <= datetime.now(UTC)
    assert retry_at("Wed, 21 Oct 2099 07:28:00 GMT") == datetime(2099, 10, 21, 7, 28, tzinfo=UTC)
    assert [retry_at(value) for value in ("soon", "-1", "9" * 400)] == [None] * 3


@pytest.mark.parametrize(
    ("options", "cases"),
    [
        (
            MATCHERS,
            [
                (Reply(json={"ok": True, "more": 1}), "confirmed", None),
                (Reply(body=b'\xef\xbb\xbf{"ok": true}'), "confirmed", None),
                (Reply(json={"ok": 1}), "unknown", "reply_unmatched"),
                (Reply(json={"ok": 0}), "unknown", "reply_unmatched"),
                (Reply(json={"ok": "true"}), "unknown", "reply_unmatched"),
                (Reply(json=[{"ok": True}]), "unknown", "reply_unmatched"),
                (Reply(body=b"<html>"), "unknown", "reply_unmatched"),
                (Reply(body=b"[" * 100_000), "unknown", "reply_unmatched"),
                (Reply(json={"ok": False}), "failed", "refused_if"),
                (Reply(json={"ok": False, "error": BUSY}), "released", "not_sent_if"),
                (Reply(json={"ok": True, "error": BUSY}), "unknown", "reply_ambiguous"),
                (Reply(400, json={"error": BUSY}), "released", "not_sent_if"),
                (Reply(400, json={"ok": True}), "failed", "http_400"),
                (Reply(400, json={"ok": True, "error": BUSY}), "failed", "http_400"),
                (Reply(429, json={"ok": False}), "released", "http_429"),
                (Reply(429, json={"ok": True}), "unknown", "reply_ambiguous"),
                (Reply(403, json={"error": BUSY}), "released", "not_sent_if"),
                (Reply(403, json={"ok": False}), "unknown", "http_403"),
                (Reply(207, json={"ok": True}), "confirmed", None),
                (Reply(207, json={"error": BUSY}), "unknown", "reply_ambiguous"),
                (Reply(409, json={"error": BUSY}), "unknown", "http_409"),
                (Reply(499, json={"error": BUSY}), "unknown", "http_499"),
                (Reply(500, json={"error": BUSY}), "unknown", "http_500"),
                (Reply(500, json={"ok": True}), "unknown", "http_500"),
                (CUT_SHORT, "unknown", "reply_lost"),
            ],
        ),
        (
            "refused_if = { ok = false }",
            [
                (Reply(json={}), "confirmed", None),
                (Reply(204), "confirmed", None),
                (Reply(body=b"ok"), "confirmed", None),
                (Reply(body=LATIN_1), "unknown", "reply_not_json"),
                (Reply(body=b'Warning: line 3\n{"ok":false}'), "unknown", "reply_not_json"),
                (Reply(body=b"<h1>Sign in</h1>"), "unknown", "reply_not_json"),
                (Reply(body=gzip.compress(b'{"ok":false}')), "unknown", "reply_not_json"),
                (Reply(body=gzip.compress(LATIN_1)[:10], headers=GZIP), "unknown", "reply_lost"),
                (Reply(body=b"not gzip", headers=GZIP), "unknown", "reply_undecodable"),
                (
                    Reply(body=b"x", headers={"Content-Encoding": "br"}),
                    "unknown",
                    "reply_undecodable",
                ),
                (CUT_SHORT, "unknown", "reply_lost"),
                (
                    Reply(body=b'{"ok": fa', headers={"Content-Type": "application/json"}),
                    "unknown",
                    "reply_not_json",
                ),
                (Reply(body=b" " * (MAX_REPLY_BYTES + 1)), "unknown", "reply_too_large"),
            ],
        ),
        (
            "confirm_if = [{ ok = true }, { done = 1 }]\n"
            'not_sent_if = [{ error = "busy" }, { error = "login" }]\n'
            "refused_if = { ok = false }\n"
            'unknown_if = [{ error = "crash" }, { partly = true }]\n'
            "not_sent_status = [503]",
            [
                (Reply(json={"done": 1}), "confirmed", None),
                (Reply(json={"ok": False, "error": "login"}), "released", "not_sent_if"),
                (Reply(json={"ok": False, "error": "other"}), "failed", "refused_if"),
                (Reply(json={"ok": False, "error": "crash"}), "unknown", "unknown_if"),
                (Reply(json={"ok": True, "partly": True}), "unknown", "unknown_if"),
                (Reply(json={"error": "busy", "partly": True}), "unknown", "unknown_if"),
                (Reply(400, json={"error": "crash"}), "unknown", "unknown_if"),
                (Reply(429, json={"error": "crash"}), "unknown", "unknown_if"),
                (Reply(503, json={"error": "crash"}), "unknown", "unknown_if"),
                (Reply(503, body=b"<h1>Closed</h1>"), "released", "http_503"),
                (Reply(503, body=LATIN_1), "unknown", "http_503"),
                (Reply(429, headers={"Content-Length": "9"}), "unknown", "http_429"),
            ],
        ),
        ("", [(CUT_SHORT, "confirmed", None), (Reply.drop(), "unknown", "reply_lost")]),
    ],
    ids=["all", "refused_if", "lists", "none"],
)
def test_matchers_settle_only_what_the_reply_proves(engine, receiver, options, cases):
    live = engine(receiver.url, options)
    receiver.script(*(reply for reply, *_ in cases))
    found = [brief(live.run(request(str(n)))) for n in range(len(cases))]
    assert found == [(state, code) for _, state, code in cases]
    assert len(receiver.requests) == len(cases)


def test_layers_of_compression_are_inflated_no_further_than_the_limit(adapter, receiver):
    http = adapter(receiver.url, operation='kind = "read"')
    for coding, body in [
        ("gzip, GZIP", gzip.compress(gzip.compress(b"[1]"))),
        ("deflate", zlib.compress(b"[1]")),
        ("UTF-8", b"[1]"),
    ]:
        receiver.script(Reply(body=body, headers={"Content-Encoding": coding}))
        assert http.read(request()) == [1]
    bomb = gzip.compress(gzip.compress(bytes(8 * MAX_REPLY_BYTES), 1))
    receiver.script(Reply(body=bomb, headers={"Content-Encoding": "gzip, gzip"}))
    tracemalloc.start()
    try:
        with pytest.raises(Refused, match="reply_too_large"):
            http.read(request())
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 4 * MAX_REPLY_BYTES


# Connections and deadlines


def test_a_failed_http_connect_releases_the_action(engine, port):
    assert brief(engine(url_of(port)).run(request())) == ("released", "connect_failed")


@pytest.mark.slow
def test_a_handshake_that_never_ends_is_released_before_the_deadline(engine, port):
    port.listen()
    live = engine(url_of(port, "https"), operation='timeout = "1500ms"')
    assert brief(live.run(request())) == ("released", "connect_timeout")


def test_a_name_lookup_that_hangs_is_not_sent(adapter, receiver, monkeypatch):
    resolve, go_on = socket.getaddrinfo, threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *a: go_on.wait(30) and resolve(*a))
    http = adapter(receiver.url)
    with pytest.raises(NotSent, match="connect_timeout"):
        http.submit(request(), attempt(0.1))
    go_on.set()
    http.submit(request(), attempt())
    assert len(receiver.requests) == 1


def test_an_untrusted_certificate_is_released_and_a_trusted_one_sends(engine, stack):
    receiver = stack.enter_context(Receiver(tls=True))
    assert brief(engine(receiver.url).run(request())) == ("released", "tls_failed")
    assert receiver.requests == []
    assert engine(receiver.url, f"ca_file = '{receiver.ca_file}'").run(request()).unwrap()
    assert len(receiver.requests) == 1


def test_a_tls_error_after_the_request_is_unknown(engine, port, tmp_path):
    context = server_context(tmp_path / "ca.pem")
    live = engine(url_of(port, "https"), f"ca_file = '{tmp_path / 'ca.pem'}'")
    port.listen()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(live.run, request())
        with context.wrap_socket(port.accept()[0], server_side=True) as connection:
            read_request(connection)
            os.write(connection.fileno(), b"this is no TLS record")
            assert brief(outcome.result()) == ("unknown", "reply_lost")


def test_a_late_reply_is_unknown_and_is_not_sent_again(engine, receiver):
    engine(receiver.url).run(request("warm"))
    receiver.script(Reply.hang())
    live = engine(receiver.url, operation='timeout = "700ms"')
    outcome = live.run(request())
    assert (outcome.state, outcome.reason) == ("unknown", "unknown_after_timeout")
    assert live.run(request()).replayed
    assert len(receiver.wait_for(2)) == 2


def test_the_call_ends_by_itself_against_a_dripping_server(adapter, receiver):
    http = adapter(receiver.url)
    http.submit(request(), attempt())
    receiver.script(Reply.drip())
    with pytest.raises(InDoubt, match="reply_late") as caught:
        http.submit(request(), attempt(0.4))
    assert caught.value.timed_out


def test_a_kept_connection_that_drops_the_reply_is_not_retried(engine, receiver):
    receiver.script(Reply(), Reply.drop())
    live = engine(receiver.url)
    assert [live.run(request(id)).state for id in "abc"] == ["confirmed", "unknown", "confirmed"]
    assert len(receiver.requests) == 3


def test_a_connection_that_the_server_closed_while_idle_causes_no_doubt(engine, port):
    live = engine(url_of(port))
    port.listen()
    with ThreadPoolExecutor() as pool:
        for id in "ab":
            outcome = pool.submit(live.run, request(id))
            with port.accept()[0] as connection:
                read_request(connection)
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
                assert outcome.result().state == "confirmed"


@pytest.mark.parametrize("at_once", [True, False], ids=["at once", "while idle"])
def test_an_extra_reply_on_a_connection_is_not_taken_for_the_next_requests(
    engine, port, stack, at_once
):
    live = engine(url_of(port))
    port.listen()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(live.run, request("a"))
        first = stack.enter_context(port.accept()[0])
        first.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        read_request(first)
        first.sendall(empty_reply(200) + empty_reply(429) * at_once)
        assert outcome.result().state == "confirmed"
        if not at_once:
            first.sendall(empty_reply(429))
        outcome = pool.submit(live.run, request("b"))
        with port.accept()[0] as second:
            read_request(second)
            second.sendall(empty_reply(201))
        assert outcome.result().unwrap() == {"http_status": 201}


@pytest.mark.parametrize("tls", [False, True])
def test_a_connection_is_used_again_unless_it_was_idle_or_told_to_close(
    adapter, stack, monkeypatch, tls
):
    receiver = stack.enter_context(Receiver(tls=tls))
    http = adapter(receiver.url, f'ca_file = "{receiver.ca_file}"' * tls, 'kind = "read"')

    def served_on(keep_alive_s=60, **headers):
        monkeypatch.setattr("actlatch.adapters.http.connection._KEEP_ALIVE_S", keep_alive_s)
        # The receiver serves each connection on a thread of its own.
        receiver.respond = lambda _: Reply(json=[threading.current_thread().name], headers=headers)
        return http.read(request())[0]

    a, b, c, d = served_on(), served_on(keep_alive_s=0), served_on(Connection="close"), served_on()
    assert a == b
    assert len({b, c, d}) == 3


def test_a_connection_is_not_used_for_another_server(adapter, receiver, stack, monkeypatch):
    http, other = adapter("${URL}"), stack.enter_context(Receiver())
    for each in (receiver, other):
        monkeypatch.setenv("URL", each.url)
        http.submit(request(), attempt())
    assert (len(receiver.requests), len(other.requests)) == (1, 1)


def test_an_interim_reply_is_not_the_answer(engine, port):
    port.listen()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(engine(url_of(port)).run, request())
        with port.accept()[0] as connection:
            read_request(connection)
            connection.sendall(b"HTTP/1.1 103 Early Hints\r\n\r\n" + empty_reply(201))
        assert outcome.result().unwrap() == {"http_status": 201}


@pytest.mark.parametrize(
    ("answer", "ending"),
    [(empty_reply(413), ("failed", "http_413")), (b"", ("unknown", "reply_lost"))],
)
def test_a_server_that_closes_in_the_middle_of_a_body_is_still_heard(engine, port, answer, ending):
    port.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    port.listen()
    with ThreadPoolExecutor() as pool:
        large = request(payload={"text": "x" * 8_000_000})
        outcome = pool.submit(engine(url_of(port)).run, large)
        with port.accept()[0] as connection:
            assert connection.recv(4) == b"POST"
            connection.sendall(answer)
        assert brief(outcome.result()) == ending


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_large_body_arrives_whole_and_once_at_a_server_that_stalls(
    engine, port, tmp_path, scheme
):
    context = server_context(tmp_path / "ca.pem")
    live = engine(url_of(port, scheme), f"ca_file = '{tmp_path / 'ca.pem'}'")
    text = random.Random(1).randbytes(3_000_000).hex()
    port.listen()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(live.run, request(payload={"a": text, "text": "hi"}))
        connection = port.accept()[0]
        if scheme == "https":
            connection = context.wrap_socket(connection, server_side=True)
        with connection:
            assert connection.recv(4) == b"POST"
            time.sleep(0.05)
            body = read_request(connection).partition(b"\r\n\r\n")[2]
            time.sleep(0.05)
            connection.sendall(empty_reply(200))
            assert outcome.result().state == "confirmed"
    assert body == b'{"a":"%s","text":"hi"}' % text.encode()


@pytest.mark.parametrize("step", ["send", "recv"])
def test_a_timeout_that_a_signal_handler_raises_repeats_no_write_and_mixes_no_replies(
    adapter, receiver, monkeypatch, step
):
    receiver.respond = lambda got: Reply(json=got.json)
    http, real = adapter(receiver.url, 'result_fields = ["n"]'), getattr(socket.socket, step)
    alarms, here = [TimeoutError], threading.current_thread()

    def interrupted(*arguments):
        done = real(*arguments)
        if threading.current_thread() is here and alarms:
            raise alarms.pop()
        return done

    monkeypatch.setattr(socket.socket, step, interrupted)
    with pytest.raises(InDoubt, match="reply_late"):
        http.submit(request(payload={"n": 1}), attempt())
    assert http.submit(request(payload={"n": 2}), attempt())["n"] == 2
    receiver.wait_for(2)
    assert sorted(got.json["n"] for got in receiver.requests) == [1, 2]


def test_a_request_goes_through_a_proxys_tunnel_without_the_proxys_login(engine, port, stack):
    receiver = stack.enter_context(Receiver(tls=True))
    proxy = url_of(port).replace("//", "//me:pw@")
    live = engine(receiver.url, f'proxy = "{proxy}"\nca_file = "{receiver.ca_file}"')
    server = receiver.url.removeprefix("https://")

    def tunnel():
        host, number = server.split(":")
        with port.accept()[0] as near, socket.create_connection((host, number)) as far:
            asked = near.recv(4096)
            near.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            while True:
                [source, *_], _, _ = select.select([near, far], [], [], 30)
                if not (data := source.recv(65536)):
                    return asked
                (far if source is near else near).sendall(data)

    port.listen()
    with ThreadPoolExecutor() as pool, live:
        asked = pool.submit(tunnel)
        assert live.run(request()).state == "confirmed"
    assert asked.result().decode().split("\r\n")[:3] == [
        f"CONNECT {server} HTTP/1.1",
        f"Host: {server}",
        "Proxy-Authorization: Basic bWU6cHc=",
    ]
    [got] = receiver.requests
    assert (got.path, "proxy-authorization" in got.headers) == ("/", False)


def test_threads_that_share_an_http_adapter_each_get_their_own_reply(adapter, receiver):
    receiver.respond = lambda got: Reply(json=got.json)
    http = adapter(receiver.url, 'result_fields = ["n"]')
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda n: http.submit(request(payload={"n": n}), attempt()), range(100))
        assert [receipt["n"] for receipt in found] == list(range(100))
    assert len(receiver.requests) == 100


@pytest.mark.slow
def test_a_forked_child_leaves_the_parents_connection_alone(receiver):
    # The receiver serves each connection on a thread of its own.
    receiver.respond = lambda _got: Reply(json={"on": threading.current_thread().name})
    code = """
import os, sys
from actlatch import Policy, Request
from actlatch.adapters.http import adapter as http, connection
connection._KEEP_ALIVE_S = 60
options = f'{{ url = "{sys.argv[1]}" }}'
policy = Policy.parse(f'operations.a = {{ adapter = "http", kind = "read", options = {options} }}')
adapter = http.HttpAdapter(policy.operations["a"])
def show():
    print(adapter.read(Request("1", "a", "t"))["on"], flush=True)
show()
if os.fork():
    os.wait()
show()
adapter.close()
"""
    output = subprocess.check_output([sys.executable, "-c", code, receiver.url], text=True)
    before, child, after = output.splitlines()
    assert before == after != child


def test_only_the_policy_chooses_a_proxy(engine, receiver, stack, monkeypatch):
    proxy = stack.enter_context(Receiver())
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy.url.replace("//", "//me:pw@"))
    monkeypatch.setenv("no_proxy", "")
    assert engine(receiver.url).run(request("a")).state == "confirmed"
    assert (len(receiver.requests), proxy.requests) == (1, [])

    option = 'proxy = "${HTTP_PROXY}"'
    assert engine(receiver.url + "/x", option).run(request("b")).state == "confirmed"
    proxy.script(Reply(502), Reply(), Reply(502))
    tunnelled = engine(receiver.url.replace("http", "https"), option)
    assert [brief(tunnelled.run(request("c"))) for _ in range(3)] == [
        ("released", code) for code in ("proxy_refused", "tls_failed", "proxy_refused")
    ]
    assert [got.method for got in proxy.requests] == ["POST", *["CONNECT"] * 3]
    assert proxy.requests[0].path == receiver.url + "/x"
    assert {got.headers["proxy-authorization"] for got in proxy.requests} == {"Basic bWU6cHc="}
    assert len(receiver.requests) == 1


# Set-up


def test_a_fault_of_the_setup_is_released_and_uses_no_id_up(engine, stack, monkeypatch):
    receiver = stack.enter_context(Receiver(tls=True))
    good = {"BASE": receiver.url + "/", "TOKEN": "t", "CA": str(receiver.ca_file)}
    live = engine("${BASE}{target}", 'headers = { X-Token = "${TOKEN}" }\nca_file = "${CA}"')
    for name, value, code in [
        ("TOKEN", "", "unset_variable:TOKEN"),
        ("TOKEN", "a\r\nX-More: 1", "bad_header:X-Token"),
        ("TOKEN", "é", "bad_header:X-Token"),
        ("BASE", "127.0.0.1/", "bad_url"),
        ("BASE", receiver.url, "bad_url"),
        ("BASE", receiver.url + "/?to=", "bad_url"),
        ("BASE", f"https://127.0.0.1:{httpx.URL(receiver.url).port + 65536}/", "bad_url"),
        ("CA", good["CA"] + ".missing", "bad_ca_file"),
        ("CA", __file__, "bad_ca_file"),
    ]:
        for variable, text in {**good, name: value}.items():
            monkeypatch.setenv(variable, text)
        assert brief(live.run(request())) == ("released", code)
    assert receiver.requests == []
    monkeypatch.setenv("CA", good["CA"])
    assert live.run(request()).state == "confirmed"
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(
    ("url", "options", "key"),
    [
        ("example.com/MARKER", "", "url"),
        ("ftp://example.com/MARKER", "", "url"),
        ("https://{target}.example.com/MARKER", "", "url"),
        ("https://example.com/MARKER?to={target}", "", "url"),
        ("${BASE}/MARKER#{target}", "", "url"),
        ("https://example.com/MARKER/{room}", "", "url"),
        ("https://example.com/${MARKER-1}", "", "url"),
        ("${U}", 'method = "SEND"', "method"),
        ("${U}", 'body = "xml"', "body"),
        ("${U}", 'headers = { "Authorization: MARKER" = "" }', "headers"),
        ("${U}", 'headers = { A = "MARKER\\nB: 1" }', "headers.A"),
        ("${U}", 'headers = { A = "1", a = "2" }', "headers.a"),
        ("${U}", 'headers = { idempotency-key = "1" }', "headers.idempotency-key"),
        ("${U}", "not_sent_if = {}", "not_sent_if"),
        ("${U}", 'confirm_if = "ok"', "confirm_if"),
        ("${U}", "confirm_if = []", "confirm_if"),
        ("${U}", "not_sent_if = [{ a = 1 }, {}]", "not_sent_if"),
        ("${U}", 'unknown_if = ["MARKER"]', "unknown_if"),
        ("${U}", 'unknown_if = [{ a = "${A}" }]', "unknown_if"),
        ("${U}", "not_sent_status = [200]", "not_sent_status"),
        ("https://ann@example.com/MARKER:${TOKEN}@example.org/", "", "url"),
        ("${U}", 'refused_if = { a = "${A}" }', "refused_if"),
        ("${U}", 'result_fields = ["http_status"]', "result_fields"),
        ("${U}", 'target_field = ""', "target_field"),
        ("${U}", 'proxy = "MARKER"', "proxy"),
    ],
)
def test_a_bad_option_stops_the_policy_by_key_and_not_by_value(url, options, key):
    with pytest.raises(PolicyError, match=rf"^operations\.send\.options\.{key} ") as caught:
        policy(url, options)
    assert "MARKER" not in str(caught.value)


def test_no_secret_reaches_a_log_an_error_or_a_repr(adapter, receiver, port, caplog):
    caplog.set_level(1)
    secret = "MARK" + "ER"
    echo = {"Location": f"/{secret}"}
    replies = [Reply(status, body=secret.encode(), headers=echo) for status in (302, 400, 401)]
    receiver.script(*replies, Reply.drop())
    texts = []
    for base in [receiver.url] * 4 + [url_of(port)]:
        options = f'headers = {{ Authorization = "{secret}" }}'
        http = adapter(f"{base}/{secret}?k={secret}", options)
        with pytest.raises(AdapterSignal) as caught:
            http.submit(request(payload={"text": secret}), attempt())
        assert (caught.value.__cause__, caught.value.__context__) == (None, None)
        texts += [*traceback.format_exception(caught.value), repr(http), repr(vars(http))]
    assert secret in receiver.requests[0].path
    assert secret not in "".join(texts)
    assert caplog.records == []

    receiver.script(replies[0])
    httpx.get(receiver.url, trust_env=False)
    assert any(secret in r.getMessage() for r in caplog.records if r.levelno == logging.DEBUG)


@pytest.mark.parametrize("name", ["X-Api-Key", "X-AccessKey", "X-APIkey", "PassWord"])
@pytest.mark.parametrize("place", ["headers", "template", "query"])
def test_an_echoed_credential_is_hidden_however_its_name_is_spelt(engine, receiver, name, place):
    receiver.script(Reply(400, json={"why": "bad written-out for room"}))
    query, option = "", f'{place} = {{ {name} = "written-out" }}'
    if place == "query":
        query, option = f"/?{name}=written-out", ""
    live = engine(receiver.url + query, f'error_fields = ["why"]\n{option}')
    assert live.run(request()).code == "http_400: why=bad *** for room"


# Reads


def test_a_read_sends_a_query_and_returns_json_or_text(adapter, receiver):
    http = adapter(receiver.url + "/{target}?key=1", operation='kind = "read"')
    receiver.script(
        Reply(json=[{"a": 1}]),
        Reply(body=b"caf\xe9", headers={"Content-Type": "text/plain; charset=latin-1"}),
        Reply(body=b"007"),
        Reply(body=gzip.compress(b'{"a": 1}'), headers={"Content-Encoding": "gzip"}),
    )
    found = [http.read(request(payload={"q": "a&b"})) for _ in range(4)]
    assert found == [[{"a": 1}], "café", "007", {"a": 1}]
    got = receiver.requests[0]
    assert (got.method, got.body, "idempotency-key" in got.headers) == ("GET", b"", False)
    assert parse_qsl(got.path.removeprefix("/room?")) == [("key", "1"), ("q", "a&b")]
    with pytest.raises(ValueError, match="would override"):
        http.targets(request(payload={"key": "2"}))


def test_a_read_tells_an_outage_from_a_verdict(adapter, receiver):
    http = adapter(receiver.url, operation='kind = "read"')
    inflates = gzip.compress(bytes(MAX_REPLY_BYTES + 1), 1)
    for reply, signal, code in [
        (Reply(404), Refused, "http_404"),
        (Reply(body=inflates, headers={"Content-Encoding": "gzip"}), Refused, "reply_too_large"),
        (Reply(429), NotSent, "http_429"),
        (Reply(503), InDoubt, "http_503"),
        (CUT_SHORT, InDoubt, "reply_lost"),
    ]:
        receiver.script(reply)
        with pytest.raises(signal, match=code):
            http.read(request())
    receiver.script(Reply.drip())
    with pytest.raises(InDoubt, match="reply_late"):
        adapter(receiver.url, operation='kind = "read"\ntimeout = "500ms"').read(request())


def test_ca_file_is_relative_to_the_policy(tmp_path):
    with Receiver(tls=True) as receiver:
        (tmp_path / "ca.pem").write_bytes(receiver.ca_file.read_bytes())
        (tmp_path / "actlatch.toml").write_text(
            'mode = "live"\n[operations.send]\nadapter = "http"\ntargets = ["*"]\n'
            f'options = {{ url = "{receiver.url}", ca_file = "ca.pem" }}'
        )
        with Engine(Policy.load(tmp_path / "actlatch.toml")) as engine:
            assert engine.run(request()).unwrap() == {"http_status": 200}


def test_a_read_cannot_use_a_method_that_writes():
    with pytest.raises(PolicyError, match="GET or POST"):
        policy("${U}", 'method = "DELETE"', 'kind = "read"')


# The receiver itself


@pytest.mark.parametrize("ending", [b"Content-Le", b"Content-Length: 5\r\n\r\nhal"])
def test_the_receiver_records_no_half_received_request(receiver, ending):
    for rest, count in ((ending, 0), (b"Content-Length: 5\r\n\r\nwhole", 1)):
        with socket.create_connection(("127.0.0.1", httpx.URL(receiver.url).port)) as client:
            client.sendall(b"POST / HTTP/1.1\r\nHost: a\r\n" + rest)
            client.shutdown(socket.SHUT_WR)
            assert bool(client.recv(100)) == bool(count)
        assert len(receiver.requests) == count


def test_the_receiver_records_a_hanging_request_and_answers_it_on_release(adapter, receiver):
    receiver.script(Reply.hang())
    with ThreadPoolExecutor() as pool:
        receipt = pool.submit(adapter(receiver.url).submit, request(), attempt())
        receiver.wait_for(1)
        assert not receipt.done()
        receiver.release()
        assert receipt.result() == {"http_status": 200}


def test_a_cancel_stops_a_request_only_before_its_first_byte(receiver):
    def cancelling(*answers):
        return Attempt("key", time.monotonic() + 30, print, iter([*answers, *[True] * 9]).__next__)

    with closing(HttpAdapter(policy(receiver.url).operations["send"])) as adapter:
        # First on a new connection, then on one that is used again.
        for sent in (1, 2):
            with pytest.raises(NotSent, match="cancelled"):
                adapter.submit(request(), cancelling())
            adapter.submit(request(), cancelling(False))
            assert [arrived.json for arrived in receiver.requests] == [{"text": "hi"}] * sent
