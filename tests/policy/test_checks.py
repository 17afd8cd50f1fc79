"""Denials under other spellings, the schema's deadline, and the work of comparing globs."""

import itertools
import re
import subprocess
import sys

import jsonschema
import pytest

from actlatch import Request, State
from actlatch.explore.comparison import globs as changes_globs
from actlatch.policy.operation import Operation
from actlatch.policy.schema.check import compile_schema

# Either engine needs about 1.6 ** 40 steps for this.
SLOW, TRAP = "^(a|aa)+$", "a" * 40 + "!"
DRAFTS = [
    "http://json-schema.org/draft-04/schema#",
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2019-09/schema",
    "https://json-schema.org/draft/2020-12/schema",
]


@pytest.fixture
def short_deadline(monkeypatch):
    monkeypatch.setattr("actlatch.policy.schema.deadline.LEAST_S", 0.05)


@pytest.mark.parametrize(
    "target",
    [
        "\u202aceo\u202c",
        "c\u200beo",
        "ce\xado",
        "\ufeffceo",
        "ceo\ufe0f",
        "ceo\U000e0100",
        "ceo\U000e0041",
        "c\u034feo",
        "ceo\u3164",
        "ceo\u2800",
        "ceo \u200b",
        "\uff43\uff45\uff4f",
        "\U0001d41ceo",
        "o\ufb03ce-1",
        "jose\u200d\u0301",
        "board\xa0room",
    ],
    ids=ascii,
)
def test_a_denied_target_is_denied_under_a_spelling_that_reads_the_same(world, target):
    denied = '["ceo", "office-*", "jos\xe9", "board room"]'
    engine = world.engine(f'targets = ["*"]\ndeny_targets = {denied}')
    assert engine.run(Request("1", "notify", target)).reason == "target_not_allowed"
    assert not world.arrived
    assert engine.run(Request("2", "notify", f"x{target}")).state is State.CONFIRMED
    assert sum(world.arrived.values()) == 1


@pytest.mark.parametrize(
    ("glob", "denied", "allowed"),
    [
        ("\u202aceo\u202c", "ceo", "cfo"),
        ("\u2764\ufe0f-*", "\u202a\u2764\ufe0f-room", "x-room"),
        ("a\uff0a", "a*", "ab"),
        ("*\u200b*", "c\u200beo", "ceo"),
        ("*[\u200b-\u200f]*", "c\u200deo", "c-eo"),
        ("*\uff20*", "a\uff20b", "a@b"),
    ],
    ids=ascii,
)
def test_a_denial_with_an_odd_character_denies_what_it_names_and_no_more(glob, denied, allowed):
    rule = Operation(targets=("*",), deny_targets=(glob,))
    assert (rule.allows(denied), rule.allows(allowed)) == (False, True)


def test_an_allowed_target_gains_no_other_spellings():
    rule = Operation(targets=("team",))
    assert [rule.allows(t) for t in ("team", "te\u200bam", "\uff54eam")] == [True, False, False]


@pytest.mark.slow
def test_a_pattern_that_runs_out_of_time_denies_and_is_named(world):
    engine = world.engine(f'targets = ["*"]\nschema.properties.text.pattern = "{SLOW}"')
    outcome = engine.run(Request("1", "notify", "room", {"text": TRAP}))
    assert outcome.reason == "invalid_input"
    assert f"ran out of time on the pattern {SLOW}" in outcome.message
    assert TRAP not in outcome.message
    assert not world.arrived
    assert engine.run(Request("1", "notify", "room", {"text": "aaa"})).state is State.CONFIRMED
    assert sum(world.arrived.values()) == 1


@pytest.mark.parametrize(
    "schema",
    [
        {"propertyNames": {"pattern": SLOW}},
        {"patternProperties": {SLOW: {}}},
        {"additionalProperties": False, "patternProperties": {SLOW: {}}},
        {"unevaluatedProperties": False, "allOf": [{"patternProperties": {SLOW: {}}}]},
        {"unevaluatedProperties": False, "patternProperties": {SLOW: {}}},
        {"$schema": DRAFTS[2], "unevaluatedProperties": False, "patternProperties": {SLOW: {}}},
        {"not": {"propertyNames": {"pattern": SLOW}}},
        {"anyOf": [{"propertyNames": {"pattern": SLOW}}, {}]},
    ],
)
def test_each_keyword_that_matches_a_pattern_has_the_deadline(short_deadline, schema):
    assert "ran out of time on the pattern" in compile_schema(schema)({TRAP: 1})


@pytest.mark.parametrize("draft", DRAFTS)
def test_the_deadline_holds_past_a_reference_to_a_schema_that_names_its_draft(
    short_deadline, draft
):
    check = compile_schema(
        {"$schema": draft, "properties": {"inner": {"$ref": "#"}, "text": {"pattern": SLOW}}}
    )
    assert check({"inner": {"inner": {"text": "aa"}}}) is None
    assert "ran out of time" in check({"inner": {"inner": {"text": TRAP}}})


def test_references_that_double_at_each_level_run_out_of_time(short_deadline):
    levels = {f"n{n}": {"anyOf": [{"$ref": f"#/$defs/n{n + 1}"}] * 2} for n in range(40)}
    check = compile_schema({"$ref": "#/$defs/n0", "$defs": levels | {"n40": {"required": ["a"]}}})
    assert check({"a": 1}) is None
    assert "ran out of time on its nested rules" in check({})


def test_unique_items_compares_no_pairs_and_keeps_the_meaning_of_equal():
    compared = []

    class Text(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            compared.append(other)
            return str.__eq__(self, other)

    check = compile_schema({"properties": {"rows": {"uniqueItems": True}}})
    assert check({"rows": [{"n": Text(n)} for n in range(300)]}) is None
    assert len(compared) <= 300
    assert check({"rows": [1, True, "1", [0], [False]]}) is None
    assert "uniqueItems" in check({"rows": [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]})


@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_a_schemas_pattern_matches_what_pythons_re_matches():
    patterns = [r"^\w+$", r"^\W$", r"^[^\W\d_]+$", r"^[\w.-]+$", r"^\S+$", r"^[^\S\n]$", r"\s"]
    patterns += [r"a\b", r"a\B", r"(?a)^\w+$", r"^a{e}$", r"^[[:alpha:]]$", r"^a{,2}$", r"^[]\w]$"]
    patterns += [r"^\\w$", r"^\N{DIGIT ONE}{1}$", r"(?i)^[\s\S]A$"]
    texts = [chr(n) for n in range(0x100)] + ["a{e}", "a]", "aa", "\\w", "\u203f", "\u3000"]
    texts += ["a\u200d", "a\ufe0f", "a\u0301", "a\xb2", "\u4e2d", "\u24b6"]
    for pattern in patterns:
        check = compile_schema({"properties": {"text": {"pattern": pattern}}})
        passed = [text for text in texts if check({"text": text}) is None]
        assert passed == [text for text in texts if re.search(pattern, text)], pattern


def test_the_host_programs_own_jsonschema_is_left_alone():
    compile_schema({"pattern": "a"})({})
    assert not jsonschema.Draft202012Validator({"pattern": "^a$"}).is_valid("b")


@pytest.mark.slow
def test_importing_actlatch_loads_neither_regex_nor_jsonschema():
    code = (
        "import sys; from actlatch import Engine; print({'regex', 'jsonschema'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("fold_case", [False, True])
def test_comparing_400_globs_tries_only_the_pairs_that_share_their_text(monkeypatch, fold_case):
    tried, contains = [], changes_globs._contains
    monkeypatch.setattr(changes_globs, "_contains", lambda *a: tried.append(a) or contains(*a))
    old = [f"*@team-{n}.example.com" for n in range(400)]
    new = [f"a*@team-{n}.example.{'org' if n % 2 else 'com'}" for n in range(400)]
    assert changes_globs.uncovered(new, old, fold_case) == new[1::2]
    assert len(tried) <= 400


@pytest.mark.parametrize("flags", [re.NOFLAG, re.IGNORECASE])
def test_skipping_pairs_of_globs_gives_the_same_answer_as_comparing_all(flags):
    parts = ["", "s", "S", "\u017f", "*", "?", "[", "[r-t]"]
    globs = sorted({"".join(two) for two in itertools.product(parts, repeat=2)} - {""})
    tokens = changes_globs._TOKEN.findall
    for outer in filter(changes_globs.is_pattern, globs):
        outside = [g for g in globs if not changes_globs._contains(tokens(outer), tokens(g), flags)]
        assert changes_globs.uncovered(globs, [outer], bool(flags)) == outside
