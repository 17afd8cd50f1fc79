"""The machine against the lifecycle as specified. Nothing here is read from the table.

`disagreements` covers every combination of verdicts without listing them. It hands the machine and
the expectation one mapping that chooses a verdict only when it is asked for, and tries each choice
in turn. Both are pure and see verdicts through that mapping alone, so one run stands for every
combination that agrees with it on the verdicts that were read, and the runs leave none out.
"""

import itertools
import random

import attrs
import pytest

from actlatch.lifecycle import machine, table
from actlatch.lifecycle.machine import MACHINE, decide, fire
from actlatch.model.states import Mode, State, Verdict
from support.sizes import size

PASSED, FAILED, SKIPPED, MISSING = Verdict.PASSED, Verdict.FAILED, Verdict.SKIPPED, None

# fmt: off
STATES = [
    "requested", "denied", "previewed", "held", "claimed", "rechecked", "submitted", "confirmed",
    "failed", "unknown", "released",
]
TRIGGERS = [
    "deny", "preview", "hold", "claim", "approve", "reject", "expire", "recheck", "submit",
    "release", "confirm", "fail", "doubt", "resolve", "reopen", "rerun", "resend", "absent",
    "abandon",
]
CHECKS = [
    "request_valid", "not_paused", "mode_permits", "operation_allowed", "payload_valid",
    "target_allowed", "text_fits", "target_settled", "steps_done", "within_limits", "hours_permit",
    "own_guards", "connected", "identity_certain", "target_matches", "no_draft",
]
# fmt: on
RESEND_CHECKS = [name for name in CHECKS if name not in ("target_settled", "within_limits")]
STORE_CHECKS = ["not_paused", "target_settled", "steps_done", "within_limits", "hours_permit"]
GUARDS = [*CHECKS, "approved"]
MODES = [Mode("read-only"), Mode("dry-run"), Mode("mock"), Mode("live"), None]
WORDS = ["complete", "failed", "safe", "Safe", "", None]

UNCONDITIONAL = {
    ("requested", "deny"): "denied",
    ("held", "reject"): "failed",
    ("released", "rerun"): "requested",
}


def one_passes(verdicts, *guards):
    return any(verdicts.get(guard) == "passed" for guard in guards)


def clear(verdicts, *guards):
    return all(verdicts.get(guard) in ("passed", "skipped") for guard in guards)


def expected_state(state, trigger, verdicts, mode, word):
    sending = mode in ("mock", "live")
    match state, trigger:
        case "requested", "preview" if mode == "dry-run" and clear(verdicts, *CHECKS):
            return "previewed"
        case "requested", "hold" if sending and clear(verdicts, *CHECKS):
            return "held" if verdicts.get("approved") == "failed" else None
        case "requested", "claim" if sending and clear(verdicts, *CHECKS, "approved"):
            return "claimed"
        case "claimed", "recheck" if sending and clear(
            verdicts, "has_token", "connected", "identity_certain", "target_matches", "no_draft"
        ):
            return "rechecked"
        case "rechecked", "submit" if sending and clear(
            verdicts, "has_token", *STORE_CHECKS, "approved"
        ):
            return "submitted"
        case "held", "approve" if clear(verdicts, "quorum"):
            return "released"
        case "held", "expire" if clear(verdicts, "hold_over"):
            return "released"
        case "claimed" | "rechecked", "release" if one_passes(
            verdicts, "has_token", "lease_over", "overruled"
        ):
            return "released"
        case "submitted" | "unknown" | "released", "confirm" if clear(verdicts, "arrived"):
            return "confirmed"
        case "submitted" | "unknown", "fail" if clear(
            verdicts, "has_token", "refused", "only_call"
        ):
            return "failed"
        case "submitted" | "unknown", "release" if clear(
            verdicts, "has_token", "not_sent", "only_call"
        ):
            return "released"
        case "submitted", "doubt" if one_passes(verdicts, "has_token", "lease_over"):
            return "unknown"
        case "submitted", "abandon" if clear(verdicts, "repeatable") and one_passes(
            verdicts, "has_token", "lease_over"
        ):
            return "failed"
        case "unknown", "resend" if sending and clear(
            verdicts, *RESEND_CHECKS, "quiet", "same_route", "in_window"
        ):
            return "submitted"
        case "unknown", "absent" if clear(verdicts, "quiet", "same_route", "not_there"):
            return "released"
        case "unknown", "resolve" if word == "complete":
            return "confirmed"
        case "unknown", "resolve" if word == "failed":
            return "failed"
        case "unknown", "resolve" if word == "safe" and clear(verdicts, "quiet"):
            return "released"
        case "released", "reject" if clear(verdicts, "has_payload"):
            return "failed"
        case "failed", "reopen" if clear(verdicts, "quiet"):
            return "released"
    return UNCONDITIONAL.get((state, trigger))


def expected_trigger(verdicts, mode):
    if mode == "read-only" or not clear(verdicts, *CHECKS):
        return "deny"
    if mode == "dry-run":
        return "preview"
    return {"passed": "claim", "skipped": "claim", "failed": "hold", None: "deny"}[
        verdicts.get("approved")
    ]


class Undecided(BaseException):
    """A verdict was read that has not been chosen yet."""


class LazyVerdicts:
    """It has `get` and nothing else, so any other way of looking at it fails the test."""

    __iter__ = __bool__ = None

    def __init__(self, chosen):
        self._chosen = chosen

    def get(self, guard):
        if guard not in self._chosen:
            raise Undecided(guard)
        return self._chosen[guard]


def disagreements(actual, expected, choices, *args):
    """The partial verdicts on which the two differ. `choices(guard)` lists what each may say."""
    found, todo = [], [{}]
    while todo:
        chosen = todo.pop()
        verdicts = LazyVerdicts(chosen)
        try:
            if expected(verdicts, *args) != actual(verdicts, *args):
                found.append((*args, chosen))
        except Undecided as undecided:
            (guard,) = undecided.args
            todo += [{**chosen, guard: verdict} for verdict in choices(guard)]
    return found


def wrong_moves(state, choices, words=WORDS):
    return [
        case
        for trigger, mode, word in itertools.product(TRIGGERS, MODES, words)
        for case in disagreements(
            lambda verdicts, trigger, *rest: fire(State(state), trigger, verdicts, *rest),
            lambda verdicts, trigger, *rest: expected_state(state, trigger, verdicts, *rest),
            choices,
            trigger,
            mode,
            word,
        )
    ]


def wrong_decisions(choices):
    return [
        case for mode in Mode for case in disagreements(decide, expected_trigger, choices, mode)
    ]


def skipping(guards):
    """Each guard fails, gives no verdict, or lets the request by: `guards` skip and others pass."""
    return lambda guard: (SKIPPED if guard in guards else PASSED, FAILED, MISSING)


def anything(_guard):
    return PASSED, SKIPPED, FAILED, MISSING


def test_the_machine_has_these_states_triggers_and_guards_and_no_others():
    assert sorted(State) == sorted(MACHINE.states) == sorted(STATES)
    assert sorted(MACHINE.events) == sorted(TRIGGERS)
    assert list(table.GUARDS) == GUARDS


@pytest.mark.parametrize(
    "skipped", [(), (*GUARDS, *table.ACTION_GUARDS)], ids=["passed", "skipped"]
)
@pytest.mark.parametrize("state", STATES)
def test_every_trigger_mode_word_and_combination_of_verdicts_moves_as_specified(state, skipped):
    assert wrong_moves(state, skipping(skipped)) == []


@pytest.mark.parametrize(
    "state", [state for state in STATES if state not in ("requested", "unknown")]
)
def test_where_few_guards_apply_every_mix_of_passed_and_skipped_moves_as_specified(state):
    assert wrong_moves(state, anything) == []


def test_decide_picks_the_specified_trigger_for_every_combination_of_verdicts():
    rng = random.Random(1)
    mixes = [rng.sample(GUARDS, rng.randint(2, 14)) for _ in range(15)]
    for skipped in [(), GUARDS, *([guard] for guard in GUARDS), *mixes]:
        assert wrong_decisions(skipping(skipped)) == []


@pytest.mark.parametrize("guard", GUARDS)
def test_a_verdict_left_out_of_a_plain_dict_never_lets_a_request_be_sent(guard):
    verdicts = dict.fromkeys(GUARDS, PASSED)
    assert decide(verdicts, Mode.LIVE) == "claim"
    del verdicts[guard]
    assert decide(verdicts, Mode.LIVE) == "deny"


def test_a_dry_run_previews_a_request_that_lacks_only_an_approval():
    verdicts = dict.fromkeys(CHECKS, PASSED) | {"approved": FAILED}
    assert [decide(verdicts, mode) for mode in MODES[:4]] == ["deny", "preview", "hold", "hold"]


def test_three_moves_exist_only_for_an_operation_that_opts_in():
    assert {row.trigger: row.opt_in for row in table.TABLE if row.opt_in} == {
        "abandon": "repeatable",
        "resend": "idempotent_for",
        "absent": "absent_after",
    }


def test_there_is_no_automatic_transition():
    assert MACHINE.auto_transitions is False
    for state in STATES:
        with pytest.raises(KeyError):
            fire(State.REQUESTED, f"to_{state}", {}, Mode.LIVE)


@pytest.mark.parametrize(
    "given",
    [
        (),
        ("has_token", "only_call"),
        ("not_sent", "only_call"),
        ("has_token", "not_sent"),
        ("lease_over", "quiet"),
    ],
)
@pytest.mark.parametrize("state", [State.SUBMITTED, State.UNKNOWN])
def test_only_the_claiming_runs_proof_of_not_sent_releases_a_submission(state, given):
    assert fire(state, "release", dict.fromkeys(given, PASSED)) is None
    proof = dict.fromkeys(("has_token", "not_sent", "only_call"), PASSED)
    assert fire(state, "release", proof) is State.RELEASED


def test_the_machine_keeps_no_model():
    assert fire(State.SUBMITTED, "confirm", {"arrived": PASSED}) is State.CONFIRMED
    assert MACHINE.models == []


@pytest.mark.parametrize(
    ("state", "trigger", "change"),
    [
        ("requested", "claim", {"guards": tuple(g for g in GUARDS if g != "text_fits")}),
        ("requested", "preview", {"modes": (Mode.DRY_RUN, Mode.READ_ONLY)}),
        ("requested", "hold", {"unless": ()}),
        ("claimed", "recheck", {"dest": State.SUBMITTED}),
        ("unknown", "rerun", {"sources": (State.RELEASED, State.UNKNOWN)}),
        ("submitted", "doubt", {"guards": ("a_new_guard",)}),
        ("failed", "reopen", {"guards": ()}),
        ("unknown", "release", {"guards": ("has_token",)}),
        ("submitted", "doubt", {"any_of": ()}),
    ],
)
def test_the_search_for_wrong_moves_finds_a_fault_planted_in_the_table(
    monkeypatch, state, trigger, change
):
    rows = [attrs.evolve(row, **change) if row.trigger == trigger else row for row in table.TABLE]
    monkeypatch.setattr(machine, "TABLE", rows)
    monkeypatch.setattr(machine, "MACHINE", machine._build())
    assert {case[0] for case in wrong_moves(state, skipping(()), [None])} == {trigger}


@pytest.mark.long
def test_out_of_requested_every_mix_of_passed_and_skipped_moves_as_specified():
    unmixed = random.Random(1).sample(GUARDS, size(5, 0))

    def choices(guard):
        return skipping(())(guard) if guard in unmixed else anything(guard)

    assert wrong_moves("requested", choices, [None]) == []
    assert wrong_decisions(choices) == []


@pytest.mark.long
def test_out_of_unknown_every_mix_of_passed_and_skipped_moves_as_specified():
    assert wrong_moves("unknown", anything, ["safe"]) == []


@pytest.mark.long
@pytest.mark.parametrize("mode", Mode)
def test_the_machine_moves_as_specified_when_verdicts_are_plain_dicts(mode):
    cases = [(State(state), trigger) for state in STATES for trigger in TRIGGERS]
    every = list(itertools.product((PASSED, FAILED), repeat=len(GUARDS)))
    # Nearly all are denied, so a share also has each combination with at most two failures.
    near = [combination for combination in every if combination.count(FAILED) <= 2]
    for combination in size([*near, *random.Random(1).sample(every, 500)], every):
        verdicts = dict(zip(GUARDS, combination, strict=True), has_token=PASSED)
        assert decide(verdicts, mode) == expected_trigger(verdicts, mode)
        for state, trigger in cases:
            case = state, trigger, verdicts, mode, None
            assert fire(*case) == expected_state(*case)
