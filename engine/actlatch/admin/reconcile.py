"""One pass over what is unsettled: recover, ask the destinations, and perhaps send what waits.

Several may run at once, since each step is one that racing runs may take anyway.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from actlatch.admin.admin import Admin
from actlatch.drivers.batch import Batch, Collector, Job
from actlatch.drivers.runner import Runner
from actlatch.model.outcome import Outcome
from actlatch.model.payload import FrozenDict
from actlatch.model.records import Action, Reconciled
from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.run import doubt, messages, tries, views
from actlatch.run.bindings import Binding
from actlatch.run.instructions import Read, Steps
from actlatch.run.run import Run
from actlatch.store import actions, pauses
from actlatch.store.rows import StoredAction

CONCURRENCY = 8

# Given a function that stops the work under way between two steps, as a signal handler may.
Interruptible = Callable[[Callable[[], None]], AbstractContextManager[object]]

_PAGE = 1000


class Reconciler:
    """It remembers what it has tried in vain, and waits longer each time before it tries again."""

    def __init__(
        self,
        admin: Admin,
        runner: Runner,
        concurrency: int = CONCURRENCY,
        interruptible: Interruptible = lambda _stop: nullcontext(),
    ) -> None:
        self._admin, self._runner = admin, runner
        self._concurrency, self._interruptible = concurrency, interruptible
        # By kind of work and id: how often it was tried, and when it is due by the monotonic clock.
        self._tried: dict[tuple[str, str], tuple[int, float]] = {}
        self._seen: set[tuple[str, str]] = set()

    def run_pass(self, send: bool) -> Reconciled:
        recovered, self._seen = self._admin.recover(), set()
        verified: list[Action] = []
        self._drive("ask", self._questions(verified))
        sent = self._drive("send", self._sendings()) if send else []
        self._tried = {key: value for key, value in self._tried.items() if key in self._seen}
        self._runner.listeners.catch_up()
        return Reconciled(recovered=(*recovered,), verified=(*verified,), sent=(*sent,))

    def _drive(self, kind: str, jobs: Iterator[Job]) -> list[Outcome[Any]]:
        collector, first_waits = Collector(), {}

        def due_jobs() -> Iterator[Job]:
            for job in jobs:
                self._seen.add(key := (kind, job.request.id))
                if self._tried.get(key, (0, 0.0))[1] <= time.monotonic():
                    operation = self._admin.policy.operations[job.request.operation]
                    first_waits[job.request.id] = operation.backoff
                    yield job

        batch = Batch(self._runner.driver, due_jobs(), self._concurrency, collector)
        with self._interruptible(batch.interrupt):
            batch.drive()
        for outcome in collector.outcomes:
            done = self._tried.get((kind, outcome.id), (0, 0.0))[0] + 1
            wait_s = tries.backoff_s(first_waits[outcome.id], done)
            if outcome.retry_at is not None:
                wait_s = max(wait_s, outcome.retry_at.timestamp() - time.time())
            self._tried[kind, outcome.id] = done, time.monotonic() + wait_s
        return collector.outcomes

    def _questions(self, verified: list[Action]) -> Iterator[Job]:
        runner, after = self._runner, 0
        page = partial(actions.page, space=runner.setting.space, size=_PAGE, state=State.UNKNOWN)
        while unknowns := runner.store.read(partial(page, after=after)):
            after = unknowns[-1].seq or 0
            for action in unknowns:
                binding = runner.verifier(action)
                if binding.verify is not None and binding.operation is not None:
                    request = Request(action.id, action.operation, action.target)
                    start = partial(self._start_question, request, binding, action, verified)
                    yield Job(request, [], start, binding.inline)

    def _start_question(
        self, request: Request, binding: Binding, action: StoredAction, verified: list[Action]
    ) -> tuple[Run, Steps[Outcome[Any]]]:
        run = self._runner.new_run(request, binding)
        return run, _question(run, action, verified)

    def _sendings(self) -> Iterator[Job]:
        paused = {pause.operation for pause in self._runner.store.read(pauses.in_force)}
        for job in () if None in paused else self._runner.waiting_jobs():
            if job.request.operation not in paused:
                yield job


def _question(run: Run, action: StoredAction, verified: list[Action]) -> Steps[Outcome[Any]]:
    """It is no run of the request, so it has no ledger row. The outcome is for the batch alone."""
    setting = run.setting
    if not (yield Read(partial(pauses.stopping, operation=action.operation))) and (
        settled := (yield from doubt.verify(setting, run.binding, action, None))
    ):
        verified.append(views.summary(setting, action := settled))
    return Outcome(
        id=action.id,
        mode=setting.mode,
        state=action.state,
        message=messages.stored(setting, action),
        run_id=run.id,
        guards=FrozenDict(),
    )
