"""What `actlatch explore` runs, as one test for each path and each row of the decision table."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from actlatch.engine import Engine
from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.model.text import printable
from actlatch.policy.policy import Policy


class _Check:
    """pytest takes a parameter's `__name__` as its id."""

    def __init__(self, name: str, faults: Callable[[], list[str]]) -> None:
        self.__name__, self._faults = printable(name.replace("`", "")), faults

    def __call__(self) -> None:
        __tracebackhide__ = True
        if faults := self._faults():
            raise AssertionError(f"{self.__name__}: {'; '.join(faults)}")

    def __repr__(self) -> str:
        return self.__name__


def policy_paths(
    source: Policy | Engine | str | os.PathLike[str] = "actlatch.toml",
    *,
    operations: Sequence[str] = (),
    samples: Sequence[Request] = (),
) -> list[Callable[[], None]]:
    """Checks to give to `pytest.mark.parametrize`. Calling one runs its path, and may fail.

    `source` is a policy, its file, or an engine whose guards are to be included. Each operation
    also has a check that every transition which the policy allows was taken.
    """
    from actlatch.explore.decisions.sheet import unexpected
    from actlatch.explore.exploration import explore
    from actlatch.explore.sandbox import Sandbox
    from actlatch.explore.scenario import Step

    if not isinstance(source, Policy | Engine):
        source = Policy.load(source)
    names = [operations] if isinstance(operations, str) else operations
    exploration, sandbox = explore(source, names, list(samples)), Sandbox(source)

    def run(steps: Sequence[Step], expected: State | None = None) -> list[str]:
        result = sandbox.run(steps)[-1]
        return [*sandbox.promises.broken, *unexpected(result, expected)]

    checks: list[Callable[[], None]] = []
    for each in exploration.operations:
        checks.append(_Check(f"{each.name}: every allowed transition is taken", each.gaps.copy))
        checks += (
            _Check(
                f"{each.name}: {row.rule}: {row.case}: {row.words}",
                partial(run, row.steps, row.expected),
            )
            for row in each.decisions
            if row.steps
        )
        checks += (
            _Check(f"{each.name}: {', '.join(path.events)}", partial(run, path.steps))
            for path in each.paths
        )
    return checks
