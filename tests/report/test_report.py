"""The report, as Chromium shows it."""

import base64
import json
import re
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from actlatch import Engine, Policy, Refused, Request
from actlatch.admin import overview, timeline
from actlatch.admin.admin import Admin
from actlatch.hook import decision
from actlatch.model.states import Reason
from actlatch.report.page import report
from actlatch.store.sqlite.store import SqliteStore
from support import eventually
from support.cli import invoke

pytestmark = pytest.mark.slow

POLICY = """mode = "live"
owner = "<b>ops</b>"
[operations.send]
targets = ["*"]
deny_targets = ["ceo"]
approval = { field = "amount", over = 10 }
show = ["text"]
"""
AWKWARD = [
    '</code><img src="http://127.0.0.1:9/x" onerror="document.title=1">',
    "-it's  $(echo two) `echo spaces` {{ 7 * 7 }} &amp;",
    "a\u202eb\u200b \u05e9\u05dc\u05d5\u05dd \U0001f4e8",
    "w" * 1000,
]


class Destination:
    def submit(self, request, attempt):
        if request.payload["fate"] == "lost":
            attempt.mark("<i>typed</i>")
            raise OSError("SECRET-error")
        if request.payload["fate"] == "refused":
            raise Refused("http_422")
        return {"body": "SECRET-result"}


def engine_in(folder, **options):
    (folder / "actlatch.toml").write_text(POLICY)
    policy = Policy.load(folder / "actlatch.toml")
    return Engine(policy, adapters={"send": Destination()}, **options)


def request(id, fate="ok", target="team", amount=1):
    return Request(id, "send", target, {"fate": fate, "amount": amount, "text": "SECRET-payload"})


def write(folder, *arguments, env=None):
    result = invoke(folder, "report", "-o", "report.html", *arguments, env=env)
    assert result.code == 0, result.err
    return folder / "report.html"


def undrawn(folder, *arguments):
    """Without Graphviz, which is quicker."""
    return write(folder, *arguments, env={"PATH": ""})


@pytest.fixture
def visit(page):
    """Open a report. It must ask for nothing else, and raise no error, up to the test's end."""
    opened, requested, errors = [], [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda message: errors.append(message.text))

    def go(file):
        opened.append(file.as_uri())
        page.goto(file.as_uri())
        return page

    yield go
    assert (requested, errors) == (opened, [])


@pytest.fixture(scope="module")
def busy(tmp_path_factory, program):
    program("dot")
    folder = tmp_path_factory.mktemp("busy")
    with engine_in(folder) as engine:
        for id in AWKWARD:
            engine.run(request(id, "lost", target=id))
        for id in ("ok-1", "ok-2", "ok-1"):
            engine.run(request(id))
        engine.run(request("held-1", amount=11))
        engine.run(request("failed-1", "refused"))
        engine.run(request("denied-1", target="ceo"))
        engine.pause("send", reason="<script>alert(1)</script>", by="ops")
        engine.run(request("denied-2"))
        engine.run(request("denied-3"))
    return write(folder)


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def test_the_page_shows_what_the_store_holds_as_text_and_fits_a_phone(busy, visit):
    shown = visit(busy)
    assert texts(shown, "h1") == ["5 actions need a person"]
    assert texts(shown, ".tiles li") == ["4unknown", "1held", "2confirmed", "1failed"]
    legend = ["confirmed 2", "replayed 1", "denied 3", "held 1", "failed 1", "unknown 4"]
    assert texts(shown, ".legend li") == legend
    assert texts(shown, "#denials td b") == ["capability_disabled", "target_not_allowed"]
    assert texts(shown, "#denials td.number") == ["2", "1"]
    names = shown.locator("h4").all_text_contents()
    assert names[:2] == AWKWARD[:2]
    assert names[2].startswith("a\\u202eb\\u200b ")
    key = invoke(busy.parent, "show", AWKWARD[0], "--json").rows[0]["key"]
    assert {key, "<i>typed</i>"} <= set(texts(shown, ".card >> nth=0 >> dd"))
    assert "<script>alert(1)</script>" in texts(shown, ".notice p")[0]
    assert shown.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
    shown.set_viewport_size({"width": 360, "height": 700})
    shown.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert shown.evaluate("document.documentElement.scrollWidth") <= 360

    def filtered(words):
        shown.fill("input", words)
        return texts(shown, "#ledger tr:not([hidden]) .id")

    assert filtered("OK-1 replayed") == ["ok-1"]
    assert filtered("nothing like it") == []
    shown.select_option("select", "denied")
    assert filtered("") == ["denied-3", "denied-2", "denied-1"]
    assert texts(shown, "output") == ["3 of 12"]


def test_a_copied_command_gives_the_shell_the_exact_id(busy, visit, program):
    shown = visit(busy)
    lines = shown.locator("#unknown .command:has-text('It arrived') code").all_text_contents()
    script = "\n".join(["""actlatch() { printf '%s\\0' "$@"; echo; }""", *lines])
    printed = subprocess.check_output([program("sh"), "-c", script], encoding="utf-8")
    calls = [line.split("\0")[:-1] for line in printed.splitlines()]
    assert all(id in call for id, call in zip(AWKWARD, calls, strict=True))
    shown.context.grant_permissions(["clipboard-read", "clipboard-write"])
    shown.locator("#unknown .card >> nth=2 >> button >> nth=0").click()
    shown.wait_for_selector("text=Copied")
    assert shown.evaluate("navigator.clipboard.readText()") == lines[2]
    for call in calls:
        # As offered, the note is empty, so a careless paste settles nothing.
        assert invoke(busy.parent, *call).code == 2
        noted = [word or "found it" for word in call]
        assert invoke(busy.parent, *noted).code == 0


def test_the_page_and_its_pictures_hold_no_payload_result_or_error_text(busy):
    html = busy.read_text(encoding="utf-8")
    pictures = [base64.b64decode(data).decode() for data in re.findall('base64,([^"]+)', html)]
    assert len(pictures) == 2
    assert "SECRET" not in html + "".join(pictures)
    assert b"SECRET-payload" in (busy.parent / "actlatch.db").read_bytes()


def test_an_empty_store_without_graphviz_says_both(tmp_path, visit):
    engine_in(tmp_path).close()
    result = invoke(tmp_path, "report", "-o", "report.html", "--json", env={"PATH": ""})
    assert result.rows == [{"path": "report.html", "unknown": 0, "held": 0}]
    assert "`dot`" in result.err
    shown = visit(tmp_path / "report.html")
    assert texts(shown, "h1") == ["Nothing is on record"]
    assert "Install Graphviz" in texts(shown, "#diagrams")[0]


def test_mock_actions_have_a_report_of_their_own_and_none_needs_a_policy(tmp_path):
    with engine_in(tmp_path, mode="mock") as engine:
        engine.run(request("mock-1", amount=11))
    assert "mock-1" not in undrawn(tmp_path).read_text("utf-8")
    (tmp_path / "actlatch.toml").unlink()
    html = undrawn(tmp_path, "--mode", "mock", "--store", "actlatch.db").read_text("utf-8")
    assert re.search("actlatch approve mock-1 --store .*actlatch.db.* --mode mock", html)


def test_each_reason_that_the_manual_ties_to_a_denial_is_explained():
    manual = (Path(__file__).parents[2] / "docs/reference/reasons.md").read_text("utf-8")
    rows = [
        (reason, section.startswith("A guard said no") or "`denied`" in rest)
        for section in manual.split("\n## ")
        for reason, rest in re.findall(r"(?m)^\| `(\w+)` \|(.*)", section)
    ]
    assert {reason for reason, _ in rows} == set(Reason)
    assert set(overview.DENIALS) == {reason for reason, denies in rows if denies}


def test_a_cancel_is_a_denial_only_before_the_claim(tmp_path):
    with engine_in(tmp_path) as engine:
        for id in ("early", "late", "guarded"):
            engine.run(request(id, target="ceo"))
        for sql in (
            "UPDATE ledger SET reason = 'cancelled' WHERE id <> 'guarded'",
            "UPDATE ledger SET state = 'released' WHERE id <> 'early'",
        ):
            engine._store.write(lambda tx, sql=sql: tx.execute(sql, ()), False)
        found = engine._store.read(lambda tx: overview.gather(engine._setting, tx))
    assert {d.reason: d.runs for d in found.denials} == {"cancelled": 1, "target_not_allowed": 1}


def test_a_tool_call_that_the_hook_passed_is_allowed_and_not_unfinished(tmp_path):
    policy = Policy.parse('[hook]\nallow = ["Read"]')
    with Engine(policy, store=tmp_path / "s.db") as engine:
        for tool in ("Read", "Read", "Bash"):
            event = {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": {}}
            decision.decide(policy, engine.status().store, json.dumps(event).encode())
        found = engine._store.read(lambda tx: overview.gather(engine._setting, tx))
    assert found.timeline.totals == {"allowed": 2, "denied": 1}
    assert [(d.reason, bool(d.meaning)) for d in found.denials] == [("tool_not_allowed", True)]


def test_an_unused_approval_and_a_conflict_are_pointed_out(tmp_path):
    with engine_in(tmp_path) as engine:
        engine.run(request("held-1", amount=11))
        assert 'class="notice"' not in undrawn(tmp_path).read_text("utf-8")
        engine.approve("held-1")

    class Overruled:
        def submit(self, request, attempt):
            answer.wait(60)

    answer = threading.Event()
    hasty = Policy.parse(POLICY + 'timeout = "50ms"')
    with Engine(hasty, store=tmp_path / "actlatch.db", adapters={"send": Overruled()}) as engine:
        eventually(lambda: engine.run(request("late-1")).state == "unknown")
        engine.resolve("late-1", "failed", "not found")
        answer.set()
        eventually(engine.audit)
    html = undrawn(tmp_path).read_text("utf-8")
    assert "1 action approved and not sent yet" in html
    assert "1 action had a conflict" in html


def test_the_report_overwrites_neither_store_nor_policy_and_creates_no_store(tmp_path):
    engine_in(tmp_path).close()
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for name in ("actlatch.db", "actlatch.db-wal", "./actlatch.toml", "no/folder.html"):
        assert invoke(tmp_path, "report", "-o", name, env={"PATH": ""}).code == 2
    assert invoke(tmp_path, "report", "-o", "r.html", "--store", "other.db").code == 2
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.long
def test_postgresql_gives_the_same_figures_as_sqlite(tmp_path, postgres_world):
    def figures(store):
        with engine_in(tmp_path, store=store) as engine:
            for one in ("ok", "ok", "lost", "refused"):
                engine.run(request(one, one))
            engine.run(request("denied", target="ceo"))
            for id in ("held", "approved"):
                engine.run(request(id, amount=11))
            engine.approve("approved")
            found = engine._store.read(lambda tx: overview.gather(engine._setting, tx))
            assert b"2 actions need a person" in report(Admin.of(engine)).html
        return (
            (found.counts, found.timeline.totals, found.approved, found.conflicts),
            [(denial.reason, denial.operations) for denial in found.denials],
            [row.id for row in found.recent],
        )

    assert figures(postgres_world.store()) == figures(None)


def multiply(folder, count, prefix="", span_s=30 * 86400):
    """A store of `count` actions, copied from three real ones: confirmed, unknown and held."""
    with engine_in(folder) as engine:
        for one in (request("0"), request("1", "lost"), request("2", amount=11)):
            engine.run(one)
    copy = {"id": ":prefix || n", "target": ":prefix || target", "seq": "n + 1", "action": "n + 1"}
    copy["started_at"] = "started_at - :span * (1 - 1.0 * n / :count)"
    copy["n"] = "step"
    with closing(sqlite3.connect(folder / "actlatch.db")) as db, db:
        for table, key in (
            ("actions", "seq"),
            ("ledger", "seq"),
            ("history", "action"),
            ("held_payloads", "action"),
        ):
            columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
            first = ", ".join("n AS step" if name == "n" else name for name in columns)
            db.execute(
                "WITH RECURSIVE copies(n) AS (SELECT 3 UNION ALL SELECT n + 1 FROM copies "
                f"WHERE n + 1 < :count) INSERT INTO {table} "
                f"SELECT {', '.join(copy.get(name, name) for name in columns)} FROM copies "
                f"JOIN (SELECT {first} FROM {table} WHERE {key} <= 3) ON {key} = n % 3 + 1",
                {"count": count, "prefix": prefix, "span": span_s},
            )


@pytest.mark.parametrize("span_s", [0, 47 * 60, 86400, 400 * 86400, 50 * 365 * 86400])
def test_every_run_falls_in_one_of_at_most_48_periods(tmp_path, span_s):
    multiply(tmp_path, 300, span_s=span_s)
    with closing(sqlite3.connect(tmp_path / "actlatch.db")) as db:
        starts = [at for (at,) in db.execute("SELECT started_at FROM ledger")]
    with closing(SqliteStore(tmp_path / "actlatch.db")) as store:
        line = store.read(lambda tx: timeline.timeline(tx, "live", min(starts), max(starts)))
    assert line.totals == {"confirmed": 100, "held": 100, "unknown": 100}
    assert len(line.periods) <= 48
    stamps = [time.strftime("%Y-%m-%d %H:%M", time.gmtime(at)) for at in starts]
    for n, period in enumerate(line.periods):
        later = sum(period.counts.total() for period in line.periods[n:])
        assert later == sum(stamp >= period.start for stamp in stamps)


def test_ids_that_swell_when_quoted_shorten_the_lists(tmp_path):
    multiply(tmp_path, 600, "'" * 990)
    html = undrawn(tmp_path).read_bytes()
    assert len(html) < 5_000_000
    assert b"%d newer unknown actions" % (200 - html.count(b'class="card unknown"')) in html


@pytest.mark.long
@pytest.mark.parametrize(
    ("count", "prefix"), [(100_000, "invoice:"), (3000, "'\u202e" * 495)], ids=["many", "swelling"]
)
def test_a_large_store_stays_under_5_mb_and_says_what_is_left_out(tmp_path, visit, count, prefix):
    multiply(tmp_path, count, prefix)
    file = write(tmp_path)
    assert file.stat().st_size < 5_000_000
    shown = visit(file)
    unknown, held, runs = (
        shown.locator(selector).count() for selector in ("#unknown h4", "#held h4", "#ledger .id")
    )
    assert min(unknown, held, runs) >= 3
    assert texts(shown, "#left-out .command > span") == [
        f"{count // 3 - unknown:,} newer unknown actions",
        f"{count // 3 - held:,} newer held actions",
        f"{count - runs:,} older runs",
    ]
    assert texts(shown, "#unknown h4")[0] == "1"
    assert texts(shown, "#ledger .id")[0].endswith(str(count - 1))


def test_a_pruned_store_says_so_and_does_not_claim_that_nothing_was_denied(tmp_path):
    with engine_in(tmp_path) as engine:
        engine.run(request("a"))
        engine.run(request("b", target="ceo"))
        assert 'id="pruned"' not in undrawn(tmp_path).read_text()
        engine.prune(timedelta(0))
    html = undrawn(tmp_path).read_text()
    assert "The history of 1 action was pruned." in html
    assert "No denial is on record." in html
