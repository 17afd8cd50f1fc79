"""The session with the real server, and one call to one of its tools."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import anyio
from jsonschema.validators import validator_for
from mcp import ClientSession, types
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from referencing import Registry

from actlatch.gateway.process import Process, started
from actlatch.model.adapter import Attempt
from actlatch.model.errors import ActlatchError, InDoubt, NotSent, Refused
from actlatch.model.request import Request
from actlatch.model.text import printable
from actlatch.policy.schema.deadline import first_error, with_deadline

# A launcher such as npx may have to fetch the server first.
_START_S = 120
_LISTING_S = 30
_MOST_PAGES = 1000


class Upstream:
    """`tools` is the server's last listing. `on_notice` is given each of its notifications.

    The session offers the server no sampling, elicitation or roots: the policy could not judge
    what came of them.
    """

    def __init__(self, process: Process) -> None:
        self.process = process
        self.tools: dict[str, types.Tool] = {}
        self.on_notice: Callable[[types.ServerNotification], Awaitable[None]] | None = None
        self.session = ClientSession(
            process.incoming,
            process.outgoing,
            message_handler=self._hear,
            client_info=types.Implementation(name="actlatch", version=version("actlatch")),
            validate_tool_results=False,
        )

    @property
    def offers(self) -> types.ServerCapabilities:
        return self.session.server_capabilities or types.ServerCapabilities()

    async def greet(self) -> None:
        try:
            await self.session.initialize()
        except MCPError as error:
            # A server of the newest protocol alone has no handshake.
            if error.code not in (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND):
                raise
            await self.session.discover()

    async def list_tools(self) -> None:
        """Bring `tools` up to date. If the server is dead, keep the old list to answer repeats."""
        if self.process.gone or self.offers.tools is None:
            return
        tools: dict[str, types.Tool] = {}
        page = None
        with anyio.fail_after(_LISTING_S):
            for _ in range(_MOST_PAGES):
                listing = await self.session.list_tools(params=page)
                tools |= {tool.name: tool for tool in listing.tools}
                if not listing.next_cursor:
                    self.tools = tools
                    return
                page = types.PaginatedRequestParams(cursor=listing.next_cursor)
        raise MCPError(types.INTERNAL_ERROR, "The list of tools does not end")

    def fits_output_schema(self, name: str, result: types.CallToolResult) -> bool:
        """Check a result against its output schema as the SDK's client does, with a deadline."""
        tool = self.tools.get(name)
        if tool is None or tool.output_schema is None:
            return True
        if "structured_content" not in result.model_fields_set:
            return False
        try:
            validator = _output_validator(json.dumps(tool.output_schema))
            return first_error(validator, result.structured_content) is None
        except Exception:
            # The schema is broken or too slow, so the result is not known to fit.
            return False

    async def _hear(self, message: types.ServerNotification | Exception) -> None:
        if self.on_notice and not isinstance(message, Exception):
            await self.on_notice(message)


@lru_cache(maxsize=256)
def _output_validator(text: str) -> Any:
    schema = json.loads(text)
    draft = validator_for(schema)
    draft.check_schema(schema)
    return with_deadline(draft)(schema, registry=Registry())


@asynccontextmanager
async def connected(argv: Sequence[str]) -> AsyncIterator[Upstream]:
    """Start the server and list its tools. Any `ActlatchError` comes out bare, not in a group."""
    failure = None
    async with started(argv) as process:
        upstream = Upstream(process)
        async with upstream.session:
            try:
                await _open(upstream, printable(argv[0], 200))
                yield upstream
            except ActlatchError as error:
                failure = error
    if failure is not None:
        raise failure


async def _open(upstream: Upstream, program: str) -> None:
    try:
        with anyio.fail_after(_START_S):
            await upstream.greet()
            await upstream.list_tools()
    except TimeoutError:
        raise ActlatchError(f"The MCP server {program} did not answer in time.") from None
    except ConnectionClosedError:
        raise ActlatchError(
            f"The MCP server {program} ended before it answered. Try its command alone."
        ) from None
    except (MCPError, RuntimeError, ValueError) as error:
        what = f"error {error.code}" if isinstance(error, MCPError) else type(error).__name__
        raise ActlatchError(f"The MCP server {program} failed as it started ({what}).") from None


class Exchange:
    """The adapter for one call. What the server said stays in `reply`, for the model alone."""

    def __init__(self, upstream: Upstream, timeout_s: float, progress: ProgressFnT) -> None:
        self._upstream, self._timeout_s, self._progress = upstream, timeout_s, progress
        self.written = False
        self.reply: types.CallToolResult | None = None

    async def submit(self, request: Request, _attempt: Attempt) -> dict[str, Any]:
        reply = await self._call(request)
        if reply.is_error:
            raise InDoubt("tool_error")
        if not self._upstream.fits_output_schema(request.operation, reply):
            raise InDoubt("bad_output")
        return reply.model_dump(by_alias=True, mode="json", exclude_unset=True)

    async def read(self, request: Request) -> None:
        if (await self._call(request)).is_error:
            raise Refused("tool_error")

    async def _call(self, request: Request) -> types.CallToolResult:
        if self._upstream.process.gone:
            raise NotSent("server_gone")
        self.written = True
        try:
            # Only the name and the arguments were judged, so nothing else of the call goes on.
            # The engine stops waiting at the timeout, and a late answer gets as long again.
            self.reply = await self._upstream.session.call_tool(
                request.operation, dict(request.payload), 2 * self._timeout_s, self._progress
            )
        except RequestTimeoutError:
            raise InDoubt("no_answer", timed_out=True) from None
        except ConnectionClosedError:
            raise InDoubt("server_gone") from None
        except MCPError as error:
            said = types.TextContent(text=error.message)
            self.reply = types.CallToolResult(content=[said], is_error=True)
            raise InDoubt(f"rpc_error_{error.code}") from None
        except (RuntimeError, ValueError):
            raise InDoubt("bad_reply") from None
        return self.reply
