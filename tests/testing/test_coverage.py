"""`pytest --actlatch-cov`, run on a user's project."""

import json

import pytest

from actlatch import Policy
from actlatch.explore.reach import ROWS
from actlatch.model.states import Mode
from actlatch.testing.coverage import goals

POLICY = """
mode = "live"

[operations.look]
kind = "read"
targets = ["order-*"]

[operations.refund]
targets = ["order-*"]
max_text = 10
approval = { field = "amount", over = 200, expires = "1d" }
limits = [{ sum = "amount", max = 5000, per = "1d" }]
stop_on_unknown = true
idempotent_for = "23h"
absent_after = "1h"
hours = { days = "mon-fri", from = "09:00", to = "17:00", zone = "UTC" }
requires = [{ operation = "charge", id = "charge:{target}" }]

[operations.charge]
targets = ["*"]

[operations.save]
kind = "repeatable"
targets = ["order-*"]
"""

# It uses public names only, and follows the report's advice line by line.
WHOLE_SUITE = """
import itertools, pytest
from actlatch import Observation, Request

IDS = itertools.count()

@pytest.fixture
def engine(actlatch_engine, actlatch_clock):
    actlatch_clock.set("2030-01-07T10:00Z")
    engine = actlatch_engine("actlatch.toml", guards={"sane": lambda r: "odd" not in r.payload})
    engine.run(Request("charge:order-1", "charge", "order-1"))
    return engine

def new(name="refund", target="order-1", **payload):
    return Request(f"r{next(IDS)}", name, target, {"amount": 5, **payload})

@pytest.mark.parametrize("name", ["charge", "refund"])
def test_answers(engine, actlatch_mock, name):
    for late, fault in itertools.product([False, True], [None, "refused", "not_sent"]):
        actlatch_mock.script(fault, late=late)
        state = {None: "confirmed", "refused": "failed", "not_sent": "released"}[fault]
        assert engine.run(new(name)).state == state
    for word in ("complete", "safe", "failed"):
        actlatch_mock.script("error")
        engine.resolve(engine.run(request := new(name)).id, word, "checked")
    engine.reopen(request.id, "again")
    assert engine.run(request).state == "confirmed"
    actlatch_mock.script_recheck(Observation(target="another"))
    engine.resolve(engine.run(new(name)).id, "complete", "it came")
    actlatch_mock.script_recheck(engine.pause)
    assert engine.run(new(name)).state == "released"

@pytest.mark.parametrize("name", ["charge", "refund", "look", "save"])
def test_any_operation(engine, name):
    engine.run(new(name))
    engine.run(new(name, "elsewhere"))
    assert engine.run(new(name, odd=True)).state == "denied"
    assert engine.run(Request("", name, "order-1")).state == "denied"
    engine.pause()
    assert engine.run(new(name)).state == "denied"

def test_repeatable(engine, actlatch_mock):
    for fault in ("refused", "not_sent", None, "error"):
        actlatch_mock.script(fault)
        last = engine.run(Request("same", "save", "order-1"))
    engine.reopen(last.id, "again")
    engine.resolve(last.id, "complete", "it came")
    for step in (Observation(target="another"), engine.pause):
        actlatch_mock.script_recheck(step)
        assert engine.run(new("save")).state == "released"

def test_rules(engine, actlatch_clock):
    for bad in (new(amount="x"), new(amount=9000), new(text="x" * 11), new(target="order-2")):
        assert engine.run(bad).state == "denied"
    a, b, c = (engine.run(new(amount=300)).id for _ in range(3))
    engine.reject(a), engine.approve(b), engine.reject(b)
    actlatch_clock.advance("36h")
    assert [action.id for action in engine.recover()] == [c]
    assert engine.run(new()).reason == "outside_hours"

def test_doubt(engine, actlatch_mock, actlatch_clock):
    actlatch_mock.script("error", "error")
    engine.run(request := new())
    assert engine.run(new()).reason == "target_in_doubt"
    assert engine.run(request).invocations == 1
    actlatch_clock.advance("1h")
    actlatch_mock.script_verify("absent")
    assert engine.verify(request.id).state == "released"
"""

OWN_ENGINES = """
import asyncio
from actlatch import Engine, MockAdapter, Policy, Request
from actlatch.cli import main
from actlatch.testing import check_adapter

def engine(folder, *faults, **options):
    adapters = {"charge": MockAdapter(faults=faults)}
    return Engine(Policy.load(), store=folder / "a.db", mode="mock", adapters=adapters, **options)

def test_async(tmp_path):
    heard = []
    with engine(tmp_path, "refused", listeners=[heard.append]) as made:
        asyncio.run(made.arun(Request("1", "charge", "a")))
    assert heard[-1].state == "failed"

def test_batch_and_command(tmp_path):
    with engine(tmp_path, "error") as made:
        made.run_many([Request("1", "charge", "a"), Request("2", "charge", "a")], 2)
    line = "resolve 1 --as safe --note checked --mode mock --store".split()
    assert main([*line, str(tmp_path / "a.db")]) == 0

def test_adapter():
    def destination(situation):
        mock = MockAdapter()
        yield mock, lambda: mock.sent
    check_adapter(destination, Request("1", "x", "a"), skip=["drop", "hang", "refuse", "down"])
"""


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p actlatch -p no:cacheprovider")
    (pytester.path / "actlatch.toml").write_text(POLICY)
    return pytester


def test_every_move_has_advice():
    assert goals._MOVE_TESTS.keys() == ROWS.keys()


OVER = 'approval = { field = "n", over = 5 }\nlimits = [{ sum = "n", max = %s, per = "1d" }]'
NEEDS = 'requires = [{ operation = "%s", id = "step:{%s}" }]'


@pytest.mark.parametrize(
    ("goal", "possible", "impossible"),
    [
        (("approved", "failed"), OVER % 6, OVER % 5),
        (
            ("hours_permit", "failed"),
            'hours = { to = "23:59", zone = "UTC" }',
            'hours.zone = "UTC"',
        ),
        (("payload_valid", "failed"), NEEDS % ("on", "payload.n"), NEEDS % ("on", "target")),
        (("requested", "claim", "claimed"), NEEDS % ("on", "id"), NEEDS % ("off", "id")),
    ],
)
def test_a_goal_counts_only_if_a_test_could_reach_it(goal, possible, impossible):
    steps = '[operations.off]\n[operations.on]\ntargets = ["t"]\n[operations.op]\ntargets = ["t"]\n'
    for rules, counts in ((possible, True), (impossible, False)):
        operations = Policy.parse(steps + rules).operations
        assert (goal in goals.goals(operations["op"], Mode.LIVE, operations)) is counts


@pytest.mark.long
@pytest.mark.parametrize("workers", [[], ["-p", "xdist", "-n", "2"]], ids=["alone", "xdist"])
def test_the_public_kit_reaches_every_move_and_verdict(project, workers):
    project.makepyfile(WHOLE_SUITE)
    done = project.runpytest_subprocess(*workers, "--actlatch-cov-fail-under", "100")
    done.assert_outcomes(passed=9)
    whole = ["refund: 46 of 46", "save: 19 of 19", "own guards: 2 of 2"]
    done.stdout.fnmatch_lines([f"  {score} (100%)" for score in whole])
    assert done.ret == 0


@pytest.mark.long
def test_a_test_left_out_is_named_and_fails_the_threshold(project):
    project.makepyfile(WHOLE_SUITE)
    options = ("--actlatch-cov=out/cov.mmd", "--actlatch-cov-fail-under=100", "-k", "not doubt")
    done = project.runpytest_subprocess(*options)
    done.assert_outcomes(passed=8)
    missed = [line.split(":")[0].strip() for line in done.outlines if "  missed " in line]
    assert missed == [
        "missed resend (unknown to submitted)",
        "missed absent (unknown to released)",
        "missed target_settled failed",
    ]
    done.stdout.fnmatch_lines(["FAILED: Transition coverage is under 100%."])
    assert done.ret == 1
    assert "<b>resend</b><br>missed#58;<br>refund" in (project.path / "out/cov.mmd").read_text()


@pytest.mark.long
def test_a_tests_own_engines_and_commands_count_and_the_kits_own_do_not(project):
    project.makepyfile(OWN_ENGINES)
    done = project.runpytest_subprocess("--actlatch-cov", "cov.json")
    done.assert_outcomes(passed=3)
    done.stdout.fnmatch_lines(["  refund: 0 of 46 (0%). No test runs it*"])
    results = json.loads((project.path / "cov.json").read_text())["operations"]
    assert {result["policy"] for result in results} == {"actlatch.toml"}
    (charge,) = (result["goals"] for result in results if result["operation"] == "charge")
    moves = {(g["trigger"], g["state"]) for g in charge if g["reached"] and "trigger" in g}
    assert moves == {
        ("claim", "claimed"),
        ("recheck", "rechecked"),
        ("submit", "submitted"),
        ("fail", "failed"),
        ("doubt", "unknown"),
        ("confirm", "confirmed"),
        ("resolve", "released"),
    }


@pytest.mark.long
def test_without_graphviz_the_list_is_printed_and_the_run_passes(project, monkeypatch):
    project.makepyfile(WHOLE_SUITE)
    monkeypatch.setenv("PATH", "")
    done = project.runpytest_subprocess("--actlatch-cov=cov.svg", "-k", "doubt")
    done.stdout.fnmatch_lines(["Total: *", "*cov.svg was not written.*Install Graphviz*"])
    assert done.ret == 0


@pytest.mark.long
def test_a_path_after_the_option_is_tested_and_never_drawn_over(project):
    chosen = project.makepyfile(test_chosen="def test_it(): pass", test_other="assert False")
    before = chosen.read_text()
    done = project.runpytest_subprocess("--actlatch-cov", chosen, "--actlatch-cov-fail-under=1")
    done.assert_outcomes(passed=1)
    done.stdout.fnmatch_lines(["No test made an engine*child processes are not seen."])
    assert done.ret == 1
    refused = project.runpytest_subprocess(f"--actlatch-cov={chosen}")
    refused.stderr.fnmatch_lines(["*cannot draw*End the file's name in one of .svg*"])
    assert chosen.read_text() == before
