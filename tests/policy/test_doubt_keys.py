"""What loading, `check` and `check --against` say of the keys that settle doubt."""

import tomllib

import pytest
from jsonschema import Draft7Validator

from actlatch import Policy, PolicyError
from actlatch.adapters.policy_schema import policy_schema
from support.cli import invoke

OP = '[operations.op]\ntargets = ["*"]\n'
HTTP = OP + 'adapter = "http"\noptions.url = "https://example.com/"\n'
COMMAND = OP + 'adapter = "command"\noptions.argv = ["./send"]\n'
SMTP = OP + 'adapter = "smtp"\noptions = { host = "example.com", sender = "a@example.com" }\n'
FOUND = 'options.verify.found_if.ref = "{key}"\n'
ASKS = HTTP + 'options.verify.url = "https://example.com/?SECRET={key}"\n' + FOUND
RUNS = COMMAND + 'options.verify.argv = ["sh", "-c", "ask $ACTLATCH_KEY"]\n' + FOUND
STATUS = "options.verify.absent_status = [404]\n"
CODES = "options.verify.absent_codes = [3]\n"
ABSENT = 'absent_after = "10m"\n'
HEADERS = 'options.headers.A = "b"\n'


@pytest.mark.parametrize("key", ["idempotent_for", "absent_after"])
@pytest.mark.parametrize("adapter", ["browser", "mcp"])
def test_an_adapter_that_sends_no_key_takes_no_claim_about_one(adapter, key):
    with pytest.raises(PolicyError, match=rf"op\.{key} can never apply, since the {adapter} "):
        Policy.parse(f'{OP}adapter = "{adapter}"\n{key} = "1h"')


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (SMTP + 'idempotent_for = "1h"', "mail servers do not drop"),
        (SMTP + ABSENT, "a mail server cannot be asked"),
        (HTTP + ABSENT, "absent_after and no options.verify"),
        (COMMAND + ABSENT, "absent_after and no options.verify"),
        (ASKS + ABSENT, "names no answer"),
        (HTTP + 'idempotent_for = "40s"', "too short an idempotent_for"),
        (ASKS.replace("com/?", "net/?") + HEADERS, "headers to a second server"),
        (HTTP + 'idempotent_for = "2m"', None),
        (ASKS + STATUS + ABSENT + HEADERS, None),
        (RUNS + CODES + ABSENT, None),
    ],
)
def test_check_warns_of_a_key_that_will_not_do_its_job(tmp_path, text, warning):
    (tmp_path / "actlatch.toml").write_text(text)
    [report] = invoke(tmp_path, "check", "--json").rows
    assert [warning in line for line in report["warnings"]] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("old", "new", "direction"),
    [
        (HTTP, ASKS, "wider"),
        (ASKS, HTTP, "narrower"),
        (COMMAND, RUNS, "wider"),
        (ASKS, ASKS.replace("com/?", "net/?"), "wider"),
        (RUNS, RUNS.replace("ask ", "look "), "wider"),
        (ASKS, ASKS + STATUS, "wider"),
        (RUNS + CODES, RUNS, "narrower"),
        (ASKS, ASKS + "options.verify.absent_if.data = []", "wider"),
        (ASKS, ASKS.replace('.ref = "{key}"', ' = [{ ref = "{key}" }]'), "neutral"),
    ],
)
def test_the_comparison_knows_the_direction_of_a_change_to_verify(tmp_path, old, new, direction):
    (tmp_path / "old.toml").write_text(old)
    (tmp_path / "actlatch.toml").write_text(new)
    rows = invoke(tmp_path, "check", "--against", "old.toml", "--json").rows
    assert [row["direction"] for row in rows] == [direction]
    assert "SECRET" not in str(rows)


def test_the_json_schema_knows_the_keys_of_verify():
    validator = Draft7Validator(policy_schema())
    texts = [ASKS + STATUS, RUNS + CODES, ASKS + CODES, ASKS.replace(FOUND, "")]
    assert [validator.is_valid(tomllib.loads(text)) for text in texts] == [True, True, False, False]
