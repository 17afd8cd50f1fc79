"""The table as a graph. Only the looks of the states are chosen here: each edge is a row."""

from collections.abc import Callable, Collection, Iterable
from itertools import pairwise

from actlatch.diagrams.graph import Edge, EdgeKind, Graph, Legend, Node, NodeKind
from actlatch.explore.reach import Move, has_move
from actlatch.lifecycle.table import (
    ACTION_GUARDS,
    ALL_BUT_APPROVAL,
    RESEND_GUARDS,
    TABLE,
    TARGET_GUARDS,
    Row,
)
from actlatch.model.states import Mode, State
from actlatch.policy.operation import Operation

MAIN_PATH = (State.REQUESTED, State.CLAIMED, State.RECHECKED, State.SUBMITTED, State.CONFIRMED)

# The kind, level and caption of each state. In this order, dot finds a layout with no crossing.
STATES = {
    State.CLAIMED: (NodeKind.PASSING, 1, "one worker has it"),
    State.RELEASED: (NodeKind.RESTING, 6, "known not sent"),
    State.RECHECKED: (NodeKind.PASSING, 2, "target seen again"),
    State.HELD: (NodeKind.RESTING, 4, "awaits approval"),
    State.CONFIRMED: (NodeKind.ENDING, 5, "accepted"),
    State.REQUESTED: (NodeKind.PASSING, 0, "a run starts here"),
    State.SUBMITTED: (NodeKind.PASSING, 3, "on disk, then sent"),
    State.UNKNOWN: (NodeKind.DOUBT, 4, "maybe sent"),
    State.PREVIEWED: (NodeKind.ENDING, 1, "not sent"),
    State.FAILED: (NodeKind.RESTING, 5, "refused or rejected"),
    State.DENIED: (NodeKind.ENDING, 1, "not sent"),
}

# Names for the lists of guards that are too long for an edge. They overlap, and the first that fits
# an edge is used.
GUARD_GROUPS = {
    "request guards": tuple(name for name in ALL_BUT_APPROVAL if name not in TARGET_GUARDS),
    "resend guards": RESEND_GUARDS,
    "target guards": TARGET_GUARDS,
}

_LEGEND = Legend(
    nodes=(
        (NodeKind.PASSING, "in progress"),
        (NodeKind.RESTING, "at rest"),
        (NodeKind.ENDING, "ending"),
        (NodeKind.DOUBT, "in doubt"),
    ),
    edges=(
        (EdgeKind.MAIN, "main path"),
        (EdgeKind.PLAIN, "other move"),
        (EdgeKind.DOUBT, "into doubt"),
        (EdgeKind.OPERATOR, "operator's move"),
    ),
    terms=(
        ("[ ... ]", "what must hold for the move"),
        *((name, ", ".join(guards)) for name, guards in GUARD_GROUPS.items()),
        *ACTION_GUARDS.items(),
    ),
)


def lifecycle_graph(
    node: Callable[[State, Node], Node] = lambda _state, node: node,
    edge: Callable[[Move, Row, Edge], Edge] = lambda _move, _row, edge: edge,
    operations: Iterable[Operation] | None = None,
    made: Collection[tuple[str, ...]] = (),
) -> Graph:
    """Every diagram is this graph. `node` and `edge` reword its parts, and can add or drop none.

    With `operations`, a move that none of them opts into is left out, unless it is among `made`.
    """
    listed = None if operations is None else list(operations)

    def is_drawn(move: Move, row: Row) -> bool:
        if row.opt_in is None or listed is None or move in made:
            return True
        return any(has_move(operation, row) for operation in listed)

    return Graph(
        name="lifecycle",
        nodes=tuple(
            node(state, Node(name=state.value, caption=caption, kind=kind, level=level))
            for state, (kind, level, caption) in STATES.items()
        ),
        edges=tuple(
            edge(move, row, _edge(row, source))
            for row in TABLE
            for source in row.sources
            if is_drawn(move := (source, row.trigger, row.dest), row)
        ),
        legend=_LEGEND,
    )


def word_lines(row: Row) -> list[str]:
    """What tells moves of one name apart."""
    if State.RELEASED in row.sources and row.dest is State.CONFIRMED:
        return ["if a confirmation", "comes late"]
    return [f"as {row.word}"] if row.word else []


def guard_terms(row: Row) -> list[str]:
    """The row's guards, with the name of a group in place of all its members."""
    terms = list(row.guards)
    for name, members in GUARD_GROUPS.items():
        if set(members) <= set(terms):
            terms[terms.index(members[0])] = name
            terms = [term for term in terms if term not in members]
    if row.any_of:
        terms.append(" or ".join(row.any_of))
    return [*terms, *(f"not {guard}" for guard in row.unless)]


def _edge(row: Row, source: State) -> Edge:
    terms = [term.replace(" or ", "\nor ") for term in guard_terms(row)]
    if row.modes != tuple(Mode):
        terms.insert(0, " or ".join(row.modes))
    details = word_lines(row)
    if terms:
        details += ("[" + ",\n".join(terms) + "]").splitlines()
    return Edge(
        source=source.value,
        dest=row.dest.value,
        trigger=row.trigger,
        title=row.trigger,
        details=tuple(details),
        tooltip=row.when,
        kind=_kind(row, source),
    )


def _kind(row: Row, source: State) -> EdgeKind:
    if row.by == "operator":
        return EdgeKind.OPERATOR
    if STATES[row.dest][0] is NodeKind.DOUBT:
        return EdgeKind.DOUBT
    return EdgeKind.MAIN if (source, row.dest) in pairwise(MAIN_PATH) else EdgeKind.PLAIN
