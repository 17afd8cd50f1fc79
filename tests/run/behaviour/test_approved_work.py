"""An approval covers one payload, to one destination, until it may have been sent."""

import threading

import pytest

from actlatch import NotSent, Observation, OperatorError, Refused, State
from support import eventually, http_rules, raising, request

APPROVAL = 'targets = ["*"]\napproval = { expires = "1h" }'
SECRET = "the-held-text"


def approved(engine):
    assert engine.run(request(text=SECRET)).state is State.HELD
    return engine.approve("a-1")


def http(world, url, rules=APPROVAL, options=""):
    return world.engine(http_rules(url, rules, options), adapters={})


def paths(world):
    return [received.path for received in world.receiver.requests]


def test_proof_of_not_sent_keeps_the_approval_and_its_expiry(world):
    down = world.engine(APPROVAL, world.poster(raising(NotSent("connect_refused"))))
    expires_at = approved(down).expires_at
    world.clock.advance(60)
    (outcome,) = down.run_approved()
    assert (outcome.state, world.arrived) == (State.RELEASED, {})
    assert outcome.message.endswith(" --approved")
    kept = down.show("a-1")
    assert (kept.payload, kept.expires_at) == ({"text": SECRET}, expires_at)
    assert (down.status().approved, len(down.list(reason="approved"))) == (1, 1)
    (outcome,) = world.engine(APPROVAL).run_approved()
    assert (outcome.state, world.arrived) == (State.CONFIRMED, {"a-1": 1})
    assert not world.holds(SECRET)


def test_an_approval_that_runs_out_during_the_call_is_not_kept(world):
    def slow_failure(*_):
        world.clock.advance(3601)
        raise NotSent

    engine = world.engine(f'{APPROVAL}\ntimeout = "2h"', world.poster(slow_failure))
    approved(engine)
    assert engine.run_approved()[0].reason == "approval_expired"
    assert (engine.run_approved(), world.holds(SECRET)) == ([], False)


@pytest.mark.parametrize(
    ("error", "undo"),
    [
        (OSError(), lambda engine: engine.resolve("a-1", "safe", "nothing arrived")),
        (Refused(), lambda engine: engine.reopen("a-1", "put right")),
    ],
    ids=["doubt", "refusal"],
)
def test_doubt_or_a_refusal_uses_the_approval_up(world, error, undo):
    engine = world.engine(APPROVAL, world.poster(raising(error)))
    approved(engine)
    engine.run_approved()
    assert not world.holds(SECRET)
    undo(engine)
    assert engine.run_approved() == []
    assert engine.run(request(text=SECRET)).state is State.HELD


@pytest.mark.parametrize(("error", "kept"), [(NotSent(), 1), (OSError(), 0)])
def test_only_a_late_proof_of_not_sent_brings_the_approval_back(world, error, kept):
    go_on = threading.Event()
    adapter = world.poster(lambda *_: go_on.wait(30) and raising(error)())
    engine = world.engine(f'{APPROVAL}\ntimeout = "200ms"', adapter)
    approved(engine)
    assert engine.run_approved()[0].state is State.UNKNOWN
    assert (engine.show("a-1").payload, engine.status().approved) == (None, 0)
    entries = len(engine.show("a-1").history)
    go_on.set()
    eventually(lambda: len(engine.show("a-1").history) > entries)
    assert (engine.status().approved, world.holds(SECRET)) == (kept, bool(kept))


def test_a_crash_during_the_call_erases_the_payload(world):
    seen = []

    def outlive_the_lease(*_):
        world.clock.advance(60)
        seen.append(([each.state for each in other.recover()], world.holds(SECRET)))

    engine, other = world.engine(APPROVAL, world.poster(outlive_the_lease)), world.engine()
    approved(engine)
    engine.run_approved()
    assert seen == [([State.UNKNOWN], False)]


@pytest.mark.parametrize("rules", [APPROVAL, 'targets = ["*"]'], ids=["approval", "no approval"])
def test_another_policy_does_not_send_an_approved_payload_to_its_own_url(world, rules):
    ours = http(world, f"{world.receiver.url}/ours")
    approved(ours)
    (outcome,) = http(world, f"{world.receiver.url}/theirs", rules).run_approved()
    assert (outcome.state, outcome.reason, paths(world)) == (State.DENIED, "other_destination", [])
    assert (ours.run_approved()[0].state, paths(world)) == (State.CONFIRMED, ["/ours"])


@pytest.mark.parametrize("is_approved", [False, True], ids=["held", "approved"])
def test_a_waiting_action_changes_its_destination_only_by_way_of_reject(world, is_approved):
    old, moved = http(world, f"{world.receiver.url}/old"), http(world, f"{world.receiver.url}/new")
    old.run(request(text=SECRET))
    before = old.approve("a-1") if is_approved else old.show("a-1")
    assert moved.run(request(text=SECRET)).reason == "other_destination"
    assert (old.show("a-1").updated_at, paths(world)) == (before.updated_at, [])
    moved.reject("a-1")
    moved.reopen("a-1", "the service has moved")
    approved(moved)
    assert (moved.run_approved()[0].state, paths(world)) == (State.CONFIRMED, ["/new"])


def test_a_variable_that_leads_elsewhere_is_another_destination(world, monkeypatch):
    engine = http(world, "${HOOK}")
    monkeypatch.setenv("HOOK", f"{world.receiver.url}/ours")
    approved(engine)
    monkeypatch.setenv("HOOK", f"{world.receiver.url}/theirs")
    assert engine.run_approved()[0].reason == "other_destination"
    monkeypatch.delenv("HOOK")
    assert engine.run_approved()[0].code == "unset_variable:HOOK"
    monkeypatch.setenv("HOOK", f"{world.receiver.url}/ours")
    assert (engine.run_approved()[0].state, paths(world)) == (State.CONFIRMED, ["/ours"])


@pytest.mark.parametrize("at_the_hold", ["old", None])
def test_new_credentials_keep_an_approval_good(world, monkeypatch, at_the_hold):
    url = world.receiver.url.replace("//", "//ann:${TOKEN}@") + "/pay?api_key=${TOKEN}"
    engine = http(world, url, options='headers = { X-Token = "${TOKEN}" }')
    if at_the_hold:
        monkeypatch.setenv("TOKEN", at_the_hold)
    approved(engine)
    monkeypatch.setenv("TOKEN", "new")
    assert (engine.run_approved()[0].state, len(paths(world))) == (State.CONFIRMED, 1)


def test_reject_takes_an_approval_back(world):
    engine = world.engine(APPROVAL)
    approved(engine)
    assert engine.reject("a-1", "a mistake").state is State.FAILED
    assert (engine.run_approved(), world.holds(SECRET)) == ([], False)
    assert (engine.run(request(text=SECRET)).reason, world.arrived) == ("rejected", {})
    engine.reopen("a-1", "no mistake after all")
    approved(engine)
    engine.run_approved()
    assert (world.arrived, engine.audit()) == ({"a-1": 1}, [])


def test_reject_stops_an_action_that_is_already_claimed(world):
    def observe(asked):
        if [each.state for each in engine.list()] == [State.CLAIMED]:
            engine.reject("a-1")
        return Observation(target=asked.target)

    engine = world.engine(APPROVAL, world.poster(observe=observe))
    approved(engine)
    (outcome,) = engine.run_approved()
    assert (outcome.state, outcome.reason, world.arrived) == (State.FAILED, "rejected", {})
    assert engine.audit() == []


def test_reject_is_refused_once_the_action_is_submitted(world):
    def too_late(*_):
        with pytest.raises(OperatorError, match="not held or approved"):
            engine.reject("a-1")

    engine = world.engine(APPROVAL, world.poster(too_late))
    approved(engine)
    assert (engine.run_approved()[0].state, world.arrived) == (State.CONFIRMED, {"a-1": 1})
