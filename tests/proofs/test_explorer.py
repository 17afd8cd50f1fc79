"""The promises hold in every state that the explorer reaches, and the explorer can fail."""

import random
from functools import cache

import attrs
import pytest

from actlatch import NotSent, State
from actlatch.admin import commands
from actlatch.run import bindings, call_results, claims, guard_facts
from actlatch.run.call import Answer, Call
from actlatch.run.instructions import Write
from proofs.explorer import doubt_scenarios, promises, search
from proofs.explorer.__main__ import main
from proofs.explorer.promises import Violation
from proofs.explorer.removals import RULES, without
from proofs.explorer.scenarios import LONG, QUICK, SCENARIOS, Budget, Scenario
from proofs.explorer.world import describe
from support import request, without_keeper
from support.sizes import size

# The others take seconds each.
SMALL = ("pause", "alone", "guards", "dry-run")


@cache
def explored(name):
    return search.explore(SCENARIOS[name])


def violation_in(scenario):
    with pytest.raises(Violation) as caught:
        search.explore(scenario)
    return caught.value


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in SMALL else pytest.mark.long) for name in QUICK]
)
def test_the_promises_hold_in_every_state_and_all_settles_once_faults_stop(name):
    report = explored(name)
    print(f"{name}: {report}")
    assert report.states > 50


@pytest.mark.long
@pytest.mark.parametrize("name", LONG)
def test_the_promises_hold_with_more_faults_workers_and_ids(name, figures):
    report = search.explore(size(LONG[name]._replace(walks=2000), LONG[name]))
    figures(f"{name}: {report}")
    assert report.states > size(300, 1_000)


@pytest.mark.long
def test_every_row_of_the_table_that_an_action_has_is_reached():
    edges = set().union(
        *(
            explored(name).edges
            for name in ("pause", "guards", "mistake", "taken-back", "approval", "dry-run")
        )
    )
    for name in ("resend", "absent"):
        edges |= search.explore(doubt_scenarios.QUICK[name]).edges
    # These scenarios are about at most once, which a repeatable call does not promise.
    missed = [edge for edge, reached in search.coverage(edges) if not reached]
    assert missed == ["abandon: submitted -> failed"]


@pytest.mark.long
@pytest.mark.parametrize("rule", RULES)
def test_removing_a_safety_rule_gives_a_short_trace_that_replays(rule):
    scenario = SCENARIOS[RULES[rule][0]]
    with without(rule):
        found = violation_in(scenario)
        with pytest.raises(Violation) as replayed:
            search.replay(scenario, found.trace)
    assert found.kind == ("promise 5" if rule == "pause-in-transaction" else "promise 2")
    assert len(found.trace) <= 12
    assert str(replayed.value) == str(found)


@pytest.mark.long
@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "pause-in-transaction"])
def test_removing_a_safety_rule_leads_all_the_way_to_a_duplicate(rule, monkeypatch):
    def count_effects_only(truth, fact, on_disk, judge=promises.after_fact):
        return judge(truth, fact, on_disk) if fact == "sends" else truth

    monkeypatch.setattr(promises, "after_fact", count_effects_only)
    monkeypatch.setattr(promises, "check_state", lambda *_: None)
    monkeypatch.setattr("proofs.explorer.worker.Process._hear", lambda *_: None)
    monkeypatch.setattr("proofs.explorer.calm.check_settled", lambda *_: None)
    with without(rule):
        assert violation_in(SCENARIOS[RULES[rule][0]]).text == "the destination got a duplicate"


def observe_in_a_dry_run(monkeypatch):
    bind = bindings.bind
    monkeypatch.setattr(
        bindings,
        "bind",
        lambda operation, adapter, *rest: attrs.evolve(
            bind(operation, adapter, *rest), observe=adapter.observe
        ),
    )


def claim_in_a_dry_run(monkeypatch):
    def begin(run, straight_on, judge, tx, begin=claims.begin):
        setting, run.setting = run.setting, attrs.evolve(run.setting, mode=bindings.Mode.LIVE)
        begin(run, False, judge, tx)
        run.setting = setting

    monkeypatch.setattr(claims, "begin", begin)


def pass_a_guard_that_raises(monkeypatch):
    monkeypatch.setattr(guard_facts.guards, "raised", lambda *_: True)


def confirm_any_answer(monkeypatch):
    monkeypatch.setattr(
        call_results, "read_answer", lambda *_: call_results.confirmation(None, False)
    )


def leave_the_outcome_unsynced(monkeypatch):
    monkeypatch.setattr(
        "actlatch.run.steps.Write",
        lambda body, sync, *_: Write(
            body, sync and getattr(body, "func", 0) is not call_results.conclude
        ),
    )


def refuse_every_command(monkeypatch):
    monkeypatch.setattr(commands, "try_move", lambda *_, **__: False)


def drop_a_history_row(monkeypatch):
    def save(tx, action, save=claims.actions.save):
        del action.unsaved[1:2]
        return save(tx, action)

    monkeypatch.setattr(claims.actions, "save", save)


def ignore_limits(monkeypatch):
    monkeypatch.setattr(guard_facts.guards, "within_limit", lambda *_: None)


def ignore_approvals(monkeypatch):
    monkeypatch.setattr(guard_facts.guards, "needs_approval", lambda *_: False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plant", "scenario", "kind"),
    [
        (observe_in_a_dry_run, QUICK["dry-run"], "promise 3"),
        (claim_in_a_dry_run, Scenario(Budget(), ids="a", dry_run=True), "promise 3"),
        (pass_a_guard_that_raises, Scenario(Budget(1), ids="a", guard=True), "promise 6"),
        (confirm_any_answer, QUICK["alone"], "false confirmed"),
        (leave_the_outcome_unsynced, QUICK["alone"], "not synced"),
        (refuse_every_command, QUICK["alone"], "unsettled"),
        (drop_a_history_row, QUICK["alone"], "audit"),
        (ignore_limits, Scenario(Budget(), ids="ab", limit=1), "limit"),
        (ignore_approvals, QUICK["approval"], "approval"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_check_of_the_explorer_finds_a_planted_fault(plant, scenario, kind, monkeypatch):
    plant(monkeypatch)
    assert violation_in(scenario).kind == kind


def account(world):
    stores = world.store.key, {store.key for store in world.unsynced} - {world.store.key}
    workers = [worker.key for worker in world.workers]
    return stores, workers, world.truths, world.paused


@pytest.mark.parametrize("walks", [2, pytest.param(size(20, 150), marks=pytest.mark.long)])
@pytest.mark.parametrize("approval", [False, True])
def test_the_explorers_merging_of_states_changes_no_later_step(approval, walks):
    compare_merged_and_plain_walks(LONG["everything"]._replace(approval=approval), walks)


@pytest.mark.parametrize("walks", [1, pytest.param(size(8, 150), marks=pytest.mark.long)])
@pytest.mark.parametrize("name", ["both-keys-walks", "routes-walks", "clock-walks"])
def test_the_explorers_merging_of_states_changes_nothing_where_elapsed_time_matters(name, walks):
    compare_merged_and_plain_walks(doubt_scenarios.LONG[name], walks)


def compare_merged_and_plain_walks(scenario, walks):
    chance, merged = random.Random(1), search.model_of(scenario)
    for _ in range(walks):
        plain, budget = search.model_of(scenario, merge=False), scenario.budget
        one, other = merged.start, plain.start
        for _ in range(60):
            choices = list(merged.choices(one, budget))
            offered = {describe(other, *step): step for _, *step in plain.choices(other, budget)}
            assert {describe(one, *step) for _, *step in choices} - offered.keys() == set()
            cost, method, arguments = search.pick(chance, choices)
            twin, its_arguments = offered[describe(one, method, arguments)]
            one, other = method(one, *arguments), twin(other, *its_arguments)
            budget = search.spend(budget, cost)
            assert account(one) == account(other)


def test_the_explorers_script_prints_a_trace_and_replays_it(tmp_path, capsys):
    trace = tmp_path / "trace.txt"
    assert main(["--without", "pause-in-transaction"]) == 1
    trace.write_text(capsys.readouterr().out)
    assert "operator: pause" in trace.read_text()
    assert main(["--without", "pause-in-transaction", "--replay", str(trace)]) == 1
    assert capsys.readouterr().out == trace.read_text()
    assert main(["pause"]) == 0
    printed = capsys.readouterr().out
    assert f"{explored('pause').states:,} states" in printed
    assert "reached     submit: rechecked -> submitted" in printed


OVERDUE = [
    "A: read look_up is done",
    "A: write begin is done",
    "A: submit is entered",
    "A: submit is overdue",
]


def test_a_call_that_outlasts_its_caller_keeps_its_lease_and_holds_off_safe():
    trace = [*OVERDUE, "A: write conclude is done", "time passes for leases", "operator: safe a"]
    assert search.replay(QUICK["alone"], trace).store.states == {"a": State.UNKNOWN}


def test_a_worker_that_stalls_before_its_call_never_enters_it():
    trace = [*OVERDUE[:2], "time passes for leases, with every worker frozen", "operator: recover"]
    with pytest.raises(ValueError, match="Step 5 cannot be taken"):
        search.replay(QUICK["alone"], [*trace, "A: submit is entered"])
    search.replay(QUICK["alone"], [*trace, "A: submit comes too late"])


@pytest.mark.parametrize(
    ("proof", "heard"),
    [(False, State.UNKNOWN), (True, State.RELEASED)],
    ids=["running", "not sent"],
)
def test_a_caller_hears_released_only_from_its_own_call(world, proof, heard):
    engine = world.engine()
    steps = engine._runner.steps(request())
    call = next(steps)
    while not isinstance(call, Call):
        call = steps.send(engine._runner.driver.meet(without_keeper(call)))
    call.enter()
    conclude = steps.send(None)

    # The process is suspended past its lease, and the operator does not know.
    world.clock.advance(3600)
    engine.resolve("a-1", "safe", "nothing arrived")
    if proof:
        call.end(Answer(error=NotSent()))
    with pytest.raises(StopIteration) as end:
        steps.send(engine._runner.driver.meet(conclude))
    assert (end.value.value.state, end.value.value.stored_state) == (heard, State.RELEASED)
