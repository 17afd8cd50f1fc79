"""The mock adapter, as users' tests drive it."""

import pytest

from actlatch import MockAdapter, Observation, Request, RequestError, State
from support import eventually, request

CLEAR = Observation(target="team-room")


@pytest.mark.parametrize(
    ("fault", "state", "reason", "effects"),
    [
        (None, State.CONFIRMED, None, 1),
        ("error", State.UNKNOWN, "unknown_after_error", 1),
        ("incomplete", State.UNKNOWN, "unknown_after_error", 1),
        ("refused", State.FAILED, "refused", 0),
        ("not_sent", State.RELEASED, "not_sent", 0),
        (TimeoutError(), State.UNKNOWN, "unknown_after_timeout", 0),
    ],
)
@pytest.mark.parametrize("mode", ["mock", "live"])
def test_each_scripted_fault_ends_as_a_real_one_would(world, fault, state, reason, effects, mode):
    mock = MockAdapter(faults=[fault])
    engine = world.engine(adapter=mock, mode=mode)
    outcome = engine.run(request())
    assert (outcome.state, outcome.reason, mock.sent) == (state, reason, [request()] * effects)
    assert [call.method for call in mock.calls] == ["observe", "observe", "submit"]
    assert engine.run(request("a-2")).state is State.CONFIRMED


def test_a_scripted_timeout_hangs_until_it_is_released(world):
    mock = MockAdapter(faults=["timeout"])
    engine = world.engine('targets = ["*"]\ntimeout = "300ms"', mock)
    assert engine.run(request()).reason == "unknown_after_timeout"
    mock.release()
    eventually(lambda: engine.show("a-1").reason == "confirmed_late")


@pytest.mark.parametrize(
    ("sight", "why"),
    [
        (Observation(target="other-room"), "target_mismatch"),
        (Observation(target="team-room", draft=True), "draft_present"),
    ],
)
def test_the_mock_checks_its_target_once_more_inside_submit(world, sight, why):
    mock = MockAdapter(observations=[CLEAR, CLEAR, sight, CLEAR])
    engine = world.engine(adapter=mock)
    outcome = engine.run(request())
    assert (outcome.state, outcome.code, mock.sent) == (State.RELEASED, why, [])
    engine.run(request())
    assert mock.sent == [request()]


def test_a_misspelt_fault_is_refused():
    with pytest.raises(ValueError, match="timeout"):
        MockAdapter(faults=["timeuot"])


def test_what_can_never_be_an_adapter_is_refused_at_once(world):
    def generator(_request, _attempt):
        yield

    for adapter, complaint in [
        (MockAdapter, "is a class"),
        (object(), "needs a method submit"),
        (world.poster(submit=generator), "is a generator"),
        (world.poster(submit=lambda request: None), r"must take \(request, attempt\)"),
    ]:
        with pytest.raises(TypeError, match=complaint):
            world.engine(adapter=adapter)


def test_what_is_not_json_data_is_refused_without_quoting_it():
    circular = []
    circular.append(circular)
    for id, payload, complaint in [
        (17, {}, "id must be text, not int"),
        ("a", ["secret"], "must be a mapping, not list"),
        ("a", {"file": b"secret"}, "payload.file holds a value of type bytes"),
        ("a", {"map": {1: "secret"}}, "payload.map has a key of type int"),
        ("a", {"loop": circular}, "nested more than 64 levels"),
    ]:
        with pytest.raises(RequestError, match=complaint) as raised:
            Request(id, "notify", "room", payload)
        assert "secret" not in str(raised.value)
