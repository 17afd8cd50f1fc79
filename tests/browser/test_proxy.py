"""The proxy, its rules and its gate, with a plain HTTP client in the browser's place."""

import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlsplit

import pytest

import actlatch.browser
from actlatch import ActlatchError, PolicyError
from actlatch.browser import Guard, Held, proxy, upstream
from actlatch.browser.guard import ManagedGuard
from actlatch.browser.message import Message
from actlatch.browser.rules import Rule
from actlatch.browser.script import PATH, admit_script
from actlatch.testing import Reply
from browser.site import SECRET, WAIT_S, Site, send

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
PRESS_FINAL = f"{PATH}press?label=Submit&final=1"


@pytest.fixture
def plain():
    with Site() as site:
        yield site


def tunnel(guard, port):
    stream = socket.create_connection(("127.0.0.1", urlsplit(guard._proxy_url).port), WAIT_S)
    stream.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" % port)
    assert stream.recv(4096).startswith(b"HTTP/1.1 200")
    return stream


def request(line):
    method, url = line.split()
    parts = urlsplit(url if "://" in url else f"https://shop.example{url}")
    port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    return Message(method, parts.scheme, parts.hostname, port, f"{parts.path}?{parts.query}")


def test_the_browser_package_has_only_its_pinned_public_names():
    assert actlatch.browser.__all__ == ["Guard", "Held"]
    assert [name for name in dir(Guard()) if name[0] != "_"] == ["held", "new_context", "wait_for"]


@pytest.mark.parametrize(
    "path",
    [
        *("/APPLY", "/apply/", "//apply", "/%61pply", "/%2561pply", "/x/../apply", "/./apply"),
        *("/x/%2e%2e/apply", "/x%2f..%2fapply", "/x\\..\\apply", "/apply;v=1", "/x/..;/apply"),
    ],
)
def test_a_final_rule_matches_every_spelling_of_a_path_and_an_allow_rule_only_one(path):
    message = request(f"POST {path}")
    assert Rule.parse("/apply", "").is_final(message)
    assert not Rule.parse("/apply", "").allows(message, "POST")
    assert not Rule.parse("/x/*", "").allows(message, "POST")


@pytest.mark.parametrize(
    ("rule", "line", "allows", "final"),
    [
        ("/apply", "POST /apply?x=1", True, True),
        ("/apply", "POST /apply-later", False, False),
        ("/apply/", "POST /apply", False, True),
        ("/apply/*", "POST /apply/", True, True),
        (" post  /jobs/*/apply ", "POST /jobs/7/apply", True, True),
        ("*/apply", "POST /jobs/7/apply", True, True),
        ("/café", "POST /caf%C3%A9", True, True),
        ("/a[1]", "POST /a1", False, False),
        ("POST /apply", "PUT /apply", False, True),
        ("POST /apply", "GET /apply", False, False),
        ("GET /apply", "POST /apply", False, True),
        ("/s?do=send", "POST /s?do=send", True, True),
        ("/s?do=send", "POST /s?x=1&DO=%73end", False, True),
        ("/s?do=send", "POST /s?do=save", False, False),
        ("/s?send", "POST /s?x=1&send", False, True),
        ("https://Shop.example/apply", "POST /apply", True, True),
        ("https://shop.example:443/apply", "POST /apply", True, True),
        ("https://shop.example/apply", "POST http://shop.example.:81/apply", False, True),
        ("https://shop.example/apply", "POST https://other.example/apply", False, False),
        ("https://*.example/apply", "POST https://other.test/x.example/apply", False, False),
        ("wss://shop.example/live", "WEBSOCKET /live", True, True),
        ("http://[::1]:81/*", "POST http://[::1]:81/x", True, True),
    ],
)
def test_a_browser_rule_matches_requests_as_documented(rule, line, allows, final):
    rule, message = Rule.parse(rule, ""), request(line)
    assert (rule.allows(message, message.method), rule.is_final(message)) == (allows, final)


@pytest.mark.parametrize(
    "rules",
    ["/apply", None, [1], [""], ["apply"], ["POST"], ["PSOT /a"], ["https://a.example"], ["/#/a"]],
)
def test_a_rule_that_could_never_match_is_refused(rules):
    with pytest.raises(PolicyError, match="`final`"):
        Guard(final=rules)


def test_a_ca_file_that_is_missing_is_refused(tmp_path):
    with pytest.raises(PolicyError, match="ca_file"):
        Guard(ca_file=tmp_path / "missing.pem")


def test_the_proxy_passes_reads_and_allowed_writes_unless_a_final_rule_matches(site):
    with site.guard(allow=["POST /*"], final=["/apply"]) as guard:
        lines = ["GET /a", "HEAD /a", "POST /a", "PUT /a", "POST /apply", "HEAD /x/../Apply/"]
        statuses = [send(guard, site, *line.split()) for line in lines]
    assert statuses == [200, 200, 200, 403, 403, 403]
    assert [f"{each.method} {each.path}" for each in site.requests] == lines[:3]
    assert [held.reason for held in guard.held] == ["not_allowed", "final", "final"]


@pytest.mark.parametrize(
    ("method", "target", "body", "headers"),
    [
        ("GET", "/a", None, {"X-HTTP-Method-Override": "DELETE"}),
        ("GET", "/a", None, {"x_http_method": "delete"}),
        ("GET", "/a?_method=DELETE", None, {}),
        ("POST", "/a", None, {"X-Method-Override": "DELETE"}),
        ("POST", "/a", "_method=delete", FORM),
        ("DELETE", "/a", None, {"X-HTTP-Method-Override": "GET"}),
    ],
)
def test_a_method_override_needs_a_rule_of_its_own(plain, method, target, body, headers):
    with plain.guard(allow=["POST /a"]) as guard:
        assert send(guard, plain, method, target, body, headers) == 403
    assert (plain.requests, guard.held[0].method) == ([], "DELETE")
    with plain.guard(allow=["POST /a", "DELETE /a"]) as guard:
        assert send(guard, plain, method, target, body, headers) == 200


@pytest.mark.parametrize(
    ("body", "headers", "fields"),
    [
        (f"a={SECRET}&b%5B%5D=&a=2", FORM, ("a", "b[]")),
        (f'{{"a": "{SECRET}=", "{SECRET}@b.example": 1}}', FORM, ("a",)),
        (SECRET, FORM, ()),
        (f"{SECRET}=1", {"Content-Type": "text/plain"}, ()),
        (
            f'--x\r\nContent-Disposition: form-data; name="cv"; filename="{SECRET}"\r\n\r\n'
            f"{SECRET}\r\n--x--\r\n",
            {"Content-Type": "multipart/form-data; boundary=x"},
            ("cv",),
        ),
    ],
)
def test_a_held_requests_record_has_field_names_and_no_values(plain, body, headers, fields):
    seen = []
    with plain.guard(on_held=seen.append) as guard:
        send(guard, plain, "POST", f"/a;id={SECRET}?q={SECRET}&{SECRET}", body, headers)
    host = urlsplit(plain.url).netloc
    record = Held("POST", "/a", None, None, ("q", *fields), host=host, reason="not_allowed")
    assert seen == guard.held == [record]


def test_a_callback_that_raises_lets_nothing_go_and_is_not_quoted(plain, caplog):
    def fail(held):
        raise ValueError(SECRET)

    with plain.guard(on_held=fail) as guard:
        assert [send(guard, plain, method, "/a") for method in ("POST", "GET")] == [403, 200]
    assert plain.writes == []
    assert "ValueError" in caplog.text
    assert SECRET not in caplog.text


def test_a_fault_in_judging_sends_nothing(plain, monkeypatch):
    with plain.guard(allow=["/a"]) as guard:
        assert send(guard, plain, "POST", "/a") == 200
        monkeypatch.setattr(Rule, "allows", lambda *_: 1 / 0)
        with pytest.raises(ConnectionError):
            send(guard, plain, "POST", "/a")
    assert plain.writes == ["POST /a"]


def test_a_chunked_body_arrives_whole_and_one_past_the_limit_not_at_all(plain, monkeypatch):
    monkeypatch.setattr(proxy, "MAX_BODY_BYTES", 4)
    with plain.guard(allow=["/a"]) as guard:
        assert send(guard, plain, "POST", "/a", iter([b"12", b"34"])) == 200
        assert send(guard, plain, "POST", "/a", None, {"Content-Length": "5"}) == 413
    assert [each.body for each in plain.requests] == [b"1234"]


@pytest.mark.parametrize("data", [b"EHLO x\r\n\r\n", b"POST /a HTTP/1.1\r\nHost: x\r\n\r\n"])
def test_a_tunnel_that_is_not_tls_is_held_whatever_is_allowed(plain, data):
    with plain.guard(allow=["*"]) as guard, tunnel(guard, urlsplit(plain.url).port) as stream:
        stream.sendall(data)
        assert stream.recv(1) == b""
    assert ([held.method for held in guard.held], plain.requests) == (["CONNECT"], [])


def test_a_tls_tunnel_that_is_not_http_is_held(plain):
    with plain.guard(allow=["*"]) as guard:
        trust = ssl.create_default_context(cafile=guard._ca_certificate_file)
        raw = tunnel(guard, urlsplit(plain.url).port)
        with trust.wrap_socket(raw, server_hostname="127.0.0.1") as stream:
            stream.sendall(b"\x00\x01")
            assert [held.method for held in guard.wait_for(1, WAIT_S)] == ["CONNECT"]


def test_an_allowed_websocket_carries_data_both_ways_until_the_guard_stops():
    upgrade = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    guard = Guard(allow=["WEBSOCKET /live"])
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        guard,
        tunnel(guard, server.getsockname()[1]) as near,
    ):
        server.settimeout(WAIT_S)
        near.sendall(b"GET /live HTTP/1.1\r\nHost: x\r\n" + upgrade)
        with server.accept()[0] as far:
            far.settimeout(WAIT_S)
            assert far.recv(4096).startswith(b"GET /live")
            far.sendall(b"HTTP/1.1 101 OK\r\n" + upgrade)
            assert near.recv(4096).startswith(b"HTTP/1.1 101")
            for source, sink in [(near, far), (far, near)]:
                source.sendall(b"x")
                assert sink.recv(1) == b"x"
            guard.__exit__()
            assert far.recv(1) == b""


def test_a_preflight_for_a_final_url_stays_here_until_the_gate_opens(plain):
    asks = {"Origin": "http://localhost", "Access-Control-Request-Method": "POST"}
    with plain.guard(final=["/apply"]) as guard:
        assert send(guard, plain, "OPTIONS", "/apply", None, asks) == 200
        assert plain.requests == []
        gate = guard.let_one_final_through()
        send(guard, plain, "OPTIONS", "/apply", None, asks)
        assert (plain.writes, gate.close().stage) == (["OPTIONS /apply"], "untouched")


@pytest.mark.parametrize(
    ("policy", "admitted"),
    [
        ("img-src *", "img-src *"),
        ("default-src 'none'", "default-src 'none'; connect-src {}"),
        ("default-src a; Connect-Src b, img-src *", "default-src a; connect-src b {}, img-src *"),
    ],
)
def test_a_content_security_policy_gains_only_the_guards_reserved_path(policy, admitted):
    assert admit_script(policy, request("GET /")) == admitted.format(f"https://shop.example{PATH}")


def test_a_fixed_port_is_used_and_a_busy_one_is_named():
    with Guard() as first:
        port = urlsplit(first._proxy_url).port
        with pytest.raises(ActlatchError, match=f"port {port}"):
            Guard(_port=port).__enter__()
    with Guard(_port=port) as second:
        assert second._proxy_url == first._proxy_url


def test_of_racing_final_requests_the_gate_passes_one(site):
    site.pages = {"/apply": Reply(201)}
    with site.guard(final=["/apply"]) as guard, ThreadPoolExecutor(6) as pool:
        gate = guard.let_one_final_through()
        statuses = pool.map(lambda _: send(guard, site, "POST", "/apply"), range(6))
        assert sorted(statuses) == [201, *[403] * 5]
        with pytest.raises(ActlatchError, match="once"):
            guard.let_one_final_through()
    assert (site.writes, gate.close().status) == (["POST /apply"], 201)


def test_a_lost_reply_is_a_502_and_is_not_sent_again(site):
    site.pages = {"/apply": Reply.drop()}
    with site.guard(final=["/apply"]) as guard:
        gate = guard.let_one_final_through()
        assert [send(guard, site, "POST", "/apply") for _ in range(2)] == [502, 403]
        fate = gate.wait(WAIT_S)
    assert (fate.stage, fate.may_have_left, site.writes) == ("written", True, ["POST /apply"])


def test_an_untrusted_certificate_leaves_the_final_request_unsent():
    with Site(tls=True) as site, ManagedGuard(final=["/apply"]) as guard:
        gate = guard.let_one_final_through()
        assert send(guard, site, "POST", "/apply") == 502
        fate = gate.wait(WAIT_S)
    assert (fate.stage, fate.may_have_left, site.requests) == ("not_connected", False, [])


def test_a_gate_closed_unused_passes_nothing(plain):
    with plain.guard(final=["/apply"]) as guard:
        assert not guard.let_one_final_through().close().may_have_left
        assert send(guard, plain, "POST", "/apply") == 403
    assert plain.requests == []


def test_a_gate_closed_while_connecting_writes_nothing(plain, monkeypatch):
    connecting, closed = threading.Event(), threading.Event()
    connect = socket.create_connection

    def slowly(address, *rest):
        if address[1] == urlsplit(plain.url).port:
            connecting.set()
            closed.wait(WAIT_S)
        return connect(address, *rest)

    monkeypatch.setattr(upstream.socket, "create_connection", slowly)
    with plain.guard(final=["/apply"]) as guard, ThreadPoolExecutor(1) as pool:
        gate = guard.let_one_final_through()
        status = pool.submit(send, guard, plain, "POST", "/apply")
        assert connecting.wait(WAIT_S)
        assert not gate.close().may_have_left
        closed.set()
        assert status.result() == 502
    assert plain.requests == []


def test_a_gate_closed_after_writing_reports_written_and_still_learns_the_status(plain):
    plain.pages = {"/apply": Reply.hang()}
    with plain.guard(final=["/apply"]) as guard, ThreadPoolExecutor(1) as pool:
        gate = guard.let_one_final_through()
        pool.submit(send, guard, plain, "POST", "/apply")
        plain.wait_for(1, WAIT_S)
        assert gate.close().stage == "written"
        plain.release()
        assert gate.wait(WAIT_S).status == 200


@pytest.mark.parametrize(("rule", "status"), [("/apply", 403), ("GET /apply", 200)])
def test_a_get_passes_the_gate_only_if_the_final_rule_names_get(plain, rule, status):
    with plain.guard(final=[rule]) as guard:
        guard.let_one_final_through()
        assert send(guard, plain, "GET", "/apply", None, {"Sec-Purpose": "prefetch"}) == 403
        assert send(guard, plain, "GET", "/apply") == status


def test_a_final_button_whose_request_was_not_seen_may_have_sent_it(plain):
    with plain.guard() as guard:
        gate = guard.let_one_final_through()
        send(guard, plain, "GET", PRESS_FINAL)
        assert gate.close().may_have_left
    assert plain.requests == []


@pytest.mark.parametrize("second", ["/step", "/apply", "/unlisted"])
def test_a_second_write_after_a_final_button_makes_the_fate_ambiguous(plain, second):
    with plain.guard(allow=["/step"], final=["/apply"]) as guard:
        gate = guard.let_one_final_through()
        send(guard, plain, "GET", PRESS_FINAL)
        assert send(guard, plain, "POST", "/step") == 200
        assert not gate.wait(WAIT_S).ambiguous
        assert send(guard, plain, "POST", second) == 403
        assert gate.close().ambiguous


def multipart(name, value):
    head = b'--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\n' % name
    return head + value + b"\r\n--b--\r\n", {"Content-Type": "multipart/form-data; boundary=b"}


@pytest.mark.parametrize(
    ("field", "write"),
    [
        ("do=Bestätigen", lambda word: multipart(b"do", word.encode())),
        ("dö=Bestätigen", lambda word: multipart("dö".encode(), word.encode())),
        ("do=send", lambda word: (f"a=1\r\ndo={word}\r\n", {"Content-Type": "text/plain"})),
        ("do=send", lambda word: (f'[{{"form": {{"do": "{word}"}}}}]', {})),
    ],
)
def test_a_final_field_is_found_however_the_page_sends_it(plain, field, write):
    word = field.partition("=")[2]
    with Guard(allow=["POST /step"], final=[f"POST /step?{field}"]) as guard:
        assert send(guard, plain, "POST", "/step", *write(word[:-1])) == 200
        assert send(guard, plain, "POST", "/step", *write(word)) == 403
    assert plain.writes == ["POST /step"]


@pytest.mark.parametrize(
    ("word", "write"),
    [
        ("Bestätigen", lambda name, word: multipart(name.encode(), word.encode("cp1252"))),
        ("Bestätigen", lambda name, word: (f"{name}={quote(word, encoding='cp1252')}", FORM)),
        ("送信", lambda name, word: (f"{name}={quote(word, encoding='cp932')}", FORM)),
    ],
)
def test_a_final_field_that_is_not_utf8_is_held_even_with_the_gate_open(plain, word, write):
    with plain.guard(allow=["POST /step"], final=[f"POST /step?do={word}"]) as guard:
        assert send(guard, plain, "POST", "/step", *write("name", word)) == 200
        assert send(guard, plain, "POST", "/step", *write("do", word)) == 403
        gate = guard.let_one_final_through()
        assert send(guard, plain, "POST", "/step", *write("do", word)) == 403
        assert gate.is_open
    assert plain.writes == ["POST /step"]


def test_a_final_rule_can_spell_the_bytes_of_a_page_that_is_not_utf8(plain):
    with plain.guard(allow=["POST /step"], final=["POST /step?do=Best%E4tigen"]) as guard:
        assert send(guard, plain, "POST", "/step", "do=Zur%FCck", FORM) == 200
        assert send(guard, plain, "POST", "/step", "do=Best%E4tigen", FORM) == 403
        gate = guard.let_one_final_through()
        assert send(guard, plain, "POST", "/step", "do=Best%E4tigen", FORM) == 200
        assert gate.wait(WAIT_S).status == 200


def test_a_token_that_ends_in_padding_is_not_taken_for_a_name(plain):
    with Guard() as guard:
        send(guard, plain, "POST", f"/x?{SECRET}=&{SECRET}2==&a=1", f"{SECRET}3=", FORM)
        send(guard, plain, "POST", "/x", "empty=&b=1", FORM)
    assert [held.fields for held in guard.held] == [("a",), ("empty", "b")]


def test_a_write_by_another_method_than_the_rules_does_not_use_the_gate_up(plain):
    with ManagedGuard(allow=["PUT /apply"], final=["POST /apply"]) as guard:
        guard.let_one_final_through()
        assert [send(guard, plain, method, "/apply") for method in ("PUT", "POST")] == [403, 200]
    assert plain.writes == ["POST /apply"]


@pytest.mark.parametrize(("second", "ambiguous"), [("/apply", True), ("/apply/check", False)])
def test_two_different_requests_under_one_rule_leave_the_fate_ambiguous(plain, second, ambiguous):
    with ManagedGuard(final=["POST /apply*"]) as guard:
        gate = guard.let_one_final_through()
        assert [send(guard, plain, "POST", path) for path in ("/apply/check", second)] == [200, 403]
    assert gate.close().ambiguous is ambiguous


def test_the_gate_writes_nothing_once_it_is_too_late_though_nobody_has_closed_it(plain):
    with ManagedGuard(final=["POST /apply"]) as guard:
        gate = guard.let_one_final_through(lambda: True)
        assert send(guard, plain, "POST", "/apply") == 502
    assert (gate.close().may_have_left, plain.writes) == (False, [])


@pytest.mark.parametrize(("with_socket", "held"), [(False, []), (True, ["final_button"])])
def test_a_second_press_is_held_if_a_socket_could_have_carried_the_first(plain, with_socket, held):
    with ManagedGuard(allow=["WEBSOCKET /live"]) as guard:
        guard.let_one_final_through()
        if with_socket:
            send(guard, plain, "GET", "/live", headers={"Upgrade": "websocket"})
        for event in ("click", "submit", "click"):
            send(guard, plain, "GET", f"{PATH}press?label=Send&method=POST&final={event}")
    assert [each.reason for each in guard.held] == held
