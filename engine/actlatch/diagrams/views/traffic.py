"""How often each move was made in a store."""

import attrs

from actlatch.admin.admin import Admin
from actlatch.diagrams import labels
from actlatch.diagrams.graph import Edge, Fact, Graph, Node, Stress
from actlatch.diagrams.views.lifecycle import lifecycle_graph, word_lines
from actlatch.explore.reach import Move
from actlatch.lifecycle.table import Row
from actlatch.model.request import check_name
from actlatch.model.states import State

_TERMS = (
    (
        "on a move",
        "how often it was made. An action that runs again counts again; a replay does not.",
    ),
    ("in a state", "the actions that are there now, or the runs that ended there"),
)


def traffic_graph(admin: Admin, operation: str | None = None) -> Graph:
    if operation is not None:
        check_name("operation", operation)
    counts, pruned = admin.traffic(operation)
    if not (counts.standing or counts.unstored):
        # A misspelt name would look like a quiet operation.
        labels.chosen(operation, admin.policy)

    def node(state: State, node: Node) -> Node:
        if state in counts.unstored:
            return attrs.evolve(node, caption=_many(counts.unstored[state], "run"))
        if state in counts.standing:
            return attrs.evolve(node, caption=f"{counts.standing[state]:,} now")
        return node

    def edge(move: Move, row: Row, edge: Edge) -> Edge:
        n = counts.moves.get(move) or counts.unstored.get(row.dest, 0)
        details = (*word_lines(row), *([_many(n, "time")] if n else []))
        return attrs.evolve(edge, details=details, stress=Stress.NONE if n else Stress.FAINT)

    listed = [each for name, each in admin.policy.operations.items() if operation in (None, name)]
    graph = lifecycle_graph(node, edge, listed, counts.moves)
    subject = "Traffic" if operation is None else f"Traffic of {operation}"
    now = ", ".join(f"{counts.standing[s]:,} {s}" for s in State if s in counts.standing)
    facts = [Fact("now", now)] if now else []
    if pruned:
        gone = f"The history of {_many(pruned, 'action')} was pruned"
        facts.append(
            Fact(
                "pruned", f"{gone}. The states count all actions, but the moves only what is left."
            )
        )
    # Pruned denials and previews leave no trace, so no move is ever said to be never made.
    key = ((Stress.FAINT, "none on record"),)
    return attrs.evolve(
        graph,
        name="traffic",
        title=f"{subject}: {_many(sum(counts.standing.values()), f'{admin.setting.space} action')}",
        facts=tuple(facts),
        legend=attrs.evolve(graph.legend, terms=_TERMS, stresses=key),
    )


def _many(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
