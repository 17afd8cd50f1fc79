"""Starting runs, and handing them to a driver. `Engine` and the MCP gateway are built on this."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

import attrs

from actlatch.drivers.batch import Batch, Collector, Job
from actlatch.drivers.listeners import CATCH_UP_S, Listener, Listeners, log_outcome
from actlatch.drivers.sync import Driver
from actlatch.drivers.tracing import traced
from actlatch.lifecycle.guards import Objection, list_recipients, list_steps
from actlatch.model.errors import ActlatchError, RequestError
from actlatch.model.outcome import Outcome
from actlatch.model.request import Request, check_name
from actlatch.model.states import Mode, Reason, State
from actlatch.model.text import login_name
from actlatch.run import bindings, claims, doubt, reads, steps, tries
from actlatch.run.bindings import Binding, Method
from actlatch.run.claims import PreconditionUnmet
from actlatch.run.instructions import Steps, Write
from actlatch.run.run import Run, new_run_id
from actlatch.run.setting import Setting
from actlatch.run.stored_requests import StoredRequest, find_approved, find_kept, is_still_kept
from actlatch.store.base import Store
from actlatch.store.rows import StoredAction


class Functions(Protocol):
    """The decorated functions of an engine."""

    def revive(self, mode: Mode, stored: StoredRequest, listed: Binding) -> Binding | None: ...

    def verifier(self, caller: str, operation: str, listed: Binding) -> Binding | None: ...


class Runner:
    """`adapters` win over those that the policy names. The caller closes the store."""

    def __init__(
        self,
        store: Store,
        setting: Setting,
        adapters: Mapping[str, object],
        listeners: Iterable[Listener] = (),
        functions: Functions | None = None,
        verify: Mapping[str, Method] | None = None,
    ) -> None:
        self.store, self.setting, self._functions = store, setting, functions
        self.driver = Driver(store)
        self.listeners = Listeners(listeners, setting.mode, self.driver.threads)
        store.on_commit = self.listeners.publish
        self.bindings: dict[str, Binding] = {}
        self._own_adapters: list[object] = []
        self._closed = False
        self._requester: ContextVar[str] = ContextVar("requester")
        self._login = login_name()
        self.supplied, self.traced = adapters, traced
        for name, operation in setting.policy.operations.items():
            adapter, adapter_name = adapters.get(name), None
            if adapter is None and (adapter := bindings.bundled(operation)) is not None:
                self._own_adapters.append(adapter)
                adapter_name = operation.adapter
            self.bindings[name] = bindings.bind(operation, adapter, setting.mode, adapter_name)
            if verify and name in verify and setting.mode is Mode.LIVE:
                self.bindings[name] = attrs.evolve(self.bindings[name], verify=verify[name])

    @property
    def is_closed(self) -> bool:
        return self._closed

    def binding(self, request: Request) -> Binding:
        if not isinstance(request, Request):
            raise TypeError(f"Expected a Request, not {type(request).__name__}.")
        return self.bindings.get(request.operation, bindings.UNLISTED)

    def new_run(self, request: Request, binding: Binding | None = None) -> Run:
        binding = binding or self.binding(request)
        if self._closed:
            raise ActlatchError("This engine is closed.")
        by = None if binding.from_store else self._requester.get(self._login)
        return Run(self.setting, binding, request, new_run_id(), by)

    @contextmanager
    def acting_for(self, name: str) -> Iterator[None]:
        if not isinstance(name, str):
            raise RequestError(f"The name of who asks must be text, not {type(name).__name__}.")
        check_name("name of who asks", name)
        token = self._requester.set(name)
        try:
            yield
        finally:
            self._requester.reset(token)

    def start(
        self, request: Request, binding: Binding | None = None
    ) -> tuple[Run, Steps[Outcome[Any]]]:
        run = self.new_run(request, binding)
        operation = run.binding.operation
        if operation is not None and operation.kind == "read":
            return run, self.traced(run, reads.read_steps(run))
        if operation is not None and operation.tries > 1:
            return run, self.traced(run, tries.tried_steps(run, operation))
        return run, self.traced(run, steps.action_steps(run))

    def steps(self, request: Request, binding: Binding | None = None) -> Steps[Outcome[Any]]:
        return self.start(request, binding)[1]

    def read_steps(self, request: Request) -> Steps[Outcome[Any]]:
        """`steps`, but they deny an operation that is not a read."""
        run = self.new_run(request)
        return self.traced(run, reads.read_steps(run))

    def drive(self, run_steps: Steps[Outcome[Any]]) -> Outcome[Any]:
        outcome = self.driver.drive(run_steps)
        self.listeners.catch_up()
        log_outcome(outcome)
        return outcome

    async def adrive(self, run_steps: Steps[Outcome[Any]]) -> Outcome[Any]:
        from actlatch.drivers import asynchronous

        outcome = await asynchronous.drive(self.driver, run_steps)
        if not await asynchronous.wait_briefly(self.listeners.when_caught_up, CATCH_UP_S):
            self.listeners.behind = True
        log_outcome(outcome)
        return outcome

    def job(self, request: Request, binding: Binding | None = None) -> Job:
        """The request as a batch takes it."""
        binding = binding or self.binding(request)
        found = binding.targets and list_recipients(request, binding.targets)
        recipients = found if isinstance(found, list) else [request.target]
        operation = binding.operation
        required = operation and operation.requires and list_steps(request, operation)
        after = tuple(step.id for step in required) if isinstance(required, list) else ()
        start = partial(self.start, request, binding)
        return Job(request, recipients, start, binding.inline, after)

    def verifier(self, action: StoredAction) -> Binding:
        """The binding that verifies an action.

        For a decorated call, only the function that made it knows where to look for its effect.
        """
        listed = self.bindings.get(action.operation, bindings.UNLISTED)
        if action.caller is None or self.setting.mode is not Mode.LIVE:
            return attrs.evolve(listed, caller=action.caller)
        found = self._functions and self._functions.verifier(
            action.caller, action.operation, listed
        )
        return found or Binding(operation=listed.operation)

    def approved_jobs(self) -> list[Job]:
        """Oldest first."""
        approved = self.store.read(partial(find_approved, self.setting.space))
        return [self.job(each.request, self._rebind(each)) for each in approved]

    def waiting_jobs(self) -> list[Job]:
        """Jobs for the approved actions and kept payloads that this process could send now.

        An action is left out until any wait that its destination asked for is over.
        """
        space = self.setting.space
        approved, kept, now = self.store.read(
            lambda tx: (find_approved(space, tx), find_kept(space, tx), tx.now)
        )
        jobs = [
            self.job(each.request, binding)
            for each in approved
            if (each.retry_at or 0) <= now and (binding := self._rebind(each)).submit is not None
        ]
        for action, stored in kept:
            binding = attrs.evolve(
                self._rebind(stored),
                from_kept_payload=True,
                precondition=partial(is_still_kept, space, action.id),
                # This pass of `reconcile` has just called `verify`, so do not call it again.
                verify=None,
            )
            can_go = action.state is State.RELEASED or not doubt.why_not_resend(
                self.setting, binding, action, now
            )
            if can_go and (stored.retry_at or 0) <= now and binding.submit is not None:
                job = self.job(stored.request, binding)
                jobs.append(job._replace(start=partial(self._start_kept, job.request, binding)))
        return jobs

    def _start_kept(self, request: Request, binding: Binding) -> tuple[Run, Steps[Outcome[Any]]]:
        run, run_steps = self.start(request, binding)
        return run, _unless_erased(run, run_steps)

    def _rebind(self, stored: StoredRequest) -> Binding:
        """The binding for a stored request. Only the function that made a call may send it."""
        listed = self.binding(stored.request)
        if stored.caller is not None and self._functions is not None:
            revived = self._functions.revive(self.setting.mode, stored, listed)
            if revived is not None:
                return attrs.evolve(revived, from_store=True)
        return stored.binding(listed)

    def collect(
        self, jobs: Iterable[Job], concurrency: int, wait: bool = False
    ) -> list[Outcome[Any]]:
        collector = Collector(wait, self.setting.clock)
        Batch(self.driver, jobs, concurrency, collector).drive()
        self.listeners.catch_up()
        for outcome in collector.outcomes:
            log_outcome(outcome)
        return collector.outcomes

    def close(self) -> None:
        self._closed = True
        for adapter in self._own_adapters:
            if close := getattr(adapter, "close", None):
                close()
        self.listeners.catch_up()
        self.driver.close()


def _unless_erased(run: Run, run_steps: Steps[Outcome[Any]]) -> Steps[Outcome[Any]]:
    try:
        return (yield from run_steps)
    except PreconditionUnmet:
        erased = Objection(Reason.CANCELLED, "its kept payload was erased before it could go again")
        last = run.next_try(False)
        outcome: Outcome[Any] = yield Write(
            lambda tx: last.deny(tx, erased, claims.load(last, tx)), False
        )
        return outcome
