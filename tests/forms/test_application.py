"""A whole application in real Chromium: captures, receipts, GraphQL and analytics."""

import hashlib
import json
import subprocess

import pytest

from actlatch import BrowserForm, Engine, NotSent, Policy, Receipt, Refused, Request
from actlatch.browser.contents import MASK
from actlatch.browser.judge import Judge
from actlatch.explore.comparison.changes import compare
from actlatch.testing import Receiver, Reply
from browser.site import Site
from support import eventually
from support.chromium import ARGUMENTS
from support.cli import invoke
from support.form_site import SECRET, html, policy_text, posts, serve

long = pytest.mark.long
REQUEST = Request("../a:1", "apply", "north", {})
CV = b"%PDF\r\n\xff\x00"
FORM = """<meta charset=utf-8><h1>Apply</h1>
<form method=post action=/apply enctype=multipart/form-data>
<input name=name><input name=word type=password><input name=cv type=file><input name=copy hidden>
<button name=go value=yes>Submit</button></form>"""
FIELDS = {"name": "Zoë Quist", "word": MASK, "copy": MASK, "go": "yes"}
FILES = [
    {"name": "cv", "filename": "cv é.pdf", "bytes": 8, "sha256": hashlib.sha256(CV).hexdigest()}
]


def fill(page, request, attempt):
    page.fill("[name=name]", "Zoë Quist")
    page.fill("[name=word]", SECRET)
    page.evaluate("const f = document.forms[0]; f.word.type = 'text'; f.copy.value = f.word.value")
    page.set_input_files("[name=cv]", {"name": "cv é.pdf", "mimeType": "a/b", "buffer": CV})
    page.click("text=Submit")


@pytest.fixture
def site(program, actlatch_receiver):
    program("chromium")
    return serve(actlatch_receiver, **{"forms/north": html(FORM)})


def load(folder, site, **options):
    (folder / "actlatch.toml").write_text(policy_text(site, **options))
    return Policy.load(folder / "actlatch.toml")


def run(policy, fill=fill, **options):
    form = BrowserForm(policy, "apply", fill, **options)
    with Engine(policy, adapters={"apply": form}) as engine:
        outcome = engine.run(REQUEST)
        again = engine.run(REQUEST)
    assert (again.replayed, again.result) == (True, outcome.result)
    return outcome


def captured(folder):
    """The one request of the one capture, which is checked to be the whole application."""
    (capture,) = (folder / "out").iterdir()
    assert sorted(path.name for path in capture.iterdir()) == ["page.png", "request-001.json"]
    assert (capture / "page.png").read_bytes().startswith(b"\x89PNG")
    found = json.loads((capture / "request-001.json").read_bytes())
    assert {field["name"]: field["value"] for field in found["fields"]} == FIELDS
    assert found["files"] == FILES
    stored = b"".join(path.read_bytes() for path in folder.glob("actlatch.db*"))
    assert b"apply" in stored
    assert not any(text in stored for text in (b"Quist", SECRET.encode(), b".pdf"))
    return found


@long
@pytest.mark.parametrize("buttons", [[], ["Submit"]])
def test_a_rehearsal_captures_the_application_and_a_picture_of_its_form(site, tmp_path, buttons):
    shown = []

    def fill_and_look(page, request, attempt):
        fill(page, request, attempt)
        shown.append(page.input_value("[name=name]"))

    form = BrowserForm(load(tmp_path, site, final_buttons=buttons), "apply", fill_and_look)
    (held,) = form.rehearse(REQUEST, capture=tmp_path / "out")
    found = captured(tmp_path)
    assert (found["held"], found["reason"], found["label"]) == (True, held.reason, "Submit")
    assert (shown, posts(site)) == (["Zoë Quist"], [])


@long
def test_a_password_that_is_shown_as_text_is_not_in_the_picture(site, tmp_path):
    def picture(folder, name, word):
        def fill(page, request, attempt):
            page.fill("[name=name]", name)
            page.fill("[name=word]", word)
            page.evaluate("document.forms[0].word.type = 'text'")
            page.click("text=Submit")

        BrowserForm(load(tmp_path, site), "apply", fill).rehearse(REQUEST, capture=folder)
        return next(folder.glob("*/page.png")).read_bytes()

    first = picture(tmp_path / "1", "Ana", "first one")
    assert first == picture(tmp_path / "2", "Ana", "SECOND")
    assert first != picture(tmp_path / "3", "Bo", "first one")


@long
def test_an_unknown_keeps_what_it_sent_and_says_where(site, tmp_path, caplog):
    serve(site, apply=Reply.drop(), **{"forms/north": html(FORM)})
    assert run(load(tmp_path, site), capture=tmp_path / "out").code == "reply_lost"
    assert (captured(tmp_path)["held"], posts(site)) == (False, ["/apply"])
    assert f"Its capture is in {tmp_path / 'out'}" in caplog.text


def raising(error):
    def check(page, request):
        raise error

    return check


@long
@pytest.mark.parametrize(
    ("check", "state", "code"),
    [
        (lambda page, _: Receipt(page.inner_text("h1")), "confirmed", None),
        (lambda page, _: Receipt(" "), "unknown", "http_200, then check_failed"),
        (raising(Refused("post_filled")), "failed", "post_filled"),
        (raising(NotSent("mine")), "unknown", "http_200, then mine"),
    ],
)
def test_check_can_give_a_receipt_or_refuse_and_only_an_unknown_is_captured(
    site, tmp_path, check, state, code
):
    outcome = run(load(tmp_path, site), check=check, capture=tmp_path / "out")
    assert (outcome.state, outcome.code, posts(site)) == (state, code, ["/apply"])
    assert (tmp_path / "out").exists() == (state == "unknown")
    if state == "confirmed":
        assert outcome.result == {"http_status": 200, "held": 0, "receipt": "Received"}


@long
def test_a_refusal_from_fill_after_the_submit_is_still_unknown(site, tmp_path):
    def refusing(page, request, attempt):
        fill(page, request, attempt)
        raise Refused("mine")

    outcome = run(load(tmp_path, site), refusing, capture=tmp_path / "actlatch.toml")
    assert (outcome.state, outcome.code) == ("unknown", "http_200, then mine")


@long
def test_a_graphql_form_saves_its_draft_in_a_rehearsal_and_submits_only_live(site, tmp_path):
    page = """<input id=word type=password><button onclick="go()">Submit</button><script>
    const call = (name) => fetch("/graphql", {
      method: "POST", headers: {"Content-Type": "application/json"},
      body: JSON.stringify({
        operationName: name, query: `mutation ${name} { a }`, variables: {w: word.value},
      }),
    });
    const go = async () => {
      await call("Save"); await fetch("/stats", {method: "POST"}); await call("Send");
    };
    </script>"""

    def fill(page, request, attempt):
        page.fill("#word", SECRET)
        page.click("text=Submit")

    def arrived():
        return [each.json["operationName"] for each in site.requests if each.method == "POST"]

    serve(site, graphql=Reply(json={}), **{"forms/north": html(page)})
    rules = {"allow": ["POST /graphql mutation Save"], "final": ["/graphql?operationName=Send"]}
    policy = load(tmp_path, site, ignore=["/stats"], **rules)
    (held,) = BrowserForm(policy, "apply", fill).rehearse(REQUEST, capture=tmp_path / "out")
    assert (held.reason, arrived()) == ("final", ["Save"])
    (path,) = tmp_path.glob("out/*/*.json")
    assert json.loads(path.read_bytes())["json"]["variables"] == {"w": MASK}
    assert run(policy, fill).result == {"http_status": 200, "held": 0}
    assert arrived() == ["Save", "Save", "Send"]


@long
@pytest.mark.parametrize(("ignore", "state"), [([], "unknown"), (["POST /stats"], "confirmed")])
def test_analytics_after_a_final_button_cast_doubt_unless_ignored(site, tmp_path, ignore, state):
    def fill_and_track(page, request, attempt):
        fill(page, request, attempt)
        page.wait_for_selector("text=Received")
        page.evaluate("fetch('/stats', {method: 'POST'}).then(() => {})")

    rules = {"allow": ["POST /apply"], "final": [], "final_buttons": ["Submit"], "ignore": ignore}
    assert run(load(tmp_path, site, **rules), fill_and_track).state == state
    assert posts(site) == ["/apply"]


@long
def test_chromiums_own_writes_are_stopped_and_leave_no_record(program, tmp_path, monkeypatch):
    """Chromium's updater and its check of accounts are pointed at a site on loopback."""
    verdicts, decide = {}, Judge.decide

    def watched(judge, message):
        if message.host != "127.0.0.1":
            return "ignore"
        verdicts[message.path] = verdict = decide(judge, message)
        return verdict

    def browse(profile, until, *flags):
        quiet = ("--disable-background-networking", "--disable-component-update")
        command = [program("chromium"), *(flag for flag in ARGUMENTS if flag not in quiet), *flags]
        command += ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path / profile}"]
        command += [f"--component-updater=fast-update,url-source={site.url}/update"]
        command += [f"--gaia-url={site.url}", "--ignore-certificate-errors"]
        command += ["--remote-debugging-port=0", site.url]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                eventually(until, 180)
            finally:
                process.terminate()

    monkeypatch.setattr(Judge, "decide", watched)
    own = {"/update", "/ListAccounts"}
    with Site(tls=True) as site, site.guard() as guard:
        site.pages["/"] = "<script>navigator.sendBeacon('/page')</script>"
        proxy = f"--proxy-server={guard.proxy_url}", "--proxy-bypass-list=<-loopback>"
        browse("guarded", lambda: {*own, "/page"} <= verdicts.keys(), *proxy)
        assert ([held.path for held in guard.held], site.writes) == (["/page"], [])
        browse("control", lambda: all(map(site.at, own)))


def test_check_against_judges_ignore_and_a_graphql_rule(tmp_path):
    with Receiver() as site:
        one, two = (load(tmp_path, site, ignore=rules) for rules in (["/a"], ["/b", "/a"]))
        turned = load(tmp_path, site, ignore=["/a", "/b"])
        named = load(tmp_path, site, ignore=["/a"], allow=["POST /graphql mutation Save"])
    pairs = (one, two), (two, one), (two, turned), (one, named)
    changes = [change.direction for old, new in pairs for change in compare(old, new)]
    assert changes == ["wider", "wider", "neutral", "wider"]
    assert "POST /graphql mutation Save" in invoke(tmp_path, "check").out
