"""The published JSON Schema of the policy agrees with loading one."""

import json
import re
import textwrap
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from actlatch import Policy, PolicyError

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs/reference/policy.schema.json").read_text(encoding="utf-8"))
OP = "[operations.op]\n"
HTTP = f'{OP}adapter = "http"\noptions.url = "https://example.com/"\n'


def faults(text):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(tomllib.loads(text))]


def test_the_published_schema_is_a_json_schema():
    Draft7Validator.check_schema(SCHEMA)


def test_every_policy_in_the_docs_fits_the_schema():
    files = [*ROOT.glob("docs/**/actlatch.toml"), *ROOT.glob("diagrams/*.toml")]
    texts = [file.read_text(encoding="utf-8") for file in files]
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        blocks = re.findall(r"(?s)```toml\n(.*?)```", page.read_text(encoding="utf-8"))
        texts += map(textwrap.dedent, blocks)
    # A package's own settings are TOML too.
    policies = [text for text in texts if "project" not in tomllib.loads(text)]
    assert len(policies) > len(files) > 0
    assert {text: faults(text) for text in policies if faults(text)} == {}


@pytest.mark.parametrize(
    "text",
    [
        "",
        HTTP,
        OP + 'kind = "read"\napproval = false\nlimits = []\nstop_on_unknown = false\nretry = true',
        OP + 'timeout = " 1h 30m"\nretry = false\napproval = { field = "a", over = "0.5" }',
        OP + 'adapter = "mock"\noptions.anything = 1',
    ],
)
def test_an_unusual_policy_that_loads_fits_the_schema(text):
    Policy.parse(text)
    assert faults(text) == []


@pytest.mark.parametrize(
    "text",
    [
        'mode = "dry_run"',
        "[operation.op]",
        '[hook]\nallow = "Read"',
        '[operators.ann]\nmay = ["aprove"]',
        "[operators.ann]",
        '[operators]\nann = ["approve"]',
        '[alerts]\nurl = ["${CHAT}"]',
        OP + "approval.count = 0",
        OP + 'approval.approvers = "ann"',
        OP + 'mode = "live"',
        OP + 'target = ["a"]',
        OP + 'targets = "a"',
        OP + "timeout = 30",
        OP + 'timeout = "30 seconds"',
        OP + "max_text = -1",
        OP + 'approval = "true"',
        OP + 'approval = { expire = "1d" }',
        OP + "limits = [{ count = 1 }]",
        OP + "retry = true",
        OP + 'kind = "read"\napproval = true',
        OP + 'adapter = "http"',
        OP + 'adapter = "smtp"\noptions.host = "localhost"',
        HTTP + 'options.method = "post"',
        HTTP + 'options.header.a = "b"',
    ],
)
def test_a_typical_slip_neither_loads_nor_fits_the_schema(text):
    with pytest.raises(PolicyError):
        Policy.parse(text)
    assert faults(text)
