import json
import time
from datetime import UTC, datetime

import pytest

from actlatch import Action, Engine, Policy, PolicyError, Request, State
from actlatch.adapters.command.adapter import CommandAdapter
from actlatch.model.errors import AdapterSignal, InDoubt, NotSent, OperatorError, UnprovenAbsence

RULES = 'found_if.ref = "{key}"\nabsent_if.count = 0\nabsent_codes = [3]\nresult_fields = ["n"]'
# The target says whether the program acts before it fails.
SEND = ["sh", "-c", '[ "$ACTLATCH_TARGET" = lost ] || echo "$ACTLATCH_KEY" >> done; exit 1']
FOUND = 'echo "{\\"ref\\": \\"$ACTLATCH_KEY\\", \\"n\\": 7}"'
ABSENT = "echo '{\"count\": 0}'"
LOOK = f'echo >> asked; if grep -q "$ACTLATCH_KEY" done; then {FOUND}; else {ABSENT}; fi'


def sh(script):
    return ["sh", "-c", script]


@pytest.fixture
def load(tmp_path):
    def write(argv, rules=RULES, options=""):
        (tmp_path / "actlatch.toml").write_text(
            'mode = "live"\n[operations.do]\nadapter = "command"\ntargets = ["*"]\n'
            f'absent_after = "1ms"\n[operations.do.options]\nargv = {json.dumps(SEND)}\n{options}\n'
            f"[operations.do.options.verify]\nargv = {json.dumps(argv)}\n{rules}"
        )
        return Policy.load(tmp_path / "actlatch.toml")

    return write


def ask(policy, target="room"):
    now = datetime.now(UTC)
    action = Action(
        id="a", operation="do", target=target, mode="live", state=State.UNKNOWN, reason=None,
        code=None, message="", key="k1", mark=None, submissions=1, created_at=now, updated_at=now,
    )  # fmt: skip
    try:
        return CommandAdapter(policy.operations["do"]).verify(action)
    except AdapterSignal as signal:
        return type(signal), signal.code


def test_a_verify_command_confirms_what_was_done_and_releases_what_was_not(load, tmp_path):
    with Engine(load(sh(LOOK))) as engine:
        for target in ("room", "lost"):
            assert engine.run(Request(target, "do", target, {})).state == "unknown"
        time.sleep(0.01)
        assert engine.verify("room").result == {"exit_code": 0, "n": 7}
        assert engine.verify("lost").state == "released"
    assert len((tmp_path / "done").read_text().split()) == 1


def test_a_dry_run_does_not_run_the_verify_command(load, tmp_path):
    policy, request = load(sh(LOOK)), Request("a", "do", "room", {})
    with Engine(policy) as live, Engine(policy, mode="dry-run") as dry:
        live.run(request)
        (tmp_path / "asked").unlink(missing_ok=True)
        dry.run(request)
        with pytest.raises(OperatorError):
            dry.verify("a")
        assert not (tmp_path / "asked").exists()
        live.verify("a")
        assert (tmp_path / "asked").exists()


@pytest.mark.parametrize(
    ("script", "answer"),
    [
        (f"cat; {FOUND}", {"exit_code": 0, "n": 7}),
        (ABSENT, (NotSent, "absent_if")),
        (f"{ABSENT}; exit 3", (NotSent, "absent_if")),
        ("exit 3", (UnprovenAbsence, "exit_3")),
        ("exit 0", (InDoubt, "reply_unmatched")),
        ("""echo '{"ref": "another"}'""", (InDoubt, "reply_unmatched")),
        ("""echo '{"ref": "k1", "count": 0}'""", (InDoubt, "reply_ambiguous")),
        (f"{FOUND}; exit 3", (InDoubt, "reply_ambiguous")),
        (f"{FOUND}; exit 1", (InDoubt, "exit_1")),
        (f"{ABSENT}; exit 75", (InDoubt, "exit_75")),
        (f"{ABSENT}; kill -9 $$", (InDoubt, "signal_9")),
        ("head -c 600000 /dev/zero; exit 3", (InDoubt, "output_too_large")),
    ],
)
def test_how_a_verify_command_ends_decides_what_it_proves(load, script, answer):
    assert ask(load(sh(script), options="not_sent_codes = [75]")) == answer


@pytest.mark.parametrize(
    ("argv", "options", "code"),
    [
        (["./missing"], "", "program_not_found"),
        (["./actlatch.toml"], "", "program_not_executable"),
        (sh("./missing"), "", "exit_127"),
        (["echo", "${UNSET}"], "", "unset_variable:UNSET"),
        (sh(ABSENT), 'env.TOKEN = "${UNSET}"', "unset_variable:UNSET"),
        (["echo", "{target}"], "", "invalid_input"),
    ],
)
def test_a_verify_command_that_cannot_run_never_means_not_there(
    load, monkeypatch, argv, options, code
):
    monkeypatch.delenv("UNSET", raising=False)
    assert ask(load(argv, options=options), target="-n") == (InDoubt, code)


@pytest.mark.parametrize(
    ("argv", "rules", "complaint"),
    [
        (SEND, RULES, "argv is the same as argv"),
        (sh("echo {target}"), RULES, r"argv\[2\] would run the target as code"),
        (["./ask"], "found_if.ok = true", "found_if must compare"),
        (["./ask"], 'found_if.a = "{id}"\nabsent_codes = [127]', "absent_codes must list"),
    ],
)
def test_a_bad_verify_command_is_refused_by_the_name_of_its_key(load, argv, rules, complaint):
    with pytest.raises(PolicyError, match=rf"do\.options\.verify\.{complaint}"):
        load(argv, rules)


def test_a_command_adapter_without_a_verify_table_cannot_verify():
    policy = Policy.parse('[operations.do]\nadapter = "command"\noptions.argv = ["true"]')
    assert CommandAdapter(policy.operations["do"]).verify is None
