"""`explore` notices: the least change of a policy, and a fault in the engine."""

import attrs
import pytest

from actlatch import Policy
from actlatch.explore.decisions.rows import decisions
from actlatch.explore.exploration import explore
from actlatch.explore.sandbox import Sandbox
from actlatch.explore.script import Script
from actlatch.explore.table import markdown
from actlatch.lifecycle import guards, votes
from actlatch.policy.hours import Hours
from actlatch.policy.operation import Operation
from actlatch.run import doubt, guard_facts, moves
from actlatch.store.rows import StoredAction
from support.cli import invoke
from support.policies import EVERY_KEY, REFUND

# Each of these changes what some request meets, and so must change a request or a decision.
IN_ROWS = [
    ('"cus_*"', '"cus_?*"'),
    ('"*_vip"', '"*_viq"'),
    ("max_text = 40", "max_text = 41"),
    ('"20s"', '"20.001s"'),
    ("over = 200", "over = 200.01"),
    ('field = "amount"', 'field = "amounts"'),
    ('expires = "1d"', 'expires = "1d1s"'),
    ('"ben"', '"bem"'),
    ("count = 2", "count = 3"),
    ("count = 3", "count = 4"),
    ('per = "1d"', 'per = "86399s"'),
    (', each = "target"', ""),
    ("max = 1000", "max = 1000.01"),
    ('sum = "amount"', 'sum = "amounts"'),
    ('per = "12h"', 'per = "12h1s"'),
    ("{payload.order}", "{payload.orders}"),
    ("mon-fri", "mon-sat"),
    ("09:00", "09:01"),
    ("17:00", "16:59"),
    ("stop_on_unknown = true", "stop_on_unknown = false"),
    ("tries = 3", "tries = 4"),
    ('"23h"', '"23h1s"'),
    ('"10m"', '"10m1s"'),
    ('"2d"', '"2d1s"'),
    ("minimum = 1", "minimum = 1.01"),
]
ELSEWHERE = [
    ('"live"', '"mock"'),
    ('"billing"', '"billinh"'),
    ("owner =", 'store = "other.db"\nowner ='),
    ('"cy"', '"cz"'),
    ('"charge:', '"charge-'),
    ("Berlin", "Paris"),
    ('"2s"', '"2.001s"'),
    ('show = ["amount"]', 'show = ["amounts"]'),
    ("keep_result = true", "keep_result = false"),
    ("re_1", "re_2"),
    ("/refunds/", "/refund/"),
]


def changed(old, new):
    assert EVERY_KEY.count(old) == 1
    return Policy.parse(EVERY_KEY.replace(old, new))


def rows(policy):
    """Without the column that quotes the rule, which would change whatever the engine did."""
    with Sandbox(policy) as sandbox:
        script = Script(sandbox)
        return [(row.case, row.words) for row in decisions(script, script.sample("refund"))]


def test_the_sample_policy_has_every_key_of_an_action():
    keys = {field.name for field in attrs.fields(Operation) if field.init} - {"kind", "retry"}
    assert keys == {line.partition(" = ")[0] for line in REFUND.strip().splitlines()}


@pytest.mark.long
def test_the_smallest_change_of_any_value_changes_the_table(monkeypatch):
    before = rows(Policy.parse(EVERY_KEY))
    assert [change for change in IN_ROWS if rows(changed(*change)) == before] == []
    # The paths give the table only a count, and take most of the time.
    monkeypatch.setattr("actlatch.explore.exploration.search", lambda *_: [])
    table = markdown(explore(Policy.parse(EVERY_KEY), ["refund"]))
    assert table == markdown(explore(changed("max_text", "# A note.\nmax_text"), ["refund"]))
    assert [c for c in ELSEWHERE if markdown(explore(changed(*c), ["refund"])) == table] == []


def never_objects(*_arguments):
    return None


def wrap(owner, name, change):
    real = getattr(owner, name)
    return owner, name, lambda *arguments: change(real, *arguments)


FAULTS = {
    "no pause": (guards, "not_paused", never_objects),
    "no schema": (guards, "fits_schema", never_objects),
    "any target": (guards, "target_allowed", never_objects),
    "no denials": (Operation, "denies", lambda *_: False),
    "text one longer": wrap(guards, "text_fits", lambda real, p, most: real(p, most + 1)),
    "text one shorter": wrap(guards, "text_fits", lambda real, p, most: real(p, most - 1)),
    "no stop on unknown": (guards, "target_settled", never_objects),
    "no required step": (guards, "step_done", never_objects),
    "one more fits": wrap(
        guards, "within_limit", lambda real, x, w, used, o: real(x, w, used - w, o)
    ),
    "window a second short": wrap(
        guard_facts,
        "_judge_limit",
        lambda real, run, tx, x, scope: real(run, tx, attrs.evolve(x, per=x.per - 1), scope),
    ),
    "open a second late": wrap(
        Hours,
        "is_open",
        lambda real, hours, at: real(hours, at - 1) or (real(hours, at) and at % 3600 > 0),
    ),
    "threshold itself is held": (
        guards,
        "needs_approval",
        lambda op, sums: bool(op.approval) and sums.get("amount", 0) >= 200,
    ),
    "no approval": (guards, "approved", never_objects),
    "one vote is enough": (votes.Hold, "missing", property(lambda hold: int(not hold.votes))),
    "anyone votes": (votes.Hold, "_bar", never_objects),
    "no look": (guards, "judge_observation", lambda checks, *_: checks.skip(*guards.TARGET_GUARDS)),
    "resend for ever": (doubt, "_spare_s", lambda *_: 60.0),
    "absent at once": (doubt, "_is_overdue", lambda *_: True),
    "no lease": (StoredAction, "is_leased", lambda *_: False),
    "late answer dropped": ("actlatch.run.call_results.contradict", never_objects),
    "a run never ends": (moves, "is_due", lambda *_: False),
}


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_breaks_a_promise(fault, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault])
    if fault not in ("no look", "no lease", "late answer dropped", "a run never ends"):
        # The table's rows find the others, in a fraction of the time that the paths take.
        monkeypatch.setattr("actlatch.explore.exploration.search", lambda *_: [])
    (refund,) = explore(Policy.parse(EVERY_KEY), ["refund"]).operations
    assert [
        what for _, what in refund.broken if "raised" not in what or fault == "a run never ends"
    ]


def test_a_broken_guard_makes_the_command_fail_and_say_where(tmp_path, monkeypatch):
    (tmp_path / "actlatch.toml").write_text('[operations.op]\ntargets = ["t"]')
    monkeypatch.setattr(guards, "target_allowed", never_objects)
    result = invoke(tmp_path, "explore")
    assert result.code == 1
    assert (
        "at target `t`: to `tx`: it was let through, and the policy says that it must be "
        in result.err
    )
