"""The guard in real Chromium. Each hold is paired with a control in which the request arrives."""

import socket

import pytest

from actlatch import ActlatchError
from actlatch.browser import Guard
from actlatch.testing import Reply
from browser.forms import BY_LABEL, FORMS, button, form
from browser.site import SECRET, WAIT_S, Site, banner, html, press, redirect, until, visit
from browser.ways import FETCH, OUTSIDE_A_PAGE, WAYS
from support import chromium

long = pytest.mark.long


def matrix(cases, quick=()):
    """Each case over HTTP and HTTPS. All but those in `quick` are long."""
    listed = [
        pytest.param(scheme, name, marks=() if (scheme, name) in quick else long)
        for name in cases
        for scheme in ("http", "https")
    ]
    return pytest.mark.parametrize(("site", "name"), listed, indirect=["site"])


only_http = pytest.mark.parametrize("site", ["http"], indirect=True)
only_https = pytest.mark.parametrize("site", ["https"], indirect=True)


@pytest.fixture(scope="module")
def launch(browser, program):
    """Start another Chromium with more flags."""
    path = program("chromium")
    return lambda *flags: browser.browser_type.launch(
        executable_path=path, args=[*chromium.ARGUMENTS, *flags]
    )


@pytest.fixture(scope="module")
def trusting(launch):
    with launch("--ignore-certificate-errors") as browser:
        yield browser


@pytest.fixture
def able(request, site, name):
    """A browser in which the named way to write works."""
    needs_trust = site.ca_file and name in OUTSIDE_A_PAGE
    return request.getfixturevalue("trusting" if needs_trust else "browser")


@matrix(FORMS, quick=[("https", "plain form"), ("http", "review page")])
def test_a_form_is_rehearsed_up_to_its_last_request(browser, site, name):
    case = FORMS[name]
    site.pages = case.pages
    whole = [*case.steps, case.last]
    with visit(browser, site) as page:
        press(page, *case.presses)
        until(page, lambda: site.writes == whole)

    with site.guard(**case.rules) as guard, visit(browser, site, guard) as page:
        press(page, *case.presses)
        [held] = guard.wait_for(1, WAIT_S)
        assert f"actlatch held {held}." in banner(page)
    assert site.writes == whole + case.steps
    assert (held.method, held.path, held.label, held.step, held.fields, held.reason) == case.held
    assert SECRET not in repr(guard.held)


@matrix(WAYS)
def test_a_way_to_write_arrives_unguarded_and_is_held_under_the_guard(able, site, name):
    way = WAYS[name]
    site.pages = way.pages
    with visit(able, site) as page:
        way.act(page)
        until(page, lambda: site.at("/w"))
    arrived, hops = len(site.at("/w")), len(site.at("/hop"))

    rules = {"allow": ["POST /step", "POST /hop"], "final": ["/w"] if way.method == "GET" else []}
    with site.guard(**rules) as guard, visit(able, site, guard) as page:
        page.evaluate("fetch('/step', {method: 'POST'})")
        way.act(page)
        until(page, lambda: guard.held)
    assert {(held.method, held.path) for held in guard.held} == {(way.method, "/w")}
    assert SECRET not in repr(guard.held)
    assert len(site.at("/w")) == arrived
    assert (len(site.at("/step")), len(site.at("/hop"))) == (1, 2 * hops)


@matrix(["WebSocket", "service worker", "multipart form", "beacon on closing"])
def test_a_way_to_write_arrives_under_the_guard_once_it_is_allowed(able, site, name):
    site.pages = WAYS[name].pages
    with site.guard(allow=["/w"]) as guard, visit(able, site, guard) as page:
        WAYS[name].act(page)
        until(page, lambda: site.at("/w"))
    assert guard.held == []


@long
@only_https
def test_a_service_worker_cannot_start_over_https_in_an_ordinary_browser(browser, site):
    site.pages = WAYS["service worker"].pages
    with site.guard(allow=["/w"]) as guard, visit(browser, site, guard) as page:
        failure = page.evaluate("navigator.serviceWorker.register('/worker.js').catch(String)")
    assert failure.startswith("SecurityError")


@matrix([name for name in WAYS if name.startswith(("Enter", "frame", "popup", "open", "closed"))])
def test_the_script_alone_holds_a_final_button_wherever_the_form_is(browser, site, name):
    site.pages = WAYS[name].pages
    for labels, reasons in [(["Other"], []), (["Send"], ["final_button"])]:
        guard = site.guard(allow=["/w"], final_buttons=labels)
        with guard, visit(browser, site, guard) as page:
            WAYS[name].act(page)
            until(page, lambda: guard.held if reasons else site.at("/w"))  # noqa: B023
        assert [held.reason for held in guard.held] == reasons
        assert site.writes == ["POST /w"]


@matrix(
    ["stop"],
)
def test_once_the_proxy_stops_nothing_gets_through(browser, site, name):
    attempt = f"{FETCH}.then(() => 'sent', () => 'failed')"
    guard = site.guard(allow=["/w"])
    with guard, visit(browser, site, guard) as page:
        assert page.evaluate(attempt) == "sent"
        before = site.requests
        guard.__exit__()
        assert page.evaluate(attempt) == "failed"
        with pytest.raises(Exception, match="ERR_PROXY_CONNECTION_FAILED"):
            page.goto(site.url + "/read")
    assert site.requests == before


@matrix(["allowed", "final"])
def test_a_lost_reply_makes_chromium_repeat_a_post_but_not_under_the_guard(browser, site, name):
    site.pages = {"/": form("Review", "/apply", button("Submit")), "/apply": Reply.drop()}
    with visit(browser, site) as page:
        press(page, "Submit")
        until(page, lambda: len(site.writes) >= 2)
    before = len(site.writes)

    rules = {"allow" if name == "allowed" else "final": ["/apply"]}
    with site.guard(**rules) as guard, visit(browser, site, guard) as page:
        gate = guard.let_one_final_through()
        press(page, "Submit")
        assert "may have arrived" in banner(page)
        assert gate.close().stage == ("written" if name == "final" else "untouched")
    assert len(site.writes) == before + 1


@matrix([name for name in FORMS if {"final", "final_buttons"} & set(FORMS[name].rules)])
def test_the_gate_lets_a_forms_last_request_through_once(browser, site, name):
    case = FORMS[name]
    site.pages = case.pages
    with site.guard(**case.rules) as guard, visit(browser, site, guard) as page:
        press(page, *case.presses[:-1])
        gate = guard.let_one_final_through()
        press(page, case.presses[-1])
        fate = gate.wait(WAIT_S)
    assert (fate.stage, fate.status, fate.ambiguous) == ("answered", 200, False)
    assert site.writes == [*case.steps, case.last]


@long
@pytest.mark.parametrize("status", [307, 308])
def test_the_gate_holds_a_repost_even_to_an_allowed_url(browser, site, status):
    site.pages = {"/": form("Review", "/apply", button("Go")), "/apply": redirect(status, "/step")}
    with (
        site.guard(allow=["/step"], final=["/apply"]) as guard,
        visit(browser, site, guard) as page,
    ):
        gate = guard.let_one_final_through()
        press(page, "Go")
        [held] = guard.wait_for(1, WAIT_S)
        assert "may have arrived" in banner(page)
    assert (held.path, held.reason, gate.close().status) == ("/step", "repeat", status)
    assert site.writes == ["POST /apply"]


@long
@only_http
def test_the_gate_lifts_the_scripts_hold_only_once(browser, site):
    site.pages = {"/": button("Submit", FETCH)}
    with site.guard(**BY_LABEL) as guard, visit(browser, site, guard) as page:
        press(page, "Submit")
        gate = guard.let_one_final_through()
        press(page, "Submit")
        assert gate.wait(WAIT_S).status == 200
        press(page, "Submit")
    assert [held.reason for held in guard.held] == ["final_button", "final_button"]
    assert site.writes == ["POST /w"]


@long
@only_http
def test_a_script_that_cannot_reach_the_proxy_holds_even_under_the_gate(browser, site):
    policy = """<meta http-equiv="Content-Security-Policy" content="connect-src 'none'">"""
    site.pages = {"/": policy + form("Review", "/step", button("Next step") + button("Submit"))}
    with site.guard(**BY_LABEL) as guard, visit(browser, site, guard) as page:
        gate = guard.let_one_final_through()
        press(page, "Submit")
        assert "Submit" in banner(page)
        press(page, "Next step")
        page.get_by_text("Thank you").wait_for()
    assert (site.writes, gate.close().stage) == (["POST /step"], "untouched")


@long
@only_http
def test_the_banner_shows_a_buttons_label_as_text_and_not_as_html(browser, site):
    site.pages = {"/": form("Review", "/apply", button("&lt;b&gt;Go"))}
    with site.guard() as guard, visit(browser, site, guard) as page:
        press(page, "<b>Go")
        assert "<b>Go" in banner(page)


@long
@only_http
def test_webrtc_sends_udp_unguarded_and_the_script_removes_it(browser, site):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(WAIT_S)
        call = f"""async () => {{
          window.peer = new RTCPeerConnection(
            {{iceServers: [{{urls: 'stun:127.0.0.1:{server.getsockname()[1]}'}}]}});
          peer.createDataChannel('x');
          await peer.setLocalDescription();
        }}"""
        with visit(browser, site) as page:
            page.evaluate(call)
            assert server.recv(2048)
        with site.guard() as guard, visit(browser, site, guard) as page:
            assert page.evaluate("typeof WebTransport") == "undefined"
            with pytest.raises(Exception, match="RTCPeerConnection is not defined"):
                page.evaluate(call)


@long
@only_https
def test_the_guard_checks_the_sites_certificate_though_its_context_does_not(browser, site):
    with Guard() as guard, visit(browser, site, guard) as page:
        assert "does not trust the site's certificate" in banner(page)
    assert site.requests == []
    with site.guard() as guard, visit(browser, site, guard):
        assert len(site.requests) == 1


@long
@only_https
def test_another_context_of_the_same_browser_does_not_trust_the_guards_ca_certificate(
    browser, site
):
    with (
        site.guard() as guard,
        visit(browser, site, guard),
        browser.new_context(proxy={"server": guard._proxy_url}) as other,
        pytest.raises(Exception, match="ERR_CERT_AUTHORITY_INVALID"),
    ):
        other.new_page().goto(site.url)


@long
def test_a_browser_started_elsewhere_needs_only_the_address_the_hash_and_the_script(launch):
    case = FORMS["review page"]
    with Site(tls=True) as site, site.guard(**case.rules) as guard:
        site.pages = case.pages
        flags = [
            f"--proxy-server={guard._proxy_url}",
            "--proxy-bypass-list=<-loopback>",
            f"--ignore-certificate-errors-spki-list={guard._spki_hash}",
        ]
        with launch(*flags) as other:
            page = other.new_page()
            page.add_init_script(guard._page_script)
            page.goto(site.url)
            press(page, *case.presses)
            assert "Next" in banner(page)
    assert site.writes == case.steps
    assert "final_button" in [held.reason for held in guard.held]


@long
@only_http
def test_options_reach_the_context_unless_they_would_undo_the_guard(browser, site):
    site.pages = {"/": html("")}
    with site.guard() as guard:
        with guard.new_context(browser, user_agent="rehearser") as context:
            context.new_page().goto(site.url)
        with pytest.raises(ActlatchError, match="`proxy`"):
            guard.new_context(browser, proxy={"server": site.url})
    assert site.requests[0].headers["user-agent"] == "rehearser"
    with pytest.raises(ActlatchError, match="not running"):
        guard.new_context(browser)
