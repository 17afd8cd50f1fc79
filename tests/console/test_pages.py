"""What the console's pages say and what their forms do, for a browser without JavaScript."""

import re
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from html.parser import HTMLParser
from urllib.parse import quote

import pytest
from starlette.testclient import TestClient

from actlatch import Engine, NotSent, Policy, Request
from actlatch.admin import browsing
from actlatch.console.pages import views, words
from actlatch.lifecycle.table import GUARDS, TABLE
from actlatch.store import browsing as queries
from support import raising
from support.shop import POLICY, PREFIX, Shop

pytestmark = pytest.mark.slow

PAGES = ("/", "/actions", "/action?id=refund:B-17", "/overview", "/policy")


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status, self.html = response.status_code, response.text
        self.tags, self.forms, self._texts, self._button = [], [], [], None
        self.feed(response.text)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.tags.append((tag, attributes))
        self._texts.append(" " * (tag in ("dd", "dt", "td", "li", "span", "small", "br")))
        if tag == "form":
            self.forms.append({"action": attributes.get("action"), "fields": {}, "buttons": {}})
        elif tag == "input" and attributes.get("type") == "hidden":
            self.forms[-1]["fields"].setdefault(attributes["name"], []).append(attributes["value"])
        elif tag == "button" and "hidden" not in attributes:
            self._button = attributes

    def handle_data(self, data):
        self._texts.append(data)
        if self._button is not None:
            self.forms[-1]["buttons"][data], self._button = self._button, None

    @property
    def buttons(self):
        return [label for form in self.forms for label in form["buttons"]]

    @property
    def next(self):
        links = (each["href"] for _, each in self.tags if each.get("rel") == "next")
        return next((link.removeprefix(PREFIX) for link in links), None)

    @property
    def ids(self):
        return re.findall(r'<a class="id" [^>]*><bdi>(.*?)</bdi>', self.html)


class Visitor:
    def __init__(self, client):
        self.client = client

    def get(self, path):
        return Page(self.client.get(PREFIX + path))

    def press(self, page, label, **typed):
        form = next(form for form in page.forms if label in form["buttons"])
        button = form["buttons"][label]
        pressed = {button["name"]: button["value"]} if "name" in button else {}
        data = form["fields"] | pressed | typed
        return Page(self.client.post(button.get("formaction", form["action"]), data=data))


@pytest.fixture
def shop(request):
    return Shop(request.getfixturevalue(getattr(request, "param", "world")))


@pytest.fixture
def user(shop):
    headers = {"Origin": "http://localhost", "Accept": "text/html"}
    with TestClient(shop.app, "http://localhost", headers=headers) as client:
        yield Visitor(client)


on_both_stores = pytest.mark.parametrize(
    "shop", ["world", pytest.param("postgres_world", marks=pytest.mark.long)], indirect=True
)


@on_both_stores
def test_the_pages_show_what_a_person_needs_in_order_to_decide(shop, user):
    shop.fill()
    home, _, action, overview, policy = map(user.get, PAGES)
    assert home.ids == ["refund:B-17", "invoice:2291", "payout:march"]
    for phrase in (
        "amount 480 reason Came damaged",
        "Asked by dee",
        "when amount is over 200",
        "Budget for amount: 5,000 per day 2,213 left",
        "50 per hour for each target 50 left",
        shop.engine.show("invoice:2291").key,
        "Last step reached sent the request",
        "The destination said “not there”",
        "Latest evidence bounce from bo",
        "Approved by bo. It needs 1 more approval",
    ):
        assert phrase in home.text
    assert "Held for approval" in action.text
    assert "a check stopped it: Stopped It needed an approval." in action.text
    assert "Passed Every limit and budget had room" in action.text
    assert "Evidence: bounce by bo" in user.get("/action?id=invoice:2291").text
    for phrase in ("45 confirmed", "How 65 runs ended", "2,787 of 5,000", "mail server is moving"):
        assert phrase in overview.text
    assert "targets cus_*" in policy.text
    assert "viv view" in policy.text


def test_no_page_calls_a_doubt_that_was_given_up_and_reopened_not_sent(shop, user):
    warning, payload = "An earlier attempt may have arrived", {"amount": 250, "fate": "unknown"}
    shop.hold("r1", **payload)
    assert warning not in user.get("/").text
    shop.engine.approve("r1", by="bo")
    shop.engine.run_approved()
    shop.engine.resolve("r1", "failed", "The bank does not answer")
    failed = user.get("/action?id=r1")
    reopened = user.press(failed, "Reopen", note="Try again")
    assert "was not sent" not in reopened.text
    shop.hold("r1", **payload)
    assert [warning in each.text for each in (failed, reopened, user.get("/"))] == [True] * 3
    assert shop.world.arrived == {"r1": 1}


def test_every_move_that_a_history_can_hold_has_plain_words():
    assert {row.trigger for row in TABLE} - set(words.MOVES) == {"deny", "preview"}


def test_every_guard_has_plain_words():
    assert list(words.CHECKS) == list(GUARDS)


def test_an_amount_is_written_as_money_is_and_is_never_rounded():
    written = [words.amount(Decimal(n)) for n in ("4476.6", "2000.0", "5E+3", "0.125", "1.50")]
    assert written == ["4,476.60", "2,000", "5,000", "0.125", "1.50"]


def approve_more_than_fits(shop):
    for id in ("r1", "r2", "r3"):
        shop.hold(id, amount=2000)
        shop.engine.approve(id, by="bo")
    return [shop.run(id, amount=2000) for id in ("r1", "r2", "r3")][-1]


@on_both_stores
def test_an_approved_action_over_a_budget_says_until_when_and_then_goes(shop, user):
    room = approve_more_than_fits(shop).retry_at + timedelta(milliseconds=999)
    shop.run("r3", amount=1)
    why = f"5,000 per day” has no room for it until {room:%Y-%m-%d %H:%M:%S} UTC."
    home, action = user.get("/"), user.get("/action?id=r3")
    assert (why in home.text, "Nothing needs you" in home.text) == (True, False)
    assert why in action.text
    assert "Stopped A limit or a budget had no room" in action.text
    assert "It needed an approval" not in action.text
    listed = user.get("/actions?reason=limit_reached")
    assert (listed.ids, listed.text.count("had no room")) == (["r3"], 2)
    assert user.get("/actions?reason=approved").ids == ["r3"]
    assert shop.world.arrived == {"r1": 1, "r2": 1}
    shop.world.clock.advance(86400)
    assert "held up" not in user.get("/").text + user.get("/action?id=r3").text
    shop.engine.reconcile(send=True)
    assert shop.world.arrived == {"r1": 1, "r2": 1, "r3": 1}
    assert user.get("/actions?reason=limit_reached").ids == []


def test_an_approval_that_ends_before_the_budget_has_room_says_so(shop, user):
    shop.hold("late", amount=2000)
    shop.engine.approve("late", by="bo")
    shop.world.clock.advance(2.5 * 86400)
    approve_more_than_fits(shop)
    assert "It expires before then" in user.get("/action?id=late").text
    assert "It expires before then" not in user.get("/action?id=r3").text


@on_both_stores
def test_a_pause_or_any_other_denial_of_an_approved_action_is_shown(shop, user):
    shop.hold("r1")
    shop.engine.approve("r1", by="bo")
    shop.engine.pause()
    shop.engine.run_approved()
    assert "It cannot go until someone resumes" in user.get("/action?id=r1").text
    shop.engine.resume()
    assert "held up" not in user.get("/action?id=r1").text
    stricter = Policy.parse(POLICY.replace("cus_*", "vip_*"))
    with Engine(stricter, store=shop.world.store(), adapters={"refund": shop.destination}) as other:
        other.run_approved()
    assert "was stopped. The policy does not allow a recipient." in user.get("/").text


def test_a_kept_action_says_what_sends_it_and_what_holds_it_up(shop, user):
    keeping = Policy.parse(POLICY.replace('show = ["amount"]', 'keep_payload = "7d"'))
    down = type("Down", (), {"submit": staticmethod(raising(NotSent("down")))})()
    with Engine(keeping, store=shop.world.store(), adapters={"refund": down}) as other:
        other.run(Request("k1", "refund", "cus_1", {"amount": 100}))
    assert "or a server started with --send runs it" in user.get("/action?id=k1").text
    shop.hold("big", amount=4950)
    shop.engine.approve("big", by="bo")
    shop.engine.run_approved()
    shop.engine.reconcile(send=True)
    assert "k1 is kept, but held up. “Budget for amount" in user.get("/").text
    assert shop.world.arrived == {"big": 1}


def test_an_action_without_a_payload_says_that_only_its_program_can_send_it(shop, user):
    shop.doubt("e1")
    shop.hold("r1")
    shop.engine.reject("r1")
    question = user.press(user.get("/"), "It was not sent", note="Looked")
    for page in (
        user.press(question, "Yes, it was not sent", note="Looked"),
        user.press(user.get("/action?id=r1"), "Reopen", note="A mistake"),
    ):
        assert "The program that asked has to make the request again" in page.text
    assert shop.engine.reconcile(send=True).sent == ()
    shop.doubt("e1")
    shop.hold("r1")
    assert shop.world.arrived == {"e1": 2}


def test_it_arrived_is_offered_only_after_an_attempt(shop, user):
    shop.hold("r1")
    shop.engine.approve("r1", by="bo")
    shop.doubt("e1")
    shop.engine.resolve("e1", "safe", "looked")
    offers = ["It arrived" in user.get(f"/action?id={id}").buttons for id in ("r1", "e1")]
    assert offers == [False, True]


def test_a_review_warns_if_the_selection_needs_more_than_is_left(shop, user):
    for id in ("r1", "r2", "r3"):
        shop.hold(id, amount=2000)
    shop.run("small", amount=0.5)

    def review(*ids):
        return user.press(user.get("/actions"), "Approve…", id=list(ids)).text

    assert "is left" not in review("r1", "r2")
    assert "Together these need 6,000, and only 4,999.50 is left" in review("r1", "r2", "r3")
    for id in ("r1", "r2"):
        shop.engine.approve(id, by="bo")
    shop.engine.run_approved()
    assert "This needs 2,000, and only 999.50 is left" in user.get("/").text


def test_a_first_vote_is_called_one_of_two(shop, user):
    for id in ("p1", "p2", "p3"):
        shop.hold(id, operation="payout")
    review = user.press(user.get("/actions"), "Approve…", id=["p1", "p2"])
    assert user.press(review, "Approve (2)").text.count("It has 1 of 2 approvals") == 2
    page = user.press(user.get("/action?id=p3"), "Approve", note="Fine")
    assert "It has 1 of 2 approvals" in page.text
    assert re.search(r"Approval 1 of 2 by ann \S+ \S+ UTC Fine", page.text)


def test_the_filter_offers_only_reasons_that_occur(shop, user):
    shop.fill()
    options = re.search(r'name="reason">(.*?)</select>', user.get("/actions").html, re.S)[1]
    offered = set(re.findall(r'value="(\w+)"', options))
    assert offered == {"approval_required", "refused", "unknown_after_error"}


def test_every_address_is_under_the_prefix_and_nothing_is_inline(shop, user):
    shop.fill()
    tags = [tag for path in PAGES for tag in user.get(path).tags]
    names = ("href", "src", "action", "formaction")
    addresses = {each[name] for _, each in tags for name in names if name in each}
    assert {each for each in addresses if not each.startswith(f"{PREFIX}/")} == {"#main", "data:,"}
    assert not [tag for tag, each in tags if tag == "style" or "style" in each]
    assert all("src" in each for tag, each in tags if tag == "script")


@on_both_stores
def test_an_approval_lets_the_action_be_sent_once(shop, user):
    shop.hold("r1")
    shown = user.get("/")
    assert "r1: It is approved, and has not been sent yet" in user.press(shown, "Approve").text
    again = user.press(shown, "Approve")
    assert (again.status, "Nothing was done" in again.text) == (409, True)
    assert "1 approved and not sent yet" in user.get("/").text
    assert not shop.world.arrived
    shop.engine.reconcile(send=True)
    assert shop.world.arrived == {"r1": 1}


def test_a_stale_page_cannot_approve_a_later_hold(shop, user):
    shop.hold("r1")
    stale = user.get("/")
    user.press(stale, "Reject", note="Too\r\nmuch")
    rejection = shop.engine.show("r1").history[-1]
    assert (rejection.by, rejection.note) == ("ann", "Too\nmuch")
    user.press(user.get("/action?id=r1"), "Reopen", note="Try again")
    shop.hold("r1")
    assert "It changed after it was shown to you" in user.press(stale, "Approve").text
    assert shop.state("r1") == "held"
    user.press(user.get("/"), "Approve")
    assert shop.state("r1") == "released"


@pytest.mark.parametrize(
    ("name", "buttons", "why"),
    [
        ("dee", ["Reject"], "You asked for this"),
        ("bo", ["Reject"], "You have already approved this"),
        ("viv", [], "you do not have the right to approve"),
        ("ann", ["Approve", "Reject"], "It needs 1 more approval"),
    ],
)
def test_a_person_is_offered_only_what_they_can_do_and_is_told_why(shop, user, name, buttons, why):
    shop.hold("p1", operation="payout")
    shop.engine.approve("p1", by="bo")
    shop.visitor = name
    page = user.get("/")
    assert page.buttons == buttons
    assert why in page.text


def test_not_sent_asks_for_a_confirmation_and_says_why(shop, user):
    shop.doubt("e1")
    question = user.press(user.get("/"), "It was not sent", note="Not in the outbox")
    assert "this can make it happen twice" in question.text
    assert "Not in the outbox" in question.text
    assert shop.state("e1") == "unknown"
    user.press(question, "Yes, it was not sent", note="Not in the outbox")
    assert shop.engine.show("e1").reason == "resolved_safe"


def test_a_confirmation_is_not_offered_for_a_later_submission(shop, user):
    shop.doubt("e1")
    stale = user.get("/")
    shop.engine.resolve("e1", "safe", "looked")
    shop.doubt("e1")
    question = user.press(stale, "It was not sent", note="looked")
    assert question.buttons == []
    assert "It changed after it was shown to you" in question.text


@pytest.mark.parametrize(
    ("label", "state"), [("It arrived", "confirmed"), ("Give it up", "failed")]
)
def test_an_unknown_is_resolved_only_with_a_note(shop, user, label, state):
    shop.doubt("e1")
    refused = user.press(user.get("/"), label, note=" ")
    assert (refused.status, shop.state("e1")) == (400, "unknown")
    user.press(refused, label, note="Looked")
    assert shop.state("e1") == state


@on_both_stores
def test_the_answer_of_verify_is_that_about_the_latest_submission(shop, user):
    shop.doubt("e1")
    shop.engine.verify("e1")
    shop.destination.verdict = OSError("SECRET")
    shop.engine.verify("e1")
    assert "It could not tell (OSError" in user.get("/").text
    assert not shop.world.holds("SECRET")
    shop.engine.resolve("e1", "safe", "looked")
    shop.doubt("e1")
    assert "Automatic check None was made" in user.get("/").text


def test_a_selection_is_reviewed_and_each_item_is_judged_on_its_own(shop, user):
    for id in ("r1", "r2", "r3"):
        shop.hold(id)
    shop.doubt("e1")
    review = user.press(user.get("/actions"), "Approve…", id=["r1", "r2", "r3", "e1", "nope"])
    assert review.text.count("amount 250") == 3
    assert review.text.count("Left out") == 2
    assert shop.state("r1") == "held"
    shop.engine.reject("r2")
    report = user.press(review, "Approve (3)")
    assert "Done for 2 of 3" in report.text
    assert "Not done r2" in report.text
    assert [*map(shop.state, ("r1", "r2", "r3"))] == ["released", "failed", "released"]


def test_another_persons_form_does_not_let_the_requester_approve(shop, user):
    shop.hold("r1")
    page = user.get("/")
    shop.visitor = "dee"
    assert "dee asked for it" in user.press(page, "Approve").text
    assert shop.state("r1") == "held"


@on_both_stores
def test_pause_and_resume_take_effect_and_leave_a_history(shop, user):
    paused = user.press(user.get("/overview"), "Pause", operation="email", reason="Audit")
    assert shop.run("e1", "email").state == "denied"
    assert "email is paused by ann" in user.get("/").text
    resumed = user.press(paused, "Resume")
    assert shop.run("e1", "email").state == "confirmed"
    assert re.search(r"email \S+ \S+ ann Audit \S+ \S+ ann", resumed.text)
    shop.visitor = "viv"
    assert user.get("/overview").buttons == []


def test_evidence_is_stored_under_the_visitors_name(shop, user):
    shop.run("e1", "email")
    user.press(user.get("/action?id=e1"), "Add evidence", kind="receipt", note="Signed")
    (evidence,) = shop.engine.show("e1").evidence
    assert (evidence.kind, evidence.note, evidence.by) == ("receipt", "Signed", "ann")


def test_other_peoples_text_stays_text_and_can_still_be_decided(shop, user):
    odd = '"><img src=x>&amp;\u202e\u3164/?#%41'
    shop.hold(odd, target=f"cus_{odd}", **{odd: [odd]})
    shop.engine.pause(reason=odd, by=odd)
    shop.engine.add_evidence(odd, odd, odd, by=odd)
    for path in ("/", "/actions", "/overview", f"/action?id={quote(odd, safe='')}"):
        page = user.get(path)
        assert '"><img src=x>&amp;U+202E U+3164/?#%41' in page.text
        assert "\u202e" not in page.text
        assert ("img", {"src": "x"}) not in page.tags
    user.press(page, "Approve")
    assert shop.state(odd) == "released"


def test_a_long_or_deep_payload_is_approved_only_where_all_of_it_shows(shop, user):
    deep = "the bottom"
    for _ in range(60):
        deep = {"in": deep}
    shop.hold("long", lines=[f"line {n}." for n in range(3000)])
    shop.hold("deep", deep=deep, empty="", nothing=None, none=[])
    home = user.get("/")
    assert [form["fields"]["id"] for form in home.forms] == [["deep"]]
    assert 'empty "" nothing null none []' in home.text
    assert "the bottom" in home.text
    assert (
        "Left out: long" in user.press(user.get("/actions"), "Approve…", id=["long", "deep"]).text
    )
    whole = user.get("/action?id=long")
    assert len(set(re.findall(r"line \d+\.", whole.text))) == 3000
    assert "Approve" in whole.buttons


@on_both_stores
def test_search_and_filters_match_literally(shop, user):
    shop.run("Old_1", "email")
    shop.world.clock.advance(7200)
    shop.run("oldx1", "email", "100%!")
    shop.hold("r1")
    for query, ids in {
        "": ["r1", "oldx1", "Old_1"],
        "q=OLD": ["oldx1", "Old_1"],
        "q=d_": ["Old_1"],
        "q=%25!": ["oldx1"],
        "state=confirmed&within=1h": ["oldx1"],
        "state=held&operation=refund&reason=approval_required&q=cus": ["r1"],
        "operation=gone": [],
    }.items():
        assert user.get(f"/actions?{query}").ids == ids


@on_both_stores
def test_paging_reaches_each_action_once_however_early_a_search_stops(shop, user, monkeypatch):
    monkeypatch.setattr(views, "ROWS_ON_A_PAGE", 2)
    monkeypatch.setattr(views, "CARDS_ON_A_PAGE", 2)
    monkeypatch.setattr(browsing, "MOST_SEARCHED", 3)
    ids = ["a0", "a1", "a2", "b3", "a4", "b5", "b6", "b7"]
    for id in ids:
        (shop.doubt if id == "b3" else shop.hold)(id, target="cus_1")

    def walk(path):
        page = user.get(path)
        return page.ids + (walk(page.next) if page.next else [])

    assert walk("/") == ids
    assert walk("/actions") == ids[::-1]
    assert walk("/actions?q=a") == walk("/actions?q=a&state=held") == ["a4", "a2", "a1", "a0"]
    assert "One search reads 3 actions" in user.get("/actions?q=a").text
    assert "exactly this id: a0" in user.get("/actions?q=a0").text


@on_both_stores
def test_the_overview_says_where_it_stopped_counting(shop, user, monkeypatch):
    for n in range(3):
        shop.hold(f"r{n}")
        shop.run(f"small{n}", amount=1)
    assert "+" not in user.get("/overview").text
    for name in ("MOST_COUNTED", "MOST_SEARCHED", "MOST_RUNS"):
        monkeypatch.setattr(browsing, name, 2)
    text = user.get("/overview").text
    for phrase in ("2+ held", "1+ confirmed", "the newest 2 runs", "Too much has changed"):
        assert phrase in text


def test_postgresql_lists_a_state_without_reading_the_confirmed_actions(postgres_world):
    Shop(postgres_world).run("e1", "email")
    postgres_world.sql(
        "INSERT INTO actlatch.actions (seq, space, id, operation, target, fingerprint, "
        "created_at, state, updated_at, recipients, submissions, contradicted, entries) "
        "SELECT n + 1, 'live', n, 'email', 'kim', '', 0, CASE WHEN n <= 2000 THEN 'failed' "
        "WHEN n > 18000 THEN 'unknown' ELSE 'confirmed' END, 0, '', 1, 0, 0 "
        "FROM generate_series(1, 20000) AS n"
    )
    postgres_world.sql("ANALYZE actlatch.actions")
    fetched = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = ?"

    def rows_read(tx):
        (before,) = tx.execute(fetched, ("actions",)).fetchone()
        assert len(queries.oldest_in(tx, "live", "unknown", 0, 5)) == 5
        failed, _ = queries.search(tx, "live", queries.Search(state="failed"), 10**6, 5, 100)
        assert len(failed) == 5
        assert queries.count_in(tx, "live", "unknown", 5) == 5
        return tx.execute(fetched, ("actions",)).fetchone()[0] - before

    with closing(postgres_world.store()) as store:
        assert 0 < store.read(rows_read) < 10_000


def test_an_expired_hold_is_not_offered(shop, user):
    shop.hold("r1")
    shop.world.clock.advance(4 * 86400)
    assert user.get("/").buttons == []


def test_the_pages_work_without_graphviz(shop, user, monkeypatch):
    shop.hold("refund:B-17")
    monkeypatch.setenv("PATH", "")
    assert [user.get(path).status for path in PAGES] == [200] * 5
    assert "Graphviz is not installed" in user.get("/policy").text
    assert "Install Graphviz" in user.get("/action/diagram?id=refund:B-17").text


def test_a_diagram_is_drawn_once(shop, user, program, monkeypatch):
    program("dot")
    shop.hold("r1")
    paths = ("/action/diagram?id=r1", "/policy/diagram?operation=refund")
    drawn = [user.get(path).html for path in paths]
    assert "r1 is held" in drawn[0]
    assert "refund in live mode" in drawn[1]
    monkeypatch.setenv("PATH", "")
    assert [user.get(path).html for path in paths] == drawn


def test_a_bad_address_or_form_gets_an_error_that_names_the_cause(user):
    for path, status, cause in (
        ("/action", 400, "names no action"),
        ("/action?id=nope", 404, "no live action with the id nope"),
        ("/action?id=%00", 400, "null character"),
        ("/actions?state=hold", 400, "Did you mean held?"),
        ("/actions?before=" + "9" * 30, 400, "whole number"),
        ("/policy?operation=refnd", 400, "Did you mean refund?"),
    ):
        page = user.get(path)
        assert (page.status, cause in page.text) == (status, True), path
    for path, body, cause in (
        ("/approve", "", "select between 1 and 50"),
        ("/approve", "id=%ff", "UTF-8"),
        ("/approve", "id=a&id=b&seen=x", "one field seen for each"),
        ("/resolve", "id=a&as=maybe", "must be one of"),
        ("/pause", "operation=emial", "Did you mean email?"),
    ):
        page = Page(user.client.post(PREFIX + path, content=body))
        assert (page.status, cause in page.text) == (400, True), body
