import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import pytest

from actlatch import Engine, NotSent, Policy, PolicyError, Request
from actlatch.adapters.command.adapter import CommandAdapter
from actlatch.model.adapter import Attempt
from actlatch.model.errors import InDoubt
from support import eventually

CODES = "not_sent_codes = [75]\nrefused_codes = [65]"
LARGE = {"text": "é" * 500_000}


def policy(argv, options="", rules=""):
    return (
        f'mode = "live"\n[operations.do]\nadapter = "command"\ntargets = ["*"]\n{rules}\n'
        f"[operations.do.options]\nargv = {json.dumps(argv)}\n{options}"
    )


def sh(script, *arguments):
    return ["sh", "-c", script, "sh", *arguments]


def request(id="a", target="room", payload=None):
    return Request(id, "do", target, payload or {"text": "hi"})


def brief(outcome):
    return outcome.state, outcome.code


@pytest.fixture
def load(tmp_path):
    def write(*arguments, **keywords):
        (tmp_path / "actlatch.toml").write_text(policy(*arguments, **keywords))
        return Policy.load(tmp_path / "actlatch.toml")

    return write


@pytest.fixture
def engine(load):
    with ExitStack() as stack:
        yield lambda *args, mode=None: stack.enter_context(Engine(load(*args), mode=mode))


class Pulse:
    """A named pipe that a program and its children hold open for as long as any of them lives."""

    HOLD = "exec 9>pulse; echo >&9; "

    def __init__(self, folder):
        os.mkfifo(folder / "pulse")
        self.fd = os.open(folder / "pulse", os.O_RDONLY | os.O_NONBLOCK)

    def next(self):
        assert select.select([self.fd], [], [], 20)[0], "nothing started, or something lives on"
        return os.read(self.fd, 1)


@pytest.fixture
def pulse(tmp_path):
    pulse = Pulse(tmp_path)
    yield pulse
    os.close(pulse.fd)


def test_the_program_runs_once_beside_the_policy_with_the_request_as_data(
    engine, tmp_path, monkeypatch
):
    script = tmp_path / "send"
    script.write_text(
        '#!/bin/sh\ncat >input\nprintf "%s\\n" "$@" "$TOKEN" "$ACTLATCH_ID" "$ACTLATCH_KEY" '
        '"$ACTLATCH_OPERATION" "$ACTLATCH_TARGET" >>seen\necho private\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("SECRET", "s{target}")
    target = "a b; $(touch x) ${SECRET} \\1"
    made = engine(["./send", "{target}", "--to={target}", "${SECRET}"], 'env.TOKEN = "${SECRET}"')
    assert made.run(request("a", target, LARGE)).unwrap() == {"exit_code": 0}
    assert made.run(request("a", target, LARGE)).replayed
    assert json.loads((tmp_path / "input").read_bytes()) == LARGE
    arguments = [target, f"--to={target}", "s{target}"]
    variables = ["s{target}", "a", made.show("a").key, "do", target]
    assert (tmp_path / "seen").read_text().splitlines() == arguments + variables


@pytest.mark.parametrize("mode", ["live", "mock", "dry-run"])
def test_a_target_is_never_a_flag_and_only_live_mode_runs_the_program(engine, tmp_path, mode):
    made = engine(sh('echo "$1" >>seen', "{target}.txt"), mode=mode)
    assert made.run(request(target="--help")).reason == "invalid_input"
    assert made.run(request(target="a-b")).state in ("confirmed", "previewed")
    seen = [file.read_text() for file in tmp_path.glob("seen")]
    assert seen == (["a-b.txt\n"] if mode == "live" else [])


def test_a_target_that_starts_with_a_dash_is_allowed_inside_a_longer_argument(engine, tmp_path):
    engine(sh('echo "$1" >seen', "--chat={target}")).run(request(target="-100")).unwrap()
    assert (tmp_path / "seen").read_text() == "--chat=-100\n"


@pytest.mark.parametrize(
    ("end", "state", "code", "runs"),
    [
        ("exit 0", "confirmed", None, 1),
        ("exit 75", "released", "exit_75", 2),
        ("exit 65", "failed", "exit_65", 1),
        ("exit 1", "unknown", "exit_1", 1),
        ("exit 127", "unknown", "exit_127", 1),
        ("kill -9 $$", "unknown", "signal_9", 1),
    ],
)
def test_the_exit_code_decides_the_state_and_only_a_released_command_runs_again(
    engine, tmp_path, end, state, code, runs
):
    made = engine(sh(f"echo >>runs; {end}"), CODES)
    for _ in range(2):
        assert brief(made.run(request(payload=LARGE))) == (state, code)
    assert len((tmp_path / "runs").read_text()) == runs


def test_a_program_that_cannot_start_uses_no_id(engine, tmp_path, monkeypatch):
    made, script = engine(["./send", "${SECRET}"]), tmp_path / "send"
    monkeypatch.delenv("SECRET", raising=False)
    assert brief(made.run(request())) == ("released", "unset_variable:SECRET")
    monkeypatch.setenv("SECRET", "s")
    assert brief(made.run(request())) == ("released", "program_not_found")
    script.write_text("echo >>runs")
    assert brief(made.run(request())) == ("released", "program_not_executable")
    script.chmod(0o755)
    assert brief(made.run(request())) == ("released", "program_not_started")
    script.write_text("#!/bin/sh\necho >>runs")
    made.run(request()).unwrap()
    assert (tmp_path / "runs").read_text() == "\n"


def test_nothing_runs_where_its_exit_code_would_be_lost(engine):
    made = engine(sh("exit 1"))
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert brief(made.run(request())) == ("released", "sigchld_ignored")
    finally:
        signal.signal(signal.SIGCHLD, before)
    assert made.run(request()).state == "unknown"


@pytest.mark.parametrize(
    ("script", "form", "kept"),
    [
        ("echo out; echo err >&2", "text", {"output": "out\n"}),
        ("cat", "json", {"output": {"text": "hi"}}),
        ("echo NaN", "json", {"output_fault": "output_not_json"}),
        ("printf '\\377'", "text", {"output_fault": "output_not_text"}),
        ("head -c 3000000 /dev/zero", "text", {"output_fault": "output_too_large"}),
    ],
)
def test_output_is_kept_on_request_and_never_changes_the_verdict(engine, script, form, kept):
    made = engine(sh(script), f'output = "{form}"')
    assert made.run(request()).unwrap() == {"exit_code": 0, **kept}


def test_a_read_gives_the_output_of_a_success_only(engine):
    def read(script):
        made = engine(sh(script), "", 'kind = "read"', mode="read-only")
        return made.read(request(payload=LARGE))

    for script, code in [("cat", "output_too_large"), ("echo half; exit 3", "exit_3")]:
        outcome = read(script)
        assert (outcome.reason, outcome.code, outcome.result) == ("source_unavailable", code, None)
    assert read("echo whole").unwrap() == "whole\n"


@pytest.mark.parametrize(
    "script",
    ["sleep 60 & sleep 60", "exec 8<&0; sleep 60 <&8 & exit 0", "exec <&- >&-; sleep 60", "yes"],
    ids=["input unread", "grandchild holds unread input", "pipes closed", "endless output"],
)
def test_the_deadline_kills_a_commands_whole_process_group(load, pulse, script):
    adapter = CommandAdapter(load(sh(pulse.HOLD + script)).operations["do"])
    with pytest.raises(InDoubt, match="killed_at_deadline"):
        adapter.submit(request(payload=LARGE), Attempt("key", time.monotonic() + 0.6, print))
    assert [pulse.next(), pulse.next()] == [b"\n", b""]


def test_the_deadline_follows_a_program_into_a_group_of_its_own(engine, pulse, program):
    argv = [program("timeout"), "60", *sh(pulse.HOLD + "sleep 60")]
    outcome = engine(argv, "", 'timeout = "700ms"').run(request())
    assert outcome.reason == "unknown_after_timeout"
    assert [pulse.next(), pulse.next()] == [b"\n", b""]


def test_no_program_starts_after_the_deadline(load, tmp_path):
    adapter = CommandAdapter(load(sh("echo >runs")).operations["do"])
    with pytest.raises(NotSent, match="start_timeout"):
        adapter.submit(request(), Attempt("key", time.monotonic(), print))
    assert not (tmp_path / "runs").exists()


def test_a_failed_commands_background_work_is_killed(engine, pulse):
    made = engine(sh(pulse.HOLD + "sleep 60 >/dev/null & exit 75"), CODES)
    assert made.run(request()).state == "released"
    assert [pulse.next(), pulse.next()] == [b"\n", b""]


def test_a_successful_commands_background_work_goes_on(engine, tmp_path):
    engine(sh("(sleep 0.2; echo >delivered) >/dev/null &")).run(request()).unwrap()
    eventually((tmp_path / "delivered").exists)


def test_exit_0_confirms_while_a_child_keeps_the_output_and_the_child_may_still_print(
    engine, tmp_path
):
    child = "for n in $(seq 400); do [ -e go ] || sleep 0.05; done; seq 50000 && echo >delivered"
    made = engine(sh(f"({child}) & echo queued"), 'output = "text"', 'timeout = "10s"')
    assert made.run(request()).unwrap() == {"exit_code": 0, "output": "queued\n"}
    (tmp_path / "go").touch()
    eventually((tmp_path / "delivered").exists)


def test_no_program_starts_after_a_cancel(load, tmp_path):
    adapter = CommandAdapter(load(sh("echo >>runs")).operations["do"])
    with pytest.raises(NotSent, match="cancelled"):
        adapter.submit(request(), Attempt("key", time.monotonic() + 30, print, lambda: True))
    adapter.submit(request(), Attempt("key", time.monotonic() + 30, print))
    assert (tmp_path / "runs").read_text() == "\n"


PARENT = """
import os, signal, sys, threading
from actlatch import Engine, Policy, Request

def fork():
    sys.stdin.readline()
    if os.fork() == 0:
        print(flush=True)
        os.read(0, 1)
        os._exit(0)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=fork, daemon=True).start()
Engine(Policy.load()).run(Request("a", "do", "room"))
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("number", "wrapped"), [(signal.SIGKILL, False), (signal.SIGINT, False), (signal.SIGKILL, True)]
)
def test_the_program_ends_with_its_parent_even_if_a_fork_lives_on(
    load, pulse, tmp_path, program, number, wrapped
):
    wrapper = [program("timeout"), "60"] if wrapped else []
    load(wrapper + sh(f"cat; {pulse.HOLD} sleep 60 & sleep 60"), rules='timeout = "60s"')
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", PARENT], cwd=tmp_path, **pipes) as parent:
        try:
            assert pulse.next() == b"\n"
            os.write(parent.stdin.fileno(), b"\n")
            assert parent.stdout.readline() == b"\n"
            with pytest.raises(BlockingIOError):
                os.read(pulse.fd, 1)
            parent.send_signal(number)
            assert pulse.next() == b""
        finally:
            with suppress(ProcessLookupError):
                parent.kill()


@pytest.mark.parametrize(
    ("argv", "options", "words"),
    [
        ([], "", "must start with a program"),
        ("send now", "", "must be a list"),
        (["./{target}"], "", "must not choose"),
        (["send", "--{target}"], "", "makes the target a flag"),
        (["send", "{id}"], "", "nothing fills"),
        (["/bin/bash", "-eo", "pipefail", "-lc", "echo {target}"], "", "as code"),
        (["send", "${1}"], "", "starts no variable"),
        (["send"], 'env.ACTLATCH_ID = "1"', "set by actlatch"),
        (["send"], 'env."A=b" = "1"', "has a name"),
        (["send"], "not_sent_codes = [0]", "from 1 to 255"),
        (["send"], "not_sent_codes = [2]\nrefused_codes = [2]", "shares a code"),
    ],
)
def test_a_bad_command_option_is_refused_when_the_policy_loads(argv, options, words):
    with pytest.raises(PolicyError, match=words):
        Policy.parse(policy(argv, options))
