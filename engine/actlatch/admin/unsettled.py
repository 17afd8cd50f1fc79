"""What a pass of `reconcile` leaves unsettled, and why this process could not settle it."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum, auto
from functools import partial

import attrs

from actlatch.drivers.runner import Runner
from actlatch.model.states import IN_FLIGHT, Mode, State
from actlatch.run import messages
from actlatch.store import actions, pauses
from actlatch.store.rows import StoredAction

_PAGE = 1000


class Why(StrEnum):
    IN_FLIGHT = auto()
    NEEDS_APPROVAL = auto()
    PAUSED = auto()
    MODE = auto()
    NOT_IN_POLICY = auto()
    NEEDS_SEND = auto()
    NOT_THROUGH = auto()
    NO_PROOF = auto()
    NO_VERIFY = auto()
    NEEDS_ENGINE = auto()
    NEEDS_CALLER = auto()


@attrs.frozen(order=True)
class Unsettled:
    """`count` actions of one operation are in `state` for the same cause."""

    operation: str
    state: State
    why: Why
    count: int


def each_unknown(runner: Runner) -> Iterator[StoredAction]:
    page = partial(actions.page, space=runner.setting.space, size=_PAGE, state=State.UNKNOWN)
    after = 0
    while unknowns := runner.store.read(partial(page, after=after)):
        yield from unknowns
        after = unknowns[-1].seq or 0


def find_unsettled(runner: Runner, send: bool) -> list[Unsettled]:
    """A released action with no stored payload is left out: only its caller can run it again."""
    space = runner.setting.space
    in_force, others = runner.store.read(
        lambda tx: (
            pauses.in_force(tx),
            (
                *actions.unconfirmed(tx, space, *IN_FLIGHT),
                *actions.with_payload(tx, space),
                *actions.with_kept_payload(tx, space),
            ),
        )
    )
    paused = {pause.operation for pause in in_force}
    sendable = {job.request.id for job in runner.waiting_jobs()}

    def why(action: StoredAction) -> Why:
        if action.state in IN_FLIGHT:
            return Why.IN_FLIGHT
        if action.state is State.HELD:
            return Why.NEEDS_APPROVAL
        if None in paused or action.operation in paused:
            return Why.PAUSED
        if action.id in sendable:
            return Why.NOT_THROUGH if send else Why.NEEDS_SEND
        return _what_is_missing(runner, action)

    known = {action.id: action for action in others if action.state is not State.UNKNOWN}
    counts = Counter((each.operation, each.state, why(each)) for each in known.values())
    counts.update((each.operation, each.state, why(each)) for each in each_unknown(runner))
    return sorted(Unsettled(*kind, count) for kind, count in counts.items())


def _what_is_missing(runner: Runner, action: StoredAction) -> Why:
    if runner.setting.mode not in (Mode.LIVE, Mode.MOCK):
        return Why.MODE
    binding, is_unknown = runner.verifier(action), action.state is State.UNKNOWN
    if binding.operation is None:
        return Why.NOT_IN_POLICY
    if is_unknown and binding.verify is not None:
        return Why.NO_PROOF
    if action.caller is None:
        has_code = binding.adapter_name is not None
    else:
        has_code = action.caller in (messages.AGENT, binding.caller)
    if not has_code:
        return Why.NEEDS_ENGINE
    return Why.NO_VERIFY if is_unknown else Why.NEEDS_CALLER
