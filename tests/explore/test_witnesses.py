"""Witnesses of a widening. The oracle is an ordinary engine, which replays a witness's steps."""

import json
import random
import re
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest

from actlatch import Engine, InDoubt, NotSent, OperatorError, Policy, Request
from actlatch.explore.comparison import witnesses
from actlatch.explore.comparison.changes import compare
from actlatch.model.json_forms import record_json
from actlatch.testing import Receiver
from actlatch.testing.clock import running_clock
from support.cli import invoke
from support.sizes import size

OVER = 'approval = { field = "amount", over = %s }'
COUNT = 'limits = [{ count = %s, per = "%s" }]'
BUDGET = 'limits = [{ sum = "amount", max = %s, per = "1d" }]'
HOURS = 'hours = { days = "%s", from = "09:00", to = "%s", zone = "%s" }'
REQUIRES = 'requires = [{ operation = "charge", id = "charge:{payload.order}" }]'
_STORES = count()


def text(rules, mode="live"):
    targets = "" if re.search("^targets", rules, re.MULTILINE) else 'targets = ["c*"]'
    charge = '[operations.charge]\ntargets = ["card"]'
    return f'mode = "{mode}"\n{charge}\n[operations.op]\n{targets}\n{rules}'


def rows(old, new):
    """Each wider change, with its witness as JSON has it."""
    old, new = Policy.parse(old), Policy.parse(new)
    wider = [change for change in compare(old, new) if change.direction == "wider"]
    found = witnesses.find_witnesses(old, new, wider)
    return [
        (c, None if isinstance(w, str) else json.loads(record_json(w))) for c, w in found.items()
    ]


class Destination:
    def __init__(self):
        self.effects, self.replies, self.late_s = Counter(), [], 10

    def submit(self, request, _attempt=None):
        reply = self.replies.pop(0) if self.replies else "confirms"
        self.effects[request.id] += reply in ("confirms", "loses_reply")
        if reply != "confirms":
            raise NotSent if reply == "unreachable" else InDoubt

    def read(self, request):
        self.submit(request)

    def verify(self, action):
        if not self.effects[action.id]:
            raise NotSent


def effects(folder, policy, witness):
    """How often the witness's request takes effect."""
    there, policy = Destination(), Policy.parse(policy)
    adapters, store = dict.fromkeys(policy.operations, there), folder / f"{next(_STORES)}.db"
    with running_clock() as clock, Engine(policy, store=store, adapters=adapters) as engine:
        clock.set("2030-01-07T00:00Z")
        for step in witness["steps"]:
            with suppress(OperatorError):
                take(engine, clock, there, step)
    return there.effects[witness["id"]]


def take(engine, clock, there, step):
    there.replies = []
    match step["do"]:
        case "run":
            first = ["unreachable"] * step.get("unreachable_calls", 0)
            there.replies = first + [step["destination"]] * 9
            request = Request(step["id"], step["operation"], step["target"], step["payload"])
            rules = engine.policy.operations.get(request.operation)
            (engine.read if rules and rules.kind == "read" else engine.run)(request)
        case "wait":
            # This clock ticks, so what came before is a little later than the scenario has it.
            clock.set(step["until"])
            clock.advance(there.late_s)
            there.late_s += 5
        case "approve":
            engine.approve(step["id"], by=step["by"])
        case "verify":
            engine.verify(step["id"])
        case "reconcile":
            engine.reconcile(send=True)
        case other:
            raise AssertionError(other)


WIDENINGS = [
    ('targets = ["a"]', 'targets = ["a", "b?"]', "denied", "target_not_allowed"),
    ('targets = ["asample"]', 'targets = ["a*"]', "denied", "target_not_allowed"),
    ('deny_targets = ["*_vip"]', "", "denied", "target_not_allowed"),
    ("max_text = 10", "max_text = 11", "denied", "text_too_long"),
    ('schema.required = ["a"]', "", "denied", "invalid_input"),
    ("schema.additionalProperties = false", "", "denied", "invalid_input"),
    *(
        (f"schema.properties.a.{old}", f"schema.properties.a.{new}", "denied", "invalid_input")
        for old, new in [
            ("maximum = 1", "maximum = 2"),
            ("enum = [1, 2, 3, 4, 5]", "enum = [1, 2, 3, 4, 5, 6]"),
            ("items.maxLength = 3", "items.maxLength = 4"),
            ('type = "string"', 'type = ["string", "null"]'),
        ]
    ),
    ("approval = true", "", "held", "approval_required"),
    (OVER % 200, OVER % 200.01, "held", "approval_required"),
    (OVER % 200, "approval = true", "denied", "invalid_input"),
    ("approval = true", 'approval.expires = "4d"', "held", "approval_required"),
    ('approval.approvers = ["ann"]', "approval = true", "held", "approval_required"),
    ("approval.count = 2", "approval = true", "held", "approval_required"),
    (COUNT % (0, "1h"), "", "denied", "limit_reached"),
    (COUNT % (2, "1h"), COUNT % (3, "1h"), "denied", "limit_reached"),
    (COUNT % (2, "1d"), COUNT % (2, "1h"), "denied", "limit_reached"),
    (COUNT % (2, "1h"), COUNT % (2, '1h", each = "target'), "denied", "limit_reached"),
    (BUDGET % 10, BUDGET % 10.01, "denied", "limit_reached"),
    (HOURS % ("mon", "17:00", "UTC"), HOURS % ("mon", "17:01", "UTC"), "denied", "outside_hours"),
    (
        HOURS % ("mon", "17:00", "UTC"),
        HOURS % ("mon", "17:00", "Europe/London"),
        "denied",
        "outside_hours",
    ),
    (REQUIRES, "", "denied", "requirement_unmet"),
    ("stop_on_unknown = true", "", "denied", "target_in_doubt"),
    ('backoff = "1ms"', 'backoff = "1ms"\ntries = 2', "released", "not_sent"),
    ('kind = "read"', 'kind = "read"\nretry = true', "failed", "source_unavailable"),
    ("", 'kind = "read"', "replayed", None),
    ('idempotent_for = "1h"', 'idempotent_for = "2h"', "unknown", "unknown_after_error"),
    ('absent_after = "1h"', 'absent_after = "9m"', "unknown", "unknown_after_error"),
    ('keep_payload = "1h"', 'keep_payload = "2h"', "released", "not_sent"),
]


@pytest.mark.long
@pytest.mark.parametrize(("old", "new", "before", "reason"), WIDENINGS)
def test_each_kind_of_widening_has_a_witness_that_a_real_engine_confirms(
    tmp_path, old, new, before, reason
):
    ((_, witness),) = rows(text(old), text(new))
    assert [witness[key] for key in ("before", "reason", "after")] == [before, reason, "confirmed"]
    replays = before == "replayed"
    counts = [effects(tmp_path, text(rules), witness) for rules in (old, new)]
    assert counts == [replays, replays + 1]


@pytest.mark.parametrize(
    ("old", "new", "before"),
    [
        ("read-only", "live", "denied"),
        ("dry-run", "live", "previewed"),
        ("mock", "live", "mocked"),
        ("read-only", "dry-run", None),
    ],
)
def test_the_mode_has_a_witness_only_if_something_is_now_sent(old, new, before):
    ((_, witness),) = rows(text("", old), text("", new))
    assert (witness and witness["before"]) == before


def test_leaving_mock_mode_is_witnessed_by_a_read():
    found = rows(text('kind = "read"', "mock"), text('kind = "read"', "dry-run"))
    assert [(w["operation"], w["before"]) for _, w in found] == [("op", "mocked")]


def test_each_row_of_one_operation_has_its_own_witness():
    rules = """targets = %s\nmax_text = %s\napproval = { approvers = %s, count = %s }
    limits = [{ count = %s, per = "1h" }, { count = %s, per = "1d" }]"""
    old = rules % ('["a"]', 10, '["ann", "bo"]', 2, 1, 2)
    new = rules % ('["b", "a"]', 20, '["cy", "ann", "bo"]', 1, 2, 3)
    found = [
        (w["target"], w["reason"], w["earlier_requests"], re.search(r"by (\w+)", w["text"])[1])
        for _, w in rows(text(old), text(new))
    ]
    assert found == [
        ("b", "target_not_allowed", 0, "cy"),
        ("a", "text_too_long", 0, "cy"),
        ("a", "approval_required", 0, "cy"),
        ("a", "approval_required", 0, "ann"),
        ("a", "limit_reached", 1, "cy"),
        ("a", "limit_reached", 2, "cy"),
    ]


def test_a_change_that_another_rule_hides_borrows_no_witness():
    old, new = f'targets = ["a"]\n{BUDGET % 9}\n{OVER % 20}', f"{BUDGET % 9}\n{OVER % 30}"
    found = {change.key: witness for change, witness in rows(text(old), text(new))}
    assert found["targets"]
    assert found["approval"] is None


def test_a_witness_says_how_many_requests_fill_a_large_limit():
    ((_, witness),) = rows(text(COUNT % (2000, "1d")), text(""))
    assert witness["earlier_requests"] == 2000
    assert "after 2,000 earlier requests to csample" in witness["text"]


CHOICES = [
    ['targets = ["c*"]', 'targets = ["c?", "d"]', 'targets = ["*"]'],
    ["", 'deny_targets = ["c1", "*x"]', 'deny_targets = ["cs*"]'],
    ["", "max_text = 8", "max_text = 30"],
    ["", "", OVER % 5, OVER % 50, "approval.count = 2", 'approval.approvers = ["ann", "bo"]'],
    ["", COUNT % (1, "1h"), COUNT % (3, "1h"), COUNT % (3, "1d"), BUDGET % 60, BUDGET % 90],
    ["", "", HOURS % ("mon-fri", "17:00", "UTC"), HOURS % ("tue-sat", "12:00", "Asia/Tokyo")],
    ["", "", REQUIRES],
    ["", "stop_on_unknown = true"],
    ["", "", 'idempotent_for = "1h"', 'idempotent_for = "1d"'],
    ["", 'schema.required = ["a"]', "schema.properties.amount.maximum = 70"],
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, size(4, 60)))]
)
def test_each_witness_of_generated_policies_is_stopped_by_the_old_and_sent_by_the_new(
    tmp_path, seed
):
    chance, confirmed, missed = random.Random(seed), 0, 0
    for _ in range(8):
        lines = [chance.choice(options) for options in CHOICES]
        changed = [
            chance.choice(options) if chance.random() < 0.5 else line
            for options, line in zip(CHOICES, lines, strict=True)
        ]
        old, new = (text("\n".join(each)) for each in (lines, changed))
        for change, witness in rows(old, new):
            missed += witness is None
            if witness:
                counts = [effects(tmp_path, policy, witness) for policy in (old, new)]
                assert counts == [0, 1], (old, new, change, witness["text"])
                confirmed += 1
    assert confirmed > 2 * missed


def against(folder, old, new, *options):
    (folder / "old.toml").write_text(old)
    (folder / "actlatch.toml").write_text(new)
    return invoke(folder, "check", "--against", "old.toml", *options)


def test_the_command_gives_each_wider_row_a_witness_or_says_why_not(tmp_path):
    old, new = text('targets = ["a"]'), text('targets = ["b"]\ntimeout = "1m"')
    targets, timeout, narrower = against(tmp_path, old, new, "--json").rows
    assert (targets["witness"]["target"], targets["witness"]["payload"]) == (
        "b",
        {"text": "sample"},
    )
    assert (timeout["witness"], bool(timeout["why_no_witness"])) == (None, True)
    assert [*narrower] == ["operation", "key", "direction", "text"]
    lines = [line.strip() for line in against(tmp_path, old, new).out.splitlines()]
    assert lines[1] == (
        'Witness: op to b with {"text": "sample"}: '
        "it was denied (target_not_allowed), and is now sent."
    )
    assert lines[3].startswith("No witness: ")


def test_the_search_contacts_nothing_writes_nothing_and_prints_no_option(tmp_path):
    with Receiver() as receiver:
        options = f'url = "{receiver.url}/SECRET/{{target}}", headers.A = "${{UNSET_TOKEN}}"'
        new = text(f'adapter = "http"\noptions = {{ {options} }}')
        result = against(tmp_path, "", new, "--json")
        assert [row["witness"]["after"] for row in result.rows] == ["confirmed"] * 3
        assert "SECRET" not in result.out + result.err
        assert {path.name for path in tmp_path.iterdir()} == {"old.toml", "actlatch.toml"}
        assert not receiver.requests
        (tmp_path / "rows.csv").write_text("id,operation,target,text\n1,op,c1,hello\n")
        invoke(tmp_path, "run", "rows.csv", env={"UNSET_TOKEN": "set"})
        assert len(receiver.requests) == 1


def test_a_room_that_only_the_options_name_is_not_printed(tmp_path):
    rooms = 'rooms = { "#SECRET:x.test" = "!r:x.test", "#o:x.test" = "!s:x.test" }'
    options = (
        f'options = {{ homeserver = "https://x.test", user = "@a:x.test", token = "t", {rooms} }}'
    )
    new = text(f'adapter = "matrix"\ntargets = ["*", "#o:x.test"]\n{options}')
    result = against(tmp_path, 'mode = "live"', new, "--json")
    assert (result.code, "SECRET" in result.out) == (1, False)
    assert result.rows[-1]["witness"]["target"] == "#o:x.test"


@pytest.mark.parametrize(("name", "value"), [("Sandbox", None), ("_SEARCH_S", -1)])
def test_a_search_that_fails_leaves_the_exit_code_alone(tmp_path, monkeypatch, name, value):
    monkeypatch.setattr(witnesses, name, value)
    result = against(tmp_path, text("max_text = 9"), text(""), "--json")
    assert (result.code, result.rows[0]["witness"]) == (1, None)
