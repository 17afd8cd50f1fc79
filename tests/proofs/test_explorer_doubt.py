"""`resend` and `absent` keep the promises at a destination that forgets keys and lags."""

import pytest

from actlatch import State
from actlatch.drivers import leases
from proofs.explorer import search
from proofs.explorer.doubt_removals import IMPLIED, RULES, without
from proofs.explorer.doubt_scenarios import LONG, QUICK, SCENARIOS
from proofs.explorer.promises import Violation
from support.sizes import size

pytestmark = pytest.mark.slow

# The scenarios that take seconds each.
SLOW = (
    *LONG,
    "resend-twice",
    "resend-after-release",
    "resend-clock",
    "absent-keyless",
    "absent-crash",
    "absent-overdue",
)


def tiered(name, scenario_name):
    return pytest.param(name, marks=pytest.mark.long if scenario_name in SLOW else ())


def share(name):
    """A walk seldom overtakes a question, and that scenario is small enough to explore fully."""
    return size(LONG[name]._replace(walks=0 if name == "overtaken" else 25), LONG[name])


def violation_in(scenario):
    with pytest.raises(Violation) as caught:
        search.explore(scenario)
    return caught.value


@pytest.mark.parametrize("name", [tiered(name, name) for name in QUICK])
def test_sending_again_and_asking_keep_the_promises_in_every_state(name):
    triggers = {trigger for _, trigger, _ in search.explore(QUICK[name]).edges}
    # Where the route changes or the key is missing, neither row may be taken.
    expected = set() if QUICK[name].destination.routes else {name.split("-")[0]}
    assert triggers & {"resend", "absent"} == expected


@pytest.mark.long
@pytest.mark.parametrize("name", LONG)
def test_sending_again_and_asking_keep_the_promises_with_more_faults_and_workers(name, figures):
    report = search.explore(share(name))
    figures(f"{name}: {report}")
    assert report.states > 100


@pytest.mark.parametrize(
    "rule", [tiered(rule, RULES[rule][0]) for rule in RULES if size(rule != "void-answer", True)]
)
def test_removing_a_rule_of_resend_or_absent_gives_a_trace_that_replays(rule):
    name, kind, *_ = RULES[rule]
    with without(rule):
        found = violation_in(SCENARIOS[name])
        with pytest.raises(Violation) as replayed:
            search.replay(SCENARIOS[name], found.trace)
    assert (found.kind, str(replayed.value)) == (kind, str(found))


@pytest.mark.long
@pytest.mark.parametrize("rule", IMPLIED)
def test_removing_a_rule_that_absent_after_implies_breaks_nothing(rule):
    with without(rule):
        assert search.explore(share(IMPLIED[rule][0])).states > 100


def submission(name, *verbs):
    steps = ["read look_up is done", "write begin is done", "submit is entered"]
    steps += [f"submit {verb}" for verb in (*verbs, "raises an error", "is over")]
    return [f"{name}: {step}" for step in (*steps, "write conclude is done")]


def question(name):
    steps = ("read look_up is done", "read is done", "read now is done", "verify says not there")
    return [f"{name}: {step}" for step in steps]


def test_an_answer_that_a_newer_submission_overtakes_is_void_though_the_clock_is_set_back():
    trace = [
        *submission("A"),
        "time passes for leases",
        *question("B"),
        *question("C"),
        "C: write _record_absent is done",
        "the clock is set back",
        *submission("C", "sends"),
        "B: write _record_absent is done",
    ]
    assert search.replay(LONG["overtaken-clock"], trace).store.states == {"a": State.UNKNOWN}
    with without("void-answer"), pytest.raises(Violation, match="false released"):
        search.replay(LONG["overtaken-clock"], trace)


@pytest.mark.long
def test_without_synced_renewals_a_power_loss_lets_an_overdue_call_pass_for_absent(monkeypatch):
    renewal = leases.renewal
    monkeypatch.setattr(leases, "renewal", lambda due: renewal(due)._replace(sync=False))
    found = violation_in(QUICK["absent-overdue"])
    assert found.kind == "false released"
    assert any(step.startswith("power is lost, which leaves") for step in found.trace)
