"""The engine: a policy, a store and adapters, ready to run requests."""

import builtins
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar, cast

import attrs

from actlatch.admin.admin import Admin
from actlatch.decorator.register import Decorated, Decorator, Register, Unrevived, UnrevivedRun
from actlatch.drivers.batch import Batch, Collector, Job
from actlatch.drivers.listeners import CATCH_UP_S, Listeners, log_outcome
from actlatch.drivers.sync import Driver
from actlatch.lifecycle.guards import list_recipients
from actlatch.model.adapter import Adapter, Event
from actlatch.model.errors import ActlatchError, OperatorError, RequestError
from actlatch.model.log import LOG
from actlatch.model.outcome import Outcome
from actlatch.model.records import Action, Transition
from actlatch.model.request import Request
from actlatch.model.states import Mode, State
from actlatch.policy.policy import Policy
from actlatch.run import bindings, reads, steps, validation
from actlatch.run.approved import find_approved
from actlatch.run.bindings import Binding
from actlatch.run.instructions import Steps
from actlatch.run.run import Run
from actlatch.run.setting import GuardFunction
from actlatch.store import inbox
from actlatch.store.base import Transaction

T = TypeVar("T")


class Engine(Admin):
    """Runs requests under a policy, each at most once. Threads and tasks may share one.

    `store` overrides the policy's, and is created if need be. `mode` may be `read-only`, `dry-run`
    or `mock` whatever the policy says; `live` comes from the policy alone. `adapters` maps
    operations to the objects that carry them out, and wins over an `adapter` in the policy.

    Each of `guards` is given the request, and returns True to let it pass, or False or a reason
    to deny it. Each of `listeners` is given a `Transition` after each one is committed.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        store: str | os.PathLike[str] | None = None,
        mode: str | None = None,
        adapters: Mapping[str, Adapter] | None = None,
        guards: Iterable[GuardFunction] | Mapping[str, GuardFunction] = (),
        listeners: Iterable[Callable[[Transition], object]] = (),
    ) -> None:
        supplied, own_guards = dict(adapters or {}), validation.name_guards(guards)
        for name, given in supplied.items():
            validation.check_adapter(name, given)
        super().__init__(policy, store=store, mode=mode, create=True)
        validation.refuse_misspelt(supplied.keys(), policy)
        self._setting = attrs.evolve(self._setting, guards=own_guards)
        self._driver = Driver(self._store)
        self._listeners = Listeners(listeners, self.mode, self._driver.threads)
        self._store.on_commit = self._listeners.publish
        self._register = Register()
        self._closed = False
        self._own_adapters: builtins.list[object] = []
        self._bindings: dict[str, Binding] = {}
        for name, operation in policy.operations.items():
            adapter: object = supplied.get(name)
            adapter_name = None
            if adapter is None and (adapter := bindings.bundled(operation)) is not None:
                self._own_adapters.append(adapter)
                adapter_name = operation.adapter
            self._bindings[name] = bindings.bind(
                operation, adapter, self._setting.mode, adapter_name
            )

    def run(self, request: Request) -> Outcome[Any]:
        """Take one request through the lifecycle, and say how it ended.

        An exception from the adapter is an outcome, not raised. `KeyboardInterrupt` is raised
        again once it is stored: as `released` before the adapter is entered, as `unknown` after.
        `StoreError` says whether anything may have been sent.
        """
        return self._drive(self._steps(request))

    async def arun(self, request: Request) -> Outcome[Any]:
        """`run` for asyncio. A cancel is stored as `KeyboardInterrupt` is, and raised again."""
        return await self._adrive(self._steps(request))

    def run_many(
        self, requests: Iterable[Request], concurrency: int = 1
    ) -> builtins.list[Outcome[Any]]:
        """Run up to `concurrency` requests at once, and return the outcomes in the input's order.

        Requests for one target go one after another, in that order. If this raises, every run
        that began is stored, and running the same requests again replays them.
        """
        return self._collect([self._job(request) for request in requests], concurrency)

    def run_approved(self, concurrency: int = 1) -> builtins.list[Outcome[Any]]:
        """Run each approved action from its held payload, oldest first."""
        return self._collect(self._approved_jobs(), concurrency)

    def read(self, request: Request) -> Outcome[Any]:
        """Read from an operation with `kind = "read"`. The result is returned, and never stored."""
        return self._drive(reads.read_steps(self._begin(request, self._binding(request))))

    def poll(self, operation: str) -> builtins.list[Event]:
        """The adapter's events that are allowed, not its own, and not yet acknowledged.

        A pause gives an empty list. An outage raises `OutcomeError`.
        """
        request = Request("poll", operation, "*")
        return self._driver.drive(reads.poll_steps(self._begin(request, self._binding(request))))

    def ack(self, event: Event) -> None:
        """Store that an event from `poll` is handled, so that it stays away in this mode."""
        if event.operation not in self._bindings:
            raise RequestError("Only an event that engine.poll returned can be acknowledged.")
        digest = self._setting.event_digest(event.target, event.id)
        self._write(lambda tx: inbox.acknowledge(tx, self.mode, event.operation, digest))

    def verify(self, id: str) -> Action:
        """Ask the adapter to find an unknown's effect. If it does not, the action stays unknown."""
        action = self.show(id)
        if action.state is not State.UNKNOWN:
            raise OperatorError(f"Cannot verify {id}, since it is not unknown. {action.message}")
        binding = self._bindings.get(action.operation, bindings.UNLISTED)
        caller = self._store.read(lambda tx: self._load(id, tx).caller)
        if caller is not None and self.mode is Mode.LIVE:
            # Only the function that made the call knows where to look for its effect.
            decorated = self._register.verifier(action.operation, caller)
            verify, inline = (decorated.verify, decorated.inline) if decorated else (None, False)
            binding = attrs.evolve(binding, verify=verify, inline=inline)
        if binding.verify is None:
            raise OperatorError(f"{action.operation} has no verify method in {self.mode} mode.")
        self._driver.drive(steps.verify(binding, action, None))
        self._listeners.catch_up()
        return self.show(id)

    def action(
        self,
        operation: str,
        *,
        id: str,
        target: str,
        exclude: Iterable[str] = (),
        inline: bool = False,
        verify: Callable[[Action], Any] | None = None,
    ) -> Decorator:
        """Guard a function, so that calling it runs a request and returns the `Outcome`.

        `id` and `target` are templates over its arguments. The arguments are the payload, but for
        `self`, `cls` and those in `exclude`. With `inline`, it stays on the caller's thread and
        keeps its own deadline. `verify` finds the effect of an unknown, as an adapter's does.
        """
        from actlatch.decorator.function import GuardedFunction

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            guarded = GuardedFunction(function, operation, id, target, exclude)
            decorated = Decorated(guarded, inline, verify)
            self._register.add(decorated)
            if operation not in self._bindings:
                LOG.warning("The policy does not list %s, so each call will be denied.", operation)

            def prepare(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Steps[Outcome[Any]]:
                call = guarded.prepare(args, kwargs)
                listed = self._binding(call.request)
                may_hold = listed.operation is not None and listed.operation.approval is not None
                revivable = may_hold and guarded.is_revivable(call, args, kwargs)
                binding = decorated.bind(listed, self._setting.mode, call, revivable)
                return self._steps(call.request, binding)

            def wrapper(*args: Any, **kwargs: Any) -> Outcome[Any]:
                return self._drive(prepare(args, kwargs))

            async def async_wrapper(*args: Any, **kwargs: Any) -> Outcome[Any]:
                return await self._adrive(prepare(args, kwargs))

            return functools.wraps(function)(async_wrapper if guarded.is_async else wrapper)

        return cast(Decorator, decorate)

    def close(self) -> None:
        """Refuse further runs and let go of the store. An overdue call can still record its end."""
        self._closed = True
        for adapter in self._own_adapters:
            if close := getattr(adapter, "close", None):
                close()
        self._listeners.catch_up()
        self._driver.close()
        super().close()

    def _binding(self, request: Request) -> Binding:
        if not isinstance(request, Request):
            raise TypeError(f"Expected a Request, not {type(request).__name__}.")
        return self._bindings.get(request.operation, bindings.UNLISTED)

    def _begin(self, request: Request, binding: Binding) -> Run:
        if self._closed:
            raise ActlatchError("This engine is closed.")
        kind = UnrevivedRun if isinstance(binding, Unrevived) else Run
        return kind(self._setting, binding, request, os.urandom(12).hex())

    def _start(self, request: Request, binding: Binding) -> tuple[Run, Steps[Outcome[Any]]]:
        run = self._begin(request, binding)
        is_read = binding.operation is not None and binding.operation.kind == "read"
        return run, reads.read_steps(run) if is_read else steps.action_steps(run)

    def _steps(self, request: Request, binding: Binding | None = None) -> Steps[Outcome[Any]]:
        return self._start(request, binding or self._binding(request))[1]

    def _drive(self, run_steps: Steps[Outcome[Any]]) -> Outcome[Any]:
        outcome = self._driver.drive(run_steps)
        self._listeners.catch_up()
        log_outcome(outcome)
        return outcome

    async def _adrive(self, run_steps: Steps[Outcome[Any]]) -> Outcome[Any]:
        from actlatch.drivers import asynchronous

        outcome = await asynchronous.drive(self._driver, run_steps)
        if not await asynchronous.wait_briefly(self._listeners.when_caught_up, CATCH_UP_S):
            self._listeners.behind = True
        log_outcome(outcome)
        return outcome

    def _job(self, request: Request, binding: Binding | None = None) -> Job:
        binding = binding or self._binding(request)
        found = binding.targets and list_recipients(request, binding.targets)
        recipients = found if isinstance(found, list) else [request.target]
        return Job(request, recipients, partial(self._start, request, binding), binding.inline)

    def _approved_jobs(self) -> builtins.list[Job]:
        self.recover()
        return [
            self._job(
                one.request,
                self._register.rebind(one, self._binding(one.request), self._setting.mode),
            )
            for one in self._store.read(partial(find_approved, self._setting.space))
        ]

    def _collect(self, jobs: Iterable[Job], concurrency: int) -> builtins.list[Outcome[Any]]:
        collector = Collector()
        Batch(self._driver, jobs, concurrency, collector).drive()
        self._listeners.catch_up()
        for outcome in collector.outcomes:
            log_outcome(outcome)
        return collector.outcomes

    def _write(self, body: Callable[[Transaction], T]) -> T:
        value = super()._write(body)
        self._listeners.catch_up()
        return value
