"""Where the effect may have happened, nothing is sent again until someone settles it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from actlatch import NotSent, Observation, OperatorError, Refused, State
from actlatch.run.call import Call
from actlatch.store import actions
from support import crash_at, eventually, raising, request, triggers

QUICK = 'targets = ["*"]\ntimeout = "200ms"'


def submitting(need):
    return isinstance(need, Call) and need.submission is not None


def lost(world, run):
    """An action whose effect happened, and whose reply was lost."""
    run(world.engine(adapter=world.poster(after=raising(OSError()))), request())
    return world.engine()


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


def overdue(world, gate, then=None, **attributes):
    def before(_request, attempt):
        attempt.mark("typed the text")
        gate.wait()
        if then:
            raise then

    return world.engine(QUICK, world.poster(before, **attributes))


def test_an_exception_is_unknown_and_is_never_retried(world, run):
    def after(_request, attempt):
        attempt.mark("clicked send")
        raise OSError("https://example.com/?token=secret")

    outcome = run(world.engine(adapter=world.poster(after=after)), request("order 7"))
    assert (outcome.state, outcome.reason) == (State.UNKNOWN, "unknown_after_error")
    for part in ('after "clicked send"', "ops@example.com", "actlatch resolve 'order 7'"):
        assert part in outcome.message
    assert outcome.code.startswith("OSError at test_doubt.py:")
    assert "secret" not in outcome.message

    again = run(world.engine(), request("order 7"))
    assert (again.state, again.replayed, again.message) == ("unknown", True, outcome.message)
    assert world.arrived == {"order 7": 1}


@pytest.mark.parametrize(
    ("word", "state", "arrivals"),
    [("complete", State.CONFIRMED, 1), ("failed", State.FAILED, 1), ("safe", State.RELEASED, 2)],
)
def test_only_safe_lets_an_unknown_run_again(world, run, word, state, arrivals):
    engine = lost(world, run)
    assert engine.resolve("a-1", word, "checked the log").state is state
    assert world.arrived == {"a-1": 1}
    run(engine, request())
    assert world.arrived == {"a-1": arrivals}
    assert engine.audit() == []


def test_a_refused_operator_command_changes_nothing(world, run):
    engine = lost(world, run)
    run(engine, request("a-2"))
    before = [engine.show("a-1"), engine.show("a-2")]
    for command, complaint in [
        (lambda: engine.resolve("a-1", "safe", " "), "needs a note"),
        (lambda: engine.resolve("a-1", "safe!", "x"), "Did you mean safe"),
        (lambda: engine.resolve("a-2", "safe", "x"), "not unknown. a-2 is confirmed"),
        (lambda: engine.resolve("a-3", "safe", "x"), "no live action with the id a-3"),
        (lambda: engine.reopen("a-1", "x"), "not failed. a-1 is unknown"),
        (lambda: world.engine(mode="mock").resolve("a-1", "safe", "x"), "no mock action"),
    ]:
        with pytest.raises(OperatorError, match=complaint):
            command()
    assert [engine.show("a-1"), engine.show("a-2")] == before


@pytest.mark.parametrize(
    ("then", "state", "arrived"),
    [(None, "confirmed", {"a-1": 1}), (Refused(), "failed", {}), (NotSent(), "released", {})],
)
def test_the_caller_is_back_at_the_deadline_and_a_late_answer_is_kept(
    world, run, gate, then, state, arrived
):
    engine = overdue(world, gate, then)
    outcome = run(engine, request())
    assert (outcome.state, outcome.reason) == (State.UNKNOWN, "unknown_after_timeout")
    engine.close()
    gate.set()
    operator = world.engine()
    eventually(lambda: operator.show("a-1").state == state)
    assert (world.arrived, operator.audit()) == (arrived, [])


def test_nothing_can_run_again_while_an_overdue_call_still_runs(world, run, gate):
    engine = overdue(world, gate, OSError())
    run(engine, request())
    with pytest.raises(OperatorError, match="still running"):
        engine.resolve("a-1", "safe", "nothing there yet")
    engine.resolve("a-1", "failed", "giving up")
    with pytest.raises(OperatorError, match="still running"):
        engine.reopen("a-1", "another try")
    gate.set()
    engine.reopen("a-1", "it has ended")
    run(world.engine(), request())
    assert world.arrived == {"a-1": 1}


def test_an_overdue_inline_call_is_unknown_meanwhile_and_then_confirms(world, run, gate):
    engine = overdue(world, gate, inline=True)
    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(run, engine, request())
            eventually(lambda: engine.list(state="unknown"))
            with pytest.raises(OperatorError, match="still running"):
                engine.resolve("a-1", "safe", "nothing there yet")
        finally:
            gate.set()
    assert (running.result().state, running.result().reason) == ("confirmed", "confirmed_late")
    assert world.arrived == {"a-1": 1}


def test_a_confirmation_after_failed_is_a_conflict_and_blocks_another_try(world, run, gate):
    engine = overdue(world, gate)
    run(engine, request())
    engine.resolve("a-1", "failed", "nothing there")
    gate.set()
    eventually(engine.audit)
    assert [finding.kind for finding in engine.audit()] == ["conflict"]
    assert engine.show("a-1").state is State.FAILED
    assert engine.reopen("a-1", "another try").state is State.CONFIRMED
    assert run(engine, request()).unwrap() == {"status": 200}
    assert world.arrived == {"a-1": 1}


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_is_recorded_and_raised_again(world, run, error):
    engine = world.engine(adapter=world.poster(after=raising(error())))
    with pytest.raises(error):
        run(engine, request())
    assert engine.show("a-1").reason == "unknown_after_cancel"
    assert [row.side_effects for row in engine.ledger()] == ["possible"]


@pytest.mark.parametrize("look", [1, 2])
def test_an_interrupt_before_the_submission_leaves_the_id_free(world, run, look):
    looks = []

    def observe(request):
        looks.append(request)
        if len(looks) == look:
            raise KeyboardInterrupt
        return Observation(target=request.target)

    engine = world.engine(adapter=world.poster(observe=observe))
    with pytest.raises(KeyboardInterrupt):
        run(engine, request())
    (row,) = engine.ledger()
    assert (row.state, row.reason) == (["denied", "released"][look - 1], "cancelled")
    assert world.arrived == {}
    run(engine, request())
    assert world.arrived == {"a-1": 1}


@pytest.mark.parametrize("meet", ["run", "list", "show", "recover", "status"])
def test_whoever_meets_an_expired_submission_makes_it_unknown(world, run, meet):
    engine = world.engine()
    crash_at(engine, request(), submitting)
    assert engine.show("a-1").state is State.SUBMITTED
    world.clock.advance(32)
    meetings = {"run": lambda: run(engine, request()), "show": lambda: engine.show("a-1")}
    meetings.get(meet, lambda: getattr(engine, meet)())()
    stored = engine._store.read(lambda tx: actions.load(tx, "live", "a-1"))
    assert stored.reason == "unknown_after_crash"
    crashed = engine.ledger()[0]
    assert (crashed.state, crashed.ended_at, crashed.side_effects) == ("unknown", None, "possible")
    assert world.arrived == {}

    engine.resolve("a-1", "safe", "it never arrived")
    run(engine, request())
    assert world.arrived == {"a-1": 1}


def test_a_worker_that_lost_its_claim_cannot_submit(world, run):
    engine = world.engine(adapter=world.poster(observe=lambda r: Observation(target=r.target)))
    thaw = crash_at(engine, request(), lambda _need: engine.list(state="claimed"))
    world.clock.advance(32)
    assert run(engine, request()).invocations == 1
    late = thaw()
    assert (late.state, late.replayed, late.invocations) == (State.CONFIRMED, True, 0)
    assert world.arrived == {"a-1": 1}


def test_a_worker_whose_claim_expired_does_not_claim_again(world):
    engine = world.engine(adapter=world.poster(observe=lambda r: Observation(target=r.target)))
    thaw = crash_at(engine, request(), lambda _need: engine.list(state="claimed"))
    world.clock.advance(32)
    outcome = thaw()
    assert (outcome.state, outcome.reason, world.arrived) == ("released", "lease_expired", {})
    engine.run(request())
    assert world.arrived == {"a-1": 1}


def test_a_late_confirmation_overrules_safe(world, run):
    engine = world.engine()
    thaw = crash_at(engine, request(), submitting)
    world.clock.advance(32)
    engine.resolve("a-1", "safe", "wrongly")
    assert thaw().state is State.CONFIRMED
    assert run(engine, request()).replayed
    assert triggers(engine.show("a-1"))[-3:] == ["resolve", "conflict", "confirm"]
    assert world.arrived == {"a-1": 1}


def test_a_late_answer_that_finds_another_token_is_a_conflict(world, run):
    engine = world.engine()
    thaw = crash_at(engine, request(), submitting)
    world.clock.advance(32)
    engine.resolve("a-1", "safe", "wrongly")
    run(engine, request())
    assert thaw().reason == "conflict"
    assert [(finding.id, finding.kind) for finding in engine.audit()] == [("a-1", "conflict")]


def test_not_sent_against_an_operators_complete_is_not_reported_as_confirmed(world):
    engine = world.engine(adapter=world.poster(raising(NotSent())))
    thaw = crash_at(engine, request(), submitting)
    world.clock.advance(32)
    engine.resolve("a-1", "complete", "wrongly")
    outcome = thaw()
    assert (outcome.state, outcome.reason) == (State.UNKNOWN, "conflict")
