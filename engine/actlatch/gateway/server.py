"""The server that the host talks to. A method that has no handler here reaches nothing."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from actlatch.gateway import arguments, replies
from actlatch.gateway.calls import ToolCalls
from actlatch.gateway.passing import Passing
from actlatch.gateway.upstream import Exchange, Upstream, connected
from actlatch.model.errors import RequestError, StoreError
from actlatch.model.text import printable

T = TypeVar("T")

_LOG = logging.getLogger("actlatch")


class Gateway:
    def __init__(self, calls: ToolCalls, upstream: Upstream) -> None:
        self._calls, self._upstream = calls, upstream
        for name, options in calls.options.items():
            if tool := upstream.tools.get(name):
                arguments.check_names(name, options, tool.input_schema)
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
        self._passing = Passing(self.server, upstream)

    async def serve_stdio(self) -> None:
        options = self.server.create_initialization_options(NotificationOptions(True, True, True))
        async with stdio_server() as (incoming, outgoing):
            await self.server.run(incoming, outgoing, options)

    async def _list_tools(
        self, context: ServerRequestContext[Any], _page: object
    ) -> types.ListToolsResult:
        self._passing.remember(context)
        await self._upstream.list_tools()
        tools = self._upstream.tools.values()
        return types.ListToolsResult(tools=[t for t in tools if t.name in self._calls.options])

    async def _call_tool(
        self, context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        calls, upstream, name = self._calls, self._upstream, call.name
        operation = calls.policy.operations.get(name)
        if operation is not None and name not in upstream.tools:
            with suppress(MCPError, TimeoutError):
                await upstream.list_tools()
        schema = upstream.tools[name].input_schema if name in upstream.tools else None
        exchange = Exchange(
            upstream, operation.timeout if operation else 0, context.session.report_progress
        )
        try:
            ended = await _cancelled_once(calls.call(name, call.arguments or {}, schema, exchange))
        except RequestError as error:
            return replies.error(f"NOT DONE: The input is not valid. {error}")
        except StoreError as error:
            _LOG.error("%s", printable(str(error)))
            return replies.store_failure(exchange)
        if operation is not None and operation.kind == "read":
            return replies.to_read(upstream, ended, exchange)
        return replies.to_action(upstream, name, ended, exchange)


async def _cancelled_once(work: Coroutine[Any, Any, T]) -> T:
    """The SDK cancels at every await, which would also stop the engine from storing the cancel."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([task])
        raise


@asynccontextmanager
async def opened(calls: ToolCalls, argv: Sequence[str]) -> AsyncIterator[Gateway]:
    async with connected(argv) as upstream:
        yield Gateway(calls, upstream)


async def serve(calls: ToolCalls, argv: Sequence[str]) -> None:
    """Speak MCP on standard input and output, until the host closes the input."""
    async with opened(calls, argv) as gateway:
        await gateway.serve_stdio()
