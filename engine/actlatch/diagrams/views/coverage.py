"""Which of the moves and verdicts that a policy allows a test suite reached."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from actlatch.diagrams import labels
from actlatch.diagrams.graph import Edge, Fact, Graph, Head, Judged, Node, Stress, Table
from actlatch.diagrams.views.lifecycle import lifecycle_graph, word_lines
from actlatch.explore.reach import Move
from actlatch.lifecycle.table import Row
from actlatch.model.states import State

_MOST_NAMES = 3
_KEY = ((Stress.REACHED, "reached"), (Stress.MISSED, "missed"), (Stress.SHUT, "impossible"))


class Covered(NamedTuple):
    """One operation, or with None, the program's own guards.

    A goal is a move's source, trigger and state, or a guard and its verdict. `missed` says of each
    goal that no test reached which test would.
    """

    policy: str
    mode: str
    operation: str | None
    goals: tuple[tuple[str, ...], ...]
    missed: Mapping[tuple[str, ...], str]

    @property
    def subject(self) -> str:
        return self.operation or "own guards"


def is_move(goal: tuple[str, ...]) -> bool:
    return len(goal) == 3


def goal_name(goal: tuple[str, ...]) -> str:
    return f"{goal[1]} ({goal[0]} to {goal[2]})" if is_move(goal) else " ".join(goal)


def percent(results: Sequence[Covered]) -> float:
    reached, total = _counts(results)
    return 100 * reached / total if total else 0.0


def score(results: Sequence[Covered]) -> str:
    """Rounded down, so that 100% means that nothing was missed."""
    reached, total = _counts(results)
    return f"{reached} of {total} ({math.floor(percent(results))}%)"


def _counts(results: Sequence[Covered]) -> tuple[int, int]:
    total = sum(len(result.goals) for result in results)
    return total - sum(len(result.missed) for result in results), total


def coverage_graph(results: Sequence[Covered]) -> Graph:
    policies = list(dict.fromkeys(f"{r.policy}, as in {r.mode} mode" for r in results))
    allowed = {goal for result in results for goal in result.goals if is_move(goal)}
    states = {state for source, _, dest in allowed for state in (source, dest)}

    def node(state: State, node: Node) -> Node:
        if state in states:
            return node
        return attrs.evolve(node, caption="never reached", stress=Stress.SHUT)

    def edge(move: Move, row: Row, edge: Edge) -> Edge:
        able = [result for result in results if move in result.goals]
        missing = [result for result in able if move in result.missed]
        stress = Stress.MISSED if missing else Stress.REACHED if able else Stress.SHUT
        details = word_lines(row)
        if missing:
            few = len(missing) <= _MOST_NAMES
            who = [r.subject for r in missing] if few else [f"{len(missing)} of {len(able)}"]
            details += labels.edge_lines(["missed:", *who])
        tooltip = f"To reach it, {missing[0].missed[move]}" if missing else edge.tooltip
        return attrs.evolve(edge, details=tuple(details), stress=stress, tooltip=tooltip)

    graph = lifecycle_graph(node, edge, [], allowed)
    rows = tuple(_row(result, len(policies) > 1) for result in results)
    return attrs.evolve(
        graph,
        name="coverage",
        title=f"Transition coverage: {score(results)}",
        facts=tuple(Fact("policy", policy) for policy in policies[:20]),
        table=Table(("operation", "moves", "guard verdicts", "verdicts missed"), rows),
        legend=attrs.evolve(graph.legend, edges=(), terms=(), stresses=_KEY),
        data={"percent": percent(results), "operations": [*map(_data, results)]},
    )


def _row(result: Covered, with_policy: bool) -> tuple[tuple[str, ...], ...]:
    def share(moves: bool) -> tuple[str, ...]:
        goals = [goal for goal in result.goals if is_move(goal) is moves]
        reached = sum(goal not in result.missed for goal in goals)
        stress = Stress.REACHED if reached == len(goals) else Stress.MISSED
        return (Judged(f"{reached} of {len(goals)}", stress),) if goals else ()

    missed = tuple(goal_name(goal) for goal in result.missed if not is_move(goal))
    if len(result.missed) == len(result.goals):
        missed = ("all: no test runs it",)
    return (Head(result.subject), *[result.policy] * with_policy), share(True), share(False), missed


def _data(result: Covered) -> dict[str, object]:
    goals = [
        dict(zip(_keys(goal), goal, strict=True))
        | {"reached": goal not in result.missed, "test": result.missed.get(goal)}
        for goal in result.goals
    ]
    return {
        "policy": result.policy,
        "mode": result.mode,
        "operation": result.operation,
        "goals": goals,
    }


def _keys(goal: tuple[str, ...]) -> tuple[str, ...]:
    return ("source", "trigger", "state") if is_move(goal) else ("guard", "verdict")
