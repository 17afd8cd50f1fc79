"""Starting runs, and handing them to a driver. `Engine` and the MCP gateway are built on this."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from actlatch.drivers.batch import Batch, Collector, Job
from actlatch.drivers.listeners import CATCH_UP_S, Listener, Listeners, log_outcome
from actlatch.drivers.sync import Driver
from actlatch.lifecycle.guards import list_recipients
from actlatch.model.errors import ActlatchError
from actlatch.model.outcome import Outcome
from actlatch.model.request import Request
from actlatch.run import bindings, reads, steps
from actlatch.run.approved import Approved, find_approved
from actlatch.run.bindings import Binding
from actlatch.run.instructions import Steps
from actlatch.run.run import Run
from actlatch.run.setting import Setting
from actlatch.store.base import Store

# Finds the binding that makes a decorated function's approved call again, if any can.
Revive = Callable[[Approved, Binding], Binding | None]


class Runner:
    """`adapters` win over those that the policy names. The caller closes the store."""

    def __init__(
        self,
        store: Store,
        setting: Setting,
        adapters: Mapping[str, object],
        listeners: Iterable[Listener] = (),
        revive: Revive = lambda _approved, _listed: None,
    ) -> None:
        self.store, self.setting, self._revive = store, setting, revive
        self.driver = Driver(store)
        self.listeners = Listeners(listeners, setting.mode, self.driver.threads)
        store.on_commit = self.listeners.publish
        self.bindings: dict[str, Binding] = {}
        self._own_adapters: list[object] = []
        self._closed = False
        for name, operation in setting.policy.operations.items():
            adapter, adapter_name = adapters.get(name), None
            if adapter is None and (adapter := bindings.bundled(operation)) is not None:
                self._own_adapters.append(adapter)
                adapter_name = operation.adapter
            self.bindings[name] = bindings.bind(operation, adapter, setting.mode, adapter_name)

    def binding(self, request: Request) -> Binding:
        if not isinstance(request, Request):
            raise TypeError(f"Expected a Request, not {type(request).__name__}.")
        return self.bindings.get(request.operation, bindings.UNLISTED)

    def new_run(self, request: Request, binding: Binding | None = None) -> Run:
        binding = binding or self.binding(request)
        if self._closed:
            raise ActlatchError("This engine is closed.")
        return Run(self.setting, binding, request, os.urandom(12).hex())

    def start(
        self, request: Request, binding: Binding | None = None
    ) -> tuple[Run, Steps[Outcome[Any]]]:
        run = self.new_run(request, binding)
        is_read = run.binding.operation is not None and run.binding.operation.kind == "read"
        return run, reads.read_steps(run) if is_read else steps.action_steps(run)

    def steps(self, request: Request, binding: Binding | None = None) -> Steps[Outcome[Any]]:
        return self.start(request, binding)[1]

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
        return Job(request, recipients, partial(self.start, request, binding), binding.inline)

    def approved_jobs(self) -> list[Job]:
        """Oldest first. No other function or adapter may stand in for a function that asked."""
        jobs = []
        for approved in self.store.read(partial(find_approved, self.setting.space)):
            listed = self.binding(approved.request)
            revived = None if approved.caller is None else self._revive(approved, listed)
            jobs.append(self.job(approved.request, revived or approved.binding(listed)))
        return jobs

    def collect(self, jobs: Iterable[Job], concurrency: int) -> list[Outcome[Any]]:
        collector = Collector()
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
