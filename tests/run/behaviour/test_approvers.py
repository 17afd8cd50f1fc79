"""With `approvers` and `count`, a hold needs enough votes from people who did not ask for it."""

import threading

import pytest

from actlatch import NotSent, OperatorError, RequestError, State
from actlatch.admin.admin import Admin
from actlatch.admin.base import decision, resolution
from actlatch.admin.commands import NO_RESULT
from support import raising, request, triggers

ANYONE = 'targets = ["*"]\napproval = true'
TWO_OF_THREE = 'targets = ["*"]\napproval = { approvers = ["ann", "bo", "cy"], count = 2 }'
ONE_OF_TWO = 'targets = ["*"]\napproval = { approvers = ["ann", "bo"] }'
ANY_TWO = 'targets = ["*"]\napproval = { count = 2 }'


def ask(engine, name="dee", id="a-1"):
    return engine.run(request(id), by=name)


def test_a_hold_is_sent_only_after_the_last_vote(world, run):
    engine = world.engine(TWO_OF_THREE)
    with engine.acting_for("dee"):
        assert "2 of ann, bo, cy, but not who asked," in run(engine, request()).message
        assert engine.approve("a-1", "fine", by="ann").state is State.HELD
        assert (run(engine, request()).state, engine.run_approved()) == (State.HELD, [])
        assert world.arrived == {}
        assert engine.approve("a-1", by="bo").reason == "approved"
        assert run(engine, request()).state is State.CONFIRMED
    assert world.arrived == {"a-1": 1}
    action = engine.show("a-1")
    assert triggers(action)[0] == "hold"
    assert [(step.by, step.note) for step in action.history if step.by] == [
        ("ann", "approved, 1 of 2: fine"),
        ("bo", None),
    ]
    assert ([row.by for row in engine.ledger()], engine.audit()) == (["dee"] * 3, [])


@pytest.mark.parametrize(
    ("asker", "voter", "why"),
    [
        ("ann", "ann", "ann asked for it"),
        ("ANN", "ann", "ann asked for it"),
        ("\uff41nn", "ann", "ann asked for it"),
        ("dee", "dee", "dee is not among its approvers"),
        ("dee", "Ann", "Ann is not among its approvers"),
    ],
)
def test_only_a_named_approver_who_did_not_ask_can_approve(world, asker, voter, why):
    engine = world.engine(ONE_OF_TWO)
    ask(engine, asker)
    with pytest.raises(OperatorError, match=why):
        engine.approve("a-1", by=voter)
    assert (engine.run_approved(), world.arrived) == ([], {})
    engine.approve("a-1", by="bo")
    engine.run_approved()
    assert world.arrived == {"a-1": 1}
    assert [row.by for row in engine.ledger()] == [asker, None]


def test_without_approvers_whoever_asked_can_approve(world):
    engine = world.engine(ANYONE)
    ask(engine, "ann")
    engine.approve("a-1", by="ann")
    assert ask(engine, "ann").state is State.CONFIRMED


@pytest.mark.parametrize(("policy", "again"), [(TWO_OF_THREE, "ann"), (ANY_TWO, " Ann")])
def test_one_person_has_one_vote(world, policy, again):
    engine = world.engine(policy)
    ask(engine)
    engine.approve("a-1", by="ann")
    with pytest.raises(OperatorError, match=r"has already approved it.*1 more approval"):
        engine.approve("a-1", by=again)
    assert engine.show("a-1").state is State.HELD


def test_votes_cast_at_once_are_all_counted(world):
    engines = {name: world.engine(TWO_OF_THREE) for name in ("ann", "bo")}
    ask(engines["ann"])
    threads = [
        threading.Thread(target=engine.approve, args=("a-1",), kwargs={"by": name})
        for name, engine in engines.items()
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert engines["bo"].show("a-1").reason == "approved"


def test_asking_for_a_held_action_takes_that_persons_vote_away(world):
    engine = world.engine(TWO_OF_THREE)
    ask(engine)
    engine.approve("a-1", by="ann")
    ask(engine, "ann")
    assert engine.approve("a-1", by="bo").state is State.HELD
    ask(engine, "cy")
    assert "too few approvers are left" in Admin.of(engine).standing("a-1").hold.progress()


def test_votes_end_with_their_hold_and_who_asked_does_not(world):
    engine = world.engine(TWO_OF_THREE)
    ask(engine, "cy")
    engine.approve("a-1", by="ann")
    engine.reject("a-1", by="bo")
    engine.reopen("a-1", "once more")
    ask(engine)
    with pytest.raises(OperatorError, match="cy asked for it"):
        engine.approve("a-1", by="cy")
    assert engine.approve("a-1", by="bo").state is State.HELD
    assert engine.approve("a-1", by="ann").reason == "approved"


@pytest.mark.parametrize(
    ("voter", "policy", "sent"),
    [("ann", ONE_OF_TWO, 1), ("eve", ONE_OF_TWO, 0), ("bo", ONE_OF_TWO, 0), ("ann", ANY_TWO, 0)],
)
def test_votes_are_counted_again_under_the_policy_that_sends(world, voter, policy, sent):
    lax, strict = world.engine(ANYONE), world.engine(policy)
    ask(lax, "bo")
    lax.approve("a-1", by=voter)
    (outcome,) = strict.run_approved()
    assert outcome.state is (State.CONFIRMED if sent else State.HELD)
    assert world.arrived["a-1"] == sent


@pytest.mark.parametrize("tried_again", [False, True])
def test_who_asked_before_the_policy_needed_an_approval_cannot_approve(world, tried_again):
    keeping = 'keep_payload = "1d"'
    lax = world.engine(f'targets = ["*"]\n{keeping}', world.poster(raising(NotSent())))
    strict = world.engine(f"{ONE_OF_TWO}\n{keeping}")
    assert ask(lax, "ann").state is State.RELEASED
    if tried_again:
        assert [each.state for each in lax.reconcile(send=True).sent] == [State.RELEASED]
    assert [each.state for each in strict.reconcile(send=True).sent] == [State.HELD]
    with pytest.raises(OperatorError, match="ann asked for it"):
        strict.approve("a-1", by="ann")
    strict.approve("a-1", by="bo")
    strict.run_approved()
    assert world.arrived == {"a-1": 1}


def test_an_approver_who_sends_what_they_approved_keeps_their_vote(world):
    down = world.engine(ONE_OF_TWO, world.poster(raising(NotSent())))
    ask(down)
    down.approve("a-1", by="ann")
    assert [ask(down, "ann").state for _ in range(3)] == [State.RELEASED] * 3
    assert ask(world.engine(ONE_OF_TWO), "ann").state is State.CONFIRMED


def test_a_vote_ends_the_hold_once_the_count_is_lowered(world):
    before, after = world.engine(TWO_OF_THREE), world.engine(ONE_OF_TWO)
    ask(before)
    before.approve("a-1", by="ann")
    assert after.approve("a-1", by="ann").reason == "approved"


def test_a_decision_on_an_earlier_hold_is_refused(world):
    engine = world.engine(TWO_OF_THREE)
    admin = Admin.of(engine)
    ask(engine)
    stale = admin.standing("a-1").seen
    engine.reject("a-1")
    engine.reopen("a-1", "once more")
    ask(engine)
    fresh = admin.standing("a-1").seen
    with pytest.raises(OperatorError, match="changed or was sent again"):
        admin.give("a-1", decision("approve", None, "ann")._replace(seen=stale))
    # Another person's vote leaves the page good.
    for name in ("ann", "bo"):
        action = admin.give("a-1", decision("approve", None, name)._replace(seen=fresh))
    assert action.reason == "approved"


def test_a_decision_on_an_earlier_submission_is_refused(world):
    engine = world.engine('targets = ["*"]', world.poster(lambda *_: 1 / 0))
    admin, safe = Admin.of(engine), resolution("safe", "not there", "ann", NO_RESULT)
    ask(engine)
    stale = safe._replace(seen=admin.standing("a-1").seen)
    admin.give("a-1", stale)
    assert ask(engine).state is State.UNKNOWN
    with pytest.raises(OperatorError, match="changed or was sent again"):
        admin.give("a-1", stale)


def test_a_rejections_note_reaches_the_caller_and_the_model(world, run):
    engine = world.engine(ANYONE)
    run(engine, request())
    engine.reject("a-1", "Use the\x1b[2J other account", by="ann")
    outcome = run(engine, request())
    assert outcome.note == "Use the\x1b[2J other account"
    for text in (outcome.message, outcome.for_model()):
        assert "Use the\\x1b[2J other account" in text
    assert "actlatch" not in outcome.for_model()
    engine.reopen("a-1", "once more")
    run(engine, request())
    engine.reject("a-1")
    assert run(engine, request()).note is None


def test_who_asks_is_no_part_of_the_identity(world, monkeypatch):
    monkeypatch.setenv("LOGNAME", "svc")
    engine, other = world.engine(), world.engine()
    assert not ask(engine, "ann").replayed
    with engine.acting_for("bo"):
        assert engine.run(request()).replayed
        assert other.run(request()).replayed
    assert engine.run(request()).replayed
    assert [row.by for row in engine.ledger()] == ["ann", "bo", "svc", "svc"]
    assert world.arrived == {"a-1": 1}


@pytest.mark.parametrize("name", ["", " ann", "a\nb", 7])
def test_a_bad_name_is_refused_before_anything_is_sent(world, name):
    engine = world.engine()
    with pytest.raises(RequestError, match="name of who asks"):
        ask(engine, name)
    assert world.arrived == {}
    ask(engine)
    assert world.arrived == {"a-1": 1}
