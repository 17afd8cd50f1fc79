"""Which moves a new request can make under a policy, found by running the machine."""

from decimal import Decimal

import attrs

from actlatch.diagrams.views.lifecycle import Move, has_move
from actlatch.lifecycle import guards
from actlatch.lifecycle.machine import fire
from actlatch.lifecycle.table import ACTION_GUARDS, GUARDS, HAS_PAYLOAD, TABLE, Row
from actlatch.model.states import Mode, State, Verdict
from actlatch.policy.operation import Operation


@attrs.frozen
class Reach:
    """`barred` has each move that is impossible although its source is reached, and why.

    A move that the operation does not opt into is neither in `moves` nor in `barred`.
    """

    states: frozenset[State]
    moves: frozenset[Move]
    barred: dict[Move, str]


def reach(operation: Operation | None, mode: Mode) -> Reach:
    """A guard counts as passed unless the policy alone makes it fail. None is an unlisted name."""
    failing = _always_failing(operation, mode)
    names = (*GUARDS, *ACTION_GUARDS)
    best = {g: Verdict.FAILED if g in failing else Verdict.PASSED for g in names}
    cases = [best]
    if operation is not None and operation.approval is not None:
        cases.append(best | {"approved": Verdict.FAILED})
    rows = [row for row in TABLE if operation is None or has_move(operation, row)]
    states, moves, barred = [State.REQUESTED], set(), {}
    for state in states:
        for row in (row for row in rows if state in row.sources):
            move = (state, row.trigger, row.dest)
            if any(fire(state, row.trigger, case, mode, row.word) is row.dest for case in cases):
                moves.add(move)
                if row.dest not in states:
                    states.append(row.dest)
            else:
                barred[move] = _why_not(row, mode, failing)
    return Reach(frozenset(states), frozenset(moves), barred)


def _always_failing(operation: Operation | None, mode: Mode) -> dict[str, str]:
    failing = {"mode_permits": f"the mode is {mode}"} if guards.mode_permits(mode) else {}
    if operation is None or operation.kind == "read":
        return failing | {"operation_allowed": "no action is listed"}
    if all(_is_denied(glob, operation) for glob in operation.targets):
        failing["target_allowed"] = "no target is allowed"
    if operation.approval is None and operation.keep_payload is None:
        failing[HAS_PAYLOAD] = "needs no approval"
    for limit in operation.limits:
        if guards.within_limit(limit, Decimal(1 if limit.sum is None else 0), Decimal(0), ()):
            failing["within_limits"] = f"the limit is {limit}"
    return failing


def _is_denied(glob: str, operation: Operation) -> bool:
    """True only where it is certain, since a move drawn as impossible is a promise."""
    if set(glob).isdisjoint("*?["):
        return operation.denies(glob)
    return glob in operation.deny_targets or "*" in operation.deny_targets


def _why_not(row: Row, mode: Mode, failing: dict[str, str]) -> str:
    if mode not in row.modes:
        return f"the mode is {mode}"
    return next((failing[g] for g in row.guards if g in failing), "needs no approval")
