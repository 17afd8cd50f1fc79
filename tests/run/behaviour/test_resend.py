"""`idempotent_for`: an unknown goes again under its key, while the destination drops repeats."""

import threading
import time

import pytest

from actlatch import NotSent, Refused, State, current_attempt
from actlatch.model.errors import NoBytesLeft
from actlatch.run.call import Answer, Call
from actlatch.testing.receiver import Reply
from support import crash_at, eventually, http_rules, request, scripted, triggers, without_keeper

WINDOW = 'targets = ["*"]\nidempotent_for = "1h"\nbackoff = "1ms"'
LOST = ConnectionResetError()


def unknown(world, rules=WINDOW, *later, **options):
    """An engine whose first reply was lost, and whose next calls raise `later`."""
    engine = world.engine(rules, world.poster(scripted(None, *later), scripted(LOST)), **options)
    assert (engine.run(request()).state, world.arrived) == (State.UNKNOWN, {"a-1": 1})
    return engine


def is_submission(instruction):
    return isinstance(instruction, Call) and instruction.submission is not None


def test_a_later_run_sends_an_unknown_again_under_the_same_key(world, run):
    engine = world.engine(http_rules(world.receiver.url, WINDOW), adapters={})
    world.receiver.script(Reply.drop())
    assert [run(engine, request()).state for _ in range(3)] == ["unknown", *["confirmed"] * 2]
    keys = [received.headers["idempotency-key"] for received in world.receiver.requests]
    assert keys == [engine.show("a-1").key] * 2
    assert (triggers(engine.show("a-1"))[-2:], engine.audit()) == (["resend", "confirm"], [])


def test_a_run_with_tries_left_sends_again_by_itself(world, run):
    engine = world.engine(f"{WINDOW}\ntries = 3", world.poster(after=scripted(LOST, LOST)))
    outcome = run(engine, request())
    assert (outcome.state, outcome.invocations, world.arrived) == ("confirmed", 3, {"a-1": 3})


def test_a_decorated_function_is_sent_again_with_its_key(world):
    keys, fault = [], scripted(LOST)

    @world.engine(WINDOW).action("notify", id="{id}", target="room")
    def send(id):
        keys.append(current_attempt().key)
        fault()

    assert ([send("a").state for _ in range(3)], len(keys), len(set(keys))) == (
        ["unknown", "confirmed", "confirmed"],
        2,
        1,
    )


def test_nothing_is_resent_without_idempotent_for_or_in_a_dry_run(world):
    unknown(world)
    for engine in (world.engine(), world.engine(WINDOW, mode="dry-run")):
        assert (engine.run(request()).state, world.arrived) == (State.UNKNOWN, {"a-1": 1})
    assert world.engine(WINDOW).run(request()).state is State.CONFIRMED


@pytest.mark.parametrize(("later_s", "goes"), [(3500, True), (3575, False), (-60, False)])
def test_nothing_is_resent_with_under_a_timeout_left_or_after_the_clock_is_set_back(
    world, later_s, goes
):
    engine = unknown(world)
    world.clock.advance(later_s)
    outcome = engine.run(request())
    assert (outcome.state is State.CONFIRMED, world.arrived["a-1"]) == (goes, 1 + goes)
    assert ("too little of idempotent_for" in outcome.message) is not goes


@pytest.mark.parametrize("between", ["resend", "safe"])
def test_neither_a_resend_nor_safe_restarts_idempotent_for(world, between):
    engine = unknown(world, WINDOW, LOST)
    world.clock.advance(3000)
    if between == "safe":
        engine.resolve("a-1", "safe", "nothing arrived")
    assert engine.run(request()).invocations == 1
    world.clock.advance(1000)
    assert engine.run(request()).invocations == 0


@pytest.mark.parametrize(("first", "goes"), [(NoBytesLeft(), True), (NotSent("http_429"), False)])
def test_idempotent_for_starts_with_the_first_call_that_may_have_written_a_byte(world, first, goes):
    engine = world.engine(WINDOW, world.poster(scripted(first, LOST)))
    engine.run(request())
    world.clock.advance(7200)
    assert engine.run(request()).state is State.UNKNOWN
    assert (engine.run(request()).state is State.CONFIRMED) is goes


@pytest.mark.parametrize("error", [NotSent("http_429"), Refused("http_409")])
def test_a_resend_that_is_turned_away_leaves_the_doubt(world, run, error):
    engine = unknown(world, f'{WINDOW}\nlimits = [{{ count = 1, per = "1d" }}]', error)
    outcome = run(engine, request())
    assert (outcome.state, outcome.stored_state, outcome.code) == ("unknown", "unknown", error.code)
    assert engine.run(request("other")).reason == "limit_reached"
    engine.resolve("a-1", "safe", "nothing arrived")
    assert (engine.run(request("other")).state, engine.audit()) == (State.CONFIRMED, [])


def test_a_resend_that_is_cancelled_before_its_call_leaves_the_doubt(world):
    engine = unknown(world)
    run, steps = engine._runner.start(request())
    instruction = next(steps)
    while not is_submission(instruction):
        instruction = steps.send(engine._runner.driver.meet(instruction))
    with pytest.raises(KeyboardInterrupt):
        engine._runner.driver.drive(steps, KeyboardInterrupt())
    assert (run.cancelled_as.state, engine.show("a-1").state) == (State.UNKNOWN, State.UNKNOWN)


@pytest.mark.parametrize("change", ["url", "token", "option"])
def test_another_url_login_or_option_is_not_sent_to_again(world, monkeypatch, change):
    def engine(path="", more=""):
        options = f'headers = {{ Authorization = "${{TOKEN}}" }}\n{more}'
        return world.engine(http_rules(world.receiver.url + path, WINDOW, options), adapters={})

    monkeypatch.setenv("TOKEN", "first")
    world.receiver.script(Reply.drop())
    engine().run(request())
    with monkeypatch.context() as patch:
        patch.setenv("TOKEN", "second" if change == "token" else "first")
        other = engine("/v2" * (change == "url"), 'body = "form"' * (change == "option"))
        assert "It was not sent again: it went by other" in other.run(request()).message
    assert len(world.receiver.requests) == 1
    assert engine().run(request()).state is State.CONFIRMED


def test_a_resend_obeys_the_pause_and_todays_guards_but_needs_no_share_or_approval(world):
    rules = (
        f'{WINDOW}\napproval = true\nstop_on_unknown = true\nlimits = [{{ count = 1, per = "1d" }}]'
    )
    engine = world.engine(rules, world.poster(after=scripted(LOST)))
    engine.run(request())
    engine.approve("a-1")
    assert engine.run(request()).state is State.UNKNOWN
    engine.pause()
    stopped = [engine.run(request())]
    engine.resume()
    stopped += [
        world.engine(f'{rules}\ndeny_targets = ["team-*"]').run(request()),
        world.engine(rules, guards=[lambda _request: "closed today"]).run(request()),
    ]
    assert [(each.state, "not sent again" in each.message) for each in stopped] == [
        ("unknown", True)
    ] * 3
    assert (engine.run(request(text="other")).reason, world.arrived) == ("id_conflict", {"a-1": 1})
    assert (engine.run(request()).state, world.arrived) == (State.CONFIRMED, {"a-1": 2})


def test_nothing_goes_again_while_the_earlier_call_still_runs(world):
    go_on = threading.Event()
    adapter = world.poster(after=lambda *_: go_on.is_set() or (go_on.wait(30), 1 / 0))
    engine = world.engine(f'{WINDOW}\ntimeout = "500ms"', adapter)
    assert engine.run(request()).reason == "unknown_after_timeout"
    assert "may still be running" in engine.run(request()).message
    eventually(lambda: world.arrived == {"a-1": 1})
    go_on.set()
    eventually(lambda: engine.run(request()).state is State.CONFIRMED)
    assert world.arrived == {"a-1": 2}


def test_to_other_actions_a_resend_in_flight_is_still_unknown(world):
    engine = unknown(world, f"{WINDOW}\nstop_on_unknown = true")
    thaw = crash_at(engine, request(), is_submission)
    assert engine.run(request("other")).reason == "target_in_doubt"
    assert [thaw().state, engine.run(request("other")).state] == [State.CONFIRMED] * 2


def test_a_late_confirmation_of_the_first_call_confirms_during_the_resend(world):
    engine = world.engine(WINDOW, world.poster(scripted(NotSent())))
    driver, steps = engine._runner.driver, engine._runner.steps(request())
    call = next(steps)
    while not is_submission(call):
        call = steps.send(driver.meet(without_keeper(call)))
    call.enter()
    world.clock.advance(60)
    resending = crash_at(engine, request(), is_submission)
    call.end(Answer("receipt"))
    outcomes = driver.drive(steps), resending()
    assert [(each.state, each.result) for each in outcomes] == [("confirmed", "receipt")] * 2
    assert engine.audit() == []


def test_a_resend_that_stalls_past_the_window_does_not_enter_the_adapter(world, monkeypatch):
    engine = unknown(world)
    world.clock.advance(3560)
    thaw = crash_at(engine, request(), is_submission)
    # Within its lease of 31 seconds, but a whole timeout no longer fits into the window.
    monkeypatch.setattr("time.time", lambda now=time.time: now() + 15)
    assert (thaw().state, world.arrived) == (State.UNKNOWN, {"a-1": 1})


@pytest.mark.parametrize("carried", [False, True])
def test_what_first_went_without_its_key_is_not_sent_again_with_one(world, carried):
    def engine(carries_key):
        adapter = world.poster(after=lambda *_: 1 / 0)
        adapter.carries_key = carries_key
        return world.engine(WINDOW, adapter)

    engine(carried).run(request())
    assert (engine(True).run(request()).state, world.arrived) == ("unknown", {"a-1": 1 + carried})


def test_a_resend_that_never_starts_does_not_restart_the_window_after_a_release(world):
    engine = world.engine(WINDOW, world.poster(scripted(LOST, LOST)))
    engine.run(request())
    driver, steps = engine._runner.driver, engine._runner.steps(request())
    call = next(steps)
    while not is_submission(call):
        call = steps.send(driver.meet(without_keeper(call)))
    world.clock.advance(3000)
    engine.resolve("a-1", "safe", "nothing arrived")
    assert [driver.drive(steps).state, engine.run(request()).state] == ["released", "unknown"]
    world.clock.advance(1000)
    assert engine.run(request()).invocations == 0
