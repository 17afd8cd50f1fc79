"""Asking the destination, `absent_after`, `keep_payload`, and the pass that uses them."""

import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from actlatch import InDoubt, NotSent, PolicyError, Refused, State
from actlatch.admin.admin import Admin
from actlatch.admin.reconcile import Reconciler
from actlatch.drivers.batch import Batch
from actlatch.model.errors import UnprovenAbsence
from actlatch.run.call import Call
from actlatch.testing.receiver import Reply
from support import crash_at, http_rules, post, raising, request, scripted

ABSENT = 'targets = ["*"]\nabsent_after = "10m"'
KEEP = 'targets = ["*"]\nkeep_payload = "1d"'
SECRET = "the-kept-text"
LOST = ConnectionResetError()


def search(world, absence=NotSent):
    def verify(action):
        if action.id not in world.arrived:
            raise absence
        return {"found": action.id}

    return verify


def dropped(world, rules=ABSENT, verify=None):
    """An engine whose first request was lost on the way."""
    engine = world.engine(rules, world.poster(scripted(LOST), verify=verify or search(world)))
    assert (engine.run(request(text=SECRET)).state, world.arrived) == (State.UNKNOWN, {})
    return engine


def test_not_there_releases_only_after_absent_after_and_the_run_then_sends(world, run):
    engine = dropped(world)
    world.clock.advance(590)
    assert (run(engine, request(text=SECRET)).state, world.arrived) == (State.UNKNOWN, {})
    world.clock.advance(10)
    assert (run(engine, request(text=SECRET)).state, world.arrived) == ("confirmed", {"a-1": 1})
    assert engine.audit() == []


@pytest.mark.parametrize(
    ("rules", "verify"),
    [
        ('targets = ["*"]', raising(NotSent())),
        (ABSENT, raising(OSError())),
        (ABSENT, raising(Refused())),
        (ABSENT, lambda _action: None),
    ],
    ids=["no absent_after", "an error", "a refusal", "an empty answer"],
)
def test_verify_releases_nothing_without_both_not_there_and_absent_after(world, rules, verify):
    engine = dropped(world, rules, verify)
    world.clock.advance(3600)
    assert engine.verify("a-1").state is State.UNKNOWN
    released = world.engine(ABSENT, world.poster(verify=search(world))).verify("a-1")
    assert (released.state, released.reason) == (State.RELEASED, "verified_absent")


def test_absent_after_must_have_passed_when_the_question_began(world):
    def slow(_action):
        world.clock.advance(3600)
        raise NotSent

    engine = dropped(world, verify=slow)
    assert [engine.verify("a-1").state for _ in range(2)] == [State.UNKNOWN, State.RELEASED]


def test_a_dead_workers_call_ended_with_its_lease(world):
    engine = world.engine(f'{ABSENT}\ntimeout = "1h"', world.poster(verify=search(world)))
    crash_at(engine, request(), lambda instruction: isinstance(instruction, Call))
    world.clock.advance(3700)
    done = engine.reconcile()
    assert ([each.state for each in done.recovered], done.verified) == ([State.UNKNOWN], ())
    world.clock.advance(600)
    assert [each.state for each in engine.reconcile().verified] == [State.RELEASED]


def test_an_answer_is_void_after_a_newer_submission(world):
    def overtaken(_action):
        other.resolve("a-1", "safe", "nothing arrived")
        other.run(request(text=SECRET))
        world.clock.advance(3600)
        raise NotSent

    engine = dropped(world, verify=overtaken)
    other = world.engine(ABSENT, world.poster(after=raising(LOST)))
    world.clock.advance(3600)
    assert (engine.verify("a-1").state, world.arrived) == (State.UNKNOWN, {"a-1": 1})


def test_not_there_says_nothing_of_what_went_to_another_url(world):
    def engine(path):
        rules = http_rules(world.receiver.url + path, ABSENT)
        return world.engine(rules, adapters={}, verify={"notify": raising(NotSent())})

    world.receiver.script(Reply.drop())
    engine("/old").run(request())
    world.clock.advance(3600)
    assert [engine(path).verify("a-1").state for path in ("/new", "/old")] == [
        "unknown",
        "released",
    ]


def test_a_bare_status_counts_only_if_a_confirmed_action_is_found_too(world):
    behind_a_broken_proxy = [True]

    def verify(action):
        return (raising(UnprovenAbsence()) if behind_a_broken_proxy else find)(action)

    find, engine = search(world, UnprovenAbsence), dropped(world, verify=verify)
    world.clock.advance(3600)
    assert engine.verify("a-1").state is State.UNKNOWN
    engine.run(request("control"))
    assert engine.verify("a-1").state is State.UNKNOWN
    behind_a_broken_proxy.clear()
    assert engine.verify("a-1").state is State.RELEASED


def test_a_verify_for_an_unlisted_operation_is_refused(world):
    with pytest.raises(PolicyError, match="Did you mean notify"):
        world.engine(verify={"notfy": print})


def test_reconcile_settles_lost_replies_and_lost_requests_with_one_effect_each(world):
    adapter = world.poster(scripted(LOST, None, NotSent()), scripted(LOST), verify=search(world))
    engine = world.engine(f'{ABSENT}\nkeep_payload = "1d"', adapter)
    states = [engine.run(request(id, text=SECRET)).state for id in "abc"]
    assert (states, world.arrived) == (["unknown", "unknown", "released"], {"b": 1})
    assert (engine.show("a").payload, SECRET in repr(engine.ledger())) == ({"text": SECRET}, False)
    world.clock.advance(3600)
    looked = engine.reconcile()
    assert [(each.id, each.state) for each in looked.verified] == [
        ("a", "released"),
        ("b", "confirmed"),
    ]
    assert (looked.sent, world.arrived) == ((), {"b": 1})
    assert [each.state for each in engine.reconcile(send=True).sent] == [State.CONFIRMED] * 2
    assert (world.arrived, world.holds(SECRET)) == (dict.fromkeys("abc", 1), False)


def test_several_passes_at_once_send_each_action_once(world):
    down = world.engine(KEEP, world.poster(raising(NotSent())))
    down.run_many([request(f"a-{n}", f"room-{n}") for n in range(12)], 4)
    passes = [threading.Thread(target=world.engine(KEEP).reconcile, args=[True]) for _ in range(3)]
    for each in passes:
        each.start()
    for each in passes:
        each.join()
    assert world.arrived == {f"a-{n}": 1 for n in range(12)}


def test_reconcile_neither_asks_nor_sends_during_a_pause(world):
    asked = []
    engine = dropped(world, f'{KEEP}\nidempotent_for = "1h"', asked.append)
    engine.pause("notify")
    assert (engine.reconcile(send=True).sent, asked, world.arrived) == ((), [], {})
    engine.resume()
    engine.reconcile(send=True)
    assert (len(asked), world.arrived) == (1, {"a-1": 1})


def test_a_kept_unknown_is_not_sent_without_idempotent_for(world):
    engine = dropped(world, KEEP)
    assert (engine.reconcile(send=True).sent, world.arrived) == ((), {})
    engine.resolve("a-1", "safe", "nothing arrived")
    engine.reconcile(send=True)
    assert world.arrived == {"a-1": 1}


@pytest.mark.parametrize("end", ["time", "reject", "refusal"])
def test_a_kept_payload_is_erased_and_then_never_sent(world, end):
    engine = world.engine(KEEP, world.poster(scripted(NotSent(), NotSent(), Refused())))
    outcome = engine.run(request(text=SECRET))
    assert "may send it later" in outcome.message
    assert ("carried out later" in outcome.for_model(), world.holds(SECRET)) == (True, True)
    world.clock.advance(80000)
    assert engine.run(request(text=SECRET)).kept_until == outcome.kept_until
    if end == "time":
        world.clock.advance(7000)
    elif end == "reject":
        engine.reject("a-1")
    else:
        engine.reconcile(send=True)
    assert (engine.reconcile(send=True).sent, world.holds(SECRET), world.arrived) == ((), False, {})


def test_a_payload_that_is_erased_during_the_pass_is_not_sent(world):
    def let_the_time_run_out(_request):
        world.clock.advance(2 * 86400)
        return True

    world.engine(KEEP, world.poster(raising(NotSent()))).run(request())
    (outcome,) = world.engine(KEEP, guards=[let_the_time_run_out]).reconcile(send=True).sent
    assert (outcome.state, world.arrived) == (State.DENIED, {})


def test_a_kept_payload_is_no_approval(world):
    engine = world.engine(f"{KEEP}\napproval = true", world.poster(scripted(LOST)))
    engine.run(request())
    engine.approve("a-1")
    assert [each.state for each in engine.reconcile(send=True).sent] == [State.UNKNOWN]
    engine.resolve("a-1", "safe", "nothing arrived")
    assert ([each.state for each in engine.reconcile(True).sent], world.arrived) == (["held"], {})
    engine.approve("a-1")
    assert (len(engine.reconcile(send=True).sent), world.arrived) == (1, {"a-1": 1})


def test_a_kept_payload_goes_only_to_the_destination_that_it_was_for(world):
    def engine(path):
        return world.engine(http_rules(world.receiver.url + path, KEEP), adapters={})

    world.receiver.script(Reply(429))
    engine("/ours").run(request())
    assert [each.reason for each in engine("/theirs").reconcile(True).sent] == ["other_destination"]
    engine("/ours").reconcile(send=True)
    assert [received.path for received in world.receiver.requests] == ["/ours"] * 2


def test_only_the_function_that_asked_sends_its_kept_call(world):
    engine, fault, amounts = world.engine(KEEP), scripted(NotSent()), []

    @engine.action("notify", id="{id}", target="room")
    def pay(id: str, amount: Decimal):
        fault()
        amounts.append(amount)
        post(world.receiver.url, id)

    assert pay("a", Decimal("2.50")).state is State.RELEASED
    assert (world.engine(KEEP).reconcile(send=True).sent, world.arrived) == ((), {})
    engine.reconcile(send=True)
    assert (amounts, world.arrived) == ([Decimal("2.50")], {"a": 1})


def test_a_watcher_waits_before_it_asks_or_sends_again(world):
    asked, rules = [], f'{KEEP}\nbackoff = "1h"'
    adapter = world.poster(scripted(LOST, NotSent(), NotSent()), verify=asked.append)
    engine = world.engine(rules, adapter)
    engine.run_many([request("a"), request("b")])
    watcher = Reconciler(Admin.of(engine), engine._runner)
    assert ([len(watcher.run_pass(True).sent) for _ in range(3)], len(asked)) == ([1, 0, 0], 1)
    assert (len(engine.reconcile(send=True).sent), len(asked), world.arrived) == (1, 2, {"b": 1})


def test_a_kept_call_is_not_made_again_once_it_went_with_an_argument_that_is_not_stored(world):
    engine, accounts = world.engine(f'{KEEP}\nidempotent_for = "1h"'), []
    before, after = scripted(NotSent(), NotSent()), scripted(LOST)

    @engine.action("notify", id="{id}", target="{id}", exclude=["account"])
    def pay(id: str, account: str = "default"):
        before()
        accounts.append((id, account))
        after()

    assert [pay("a").state, pay("control").state] == [State.RELEASED] * 2
    assert pay("a", account="other").state is State.UNKNOWN
    engine.reconcile(send=True)
    assert accounts == [("a", "other"), ("control", "default")]


def test_a_kept_payload_follows_its_caller_to_a_new_destination(world):
    old, new = (
        world.engine(http_rules(world.receiver.url + path, KEEP), adapters={})
        for path in ("/old", "/new")
    )
    world.receiver.script(Reply(429), Reply(429))
    for step in (old.run, new.run):
        step(request())
    assert [engine.reconcile(True).sent[0].state for engine in (old, new)] == [
        "denied",
        "confirmed",
    ]


@pytest.mark.parametrize(("mode", "sent"), [("dry-run", {"a-1": 1}), ("live", {})])
def test_only_a_cancel_of_a_run_that_could_send_erases_the_payload(world, mode, sent):
    engine = world.engine(KEEP, world.poster(scripted(NotSent())))
    engine.run(request())
    with pytest.raises(KeyboardInterrupt):
        world.engine(KEEP, mode=mode, guards=[raising(KeyboardInterrupt())]).run(request())
    engine.reconcile(send=True)
    assert world.arrived == sent


def test_a_cancel_while_a_batch_waits_for_the_destination_erases_the_payload(world, monkeypatch):
    later = NotSent(retry_at=datetime.now(UTC) + timedelta(hours=1))
    engine = world.engine(KEEP, world.poster(raising(later)))

    def interrupt_the_wait(batch, slot, outcome, ran=Batch._ran):
        ran(batch, slot, outcome)
        assert engine.show("a-1").payload is not None
        batch.interrupt()

    monkeypatch.setattr(Batch, "_ran", interrupt_the_wait)
    with pytest.raises(KeyboardInterrupt):
        engine.run_many([request()], wait=True)
    assert engine.show("a-1").payload is None


@pytest.mark.parametrize("rules", [KEEP, 'targets = ["*"]\napproval = true'])
def test_a_later_pass_obeys_the_wait_that_the_destination_asked_for(world, rules):
    later = NotSent(retry_at=datetime.now(UTC) + timedelta(minutes=10))
    engine = world.engine(rules, world.poster(scripted(later)))
    if engine.run(request()).state is State.HELD:
        engine.approve("a-1")
        engine.run_approved()
    assert "asks for a wait until" in engine.show("a-1").message
    assert (world.engine(rules).reconcile(send=True).sent, world.arrived) == ((), {})
    world.clock.advance(600)
    engine.reconcile(send=True)
    assert world.arrived == {"a-1": 1}


def test_reject_erases_an_unknowns_payload_and_leaves_the_doubt(world):
    engine = dropped(world, f'{KEEP}\nidempotent_for = "1h"', lambda _action: None)
    assert (engine.reject("a-1").state, world.holds(SECRET)) == (State.UNKNOWN, False)
    assert (engine.reconcile(send=True).sent, world.arrived, engine.audit()) == ((), {}, [])
    assert engine.run(request(text=SECRET)).state is State.CONFIRMED


@pytest.mark.parametrize(
    ("rules", "error", "words"),
    [
        (ABSENT, InDoubt("http_401"), "no usable answer (http_401)"),
        (ABSENT, UnprovenAbsence(), "only by a status"),
        ('targets = ["*"]', NotSent(), "without absent_after"),
    ],
)
def test_a_pass_says_why_an_answer_settles_nothing(world, caplog, rules, error, words):
    engine = dropped(world, rules, raising(error))
    world.clock.advance(3600)
    assert (engine.reconcile().verified, words in caplog.text) == ((), True)
