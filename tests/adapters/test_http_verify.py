import json
import socket
import time
from base64 import b64encode
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

import pytest

from actlatch import Action, Engine, Policy, Request, State
from actlatch.adapters.http.adapter import HttpAdapter
from actlatch.model.errors import (
    AdapterSignal,
    InDoubt,
    NotSent,
    OperatorError,
    PolicyError,
    UnprovenAbsence,
)
from actlatch.testing.receiver import Receiver, Reply

FOUND_IF = 'found_if = { "data.0.ref" = "{key}" }\n'
RULES = FOUND_IF + "absent_if = { data = [] }\nabsent_status = [404]\n"
THERE = {"data": [{"ref": "k1", "id": 7}]}
EMPTY = {"data": []}


def policy(url, ask, rules=RULES, options="", operation=""):
    return Policy.parse(
        f'mode = "live"\n[operations.send]\nadapter = "http"\ntargets = ["*"]\n{operation}\n'
        f"[operations.send.options]\nurl = {json.dumps(url)}\n{options}\n"
        f"[operations.send.options.verify]\nurl = {json.dumps(ask)}\n{rules}"
    )


def action(id="a", target="room"):
    now = datetime.now(UTC)
    return Action(
        id=id, operation="send", target=target, mode="live", state=State.UNKNOWN, reason=None,
        code=None, message="", key="k1", mark=None, submissions=1, created_at=now, updated_at=now,
    )  # fmt: skip


def ask(given, about=None):
    """What `verify` returns, or the type and the code of what it raises."""
    with closing(HttpAdapter(given.operations["send"])) as adapter:
        try:
            return adapter.verify(about or action())
        except AdapterSignal as signal:
            return type(signal), signal.code


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def receiver(stack):
    return stack.enter_context(Receiver())


@pytest.fixture
def service(receiver):
    """The keys of the writes that it has carried out. A scripted reply carries nothing out."""
    done = []

    def respond(got):
        if got.method == "POST":
            done.append(got.headers["idempotency-key"])
            return Reply.drop() if got.json.get("lose_reply") else Reply()
        key = dict(parse_qsl(urlsplit(got.path).query))["ref"]
        return Reply(json={"data": [{"ref": key, "id": 7}] if key in done else []})

    receiver.respond = respond
    return done


@pytest.fixture
def engine(stack, receiver, tmp_path):
    def make(rules=RULES, mode=None):
        given = policy(
            receiver.url, receiver.url + "/?ref={key}", rules, operation='absent_after = "1ms"'
        )
        return stack.enter_context(Engine(given, store=tmp_path / "s.db", mode=mode))

    return make


def leave_unsent(live, receiver, id="a"):
    receiver.script(Reply.drop())
    assert live.run(Request(id, "send", "room", {})).state == "unknown"
    time.sleep(0.01)


def test_verify_confirms_an_action_whose_reply_was_lost(engine, service):
    live = engine(RULES + 'result_fields = ["data.0.id"]')
    request = Request("a", "send", "room", {"lose_reply": True})
    live.run(request)
    assert live.run(request).unwrap() == {"http_status": 200, "data.0.id": 7}
    assert len(service) == 1


def test_verify_releases_a_dropped_request_which_is_then_sent_once(engine, receiver, service):
    live = engine()
    leave_unsent(live, receiver)
    assert (live.verify("a").state, service) == ("released", [])
    assert live.run(Request("a", "send", "room", {})).state == "confirmed"
    assert len(service) == 1


def test_a_bare_404_releases_only_if_a_confirmed_action_is_found(engine, receiver, service):
    live = engine()
    live.run(Request("known", "send", "room", {})).unwrap()
    leave_unsent(live, receiver)
    receiver.script(Reply(404), Reply(404))
    assert live.verify("a").state == "unknown"
    receiver.script(Reply(404))
    assert live.verify("a").state == "released"


@pytest.mark.parametrize("mode", ["dry-run", "read-only", "mock"])
def test_only_a_live_engine_sends_a_verify_request(engine, receiver, service, mode):
    live, other = engine(), engine(mode=mode)
    leave_unsent(live, receiver)
    before = len(receiver.requests)
    other.run(Request("a", "send", "room", {}))
    with pytest.raises(OperatorError):
        other.verify("a")
    assert len(receiver.requests) == before
    live.verify("a")
    assert len(receiver.requests) == before + 1


def test_an_http_adapter_without_a_verify_table_cannot_verify():
    given = Policy.parse('[operations.send]\nadapter = "http"\noptions.url = "http://127.0.0.1"')
    assert HttpAdapter(given.operations["send"]).verify is None


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (Reply(json=THERE), {"http_status": 200}),
        (Reply(json=THERE, headers={"Age": "9"}), {"http_status": 200}),
        (Reply(json=EMPTY), (NotSent, "absent_if")),
        (Reply(404, json=EMPTY), (NotSent, "absent_if")),
        (Reply(404), (UnprovenAbsence, "http_404")),
        (Reply(404, json=THERE), (InDoubt, "reply_ambiguous")),
        (Reply(json={"data": [{"ref": "another"}]}), (InDoubt, "reply_unmatched")),
        (Reply(body=b"<html>Sign in</html>"), (InDoubt, "reply_unmatched")),
        (Reply(json=EMPTY, headers={"Age": "9"}), (InDoubt, "reply_cached")),
        (Reply(404, body=b"{", headers={"Content-Length": "9"}), (InDoubt, "reply_lost")),
        (Reply.drop(), (InDoubt, "reply_lost")),
        *[
            (Reply(status, json=body), (InDoubt, f"http_{status}"))
            for status in (202, 206, 400, 401, 403, 407, 410, 429, 503)
            for body in (EMPTY, THERE)
        ],
    ],
)
def test_a_reply_to_verify_is_read_as_found_not_there_or_no_proof(receiver, reply, answer):
    receiver.script(reply)
    given = policy(receiver.url, receiver.url, options="not_sent_status = [403, 503]")
    assert ask(given) == answer
    assert len(receiver.requests) == 1


def test_a_reply_that_matches_both_found_if_and_absent_if_proves_nothing(receiver):
    receiver.script(Reply(json=THERE | {"total": 0}))
    given = policy(receiver.url, receiver.url, FOUND_IF + "absent_if = { total = 0 }")
    assert ask(given) == (InDoubt, "reply_ambiguous")


def test_a_404_that_the_policy_does_not_list_proves_nothing(receiver):
    receiver.script(Reply(404))
    assert ask(policy(receiver.url, receiver.url, FOUND_IF)) == (InDoubt, "reply_unmatched")


@pytest.mark.parametrize(
    ("url", "options", "code"),
    [
        ("CLOSED", "", "connect_failed"),
        ("UNTRUSTED", "", "tls_failed"),
        ("OPEN", 'proxy = "CLOSED"', "connect_failed"),
        ("OPEN", 'proxy = "${NOT_A_URL}"', "bad_proxy"),
        ("OPEN", 'ca_file = "missing.pem"', "bad_ca_file"),
        ("OPEN", 'headers = { A = "${UNSET}" }', "unset_variable:UNSET"),
        ("OPEN", 'headers = { A = "${TWO_LINES}" }', "bad_header:A"),
        ("OPEN/${UNSET}", "", "unset_variable:UNSET"),
        ("${NOT_A_URL}", "", "bad_verify_url"),
        ("${LOGIN_FROM_ID}", "", "bad_verify_url"),
    ],
)
def test_a_failed_verify_request_never_means_not_there(
    stack, receiver, monkeypatch, url, options, code
):
    closed = stack.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    monkeypatch.delenv("UNSET", raising=False)
    monkeypatch.setenv("NOT_A_URL", "x")
    monkeypatch.setenv("TWO_LINES", "a\nb")
    monkeypatch.setenv("LOGIN_FROM_ID", receiver.url.replace("//", "//{id}@"))
    if url == "UNTRUSTED":
        url = stack.enter_context(Receiver(tls=True)).url
    url, options = (
        text.replace("OPEN", receiver.url).replace(
            "CLOSED", f"http://127.0.0.1:{closed.getsockname()[1]}"
        )
        for text in (url, options)
    )
    assert ask(policy(receiver.url, url, options=options)) == (InDoubt, code)
    assert receiver.requests == []


def test_a_verify_request_has_the_login_headers_and_ca_but_not_the_key(stack):
    secure = stack.enter_context(Receiver(tls=True))
    secure.script(Reply(json=THERE))
    options = (
        f'ca_file = "{secure.ca_file}"\n'
        'headers = { Account = "7", Request-Id = "{key}", X-HTTP-Method-Override = "DELETE" }'
    )
    assert ask(policy(secure.url.replace("//", "//ann:pw@"), secure.url, options=options)) == {
        "http_status": 200
    }
    [got] = secure.requests
    assert (got.method, got.body, got.headers["account"]) == ("GET", b"", "7")
    assert got.headers["authorization"] == "Basic " + b64encode(b"ann:pw").decode()
    assert not {"k1", "DELETE"} & set(got.headers.values())


def test_a_verify_request_goes_through_the_operations_proxy(stack, receiver):
    proxy = stack.enter_context(Receiver())
    ask(policy(receiver.url, receiver.url + "/{key}", options=f'proxy = "{proxy.url}"'))
    assert [got.path for got in proxy.requests] == [receiver.url + "/k1"]
    assert receiver.requests == []


def test_verify_does_not_send_the_operations_login_to_another_server(stack, receiver):
    other = stack.enter_context(Receiver())
    ask(policy(receiver.url.replace("//", "//ann:pw@"), other.url))
    [got] = other.requests
    assert "authorization" not in got.headers


def test_verify_follows_no_redirect(stack, receiver):
    other = stack.enter_context(Receiver())
    receiver.script(Reply(302, headers={"Location": other.url}))
    assert ask(policy(receiver.url, receiver.url)) == (InDoubt, "http_302")
    assert other.requests == []


def test_the_headers_of_an_https_operation_never_go_out_in_the_clear(receiver, monkeypatch):
    secure = receiver.url.replace("http", "https")
    with pytest.raises(PolicyError, match=r"verify\.url must start with https"):
        policy(secure, receiver.url)
    monkeypatch.setenv("ASK", receiver.url)
    assert ask(policy(secure, "${ASK}")) == (InDoubt, "bad_verify_url")
    assert receiver.requests == []


def test_each_placeholder_stays_in_its_place_and_is_filled_once(receiver):
    id, target = "a/b&x=1#{key}+${HOME}", "é?{id}"
    receiver.script(Reply(json={"ref": f"order {id}"}))
    given = policy(
        receiver.url, receiver.url + "/{target}/x?id={id}&k={key}", 'found_if.ref = "order {id}"'
    )
    assert ask(given, action(id, target)) == {"http_status": 200}
    parts = urlsplit(receiver.requests[0].path)
    assert parts.path == "/%C3%A9%3F%7Bid%7D/x"
    assert parse_qsl(parts.query) == [("id", id), ("k", "k1")]


@pytest.mark.parametrize("value", ["..", "a/b", "a%2Fb", "a\\b"])
@pytest.mark.parametrize("name", ["id", "target"])
def test_a_value_that_could_leave_its_path_segment_is_not_asked_about(receiver, name, value):
    given = policy(receiver.url, f"{receiver.url}/x/{{{name}}}")
    assert ask(given, action(**{name: value})) == (InDoubt, "invalid_input")
    assert receiver.requests == []


@pytest.mark.parametrize(
    ("url", "rules", "complaint"),
    [
        ("https://{target}.example.com/", RULES, "url may have a placeholder only"),
        ("https://example.com{id}", RULES, "url may have a placeholder only"),
        ("https://example.com/?{id}=1", RULES, "url may have a placeholder only"),
        ("https://example.com/#{id}", RULES, "url may have a placeholder only"),
        ("https://example.com/{payload.x}", RULES, "url has a placeholder that nothing fills"),
        ("/refunds", RULES, "url must be a whole URL"),
        (None, "", "found_if is missing"),
        (None, "found_if.ok = true", "found_if must compare"),
        (None, 'found_if.to = "{target}"', "found_if must compare"),
        (None, 'found_if = [{ a = "{key}" }, { ok = true }]', "found_if must compare"),
        (None, 'found_if.a = "${key}"', "found_if takes no"),
        (None, 'found_if = { "{key}" = "{key}" }', "found_if has a placeholder"),
        (None, FOUND_IF + 'absent_if.a = "{ref}"', "absent_if has a placeholder"),
        (None, FOUND_IF + "absent_if = {}", "absent_if would match every reply"),
        (None, FOUND_IF + "absent_status = [401]", "absent_status may list only"),
        (None, FOUND_IF + "absent_status = [200]", "absent_status may list only"),
        (None, FOUND_IF + 'result_fields = ["http_status"]', "result_fields must not"),
        (None, FOUND_IF + 'method = "POST"', "method is not a known key"),
    ],
)
def test_a_bad_verify_table_is_refused_by_the_name_of_its_key(url, rules, complaint):
    with pytest.raises(PolicyError, match=rf"send\.options\.verify\.{complaint}"):
        policy("https://example.com/", url or "https://example.com/", rules)


def test_a_read_takes_no_verify():
    with pytest.raises(PolicyError, match="verify applies to actions"):
        policy("https://example.com/", "https://example.com/", operation='kind = "read"')
