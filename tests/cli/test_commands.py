import json
import os
import pty
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import attrs
import pytest

from actlatch import Outcome, StoreError
from actlatch.cli import COMMANDS
from actlatch.store.sqlite.store import SqliteStore
from actlatch.testing.receiver import Receiver, Reply
from support import policy_text
from support.cli import finish, invoke, spawn, start, write_policy, write_rows

OPERATOR_COMMANDS = [
    *([name] for name in ("status", "list", "ledger", "pause", "resume", "recover", "audit")),
    ["show", "r0"],
    ["resolve", "r0", "--as", "safe", "--note", "n"],
    ["reopen", "r0", "--note", "n"],
]


@pytest.fixture
def receiver(tmp_path):
    with Receiver() as receiver:
        write_policy(tmp_path, receiver.url)
        write_rows(tmp_path, 3)
        yield receiver


@pytest.fixture
def cli(tmp_path):
    return lambda *arguments, **options: invoke(tmp_path, *arguments, **options)


def states(result):
    return [row["state"] for row in result.rows]


def offered(text, verb):
    """The arguments of the first command `verb` that `text` offers."""
    return shlex.split(re.search(f"run: actlatch ({verb}.*)", text)[1])


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_the_shared_options_and_each_option_is_documented(cli, name):
    usage = cli(name, "--help")
    found = set(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", usage.out))
    manual = (Path(__file__).parents[2] / "docs/reference/commands.md").read_text()
    assert usage.code == 0
    assert {"--policy", "--store", "--json"} <= found
    assert f"actlatch {name}" in manual
    assert [option for option in found if option not in manual] == []


@pytest.mark.slow
def test_loading_a_command_loads_no_other_command_and_no_heavy_library():
    code = (
        "import sys; from actlatch.cli import main; main(['audit', '--help']);"
        "print(sorted({'rich', 'httpx', 'graphviz', 'actlatch.cli.run',"
        " 'actlatch.cli.maintenance'} & sys.modules.keys()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.splitlines()[-1] == "['actlatch.cli.maintenance']"


def test_what_init_writes_runs_as_it_is(cli, tmp_path):
    made = cli("init")
    assert (tmp_path / "actlatch.db").exists()
    assert cli("check", "--json").rows[0]["warnings"] == []
    assert states(cli(*offered(made.out, "run"), "--json")) == ["previewed"] * 3
    assert states(cli("run", "sample.csv", "--mode", "mock", "--json")) == ["confirmed"] * 3
    assert cli("list", "--json").rows == []
    assert cli("run", "sample.csv", "--mode", "live").code == 2


@pytest.mark.parametrize("name", ["actlatch.toml", "sample.csv"])
def test_init_never_overwrites(cli, tmp_path, name):
    (tmp_path / name).write_text("# mine\n")
    assert f"Kept {name}" in cli("init").out
    assert (tmp_path / name).read_text() == "# mine\n"


def test_a_policy_from_init_finds_the_store_that_init_was_given(cli, tmp_path):
    made = cli("init", "--policy", "my conf/p.toml", "--store", "kept.db")
    assert cli(*offered(made.out, "run")).code == 0
    assert [file.name for file in tmp_path.rglob("*.db")] == ["kept.db"]


def test_check_names_each_trap_and_creates_no_store(cli, tmp_path, receiver):
    more = 'proxy = "${SET}"\nheaders = { A = "${UNSET}" }\n[operations.a]\nadapter = "mock"\n'
    write_policy(tmp_path, receiver.url, options=more + '[operations.b]\ntargets = ["x"]')
    result = cli("check", env={"SET": receiver.url, "UNSET": ""})
    assert result.code == 0
    assert re.findall(r"Warning: (\w+ \w+ \w+ \w+)", result.out) == [
        "notify needs the environment",
        "a lists no targets",
        "a has the mock",
        "b names no adapter",
    ]
    assert "variable UNSET " in result.out
    assert receiver.url not in result.out
    assert not (tmp_path / "actlatch.db").exists()


@pytest.mark.parametrize("command", OPERATOR_COMMANDS, ids=lambda command: command[0])
def test_an_operator_command_creates_no_store(cli, tmp_path, receiver, command):
    result = cli(*command)
    assert (result.code, result.out) == (2, "")
    assert "There is no store" in result.err
    assert not (tmp_path / "actlatch.db").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bad.csv"], "line 3"),
        (["absent.csv"], "absent.csv cannot be read"),
        (["rows.csv", "--field", "text"], "NAME=TEMPLATE"),
        (["rows.csv", "--field", "a={text}", "--field", "a={id}"], "given twice"),
        (["rows.csv", "--stop-after", "-1"], "--stop-after"),
        (["rows.csv", "--encoding", "nope"], "no text encoding"),
        (["rows.csv", "--policy", "absent.toml"], "no policy"),
        (["rows.csv", "--store", "bad.csv"], "not an actlatch store"),
        (["rows.csv", "a\rb"], "a\\rb"),
    ],
)
def test_a_bad_run_exits_2_before_any_store_or_send(cli, tmp_path, receiver, arguments, cause):
    (tmp_path / "bad.csv").write_text("id,operation,target\na,notify,t\n,notify,t\n")
    result = cli("run", *arguments, "--json")
    assert (result.code, result.out) == (2, "")
    assert cause in result.err
    assert receiver.requests == []
    assert not (tmp_path / "actlatch.db").exists()


def test_templates_map_any_spreadsheet(cli, tmp_path, receiver):
    (tmp_path / "due.csv").write_bytes("No;Who;Sum\n007;t1;5 €\n".encode("cp1252"))
    options = "--operation notify --id d:{No} --target {Who} --field text=a={Sum} --encoding cp1252"
    assert cli("run", "due.csv", "--json", *options.split()).rows[0]["id"] == "d:007"
    assert [(r.path, r.json) for r in receiver.requests] == [("/t1", {"text": "a=5 €"})]


def test_json_has_the_python_field_names_and_times_in_utc(cli, receiver):
    receiver.script(Reply(429, headers={"Retry-After": "60"}))
    result = cli("run", "rows.csv", "--json", env={"FORCE_COLOR": "1"})
    assert (result.code, result.err) == (1, "")
    assert list(result.rows[0]) == [field.name for field in attrs.fields(Outcome)]
    assert datetime.fromisoformat(result.rows[0]["retry_at"]).tzinfo is UTC


def test_the_summary_tells_replays_from_new_sends_and_names_what_needs_care(
    cli, tmp_path, receiver
):
    cli("run", "rows.csv")
    write_rows(tmp_path, 6)
    receiver.script(Reply(500), Reply(400))
    result = cli("run", "rows.csv")
    assert (result.code, result.err) == (3, "")
    assert "4 confirmed (1 new, 3 replayed)\n  1 failed\n  1 unknown\n" in result.out
    assert "actlatch resolve r3 " in result.out
    assert "actlatch reopen r4 " in result.out
    assert [row["id"] for row in cli(*offered(result.out, "list"), "--json").rows] == ["r4"]


def test_the_summary_does_not_grow_with_the_rows(cli, tmp_path, receiver):
    write_rows(tmp_path, 60)
    out = cli("run", "rows.csv", "--mode", "read-only").out
    assert out.count(" is denied") == 5
    assert "55 more denied (read_only)" in out


@pytest.mark.parametrize(
    ("statuses", "options", "sent", "code"),
    [
        ([401] * 8, [], 5, 1),
        ([401, 500] * 4, [], 5, 3),
        ([401] * 8, ["--stop-after", "2"], 2, 1),
        ([401] * 8, ["--stop-after", "0"], 8, 1),
        ([401] * 4 + [200] + [401] * 3, [], 8, 1),
        ([400] * 8, [], 8, 1),
    ],
)
def test_a_run_stops_after_outages_in_a_row(cli, tmp_path, receiver, statuses, options, sent, code):
    write_rows(tmp_path, 8)
    receiver.script(*map(Reply, statuses))
    result = cli("run", "rows.csv", "--json", *options)
    assert (result.code, len(result.rows), len(receiver.requests)) == (code, sent, sent)
    assert f"{8 - sent} not tried" in result.err if sent < 8 else result.err == ""


def test_the_advice_for_an_untrusted_certificate_gets_the_row_sent(cli, tmp_path):
    write_rows(tmp_path, 1)
    with Receiver(tls=True) as receiver:
        rules = f'adapter = "http"\ntargets = ["*"]\noptions.url = "{receiver.url}"'
        (tmp_path / "actlatch.toml").write_text(policy_text(rules))
        assert "set ca_file in the adapter's options" in cli("run", "rows.csv").out
        assert receiver.requests == []
        rules += f"\noptions.ca_file = '{receiver.ca_file}'"
        (tmp_path / "actlatch.toml").write_text(policy_text(rules))
        assert (cli("run", "rows.csv").code, len(receiver.requests)) == (0, 1)


def test_a_rerun_gets_past_stored_unknowns(cli, tmp_path, receiver):
    write_rows(tmp_path, 7)
    receiver.script(*[Reply(500)] * 5)
    assert "2 not tried" in cli("run", "rows.csv").out
    assert states(cli("run", "rows.csv", "--json")) == ["unknown"] * 5 + ["confirmed"] * 2
    assert len(receiver.requests) == 7


@pytest.mark.long
def test_ctrl_c_leaves_a_true_summary_and_json_comes_row_by_row(cli, tmp_path, receiver):
    receiver.script(Reply(), Reply.hang())
    process = start(
        tmp_path,
        *("run", "rows.csv", "--json"),
        # A suite that was started in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert json.loads(process.stdout.readline())["state"] == "confirmed"
    receiver.wait_for(2)
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert result.code == 130
    assert [(row["id"], row["reason"]) for row in result.rows] == [("r1", "unknown_after_cancel")]
    assert "1 confirmed (1 new, 0 replayed)\n  1 unknown\n  1 not tried\nInterrupted" in result.err
    assert states(cli("list", "--json")) == ["confirmed", "unknown"]
    assert len(receiver.requests) == 2


def test_an_answer_that_follows_ctrl_c_at_once_is_what_the_summary_says(cli, receiver):
    receiver.respond = lambda _request: os.kill(os.getpid(), signal.SIGINT) or Reply(delay=0.05)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = cli("run", "rows.csv", "--json")
    finally:
        signal.signal(signal.SIGINT, before)
    assert (result.code, states(result), len(receiver.requests)) == (130, ["confirmed"], 1)


def test_concurrent_rows_are_printed_in_the_files_order(cli, receiver):
    def last_first(request):
        if request.path == "/t0":
            receiver.wait_for(3)
        return Reply()

    receiver.respond = last_first
    result = cli("run", "rows.csv", "--json", "--concurrency", "3")
    assert (result.code, [row["id"] for row in result.rows]) == (0, ["r0", "r1", "r2"])


def test_wait_sleeps_through_a_limit(cli, tmp_path, receiver):
    write_policy(tmp_path, receiver.url, keys='limits = [{ count = 2, per = "1h" }]')
    assert states(cli("run", "rows.csv", "--json")) == ["confirmed", "confirmed", "denied"]
    write_policy(tmp_path, receiver.url, keys='limits = [{ count = 1, per = "200ms" }]')
    write_rows(tmp_path, 4)
    assert states(cli("run", "rows.csv", "--json", "--wait")) == ["confirmed"] * 4
    assert [request.path for request in receiver.requests] == ["/t0", "/t1", "/t2", "/t3"]


def test_wait_gives_up_on_a_destination_that_always_says_later(cli, receiver):
    receiver.respond = lambda _request: Reply(429, headers={"Retry-After": "0"})
    result = cli("run", "rows.csv", "--json", "--wait", "--stop-after", "1")
    assert (states(result), len(receiver.requests)) == (["released"], 6)


def test_run_approved_sends_what_was_approved_without_the_file(cli, tmp_path, receiver):
    write_policy(tmp_path, receiver.url, keys="approval = true")
    held = cli("run", "rows.csv")
    (tmp_path / "rows.csv").unlink()
    assert (held.code, "hello" in held.out, "hello" in cli("show", "r0").out) == (1, False, True)
    approved = cli(*offered(held.out, "approve"), "--by", "finance")
    assert cli("reject", "r1", "--note", "no").code == 0
    assert receiver.requests == []
    assert cli(*offered(approved.out, "run")).code == 0
    assert [(request.path, request.json) for request in receiver.requests] == [
        ("/t0", {"text": "hello"})
    ]
    assert "finance" in cli("show", "r0").out
    assert [cli("run", *bad).code for bad in ([], ["x.csv", "--approved"])] == [2, 2]


@pytest.mark.long
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_stops_the_sends(tmp_path, receiver, form):
    receiver.script(Reply.hang())
    process = start(tmp_path, "run", "rows.csv", *form)
    receiver.wait_for(1)
    process.stdout.close()
    process.stdout = None
    receiver.release()
    result = finish(process)
    assert (result.code, len(receiver.requests)) == (141, 1)
    assert "1 confirmed (1 new, 0 replayed)\n  2 not tried" in result.err
    assert "Error" not in result.err


def test_a_store_that_fails_in_mid_run_still_leaves_a_summary(cli, receiver, monkeypatch):
    def read(store, body, real=SqliteStore.read):
        if receiver.requests:
            raise StoreError("The disk is full.")
        return real(store, body)

    monkeypatch.setattr(SqliteStore, "read", read)
    result = cli("run", "rows.csv")
    assert (result.code, result.err) == (2, "The disk is full. This run sent nothing for r1.\n")
    assert "1 confirmed (1 new, 0 replayed)\n  1 not tried" in result.out
    assert "1 stopped by the error" in result.out


@pytest.mark.long
def test_the_progress_bar_is_drawn_on_a_terminal_only(cli, tmp_path, receiver):
    ours, theirs = pty.openpty()
    process = start(tmp_path, "run", "rows.csv", stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            screen += chunk
    os.close(ours)
    assert finish(process).code == 0
    assert b"3/3" in screen
    assert cli("run", "rows.csv", env={"FORCE_COLOR": "1"}).err == ""


def test_resolve_and_reopen_try_each_id_and_report_each(cli, receiver):
    receiver.script(Reply(500), Reply(), Reply(500))
    cli("run", "rows.csv")
    result = cli("resolve", "r0", "r1", "nope", "r2", "--as", "failed", "--note", "n", "--json")
    assert (result.code, [row["id"] for row in result.rows]) == (2, ["r0", "r2"])
    assert ["r1" in result.err, "nope" in result.err, result.err.count("\n")] == [True, True, 2]
    reopened = cli("reopen", "r0", "r2", "--note", "fixed", "--by", "ops")
    assert (reopened.code, reopened.out.count("is released")) == (0, 2)
    last = cli("show", "r0", "--json").rows[0]["history"][-1]
    assert (last["by"], last["note"]) == ("ops", "fixed")
    assert cli("run", "rows.csv").code == 0
    assert [request.path for request in receiver.requests[3:]] == ["/t0", "/t2"]


@pytest.mark.parametrize("broken", ["mode = ", None])
@pytest.mark.parametrize("reach", [[], ["--operation", "notify"]])
def test_pause_works_without_a_usable_policy(cli, tmp_path, receiver, broken, reach):
    cli("init")
    policy = tmp_path / "actlatch.toml"
    policy.rename(tmp_path / "good.toml")
    if broken:
        policy.write_text(broken)
    run, store = ("run", "rows.csv", "--policy", "good.toml"), ("--store", "actlatch.db")
    assert "--store" in cli("pause").err
    assert cli("pause", *store, *reach, "--reason", "why").code == 0
    status = cli("status", *store, "--json").rows[0]
    assert (status["mode"], status["pauses"][0]["reason"]) == (None, "why")
    assert (cli(*run).code, len(receiver.requests)) == (1, 0)
    assert cli("resume", *store, *reach).code == 0
    assert (cli(*run).code, len(receiver.requests)) == (0, 3)


def test_the_resume_that_a_mock_run_offers_works(cli, receiver):
    cli("init")
    cli("pause")
    assert cli(*offered(cli("run", "rows.csv", "--mode", "mock").out, "resume")).code == 0
    assert cli("status", "--json").rows[0]["pauses"] == []


def test_list_and_ledger_filter_and_show_no_result(cli, tmp_path, receiver):
    write_policy(tmp_path, receiver.url, options='result_fields = ["ref"]')
    receiver.script(Reply(json={"ref": "receipt-9"}), Reply(400))
    cli("run", "rows.csv")
    assert "receipt-9" in cli("show", "r0").out
    for command in ("list", "ledger"):
        assert "receipt-9" not in cli(command).out + cli(command, "--json").out
        for since, count in (("1h", 3), ("2001-01-01", 3), ("2999-01-01T10:00+02:00", 0)):
            assert len(cli(command, "--since", since, "--json").rows) == count
        assert "duration" in cli(command, "--since", "yesterday").err
    assert states(cli("list", "--reason", "refused", "--json")) == ["failed"]
    assert states(cli("ledger", "--id", "r1", "--json")) == ["failed"]
    assert cli("list", "--operation", "other", "--json").rows == []
    assert "Did you mean unknown?" in cli("list", "--state", "unkown").err


def test_audit_exits_1_on_a_finding(cli, tmp_path, receiver):
    cli("run", "rows.csv")
    assert cli("audit").code == 0
    with closing(sqlite3.connect(tmp_path / "actlatch.db")) as db, db:
        db.execute("UPDATE actions SET submissions = 2 WHERE id = 'r1'")
    result = cli("audit", "--json")
    assert (result.code, [row["id"] for row in result.rows]) == (1, ["r1"])


@pytest.mark.long
def test_recover_settles_what_a_dead_worker_left(cli, tmp_path, receiver):
    receiver.script(Reply.hang())
    with start(tmp_path, "run", "rows.csv") as process:
        receiver.wait_for(1)
        process.kill()
    assert cli("recover", "--json").rows == []
    with closing(sqlite3.connect(tmp_path / "actlatch.db")) as db, db:
        db.execute("UPDATE actions SET lease_until = lease_until - 60")
    assert states(cli("recover", "--json")) == ["unknown"]
    assert len(receiver.requests) == 1


def test_users_text_stays_text_in_colour_on_a_narrow_terminal(cli, tmp_path, receiver):
    id = "[red]it's[/red] :smile: $(x) " + "long " * 30 + "é"
    (tmp_path / "rows.csv").write_text(f"id,operation,target\n{id},notify,t[/b]\n", "utf-8")
    receiver.script(Reply.drop())
    env = {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "20"}
    run = cli("run", "rows.csv", "--target", "t:cat:[b]{operation}", env=env)
    assert "\x1b[" in run.out
    assert offered(run.out, "resolve")[1] == id
    cli("resolve", id, "--as", "complete", "--note", "a\x1b[2J\nb\u202e[/]")
    for command in (["list"], ["ledger"], ["show", id]):
        out = cli(*command, env=env).out
        assert id in out
        assert "t:cat:[b]notify" in out
        assert id.replace("é", "\\xe9") in cli(*command, encoding="ascii").out
    assert "a\\x1b[2J\\nb\\u202e[/]" in out


@pytest.mark.slow
def test_diagram_needs_no_policy_and_creates_no_store(cli, tmp_path):
    dot = spawn(tmp_path, "diagram").out
    assert "digraph" in dot
    assert cli("diagram", "--json").rows[0]["text"] == dot
    assert cli("diagram", "-o", "a.dot").code == 0
    assert cli("diagram", "-o", "a.db").code == cli("diagram", "-o", "no/a.dot").code == 2
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.dot": dot}
    assert "Install Graphviz" in cli("diagram", "-o", "a.svg", env={"PATH": ""}).err
