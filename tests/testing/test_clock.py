"""`actlatch_clock`: what it moves, and what it must leave alone."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from actlatch import NotSent, OperatorError
from actlatch.testing.clock import running_clock
from support import ANY_TARGET, eventually, raising, request, scripted, triggers

HOURLY = ANY_TARGET + '\nlimits = [{ count = 1, per = "1h" }]'


@pytest.fixture(params=["world", pytest.param("postgres_world", marks=pytest.mark.long)])
def place(request):
    return request.getfixturevalue(request.param)


def test_a_hold_expires_and_a_window_reopens_on_time(place, actlatch_clock):
    engine = place.engine(HOURLY + '\napproval = { field = "n", over = 5, expires = "1d" }')
    assert engine.run(request("big", n=9)).state == "held"
    assert engine.run(request("a", n=1)).state == "confirmed"
    actlatch_clock.advance("50m")
    assert engine.run(request("b", n=1)).reason == "limit_reached"
    actlatch_clock.advance(timedelta(minutes=10))
    assert engine.run(request("b", n=1)).state == "confirmed"
    assert engine.show("big").state == "held"
    actlatch_clock.advance(23 * 3600)
    assert engine.show("big").reason == "approval_expired"
    assert place.arrived == {"a": 1, "b": 1}


def test_a_moment_can_be_set_and_the_ledger_goes_by_it(place, actlatch_clock):
    hours = 'hours = { days = "mon-fri", from = "09:00", to = "17:00", zone = "Europe/Berlin" }'
    actlatch_clock.set("2024-01-06T12:00+01:00")
    engine = place.engine(f"{ANY_TARGET}\n{hours}")
    saturday = engine.run(request())
    assert (saturday.reason, place.arrived) == ("outside_hours", {})
    actlatch_clock.set(saturday.retry_at + timedelta(minutes=1))
    assert engine.run(request()).state == "confirmed"
    assert [row.started_at.day for row in engine.ledger()] == [6, 8]
    assert actlatch_clock.now().day == 8


def test_an_engine_made_before_the_clock_moves_too_and_then_has_real_time_again(world):
    engine = world.engine()
    with running_clock() as clock:
        clock.set("2001-01-01T00:00Z")
        engine.run(request("then"))
    engine.run(request("now"))
    assert engine.show("then").updated_at.year == 2001
    assert abs(engine.show("now").updated_at - datetime.now(UTC)) < timedelta(hours=1)


@pytest.mark.parametrize("moment", ["2001-01-01T00:00Z", "2200-01-01T00:00Z"])
def test_a_running_call_keeps_its_lease_through_a_jump(place, actlatch_clock, moment):
    go_on = threading.Event()
    engine = place.engine(adapter=place.poster(after=lambda *_: go_on.wait(60)))
    other = place.engine()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(engine.run, request())
        try:
            eventually(lambda: place.arrived)
            actlatch_clock.set(moment)
            assert other.recover() == []
            with pytest.raises(OperatorError):
                other.resolve("a-1", "safe", "It looks dead")
        finally:
            go_on.set()
        assert running.result().state == "confirmed"
    assert "doubt" not in triggers(other.show("a-1"))
    assert place.arrived == {"a-1": 1}


def test_a_batch_that_waits_for_a_limit_goes_on_when_the_clock_gets_there(world, actlatch_clock):
    actlatch_clock.advance("30d")
    engine, outcomes = world.engine(HOURLY), []
    batch = [request("a"), request("b")]
    waiting = threading.Thread(
        target=lambda: outcomes.extend(engine.run_many(batch, wait=True)), daemon=True
    )
    waiting.start()
    eventually(lambda: any(row.reason == "limit_reached" for row in engine.ledger()))
    assert world.arrived == {"a": 1}
    actlatch_clock.advance("1h")
    eventually(lambda: outcomes)
    assert world.arrived == {"a": 1, "b": 1}


@pytest.mark.parametrize("moment", ["2001-01-01T00:00Z", "2200-01-01T00:00Z"])
def test_a_destinations_wait_is_as_long_at_any_date(world, actlatch_clock, moment):
    actlatch_clock.set(moment)
    busy = NotSent("busy")
    busy.retry_at = datetime.now(UTC) + timedelta(hours=2)
    outcome = world.engine(adapter=world.poster(raising(busy))).run(request())
    assert timedelta(hours=1) < outcome.retry_at - actlatch_clock.now() <= timedelta(hours=2)


def test_an_unknown_is_not_sent_again_once_idempotent_for_is_over(world, actlatch_clock):
    adapter = world.poster(after=scripted(OSError(), OSError()))
    engine = world.engine(ANY_TARGET + '\nidempotent_for = "1d"', adapter)
    assert [engine.run(request(id)).state for id in "ab"] == ["unknown"] * 2
    actlatch_clock.advance("23h")
    assert engine.run(request("a")).state == "confirmed"
    actlatch_clock.advance("1h")
    assert engine.run(request("b")).state == "unknown"
    assert world.arrived == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    ("method", "value", "complaint"),
    [
        ("advance", -1, "To go back, use set"),
        ("advance", float("nan"), "zero or more"),
        ("advance", "tomorrow", "must be a duration"),
        ("advance", 1e15, "between the years"),
        ("set", "2030-01-01T09:00", "has no time zone"),
    ],
)
def test_a_move_that_makes_no_sense_is_refused(actlatch_clock, method, value, complaint):
    with pytest.raises(ValueError, match=complaint):
        getattr(actlatch_clock, method)(value)
    assert abs(actlatch_clock.now() - datetime.now(UTC)) < timedelta(hours=1)
