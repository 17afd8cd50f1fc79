"""`hours`: no call starts outside the window."""

import time
from datetime import UTC, datetime

from actlatch import NotSent, Observation
from actlatch.drivers.batch import seconds_until_retry
from support import request, scripted

OFFICE = (
    'targets = ["*"]\nbackoff = "1ms"\n'
    'hours = { days = "mon-fri", from = "09:00", to = "17:00", zone = "Europe/Berlin" }\n'
)
FRIDAY_NOON, FRIDAY_NIGHT, MONDAY = (
    datetime(2037, 1, day, hour, tzinfo=UTC) for day, hour in ((2, 11), (2, 16), (5, 8))
)


def set_clock(world, when):
    world.clock.offset = when.timestamp() - time.time() + 0.01


def test_a_request_outside_the_hours_is_denied_until_they_open(world, run):
    engine = world.engine(OFFICE)
    set_clock(world, FRIDAY_NIGHT)
    early = run(engine, request())
    assert (early.state, early.reason, early.retry_at) == ("denied", "outside_hours", MONDAY)
    assert "09:00 to 17:00 Europe/Berlin. Try again at 2037-01-05T08:00:00Z" in early.message
    assert "Do not try again before 2037-01-05T08:00:00Z" in early.for_model()
    assert (engine.ledger()[-1].guards["hours_permit"], world.arrived) == ("failed", {})
    assert seconds_until_retry(early, outages=99) > 0
    set_clock(world, MONDAY)
    assert (run(engine, request()).state, world.arrived) == ("confirmed", {"a-1": 1})
    world.clock.advance(12 * 3600)
    assert run(engine, request()).replayed


def test_hours_that_close_after_the_claim_stop_the_submission(world):
    times = [FRIDAY_NOON, FRIDAY_NIGHT, MONDAY, MONDAY]

    def observe(request):
        set_clock(world, times.pop(0))
        return Observation(target=request.target)

    engine = world.engine(f'{OFFICE}timeout = "1d"', world.poster(observe=observe))
    set_clock(world, FRIDAY_NOON)
    late = engine.run(request())
    assert (late.state, late.reason, world.arrived) == ("released", "outside_hours", {})
    set_clock(world, MONDAY)
    assert (engine.run(request()).state, world.arrived) == ("confirmed", {"a-1": 1})


def test_a_further_try_waits_for_the_hours_and_reconcile_then_sends_it(world):
    fault = scripted(NotSent())

    def closing(*_arguments):
        set_clock(world, times.pop(0))
        fault()

    times = [FRIDAY_NIGHT, MONDAY]
    rules = f'{OFFICE}timeout = "1d"\ntries = 3\nkeep_payload = "1w"'
    engine = world.engine(rules, world.poster(closing))
    set_clock(world, FRIDAY_NOON)
    outcome = engine.run(request())
    assert (outcome.reason, outcome.invocations, outcome.retry_at) == ("outside_hours", 1, MONDAY)
    assert [each.reason for each in engine.reconcile(send=True).sent] == ["outside_hours"]
    assert world.arrived == {}
    set_clock(world, MONDAY)
    world.engine(rules).reconcile(send=True)
    assert world.arrived == {"a-1": 1}


def test_an_unknown_is_sent_again_only_inside_the_hours(world):
    adapter = world.poster(after=scripted(ConnectionResetError()))
    engine = world.engine(f'{OFFICE}idempotent_for = "1w"', adapter)
    set_clock(world, FRIDAY_NOON)
    engine.run(request())
    set_clock(world, FRIDAY_NIGHT)
    outcome = engine.run(request())
    assert (outcome.state, world.arrived) == ("unknown", {"a-1": 1})
    assert "It was not sent again: it is outside the hours" in outcome.message
    set_clock(world, MONDAY)
    assert (engine.run(request()).state, world.arrived) == ("confirmed", {"a-1": 2})


def test_an_approval_given_at_night_is_used_when_the_hours_open(world):
    engine = world.engine(f'{OFFICE}approval = {{ expires = "1w" }}')
    set_clock(world, FRIDAY_NOON)
    assert engine.run(request()).state == "held"
    set_clock(world, FRIDAY_NIGHT)
    assert engine.run(request("a-2")).reason == "outside_hours"
    engine.approve("a-1")
    assert ([each.retry_at for each in engine.run_approved()], world.arrived) == ([MONDAY], {})
    set_clock(world, MONDAY)
    engine.reconcile(send=True)
    assert world.arrived == {"a-1": 1}


def test_a_batch_that_waits_runs_the_request_again_once_the_hours_open(world):
    # The opening is past by the real clock, so the batch's own wait is a short one.
    closed, opens = (datetime(2020, 1, 6, hour, tzinfo=UTC) for hour in (7, 8))
    denials = []

    def open_on_denial(move):
        if move.state == "denied":
            denials.append(move.reason)
            set_clock(world, opens)

    set_clock(world, closed)
    engine = world.engine(OFFICE, listeners=[open_on_denial])
    (outcome,) = engine.run_many([request()], wait=True)
    assert (outcome.state, denials[0], world.arrived) == ("confirmed", "outside_hours", {"a-1": 1})
