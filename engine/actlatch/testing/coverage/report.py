"""Transition coverage in words, for the terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from actlatch.diagrams.views.coverage import Covered, goal_name, score
from actlatch.model.text import printable

_UNSEEN = "Engines in child processes are not seen."


def lines(results: Sequence[Covered]) -> Iterator[str]:
    if not results:
        yield f"No test made an engine with an operation, so nothing is covered. {_UNSEEN}"
        return
    for (policy, mode), group in groupby(results, lambda result: (result.policy, result.mode)):
        operations = list(group)
        yield printable(f"{policy}, as in {mode} mode: {score(operations)}")
        for result in operations:
            yield from map(printable, _operation(result))
    yield f"Total: {score(results)}. {_UNSEEN}"


def _operation(result: Covered) -> Iterator[str]:
    heading = f"  {result.subject}: {score([result])}"
    if len(result.missed) == len(result.goals) and result.operation is not None:
        yield f"{heading}. No test runs it: start with one request that it allows"
        return
    yield heading
    for goal, test in result.missed.items():
        yield f"    missed {goal_name(goal)}: {test}"
