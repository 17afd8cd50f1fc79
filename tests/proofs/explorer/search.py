"""Visiting the states: all of them, nearest first, or along seeded walks. And replaying a trace."""

import gc
import random
import time
from collections import deque
from typing import NamedTuple

from actlatch.lifecycle.table import TABLE

from . import calm
from .doubt import DoubtModel
from .promises import Violation
from .scenarios import Budget, Scenario
from .world import FAULT, FREE, Model, describe

_NOTHING = frozenset()
_LONGEST_WALK = 80
_UNLIMITED = Budget(1, 1, 1, 1)


class Report(NamedTuple):
    """`engine_steps` counts those of `steps` that the engine took, and that were not remembered."""

    scenario: Scenario
    states: int
    steps: int
    engine_steps: int
    edges: set
    cpu_s: float

    def __str__(self):
        how = f"{self.scenario.walks:,} walks" if self.scenario.walks else "whole"
        budget = ", ".join(f"{k} {v}" for k, v in self.scenario.budget._asdict().items())
        return (
            f"{self.states:,} states ({how}; {budget}), {self.steps:,} steps, "
            f"{self.engine_steps:,} in the engine, {self.cpu_s:.1f}s"
        )


def coverage(edges):
    """Each row of the table from each of its sources, and whether it was reached."""
    return [
        (f"{row.trigger}: {source} -> {row.dest}", (source, row.trigger, row.dest) in edges)
        for row in TABLE
        for source in row.sources
    ]


def model_of(scenario, merge=True):
    return (DoubtModel if scenario.destination else Model)(scenario, merge)


def explore(scenario, seed=0):
    """Raises the first `Violation`, with its trace."""
    began, search = time.process_time(), _Search(model_of(scenario))
    # Nearly all that a search makes stays in use, so looking for garbage only costs time.
    gc.disable()
    try:
        states = search.walk(random.Random(seed)) if scenario.walks else search.whole()
    finally:
        gc.enable()
    model, cpu_s = search.model, time.process_time() - began
    return Report(scenario, states, search.steps, model.engine_steps, model.edges, cpu_s)


def spend(budget, cost):
    return budget if cost is FREE else Budget(*(n - (i == cost) for i, n in enumerate(budget)))


class _Search:
    """A path is None, or a tuple of the path before it, a world, and the step taken from that."""

    def __init__(self, model):
        self.model, self.steps, self._settled = model, 0, set()

    def whole(self):
        model, budget = self.model, self.model.scenario.budget
        seen, queue = {model.start: [budget]}, deque([(model.start, budget, None)])
        while queue:
            world, budget, path = queue.popleft()
            for cost, method, arguments in model.needed_choices(world, budget):
                step, left = (path, world, method, arguments), spend(budget, cost)
                after = self._take(step, left.faults)
                budgets = seen.get(after)
                if budgets is None:
                    seen[after] = [left]
                    self._check(after, step)
                # With less to spend than on an earlier visit, nothing new can follow.
                elif left in budgets or any(all(map(int.__ge__, b, left)) for b in budgets):
                    continue
                else:
                    budgets.append(left)
                queue.append((after, left, step))
        return len(seen)

    def walk(self, chance):
        model, seen = self.model, set()
        for _ in range(model.scenario.walks):
            world, budget, path = model.start, model.scenario.budget, None
            for _ in range(_LONGEST_WALK):
                if not (choices := list(model.choices(world, budget))):
                    break
                cost, method, arguments = pick(chance, choices)
                path, budget = (path, world, method, arguments), spend(budget, cost)
                world = self._take(path, budget.faults)
                if world not in seen:
                    seen.add(world)
                    self._check(world, path)
                if not any(worker.events for worker in world.workers):
                    break
        return len(seen)

    def _take(self, step, may_lose_power):
        self.steps += 1
        _, world, method, arguments = step
        try:
            world = method(world, *arguments)
        except Violation as violation:
            raise _traced(violation, step) from violation.__cause__
        return world._replace(unsynced=_NOTHING) if world.unsynced and not may_lose_power else world

    def _check(self, world, path):
        """Check the state, and each that a calm phase passes through from there."""
        world, passed = world._replace(unsynced=_NOTHING), set()
        try:
            while world not in self._settled:
                if world in passed:
                    raise Violation("unsettled", "the calm phase goes round in a circle")
                passed.add(world)
                self.model.check(world)
                for method, arguments in calm.choices(self.model, world):
                    step = path, world, method, arguments
                    if (after := self._take(step, False)) != world:
                        world, path = after, step
                        break
                else:
                    calm.check_settled(self.model, world)
                    break
        except Violation as violation:
            if not violation.trace:
                _traced(violation, path)
            raise
        self._settled |= passed


def pick(chance, choices):
    """Faults and pauses end runs, so picked evenly they would end each walk near its start."""
    faults = sum(cost == FAULT for cost, _, _ in choices)

    def weight(cost, _method, arguments):
        if cost == FAULT:
            return 0.25 / faults
        return 0.05 if arguments[0] == "pause" else 0.2 if arguments[0] == "recover" else 1.0

    return chance.choices(choices, [weight(*choice) for choice in choices])[0]


def _traced(violation, path):
    while path is not None:
        path, *step = path
        violation.trace.insert(0, describe(*step))
    return violation


def offers(model, world):
    """Each step that can be taken from `world`, by its line in a trace."""
    steps = [step[1:] for step in model.choices(world, _UNLIMITED)]
    return {describe(world, *step): step for step in (*calm.choices(model, world), *steps)}


def replay(scenario, trace):
    """Take the steps of `trace` with nothing merged or remembered, and return the last state."""
    model = model_of(scenario, merge=False)
    world = model.start
    for n, line in enumerate(trace, 1):
        step = offers(model, world).get(line)
        if step is None:
            raise ValueError(f"Step {n} cannot be taken here: {line}")
        try:
            world = step[0](world, *step[1])
            model.check(world)
        except Violation as violation:
            violation.trace = list(trace[:n])
            raise
    return world
