"""The schema, the program's own guards, listeners, logging and evidence."""

import logging
import threading

import attrs
import pytest

from actlatch import OperatorError, State
from actlatch.drivers import listeners, runner
from support import eventually, raising, request, triggers


def test_a_schema_denial_names_the_broken_rule_and_never_the_value(world, run):
    schema = '{ required = ["text"], properties = { text = { enum = ["a"] } } }'
    engine = world.engine(f'targets = ["*"]\nschema = {schema}')
    for refused, complaint in [
        (request(body="secret"), "'text' is a required property"),
        (request(text="secret"), "payload.text breaks the schema's rule enum = ['a']"),
    ]:
        outcome = run(engine, refused)
        assert (outcome.state, outcome.reason) == (State.DENIED, "invalid_input")
        assert complaint in outcome.message
        assert "secret" not in outcome.message
    run(engine, request(text="a"))
    assert world.arrived == {"a-1": 1}


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda: False, "guard_denied"),
        (lambda: "out of hours", "guard_denied"),
        (lambda: None, "guard_error"),
        (lambda: 1, "guard_error"),
        (raising(KeyError("secret")), "guard_error"),
    ],
)
def test_a_guard_passes_only_with_true_and_appears_by_name(world, run, answer, reason):
    def office_hours(request):
        return request.id == "allowed" or answer()

    async def known_customer(_request):
        return True

    engine = world.engine(guards=[office_hours, known_customer])
    outcome = run(engine, request())
    assert (outcome.state, outcome.reason) == (State.DENIED, reason)
    assert (outcome.guards["office_hours"], outcome.guards["known_customer"]) == (
        "failed",
        "passed",
    )
    assert engine.ledger()[0].guards == outcome.guards
    assert "secret" not in outcome.message
    run(engine, request("allowed"))
    assert world.arrived == {"allowed": 1}


def test_a_guard_cannot_allow_what_the_policy_denies_even_under_its_name(world, run):
    engine = world.engine('targets = ["team-room"]', guards={"target_allowed": lambda _: True})
    assert run(engine, request(target="elsewhere")).reason == "target_not_allowed"
    assert run(engine, request()).guards["target_allowed_2"] == "passed"


def test_listeners_hear_each_transition_in_order_after_its_commit(world, run):
    heard, reader = [], world.engine()

    def listen(move):
        stored = move.trigger == "deny" or move.trigger in triggers(reader.show(move.id))
        heard.append((move.id, move.trigger, stored))

    adapter = world.poster(lambda _, attempt: attempt.mark("typed"), raising(OSError()))
    records = []
    engine = world.engine(adapter=adapter, listeners=[listen, records.append])
    run(engine, request(text="secret"))
    engine.resolve("a-1", "complete", "found", by="on-call")
    run(engine, request("b", operation="other"))
    moves = ["claim", "recheck", "submit", "doubt", "resolve"]
    assert heard == [*(("a-1", move, True) for move in moves), ("b", "deny", True)]
    assert (records[4].source, records[4].state, records[4].by) == (
        "unknown",
        "confirmed",
        "on-call",
    )
    assert "secret" not in repr(records)
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        records[0].state = State.CONFIRMED


def test_a_listener_that_raises_or_hangs_cannot_break_a_run(world, run, caplog, monkeypatch):
    for module in (listeners, runner):
        monkeypatch.setattr(module, "CATCH_UP_S", 0.01)
    gate, heard = threading.Event(), []
    broken = [lambda _move: gate.wait(), raising(SystemExit("secret")), heard.append]
    engine = world.engine(listeners=broken)
    assert [run(engine, request(id)).state for id in "ab"] == [State.CONFIRMED] * 2
    gate.set()
    eventually(lambda: len(heard) == 8)
    assert "A listener raised SystemExit" in caplog.text
    assert "secret" not in caplog.text


def test_a_listener_may_call_the_engine(world, run):
    def brake(move):
        if move.state is State.UNKNOWN:
            engine.pause(reason="an unknown")

    engine = world.engine(adapter=world.poster(raising(OSError())), listeners=[brake])
    run(engine, request("a"))
    assert run(engine, request("b")).reason == "capability_disabled"


def test_the_log_has_outcomes_and_doubt_and_no_payload(world, run, caplog):
    caplog.set_level(logging.INFO)
    run(world.engine(), request("a", text="secret"))
    run(world.engine(adapter=world.poster(raising(OSError("secret")))), request("b"))
    found = [(record.name, record.levelname, record.message[:14]) for record in caplog.records]
    assert found == [
        ("actlatch", "INFO", "a is confirmed"),
        ("actlatch", "WARNING", "b is unknown: "),
    ]
    assert "secret" not in caplog.text


def lose_reply(world, run):
    run(world.engine(adapter=world.poster(after=raising(OSError()))), request())


@pytest.mark.parametrize("nothing", [None, False, [], iter(()).__iter__, OSError()])
def test_verify_settles_an_unknown_only_by_finding_it(world, run, nothing):
    lose_reply(world, run)
    if isinstance(nothing, Exception):
        fruitless = raising(nothing)
    else:
        fruitless = lambda _action: filter(None, nothing()) if callable(nothing) else nothing  # noqa: E731
    assert run(world.engine(adapter=world.poster(verify=fruitless)), request()).state == "unknown"

    engine = world.engine(adapter=world.poster(verify=lambda action: {"found": action.key}))
    outcome = run(engine, request())
    assert (outcome.reason, outcome.invocations) == ("verified", 0)
    assert outcome.unwrap() == {"found": engine.show("a-1").key}
    assert (world.arrived, engine.audit()) == ({"a-1": 1}, [])


def test_only_an_unpaused_live_run_or_an_operator_verifies(world, run):
    lose_reply(world, run)
    asked = []
    adapter = world.poster(verify=lambda action: asked.append(action.id) or "found")
    for mode in ("read-only", "dry-run"):
        engine = world.engine(adapter=adapter, mode=mode)
        assert run(engine, request()).state is State.UNKNOWN
        with pytest.raises(OperatorError, match="no verify method"):
            engine.verify("a-1")
    engine = world.engine(adapter=adapter)
    engine.pause()
    assert (run(engine, request()).state, asked) == (State.UNKNOWN, [])
    assert (engine.verify("a-1").state, asked) == (State.CONFIRMED, ["a-1"])


def test_evidence_is_listed_and_changes_no_state(world, run):
    engine = world.engine()
    run(engine, request())
    before = engine.show("a-1")
    after = engine.add_evidence("a-1", "bounce", "mailbox full", by="webhook")
    assert [(e.kind, e.note, e.by) for e in after.evidence] == [
        ("bounce", "mailbox full", "webhook")
    ]
    assert attrs.evolve(after, evidence=()) == before
