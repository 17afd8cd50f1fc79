"""One pass over what is unsettled: recover, ask the destinations, perhaps send, and alert.

Several may run at once, since each step is one that racing runs may take anyway, and alerts go
under a lease.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from actlatch.admin.admin import Admin
from actlatch.admin.alerts.announcer import Announcer
from actlatch.admin.unsettled import each_unknown
from actlatch.drivers.batch import Batch, Collector, Job
from actlatch.drivers.runner import Runner
from actlatch.model.log import LOG
from actlatch.model.outcome import Outcome
from actlatch.model.payload import FrozenDict
from actlatch.model.records import Action, Reconciled
from actlatch.model.request import Request
from actlatch.run import doubt, messages, tries, views
from actlatch.run.bindings import Binding
from actlatch.run.instructions import Read, Steps
from actlatch.run.run import Run
from actlatch.store import pauses
from actlatch.store.rows import StoredAction

CONCURRENCY = 8

# Given a function that stops the work under way between two steps, as a signal handler may.
Interruptible = Callable[[Callable[[], None]], AbstractContextManager[object]]
# Given "recovered", "verified" or "sent", and the record.
Tell = Callable[[str, Action | Outcome[Any]], None]
_Verified = Callable[[Action], None]


class _Sent(Collector):
    def __init__(self, tell: Tell) -> None:
        super().__init__()
        self._tell = tell

    def take(self, request: Request, outcome: Outcome[Any]) -> None:
        super().take(request, outcome)
        self._tell("sent", outcome)


class Reconciler:
    """Makes the passes of `reconcile`, and waits longer each time before it retries a failure.

    `tell` is called as each thing is done, so a pass that is cut short still reports its work.
    """

    def __init__(
        self,
        admin: Admin,
        runner: Runner,
        concurrency: int = CONCURRENCY,
        interruptible: Interruptible = lambda _stop: nullcontext(),
        tell: Tell = lambda _event, _record: None,
    ) -> None:
        self._admin, self._runner, self._tell = admin, runner, tell
        self._concurrency, self._interruptible = concurrency, interruptible
        self._announcer = Announcer(runner.store, runner.setting)
        # By kind of work and id: how often it was tried, and when it is due by the monotonic clock.
        self._tried: dict[tuple[str, str], tuple[int, float]] = {}
        self._seen: set[tuple[str, str]] = set()
        # Each operation and reason for which an answer settled nothing, in the order first seen.
        self.without_proof: dict[tuple[str, str], None] = {}

    def run_pass(self, send: bool) -> Reconciled:
        recovered, self._seen = self._admin.recover(), set()
        for action in recovered:
            self._tell("recovered", action)
        verified: list[Action] = []

        def note_verified(action: Action) -> None:
            verified.append(action)
            self._tell("verified", action)

        asked_at = self._announcer.now()
        with self._announcer.even_if_stuck():
            self._drive("ask", self._questions(note_verified), Collector())
            sent = self._drive("send", self._sendings(), _Sent(self._tell)) if send else []
        self._tried = {key: value for key, value in self._tried.items() if key in self._seen}
        self._announcer.announce(asked_at, {outcome.id for outcome in sent})
        self._runner.listeners.catch_up()
        return Reconciled(recovered=(*recovered,), verified=(*verified,), sent=(*sent,))

    def _drive(self, kind: str, jobs: Iterator[Job], collector: Collector) -> list[Outcome[Any]]:
        first_waits = {}

        def due_jobs() -> Iterator[Job]:
            for job in jobs:
                self._seen.add(key := (kind, job.request.id))
                if self._tried.get(key, (0, 0.0))[1] <= time.monotonic():
                    operation = self._admin.policy.operations[job.request.operation]
                    first_waits[job.request.id] = operation.backoff
                    yield job

        batch = Batch(self._runner.driver, due_jobs(), self._concurrency, collector)
        try:
            with self._interruptible(batch.interrupt):
                batch.drive()
        finally:
            for outcome in collector.outcomes:
                self._back_off(kind, outcome, first_waits[outcome.id])
        return collector.outcomes

    def _back_off(self, kind: str, outcome: Outcome[Any], first_wait_s: float) -> None:
        done = self._tried.get((kind, outcome.id), (0, 0.0))[0] + 1
        wait_s = tries.backoff_s(first_wait_s, done)
        if outcome.retry_at is not None:
            wait_s = max(wait_s, outcome.retry_at.timestamp() - self._admin.setting.clock())
        self._tried[kind, outcome.id] = done, time.monotonic() + wait_s

    def _questions(self, verified: _Verified) -> Iterator[Job]:
        for action in each_unknown(self._runner):
            binding = self._runner.verifier(action)
            if binding.verify is not None and binding.operation is not None:
                request = Request(action.id, action.operation, action.target)
                start = partial(self._start_question, request, binding, action, verified)
                yield Job(request, [], start, binding.inline)

    def _start_question(
        self, request: Request, binding: Binding, action: StoredAction, verified: _Verified
    ) -> tuple[Run, Steps[Outcome[Any]]]:
        run = self._runner.new_run(request, binding)

        def no_proof(why: str) -> None:
            if (action.operation, why) not in self.without_proof:
                self.without_proof[action.operation, why] = None
                LOG.warning("For %s, %s.", action.operation, why)

        return run, _question(run, action, verified, no_proof)

    def _sendings(self) -> Iterator[Job]:
        paused = {pause.operation for pause in self._runner.store.read(pauses.in_force)}
        for job in () if None in paused else self._runner.waiting_jobs():
            if job.request.operation not in paused:
                yield job


def _question(
    run: Run, action: StoredAction, verified: _Verified, no_proof: Callable[[str], None]
) -> Steps[Outcome[Any]]:
    """Ask about one unknown. This is not a run, so it has no ledger row.

    The outcome exists only because the batch needs one.
    """
    setting = run.setting
    if not (yield Read(partial(pauses.stopping, operation=action.operation))) and (
        settled := (yield from doubt.verify(setting, run.binding, action, None, no_proof))
    ):
        verified(views.summary(setting, action := settled))
    return Outcome(
        id=action.id,
        mode=setting.mode,
        state=action.state,
        message=messages.stored(setting, action),
        run_id=run.id,
        guards=FrozenDict(),
    )
