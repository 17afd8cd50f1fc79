"""Reads and the inbox."""

import json

import pytest

from actlatch import (
    Event,
    MockAdapter,
    OutcomeError,
    RequestError,
    State,
)
from actlatch.testing.receiver import Reply
from support import raising, request

READ = 'kind = "read"\ntargets = ["team-*"]'


def over_http(world, rules=READ, **options):
    http = f'{rules}\nadapter = "http"\noptions = {{ url = "{world.receiver.url}/{{target}}" }}'
    return world.engine(http, adapters={}, **options)


@pytest.mark.parametrize("mode", ["read-only", "dry-run", "live"])
def test_a_read_reaches_its_source_each_time_and_stores_no_result(world, run, mode):
    world.receiver.respond = lambda _request: Reply(json={"findings": "SECRET"})
    engine = over_http(world, mode=mode)
    for outcome in (run(engine, request()), engine.read(request())):
        assert (outcome.unwrap(), outcome.invocations) == ({"findings": "SECRET"}, 1)
    assert [(r.method, r.path) for r in world.receiver.requests] == [
        ("GET", "/team-room?text=Hello")
    ] * 2
    assert ([row.side_effects for row in engine.ledger()], engine.list()) == (["none"] * 2, [])
    engine.close()
    assert b"SECRET" not in world.stored_bytes()


def test_a_read_obeys_the_allowlist_and_the_pause(world, run):
    engine = over_http(world)
    assert run(engine, request(target="elsewhere")).reason == "target_not_allowed"
    engine.pause()
    assert run(engine, request()).reason == "capability_disabled"
    assert world.receiver.requests == []
    engine.resume()
    run(engine, request())
    assert len(world.receiver.requests) == 1


def test_read_cannot_be_used_on_an_action(world):
    engine = over_http(world, 'targets = ["*"]')
    assert (engine.read(request()).reason, world.receiver.requests) == ("operation_not_allowed", [])
    engine.run(request())
    assert len(world.receiver.requests) == 1


@pytest.mark.parametrize(
    ("retry", "statuses", "reason", "calls"),
    [
        (False, [503, 200], "source_unavailable", 1),
        (True, [503, 200], None, 2),
        (True, [503, 503, 200], "source_unavailable", 2),
        (True, [404, 200], "refused", 1),
    ],
)
def test_retry_allows_one_more_try_and_never_two(world, run, retry, statuses, reason, calls):
    world.receiver.script(*map(Reply, statuses))
    outcome = run(over_http(world, f"{READ}\nretry = {json.dumps(retry)}"), request())
    assert (outcome.reason, outcome.invocations) == (reason, calls)
    assert len(world.receiver.requests) == calls
    if reason == "source_unavailable":
        assert outcome.state is State.FAILED
        assert (
            "notify (target team-room) is unavailable (http_503). Tell ops@example.com"
            in outcome.message
        )


def test_a_pause_stops_the_retry_of_a_read(world, run):
    engine = over_http(world, f"{READ}\nretry = true")
    world.receiver.respond = lambda _request: engine.pause() or Reply(503)
    assert (run(engine, request()).reason, len(world.receiver.requests)) == (
        "capability_disabled",
        1,
    )


EVENTS = [
    Event("1", "team-a", {"text": "SECRET"}),
    Event("1", "team-a", {"text": "SECRET"}),
    Event("1", "team-b"),
    Event("2", "team-a", own=True),
    Event("3", "elsewhere"),
    Event("4", "team-a\n"),
]


def polled(engine):
    return [(event.target, event.id) for event in engine.poll("notify")]


def test_an_event_comes_back_until_it_is_acknowledged_in_its_mode(world):
    mock = MockAdapter(events=EVENTS)
    engine = world.engine(READ, mock)
    assert polled(engine) == polled(engine) == [("team-a", "1"), ("team-b", "1")]
    first = engine.poll("notify")[0]
    engine.ack(first)
    engine.ack(first)
    engine.close()
    assert b"SECRET" not in world.stored_bytes()
    assert polled(world.engine(READ, mock)) == [("team-b", "1")]
    for mode in ("read-only", "dry-run", "mock"):
        other = world.engine(READ, mock, mode=mode)
        events = other.poll("notify")
        assert len(events) == 2
        other.ack(events[1])
    assert polled(world.engine(READ, mock)) == [("team-b", "1")]
    assert {call.method for call in mock.calls} == {"poll"}


def test_a_paused_poll_calls_nothing(world):
    mock = MockAdapter(events=EVENTS)
    engine = world.engine(READ, mock)
    engine.pause()
    assert (polled(engine), mock.calls) == ([], [])
    engine.resume()
    assert len(polled(engine)) == 2


@pytest.mark.parametrize("poll", [raising(OSError("secret")), lambda: [{"id": "1"}], lambda: None])
def test_a_poll_that_fails_is_not_an_empty_inbox(world, poll):
    with pytest.raises(OutcomeError, match=r"unavailable.*ops@example\.com") as raised:
        world.engine(READ, world.poster(poll=poll)).poll("notify")
    assert "secret" not in str(raised.value)


def test_only_a_listed_operation_is_polled_and_only_a_polled_event_acknowledged(world):
    engine = world.engine(READ, MockAdapter(events=EVENTS))
    with pytest.raises(OutcomeError, match="no operation other"):
        engine.poll("other")
    with pytest.raises(RequestError, match=r"engine\.poll returned"):
        engine.ack(EVENTS[0])
