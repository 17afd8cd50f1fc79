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
from actlatch.run import reads
from actlatch.testing.receiver import Reply
from support import raising, request, scripted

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


def test_a_poll_has_a_ledger_row_only_when_it_has_something_new_to_say(world):
    mock = MockAdapter()

    def rows_after_three_polls():
        before = len(engine.ledger())
        for _ in range(3):
            world.engine(READ, mock).poll("notify")
        return len(engine.ledger()) - before

    engine = world.engine(READ, mock)
    assert rows_after_three_polls() == 0
    for event in (Event("1", "team-a"), Event("2", "team-a")):
        mock.events.append(event)
        assert rows_after_three_polls() == 1
    for _ in range(2):
        engine.pause()
        assert rows_after_three_polls() == 1
        engine.resume()
        assert rows_after_three_polls() == 1
    for event in engine.poll("notify"):
        engine.ack(event)
    assert rows_after_three_polls() == 0


class Feed:
    """A source that lists only what follows the cursor, and begins at its present end."""

    def __init__(self):
        self.events, self.asked, self.before_reply = [], [], bool

    def add(self, *ids, target="team-a", own=False):
        self.events += [Event(str(id), target, own=own) for id in ids]

    def poll(self, cursor):
        self.asked.append(cursor)
        self.before_reply()
        start = len(self.events) if cursor is None else cursor
        events = self.events[start : start + 2]
        return events, start + len(events)


def ids(engine, ack=False):
    events = engine.poll("notify")
    for event in events if ack else ():
        engine.ack(event)
    return [int(event.id) for event in events]


def started(world, feed, **options):
    engine = world.engine(READ, feed, **options)
    assert ids(engine) == []
    return engine


def stored_cursor(world, feed):
    feed.asked.clear()
    world.engine(READ, feed).poll("notify")
    return feed.asked[0]


def test_the_cursor_moves_only_past_acknowledged_events_and_outlasts_a_restart(world):
    feed = Feed()
    engine = started(world, feed)
    feed.add(0, 1, 2, 3, 4)
    events = engine.poll("notify")
    assert (len(events), stored_cursor(world, feed)) == (5, 0)
    for n in (0, 1, 3, 4):
        engine.ack(events[n])
    feed.add(5)
    assert (ids(world.engine(READ, feed)), stored_cursor(world, feed)) == ([2, 5], 2)
    assert (ids(engine, ack=True), ids(engine), stored_cursor(world, feed)) == ([2, 5], [], 6)


def test_events_that_are_filtered_out_do_not_hold_the_cursor_back(world):
    feed = Feed()
    engine = started(world, feed)
    feed.add(0, 1, own=True)
    feed.add(2, 3, target="elsewhere")
    feed.add(4)
    assert (ids(engine), stored_cursor(world, feed)) == ([4], 4)


@pytest.mark.parametrize("mode", ["dry-run", "read-only"])
def test_another_mode_does_not_move_the_live_cursor(world, mode):
    feed = Feed()
    live, other = started(world, feed), started(world, feed, mode=mode)
    feed.add(0, 1)
    assert (ids(other, ack=True), ids(other), ids(live)) == ([0, 1], [], [0, 1])


def test_a_slow_first_poll_does_not_move_the_cursor_past_what_another_poller_has_yet_to_see(world):
    feed = Feed()

    def overtake():
        feed.before_reply = bool
        started(world, feed)
        feed.add(0)

    feed.before_reply = overtake
    assert ids(world.engine(READ, feed)) == []
    assert ids(world.engine(READ, feed)) == [0]


def test_a_long_gap_comes_in_parts_and_whole(world, monkeypatch):
    monkeypatch.setattr(reads, "_ENOUGH_EVENTS", 3)
    feed = Feed()
    engine = started(world, feed)
    feed.add(*range(9))
    parts = [ids(engine, ack=True) for _ in range(4)]
    assert parts == [[0, 1, 2, 3], [4, 5, 6, 7], [8], []]


def test_an_outage_between_two_pages_loses_nothing(world):
    feed = Feed()
    engine = started(world, feed)
    feed.add(0, 1, 2)
    feed.before_reply = scripted(None, OSError())
    with pytest.raises(OutcomeError, match="unavailable"):
        engine.poll("notify")
    assert ids(engine) == [0, 1, 2]


def test_a_poll_ends_though_its_source_gives_a_new_cursor_each_time(world):
    adapter = world.poster(poll=lambda cursor: ([Event("1", "team-a")], (cursor or 0) + 1))
    assert ids(world.engine(READ, adapter)) == [1]


def test_a_cursor_comes_back_as_it_was_given(world):
    given, asked = {"at": "\0\u00e9'?", "rooms": [1, None]}, []
    engine = world.engine(
        READ, world.poster(poll=lambda cursor: (asked.append(cursor) or [], given))
    )
    assert (ids(engine), ids(engine), asked) == ([], [], [None, given])


def test_a_poll_whose_cursor_has_a_default_is_a_plain_one(world):
    adapter = world.poster(poll=lambda cursor=None: [Event("1", "team-a")])
    assert ids(world.engine(READ, adapter)) == [1]


@pytest.mark.parametrize("value", [[], EVENTS[:2], ([], None), ([], b"1"), (["event"], 1), None])
def test_a_page_of_the_wrong_shape_is_an_outage(world, value):
    with pytest.raises(OutcomeError, match="a list of Event and a cursor"):
        world.engine(READ, world.poster(poll=lambda cursor: value)).poll("notify")
