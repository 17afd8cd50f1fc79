"""The server that the host talks to. A method that has no handler here reaches nothing."""

import logging
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
import attrs
from mcp import types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from actlatch.gateway import approval, arguments, replies
from actlatch.gateway.calls import Ended, ToolCalls
from actlatch.gateway.host import Context, Host, HostRequest
from actlatch.gateway.passing import Passing
from actlatch.gateway.questions import Questions
from actlatch.gateway.upstream import Address, Exchange, Upstream, connected, trace_of
from actlatch.model.errors import RequestError, StoreError
from actlatch.model.states import State
from actlatch.model.text import printable

_LOG = logging.getLogger("actlatch")


@attrs.frozen(kw_only=True)
class Manner:
    """The command's `--ask`, `--pass` and `--as-text`."""

    ask: bool = False
    passed: Collection[str] = ()
    as_text: bool = False


class Gateway:
    def __init__(self, calls: ToolCalls, upstream: Upstream, host: Host, manner: Manner) -> None:
        self._calls, self._upstream, self._host, self._manner = calls, upstream, host, manner
        for name, options in calls.options.items():
            if tool := upstream.tools.get(name):
                arguments.check_names(name, options, tool.input_schema)
            elif name in upstream.needing_tasks:
                _LOG.warning("%s is hidden: it runs only as a task, which is not supported.", name)
            else:
                _LOG.warning("The policy lists %s, but the server has no such tool.", name)
            if not calls.policy.operations[name].targets:
                _LOG.warning("%s lists no targets, so every call of it is denied.", name)
        about = upstream.session.server_info or types.Implementation(name="actlatch", version="")
        self.server: Server[Any] = Server(
            about.name,
            version=about.version,
            title=about.title,
            instructions=upstream.session.instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        Passing(self.server, upstream, host)

    async def serve_stdio(self) -> None:
        options = self.server.create_initialization_options(NotificationOptions(True, True, True))
        # Left open: closing it would wait for a read that was abandoned.
        lines = _Input(open(0, encoding="utf-8", errors="replace", closefd=False))  # noqa: SIM115
        async with stdio_server(lines) as (incoming, outgoing):
            await self.server.run(incoming, outgoing, options)

    async def _list_tools(self, context: Context, _page: object) -> types.ListToolsResult:
        self._host.remember(context)
        await self._upstream.list_tools()
        # Each call is answered in full, so a tool that may also run as a task is not offered so.
        dropped = dict.fromkeys(["execution", *["output_schema"] * self._manner.as_text])
        tools = (tool for tool in self._upstream.tools.values() if tool.name in self._calls.options)
        return types.ListToolsResult(tools=[tool.model_copy(update=dropped) for tool in tools])

    async def _call_tool(
        self, context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        return await self._host.serve(context, call, partial(self._answer, call))

    async def _answer(
        self, call: types.CallToolRequestParams, request: HostRequest[types.CallToolResult]
    ) -> types.CallToolResult:
        upstream, name = self._upstream, call.name
        operation = self._calls.policy.operations.get(name)
        if operation is not None and name not in upstream.tools:
            with suppress(MCPError, TimeoutError):
                await upstream.list_tools()
        exchange = Exchange(
            upstream,
            operation.timeout if operation else 0,
            request.report_progress,
            request.ask,
            trace_of(call.meta),
        )
        try:
            ended = await self._run(call, exchange, request)
        except RequestError as error:
            reply = replies.error(f"NOT DONE: The input is not valid. {error}")
        except StoreError as error:
            _LOG.error("%s", printable(str(error)))
            reply = replies.store_failure(exchange)
        else:
            if operation is not None and operation.kind == "read":
                reply = replies.to_read(upstream, ended, exchange)
            elif operation is not None and operation.repeatable:
                reply = replies.to_repeatable(upstream, name, ended, exchange)
            else:
                reply = replies.to_action(upstream, name, ended, exchange)
            if operation is not None and operation.mock_result is not None:
                reply.content += replies.made_up(ended.outcome)
        if self._manner.as_text and reply is not exchange.reply:
            return replies.as_text(reply)
        return reply

    async def _run(
        self, call: types.CallToolRequestParams, exchange: Exchange, request: HostRequest[Any]
    ) -> Ended:
        tool = self._upstream.tools.get(call.name)
        schema = tool.input_schema if tool else None
        run = partial(self._calls.call, call.name, call.arguments or {}, schema, exchange)
        with self._calls.acting():
            ended = await run()
            if not self._manner.ask or ended.outcome.state is not State.HELD:
                return ended
            outcome = await approval.decided(self._calls.runner, ended.outcome, request.ask)
            return await run() if outcome is None else ended._replace(outcome=outcome)


class _Input(anyio.AsyncFile[str]):
    """The SDK's own read cannot be cancelled, so a signal would have to wait for a line."""

    async def readline(self) -> str:
        return await anyio.to_thread.run_sync(self.wrapped.readline, abandon_on_cancel=True)


@asynccontextmanager
async def opened(
    calls: ToolCalls, address: Address, manner: Manner | None = None
) -> AsyncIterator[Gateway]:
    host, manner = Host(), manner or Manner()
    async with connected(address, Questions(manner.passed, host.ask)) as upstream:
        try:
            yield Gateway(calls, upstream, host, manner)
        finally:
            await host.close()


async def serve(calls: ToolCalls, address: Address, manner: Manner) -> None:
    """Speak MCP on standard input and output, until the host closes the input.

    A cancel stores each call in flight as unknown, and then ends the server.
    """
    async with opened(calls, address, manner) as gateway:
        await gateway.serve_stdio()
