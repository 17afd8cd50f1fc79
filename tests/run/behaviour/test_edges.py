"""Boundaries, and the details that a denial gives."""

import logging
import threading
from decimal import Decimal

import pytest

from actlatch import Engine, Observation, Policy, RequestError, State
from actlatch.lifecycle import guards, machine
from actlatch.lifecycle.table import TABLE
from actlatch.model.states import Reason
from actlatch.policy.operation import Limit
from support import ANY_TARGET, policy_text, raising, request, triggers

BUDGET = f'{ANY_TARGET}\nlimits = [{{ sum = "order.total", max = 10, per = "1h" }}]'


def says(outcome, reason, words):
    assert (outcome.state, outcome.reason) == (State.DENIED, reason)
    assert words in outcome.message


@pytest.mark.parametrize(
    ("operation", "reason", "words"),
    [(None, "", "ana paused everything at "), ("notify", "an outage", "ana paused notify at ")],
)
def test_a_pause_says_who_paused_what_and_why(world, operation, reason, words):
    engine = world.engine()
    engine.pause(operation=operation, reason=reason, by="ana")
    outcome = engine.run(request())
    says(outcome, "capability_disabled", words)
    assert ("Z (" in outcome.message) == ("(an outage)" in outcome.message) == bool(reason)


def test_a_misspelt_operation_is_given_the_nearest_name(world):
    says(world.engine().run(request(operation="notifi")), "operation_not_allowed", "notify")


@pytest.mark.parametrize(
    ("target", "others", "words"),
    [
        ("team-ceo", [], "the target team-ceo is in deny_targets"),
        ("team-ceo", ["team-a"], "the target team-ceo is in deny_targets"),
        ("elsewhere", [], "the target elsewhere is not among the targets"),
        ("team-a", ["team-a", "team-ceo"], "recipient 2 of 2 is in deny_targets"),
        ("team-a", ["elsewhere", "team-a"], "recipient 1 of 2 is not among the targets"),
    ],
)
def test_a_refused_recipient_is_named_only_if_it_is_the_target(world, target, others, words):
    recipients = {"a-1": others}
    adapter = world.poster(targets=lambda request: recipients.get(request.id) or request.target)
    engine = world.engine('targets = ["team-*"]\ndeny_targets = ["team-ceo"]', adapter)
    says(engine.run(request(target=target)), "target_not_allowed", words)
    engine.run(request("control"))
    assert world.arrived == {"control": 1}


def test_a_malformed_recipient_is_called_a_recipient(world):
    engine = world.engine(adapter=world.poster(targets=lambda _request: [""]))
    says(engine.run(request()), "invalid_input", "recipient ")


@pytest.mark.parametrize(
    ("payload", "words"),
    [
        ({"order": {}}, "lacks the amount order.total"),
        ({"order": {"total": 1}, "order.total": 2}, "two fields that could be the amount"),
        ({"order": {"total": "many"}}, "the payload's order.total "),
    ],
)
def test_an_unusable_amount_says_what_is_wrong_with_it(world, payload, words):
    says(world.engine(BUDGET).run(request(**payload)), "invalid_input", words)


def test_a_request_may_use_a_whole_budget_and_one_over_it_is_not_told_to_wait(world):
    engine = world.engine(BUDGET)
    says(engine.run(request("a", order={"total": "10.01"})), "limit_reached", "alone is over")
    engine.run(request("b", order={"total": 10}))
    assert world.arrived == {"b": 1}


def test_a_denial_has_no_retry_at_if_one_of_its_limits_will_never_have_room(world):
    limits = '[{ count = 1, per = "1h" }, { sum = "n", max = 10, per = "1h" }]'
    engine = world.engine(f"{ANY_TARGET}\nlimits = {limits}")
    engine.run(request("a", n=1))
    assert engine.run(request("b", n=1)).retry_at is not None
    assert engine.run(request("c", n=11)).retry_at is None


def test_max_text_lets_a_payload_without_text_by(world):
    world.engine(f"{ANY_TARGET}\nmax_text = 0").run(request(count=12345))
    assert world.arrived == {"a-1": 1}


def test_a_short_text_does_not_excuse_a_long_one_beside_it(world):
    outcome = world.engine(f"{ANY_TARGET}\nmax_text = 2").run(request(lines=["a", "abc"]))
    says(outcome, "text_too_long", "lines has 3 characters")


@pytest.mark.parametrize(
    ("answer", "ending"), [(False, "the guard hours said no."), ("closed", "said no: closed")]
)
def test_a_guards_denial_has_its_name_and_its_reason(world, answer, ending):
    outcome = world.engine(guards={"hours": lambda _request: answer}).run(request())
    says(outcome, "guard_denied", ending)
    assert outcome.code == "hours"


def test_long_words_from_a_guard_an_adapter_or_a_field_name_are_cut(world):
    long = "~" * 500
    outcomes = [
        world.engine(guards={"hours": lambda _request: long}).run(request()),
        world.engine(adapter=world.poster(targets=raising(RequestError(long)))).run(request()),
        world.engine(f"{ANY_TARGET}\nmax_text = 1").run(request(**{long: "ab"})),
    ]
    assert [outcome.message.count("~") for outcome in outcomes] == [297, 297, 77]


def test_a_guard_that_hangs_has_the_code_timeout(world):
    gate = threading.Event()
    engine = world.engine(f'{ANY_TARGET}\ntimeout = "10ms"', guards={"slow": lambda _: gate.wait()})
    outcome = engine.run(request())
    gate.set()
    says(outcome, "guard_error", "did not answer within 0.01s")
    assert outcome.code == "timeout"


def test_a_schema_check_that_raises_denies(world, monkeypatch):
    engine = world.engine(f'{ANY_TARGET}\nschema = {{ required = ["text"] }}')
    with monkeypatch.context() as patch:
        patch.setattr("jsonschema.TypeChecker.is_type", raising(KeyError()))
        says(engine.run(request()), "guard_error", "the schema's check raised KeyError")
    engine.run(request("control"))
    assert world.arrived == {"control": 1}


def test_a_failed_second_observation_does_not_keep_the_verdicts_of_the_first(world):
    sights = iter([Observation(target="team-room"), None])
    outcome = world.engine(adapter=world.poster(observe=lambda _: next(sights))).run(request())
    assert (outcome.state, outcome.guards["connected"]) == (State.RELEASED, "failed")
    assert outcome.guards["target_matches"] == "skipped"


@pytest.mark.parametrize(
    ("reason", "guard"),
    [
        (Reason.DISCONNECTED, "connected"),
        (Reason.IDENTITY_UNCERTAIN, "identity_certain"),
        (Reason.TARGET_MISMATCH, "target_matches"),
    ],
)
def test_a_bundled_adapters_objection_fails_the_guard_that_its_reason_belongs_to(
    world, reason, guard
):
    adapter = world.poster(observe=lambda _: guards.Objection(reason, "the room has moved"))
    outcome = world.engine(adapter=adapter).run(request())
    says(outcome, reason, "the room has moved")
    assert [name for name, verdict in outcome.guards.items() if verdict == "failed"] == [guard]


def test_a_paused_engine_asks_neither_a_guard_nor_the_destination(world):
    asked = []
    engines = [
        world.engine(guards={"hours": asked.append}),
        world.engine(adapter=world.poster(observe=asked.append)),
    ]
    engines[0].pause(reason="an outage")
    assert [engine.run(request()).reason for engine in engines] == ["capability_disabled"] * 2
    assert asked == []
    engines[0].resume()
    assert [engine.run(request()).reason for engine in engines] == ["guard_error"] * 2
    assert len(asked) == 2


def test_an_answer_from_verify_with_no_truth_value_proves_nothing(world):
    class Table:
        __bool__ = raising(ValueError())

    engine = world.engine(adapter=world.poster(after=raising(OSError()), verify=lambda _: Table()))
    assert [engine.run(request()).state for _ in range(2)] == [State.UNKNOWN] * 2


def test_verify_is_not_asked_about_an_action_that_is_settled(world):
    asked = []
    engine = world.engine(adapter=world.poster(verify=asked.append))
    assert [engine.run(request()).replayed for _ in range(2)] == [False, True]
    assert asked == []


def test_a_conflict_fails_the_guard_request_valid(world):
    engine = world.engine()
    engine.run(request())
    assert engine.run(request(text="other")).guards["request_valid"] == "failed"


def test_the_tables_operator_moves_are_exactly_those_whose_history_names_a_person(world):
    engine = world.engine(
        f'{ANY_TARGET}\napproval = {{ expires = "1h" }}', world.poster(raising(OSError()))
    )
    engine.run(request())
    engine.reject("a-1", note="not yet", by="ana")
    engine.reopen("a-1", note="now", by="ana")
    engine.run(request())
    engine.approve("a-1", by="ana")
    engine.run(request())
    engine.resolve("a-1", "safe", "nothing arrived", by="ana")
    named = {entry.trigger for entry in engine.show("a-1").history if entry.by}
    assert named == {"reject", "reopen", "approve", "resolve"}
    actors = dict.fromkeys(named, "operator") | {"rerun": "caller"}
    assert [row.by for row in TABLE] == [actors.get(row.trigger, "engine") for row in TABLE]


def test_a_policy_that_lists_no_operation_suggests_none(world):
    with Engine(Policy.parse('mode = "mock"'), store=world.store()) as engine:
        outcome = engine.run(request())
    says(outcome, "operation_not_allowed", "the policy has no operation notify")
    assert "Remove it" not in outcome.message


def test_only_an_amount_over_the_threshold_needs_an_approval(world):
    engine = world.engine(f'{ANY_TARGET}\napproval = {{ field = "n", over = 5 }}')
    assert [engine.run(request(str(n), n=n)).state for n in (5, 6)] == ["confirmed", "held"]
    assert world.arrived == {"5": 1}


def test_an_amount_that_was_not_read_counts_as_over_the_threshold():
    policy = Policy.parse(policy_text(f'{ANY_TARGET}\napproval = {{ field = "n", over = 5 }}'))
    assert guards.needs_approval(policy.operations["notify"], {}) is True


def test_a_run_that_meets_an_expired_hold_holds_it_afresh(world):
    engine = world.engine(f'{ANY_TARGET}\napproval = {{ expires = "1h" }}')
    engine.run(request())
    world.clock.advance(7200)
    assert engine.run(request()).replayed is False
    assert triggers(engine.show("a-1")) == ["hold", "expire", "rerun", "hold"]


def test_a_run_from_inside_its_own_submission_is_denied_as_reentrant(world):
    inner = []
    engine = world.engine(adapter=world.poster(lambda again, _: inner.append(engine.run(again))))
    engine.run(request())
    says(inner[0], "reentrant_call", "from inside its own submission")


def test_a_limit_stays_reached_if_its_window_does_not_account_for_the_total():
    objection = guards.within_limit(Limit(per=60, count=1), Decimal(1), Decimal(1), [])
    assert (objection.reason, objection.retry_at) == ("limit_reached", None)


def test_a_guard_that_is_judged_again_and_passes_no_longer_objects():
    checks = guards.Checks()
    checks.judge("target_settled", guards.target_settled("a-0"))
    assert checks.objection.reason == "target_in_doubt"
    checks.judge("target_settled", None)
    assert (checks.objection, checks.verdicts) == (None, {"target_settled": "passed"})


def test_the_state_machines_debug_log_lines_start_with_actlatch(caplog):
    caplog.set_level(logging.DEBUG, "transitions")
    machine.fire(State.SUBMITTED, "confirm", {"arrived": "passed"})
    assert {message.partition(":")[0] for message in caplog.messages} == {"actlatch"}
