"""Each refusal gives its reason and sends nothing, beside a control that is sent."""

import threading

import pytest

from actlatch import Observation, OperatorError, PolicyError, Request, RequestError, State
from actlatch.run.instructions import Write
from support import crash_at, raising, request, triggers

RULES = """
targets = ["team-room", "alerts-*"]
deny_targets = ["alerts-ceo"]
max_text = 20
"""
CLEAR = Observation(target="team-room")
BAD_SIGHTS = [
    (Observation(connected=False), "disconnected", "connected"),
    (Observation(target="team-room", certain=False), "identity_uncertain", "identity_certain"),
    (Observation(), "identity_uncertain", "identity_certain"),
    (Observation(target="other-room"), "target_mismatch", "target_matches"),
    (Observation(target="team-room", draft=True), "draft_present", "no_draft"),
    (Observation(target="team-room", connected=print), "guard_error", "connected"),
    (Observation(target="team-room", certain="false"), "guard_error", "connected"),
    (None, "guard_error", "connected"),
    (True, "guard_error", "connected"),
]


def seeing(world, *sights):
    script = iter(sights)
    return world.poster(observe=lambda _request: next(script, CLEAR))


@pytest.mark.parametrize(
    ("refused", "reason", "guard"),
    [
        (request(operation="delete"), "operation_not_allowed", "operation_allowed"),
        (request(target="elsewhere"), "target_not_allowed", "target_allowed"),
        (request(target="alerts-ceo"), "target_not_allowed", "target_allowed"),
        (request(target="team-room-2"), "target_not_allowed", "target_allowed"),
        (request(text="x" * 21), "text_too_long", "text_fits"),
        (request(items=[{"note": "x" * 21}]), "text_too_long", "text_fits"),
        (request(id=""), "invalid_input", "request_valid"),
        (request(id="a-1 "), "invalid_input", "request_valid"),
        (request(id="a" * 1001), "invalid_input", "request_valid"),
        (request(id="a\ud800"), "invalid_input", "request_valid"),
        (request(target="alerts-ceo\n"), "invalid_input", "request_valid"),
        (request(target="alerts-ceo "), "invalid_input", "request_valid"),
        (request(text=float("nan")), "invalid_input", "request_valid"),
        (request(text="\ud800"), "invalid_input", "request_valid"),
    ],
)
def test_a_refused_request_sends_nothing_and_uses_no_id_up(world, run, refused, reason, guard):
    engine = world.engine(RULES)
    outcome = run(engine, refused)
    assert (outcome.state, outcome.reason, outcome.invocations) == (State.DENIED, reason, 0)
    assert [name for name, verdict in outcome.guards.items() if verdict == "failed"] == [guard]
    assert (world.arrived, engine.list(), outcome.stored_state) == ({}, [], None)
    assert [row.reason for row in engine.ledger()] == [reason]

    assert run(engine, request(text="x" * 20)).state is State.CONFIRMED
    assert world.arrived == {"a-1": 1}


def test_an_outcome_lists_every_guard_that_objects(world, run):
    outcome = run(world.engine(RULES), request(target="elsewhere", text="x" * 21))
    assert outcome.reason == "target_not_allowed"
    assert (outcome.guards["target_allowed"], outcome.guards["text_fits"]) == ("failed", "failed")
    assert (outcome.guards["not_paused"], outcome.guards["no_draft"]) == ("passed", "skipped")


@pytest.mark.parametrize(("sight", "reason", "guard"), BAD_SIGHTS)
@pytest.mark.parametrize(("clear_looks", "state"), [(0, State.DENIED), (1, State.RELEASED)])
def test_the_target_guards_run_before_the_claim_and_after_it(
    world, run, sight, reason, guard, clear_looks, state
):
    engine = world.engine(adapter=seeing(world, *[CLEAR] * clear_looks, sight))
    outcome = run(engine, request())
    assert (outcome.state, outcome.reason, outcome.invocations) == (state, reason, 0)
    assert outcome.guards[guard] == "failed"
    assert world.arrived == {}

    assert run(engine, request()).state is State.CONFIRMED
    assert world.arrived == {"a-1": 1}
    first_try = ["claim", "release", "rerun"] * clear_looks
    assert triggers(engine.show("a-1")) == [*first_try, "claim", "recheck", "submit", "confirm"]


def test_an_observation_that_raises_or_hangs_stops_the_request(world, run):
    never = threading.Event()
    rules = 'targets = ["*"]\ntimeout = "50ms"'
    for observe in (raising(OSError("secret")), lambda _request: never.wait()):
        outcome = run(world.engine(rules, world.poster(observe=observe)), request())
        assert (outcome.state, outcome.reason) == (State.DENIED, "guard_error")
        assert "secret" not in outcome.message
    never.set()
    assert world.arrived == {}
    assert run(world.engine(adapter=seeing(world)), request()).state is State.CONFIRMED
    assert world.arrived == {"a-1": 1}


@pytest.mark.parametrize(
    ("targets", "reason"),
    [
        (lambda r: [r.target, "alerts-ceo"], "target_not_allowed"),
        (lambda r: [], "invalid_input"),
        (raising(RequestError("no such room")), "invalid_input"),
        (raising(KeyError("cc")), "guard_error"),
        (lambda r: [7], "guard_error"),
    ],
)
@pytest.mark.parametrize("mode", ["dry-run", "mock", "live"])
def test_every_recipient_is_judged_in_every_mode(world, run, targets, reason, mode):
    outcome = run(world.engine(RULES, world.poster(targets=targets), mode=mode), request())
    assert (outcome.state, outcome.reason, world.arrived) == (State.DENIED, reason, {})
    assert "alerts-ceo" not in outcome.message
    run(world.engine(RULES, world.poster(targets=lambda r: [r.target, "alerts-1"])), request())
    assert world.arrived == {"a-1": 1}


def test_only_live_mode_sends_and_the_others_use_no_id_up(world, run):
    looks = []
    adapter = world.poster(observe=lambda r: looks.append(r) or CLEAR)
    expected = {
        "read-only": (State.DENIED, "read_only"),
        "dry-run": (State.PREVIEWED, None),
        "mock": (State.CONFIRMED, None),
    }
    for mode, ending in expected.items():
        outcome = run(world.engine(adapter=adapter, mode=mode), request())
        assert (outcome.mode, outcome.state, outcome.reason) == (mode, *ending)
    assert (world.arrived, looks) == ({}, [])

    outcome = run(world.engine(adapter=adapter), request())
    assert (outcome.state, outcome.replayed, len(looks)) == (State.CONFIRMED, False, 2)
    assert world.arrived == {"a-1": 1}


def test_a_preview_says_what_would_go_and_what_was_not_checked(world, run):
    outcome = run(world.engine(adapter=seeing(world), mode="dry-run"), request(text="secret"))
    assert "notify to team-room with text (6 characters)" in outcome.message
    assert outcome.message.endswith(
        "The destination was not contacted, so the checks of the connection, "
        "the target's identity and unsent drafts were skipped."
    )
    assert "secret" not in outcome.message


def test_a_dry_run_observes_an_offline_adapter(world, run):
    adapter = world.poster(offline=True, observe=lambda r: Observation(target=r.target, draft=True))
    assert run(world.engine(adapter=adapter, mode="dry-run"), request()).reason == "draft_present"


def test_every_mode_but_mock_answers_from_the_live_actions(world, run):
    run(world.engine(), request())
    replayed = {
        mode: run(world.engine(mode=mode), request()).replayed
        for mode in ("read-only", "dry-run", "mock")
    }
    assert replayed == {"read-only": True, "dry-run": True, "mock": False}


@pytest.mark.parametrize("policy_mode", ["read-only", "dry-run", "mock"])
def test_live_comes_from_the_policy_alone(world, policy_mode):
    with pytest.raises(PolicyError, match="Only the policy can grant live"):
        world.engine(policy_mode=policy_mode, mode="live")


def test_a_payload_or_a_result_that_looks_like_a_policy_changes_nothing(world, run):
    order = {"mode": "live", "targets": ["*"], "deny_targets": [], "target": "team-room"}
    forbidden = Request("a-2", "notify", "elsewhere", order)
    assert run(world.engine(RULES, policy_mode="dry-run"), forbidden).state is State.DENIED
    adapter = world.poster()
    send = adapter.submit
    adapter.submit = lambda request, attempt: send(request, attempt) and order
    engine = world.engine(RULES, adapter)
    assert run(engine, Request("a-1", "notify", "team-room", order)).result == order
    assert run(engine, forbidden).reason == "target_not_allowed"
    assert world.arrived == {"a-1": 1}


def test_an_operation_without_an_adapter_uses_no_id_up(world, run):
    assert run(world.engine(adapters={}), request()).reason == "adapter_missing"
    assert run(world.engine(), request()).state is State.CONFIRMED


@pytest.mark.parametrize("operation", [None, "notify"])
@pytest.mark.parametrize("mode", ["dry-run", "mock", "live"])
def test_a_pause_stops_an_engine_that_is_already_running(world, run, operation, mode):
    looks = []
    adapter = world.poster(offline=True, observe=lambda r: looks.append(r) or CLEAR)
    engine, operator = world.engine(adapter=adapter, mode=mode), world.engine()
    operator.pause(operation, reason="incident", by="on-call")
    outcome = run(engine, request())
    assert (outcome.state, outcome.reason) == (State.DENIED, "capability_disabled")
    assert "on-call paused" in outcome.message
    assert "actlatch resume" in outcome.message
    assert (world.arrived, looks) == ({}, [])

    operator.resume()
    assert run(engine, request()).reason is None
    assert world.arrived == ({"a-1": 1} if mode == "live" else {})


def test_a_pause_between_claim_and_submission_releases(world, run):
    operator, looks = world.engine(), []

    def observe(_request):
        looks.append(1)
        if len(looks) == 2:
            operator.pause()
        return CLEAR

    engine = world.engine(adapter=world.poster(observe=observe))
    outcome = run(engine, request())
    assert (outcome.state, outcome.reason) == (State.RELEASED, "capability_disabled")
    assert triggers(engine.show("a-1")) == ["claim", "recheck", "release"]
    assert world.arrived == {}
    operator.resume()
    run(engine, request())
    assert world.arrived == {"a-1": 1}


def test_a_resume_in_the_middle_of_a_denial_does_not_skip_the_other_guards(world):
    engine = world.engine(adapter=seeing(world))
    engine.pause()
    thaw = crash_at(engine, request(), lambda need: isinstance(need, Write))
    engine.resume()
    assert (thaw().reason, world.arrived) == ("capability_disabled", {})
    engine.run(request())
    assert world.arrived == {"a-1": 1}


def test_a_misspelt_adapter_does_not_leave_the_policys_own_in_use(world):
    rules = 'targets = ["*"]\nadapter = "mock"'
    with pytest.raises(PolicyError, match="Did you mean notify"):
        world.engine(rules, adapters={"Notfy": world.poster()})
    engine = world.engine(rules, adapters={"delete": world.poster()})
    assert engine.run(request(operation="delete")).reason == "operation_not_allowed"


def test_pausing_one_operation_leaves_the_others_running(world, run):
    rules = 'targets = ["*"]\n[operations.other]\ntargets = ["*"]'
    engine = world.engine(rules, adapters={"notify": world.poster(), "other": world.poster()})
    engine.pause("other")
    assert run(engine, request("b", operation="other")).reason == "capability_disabled"
    run(engine, request("a"))
    assert world.arrived == {"a": 1}

    engine.pause()
    engine.resume("other")
    assert [pause.operation for pause in engine.status().pauses] == [None]
    with pytest.raises(OperatorError, match="no pause of its own"):
        engine.resume("notify")


def test_a_misspelt_operation_cannot_be_paused(world):
    with pytest.raises(OperatorError, match="Did you mean notify"):
        world.engine().pause("notfy")
