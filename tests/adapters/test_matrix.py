"""The Matrix adapter on a real Synapse. A relay in front of it loses requests and replies."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from actlatch import OutcomeError, Policy, PolicyError, Request
from actlatch.adapters.matrix.messages import event_of
from actlatch.adapters.matrix.spec import SPEC
from actlatch.testing import check_adapter
from actlatch.testing.receiver import Receiver, Reply
from support import ANY_TARGET, policy_text, request, synapse
from support.cli import invoke

TIMELY = 'timeout = "60s"'


def rules(more=ANY_TARGET, **options):
    options = {"homeserver": "${URL}", "user": "@bot:localhost", "token": "${TOKEN}"} | options
    pins = options.pop("rooms", {})
    lines = (f"{name} = {json.dumps(value)}" for name, value in options.items())
    pinned = ", ".join(f'"{alias}" = "{room}"' for alias, room in pins.items())
    head = f'adapter = "matrix"\n{more}\n[operations.notify.options]\nrooms = {{ {pinned} }}'
    return "\n".join([head, *lines])


class Chat:
    """Ann and the bot's account in a new room."""

    def __init__(self, world, monkeypatch):
        self.world, self.server, self.setenv = world, synapse.shared(), monkeypatch.setenv
        self.ann, self.bot = self.server.account(), self.server.account()
        self.room = self.ann.room(self.bot)
        self.setenv("URL", f"{self.server.url}/")
        self.setenv("TOKEN", self.bot.token)

    def engine(self, more=ANY_TARGET, mode=None, **options):
        text = rules(f"{TIMELY}\n{more}", **{"user": self.bot.id} | options)
        return self.world.engine(text, adapters={}, mode=mode)

    def inbox(self, more=ANY_TARGET, **options):
        engine = self.engine(more, **options)
        assert engine.poll("notify") == []
        return engine

    def request(self, id="a-1", **payload):
        return request(id, self.room, **payload)

    def sent(self):
        return self.ann.texts(self.room, self.bot)

    def relay(self, *sends):
        """Put a relay in the way. Each of `sends` answers one send in its place."""
        left = list(sends)

        def respond(got):
            return (left.pop(0) if left and got.method == "PUT" else self.server.relay)(got)

        self.world.receiver.respond = respond
        self.setenv("URL", self.world.receiver.url)

    def lose_reply(self, got):
        self.server.relay(got)
        return Reply.drop()

    def lose_request(self, _got):
        return Reply.drop()


@pytest.fixture(params=[pytest.param("synapse", marks=pytest.mark.long)])
def chat(world, monkeypatch):
    return Chat(world, monkeypatch)


def texts(engine, ack=True):
    events = engine.poll("notify")
    for event in events if ack else ():
        engine.ack(event)
    return [event.payload["text"] for event in events]


def test_the_adapter_conforms(chat):
    def hang(got):
        chat.server.relay(got)
        return Reply.hang()

    def without_a_body(got):
        return chat.server.relay(type(got)(got.method, got.path, got.headers, b"{}"))

    def destination(situation):
        send = {"drop": chat.lose_reply, "hang": hang, "refuse": without_a_body}.get(situation)
        with Receiver() as relay:
            relay.respond = lambda got: (
                send if send and got.method == "PUT" else chat.server.relay
            )(got)
            chat.setenv("URL", relay.url)
            if situation == "down":
                relay.close()
            more = f'{ANY_TARGET}\ntimeout = "{5 if situation == "hang" else 60}s"'
            yield Policy.parse(policy_text(rules(more, user=chat.bot.id))), chat.sent

    assert check_adapter(destination, chat.request(), idempotent=True) == {
        "accept": "confirmed",
        "drop": "unknown",
        "hang": "unknown",
        "refuse": "failed",
        "down": "denied",
    }


def test_a_message_arrives_as_written_under_its_key_and_notifies_nobody(chat):
    root, text = chat.ann.say(chat.room, "Hi"), '@room <b>\u00e9\U0001f600</b> ${TOKEN} {key} "\n'
    engine = chat.engine()
    outcome = engine.run(chat.request(text=text, html="<i>x</i>", reply_to=root, thread=root))
    (seen,) = chat.bot.messages(chat.room, chat.bot)
    assert outcome.unwrap() == {"room_id": chat.room, "event_id": seen["event_id"]}
    assert seen["unsigned"]["transaction_id"] == engine.show("a-1").key
    assert seen["content"] == {
        "msgtype": "m.notice",
        "body": text,
        "format": "org.matrix.custom.html",
        "formatted_body": "<i>x</i>",
        "m.mentions": {},
        "m.relates_to": {
            "rel_type": "m.thread",
            "event_id": root,
            "m.in_reply_to": {"event_id": root},
        },
    }
    assert engine.run(chat.request("large", text="\u00e9" * 29_950)).state == "confirmed"
    engine.close()
    assert chat.bot.token.encode() not in chat.world.stored_bytes()


def test_a_dry_run_contacts_nothing(chat):
    chat.relay()
    assert chat.engine(mode="dry-run").run(chat.request()).state == "previewed"
    assert chat.world.receiver.requests == []
    chat.engine().run(chat.request())
    assert chat.sent() == ["Hello"]


def test_an_alias_must_still_name_the_pinned_room(chat):
    alias, other = chat.ann.alias(chat.room), chat.ann.room(chat.bot)
    engine = chat.engine(rooms={alias: chat.room})
    assert engine.run(request("a-1", alias)).state == "confirmed"
    chat.ann.call("DELETE", "directory", "room", alias)
    gone = engine.run(request("a-2", alias))
    assert (gone.reason, "names no room" in gone.message) == ("identity_uncertain", True)
    chat.ann.call("PUT", "directory", "room", alias, room_id=other)
    moved = engine.run(request("a-2", alias))
    assert (moved.reason, moved.guards["target_matches"]) == ("target_mismatch", "failed")
    assert f"{alias} now names {other}" in moved.message
    assert (chat.sent(), chat.ann.texts(other, chat.bot)) == (["Hello"], [])


def test_an_upgraded_room_is_not_written_to_and_a_new_pin_keeps_the_cursor(chat, caplog):
    alias = chat.ann.alias(chat.room)
    old = chat.inbox(rooms={alias: chat.room})
    new = chat.ann.call("POST", "rooms", chat.room, "upgrade", new_version="12")["replacement_room"]
    assert texts(old) == []
    assert f"{alias} was upgraded" in caplog.text
    denied = chat.engine().run(chat.request())
    assert (denied.reason, f"upgraded to {new}" in denied.message) == ("target_mismatch", True)
    chat.bot.join(new)
    chat.ann.say(new, "Moved")
    engine = chat.engine(rooms={alias: new})
    assert [(e.target, e.payload["text"]) for e in engine.poll("notify")] == [(alias, "Moved")]
    assert engine.run(request("a-1", alias)).state == "confirmed"
    assert (chat.sent(), chat.ann.texts(new, chat.bot)) == ([], ["Hello"])


def test_an_encrypted_room_is_refused_in_words_and_no_other_rooms_message_is_lost(chat):
    secret, engine = chat.ann.room(chat.bot), chat.inbox()
    chat.ann.say(chat.room, "Plain")
    chat.ann.encrypt(secret)
    outcome = engine.run(request(target=secret))
    assert (outcome.state, "is encrypted" in outcome.message) == ("denied", True)
    assert chat.ann.texts(secret, chat.bot) == []
    for polling in (engine, chat.engine(mode="dry-run")):
        with pytest.raises(OutcomeError, match=f"{secret} is encrypted.*deny_targets"):
            polling.poll("notify")
    assert texts(chat.engine(f'{ANY_TARGET}\ndeny_targets = ["{secret}"]')) == ["Plain"]


def test_a_wrong_token_sends_nothing_and_uses_no_id_up(chat):
    engine = chat.engine()
    for token, words in (
        (chat.ann.token, "another account"),
        ("wrong", "M_UNKNOWN_TOKEN"),
        ("", "unset_variable:TOKEN"),
    ):
        chat.setenv("TOKEN", token)
        assert words in engine.run(chat.request()).message
        with pytest.raises(OutcomeError, match=words):
            engine.poll("notify")
    chat.setenv("TOKEN", f"{chat.bot.token}\n")
    assert (engine.run(chat.request()).state, chat.sent()) == ("confirmed", ["Hello"])
    assert chat.ann.texts(chat.room, chat.ann) == []


def test_only_the_homeservers_own_403_proves_that_nothing_was_sent(chat):
    def removed_at_the_last_moment(got):
        chat.ann.remove(chat.room, chat.bot)
        return chat.server.relay(got)

    def firewall(got):
        chat.server.relay(got)
        return Reply(403, body=b"<h1>Forbidden</h1>")

    chat.relay(removed_at_the_last_moment, firewall)
    engine = chat.engine()
    outcome = engine.run(chat.request())
    assert (outcome.state, outcome.code, chat.sent()) == ("released", "M_FORBIDDEN", [])
    chat.bot.join(chat.room)
    assert (engine.run(chat.request()).state, chat.sent()) == ("unknown", ["Hello"])


@pytest.mark.parametrize("without_headers", [False, True])
def test_a_rate_limit_releases_and_says_when_to_come_back(chat, without_headers):
    if without_headers:
        chat.relay()
    chat.bot = chat.server.account()
    chat.server.limit(chat.bot)
    chat.bot.join(chat.room)
    chat.setenv("TOKEN", chat.bot.token)
    engine = chat.engine()
    outcomes = [engine.run(chat.request(id, text=id)) for id in "abcd"]
    last = outcomes[-1]
    assert (last.state, last.code) == ("released", "M_LIMIT_EXCEEDED")
    assert last.retry_at > datetime.now(UTC) + timedelta(minutes=5)
    assert chat.sent() == [each.id for each in outcomes if each.state == "confirmed"] != []


def test_verify_finds_a_message_behind_many_others_even_once_it_is_deleted(chat):
    chat.relay(chat.lose_reply)
    engine = chat.engine()
    assert engine.run(chat.request()).state == "unknown"
    (sent,) = chat.ann.messages(chat.room, chat.bot)
    chat.ann.redact(chat.room, sent["event_id"])
    for n in range(55):
        chat.bot.say(chat.room, str(n))
    assert engine.verify("a-1").result == {"room_id": chat.room, "event_id": sent["event_id"]}


def test_a_message_that_never_arrived_is_sent_after_absent_after(chat):
    chat.relay(chat.lose_request)
    engine = chat.engine(f'{ANY_TARGET}\nabsent_after = "5m"')
    assert [engine.run(chat.request()).state for _ in range(2)] == ["unknown"] * 2
    chat.world.clock.advance(301)
    assert (engine.run(chat.request()).state, chat.sent()) == ("confirmed", ["Hello"])


def test_a_server_that_hides_transaction_ids_never_proves_absence(chat):
    chat.relay(chat.lose_reply)
    engine = chat.engine(f'{ANY_TARGET}\nabsent_after = "5m"')
    engine.run(chat.request())
    chat.world.receiver.respond = lambda got: Reply(
        body=chat.server.relay(got).body.replace(b"transaction_id", b"hidden")
    )
    chat.world.clock.advance(301)
    assert engine.verify("a-1").state == "unknown"


def test_another_device_neither_sends_again_nor_says_not_there(chat):
    chat.relay(chat.lose_reply)
    engine = chat.engine(f'{ANY_TARGET}\nidempotent_for = "10m"\nabsent_after = "1m"')
    engine.run(chat.request())
    chat.setenv("TOKEN", chat.bot.on_another_device().token)
    chat.world.clock.advance(120)
    assert (engine.run(chat.request()).state, chat.sent()) == ("unknown", ["Hello"])
    chat.setenv("TOKEN", chat.bot.token)
    assert (engine.run(chat.request()).state, chat.sent()) == ("confirmed", ["Hello"])


def test_keys_and_the_cursor_outlast_a_crash_of_synapse(chat):
    chat.relay(chat.lose_reply, chat.lose_reply)
    engine = chat.inbox()
    for id in ("found", "repeated"):
        assert engine.run(chat.request(id, text=id)).state == "unknown"
    chat.ann.say(chat.room, "Before")
    chat.server.crash_and_restart()
    chat.ann.say(chat.room, "After")
    assert engine.verify("found").state == "confirmed"
    engine.resolve("repeated", "safe", note="To see whether Synapse drops the repeat")
    assert engine.run(chat.request("repeated", text="repeated")).state == "confirmed"
    assert (chat.sent(), texts(engine)) == (["found", "repeated"], ["Before", "After"])


def test_poll_gives_only_new_messages_that_a_bot_should_answer(chat):
    ann, room = chat.ann, chat.room
    ann.say(room, "History")
    engine = chat.inbox(msgtype="m.text")
    first = ann.say(room, "First")
    edit = {"rel_type": "m.replace", "event_id": first}
    ann.say(room, "* Edit", **{"m.relates_to": edit, "m.new_content": {"body": "Edit"}})
    ann.say(room, "Another bot", msgtype="m.notice")
    ann.redact(room, ann.say(room, "Deleted"))
    ann.send(room, "m.reaction", {"body": "No message", "msgtype": "m.text"})
    ann.say(room, "In a thread", **{"m.relates_to": {"rel_type": "m.thread", "event_id": first}})
    engine.run(chat.request())
    common = {"sender": ann.id, "msgtype": "m.text"}
    assert [(event.target, event.payload) for event in engine.poll("notify")] == [
        (room, common | {"text": "First", "thread": None}),
        (room, common | {"text": "In a thread", "thread": first}),
    ]
    assert chat.sent() == ["Hello"]


def test_a_long_gap_loses_nothing_though_one_message_is_never_acknowledged(chat):
    other, engine = chat.ann.room(chat.bot), chat.inbox()
    said = [str(n) for n in range(60)]
    chat.ann.say(other, "Elsewhere")
    for text in said:
        chat.ann.say(chat.room, text)
    for _ in range(60):
        chat.ann.send(other, "com.example.noise", {})
    events = chat.engine().poll("notify")
    assert [event.payload["text"] for event in events if event.target == chat.room] == said
    assert Counter(event.target for event in events) == {chat.room: 60, other: 1}
    for event in events[1:]:
        engine.ack(event)
    chat.ann.say(chat.room, "Later")
    assert sorted(texts(engine)) == sorted([events[0].payload["text"], "Later"])
    rows = len(engine.ledger())
    assert (texts(engine), texts(engine), len(engine.ledger())) == ([], [], rows)


def test_a_page_too_large_for_one_reply_is_read_in_smaller_ones(chat):
    chat.relay()
    engine, said = chat.inbox(), list("abcdefg")
    for text in said:
        chat.ann.say(chat.room, text)
    chat.world.receiver.respond = lambda got: (
        Reply(body=b" " * 9_000_000) if "limit=50" in got.path else chat.server.relay(got)
    )
    assert texts(engine) == said
    assert any("limit=50" in got.path for got in chat.world.receiver.requests)


def test_a_room_that_the_account_lost_does_not_stop_the_others(chat, caplog):
    kicked, banned = chat.ann.room(chat.bot), chat.ann.room(chat.bot)
    engine = chat.inbox()
    for room, how in ((kicked, "kick"), (banned, "ban")):
        chat.ann.say(room, f"Before the {how}")
        chat.ann.remove(room, chat.bot, how)
    chat.ann.say(chat.room, "Still here")
    assert sorted(texts(engine)) == ["Before the kick", "Still here"]
    assert f"may no longer read {banned}" in caplog.text


def test_a_cursor_belongs_to_one_account_and_one_server_and_outlasts_a_new_token(chat):
    engine, other = chat.inbox(), chat.server.account()
    other.join(chat.room)
    chat.ann.say(chat.room, "For the bot")
    chat.setenv("TOKEN", other.token)
    chat.inbox(user=other.id)
    chat.setenv("TOKEN", chat.bot.on_another_device().token)
    chat.relay()
    chat.inbox()
    chat.setenv("URL", chat.server.url)
    assert texts(engine) == ["For the bot"]


@pytest.mark.parametrize(
    ("content", "is_message"),
    [
        (None, False),
        ({"msgtype": 7, "body": "Hi"}, False),
        ({"msgtype": "m.text", "body": ["Hi"]}, False),
        ({"msgtype": "m.text", "body": "Hi", "m.relates_to": "x"}, True),
        ({"msgtype": "m.text", "body": "Hi", "m.relates_to": {"rel_type": "m.thread"}}, True),
    ],
)
def test_odd_content_from_another_server_does_not_stop_a_poll(content, is_message):
    raw = {"type": "m.room.message", "event_id": "$1", "sender": "@a:b", "content": content}
    assert (event_of(raw, "!a", "@bot:b") is not None) is is_message


PINS = {"#help:localhost": "!help:localhost"}


@pytest.mark.parametrize(
    ("target", "payload", "words"),
    [
        ("#other:localhost", {"text": "Hi"}, "nor an alias that options.rooms pins"),
        ("!a/../b", {"text": "Hi"}, "neither a room's id"),
        ("!help:localhost", {"text": "Hi"}, "pins this room as #help:localhost"),
        ("!a", {"body": "Hi"}, "has no field body"),
        ("!a", {"text": ""}, "has no text"),
        ("!a", {"text": 7}, "text must be text"),
        ("!a", {"text": "Hi", "reply_to": "17"}, "must be an event's id"),
        ("!a", {"text": "\u00e9" * 30_000}, "larger than 60,000 bytes"),
    ],
)
def test_a_dry_run_denies_what_could_not_be_sent(world, target, payload, words):
    engine = world.engine(rules(rooms=PINS), adapters={}, mode="dry-run")
    outcome = engine.run(Request("a-1", "notify", target, payload))
    assert (outcome.reason, words in outcome.message) == ("invalid_input", True)
    fine = request(target="#help:localhost", text="Hi", reply_to="", thread=None)
    assert engine.run(fine).state == "previewed"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (rules(homeserver="matrix.example.org"), "whole URL"),
        (rules(homeserver="https://example.org/_matrix/client"), "base URL"),
        (rules(user="bot"), "whole user id"),
        (rules(token="${A-B}"), "starts no variable"),
        (rules(rooms={"help": "!a"}), "each alias its room's id"),
        (rules(rooms={"#a:localhost": "!a", "#b:localhost": "!a"}), "two aliases"),
        (rules('targets = ["support-*"]'), "can match no room"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_mistake_in_the_policy_is_named(text, words):
    with pytest.raises(PolicyError, match=words):
        Policy.parse(policy_text(text))


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ('targets = ["#other:localhost"]', "until options.rooms pins it"),
        (f'{ANY_TARGET}\ndeny_targets = ["#other:localhost"]', "until options.rooms pins it"),
        (f'{ANY_TARGET}\ndeny_targets = ["!help:localhost"]', "Write #help:localhost"),
        (f'{ANY_TARGET}\nidempotent_for = "1d"', "Synapse forgets"),
    ],
)
def test_check_warns_of_a_policy_that_does_not_do_what_it_says(tmp_path, more, words):
    for text, warns in ((more, True), ('targets = ["#help:localhost"]', False)):
        (tmp_path / "actlatch.toml").write_text(policy_text(rules(text, rooms=PINS)))
        result = invoke(tmp_path, "check")
        assert (words in " ".join((result.out + result.err).split())) is warns


def test_a_preview_has_the_room_and_the_content_and_needs_no_variable():
    operation = Policy.parse(policy_text(rules(rooms=PINS))).operations["notify"]
    suffix, content = SPEC.preview(operation, request(target="#help:localhost"), "key")
    message = {"msgtype": "m.notice", "body": "Hello", "m.mentions": {}}
    assert (suffix, json.loads(content)) == (
        ".json",
        {"room_id": "!help:localhost", "content": message},
    )


@pytest.mark.parametrize(
    ("old", "new", "is_wider"),
    [
        ({}, {"msgtype": "m.text"}, True),
        ({"msgtype": "m.text"}, {}, False),
        ({}, {"msgtype": "m.notice"}, False),
        ({"rooms": PINS}, {"rooms": {"#help:localhost": "!other:localhost"}}, True),
    ],
)
def test_check_against_fails_for_a_new_pin_or_for_plain_messages(tmp_path, old, new, is_wider):
    for name, options in (("old.toml", old), ("actlatch.toml", new)):
        (tmp_path / name).write_text(policy_text(rules(**options)))
    result = invoke(tmp_path, "check", "--against", tmp_path / "old.toml")
    assert result.code == (1 if is_wider else 0)
