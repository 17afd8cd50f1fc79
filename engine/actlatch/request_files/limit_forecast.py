"""At which row a limit would stop a live run of a file.

A dry run charges nothing, so each of its rows sees only what the store has counted. This adds the
rows before it, as if they all went at once.
"""

from collections import defaultdict
from decimal import Decimal
from functools import partial
from typing import Any

from actlatch.drivers.runner import Runner
from actlatch.lifecycle.guards import read_amounts
from actlatch.model.outcome import Outcome
from actlatch.model.request import Request
from actlatch.model.states import Reason, State
from actlatch.policy.amounts import EXACT
from actlatch.policy.operation import Limit
from actlatch.request_files.spool import Spool
from actlatch.store import usage


class LimitForecast:
    def __init__(self, spool: Spool, runner: Runner) -> None:
        self._spool, self._runner = spool, runner
        self._totals: dict[usage.Window, Decimal] = {}
        self._last_number = -1
        # By operation and limit: the first row that it would stop, and how many.
        self._first: dict[tuple[str, Limit], str] = {}
        self._stopped: defaultdict[tuple[str, Limit], int] = defaultdict(int)

    def add(self, request: Request, outcome: Outcome[Any] | None) -> None:
        operation = self._runner.setting.policy.operations.get(request.operation)
        if outcome is None or operation is None or not operation.limits:
            return
        is_denied = outcome.state is State.DENIED and outcome.reason == Reason.LIMIT_REACHED
        if not (is_denied or outcome.state is State.PREVIEWED):
            return
        number, line = self._spool.first_with(request.id)
        amounts = read_amounts(request.payload, operation)
        # A repeat of an earlier row would be replayed.
        is_replay = number <= self._last_number and not operation.repeatable
        if is_replay or not isinstance(amounts, dict):
            return
        self._last_number = max(number, self._last_number)
        totals = {}
        for limit in operation.limits:
            weight = amounts[limit.sum] if limit.sum else Decimal(1)
            for window in self._windows(request, limit):
                totals[window] = EXACT.add(self._used(window), weight)
                if totals[window] > limit.ceiling:
                    key = (request.operation, limit)
                    self._first.setdefault(key, f"line {line} ({request.id})")
                    self._stopped[key] += 1
                    return
        # A row that waits for an approval is not charged until it goes.
        if outcome.reason is None:
            self._totals.update(totals)

    def finish(self) -> list[str]:
        lines = [
            f"In a live run, the limit of {limit} on {name} would first stop {first}, and "
            f"{self._stopped[name, limit]:,} row{'s' * (self._stopped[name, limit] != 1)} in all."
            for (name, limit), first in self._first.items()
        ]
        advice = "That counts what is used already. With --wait, a run sleeps until there is room."
        return lines and [*lines, advice]

    def _windows(self, request: Request, limit: Limit) -> list[usage.Window]:
        setting, scopes = self._runner.setting, [usage.WHOLE_OPERATION]
        if limit.each:
            scopes = [*map(setting.recipient_digest, self._runner.job(request).recipients)]
        return [
            usage.Window(setting.space, request.operation, scope, limit.per, limit.sum or "")
            for scope in scopes
        ]

    def _used(self, window: usage.Window) -> Decimal:
        if window not in self._totals:
            self._totals[window] = self._runner.store.read(partial(usage.used, window=window))
        return self._totals[window]
