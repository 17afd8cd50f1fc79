"""What a model is told of an outcome."""

from itertools import product

from actlatch import Outcome, State
from actlatch.model.states import Reason


def words(state, reason=None, mode="live", **more):
    quoted = reason in ("invalid_input", "text_too_long", "requirement_unmet", "guard_denied")
    message = "amount is missing." if quoted else "To go on, run: actlatch resume"
    names = {"id": "a-1", "run_id": "r", "guards": {}, "message": message}
    return Outcome(state=state, reason=reason, mode=mode, **names, **more).for_model()


def test_only_a_real_confirmation_reads_as_done_and_nothing_offers_a_command():
    for state, reason, mode in product(State, [None, *Reason], ["live", "dry-run", "mock"]):
        text = words(state, reason, mode)
        assert text.startswith("DONE") == (state is State.CONFIRMED and mode != "mock")
        assert "actlatch" not in text


def test_a_replay_says_that_it_was_not_done_again():
    for mode in ("live", "mock"):
        assert "not done again" in words(State.CONFIRMED, mode=mode, replayed=True)


def test_an_unknown_says_not_to_retry_or_reword_even_behind_a_denial():
    for text in (
        words(State.UNKNOWN, "unknown_after_error"),
        words(State.DENIED, "id_conflict", stored_state=State.UNKNOWN),
        words(State.DENIED, "target_in_doubt"),
    ):
        assert "Do not retry it, reword it" in text


def test_bad_input_is_named_so_that_the_model_can_correct_it():
    assert "amount is missing" in words(State.DENIED, "invalid_input")


def test_an_unknown_that_was_given_up_does_not_read_as_not_done():
    assert words(State.FAILED, "resolved_failed").startswith("UNKNOWN: a person gave this up")
    assert "safe" not in words(State.RELEASED, "reopened")
