"""The engine: a policy, a store and adapters, ready to run requests."""

import builtins
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Literal, TypeVar, cast

import attrs

from actlatch.admin.base import AdminBase
from actlatch.decorator.register import Decorated, Decorator, Register, ToolDecorator
from actlatch.drivers.runner import Runner
from actlatch.model.adapter import Adapter, Event
from actlatch.model.errors import OperatorError, RequestError
from actlatch.model.log import LOG
from actlatch.model.outcome import Outcome
from actlatch.model.records import Action, Reconciled, Transition
from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.policy.policy import Policy
from actlatch.run import doubt, reads, validation
from actlatch.run.instructions import Steps
from actlatch.run.opening import open_under
from actlatch.run.setting import GuardFunction
from actlatch.store import inbox
from actlatch.store.base import Transaction

T = TypeVar("T")


class Engine(AdminBase):
    """Runs requests under a policy, each at most once. Threads and tasks may share one.

    `store` overrides the policy's, and is created if need be. `mode` may be `read-only`, `dry-run`
    or `mock` whatever the policy says; `live` comes from the policy alone. `adapters` maps
    operations to the objects that carry them out, and wins over an `adapter` in the policy.

    Each of `guards` is given the request, and returns True to let it pass, or False or a reason
    to deny it. Each of `listeners` is given a `Transition` after each one is committed.
    `verify` maps operations to functions that ask the destination, in place of the adapter's own.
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
        verify: Mapping[str, Callable[[Action], Any]] | None = None,
    ) -> None:
        supplied, own_guards = dict(adapters or {}), validation.name_guards(guards)
        for name, given in supplied.items():
            validation.check_adapter(name, given)
        opened, setting = open_under(policy, store, mode, create=True)
        super().__init__(opened, attrs.evolve(setting, guards=own_guards))
        validation.refuse_misspelt(supplied.keys(), policy)
        self._register = Register()
        validation.check_verifiers(verify or {}, policy)
        self._runner = Runner(opened, self._setting, supplied, listeners, self._register, verify)

    def run(self, request: Request, *, by: str | None = None) -> Outcome[Any]:
        """Take one request through the lifecycle, and say how it ended. `by` is who asks for it.

        An exception from the adapter is an outcome, not raised. `KeyboardInterrupt` is raised
        again once it is stored: as `released` before the adapter is entered, as `unknown` after.
        `StoreError` says whether anything may have been sent.
        """
        with self._asked_by(by):
            return self._runner.drive(self._runner.steps(request))

    async def arun(self, request: Request, *, by: str | None = None) -> Outcome[Any]:
        """`run` for asyncio. A cancel is stored as `KeyboardInterrupt` is, and raised again."""
        with self._asked_by(by):
            return await self._runner.adrive(self._runner.steps(request))

    def acting_for(self, name: str) -> AbstractContextManager[None]:
        """Record `name` as who asks, for each run that this thread or task starts in the block.

        Otherwise that is the login name. It is no part of a request's identity.
        """
        return self._runner.acting_for(name)

    def _asked_by(self, name: str | None) -> AbstractContextManager[None]:
        return nullcontext() if name is None else self.acting_for(name)

    def run_many(
        self, requests: Iterable[Request], concurrency: int = 1, *, wait: bool = False
    ) -> builtins.list[Outcome[Any]]:
        """Run up to `concurrency` requests at once, and return the outcomes in the input's order.

        Requests for one target go one after another, in that order. If this raises, every run
        that began is stored, and running the same requests again replays them. With `wait`, a
        request that a limit or the destination tells to come back later does so.
        """
        return self._runner.collect(
            [self._runner.job(request) for request in requests], concurrency, wait
        )

    def run_approved(self, concurrency: int = 1) -> builtins.list[Outcome[Any]]:
        """Run each approved action from its held payload, oldest first."""
        self.recover()
        return self._runner.collect(self._runner.approved_jobs(), concurrency)

    def read(self, request: Request) -> Outcome[Any]:
        """Read from an operation with `kind = "read"`. The result is returned, and never stored."""
        return self._runner.drive(reads.read_steps(self._runner.new_run(request)))

    def poll(self, operation: str) -> builtins.list[Event]:
        """The adapter's events that are allowed, not its own, and not yet acknowledged.

        A pause gives an empty list. An outage raises `OutcomeError`. For an adapter that takes a
        cursor, this stores the furthest one that leaves no such event behind.
        """
        request = Request("poll", operation, "*")
        return self._runner.driver.drive(reads.poll_steps(self._runner.new_run(request)))

    def ack(self, event: Event) -> None:
        """Mark an event from `poll` as handled, so that `poll` in this mode leaves it out."""
        if event.operation not in self._runner.bindings:
            raise RequestError("Only an event that engine.poll returned can be acknowledged.")
        digest = self._setting.event_digest(event.target, event.id)
        self._write(
            partial(inbox.acknowledge, mode=self.mode, operation=event.operation, digest=digest)
        )

    def verify(self, id: str) -> Action:
        """Ask the destination about an unknown. It stays unknown unless the answer is proof."""
        shown = self.show(id)
        if shown.state is not State.UNKNOWN:
            raise OperatorError(f"Cannot verify {id}, since it is not unknown. {shown.message}")
        action = self._store.read(partial(self._load, id))
        binding = self._runner.verifier(action)
        if binding.verify is None:
            raise OperatorError(f"{action.operation} has no verify method in {self.mode} mode.")
        self._runner.driver.drive(doubt.verify(self._setting, binding, action, None))
        self._runner.listeners.catch_up()
        return self.show(id)

    def reconcile(self, send: bool = False) -> Reconciled:
        """Make one pass: recover what dead workers left, and ask about each unknown.

        With `send`, it also runs what is approved and what `keep_payload` kept, through every
        guard. It does nothing for a paused operation but recover.
        """
        from actlatch.admin.admin import Admin
        from actlatch.admin.reconcile import Reconciler

        return Reconciler(Admin.of(self), self._runner).run_pass(send)

    def action(
        self,
        operation: str,
        *,
        id: str,
        target: str,
        exclude: Iterable[str] = (),
        inline: bool = False,
        verify: Callable[[Action], Any] | None = None,
        errors: Literal["http"] | None = None,
        not_sent: type[Exception] | tuple[type[Exception], ...] = (),
        refused: type[Exception] | tuple[type[Exception], ...] = (),
    ) -> Decorator:
        """Guard a function, so that calling it runs a request and returns the `Outcome`.

        `id` and `target` are templates over its arguments. The arguments are the payload, but for
        `self`, `cls` and those in `exclude`. With `inline`, it stays on the caller's thread and
        keeps its own deadline. `verify` finds the effect of an unknown, as an adapter's does.

        `errors="http"` is your word that it makes one HTTP write, with its client's retries off.
        What it raises or returns is then read by the HTTP adapter's rules. `not_sent` and `refused`
        name the exceptions that release or fail the action. A sign that the write may have taken
        effect outranks all three, and leaves the action unknown.
        """
        from actlatch.decorator.error_rules import ErrorRules
        from actlatch.decorator.function import GuardedFunction

        error_rules = ErrorRules(errors, not_sent, refused)

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            guarded = GuardedFunction(function, operation, id, target, exclude)
            decorated = Decorated(guarded, inline, verify, error_rules)
            self._register.add(decorated)
            if operation not in self._runner.bindings:
                LOG.warning("The policy does not list %s, so each call will be denied.", operation)

            def prepare(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Steps[Outcome[Any]]:
                call = guarded.prepare(args, kwargs)
                listed = self._runner.binding(call.request)
                policy = listed.operation
                may_store = policy is not None and bool(policy.approval or policy.keep_payload)
                revivable = may_store and guarded.is_revivable(call, args, kwargs)
                binding = decorated.bind(listed, self._setting.mode, call, revivable)
                return self._runner.steps(call.request, binding)

            def wrapper(*args: Any, **kwargs: Any) -> Outcome[Any]:
                return self._runner.drive(prepare(args, kwargs))

            async def async_wrapper(*args: Any, **kwargs: Any) -> Outcome[Any]:
                return await self._runner.adrive(prepare(args, kwargs))

            return functools.wraps(function)(async_wrapper if guarded.is_async else wrapper)

        return cast(Decorator, decorate)

    def tool(
        self,
        operation: str,
        *,
        id: str,
        target: str,
        exclude: Iterable[str] = (),
        inline: bool = False,
        verify: Callable[[Action], Any] | None = None,
        errors: Literal["http"] | None = None,
        not_sent: type[Exception] | tuple[type[Exception], ...] = (),
        refused: type[Exception] | tuple[type[Exception], ...] = (),
    ) -> ToolDecorator:
        """`action` for an agent framework: a call returns words for a model, then any result.

        The function keeps its name, docstring and parameters. A `StoreError` is logged, and told
        to the model as an unknown.
        """
        from actlatch.decorator.tool import as_tool

        guard = self.action(
            operation,
            id=id,
            target=target,
            exclude=exclude,
            inline=inline,
            verify=verify,
            errors=errors,
            not_sent=not_sent,
            refused=refused,
        )
        return cast(ToolDecorator, lambda function: as_tool(guard(function)))

    def close(self) -> None:
        """Refuse further runs and let go of the store. An overdue call can still record its end."""
        self._runner.close()
        super().close()

    def _write(self, body: Callable[[Transaction], T]) -> T:
        value = super()._write(body)
        self._runner.listeners.catch_up()
        return value


def runner_of(engine: Engine) -> Runner:
    """The engine's runner, for internal callers that need more than the public methods."""
    return engine._runner  # noqa: SLF001
