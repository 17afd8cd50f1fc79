"""What `run` does as its rows end: count them, print them, wait, or stop."""

import math
import time
from collections.abc import Callable
from typing import Any, Protocol

import attrs

from actlatch.cli import output
from actlatch.cli.run.summary import Tally, remedy
from actlatch.drivers.batch import Consumer, seconds_until_retry
from actlatch.model.json_forms import outcome_fields
from actlatch.model.outcome import Outcome
from actlatch.model.request import Request
from actlatch.model.states import Reason, State
from actlatch.model.text import moment, utc

_LONG_WAIT_S = 5
_SILENT_WAIT_S = 1


class Report(Protocol):
    """Something that a run makes of its rows, beside the summary."""

    def add(self, request: Request, outcome: Outcome[Any] | None) -> None:
        """Called in the input's order. There is no outcome if an error cut the row short."""

    def finish(self) -> list[str]:
        """Called once, even after an early stop. Returns lines to print."""


@attrs.define(kw_only=True)
class Rows(Consumer):
    tally: Tally
    reports: list[Report]
    json: bool
    wait: bool
    stop_after: int
    advance: Callable[[], None]
    clock: Callable[[], float]
    gave_up: bool = False
    cause_is_known: bool = attrs.field(default=False, init=False)
    _outages_in_a_row: int = attrs.field(default=0, init=False)
    _told_until: float = attrs.field(default=0.0, init=False)
    _told_lease: float = attrs.field(default=0.0, init=False)
    _tell_at: dict[str, float] = attrs.field(factory=dict, init=False)

    def take(self, request: Request, outcome: Outcome[Any]) -> None:
        self._tell_at.pop(request.id, None)
        self.tally.add(request.operation, outcome)
        for report in self.reports:
            report.add(request, outcome)
        if self.json:
            output.emit(outcome_fields(outcome))
        self.advance()

    def waiting(self, request: Request, lease_until: float) -> None:
        now = time.monotonic()
        if now < self._tell_at.setdefault(request.id, now + _SILENT_WAIT_S):
            return
        self._tell_at[request.id] = math.inf
        # A run that died with many rows in flight gets one line, and not one for each.
        if lease_until - self._told_lease > _LONG_WAIT_S:
            self._told_lease = lease_until
            output.say(
                f"Waiting for {request.id} until {moment(utc(math.ceil(lease_until)))} at the "
                "latest: another run has it in flight, or was killed while it had.",
                err=True,
            )

    def interrupted(self, request: Request) -> None:
        self.tally.add_unanswered()
        for report in self.reports:
            report.add(request, None)

    def rerun_in(self, outcome: Outcome[Any], outages: int) -> float | None:
        wait_s = seconds_until_retry(outcome, outages, self.clock) if self.wait else None
        if wait_s is None or outcome.retry_at is None:
            return None
        now, until = self.clock(), outcome.retry_at.timestamp()
        if until - max(now, self._told_until) > _LONG_WAIT_S:
            self._told_until = until
            output.say(f"Waiting until {moment(outcome.retry_at)} ({outcome.reason}).", err=True)
        return wait_s

    def go_on(self, outcome: Outcome[Any]) -> bool:
        """Only a row that tried the destination says anything about it, so a replay never does."""
        output.require_reader()
        if not outcome.replayed and (
            outcome.state is State.UNKNOWN
            or outcome.reason in (Reason.NOT_SENT, Reason.SOURCE_UNAVAILABLE)
        ):
            self._outages_in_a_row += 1
            self.cause_is_known = remedy(outcome) is not None
        elif outcome.invocations:
            self._outages_in_a_row = 0
        self.gave_up |= 0 < self.stop_after <= self._outages_in_a_row
        return not self.gave_up
