"""Comparing policies. The oracle is the engine's own guards, never the comparison's rules."""

import itertools
import json
import random
from decimal import Decimal

import attrs
import jsonschema
import pytest

from actlatch import Policy
from actlatch.explore.comparison import globs as changes_globs
from actlatch.explore.comparison import schemas
from actlatch.explore.comparison.changes import compare
from actlatch.hook.call import ToolCall
from actlatch.hook.verdict import judge
from actlatch.lifecycle import guards
from actlatch.policy import policy as policy_module
from actlatch.policy.operation import Approval, Limit, Operation
from actlatch.policy.options import read_options
from actlatch.policy.schema.check import compile_schema
from support.cli import invoke
from support.sizes import size

WIDER, NARROWER, NEUTRAL, BOTH = {"wider"}, {"narrower"}, {"neutral"}, {"wider", "narrower"}
HTTP = 'adapter = "http"\noptions = { url = "https://example.com/%s" }'
SMTP = 'adapter = "smtp"\noptions = { host = "localhost", sender = "a@example.com" }\n'
OVER = 'approval = { field = "amount", over = %s }'
COUNT = 'limits = [{ count = %s, per = "%s" }]'
BUDGET = 'limits = [{ sum = "%s", max = %s, per = "1d" }]'


def policy(rules="", top=""):
    return Policy.parse(f"{top}\n[operations.op]\n{rules}")


def directions(old, new):
    return {change.direction for change in compare(old, new)}


def with_operation(rule):
    return attrs.evolve(policy(), operations={"op": rule})


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        ('targets = ["a"]', 'targets = ["a", "b"]'),
        ('targets = ["team-a", "team-?x", "team-[0-9]*"]', 'targets = ["team-*"]'),
        ('targets = ["a[*]"]', 'targets = ["a*"]'),
        ('deny_targets = ["ceo"]', ""),
        ('deny_targets = ["c*"]', 'deny_targets = ["ceo"]'),
        ("max_text = 0", ""),
        ("max_text = 10", "max_text = 11"),
        ("", 'timeout = "31s"'),
        ("approval = true", ""),
        (OVER % 200, OVER % 200.01),
        (f"approval = true\n{BUDGET % ('amount', 9)}", f"{OVER % 2}\n{BUDGET % ('amount', 9)}"),
        ("approval = true", 'approval = { expires = "4d" }'),
        ('approval.approvers = ["ann"]', "approval = true"),
        ('approval.approvers = ["ann"]', 'approval.approvers = ["ann", "bo"]'),
        ("approval.count = 2", "approval = true"),
        ('[operators]\nann.may = ["view"]', '[operators]\nann.may = ["approve"]'),
        ('[operators]\nbot.may = ["run"]', '[operators]\nbot.may = ["run", "view"]'),
        ("[operators]\nann.may = []", '[operators]\nann.may = []\nbo.may = ["view"]'),
        ("[operators]\nann.may = []", ""),
        ("", '[alerts]\nurls = ["${CHAT}"]'),
        (COUNT % (5, "1h"), ""),
        (COUNT % (5, "1h"), COUNT % (6, "1h")),
        (COUNT % (5, "1d"), COUNT % (5, "1h")),
        (COUNT % (5, "1h"), 'limits = [{ count = 5, per = "1h", each = "target" }]'),
        (BUDGET % ("amount", 10), BUDGET % ("amount", 11)),
        ("stop_on_unknown = true", ""),
        ('schema = { required = ["a"] }', ""),
        ('schema = { required = ["a", "b"] }', 'schema = { required = ["a"] }'),
        ("schema.properties.a.maximum = 1", "schema.properties.a.maximum = 2"),
        ("", 'show = ["text"]'),
        ("keep_result = false", ""),
        ('kind = "read"', 'kind = "read"\nretry = true'),
        ("", "tries = 2"),
        ("tries = 2", "tries = 3"),
        ("", 'backoff = "500ms"'),
        ("", 'idempotent_for = "1h"'),
        ('idempotent_for = "1h"', 'idempotent_for = "2h"'),
        ("", 'absent_after = "1w"'),
        ('absent_after = "10m"', 'absent_after = "9m"'),
        ("", 'keep_payload = "1s"'),
        ('keep_payload = "1h"', 'keep_payload = "2h"'),
    ],
)
def test_loosening_is_wider_and_the_way_back_is_narrower(strict, loose):
    assert directions(policy(strict), policy(loose)) == WIDER
    assert directions(policy(loose), policy(strict)) == NARROWER


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("", 'kind = "read"'),
        ("", 'adapter = "mock"'),
        (HTTP % "a", HTTP % "b"),
        ('targets = ["a"]', 'targets = ["A"]'),
        (OVER % 200, 'approval = { field = "fee", over = 1 }'),
        # Always asking also stops denying a request that has no amount.
        (OVER % 200, "approval = true"),
        (COUNT % (1, "1h"), COUNT % (100, "1d")),
        (BUDGET % ("amount", 10), BUDGET % ("fee", 1)),
        ("schema.properties.a.const = 1", "schema.properties.a.const = true"),
    ],
)
def test_a_change_that_cannot_be_shown_narrower_is_wider_both_ways(one, other):
    assert "wider" in directions(policy(one), policy(other))
    assert "wider" in directions(policy(other), policy(one))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("", 'timeout = "30s"\napproval = false\nkeep_result = true'),
        ('targets = ["a", "b*"]', 'targets = ["b*", "bc", "a"]'),
        (SMTP + 'targets = ["A@example.com"]', SMTP + 'targets = ["a@example.com"]'),
        ('deny_targets = ["e\\u0301"]', 'deny_targets = ["e\\u0301", "\\u00e9"]'),
        (OVER % 200, OVER % '"200.00"'),
        (COUNT % (5, "60m"), COUNT % (5, "1h")),
        ('schema = { title = "a", required = ["a"] }', 'schema = { required = ["a"] }'),
        ('adapter = "mock"', 'adapter = "mock"\noptions.url = "x"'),
    ],
)
def test_another_spelling_is_neither_wider_nor_narrower(one, other):
    assert directions(policy(one), policy(other)) <= NEUTRAL
    assert directions(policy(other), policy(one)) <= NEUTRAL


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ('approval.approvers = ["ann"]', 'approval.approvers = ["bo"]', BOTH),
        ('approval.approvers = ["ann", "bo"]', 'approval.approvers = ["bo", "ann"]', set()),
        (
            'approval = { approvers = ["a"] }',
            'approval = { approvers = ["a", "b"], count = 2 }',
            BOTH,
        ),
        ("", '[operators]\nann.may = ["view"]', BOTH),
        ('[operators]\nann.may = ["pause"]', '[operators]\nann.may = ["view", "pause"]', set()),
        ('[alerts]\nurls = ["json://a/s3cret"]', '[alerts]\nurls = ["json://b/s3cret"]', BOTH),
        ('[alerts]\nurls = ["${A}", "${B}"]', '[alerts]\nurls = ["${B}", "${A}"]', set()),
        ("", '[alerts]\nconsole = "https://example.com"', WIDER),
        ("", '[alerts]\nremind = "1h"', NEUTRAL),
    ],
)
def test_people_and_alerts_are_judged_by_their_meaning(old, new, found):
    assert directions(policy(old), policy(new)) == found
    assert "s3cret" not in repr(compare(policy(old), policy(new)))


def test_a_stronger_mode_a_new_operation_and_another_store_are_wider():
    modes = [policy(top=f'mode = "{mode}"') for mode in ("read-only", "dry-run", "mock", "live")]
    for weak, strong in itertools.combinations(modes, 2):
        assert (directions(weak, strong), directions(strong, weak)) == (WIDER, NARROWER)
    assert directions(Policy.parse(""), policy()) == WIDER
    assert directions(policy(), Policy.parse("")) == NARROWER
    assert directions(policy(), policy(top='store = "other.db"')) == WIDER
    assert directions(policy(), policy(top='owner = "ops"')) == NEUTRAL


def test_leaving_mock_mode_makes_a_read_real():
    mock, dry = (policy('kind = "read"', f'mode = "{mode}"') for mode in ("mock", "dry-run"))
    assert directions(mock, dry) == BOTH


def test_a_key_with_no_stated_direction_is_wider_at_every_level():
    def grown(cls):
        field = attrs.field(default=1, eq=False)
        return attrs.make_class("Grown", {"later": field}, (cls,), frozen=True, kw_only=True)

    top, rule, approval, limit = map(grown, (Policy, Operation, Approval, Limit))
    fields = {field.alias: getattr(policy(), field.name) for field in attrs.fields(Policy)}
    for make in (
        lambda value: top(**fields, later=value),
        lambda value: with_operation(rule(later=value)),
        lambda value: with_operation(Operation(approval=approval(later=value))),
        lambda value: with_operation(Operation(limits=(limit(count=1, per=60, later=value),))),
    ):
        assert compare(make(1), make(1)) == []
        assert "wider" in directions(make(1), make(True))


def test_each_key_of_the_file_is_kept_where_the_comparison_sees_it():
    kept = {field.alias for field in attrs.fields(Policy)}
    assert {field.name for field in attrs.fields(policy_module.PolicyFile)} <= kept


def test_no_sentence_quotes_an_option_or_the_store():
    versions = [
        policy(HTTP % "SECRET1", 'store = "SECRET2.db"'),
        policy((HTTP % "SECRET3").replace(" }", ', headers.SECRET4 = "SECRET5" }')),
        policy('adapter = "mock"\noptions.SECRET6 = "SECRET7"'),
        Policy.parse(""),
    ]
    for old, new in itertools.permutations(versions, 2):
        assert compare(old, new)
        assert "SECRET" not in repr(compare(old, new))


PIECES = ["a", "b", "A", "*", "*", "?", "[ab]", "[!a]", "[A-z]", "[*]", "[", "]", "!", "\u0301"]
TARGETS = [
    "".join(letters)
    for size in (1, 2, 3)
    for letters in itertools.product("abA*[]\u0301\u00e1", repeat=size)
]


@pytest.mark.parametrize("adapter", [None, "smtp"])
def test_a_short_glob_judged_within_another_matches_no_extra_target(adapter):
    pieces = ["", "a", "A", "*", "?", "[ab]", "[!a]", "[*]"]
    globs = {f"{one}{two}@x" for one, two in itertools.product(pieces, repeat=2)}
    targets = ["@x", *(f"{name}@x" for name in TARGETS if set(name) <= set("abA*"))]
    rules = {glob: Operation(adapter=adapter, targets=(glob,)) for glob in globs - {"@x"}}
    matched = {glob: set(filter(rule.allows, targets)) for glob, rule in rules.items()}
    within = [
        (inner, outer)
        for inner, outer in itertools.permutations(rules, 2)
        if not changes_globs.uncovered([inner], [outer], adapter == "smtp")
    ]
    assert len(within) > 300
    assert [(inner, outer) for inner, outer in within if not matched[inner] <= matched[outer]] == []


def check_soundness(seed, count, draw, vary, verdicts):
    """Wherever no change is called wider, each verdict must be at most what it was."""
    rng, narrowed = random.Random(seed), 0
    for _ in range(count):
        keys = draw(rng)
        old, new = Operation(**keys), Operation(**keys | vary(rng, keys))
        found = directions(with_operation(old), with_operation(new))
        if "wider" not in found:
            before, after = verdicts(old), verdicts(new)
            assert all(a <= b for a, b in zip(after, before, strict=True)), (old, new)
            assert "narrower" in found or before == after, (old, new)
            narrowed += before != after
    assert narrowed > count // 20


SIZES = [80, pytest.param(size(400, 5000), marks=pytest.mark.long)]


@pytest.mark.slow
@pytest.mark.parametrize("count", SIZES)
def test_globs_not_called_wider_allow_no_new_target(count):
    def glob(rng):
        return "".join(rng.choices(PIECES, k=rng.randint(1, 3)))

    def draw(rng):
        return {
            "targets": (glob(rng), rng.choice(["*", "a*", "?*b"])),
            "deny_targets": (glob(rng),),
        }

    def vary(rng, keys):
        key = rng.choice(list(keys))
        return {key: (glob(rng), *keys[key][: rng.randint(0, 2)])}

    def verdicts(rule):
        return [guards.target_allowed(target, [target], rule) is None for target in TARGETS]

    check_soundness(1, count, draw, vary, verdicts)


@pytest.mark.parametrize("count", SIZES)
def test_limits_and_approvals_not_called_wider_let_no_request_further(count):
    def limit(rng):
        most = rng.randint(0, 4)
        what = rng.choice([{"count": most}, {"sum": rng.choice("xy"), "max": Decimal(most)}])
        return Limit(per=rng.choice([2, 4, 8]), each=rng.choice([None, "target"]), **what)

    def draw(rng):
        over = Approval(field=rng.choice("xy"), over=Decimal(rng.randint(0, 3)))
        return {
            "approval": rng.choice([None, Approval(), over, over]),
            "limits": tuple(limit(rng) for _ in range(rng.randint(0, 2))),
            "max_text": rng.choice([None, 0, 1, 2]),
        }

    def vary(rng, keys):
        key = rng.choice(list(keys))
        return {key: draw(rng)[key]}

    rng = random.Random(2)
    cases = [
        (
            {name: rng.randint(0, 4) for name in rng.choice(["xy", "xy", "xy", "x", "y", ""])}
            | {"text": "t" * rng.randint(0, 3)},
            sorted((-rng.randint(0, 8), rng.choice("ab")) for _ in range(rng.randint(0, 4))),
        )
        for _ in range(150)
    ]

    def reach(rule, payload, past):
        """0 is denied, 1 held and 2 sent, for a request to the target a at time 0."""
        amounts = guards.read_amounts(payload, rule)
        if isinstance(amounts, guards.Objection):
            return 0
        if rule.max_text is not None and guards.text_fits(payload, rule.max_text):
            return 0
        for one in rule.limits:
            window = [
                (at, Decimal(1)) for at, to in past if at > -one.per and (to == "a" or not one.each)
            ]
            if guards.within_limit(one, amounts.get(one.sum, Decimal(1)), len(window), window):
                return 0
        return 1 if guards.needs_approval(rule, amounts) else 2

    check_soundness(3, count * 2, draw, vary, lambda rule: [reach(rule, *case) for case in cases])


@pytest.mark.parametrize("count", SIZES)
def test_a_schema_called_stricter_accepts_no_new_payload(count):
    rng = random.Random(4)
    values = [0, 1, True, 2, "", "ab", [], [1], ["a", 1], {}, {"a": 1}]
    payloads = [*values, *({"a": v} for v in values), *({"b": v, "a": 1} for v in values)]

    def keyword(depth):
        def inner():
            return dict(keyword(depth - 1) for _ in range(rng.randint(0, 2)))

        flat = [
            lambda: ("required", rng.sample("ab", rng.randint(1, 2))),
            lambda: ("enum", rng.sample(values[:6], 3)),
            lambda: ("type", rng.choice(["object", "integer", "array"])),
            lambda: (
                rng.choice(["maximum", "minimum", "maxLength", "minContains"]),
                rng.randint(0, 2),
            ),
        ]
        deep = [
            lambda: ("properties", {name: inner() for name in rng.sample("ab", rng.randint(1, 2))}),
            lambda: (rng.choice(["additionalProperties", "unevaluatedProperties", "items"]), False),
            lambda: (rng.choice(["not", "items", "contains", "if", "then"]), inner()),
            lambda: ("prefixItems", [inner()]),
        ]
        return rng.choice(flat + deep * depth)()

    def accepted(schema):
        validator = jsonschema.Draft202012Validator(schema)
        return {json.dumps(payload) for payload in payloads if validator.is_valid(payload)}

    narrowed = 0
    for _ in range(count * 2):
        old = dict(keyword(2) for _ in range(2))
        new = old | dict([keyword(2)])
        if schemas.implies(new, old):
            before, after = accepted(old), accepted(new)
            assert after <= before, (old, new)
            narrowed += after < before
    assert narrowed > count // 10


def test_a_hook_table_not_called_wider_passes_no_new_call():
    inputs = [{}, {"filename": "a.js"}, {"url": "data:,"}, {"code": "x = 1"}, {"code": "go()"}]
    calls = [ToolCall(None, tool, given) for tool in ("run", "shot") for given in inputs]
    scripts = itertools.product(
        ['script_tools = ["run"]', 'script_tools = ["*"]'],
        ["", 'helpers = ["a.js"]'],
        ["", 'handoff = "x"'],
    )
    tables = itertools.product(
        ['allow = ["run"]', 'allow = ["*"]', 'allow = ["*"]\ndeny = ["run"]'],
        ["", *map("\n".join, scripts)],
    )
    policies = [Policy.parse("\n".join(["[hook]", *table])) for table in tables]
    passing = [{n for n, call in enumerate(calls) if judge(p._hook, call).passes} for p in policies]
    narrowed = 0
    for (old, before), (new, after) in itertools.permutations(
        zip(policies, passing, strict=True), 2
    ):
        if "wider" not in directions(old, new):
            assert after <= before, (old._hook, new._hook)
            narrowed += after < before
    assert narrowed > 50


def test_naming_a_property_beside_a_closed_list_is_wider():
    old = policy("schema.additionalProperties = false")
    new = policy('schema = { additionalProperties = false, properties.a.type = "string" }')
    faults = [compile_schema(one.operations["op"].schema)({"a": "x"}) for one in (old, new)]
    assert [fault is None for fault in faults] == [False, True]
    assert directions(old, new) == WIDER


def test_check_against_exits_1_only_for_a_wider_policy(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/old.toml").write_text('[operations.op]\ntargets = ["a"]')
    (tmp_path / "actlatch.toml").write_text('[operations.op]\ntargets = ["a", "b\\u001b[2J"]')
    wider = invoke(tmp_path, "check", "--against", "base/old.toml")
    assert wider.code == 1
    assert "wider  op.targets  It may now reach b\\x1b[2J." in wider.out
    back = ("check", "--policy", "base/old.toml", "--against")
    narrower = invoke(tmp_path, *back, "actlatch.toml", "--json")
    assert (narrower.code, [row["direction"] for row in narrower.rows]) == (0, ["narrower"])
    assert invoke(tmp_path, *back, "base/old.toml").code == 0
    assert invoke(tmp_path, *back, "missing.toml").code == 2
    assert invoke(tmp_path, *back, "actlatch.toml", "--mode", "mock").code == 2
    (tmp_path / "empty.toml").touch()
    assert invoke(tmp_path, "check", "--against", "empty.toml").code == 1


@pytest.mark.parametrize(
    ("adapter", "options", "key"),
    [
        ("http", 'url = "https://x.test/", headers.A = "Bearer $SECRET"', "headers"),
        ("http", 'url = "https://x.test/bot$SECRET/send"', "url"),
        ("http", 'url = "https://x.test/${SECRET}?$filter=a"', None),
        ("command", 'argv = ["send", "--token=$SECRET"]', "argv"),
        ("command", 'argv = ["sh", "-c", "send $SECRET"]', None),
    ],
)
def test_check_warns_of_a_variable_without_braces(tmp_path, adapter, options, key):
    text = f'[operations.op]\ntargets = ["a"]\nadapter = "{adapter}"\noptions = {{ {options} }}'
    (tmp_path / "actlatch.toml").write_text(text)
    result = invoke(tmp_path, "check", "--json", env={"SECRET": "set"})
    warning = f"op has a $NAME in options.{key}, which is used as it stands. Write ${{NAME}}."
    assert result.rows[0]["warnings"] == ([warning] if key else [])
    assert "SECRET" not in result.out


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (
            OVER % 200,
            OVER % 500,
            "The amount above which an approval is needed goes from 200 to 500.",
        ),
        (
            OVER % 500,
            OVER % 200,
            "The amount above which an approval is needed goes from 500 to 200.",
        ),
        (
            "approval = true",
            OVER % 5,
            "was needed always, and is now needed only when amount is over 5.",
        ),
        (
            BUDGET % ("n", 9),
            BUDGET % ("n", 5),
            "limited to 5 of n per 1d, in place of 9 of n per 1d.",
        ),
        ("max_text = 2", "max_text = 1", "from 2 characters to 1 character."),
    ],
)
def test_a_change_names_the_old_value_and_the_new(old, new, text):
    (change,) = compare(policy(old), policy(new))
    assert change.text.endswith(text)


def test_the_order_of_confirm_status_is_neutral_and_hides_no_other_change():
    form = 'adapter = "browser"\noptions = {{ final = ["POST /{}"], confirm_status = {} }}'.format
    old = policy(form("a", [200, 303]))
    assert directions(old, policy(form("a", [303, 200]))) == NEUTRAL
    assert directions(old, policy(form("b", [303, 200]))) == NEUTRAL | WIDER


def replies(option, adapter="http"):
    return policy(
        f'adapter = "{adapter}"\n[operations.op.options]\nurl = "https://example.com"\n{option}'
    )


@pytest.mark.parametrize(
    ("strict", "loose", "adapter"),
    [
        ("", "not_sent_status = [403]", "http"),
        ("", "not_sent_status = [403]", "browser"),
        ("not_sent_status = [403]", "not_sent_status = [503, 403]", "http"),
        ("", 'not_sent_if = { e = "zq" }', "http"),
        ('not_sent_if = { e = "zq" }', 'not_sent_if = [{ e = "zq" }, { e = 2 }]', "http"),
        ('unknown_if = { e = "zq" }', "", "http"),
        ('unknown_if = [{ e = "zq" }, { e = 2 }]', "unknown_if = { e = 2 }", "http"),
    ],
)
def test_what_lets_a_request_be_sent_again_is_wider(strict, loose, adapter):
    strict, loose = replies(strict, adapter), replies(loose, adapter)
    assert (directions(strict, loose), directions(loose, strict)) == (WIDER, NARROWER)
    assert "zq" not in repr([compare(strict, loose), compare(loose, strict)])


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("not_sent_status = [403, 503]", "not_sent_status = [503, 429, 403]", NEUTRAL),
        ("refused_if = { ok = false }", "refused_if = [{ ok = false }]", NEUTRAL),
        ("unknown_if = { e = 1 }", "unknown_if = { e = true }", BOTH),
        ("confirm_if = { ok = true }", "", WIDER),
        ("", 'unknown_if = { e = 1 }\nmethod = "PUT"', BOTH),
    ],
)
def test_a_reply_option_is_judged_by_its_meaning_and_hides_no_other_change(old, new, found):
    assert directions(replies(old), replies(new)) == found


def test_an_mcp_option_with_no_stated_direction_is_wider(monkeypatch):
    old = policy('adapter = "mcp"')
    rule = old.operations["op"]
    options = read_options(rule)
    for module in ("actlatch.explore.comparison.changes", "actlatch.policy.operation"):
        monkeypatch.setattr(f"{module}.read_options", lambda *_: options, raising=False)
    assert directions(old, with_operation(attrs.evolve(rule, options={"later": 1}))) == WIDER
