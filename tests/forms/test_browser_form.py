"""The browser adapter in real Chromium, with every POST counted at the site."""

import asyncio
import json
import re
import runpy
import threading
import time
from pathlib import Path

import pytest

from actlatch import (
    ActlatchError,
    BrowserForm,
    Engine,
    NotSent,
    OutcomeError,
    Policy,
    PolicyError,
    Refused,
    Request,
)
from actlatch.adapters.browser import adapter
from actlatch.adapters.browser.options import ACCEPTING
from actlatch.adapters.browser.result import Ending, confirmed_status
from actlatch.adapters.browser.setup import Setup
from actlatch.browser.gate import Fate
from actlatch.explore.comparison.changes import compare
from actlatch.model.errors import InDoubt
from actlatch.testing import Receiver, Reply
from support import eventually
from support.cli import invoke
from support.form_site import SECRET, html, policy_text, posts, serve

long = pytest.mark.long
REQUEST = Request("a:1", "apply", "north", {"name": SECRET})


def to_review(page, request, attempt):
    page.fill("input", request.payload["name"])
    page.click("text=Next")
    page.fill("[name=plot]", request.payload["name"])
    attempt.mark("typed the plot")


def fill(page, request, attempt):
    to_review(page, request, attempt)
    page.click("text=Submit")


def received(page, _request):
    page.wait_for_selector("text=Received")
    return True


@pytest.fixture
def site(actlatch_receiver):
    return serve(actlatch_receiver)


@pytest.fixture
def chromium(program):
    program("chromium")


@pytest.fixture
def make(site, tmp_path):
    engines = []

    def make(fill=fill, check=None, site=site, mode=None, **options):
        (tmp_path / "actlatch.toml").write_text(policy_text(site, **options))
        policy = Policy.load(tmp_path / "actlatch.toml")
        form = BrowserForm(policy, "apply", fill, check=check)
        engines.append(Engine(policy, mode=mode, adapters={"apply": form}))
        return form, engines[-1]

    yield make
    for engine in engines:
        engine.close()


def test_a_site_that_reads_the_post_and_drops_gets_one_and_it_is_unknown(chromium, site, make):
    serve(site, apply=Reply.drop())
    _, engine = make(check=lambda page, request: True)
    outcome = engine.run(REQUEST)
    assert (outcome.state, outcome.code) == ("unknown", "reply_lost")
    assert engine.run(REQUEST).replayed
    assert posts(site) == ["/next", "/apply"]


@long
@pytest.mark.parametrize("tls", [False, True])
def test_one_fill_is_held_in_a_rehearsal_and_arrives_once_live(chromium, make, tmp_path, tls):
    states = []
    with Receiver(tls=tls) as site:
        respond = serve(site).respond

        def watching(request):
            if request.path == "/apply":
                states.append(engine.show("a:1").state)
            return respond(request)

        site.respond = watching
        form, engine = make(check=received, site=site)
        (held,) = form.rehearse(REQUEST)
        assert (held.path, held.label, held.fields) == ("/apply", "Submit", ("plot",))
        assert (posts(site), engine.list()) == (["/next"], [])
        assert engine.run(REQUEST).unwrap() == {"http_status": 200, "held": 0}
        assert (posts(site), states) == (["/next", "/next", "/apply"], ["submitted"])
        with pytest.raises(OutcomeError, match=r"^Not rehearsed, since its id is already used"):
            form.rehearse(REQUEST)
    row = engine.ledger(id="a:1")[1]
    assert (row.reason, row.fields) == ("held_in_rehearsal", {"plot": 0})
    assert row.code == "final, button: Submit, step: Review"
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.glob("actlatch.db*"))


@long
def test_a_saved_sign_in_reaches_the_site(chromium, site, make, tmp_path):
    cookie = {"name": "session", "value": "ana", "domain": "127.0.0.1", "path": "/"}
    (tmp_path / "state.json").write_text(json.dumps({"cookies": [cookie]}))
    assert make(storage_state="state.json")[1].run(REQUEST).state == "confirmed"
    (final,) = (request for request in site.requests if request.path == "/apply")
    assert final.headers["cookie"] == "session=ana"


@long
def test_a_repeat_of_the_final_request_is_held(chromium, site, make):
    def twice(page, request, attempt):
        fill(page, request, attempt)
        page.wait_for_selector("text=Received")
        page.evaluate("fetch('/apply', {method: 'POST'})")

    engine = make(twice)[1]
    assert engine.run(REQUEST).unwrap() == {"http_status": 200, "held": 1}
    eventually(lambda: [row.reason for row in engine.ledger()] == [None, "held_in_live_run"])
    assert posts(site) == ["/next", "/apply"]


@long
@pytest.mark.parametrize(
    ("reply", "said", "state", "code"),
    [
        (html("Try again"), False, "unknown", "http_200, then check_failed"),
        (html("Received"), "yes", "unknown", "http_200, then check_failed"),
        (html("Received", 500), True, "unknown", "http_500"),
        (html("Received", 422), True, "failed", "http_422"),
        (Reply(307, headers={"location": "/apply"}), True, "unknown", "http_307"),
        (Reply(303, headers={"location": "/forms/north"}), True, "confirmed", None),
    ],
)
def test_the_sites_reply_decides_a_form_and_check_can_only_add_doubt(
    chromium, site, make, reply, said, state, code
):
    serve(site, apply=reply)
    outcome = make(check=lambda page, request: said)[1].run(REQUEST)
    assert (outcome.state, outcome.code, posts(site)) == (state, code, ["/next", "/apply"])


class Stalling:
    """A `fill` that stops before the final click, and tries it when it is told to."""

    def __init__(self):
        self.waiting, self.go_on, self.over = (threading.Event() for _ in range(3))
        self.error = None

    def __call__(self, page, request, attempt):
        to_review(page, request, attempt)
        self.waiting.set()
        self.go_on.wait(180)
        try:
            page.click("text=Submit")
        except Exception as error:
            self.error = error
        self.over.set()

    def finds_the_page_closed(self):
        self.go_on.set()
        return self.over.wait(60) and "closed" in str(self.error)


@long
def test_a_timeout_after_typing_is_unknown_and_nothing_more_is_clicked(chromium, site, make):
    stalling = Stalling()
    _, engine = make(stalling, keys='timeout = "20s"')
    outcome = engine.run(REQUEST)
    assert (outcome.state, outcome.reason) == ("unknown", "unknown_after_timeout")
    assert "typed the plot" in outcome.message
    assert stalling.finds_the_page_closed()
    assert (posts(site), engine.show("a:1").state) == (["/next"], "unknown")


@long
def test_a_cancel_before_the_final_request_sends_nothing_and_frees_the_id(chromium, site, make):
    stalling = Stalling()
    _, engine = make(stalling)

    async def cancel():
        task = asyncio.create_task(engine.arun(REQUEST))
        assert await asyncio.to_thread(stalling.waiting.wait, 120)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    give_up_at = time.monotonic() + 60
    while engine.show("a:1").state != "released" and time.monotonic() < give_up_at:
        time.sleep(0.02)
    assert engine.show("a:1").code == "cancelled"
    assert stalling.finds_the_page_closed()
    assert posts(site) == ["/next"]
    assert engine.run(REQUEST).state == "confirmed"
    assert posts(site) == ["/next", "/next", "/apply"]


@long
def test_a_pause_ends_a_rehearsal_under_way(chromium, site, make):
    stalling = Stalling()
    form, engine = make(stalling)
    threading.Thread(target=lambda: stalling.waiting.wait(120) and engine.pause("apply")).start()
    with pytest.raises(ActlatchError, match="apply is paused"):
        form.rehearse(REQUEST)
    assert stalling.finds_the_page_closed()


@long
def test_a_fill_that_never_submits_is_not_confirmed(chromium, site, make, monkeypatch):
    monkeypatch.setattr(adapter, "FINAL_WAIT_S", 0.1)
    outcome = make(to_review, lambda page, request: True)[1].run(REQUEST)
    assert (outcome.state, outcome.code, posts(site)) == ("unknown", "no_final_request", ["/next"])


@long
def test_a_final_button_on_a_shared_url_is_held_and_then_sent_once(chromium, site, make):
    request = Request("a:2", "apply", "shared")
    form, engine = make(lambda page, *_: page.click("button"), final_buttons=["Send it"])
    assert ([held.reason for held in form.rehearse(request)], posts(site)) == (["final_button"], [])
    assert (engine.run(request).state, posts(site)) == ("confirmed", ["/next"])


@long
def test_a_reply_to_a_request_before_the_real_submit_does_not_confirm(chromium, site, make):
    post = "await fetch('{}', {{method: 'POST'}});".format
    page = f'<button onclick="(async () => {{ {post("/next")} {post("/real")} }})()">Send</button>'
    serve(site, **{"forms/north": html(page)})
    outcome = make(lambda page, *_: page.click("button"), final_buttons=["Send"])[1].run(REQUEST)
    assert (outcome.code, posts(site)) == ("final_request_ambiguous", ["/next"])


@long
@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"executable": "false"}, "browser_not_started"),
        ({"storage_state": "gone.json"}, "context_not_made"),
        ({}, "page_http_404"),
    ],
)
def test_a_fault_before_fill_uses_no_id(chromium, make, options, code):
    form, engine = make(**options)
    request = Request("a:1", "apply", "nowhere")
    outcome = engine.run(request)
    assert (outcome.state, outcome.code) == ("released", code)
    with pytest.raises(ActlatchError, match=code):
        form.rehearse(request)


@long
def test_the_example_rehearses_and_then_submits_once(chromium, capsys, monkeypatch):
    monkeypatch.setenv("FORM_SITE", "")
    example = Path(__file__).parents[2] / "docs/examples/web_form/apply.py"
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "The rehearsal held POST /apply, button Submit. The site has: /next",
        "The live run is confirmed. The site has: /next /next /apply",
        "A second run is replayed: True. The site has: /next /next /apply",
    ]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"url": "${NO_SUCH_SITE}"}, "unset_variable:NO_SUCH_SITE"),
        ({"executable": "./gone"}, "executable_not_found"),
        ({"ca_file": "gone.pem"}, "guard_not_started"),
    ],
)
def test_a_fault_in_a_forms_set_up_releases_the_action(make, options, code):
    outcome = make(**options)[1].run(REQUEST)
    assert (outcome.state, outcome.code) == ("released", code)


def test_no_browser_is_started_for_a_dry_run_a_mock_a_denial_or_a_pause(site, make):
    assert make(mode="dry-run")[1].run(REQUEST).state == "previewed"
    assert make(mode="mock")[1].run(REQUEST).state == "confirmed"
    form, engine = make()
    assert engine.run(Request("a:2", "apply", "../admin")).reason == "invalid_input"
    engine.pause()
    with pytest.raises(OutcomeError, match=r"^Not rehearsed, since a live run") as refusal:
        form.rehearse(REQUEST)
    assert (refusal.value.outcome.reason, site.requests) == ("capability_disabled", [])


@pytest.mark.parametrize(
    ("ending", "raised", "code"),
    [
        (Ending(Fate("answered", 429)), NotSent, "http_429"),
        (Ending(Fate("answered", 409)), InDoubt, "http_409"),
        (Ending(Fate("answered", 422), ValueError(), timed_out=True), Refused, "http_422"),
        (Ending(Fate("answered", 422, ambiguous=True)), InDoubt, "final_request_ambiguous"),
        (Ending(Fate("answered", 200), NotSent("mine")), InDoubt, "http_200, then mine"),
        (Ending(Fate("answered", 200), timed_out=True), InDoubt, "http_200, then deadline"),
        (Ending(Fate("answered", 200), cancelled=True), InDoubt, "http_200, then cancelled"),
        (Ending(Fate("written"), NotSent(), cancelled=True), InDoubt, "reply_lost"),
        (Ending(Fate("written"), timed_out=True), InDoubt, "reply_late"),
        (Ending(Fate("pressed"), NotSent("mine")), InDoubt, "mine"),
        (Ending(Fate("pressed"), cancelled=True), InDoubt, "no_final_request"),
        (Ending(Fate("not_connected")), NotSent, "not_connected"),
        (Ending(Fate(), Refused("mine")), Refused, "mine"),
        (Ending(Fate(), ValueError(SECRET)), InDoubt, "ValueError"),
    ],
)
def test_a_browser_visit_is_settled_only_by_proof(ending, raised, code):
    with pytest.raises(raised) as signal:
        confirmed_status(ending, ACCEPTING)
    assert signal.value.code == code


def test_every_status_means_to_a_form_what_it_means_to_the_http_adapter():
    found = {}
    for status in range(200, 600):
        try:
            kind = type(confirmed_status(Ending(Fate("answered", status)), ACCEPTING))
        except (NotSent, Refused, InDoubt) as signal:
            kind = type(signal)
        found.setdefault(kind, []).append(status)
    assert found[int] == [*range(200, 207), *range(208, 300), 301, 302, 303]
    assert found[NotSent] == [401, 407, 429]
    assert found[Refused] == [400, 402, 404, 405, *range(410, 418), 422, 423, 426, 428, 431, 451]


@long
@pytest.mark.parametrize(
    ("headers", "not_sent_status", "state"),
    [({}, None, "unknown"), ({"Retry-After": "1"}, None, "released"), ({}, [403], "released")],
)
def test_a_403_releases_a_form_only_for_a_rate_limit_or_on_the_policys_word(
    chromium, site, make, headers, not_sent_status, state
):
    serve(site, apply=Reply(403, body=b"No", headers={"content-type": "text/html", **headers}))
    outcome = make(not_sent_status=not_sent_status)[1].run(REQUEST)
    assert (outcome.state, outcome.code, posts(site)) == (state, "http_403", ["/next", "/apply"])
    assert (outcome.retry_at is not None) == bool(headers)


def test_a_login_cannot_change_the_host_of_the_start_page(site, monkeypatch):
    monkeypatch.setenv("LOGIN", "ann@example.com/a\\b")
    policy = Policy.parse(policy_text(site, url="https://${LOGIN}:pw@example.org/{target}"))
    url = Setup(policy, "apply").start_url("north")
    assert url == "https://ann%40example.com%2Fa%5Cb:pw@example.org/north"


def test_confirm_status_narrows_what_confirms(site):
    assert confirmed_status(Ending(Fate("answered", 303)), [303]) == 303
    with pytest.raises(InDoubt):
        confirmed_status(Ending(Fate("answered", 200)), [303])
    usual, narrow = (Policy.parse(policy_text(site, confirm_status=s)) for s in (None, [303]))
    changes = [*compare(usual, narrow), *compare(narrow, usual)]
    assert [change.direction for change in changes] == ["narrower", "wider"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"final": []}, "needs final or final_buttons"),
        ({"final": ["apply"]}, "operations.apply.options.final[0] must be"),
        ({"final": ["/apply/{target}"]}, "final[0] takes no"),
        ({"args": ["--no-proxy-server"]}, "args[0] must be a --flag"),
        ({"confirm_status": [307]}, "confirm_status must list"),
        ({"not_sent_status": [200]}, "not_sent_status must list"),
        ({"not_sent_status": [302]}, "not_sent_status lists 302, which confirms"),
        ({"url": "https://{target}/"}, "url may have {target} only in its path."),
        ({"keys": 'kind = "read"'}, 'kind must be "action"'),
    ],
)
def test_a_bad_browser_option_is_refused_by_name(make, options, complaint):
    with pytest.raises(PolicyError, match=re.escape(complaint)):
        make(**options)


def test_a_form_that_could_not_work_is_refused_before_it_costs_an_id(site, make, tmp_path):
    async def later(page, request, attempt): ...

    for wrong in (later, lambda page: None, None):
        with pytest.raises(TypeError, match="fill"):
            make(wrong)
    form, engine = make()
    other = Policy.parse(policy_text(site, allow=[]))
    with pytest.raises(PolicyError, match="another operation or policy"):
        Engine(other, store=tmp_path / "other.db", adapters={"apply": form})
    with Engine(engine.policy) as without_fill:
        assert without_fill.run(REQUEST).reason == "adapter_missing"


@pytest.mark.parametrize(
    "options",
    [{"allow": ["POTS /next"]}, {"final": ["https://a.example"]}, {"final_buttons": [" "]}],
)
def test_a_malformed_rule_fails_when_the_policy_is_loaded(site, options):
    with pytest.raises(PolicyError, match=re.escape(f"options.{next(iter(options))}[0]")):
        Policy.parse(policy_text(site, **options))


@long
@pytest.mark.parametrize("then", ["Save", "Autosave"])
def test_a_draft_saved_after_a_submit_that_never_left_does_not_confirm(chromium, site, make, then):
    page = """<form method=post action=/next><input required name=a>
        <button>Send</button><button formnovalidate>Save</button></form>"""
    serve(site, **{"forms/north": html(page)})

    def fill(page, *_):
        page.click("text=Send")
        if then == "Save":
            page.click("text=Save")
        else:
            page.evaluate("fetch('/next', {method: 'POST'})")

    outcome = make(fill, final_buttons=["Send"])[1].run(REQUEST)
    assert (outcome.code, posts(site)) == ("final_request_ambiguous", ["/next"])


@long
def test_an_earlier_request_that_a_wide_final_rule_matches_does_not_confirm(chromium, site, make):
    post = "await fetch('{}', {{method: 'POST'}});".format
    page = f'<button onclick="(async () => {{ {post("/next")} {post("/apply")} }})()">Send</button>'
    serve(site, **{"forms/north": html(page)})
    outcome = make(lambda page, *_: page.click("button"), final=["POST /*"])[1].run(REQUEST)
    assert (outcome.code, posts(site)) == ("final_request_ambiguous", ["/next"])


@long
def test_a_final_button_that_sends_by_get_acts_once(chromium, site, make, monkeypatch):
    monkeypatch.setattr(adapter, "FINAL_WAIT_S", 0.1)
    page = html("<form action=/vote><button name=a value=1>Send</button></form>")
    serve(site, **{"forms/north": page, "vote?a=1": page})

    def twice(page, *_):
        page.click("button")
        page.wait_for_url("**/vote*")
        page.click("button")

    assert make(twice, final_buttons=["Send"])[1].run(REQUEST).code == "no_final_request"
    assert sum(request.path.startswith("/vote") for request in site.requests) == 1


@long
def test_what_is_typed_is_never_a_label_or_a_step(chromium, site, make):
    page = """<h1>Plot</h1><div contenteditable onclick=""><h2 id=rich>x</h2></div>
        <input id=plain type=password onclick="this.select()">"""
    serve(site, **{"forms/north": html(page)})

    def fill(page, *_):
        page.fill("#plain", SECRET)
        page.evaluate("text => rich.textContent = text", SECRET)
        for field in ("#plain", "#rich"):
            page.click(field)
            page.evaluate("fetch('/apply', {method: 'POST'})")

    records = make(fill)[0].rehearse(REQUEST)
    assert [(held.label, held.step) for held in records] == [(None, "Plot")] * 2


@long
def test_a_rehearsal_that_stalls_on_a_held_step_names_it(chromium, site, make):
    def impatient(page, request, attempt):
        page.fill("input", request.payload["name"])
        page.click("text=Next")
        page.wait_for_url("**/next")
        page.fill("[name=plot]", "7", timeout=100)

    with pytest.raises(Exception, match="Timeout") as caught:
        make(impatient, allow=[])[0].rehearse(REQUEST)
    (note,) = caught.value.__notes__
    assert note.startswith("actlatch held: POST /next. If the page needs")
    assert posts(site) == []


def test_check_shows_the_rules_but_no_url_or_query(make, tmp_path):
    make(allow=["POST /next", f"https://a.example/{SECRET}"], final=[f"POST /apply?key={SECRET}"])
    text, as_json = (invoke(tmp_path, "check", *flag).out for flag in ([], ["--json"]))
    assert "POST /next, (a whole URL)" in text
    assert "POST /apply?(a query)" in text
    assert SECRET not in text + as_json
