"""Counting the moves and verdicts of engines, and adding up the counts of several processes."""

import os
import threading
import traceback
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from actlatch.admin.admin import Admin
from actlatch.diagrams.views.coverage import Covered
from actlatch.drivers.runner import Runner
from actlatch.lifecycle.table import SENDING
from actlatch.model.states import Mode, Verdict
from actlatch.run.setting import Setting
from actlatch.testing.coverage.goals import Goal, as_goal, goals, observation_goals, verdict_goals

# Their engines are actlatch's own tests, and say nothing of what the user's tests reach.
_NOT_THE_USERS = ("actlatch.explore.", "actlatch.testing.conformance")
# A program's guard may concern a single operation, so its verdicts count for the whole policy.
_OWN_GUARDS = ""


@attrs.define
class _Policy:
    """`goals` maps a mode and an operation to their goals. `reached` has (operation, goal)."""

    name: str
    mode: str
    modes_run: set[str] = attrs.Factory(set)
    goals: dict[tuple[str, str], dict[Goal, str]] = attrs.Factory(dict)
    reached: set[tuple[str, Goal]] = attrs.Factory(set)

    @property
    def judged_in(self) -> str:
        """Mock and live allow the same moves. A policy that sends nothing yet is tested in mock."""
        return "mock" if self.mode not in SENDING and "mock" in self.modes_run else self.mode


class Tally:
    """The goals of each policy that an engine ran under, by its digest, and those reached."""

    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.Lock()
        self._policies: dict[str, _Policy] = {}

    def watch_runner(self, runner: Runner) -> None:
        if (policy := self._watch(runner.store, runner.setting)) is None:
            return
        guards = runner.setting.guards
        runner.setting = attrs.evolve(runner.setting, on_verdicts=partial(_judged, policy, guards))
        for (mode, name), wanted in policy.goals.items():
            binding = runner.bindings.get(name)
            if name == _OWN_GUARDS and mode != Mode.READ_ONLY:
                for guard in guards:
                    wanted |= verdict_goals(guard)
            elif binding and binding.observe and binding.adapter_name != "mock":
                wanted |= observation_goals() if ("requested", "claim", "claimed") in wanted else {}

    def watch_admin(self, admin: Admin) -> None:
        self._watch(admin._store, admin.setting)  # noqa: SLF001

    def _watch(self, store: Any, setting: Setting) -> _Policy | None:
        callers = (frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_stack(None))
        if any(caller.startswith(_NOT_THE_USERS) for caller in callers):
            return None
        with self._lock:
            policy = self._policies.get(setting.policy.digest) or self._add(setting)
        policy.modes_run.add(str(setting.mode))
        store.on_commit = partial(_moved, policy, store.on_commit)
        return policy

    def _add(self, setting: Setting) -> _Policy:
        source = setting.policy
        if source.path is None:
            test = os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0]
            name = f"the policy {source.digest[:8]}" + (f" in {test}" if test else "")
        else:
            inside = source.path.is_relative_to(self._root)
            name = (source.path.relative_to(self._root) if inside else source.path).as_posix()
        policy = self._policies[source.digest] = _Policy(name, str(source.mode))
        for mode in {source.mode, Mode.MOCK}:
            for operation, rules in source.operations.items():
                policy.goals[str(mode), operation] = goals(rules, mode, source.operations)
            policy.goals[str(mode), _OWN_GUARDS] = {}
        return policy

    def export(self) -> dict[str, dict[str, Any]]:
        """The counts as plain values, for `merge` in another process."""
        return {
            digest: attrs.asdict(policy, recurse=False) | {"reached": set(policy.reached)}
            for digest, policy in self._policies.items()
        }

    def merge(self, exported: Mapping[str, Mapping[str, Any]]) -> None:
        for digest, fields in exported.items():
            other = _Policy(**fields)
            policy = self._policies.setdefault(digest, other)
            policy.name = min(policy.name, other.name)
            policy.modes_run |= other.modes_run
            policy.reached |= other.reached
            for key, wanted in other.goals.items():
                policy.goals[key] |= wanted

    def results(self) -> list[Covered]:
        """A result for each operation of each policy, whether or not a test ran it."""
        results = []
        names = [policy.name for policy in self._policies.values()]
        for digest, policy in sorted(self._policies.items(), key=lambda p: (p[1].name, p[0])):
            name = policy.name + (f" ({digest[:8]})" if names.count(policy.name) > 1 else "")
            for (mode, operation), wanted in policy.goals.items():
                if mode == policy.judged_in and wanted:
                    missed = {
                        g: t for g, t in wanted.items() if (operation, g) not in policy.reached
                    }
                    results.append(Covered(name, mode, operation or None, tuple(wanted), missed))
        return results


def _moved(policy: _Policy, tell_listeners: Any, moves: list[tuple[Any, Any]]) -> None:
    for action, entry in moves:
        policy.reached.add(
            (str(action.operation), as_goal((entry.source, entry.trigger, entry.dest)))
        )
    if tell_listeners is not None:
        tell_listeners(moves)


def _judged(
    policy: _Policy, own: Mapping[str, object], operation: str, verdicts: Mapping[str, Verdict]
) -> None:
    for guard, verdict in verdicts.items():
        policy.reached.add(
            (_OWN_GUARDS if guard in own else str(operation), as_goal((guard, verdict)))
        )
