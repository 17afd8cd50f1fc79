"""What a run tells its caller."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Generic, NoReturn, TypeVar, cast

import attrs

from actlatch.model.errors import ActlatchError
from actlatch.model.for_model import in_words, without_commands
from actlatch.model.results import result_json
from actlatch.model.states import State

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class _InMemory:
    """Holds `exception` outside the attrs fields.

    That keeps it out of every `repr`, comparison, pickle and `attrs.asdict`.
    """

    __slots__ = ("_exception",)

    @property
    def exception(self) -> BaseException | None:
        """What the adapter raised in this run, if anything. Its text may hold a secret."""
        return getattr(self, "_exception", None)


@attrs.frozen(kw_only=True)
class Outcome(_InMemory, Generic[R_co]):
    """How one run ended. It has no truth value: compare `state`, or call `unwrap()`.

    `state` is this run's answer and `stored_state` what the store holds for the id, if anything.
    `invocations` counts entries into `submit` or `read` during this run. `guards` maps each guard
    to `passed`, `failed` or `skipped`. `code` is the adapter's own, such as `http_429`.

    `result_kept` is true if `result` is what the call returned, so a `None` there is a real one.
    `kept_until` is set while `keep_payload` has the payload, and `reconcile` may send it.
    `note` is what the operator wrote who rejected the action.
    """

    id: str
    mode: str
    state: State
    stored_state: State | None = None
    reason: str | None = None
    code: str | None = None
    # A framework shows a model the `repr` of what a tool returns.
    message: str = attrs.field(repr=lambda text: repr(without_commands(text)))
    note: str | None = attrs.field(default=None, repr=False)
    result: R_co | None = attrs.field(default=None, repr=False, hash=False)
    result_kept: bool = False
    kept_until: datetime | None = None
    replayed: bool = False
    invocations: int = 0
    retry_at: datetime | None = None
    run_id: str
    guards: Mapping[str, str] = attrs.field(repr=False, hash=False)

    def unwrap(self) -> R_co:
        """The result if the state is `confirmed`. Any other state raises `OutcomeError`."""
        if self.state is not State.CONFIRMED:
            raise OutcomeError(self) from self.exception
        return cast(R_co, self.result)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON data, with times in ISO form. A result that is not JSON is None."""
        fields = attrs.asdict(self, recurse=False)
        if result_json(self.result) is None:
            fields |= {"result": None, "result_kept": False}
        data: dict[str, Any] = json.loads(result_json(fields) or "")
        return data

    def for_model(self) -> str:
        """Plain words for a language model: whether it happened, and what to do. No result."""
        return in_words(self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "An Outcome is neither true nor false, since it may be unknown. "
            "Compare outcome.state, or call outcome.unwrap()."
        )


def revised(outcome: Outcome[R], exception: BaseException | None, **changes: Any) -> Outcome[R]:
    """Set the outcome's exception. If other fields change too, a copy is returned."""
    made = attrs.evolve(outcome, **changes) if changes else outcome
    object.__setattr__(made, "_exception", exception)
    return made


class OutcomeError(ActlatchError):
    """A result was asked for, and the run did not confirm one. `outcome` says what happened.

    A framework may show its text to a model, so the operator's command is in a note instead.
    """

    def __init__(self, outcome: Outcome[object]) -> None:
        super().__init__(outcome)
        self.outcome = outcome
        if advice := outcome.message.removeprefix(str(self)).strip():
            self.add_note(advice)

    def __str__(self) -> str:
        return without_commands(self.outcome.message)
