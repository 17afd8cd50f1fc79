"""`actlatch hook`: the verdict as a function, then the real command with its faults."""

import io
import json
import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import actlatch
from actlatch import Policy, PolicyError
from actlatch.cli import hook_exit
from actlatch.explore.comparison.changes import compare
from actlatch.hook import call as hook_call
from actlatch.hook import decision as hook
from actlatch.hook.call import ToolCall
from actlatch.hook.verdict import judge
from support.cli import finish, invoke, spawn, start

pytestmark = pytest.mark.usefixtures("no_collector")

POLICY = """
[hook]
allow = ["Read", "mcp__playwright__*"]
deny = ["*browser_file_upload"]
script_tools = ["*browser_run_code*", "*browser_evaluate"]
helpers = ["fill.js"]
handoff = "window.__args"
"""
RULES = Policy.parse(POLICY)._hook
RUN, EVALUATE = "mcp__playwright__browser_run_code_unsafe", "mcp__playwright__browser_evaluate"
NAVIGATE, SNAPSHOT = "mcp__playwright__browser_navigate", "mcp__playwright__browser_snapshot"
SECRET = "hunter2"

HANDOFFS = [
    'window.__args = {"name": "Ana", "n": [1, -2.5e3, true, null]}',
    "window.__args=1;",
    '() => window.__args = "x"',
    '() => (window.__args = {"a": {}})',
    '() => { window.__args = {"a": 1}; }',
    '\r\nasync (page) => {\r\n\twindow.__args = [\r\n"é😀"]\r\n}\r\n',
    "async()=>{window.__args=null}",
    "element => window.__args = []",
    # Dangerous words are data inside a string.
    'window.__args = {"t": "form.submit(); // `${fetch(1)}` /* \\" }); __proto__"}',
    'window.__args = "\\u2028"',
]
NOT_HANDOFFS = [
    "document.forms[0].submit()",
    "window.__args = 1; go()",
    "window.__args = 1\ngo()",
    "window.__args = 1, go()",
    "window.__args = go()",
    'window.__args = "a".constructor',
    'window.__args = "a"\n`b`',
    "window.__args = `${go()}`",
    "window.__args = 1 // fine",
    "window.__args = /* */ 1",
    "// fine\nwindow.__args = 1",
    "window.__args = 1 <!-- fine",
    "window.__args = 1\u2028go()",
    'window.__args = "a\u2028b"',
    'window.__args = "a\u2029b"',
    'window.__args = "a\nb"',
    "window.__args\u00a0= 1",
    'window.__args = {"__proto__": {"a": 1}}',
    'window.__args = [{"a": {"__pr\\u006fto__": null}}]',
    "window.__args = {a: 1}",
    "window.__args = 'a'",
    "window.__args = [1,]",
    "window.__args = NaN",
    "window.__args = -Infinity",
    "window.__args = 010",
    "window.__args = 1n",
    "window.__args = 1\u0661",
    "window.__args = nullish",
    "window.__args == 1",
    "window.__args += 1",
    "window.__args = window.location = 1",
    "window.__args.x = 1",
    "window.__args2 = 1",
    "windowX__args = 1",
    "window.__args =",
    "go(); window.__args = 1",
    "(a = go()) => window.__args = 1",
    "({a}) => window.__args = 1",
    "(window) => window.__args = 1",
    "window => window.__args = 1",
    "async\nx => window.__args = 1",
    "() => { window.__args = 1 }, go()",
    "() => { window.__args = 1 })(go()",
    "() => { window.__args = 1",
    "window.__args = 1)(",
    "window.__args = 1)",
    "(() => { window.__args = 1 })()",
    "function () { window.__args = 1 }",
    "window.__args = " + "[" * 100_000,
]


def verdict(tool, **given):
    return judge(RULES, ToolCall(None, tool, given))


def event(tool="Read", **given):
    call = {"tool_name": tool, "tool_input": given, "tool_use_id": "call_1", "cwd": "/"}
    return json.dumps({"hook_event_name": "PreToolUse", **call}).encode()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "actlatch.toml").write_text(POLICY)
    return tmp_path


@pytest.fixture
def ask(folder, monkeypatch):
    """The command, in this process."""

    def ask(data, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return invoke(folder, "hook", *arguments)

    return ask


def really(folder, data, *arguments, **keys):
    (folder / "input").write_bytes(data)
    with (folder / "input").open() as stdin:
        return spawn(folder, "hook", *arguments, stdin=stdin, **keys)


def ledger(folder):
    return invoke(folder, "ledger", "--json").rows


@pytest.mark.parametrize(
    ("tool", "code"),
    [
        ("Read", None),
        ("mcp__playwright__browser_click", None),
        ("Bash", "unlisted"),
        ("read", "unlisted"),
        ("ReadAndWrite", "unlisted"),
        ("mcp__other__browser_evaluate", "unlisted"),
        ("mcp__playwright__browser_file_upload", "denied"),
    ],
)
def test_a_tool_passes_only_if_it_is_listed_and_not_denied(tool, code):
    decision = verdict(tool, filename="notes.txt")
    assert (decision.passes, decision.code) == (code is None, code)


def test_without_a_hook_table_every_tool_is_refused():
    assert not judge(Policy.parse("")._hook, ToolCall(None, "Read", {})).passes


def test_the_handoff_passes_bare_or_as_the_body_of_an_arrow_function():
    assert [code for code in HANDOFFS if not verdict(EVALUATE, function=code).passes] == []
    assert [code for code in HANDOFFS if not verdict(RUN, code=code).passes] == []


def test_code_that_is_no_handoff_is_refused_with_an_example_that_passes():
    for code in NOT_HANDOFFS:
        decision = verdict(EVALUATE, function=code)
        assert (decision.passes, decision.code) == (False, "inline_code"), code[:80]
        assert "fill.js" in decision.message
    assert verdict(EVALUATE, function=decision.message.partition("code like: ")[2]).passes


def test_without_a_handoff_no_code_passes():
    rules = Policy.parse(POLICY.replace('handoff = "window.__args"', ""))._hook
    assert not judge(rules, ToolCall(None, RUN, {"code": HANDOFFS[0]})).passes


def test_a_helper_passes_only_alone_and_by_its_bare_name():
    assert verdict(RUN, filename="fill.js").code == "helper"
    assert verdict(RUN, filename="fill.js", code="", element=None).passes
    paths = [
        "./fill.js",
        "../fill.js",
        "/tmp/fill.js",
        "a\\fill.js",
        "FILL.js",
        "fill.js\0",
        "fill",
    ]
    refused = [{"filename": name} for name in [*paths, ["fill.js"], {"fill.js": 1}, 0]] + [
        {},
        {"filename": "fill.js", "code": "go()"},
        {"filename": "fill.js", "code": 0},
        {"filename": "fill.js", "function": HANDOFFS[0]},
        {"filename": "fill.js", "args": [1]},
        {"function": HANDOFFS[0], "code": "go()"},
        {"function": HANDOFFS[0], "target": "e1"},
        {"function": [HANDOFFS[0]]},
        {"path": HANDOFFS[0]},
    ]
    assert [given for given in refused if verdict(RUN, **given).passes] == []


def test_another_tool_cannot_save_over_a_helper_or_open_a_script():
    for name in ("fill.js", "./Fill.JS", "/scripts/fill.js", "a\\..\\fill.js", "fill.js/."):
        assert verdict(SNAPSHOT, filename=name).code == "helper_overwrite"
    for url in ("javascript:go()", " \x01JaVa\tScript\n:go()", "data:text/html,<script>"):
        assert verdict(NAVIGATE, url=url).code == "script_url"
    assert verdict(NAVIGATE, url="http://127.0.0.1/?q=javascript:").passes
    assert verdict("Read", file_path="fill.js").passes


@pytest.mark.long
def test_code_that_the_hook_passes_only_assigns_plain_data_in_node(program):
    pieces = [*"(){}[];,=`'\"\\/*\n .$", "\u2028", "go()", "//", "=>", '"__proto__":', "async "]
    chance, passed = random.Random(6), set(HANDOFFS)
    for _ in range(100_000):
        code = chance.choice(HANDOFFS)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(code) + 1)
            code = code[:at] + chance.choice(pieces) + code[at + chance.randint(0, 2) :]
        if verdict(RUN, code=code).passes:
            passed.add(code)
    script = """
        const codes = JSON.parse(require("fs").readFileSync(0, "utf8"));
        const plain = (v) => v === null || ["string", "number", "boolean"].includes(typeof v) ||
            [Object.prototype, Array.prototype].includes(Object.getPrototypeOf(v)) &&
            Object.values(v).every(plain);
        console.log(JSON.stringify(codes.filter((code) => {
            let calls = 0;
            const window = {}, go = () => calls++;
            try { const made = eval(code); if (typeof made === "function") made({}); }
            catch (error) { return !(error instanceof SyntaxError); }
            return calls || Object.keys(window).join() !== "__args" || !plain(window.__args);
        })));
    """
    controls = ["window.__args = 1; go()", 'window.__args = {"__proto__": {}}']
    codes = json.dumps([*sorted(passed), *controls])
    harmful = subprocess.check_output([program("node"), "-e", script], input=codes, text=True)
    assert len(passed) > 1000
    assert json.loads(harmful) == controls


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('alow = ["Read"]', "hook.alow is not a known key. Did you mean allow?"),
        ('allow = "Read"', "hook.allow must be a list"),
        ('deny = ["Bash(rm *)"]', "hook.deny[0] must be one glob"),
        ('deny = ["Edit|Write"]', "hook.deny[0] must be one glob"),
        ('helpers = ["js/fill.js"]', "hook.helpers[0] must be a bare file name"),
        ('helpers = ["fill.js"]', "hook.helpers limits nothing without script_tools"),
        ('handoff = "window[0]"', "hook.handoff must be a name in JavaScript"),
        ('handoff = "window.location"', "hook.handoff must be a name of your own"),
    ],
)
def test_a_bad_hook_table_is_refused_with_its_cause(line, complaint):
    with pytest.raises(PolicyError, match=re.escape(complaint)):
        Policy.parse(f"[hook]\n{line}")


@pytest.mark.parametrize(
    ("old", "new", "directions"),
    [
        ('"Read", ', '"Read", "Bash", ', {"wider"}),
        ('"Read", ', "", {"narrower"}),
        ('"*browser_file_upload"', "", {"wider"}),
        ('"*browser_file_upload"', '"*upload"', {"narrower"}),
        (', "*browser_evaluate"', "", {"wider"}),
        ('"fill.js"', '"fill.js", "go.js"', {"wider"}),
        ("window.__args", "window.other", {"wider"}),
        ('handoff = "window.__args"', "", {"narrower"}),
    ],
)
def test_a_change_of_the_hook_table_gets_the_right_direction(old, new, directions):
    changes = compare(Policy.parse(POLICY), Policy.parse(POLICY.replace(old, new)))
    assert {change.direction for change in changes} == directions


def test_each_decision_has_a_row_with_names_and_no_values(ask, folder):
    assert ask(event(EVALUATE, function=f'window.__args = "{SECRET}"')) == (0, "", "")
    refusals = [ask(event(RUN, code=f"go('{SECRET}')")), ask(event("Bash", command=SECRET))]
    refusals.append(ask(f'{{"{SECRET}'.encode()))
    assert [(r.code, r.out, SECRET in r.err) for r in refusals] == [(2, "", False)] * 3
    rows = ledger(folder)
    assert [(row["target"], row["state"], row["reason"], row["fields"]) for row in rows] == [
        (EVALUATE, "requested", "tool_allowed", {"function": 25}),
        (RUN, "denied", "script_not_allowed", {"code": 13}),
        ("Bash", "denied", "tool_not_allowed", {"command": 7}),
        ("?", "denied", "invalid_input", {}),
    ]
    assert (rows[0]["id"], rows[0]["operation"]) == ("call_1", "hook")
    assert not any(SECRET.encode() in path.read_bytes() for path in folder.glob("actlatch.db*"))
    assert invoke(folder, "audit").code == 0


def test_the_hook_refuses_malformed_input(ask, folder, monkeypatch):
    monkeypatch.setattr(hook_call, "MAX_INPUT_BYTES", 20_000)
    good = event()
    bad = [
        b"",
        b"\xff",
        b"[]",
        b"[" * 10_000,
        good + good,
        good.replace(b"PreToolUse", b"PostToolUse"),
        good.replace(b'"Read"', b'["Read"]'),
        good.replace(b"{}", b"null"),
        good.replace(b"{}", b'{"a": NaN}'),
        good.replace(b'"tool_name"', b'"tool_name": "Bash", "tool_name"'),
        event("mcp__playwright__browser_file_upload\n"),
        event(text="x" * 20_000),
    ]
    for data in bad:
        result = ask(data)
        assert (result.code, result.err[:16]) == (2, "The hook's input"), data[:80]
    assert [row["reason"] for row in ledger(folder)] == ["invalid_input"] * len(bad)
    assert ask(b"\xef\xbb\xbf" + event(**{"\ud800\0": "\ud800"}) + b"\r\n").code == 0


def test_a_pause_refuses_until_it_is_lifted(ask, folder):
    assert ask(event()).code == 0
    invoke(folder, "pause")
    result = ask(event())
    assert (result.code, "paused" in result.err) == (2, True)
    invoke(folder, "resume")
    assert ask(event()).code == 0
    assert ledger(folder)[1]["reason"] == "capability_disabled"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--polcy", "x"], "--polcy"),
        (["--policy", "gone.toml"], "There is no policy at gone.toml"),
        (["--store", "actlatch.toml"], "is not an actlatch store"),
        (["--store", "gone/a.db"], "its folder does not exist"),
    ],
)
def test_the_hook_refuses_when_its_set_up_is_faulty(ask, arguments, complaint):
    result = ask(event(), *arguments)
    assert (result.code, result.out, complaint in result.err) == (2, "", True)


@pytest.mark.parametrize("error", [KeyError(SECRET), SystemExit(0), MemoryError()], ids=repr)
def test_the_hook_refuses_when_its_own_code_raises(ask, monkeypatch, error):
    def broken(*_):
        raise error

    monkeypatch.setattr(hook, "judge", broken)
    result = ask(event())
    assert (result.code, SECRET in result.err) == (2, False)
    assert f"failed with {type(error).__name__}" in result.err


def test_the_real_command_passes_in_silence_and_loads_no_heavy_library(folder):
    (folder / "actlatch.toml").write_text(
        f'{POLICY}[operations.a]\nschema = {{ required = ["a"] }}'
    )
    result = really(folder, event(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    lines = result.err.splitlines()
    assert (result.code, result.out) == (0, "")
    assert all(line.startswith("import time:") for line in lines)
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "actlatch.hook.decision" in loaded
    assert not loaded & {"actlatch.admin.admin", "httpx", "jsonschema", "rich", "transitions"}
    assert len(ledger(folder)) == 1


def test_the_real_hook_command_refuses_with_a_reason(folder):
    result = really(folder, event("Bash"))
    assert (result.code, result.out, "does not list Bash" in result.err) == (2, "", True)


@pytest.mark.parametrize("library", ["click", "attrs"])
def test_the_hook_refuses_when_its_installation_is_broken(folder, library):
    (folder / f"{library}.py").write_text("import a_lost_module")
    result = really(folder, event(), env={"PYTHONPATH": str(folder)})
    assert (result.code, "for a_lost_module" in result.err) == (2, True)


def test_a_refusal_holds_when_its_reason_cannot_be_written(folder):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as stderr:
        assert really(folder, event("Bash"), stderr=stderr).code == 2


def test_the_hook_refuses_when_it_reaches_no_decision_in_time(folder, monkeypatch):
    monkeypatch.setattr(hook_exit, "DEADLINE_S", 0.05)
    reader, writer = os.pipe()
    with os.fdopen(reader) as stdin, os.fdopen(writer, "w"):
        monkeypatch.setattr(sys, "stdin", stdin)
        result = invoke(folder, "hook", "--policy", folder / "actlatch.toml")
    assert (result.code, "no decision" in result.err) == (2, True)


@pytest.mark.long
def test_a_locked_store_or_endless_input_is_a_refusal_before_the_store_gives_up(ask, folder):
    assert ask(event()).code == 0
    with closing(sqlite3.connect(folder / "actlatch.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with start(folder, "hook", stdin=subprocess.PIPE) as waiting:
            result = really(folder, event())
            assert waiting.wait(60) == 2
    assert (result.code, "no decision in 5s" in result.err) == (2, True)
    assert len(ledger(folder)) == 1


@pytest.mark.long
def test_the_hook_refuses_when_a_signal_stops_it(folder):
    process = start(folder, "hook", stdin=subprocess.PIPE)
    # More than a pipe holds, so the hook is reading by the time that this returns.
    process.stdin.write(" " * 1_000_000)
    process.stdin.flush()
    process.send_signal(signal.SIGTERM)
    process.wait(60)
    result = finish(process)
    assert (result.code, "was stopped" in result.err) == (2, True)


@pytest.mark.long
def test_calls_side_by_side_all_pass_and_each_has_its_row(folder):
    (folder / "input").write_bytes(event())
    processes = []
    for _ in range(6):
        with (folder / "input").open() as stdin:
            processes.append(start(folder, "hook", stdin=stdin))
    assert [finish(process) for process in processes] == [(0, "", "")] * 6
    assert len(ledger(folder)) == 6


def test_the_documented_entry_refuses_even_when_the_command_is_missing(folder):
    page = (Path(__file__).parents[2] / "docs/reference/hook.md").read_text()
    (entry,) = json.loads(re.search(r"(?s)```json\n(.*?)```", page)[1])["hooks"]["PreToolUse"]

    def code():
        env = os.environ | {"CLAUDE_PROJECT_DIR": str(folder)}
        command = entry["hooks"][0]["command"]
        return subprocess.run(command, shell=True, input=event(), env=env, cwd="/").returncode

    assert code() == 2
    (folder / ".venv").symlink_to(sys.prefix)
    assert code() == 0


def test_the_manuals_policy_lets_an_agent_load_its_tools_and_ask_but_not_use_a_shell():
    page = (Path(__file__).parents[2] / "docs/reference/hook.md").read_text()
    rules = Policy.parse(re.search(r"(?s)```toml\n(.*?)```", page)[1])._hook
    needed = ["ToolSearch", "WaitForMcpServers", "AskUserQuestion", NAVIGATE]
    calls = [ToolCall(tool=tool, input={}, id="1") for tool in [*needed, "Bash", "Write"]]
    assert [call.tool for call in calls if judge(rules, call).passes] == needed


def test_each_public_name_is_loaded_on_demand_and_no_other():
    assert sorted(name for names in actlatch._HOMES.values() for name in names) == actlatch.__all__
    assert all(getattr(actlatch, name).__name__ == name for name in actlatch.__all__)
    assert not hasattr(actlatch, "Engin")


@pytest.mark.parametrize("name", ["fill.js/x/..", "a\\fill.js\\x\\..\\", "fill.js::$DATA"])
def test_a_path_that_resolves_to_a_helper_cannot_be_saved_to(name):
    assert verdict(SNAPSHOT, filename=name).code == "helper_overwrite"
    assert verdict(SNAPSHOT, filename=name.replace("fill", "page")).passes


def test_check_summarises_the_hook(tmp_path):
    (tmp_path / "actlatch.toml").write_text(POLICY)
    text = invoke(tmp_path, "check").out
    assert re.search(r"\[hook\]\n +allow +Read, mcp__playwright__\*\n", text)
    assert "everything is denied" not in text
    assert invoke(tmp_path, "check", "--json").rows[0]["hook"]["helpers"] == ["fill.js"]
