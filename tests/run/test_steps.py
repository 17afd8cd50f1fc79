"""The steps, driven one need at a time: which commits are synced, and what waits for what."""

from types import NoneType, SimpleNamespace

import attrs
import pytest

from actlatch import NotSent, Observation, State, StoreError
from actlatch.run import doubt
from actlatch.run.bindings import UNLISTED
from actlatch.run.call import Answer, Call
from actlatch.run.claims import PreconditionUnmet
from actlatch.run.instructions import Read, Sleep, Write
from actlatch.run.steps import action_steps
from support import (
    ANY_TARGET,
    crash_at,
    eventually,
    post,
    raising,
    request,
    triggers,
    without_keeper,
)

APPROVAL = f'{ANY_TARGET}\napproval = {{ expires = "1h" }}'
RESENDS = f'{ANY_TARGET}\nidempotent_for = "1h"'
FULL = StoreError("The disk is full.")


class Walk:
    """`need` is what the steps ask for now, or None once they have ended with `outcome`."""

    def __init__(self, engine, steps=None):
        self.engine, self.steps = engine, steps or engine._runner.steps(request())
        self.syncs, self.met = [], []
        self.send()

    def send(self, value=None, error=None):
        try:
            self.need = self.steps.throw(error) if error else self.steps.send(value)
        except StopIteration as end:
            self.need, self.outcome = None, end.value
        return self

    @property
    def run(self):
        return self.steps.gi_frame.f_locals["run"]

    def meet(self):
        self.met.append(type(self.need))
        if isinstance(self.need, Write):
            self.syncs.append(self.need.sync)
        return self.send(self.engine._runner.driver.meet(without_keeper(self.need)))

    def until(self, kind=NoneType):
        for _ in range(20):
            if isinstance(self.need, kind):
                return self
            self.meet()
        raise AssertionError("The steps go round in circles.")


def observer(world):
    return world.poster(observe=lambda request: Observation(target=request.target))


def in_doubt(world, rules=RESENDS, verify=None, **options):
    """An engine whose a-1 has arrived, and is unknown."""
    world.engine(rules, world.poster(after=raising(OSError()))).run(request())
    return world.engine(rules, world.poster(**{"verify": verify} if verify else {}), **options)


def with_other_text(engine):
    """A run of a-1 with another payload, which a replay is allowed to answer."""
    binding = attrs.evolve(engine._runner.bindings["notify"], replays_any_payload=True)
    return Walk(engine, engine._runner.steps(request(text="other"), binding))


def is_submission(need):
    return isinstance(need, Call) and need.submission is not None


def sending(world):
    """A run whose call has had its effect and has not answered."""
    walk = Walk(world.engine()).until(Call)
    assert walk.need.enter()
    post(world.receiver.url, "a-1")
    return walk, walk.need


@pytest.mark.parametrize(
    ("rules", "mode", "observes", "state", "syncs"),
    [
        (ANY_TARGET, "live", False, "confirmed", [True, True]),
        (ANY_TARGET, "live", True, "confirmed", [False, True, True]),
        (APPROVAL, "live", False, "held", [True]),
        (APPROVAL, "live", True, "held", [True]),
        (ANY_TARGET, "dry-run", False, "previewed", [False]),
        ('targets = ["other"]', "live", False, "denied", [False]),
    ],
)
def test_a_commit_is_synced_only_if_it_holds_submits_or_settles(
    world, rules, mode, observes, state, syncs
):
    walk = Walk(world.engine(rules, observer(world) if observes else None, mode=mode)).until()
    assert (walk.outcome.state, walk.syncs) == (state, syncs)


def test_the_claim_of_an_approved_action_a_replay_and_a_conflict_are_not_synced(world):
    engine = world.engine(APPROVAL, observer(world))
    engine.run(request())
    engine.approve("a-1")
    assert Walk(engine).until().syncs == [False, True, True]
    assert Walk(engine).until().syncs == [False]
    assert Walk(engine, engine._runner.steps(request(text="other"))).until().syncs == [False]
    assert world.arrived == {"a-1": 1}


def test_an_expired_lease_and_what_verify_found_are_synced_before_the_caller_hears(world):
    sending(world)
    world.clock.advance(3600)
    walk = Walk(world.engine(adapter=world.poster(verify=lambda _action: True))).until()
    assert (walk.outcome.state, walk.syncs) == (State.CONFIRMED, [True, True, False])


@pytest.mark.parametrize(("stop", "state"), [(Write, "denied"), (Call, "released")])
def test_a_cancel_is_synced_and_a_batch_can_report_it(world, stop, state):
    walk = Walk(world.engine()).until(stop)
    run = walk.run
    with pytest.raises(KeyboardInterrupt):
        walk.send(error=KeyboardInterrupt()).until()
    assert (walk.syncs[-1], run.cancelled_as.state) == (True, state)
    assert run.cancelled_as.reason == "cancelled"


def test_a_cancel_is_raised_even_if_it_cannot_be_recorded(world):
    walk = Walk(world.engine()).send(error=KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        walk.send(error=FULL)


def test_steps_that_are_dropped_ask_for_nothing_more_and_free_an_unsent_id(world):
    Walk(world.engine()).steps.close()
    walk = Walk(world.engine()).until(Call)
    walk.engine._runner.driver.leases.keep(walk.run.lease)
    walk.steps.close()
    eventually(lambda: walk.engine.show("a-1").state is State.RELEASED)


def test_a_run_that_waits_for_another_polls_quickly_and_then_ten_times_a_second(world):
    first, call = sending(world)
    second, naps = Walk(first.engine), []
    for _ in range(8):
        naps.append(second.until(Sleep).need.seconds)
        second.send()
    assert naps == [0.002, 0.004, 0.008, 0.016, 0.032, 0.064, 0.1, 0.1]
    call.end(Answer("sent"))
    first.send().until()
    assert (second.until().outcome.result, world.arrived) == ("sent", {"a-1": 1})


def test_other_content_under_an_id_in_flight_is_refused_without_a_wait(world):
    engine = sending(world)[0].engine
    walk = Walk(engine, engine._runner.steps(request(text="other"))).until(Write | Sleep)
    assert isinstance(walk.need, Write)
    assert walk.until().outcome.reason == "id_conflict"


def test_a_run_that_was_overtaken_reports_no_verdict_of_its_first_try(world):
    engine = world.engine()
    thaw = crash_at(engine, request(), lambda need: isinstance(need, Write))
    engine.run(request())
    outcome = thaw()
    assert (outcome.replayed, outcome.guards) == (True, engine.run(request()).guards)
    assert world.arrived == {"a-1": 1}


def test_a_store_failure_after_a_call_that_never_started_says_that_nothing_was_sent(world):
    walk = Walk(world.engine()).until(Call).send()
    with pytest.raises(StoreError, match=r"full\. This run sent nothing for a-1\.$"):
        walk.send(error=FULL)


def test_a_store_failure_after_a_call_began_says_that_it_may_have_been_sent(world):
    walk, call = sending(world)
    walk.engine._runner.driver.leases.keep(walk.run.lease)
    with pytest.raises(StoreError, match="a-1 may have been sent"):
        walk.send().send(error=FULL)
    call.end(Answer("sent"))
    eventually(lambda: walk.engine.show("a-1").state is State.CONFIRMED)
    assert [row.state for row in walk.engine.ledger()] == [State.CONFIRMED]


def test_a_submission_whose_commit_was_reported_as_failed_is_released(world):
    walk = Walk(world.engine()).until(Write)
    walk.engine._runner.driver.meet(walk.need)
    with pytest.raises(StoreError, match="sent nothing"):
        walk.send(error=FULL)
    eventually(lambda: walk.engine.show("a-1").state is State.RELEASED)
    assert (walk.engine.run(request()).state, world.arrived) == (State.CONFIRMED, {"a-1": 1})


def test_a_store_failure_names_no_more_than_200_characters_of_an_id(world):
    engine = world.engine()
    with pytest.raises(StoreError) as caught:
        Walk(engine, engine._runner.steps(request("~" * 500))).send(error=FULL)
    assert caught.value.args[0].count("~") == 197


def test_a_cancel_keeps_the_lease_of_a_running_call_and_not_of_one_that_has_ended(world):
    walk, call = sending(world)
    with pytest.raises(KeyboardInterrupt):
        walk.send(error=KeyboardInterrupt()).until()
    assert (call.cancelled, call.submission.lease.is_over) == (True, False)
    call.end(Answer("sent"))
    engine = world.engine()
    done = Walk(engine, engine._runner.steps(request("b"))).until(Call)
    lease = done.need.submission.lease
    with pytest.raises(KeyboardInterrupt):
        done.meet().send(error=KeyboardInterrupt()).until()
    assert lease.is_over


def test_a_run_whose_verify_is_overtaken_by_a_rerun_ends_unknown(world):
    world.engine(adapter=world.poster(after=raising(OSError()))).run(request())
    engine = world.engine(adapter=world.poster(verify=lambda _action: True))
    walk = Walk(engine).until(Call)
    engine.resolve("a-1", "safe", "nothing arrived")
    crash_at(engine, request(), is_submission)
    assert walk.until().outcome.state is State.UNKNOWN
    assert triggers(engine.show("a-1")).count("submit") == 2


def test_a_plain_run_and_a_replay_of_doubt_make_no_needless_trip_to_the_store(world):
    engine = world.engine(adapter=world.poster(after=raising(OSError())))
    assert Walk(engine).until().met == [Read, Write, Call, Write]
    assert Walk(engine).until().met == [Read, Write]


def test_a_verify_that_misses_its_deadline_proves_nothing(world):
    engine = world.engine(adapter=world.poster(after=raising(OSError()), verify=lambda _: True))
    engine.run(request())
    assert Walk(engine).until(Call).send().until().outcome.state is State.UNKNOWN
    assert engine.run(request()).state is State.CONFIRMED


@pytest.mark.parametrize("lacking", ["verify", "operation"])
def test_nothing_is_verified_without_both_a_method_and_an_operation(world, lacking):
    engine = world.engine(adapter=world.poster(after=raising(OSError()), verify=lambda _: True))
    engine.run(request())
    binding, setting = engine._runner.bindings["notify"], engine._setting
    action = engine._store.read(lambda tx: engine._load("a-1", tx))
    assert isinstance(next(doubt.verify(setting, binding, action, None)), Call)
    assert list(doubt.verify(setting, attrs.evolve(binding, **{lacking: None}), action, None)) == []


def test_an_exit_inside_the_call_is_recorded_and_raised_in_the_caller(world):
    walk, call = sending(world)
    call.end(Answer(error=SystemExit()))
    with pytest.raises(SystemExit):
        walk.send().until()
    assert walk.engine.show("a-1").reason == "unknown_after_cancel"


def test_a_submission_is_synced_when_the_programs_own_guard_was_asked_first(world):
    walk = Walk(world.engine(guards={"hours": lambda _request: True})).until()
    assert (walk.syncs, world.arrived) == ([True, True], {"a-1": 1})


def test_a_submission_that_was_rolled_back_and_then_denied_leaves_no_lease_to_keep(world):
    walk = Walk(world.engine()).until(Write)
    lease = walk.run.lease

    def submit_and_fail(tx):
        walk.need.body(tx)
        raise FULL

    with pytest.raises(StoreError):
        walk.engine._store.write(submit_and_fail, False)
    walk.engine.pause()
    assert walk.until().outcome.reason == "capability_disabled"
    assert (lease.has_begun, lease.is_over) == (True, True)


def test_an_unmet_precondition_is_no_cancel_and_stores_nothing(world):
    engine = world.engine()
    binding = attrs.evolve(engine._runner.bindings["notify"], precondition=lambda _tx: False)
    with pytest.raises(PreconditionUnmet):
        Walk(engine, engine._runner.steps(request(), binding)).until()
    assert (engine.ledger(), engine.list()) == ([], [])
    assert (Walk(engine).until().outcome.state, world.arrived) == (State.CONFIRMED, {"a-1": 1})


def test_a_store_failure_in_a_try_that_follows_doubt_says_that_it_may_have_been_sent(world):
    engine = world.engine()
    second_try = engine._runner.new_run(request()).next_try(follows_doubt=True)
    with pytest.raises(StoreError, match="a-1 may have been sent"):
        Walk(engine, action_steps(second_try)).send(error=FULL)


def test_a_store_that_cannot_record_what_verify_said_stops_the_resend(world):
    engine = in_doubt(world, verify=lambda _action: None)
    with pytest.raises(StoreError):
        Walk(engine).until(Write).send(error=FULL)
    assert world.arrived == {"a-1": 1}
    assert (Walk(engine).until().outcome.invocations, world.arrived) == (1, {"a-1": 2})


def test_a_repeatable_call_that_loses_its_id_fills_its_templates_in_for_the_next(world):
    engine = world.engine(f'{ANY_TARGET}\nkind = "repeatable"')

    def compose(made):
        return SimpleNamespace(contents=b"", submit=lambda *_: f"written for {made.id}")

    binding = attrs.evolve(engine._runner.bindings["notify"], compose=compose)
    walk = Walk(engine, engine._runner.steps(request(), binding)).until(Write)
    engine.run(request())
    assert (walk.until().outcome.id, walk.outcome.result) == ("a-1#2", "written for a-1#2")


def test_a_run_asks_the_destination_once_however_often_it_meets_the_unknown(world):
    asked = []
    engine = in_doubt(world, verify=asked.append)
    about_to_resend = Walk(engine).until(Write).meet().until(Write)
    # None is the answer if another run was quicker, and makes this one look again.
    assert (about_to_resend.send(None).until().outcome.invocations, len(asked)) == (1, 1)


def test_a_resend_is_synced_before_its_call(world):
    walk = Walk(in_doubt(world)).until(Call)
    assert (walk.syncs, walk.engine.show("a-1").state) == ([True], State.SUBMITTED)


@pytest.mark.parametrize(("late_s", "allows", "asks"), [(3600, True, 0), (0, False, 1)])
def test_a_resend_that_cannot_go_costs_no_sync_and_no_needless_guard(world, late_s, allows, asks):
    asked = []
    engine = in_doubt(world, guards={"mine": lambda made: asked.append(made) or allows})
    world.clock.advance(late_s)
    walk = Walk(engine).until()
    assert (walk.outcome.state, walk.syncs, len(asked)) == (State.UNKNOWN, [False], asks)


def test_another_payload_is_never_sent_as_a_resend(world):
    engine = in_doubt(world)
    assert (with_other_text(engine).until().outcome.state, world.arrived) == ("unknown", {"a-1": 1})
    assert (Walk(engine).until().outcome.state, world.arrived) == ("confirmed", {"a-1": 2})


def test_another_payload_is_a_conflict_as_soon_as_verify_releases_the_first(world):
    rules, asked = f'{ANY_TARGET}\nabsent_after = "1m"', []
    engine = in_doubt(world, rules, raising(NotSent()), guards={"mine": asked.append})
    world.clock.advance(3600)
    assert (with_other_text(engine).until().outcome.reason, asked) == ("id_conflict", [])


def test_an_unknown_is_replayed_after_its_operation_has_left_the_policy(world):
    engine = in_doubt(world)
    outcome = Walk(engine, engine._runner.steps(request(), UNLISTED)).until().outcome
    assert (outcome.state, outcome.replayed) == (State.UNKNOWN, True)


@pytest.mark.parametrize("resends", [False, True])
def test_a_run_that_looks_again_keeps_its_one_lease(world, resends):
    walk = Walk(in_doubt(world) if resends else world.engine()).until(Write)
    lease = walk.need.lease
    assert lease is not None
    assert walk.send(None).until(Write).need.lease is lease


def test_a_pause_while_the_programs_own_guard_is_asked_stops_the_submission(world):
    walk = Walk(world.engine(guards={"mine": lambda _request: True})).until(Write)
    walk.engine.pause()
    assert (walk.until().outcome.reason, world.arrived) == ("capability_disabled", {})
    walk.engine.resume()
    assert (Walk(walk.engine).until().outcome.state, world.arrived) == ("confirmed", {"a-1": 1})


def lost_its_claim(world):
    walk = Walk(world.engine(RESENDS, observer(world))).until(Write).meet()
    world.clock.advance(600)
    return walk


def test_a_run_that_lost_its_claim_is_released_and_is_no_replay(world):
    outcome = lost_its_claim(world).until().outcome
    assert (outcome.state, outcome.replayed) == (State.RELEASED, False)


def test_a_run_that_lost_its_claim_does_not_resend_what_another_run_left_unknown(world):
    walk = lost_its_claim(world)
    engine = in_doubt(world)
    assert (walk.until().outcome.state, world.arrived) == (State.UNKNOWN, {"a-1": 1})
    assert (engine.run(request()).state, world.arrived) == (State.CONFIRMED, {"a-1": 2})


def test_a_cancel_during_the_commit_of_a_submission_releases_it_and_ends_its_lease(world):
    walk = Walk(world.engine()).until(Write)
    lease = walk.need.lease
    walk.engine._runner.driver.meet(without_keeper(walk.need))
    with pytest.raises(KeyboardInterrupt):
        walk.send(error=KeyboardInterrupt()).until()
    assert (walk.engine.show("a-1").state, lease.is_over) == (State.RELEASED, True)
