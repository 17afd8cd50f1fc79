"""An approval covers one submission of exactly one payload, and expires."""

import pytest

from actlatch import Observation, OperatorError, State
from support import request, triggers

ALWAYS = 'targets = ["*"]\napproval = { expires = "1h" }'
OVER = 'targets = ["*"]\napproval = { field = "amount", over = 200 }'


def test_a_held_action_is_sent_once_after_its_approval(world, run):
    engine = world.engine(ALWAYS)
    first, second = run(engine, request()), run(engine, request())
    assert (first.state, first.reason, first.replayed) == (State.HELD, "approval_required", False)
    assert (second.state, second.replayed) == (State.HELD, True)
    assert "actlatch approve a-1" in first.message
    assert engine.show("a-1").payload == {"text": "Hello"}
    assert engine.run_approved() == []

    engine.approve("a-1", "looks right", by="finance")
    assert world.arrived == {}
    assert run(engine, request(text="Other")).reason == "id_conflict"
    assert [run(engine, request()).replayed for _ in range(2)] == [False, True]
    assert world.arrived == {"a-1": 1}
    action = engine.show("a-1")
    assert triggers(action) == ["hold", "approve", "rerun", "claim", "recheck", "submit", "confirm"]
    assert (action.history[1].by, action.payload, engine.audit()) == ("finance", None, [])


def test_another_program_can_send_what_was_approved(world, run):
    asking = world.engine(ALWAYS)
    for id in "abc":
        run(asking, request(id, b=[1.5], a=id))
    asking.approve("c")
    asking.approve("a")
    asking.close()
    sent = []
    engine = world.engine(ALWAYS, world.poster(lambda request, _: sent.append(request)))
    assert [outcome.state for outcome in engine.run_approved()] == [State.CONFIRMED] * 2
    assert sent == [request(id, b=[1.5], a=id) for id in "ac"]
    assert (engine.run_approved(), world.arrived) == ([], {"a": 1, "c": 1})


@pytest.mark.parametrize(
    ("amount", "state"),
    [
        (200, State.CONFIRMED),
        ("200.00", State.CONFIRMED),
        ("200.0000000000000000001", State.HELD),
        (200.01, State.HELD),
        ("1e3", State.HELD),
        *((bad, State.DENIED) for bad in (-1, "NaN", "1,000", True, None, [5], float("inf"), "")),
    ],
)
def test_an_amount_is_compared_as_a_decimal(world, run, amount, state):
    outcome = run(world.engine(OVER), request(amount=amount))
    assert outcome.state is state
    assert (outcome.reason == "invalid_input") == (state is State.DENIED)
    assert world.arrived == ({"a-1": 1} if state is State.CONFIRMED else {})


def test_an_amount_cannot_hide_behind_a_key_with_a_dot(world, run):
    engine = world.engine('targets = ["*"]\napproval = { field = "r.amount", over = 200 }')
    assert run(engine, request(**{"r.amount": 1, "r": {"amount": 900}})).reason == "invalid_input"
    assert run(engine, request(r={"amount": 900})).state is State.HELD


def test_a_missing_amount_is_invalid(world, run):
    assert run(world.engine(OVER), request(total=900)).reason == "invalid_input"


def test_a_dry_run_a_mock_run_and_a_failed_recheck_leave_the_approval(world, run):
    engine = world.engine(ALWAYS)
    preview = run(world.engine(ALWAYS, mode="dry-run"), request())
    assert (preview.state, engine.list()) == (State.PREVIEWED, [])
    assert "would wait for an approval" in preview.message
    run(engine, request())
    engine.approve("a-1")
    sights = iter([Observation(target="team-room"), Observation(connected=False)])
    flaky = world.engine(ALWAYS, world.poster(observe=lambda _request: next(sights)))
    assert run(flaky, request()).state is State.RELEASED
    assert world.engine(ALWAYS, mode="dry-run").run_approved()[0].state is State.PREVIEWED
    assert run(world.engine(ALWAYS, mode="mock"), request()).state is State.HELD
    assert world.arrived == {}
    engine.run_approved()
    assert world.arrived == {"a-1": 1}


@pytest.mark.parametrize("approved", [False, True])
def test_a_hold_and_an_approval_both_expire(world, run, approved):
    engine = world.engine(ALWAYS)
    run(engine, request())
    if approved:
        world.clock.advance(3000)
        engine.approve("a-1")
    world.clock.advance(3000)
    assert engine.show("a-1").payload is not None
    world.clock.advance(601)
    with pytest.raises(OperatorError, match="the time for an approval ran out"):
        engine.approve("a-1")
    assert (engine.run_approved(), engine.show("a-1").payload) == ([], None)
    assert (run(engine, request()).state, world.arrived) == (State.HELD, {})
    engine.approve("a-1")
    run(engine, request())
    assert (world.arrived, engine.audit()) == ({"a-1": 1}, [])


def test_an_approval_that_expires_after_the_claim_stops_the_submission(world, run):
    looks = []

    def observe(request):
        looks.append(request)
        world.clock.advance(2 * (len(looks) == 3))
        return Observation(target=request.target)

    engine = world.engine(ALWAYS, world.poster(observe=observe))
    run(engine, request())
    engine.approve("a-1")
    world.clock.advance(3598.5)
    outcome = run(engine, request())
    assert (outcome.state, outcome.reason, world.arrived) == ("released", "approval_expired", {})


def test_a_rejected_action_needs_a_new_approval_when_it_is_reopened(world, run):
    engine = world.engine(ALWAYS)
    run(engine, request())
    assert engine.reject("a-1", by="finance").reason == "rejected"
    assert run(engine, request()).state is State.FAILED
    engine.reopen("a-1", "ask again")
    assert (run(engine, request()).state, world.arrived) == (State.HELD, {})


@pytest.mark.parametrize("end", ["submitted", "rejected", "expired"])
def test_a_held_payload_leaves_the_store_while_the_engine_is_still_open(world, end):
    engine = world.engine(ALWAYS)
    engine.run(request(text="SECRET " * 5000))
    assert world.holds("SECRET")
    if end == "submitted":
        engine.approve("a-1")
        engine.run_approved()
    elif end == "rejected":
        engine.reject("a-1")
    else:
        world.clock.advance(3601)
        engine.recover()
    assert not world.holds("SECRET")
