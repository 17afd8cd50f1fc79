"""A tool call as a run of the engine."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractContextManager, AsyncExitStack, nullcontext
from functools import partial
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

import attrs

from actlatch.adapters import registry
from actlatch.adapters.mcp.options import McpOptions
from actlatch.drivers import asynchronous
from actlatch.drivers.runner import Runner
from actlatch.gateway import arguments, read_deadline, repeats, tool_errors
from actlatch.gateway.defaults import Spellings
from actlatch.gateway.route import going_to
from actlatch.gateway.upstream import Exchange
from actlatch.model.errors import RequestError
from actlatch.model.outcome import Outcome
from actlatch.model.payload import FrozenDict
from actlatch.model.request import Request, validate
from actlatch.model.states import Mode, Reason, State
from actlatch.policy.options import read_options
from actlatch.policy.policy import Policy
from actlatch.run import bindings, messages
from actlatch.run.bindings import Binding
from actlatch.run.claims import PreconditionUnmet
from actlatch.run.instructions import Read, Sleep, Steps, Write
from actlatch.run.opening import open_under
from actlatch.store import actions
from actlatch.store.base import Transaction

_POLL_S = 0.1
_TRIES_FOR_AN_ID = 3


class Ended(NamedTuple):
    """`differs` says that the outcome is about an earlier call with other arguments."""

    outcome: Outcome[Any]
    differs: bool = False


def tools_only(policy: Policy) -> Policy:
    """The policy without its other operations, which an agent must not reach as tools."""
    tools = {
        name: operation
        for name, operation in policy.operations.items()
        if registry.find(operation.adapter).is_tool
    }
    return attrs.evolve(policy, operations=FrozenDict(tools))


class ToolCalls:
    """Runs calls to the policy's MCP tools, for a `with` block.

    `by` is who asks for them, and `destination` names a remote server.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        store: str | None,
        mode: str | None,
        by: str | None = None,
        destination: bytes | None = None,
    ) -> None:
        self._by = by
        self.policy = tools_only(policy)
        self._store, self._setting = open_under(self.policy, store, mode, create=True)
        self._runner = Runner(self._store, self._setting, {})
        if destination is not None:
            for name, binding in self._runner.bindings.items():
                self._runner.bindings[name] = going_to(destination, binding)
        self.mode = self._setting.mode
        self.options: Mapping[str, McpOptions] = {
            name: read_options(operation) for name, operation in self.policy.operations.items()
        }
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._runner.close()
        self._store.close()

    @property
    def runner(self) -> Runner:
        return self._runner

    def acting(self) -> AbstractContextManager[None]:
        """Within `with`, calls are recorded as asked for by `by`."""
        return nullcontext() if self._by is None else self._runner.acting_for(self._by)

    async def call(
        self, tool: str, given: arguments.Data, schema: arguments.Data | None, exchange: Exchange
    ) -> Ended:
        """`schema` is the tool's input schema, or None if the server has no such tool."""
        # The id of a read, or of a call that is denied before it has one.
        bare = Request(f"{tool}:call", tool, tool, given)
        if tool not in self.options:
            return Ended(await self._runner.adrive(self._runner.steps(bare, bindings.UNLISTED)))
        binding, options = self._bind(tool, exchange), self.options[tool]
        operation = self.policy.operations[tool]
        try:
            if schema is None:
                raise RequestError("the server has no such tool")
            request, series = self._request(bare, schema)
        except RequestError as error:
            refusing = attrs.evolve(binding, targets=partial(_refuse, error))
            return Ended(await self._runner.adrive(self._runner.steps(bare, refusing)))
        if operation.kind == "read":
            return Ended(await self._runner.adrive(self._runner.steps(request, binding)))
        spellings = Spellings(request.payload, schema)
        if operation.repeatable:
            steps = self._runner.steps(request, _identified(binding, spellings))
            return Ended(await self._runner.adrive(steps))
        recipients = _recipients(options, request) if operation.stop_on_unknown else []
        differs: list[bool] = []
        # The window is measured now, since the call may wait long for its turn.
        window_start = await asynchronous.drive(self._runner.driver, _now()) - options.repeat_window

        def action_steps() -> Steps[Outcome[Any]]:
            if operation.stop_on_unknown and self.mode in (Mode.LIVE, Mode.MOCK):
                yield from self._wait_for_earlier(recipients)
            if options.id is not None:
                return (yield from self._runner.steps(request, _identified(binding, spellings)))
            is_personal = self._by is not None and options.repeat_key is None
            call = repeats.ToolCall(request, spellings, series, window_start, is_personal)
            ended = yield from self._repeat_steps(call, binding, schema)
            differs.append(ended.differs)
            return ended.outcome

        async with AsyncExitStack() as turns:
            # In one order, so that two calls cannot each wait for the other.
            for recipient in sorted(recipients):
                await turns.enter_async_context(self._turns.setdefault(recipient, asyncio.Lock()))
            return Ended(await self._runner.adrive(action_steps()), any(differs))

    def _bind(self, tool: str, exchange: Exchange) -> Binding:
        # Naming a caller means that, once approved, only the same tool call can send it.
        binding = attrs.evolve(
            self._runner.bindings[tool], caller=messages.AGENT, revivable=False, carries_key=False
        )
        options, operation = self.options[tool], self.policy.operations[tool]
        binding = attrs.evolve(binding, targets=partial(_recipients, options))
        if self.mode is Mode.MOCK:
            return binding
        if operation.kind == "read":
            binding = attrs.evolve(binding, adapter_name="mcp")
            return read_deadline.extended(binding, operation, exchange)
        submit = partial(tool_errors.submit, options, exchange) if self.mode is Mode.LIVE else None
        return attrs.evolve(binding, adapter_name="mcp", submit=submit)

    def _request(self, bare: Request, schema: arguments.Data) -> tuple[Request, list[str]]:
        """For a call that is stored and has no `id`, also each series that its id may come from."""
        tool, given, options = bare.operation, bare.payload, self.options[bare.operation]
        arguments.check_input(given, schema)
        id, series = bare.id, []
        if options.id is not None:
            id = arguments.fill(options.id, given)
        elif self.policy.operations[tool].kind != "read":
            keys = arguments.repeat_keys(options, given, schema)
            series = [repeats.series(self._setting, tool, key) for key in keys]
            if self._by is not None and options.repeat_key is None:
                series.insert(0, repeats.series(self._setting, tool, keys[0], self._by))
            id = series[0]
        target = tool if options.target is None else arguments.target(options.target, given)
        validate(request := Request(id, tool, target, given))
        return request, series

    def _wait_for_earlier(self, recipients: list[str]) -> Steps[None]:
        """Wait for earlier calls in flight: this call may be the retry of a killed gateway's."""
        digests = set(map(self._setting.recipient_digest, recipients))

        def under_way(tx: Transaction) -> set[str]:
            found = actions.unconfirmed(tx, self._setting.space, State.SUBMITTED)
            running = (each for each in found if each.is_leased(tx.now) and not each.repeatable)
            return {each.id for each in running if not digests.isdisjoint(each.recipients.split())}

        earlier: set[str] = yield Read(under_way)
        while earlier:
            yield Sleep(_POLL_S)
            earlier &= yield Read(under_way)

    def _repeat_steps(
        self, call: repeats.ToolCall, binding: Binding, schema: arguments.Data
    ) -> Steps[Ended]:
        choose = partial(repeats.choose, self._setting, call)
        conflicts = 0
        while True:
            request: Request = yield Write(choose, False)
            own = attrs.evolve(
                _identified(binding, Spellings(request.payload, schema)),
                replays_any_payload=True,
                # Otherwise a released call and its correction, under two ids, could both be sent.
                precondition=partial(repeats.is_chosen, self._setting, call, request),
            )
            run, steps = self._runner.start(request, own)
            try:
                outcome = yield from steps
            except PreconditionUnmet:
                continue
            # A conflict says that the action was released meanwhile, and that this sent nothing.
            conflicts += 1
            if outcome.reason != Reason.ID_CONFLICT or conflicts == _TRIES_FOR_AN_ID:
                return Ended(outcome, run.differs or request.payload != call.request.payload)


def _recipients(options: McpOptions, request: Request) -> list[str]:
    listed = options.target and arguments.recipients(options.target, request.payload)
    return listed or [request.target]


def _identified(binding: Binding, spellings: Spellings) -> Binding:
    return attrs.evolve(binding, identity=spellings.shortest, older_identities=lambda: spellings)


def _now() -> Steps[float]:
    now: float = yield Read(lambda tx: tx.now)
    return now


def _refuse(error: RequestError, _request: Request) -> None:
    raise error
