"""Which moves a policy allows for an operation, and why each of the others cannot happen.

The answer comes from running the machine, and is about a new request: an operator can still settle
actions that an earlier policy stored. `explore`, transition coverage and the diagrams all use it.
"""

from collections.abc import Mapping

import attrs

from actlatch.explore.dead_rules import denies_all, never_held, never_ready
from actlatch.lifecycle import guards
from actlatch.lifecycle.machine import fire
from actlatch.lifecycle.table import ACTION_GUARDS, GUARDS, HAS_PAYLOAD, TABLE, Row
from actlatch.model.states import Mode, State, Verdict
from actlatch.policy.operation import Operation

# One edge: its source, trigger and destination.
Move = tuple[State, str, State]

# Every edge in the table's order, with its row.
ROWS: dict[Move, Row] = {
    (source, row.trigger, row.dest): row for row in TABLE for source in row.sources
}


@attrs.frozen
class Cause:
    """Why a move cannot happen: in a few words for a diagram's edge, and as a clause."""

    label: str
    clause: str


_NO_APPROVAL = Cause("needs no approval", "the operation needs no approval")
_REPEATABLE = Cause("repeatable", "a repeatable call that is in doubt is abandoned")


@attrs.frozen
class Reach:
    """Each edge of the table is either in `moves`, or in `why_not` with a sentence.

    `barred` has a label for each impossible move whose source is reached, except those that the
    operation does not opt into.
    """

    states: frozenset[State]
    moves: frozenset[Move]
    why_not: dict[Move, str]
    barred: dict[Move, str]


def has_move(operation: Operation, row: Row) -> bool:
    """False for a row that the operation would have to opt into, and does not."""
    value = row.opt_in is None or getattr(operation, row.opt_in)
    return value is not None and value is not False


def reach(operation: Operation | None, mode: Mode, operations: Mapping[str, Operation]) -> Reach:
    """A guard counts as passed unless the policy alone makes it fail. None is an unlisted name.

    `operations` are the policy's, and say which required steps can be sent.
    """
    failing = _always_failing(operation, mode, operations)
    names = (*GUARDS, *ACTION_GUARDS)
    best = {g: Verdict.FAILED if g in failing else Verdict.PASSED for g in names}
    cases, no_hold = [best], _why_no_hold(operation)
    if no_hold is None:
        cases.append(best | {"approved": Verdict.FAILED})
    rows = [row for row in TABLE if operation is None or has_move(operation, row)]
    states, moves, barred = [State.REQUESTED], set(), {}
    for state in states:
        for row in (row for row in rows if state in row.sources):
            move = (state, row.trigger, row.dest)
            if row.dest is State.UNKNOWN and operation is not None and operation.repeatable:
                barred[move] = _REPEATABLE
            elif any(fire(state, row.trigger, case, mode, row.word) is row.dest for case in cases):
                moves.add(move)
                if row.dest not in states:
                    states.append(row.dest)
            else:
                barred[move] = _cause(row, mode, failing) or no_hold or _NO_APPROVAL
    why_not = {
        move: _sentence(move, barred, row in rows)
        for move, row in ROWS.items()
        if move not in moves
    }
    labels = {move: cause.label for move, cause in barred.items()}
    return Reach(frozenset(states), frozenset(moves), why_not, labels)


def _why_no_hold(operation: Operation | None) -> Cause | None:
    if operation is None or operation.approval is None:
        return _NO_APPROVAL
    clause = never_held(operation)
    return None if clause is None else Cause("none is over the threshold", clause)


def _always_failing(
    operation: Operation | None, mode: Mode, operations: Mapping[str, Operation]
) -> dict[str, Cause]:
    failing = {"mode_permits": _in_mode(mode)} if guards.mode_permits(mode) else {}
    if operation is None or operation.kind == "read":
        clause = "the policy lists no action of this name"
        return failing | {"operation_allowed": Cause("no action is listed", clause)}
    if why := denies_all(operation):
        # Each move that one of the request's guards bars is barred by all of them.
        failing["target_allowed"] = Cause(why.partition(", since")[0], why)
    if why := never_ready(operation, operations):
        clause = f"{why}. Only a step that another policy sent could let a request through"
        failing["steps_done"] = Cause("this policy never sends a required step", clause)
    if _why_no_hold(operation) and operation.keep_payload is None:
        clause = "no request is approved, and the operation does not set keep_payload"
        if operation.approval is None:
            clause = "the operation has neither approval nor keep_payload"
        failing[HAS_PAYLOAD] = Cause(_NO_APPROVAL.label, clause)
    return failing


def _in_mode(mode: Mode) -> Cause:
    return Cause(f"the mode is {mode}", f"the mode is {mode}")


def _cause(row: Row, mode: Mode, failing: dict[str, Cause]) -> Cause | None:
    if mode not in row.modes:
        return _in_mode(mode)
    return next((failing[g] for g in row.guards if g in failing), None)


def _sentence(move: Move, barred: dict[Move, Cause], opted_in: bool) -> str:
    source = move[0]
    if not opted_in and ROWS[move].opt_in == "repeatable":
        return "The operation is not repeatable."
    if not opted_in:
        return f"The operation does not set {ROWS[move].opt_in}."
    if move in barred:
        clause = barred[move].clause
        return f"{clause[0].upper()}{clause[1:]}."
    if source is State.UNKNOWN and _REPEATABLE in barred.values():
        return f"No request becomes {source}, since {_REPEATABLE.clause}."
    # Every other state that is out of reach lies behind a hold or a claim.
    hold = (State.REQUESTED, "hold", State.HELD)
    way_in = hold if source is State.HELD else (State.REQUESTED, "claim", State.CLAIMED)
    cause = barred.get(way_in)
    return f"No request becomes {source}" + (f", since {cause.clause}." if cause else ".")
