"""Bodies and URLs from templates, the options that shape a request, and previews."""

from urllib.parse import parse_qsl

import pytest

from actlatch import PolicyError, RequestError
from actlatch.adapters.http.spec import SPEC
from actlatch.run.route import Route, destination
from actlatch.testing import Reply
from support import http_policy
from support.http_policy import brief, policy, request

stack, receiver, engine = http_policy.stack, http_policy.receiver, http_policy.engine

URL = "https://example.com/{target}"
NESTED = """
[operations.send.options.template]
to = [{ id = "{target}" }]
title = "{{{payload.title}}} for ${payload.cents}, from ${SHOP}"
meta = { ref = "{key}", cents = "{payload.cents:int}", note = "{payload.note?}", fixed = true }
tags = "{payload.tags}"
"""
AWKWARD = 'a","x":"&x=1 ${SHOP} {key} é'


def operation(url=URL, options="", keys=""):
    return policy(url, options, keys).operations["send"]


def test_a_template_makes_a_nested_typed_body_in_which_values_stay_values(
    engine, receiver, monkeypatch
):
    monkeypatch.setenv("SHOP", "Ann's {target}\n")
    live = engine(receiver.url, NESTED)
    payload = {"title": AWKWARD, "cents": "1250", "note": " ", "tags": ["a", {"b": 1}], "cc": "x"}
    assert live.run(request(payload=payload)).state == "confirmed"
    assert receiver.requests[0].json == {
        "to": [{"id": "room"}],
        "title": f"{{{AWKWARD}}} for $1250, from Ann's {{target}}",
        "meta": {"ref": live.show("a").key, "cents": 1250, "fixed": True},
        "tags": ["a", {"b": 1}],
    }


@pytest.mark.parametrize("how", ['body = "form"', 'method = "GET"'])
def test_a_template_makes_a_bracketed_form_or_query(engine, receiver, monkeypatch, how):
    monkeypatch.setenv("SHOP", "s")
    live = engine(receiver.url, how + NESTED)
    payload = {"title": AWKWARD, "cents": 5.0, "note": "n", "tags": ["a", {"b": 1}]}
    escaping = request("b", payload=payload | {"tags": {"x]&to[0][id": "ceo"}})
    assert live.run(escaping).reason == "invalid_input"
    assert live.run(request(payload=payload)).state == "confirmed"
    [got] = receiver.requests
    assert parse_qsl(got.body.decode() or got.path.partition("?")[2]) == [
        ("to[0][id]", "room"),
        ("title", f"{{{AWKWARD}}} for $5, from s"),
        ("meta[ref]", live.show("a").key),
        ("meta[cents]", "5"),
        ("meta[note]", "n"),
        ("meta[fixed]", "true"),
        ("tags[0]", "a"),
        ("tags[1][b]", "1"),
    ]


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("int", {" 12 ": 12, "-3": -3, 7.0: 7}, ["12.00", "1,250", "", "1_0", "١", 1.5, True, [1]]),  # noqa: RUF001
        ("float", {"12.50": 12.5, "3": 3, 0.1: 0.1}, ["1,5", "nan", "1e999", "0." + "1" * 25]),
        ("bool", {"TRUE": True, "no": False, False: False}, ["", "maybe", 2]),
        ("str", {7: "7", 2.0: "2", "": ""}, [{"a": 1}, [], None]),
        ("escape", {"<!channel> & 'co'": "&lt;!channel&gt; &amp; 'co'"}, [[]]),
    ],
)
def test_a_value_takes_its_type_or_is_denied_without_using_the_id(
    engine, receiver, kind, good, bad
):
    live = engine(receiver.url, f'template = [{{ v = "{{payload.a.v:{kind}}}" }}]')
    for payload in [{}, *({"a": {"v": value}} for value in bad)]:
        denied = live.run(request("0", payload=payload))
        assert (denied.reason, "a.v" in denied.message) == ("invalid_input", True)
    assert receiver.requests == []
    for number, value in enumerate(good):
        assert live.run(request(str(number), payload={"a": {"v": value}})).state == "confirmed"
    sent = [got.json[0]["v"] for got in receiver.requests]
    assert list(map(repr, sent)) == list(map(repr, good.values()))


def test_a_value_in_the_url_stays_in_its_place(engine, receiver):
    live = engine(receiver.url + '/o/{payload.o}/{key}?q={payload.q}&id={id}&f={"a":{"b":1}}')
    for value in ["..", ".", "", "a/b", "a\\b", "%2e%2e", "a%252Fb", "..;x", None, ["a"]]:
        assert live.run(request(payload={"o": value, "q": ""})).reason == "invalid_input"
    assert receiver.requests == []
    payload = {"o": "a?b#c&{key}", "q": "../x&admin=1#"}
    assert live.run(request(payload=payload)).state == "confirmed"
    [got] = receiver.requests
    path, _, query = got.path.partition("?")
    assert path == f"/o/a%3Fb%23c%26%7Bkey%7D/{live.show('a').key}"
    assert parse_qsl(query) == [("q", payload["q"]), ("id", "a"), ("f", '{"a":{"b":1}}')]
    assert got.json == payload


def test_a_get_does_not_repeat_in_its_query_what_its_url_takes(engine, receiver):
    live = engine(receiver.url + "/{payload.o}?q={payload.q}", operation='kind = "read"')
    assert live.run(request(payload={"o": 1, "q": "a", "Q": "b"})).reason == "invalid_input"
    assert live.run(request(payload={"o": 1, "q": "a", "page": 2})).state == "confirmed"
    assert [got.path for got in receiver.requests] == ["/1?q=a&page=2"]


def test_a_variable_cannot_put_a_payload_field_into_the_host(engine, receiver, monkeypatch):
    live = engine("${BASE}{payload.rest}")
    monkeypatch.setenv("BASE", receiver.url[:-1])
    sent = request(payload={"rest": receiver.url[-1]})
    assert brief(live.run(sent)) == ("released", "bad_url")
    assert receiver.requests == []
    monkeypatch.setenv("BASE", receiver.url + "/")
    assert live.run(sent).state == "confirmed"


def test_a_target_has_exactly_its_segments_also_when_asked_about(engine, receiver):
    verify = f'verify = {{ url = "{receiver.url}/{{target}}/{{id}}", found_if.ref = "{{id}}" }}'
    live = engine(receiver.url + "/repos/{target}/issues", f"target_segments = 2\n{verify}")
    for target in ["o", "o/r/x", "o/..", "../r", "o/", "/r", "o/r%2Fx", "o\\r/x", "o/%2e"]:
        assert live.run(request(target=target)).reason == "invalid_input"
    assert receiver.requests == []
    receiver.script(Reply.drop(), Reply(json={"ref": "a"}))
    live.run(request(target="o?/r #"))
    assert live.verify("a").state == "confirmed"
    assert [got.path for got in receiver.requests] == [
        "/repos/o%3F/r%20%23/issues",
        "/o%3F/r%20%23/a",
    ]


@pytest.mark.parametrize(
    ("path", "options", "carried"),
    [
        ("", 'key_header = "Request-Id"', True),
        ("/{key}", 'key_header = ""', True),
        ("", 'key_header = ""\nheaders.Ref = "{key}"', True),
        ("", 'key_header = ""\ntemplate.a.b = "k-{key}"', True),
        ("", 'key_header = ""\ntemplate.a = "{{key}}"', False),
        ("/{id}", 'key_header = ""', False),
    ],
)
def test_an_unknown_is_sent_again_only_if_the_request_carries_the_key(
    engine, receiver, path, options, carried
):
    keys = 'idempotent_for = "1h"\ntries = 2\nbackoff = "1ms"'
    receiver.script(Reply.drop())
    live = engine(receiver.url + path, options, keys)
    assert live.run(request()).state == ("confirmed" if carried else "unknown")
    key = live.show("a").key
    assert [key in repr(got) for got in receiver.requests] == ([True] * 2 if carried else [False])
    assert "idempotency-key" not in receiver.requests[0].headers
    warnings = "".join(SPEC.warnings(operation(receiver.url + path, options, keys), live.mode))
    assert ("idempotent_for, which never applies" in warnings) is not carried


def test_confirm_status_replaces_the_statuses_that_confirm(engine, receiver):
    live = engine(receiver.url, "confirm_status = [201, 207, 303]\nrefused_if.ok = false")
    cases = [
        (Reply(201), "confirmed", None),
        (Reply(207), "confirmed", None),
        (Reply(303, headers={"Location": "/next"}), "confirmed", None),
        (Reply(200), "unknown", "http_200"),
        (Reply(302), "unknown", "http_302"),
        (Reply(200, json={"ok": False}), "failed", "refused_if"),
    ]
    for number, (reply, *expected) in enumerate(cases):
        receiver.script(reply)
        assert brief(live.run(request(str(number), f"t{number}"))) == tuple(expected)
    assert len(receiver.requests) == len(cases)


def test_error_fields_explain_a_failure_and_keep_no_secret(engine, receiver, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-token")
    options = 'headers.X = "${TOKEN}"\nerror_fields = ["error.code", "why", "error", "absent"]'
    live = engine(receiver.url, options)
    error = {"error": {"code": 7, "private": "x"}, "why": "bad s3cret-token\x1b"}
    receiver.script(Reply(422, json=error), Reply(401, body=b"no"), Reply(json=error))
    assert brief(live.run(request())) == ("failed", r"http_422: error.code=7, why=bad ***\x1b")
    assert live.show("a").code.startswith("http_422: error.code=7")
    assert brief(live.run(request("b"))) == ("released", "http_401")
    assert brief(live.run(request("b"))) == ("confirmed", None)


@pytest.mark.parametrize(
    ("url", "options", "complaint"),
    [
        ("https://{payload.h}/", "", "url may have a placeholder only"),
        ("https://example.com:{key}/", "", "url may have a placeholder only"),
        ("https://{payload.u}@example.com/", "", "url may have a placeholder only"),
        ("https://example.com/?{payload.n}=1", "", "url may have a placeholder only"),
        ("https://example.com/#{key}", "", "url may have a placeholder only"),
        ("https://example.com/{payload.a?}", "", "url has a placeholder that nothing fills"),
        ("https://example.com/{payload.a:date}", "", "url has a placeholder of no known type"),
        (URL, 'template = "{payload.a}"', "template must be a table"),
        (URL, 'template.a = ["{text}"]', r"template.a\[0\] has a placeholder that nothing"),
        (URL, 'template.a = "{"', "template.a has a placeholder that nothing"),
        (URL, 'template.a = "x{payload.a?}"', "template.a may have a"),
        (URL, 'template."{payload.a}" = 1', "template has a brace"),
        (URL, 'template = []\nbody = "form"', "template must be a table"),
        (URL, 'template = []\nmethod = "GET"', "template must be a table"),
        (URL, "target_segments = 0", "target_segments must be"),
        (URL, 'key_header = "a b"', "key_header must be"),
        (URL, 'key_header = "Host"', "key_header names"),
        (URL, 'key_header = "Ref"\nheaders.ref = "1"', "headers.ref is set by"),
        (URL, "confirm_status = []", "confirm_status must"),
        (URL, "confirm_status = [307]", "confirm_status must"),
        (URL, "confirm_status = [303]\nnot_sent_status = [303]", "not_sent_status lists 303"),
    ],
)
def test_a_bad_option_stops_the_policy_by_its_key(url, options, complaint):
    with pytest.raises(PolicyError, match=rf"^operations\.send\.options\.{complaint}"):
        policy(url, options)


def test_a_missing_or_ill_typed_field_stops_a_file_and_a_bad_target_does_not():
    given = operation(URL + "/{payload.o}", 'template.n = "{payload.n:int} ${UNSET}"')
    SPEC.check_row(given, request(payload={"o": "1", "n": "2"}))
    SPEC.check_row(given, request(target="..", payload={"o": "1", "n": "2"}))
    for payload, complaint in [
        ({"o": "1"}, "has no field n"),
        ({"n": "2"}, "has no field o"),
        ({"o": "1", "n": "x"}, "field n must be a whole number"),
    ]:
        with pytest.raises(RequestError, match=complaint):
            SPEC.check_row(given, request(payload=payload))


def test_a_preview_is_readable_and_reads_no_variable(monkeypatch):
    monkeypatch.setenv("TOKEN", "MARKER")
    given = operation(
        "${BASE}/bot${TOKEN}/{target}?n={payload.n}&m=${key}",
        'headers.Authorization = "Bearer ${TOKEN}"\n'
        'template = { a.n = "{payload.n:int}", text = "{payload.text}", token = "${TOKEN}" }',
    )
    shown = SPEC.preview(given, request(target="a b", payload={"n": "7", "text": "é\n"}), "K")
    assert shown.suffix == ".http"
    assert shown.content.decode().splitlines() == [
        "POST ${BASE}/bot${TOKEN}/a%20b?n=7&m=${key}",
        "Content-Type: application/json",
        "Authorization: Bearer ${TOKEN}",
        "Idempotency-Key: K",
        "",
        *["{", '  "a": {', '    "n": 7', "  },", '  "text": "é\\n",', '  "token": "${TOKEN}"', "}"],
    ]
    form = operation(options='body = "form"\nkey_header = ""\ntarget_field = "to"')
    shown = SPEC.preview(form, request(payload={"text": "é & b\n\nc"}), "K")
    assert shown.content.decode().endswith("urlencoded\n\ntext=é %26 b%0A%0Ac\n&to=room\n")


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("https://ann:MARKER@example.com/", ""),
        ("https://example.com/hooks/T1/MARKERa1b2c3d4e5f6g7h8", ""),
        ("https://example.com/?api_key=MARKER&b=1", 'method = "GET"'),
        (URL, 'headers = { Authorization = "Bearer MARKER", Cookie = "s=MARKER", X = "MARKER" }'),
        (URL, 'username = "MARKER"\npassword = "MARKER"'),
        (
            URL,
            'oauth = { token_url = "https://a.test", client_id = "a", client_secret = "MARKER" }',
        ),
        (URL, 'template = { api_key = "MARKER", auth.pin = ["MARKER"], t = "{payload.text}" }'),
    ],
)
def test_a_preview_hides_a_credential_that_the_policy_writes_out(url, options):
    shown = SPEC.preview(operation(url, options), request(), "K").content.decode()
    assert "MARKER" not in shown
    assert "(hidden)" in shown
    assert '"hi"' in shown or "text=hi" in shown


def test_a_policy_with_no_new_key_keeps_its_destination_and_route():
    given = operation("https://example.com/{target}?token=a&f={a.b}", 'body = "form"')
    place = b'["http",["https","example.com","/{target}",[["f","{a.b}"],["token",""]]]]'
    options = b'{"body":"form","url":"https://example.com/{target}?token=a&f={a.b}"}'
    assert destination(given, resolved=True) == place
    assert Route("http", given).form() == b'["http",' + options + b",[]]" + place


def test_an_approval_covers_the_template_and_the_tenant_but_not_a_credential(monkeypatch):
    def place(url=URL, options="", **variables):
        for name, value in ({"ROOM": "1", "TOKEN": "1"} | variables).items():
            monkeypatch.setenv(name, value)
        return destination(operation(url, options), resolved=True)

    template = 'template = { room = "${ROOM}", auth = "${TOKEN}" }'
    oauth = 'oauth = { token_url = "https://a.example/${ROOM}", client_id = "a", client_secret = "${TOKEN}" }'  # noqa: E501
    for options in (template, oauth):
        assert place(options=options) == place(options=options, TOKEN="2") != place()
        assert place(options=options) != place(options=options, ROOM="2")
    assert place(URL + "?code={payload.a}") != place(URL + "?code={payload.b}")


@pytest.mark.parametrize(
    ("old", "new", "verdicts"),
    [
        ("", 'template.a = "{target}"', ["wider"]),
        ("", "target_segments = 2", ["wider"]),
        ("", "target_segments = 1", ["neutral"]),
        ("", 'key_header = ""', ["wider"]),
        ("", 'key_header = "idempotency-key"', ["neutral"]),
        ("", "confirm_status = [201]", ["narrower"]),
        ("", "confirm_status = [200, 303]", ["wider", "narrower"]),
        ("confirm_status = [201, 200]", "confirm_status = [200, 201]", ["neutral"]),
        ("", 'error_fields = ["a"]', ["wider"]),
        ('error_fields = ["a"]', "", ["narrower"]),
        ("", 'username = "MARKER"', ["wider"]),
        ("", 'client_cert = "MARKER"', ["wider"]),
    ],
)
def test_check_against_judges_each_option(old, new, verdicts):
    name = (new or old).split()[0].partition(".")[0]
    changes = list(SPEC.changes(operation(options=old), operation(options=new), [name]))
    assert [verdict for verdict, _ in changes] == verdicts
    assert "MARKER" not in repr(changes)
