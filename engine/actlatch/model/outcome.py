"""What a run tells its caller."""

from collections.abc import Mapping
from datetime import datetime
from typing import Generic, NoReturn, TypeVar, cast

import attrs

from actlatch.model.errors import ActlatchError
from actlatch.model.for_model import in_words
from actlatch.model.states import State

R_co = TypeVar("R_co", covariant=True)


@attrs.frozen(kw_only=True)
class Outcome(Generic[R_co]):
    """How one run ended. It has no truth value: compare `state`, or call `unwrap()`.

    `state` is this run's answer and `stored_state` what the store holds for the id, if anything.
    `invocations` counts entries into `submit` or `read` during this run. `guards` maps each guard
    to `passed`, `failed` or `skipped`. `code` is the adapter's own, such as `http_429`.
    """

    id: str
    mode: str
    state: State
    stored_state: State | None = None
    reason: str | None = None
    code: str | None = None
    message: str
    result: R_co | None = attrs.field(default=None, repr=False, hash=False)
    replayed: bool = False
    invocations: int = 0
    retry_at: datetime | None = None
    run_id: str
    guards: Mapping[str, str] = attrs.field(repr=False, hash=False)

    def unwrap(self) -> R_co:
        """The result if the state is `confirmed`. Any other state raises `OutcomeError`."""
        if self.state is not State.CONFIRMED:
            raise OutcomeError(self)
        return cast(R_co, self.result)

    def for_model(self) -> str:
        """Plain words for a language model: whether it happened, and what to do. No result."""
        return in_words(self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "An Outcome is neither true nor false, since it may be unknown. "
            "Compare outcome.state, or call outcome.unwrap()."
        )


class OutcomeError(ActlatchError):
    """A result was asked for, and the run did not confirm one. `outcome` says what happened."""

    def __init__(self, outcome: Outcome[object]) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return self.outcome.message
