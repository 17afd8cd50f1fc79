"""The session with the real server, and one call to one of its tools."""

import asyncio
import contextvars
import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any, cast

import anyio
from jsonschema.validators import validator_for
from mcp import ClientSession, types
from mcp.client.subscriptions import SubscriptionLost, listen
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from referencing import Registry

from actlatch.gateway.host import Ask
from actlatch.gateway.process import Process, started
from actlatch.gateway.questions import Questions, Unanswered
from actlatch.gateway.remote import Remote, is_broken_reply, post_failure
from actlatch.model.adapter import Attempt
from actlatch.model.errors import ActlatchError, InDoubt, NoBytesLeft, NotSent, Refused
from actlatch.model.request import Request
from actlatch.model.text import printable
from actlatch.policy.schema.deadline import first_error, with_deadline

# A launcher such as npx may have to fetch the server first.
_START_S = 120
_LISTING_S = 30
_LISTEN_AGAIN_S = 5
_MOST_PAGES = 1000
# A question ends before its call's timeout, so that the server still has time to say so.
_SHARE_FOR_ANSWERS = 0.9
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_TRACESTATE = re.compile(r"[ -~]{1,512}")

# The server's command, or its URL.
Address = Sequence[str] | Remote


class Upstream:
    """`tools` is the server's last listing. `on_notice` is given each of its notifications.

    A remote server that restarts gets a new `session`.
    """

    session: ClientSession

    def __init__(self, server: Process | Remote, questions: Questions) -> None:
        self._server, self.questions = server, questions
        self.tools: dict[str, types.Tool] = {}
        self.needing_tasks: set[str] = set()
        self.on_notice: Callable[[types.ServerNotification], Awaitable[None]] | None = None
        self._watched: Counter[str] = Counter()
        self._renewing = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._newest: dict[str, asyncio.Task[None]] = {}

    @property
    def offers(self) -> types.ServerCapabilities:
        return self.session.server_capabilities or types.ServerCapabilities()

    @property
    def is_modern(self) -> bool:
        return self.session.protocol_version in MODERN_PROTOCOL_VERSIONS

    @property
    def is_remote(self) -> bool:
        return isinstance(self._server, Remote)

    @property
    def gone(self) -> bool:
        """Whether the server's process has ended, which is for good."""
        return isinstance(self._server, Process) and self._server.gone

    async def connect(self) -> None:
        """Begin a session. The one before it ends only if this succeeds."""
        ready: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
        keeper = self._start(self._keep_session(ready))
        try:
            self.session = await ready
        except BaseException:
            keeper.cancel()
            raise
        self._replace("session", keeper)
        self._listen_anew()
        await self._list_tools()
        for uri in () if self.is_modern else list(self._watched):
            with suppress(MCPError):
                await self._send("resources/subscribe", uri=uri)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(self._tasks)

    async def reach(self) -> None:
        """Make sure that a remote server still knows the session, and begin another if not.

        A call cannot find that out for itself: a proxy may answer "no such session" after the
        effect, so the call could be neither sent again nor released.
        """
        if not self.is_remote:
            return
        session = self.session
        try:
            if self.is_modern:
                await session.send_discover(session.protocol_version or "")
            else:
                await session.send_ping()
        except (ConnectionClosedError, RequestTimeoutError):
            raise
        except MCPError as error:
            lacks_ping = error.code == types.METHOD_NOT_FOUND and not self.is_modern
            if isinstance(error, SessionNotFoundError) or not lacks_ping:
                async with self._renewing:
                    if self.session is session:
                        await self.connect()

    async def list_tools(self) -> None:
        """Bring `tools` up to date. If the server is away, keep the old list to answer repeats."""
        if self.gone:
            return
        with anyio.fail_after(_LISTING_S):
            try:
                await self.reach()
            except MCPError:
                return
            await self._list_tools()

    async def subscribe(self, uri: str) -> None:
        if not self.is_modern:
            await self.reach()
            await self._send("resources/subscribe", uri=uri)
        self._watched[uri] += 1
        self._listen_anew()

    async def unsubscribe(self, uri: str, for_all: bool = False) -> None:
        self._watched -= Counter({uri: self._watched[uri] if for_all else 1})
        self._listen_anew()
        if not self.is_modern and uri not in self._watched:
            await self._send("resources/unsubscribe", uri=uri)

    async def set_log_level(self, level: str) -> None:
        """A modern server is asked for all its logs with each request."""
        if not self.is_modern and self.offers.logging is not None:
            await self._send("logging/setLevel", level=level)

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

    async def _keep_session(self, ready: asyncio.Future[ClientSession]) -> None:
        """The SDK's contexts must end in the task that began them, so a session has its own."""
        server = self._server
        try:
            async with (
                server.streams()
                if isinstance(server, Remote)
                else nullcontext((server.incoming, server.outgoing)) as streams,
                ClientSession(
                    streams[0],
                    streams[1],
                    message_handler=self._hear,
                    client_info=types.Implementation(name="actlatch", version=version("actlatch")),
                    validate_tool_results=False,
                    **self.questions.callbacks(),
                ) as session,
            ):
                try:
                    await _greet(session)
                except Exception as error:
                    # From here, since the contexts would wrap it in a group.
                    ready.set_exception(error)
                    return
                ready.set_result(session)
                await anyio.sleep_forever()
        except Exception as error:
            if not ready.done():
                ready.set_exception(RuntimeError(type(error).__name__))

    async def _list_tools(self) -> None:
        if self.offers.tools is None:
            return
        tools: dict[str, types.Tool] = {}
        cursors: list[str] = []
        for _ in range(_MOST_PAGES):
            page = types.PaginatedRequestParams(cursor=cursors[-1]) if cursors else None
            try:
                listing = await self.session.list_tools(params=page)
            except MCPError as error:
                if cursors[-1:] != [""] or error.code != types.INVALID_PARAMS:
                    raise
                break
            tools |= {tool.name: tool for tool in listing.tools}
            # An empty cursor is one like any other, but some servers mean "no more" by it. They
            # refuse it, or begin again.
            cursor = listing.next_cursor
            if cursor is None or ("" in cursors and cursor in cursors):
                break
            cursors.append(cursor)
        else:
            raise MCPError(types.INTERNAL_ERROR, "The list of tools does not end")
        self.tools = {name: tool for name, tool in tools.items() if not _needs_tasks(tool)}
        self.needing_tasks = tools.keys() - self.tools.keys()

    def _listen_anew(self) -> None:
        if self.is_modern:
            self._replace("listening", self._start(self._listen()))

    async def _listen(self) -> None:
        """A modern server tells of changes only while it is asked to. They arrive in `_hear`."""
        while not self.gone:
            with suppress(MCPError, SubscriptionLost):
                async with listen(
                    self.session,
                    tools_list_changed=True,
                    prompts_list_changed=True,
                    resources_list_changed=True,
                    resource_subscriptions=list(self._watched),
                ) as events:
                    async for _ in events:
                        pass
            if not self.is_remote:
                return
            await anyio.sleep(_LISTEN_AGAIN_S)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        # It outlives the request that starts it, and so must not share its trace.
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _replace(self, job: str, task: asyncio.Task[None]) -> None:
        if job in self._newest:
            self._newest[job].cancel()
        self._newest[job] = task

    async def _send(self, method: str, **params: str) -> None:
        request = types.Request[dict[str, Any], str](method=method, params=params)
        await self.session.send_request(request, types.EmptyResult)

    async def _hear(self, message: types.ServerNotification | Exception) -> None:
        if self.on_notice and not isinstance(message, Exception):
            await self.on_notice(message)


async def _greet(session: ClientSession) -> None:
    try:
        await session.initialize()
    except ConnectionClosedError:
        raise
    except MCPError:
        # A server of the newest protocol alone has no handshake, and may say so with any code.
        await session.discover()


def _needs_tasks(tool: types.Tool) -> bool:
    return tool.execution is not None and tool.execution.task_support == "required"


def trace_of(meta: Mapping[str, Any] | None) -> dict[str, Any]:
    """The trace context in a request's `_meta`, if it is well formed."""
    trace = {}
    for key, form in (("traceparent", _TRACEPARENT), ("tracestate", _TRACESTATE)):
        value = (meta or {}).get(key)
        if not isinstance(value, str) or not form.fullmatch(value):
            break
        trace[key] = value
    return trace


@lru_cache(maxsize=256)
def _output_validator(text: str) -> Any:
    schema = json.loads(text)
    draft = validator_for(schema)
    draft.check_schema(schema)
    return with_deadline(draft)(schema, registry=Registry())


@asynccontextmanager
async def connected(
    address: Address, questions: Questions | None = None
) -> AsyncIterator[Upstream]:
    """Start or reach the server, and list its tools."""
    name = address.host if isinstance(address, Remote) else address[0]
    async with nullcontext(address) if isinstance(address, Remote) else started(address) as server:
        upstream = Upstream(server, questions or Questions())
        try:
            await _open(upstream, f"The MCP server {printable(name, 200)}")
            yield upstream
        finally:
            await upstream.close()


async def _open(upstream: Upstream, server: str) -> None:
    try:
        with anyio.fail_after(_START_S):
            await upstream.connect()
    except TimeoutError:
        raise ActlatchError(f"{server} did not answer in time.") from None
    except ConnectionClosedError as error:
        if upstream.is_remote:
            raise ActlatchError(f"{server} {_why_unreachable(error)}") from None
        raise ActlatchError(f"{server} ended before it answered. Try its command alone.") from None
    except (MCPError, RuntimeError, ValueError) as error:
        what = f"error {error.code}" if isinstance(error, MCPError) else type(error).__name__
        advice = " Check the path in --url." * upstream.is_remote
        raise ActlatchError(f"{server} failed as it started ({what}).{advice}") from None


def _why_unreachable(error: ConnectionClosedError) -> str:
    failure = post_failure(error)
    if failure is None or isinstance(failure, NoBytesLeft):
        return "cannot be reached. Check --url, that the server runs, and any certificate."
    status = failure.code.removeprefix("http_")
    if status.startswith("3"):
        return f"redirects (HTTP {status}). Give --url the last address, with or without a final /."
    advice = " Check the credentials that --header names." * (status in ("401", "403"))
    return f"answered HTTP {status}.{advice}"


class Exchange:
    """The adapter for one call. What the server said stays in `reply`, for the model alone."""

    def __init__(
        self,
        upstream: Upstream,
        timeout_s: float,
        progress: ProgressFnT,
        ask: Ask,
        trace: dict[str, Any],
    ) -> None:
        self._ask, self._trace = ask, trace
        self._rounds = 0
        self._upstream, self.timeout_s, self._progress = upstream, timeout_s, progress
        self.written = False
        self.reply: types.CallToolResult | None = None
        # The protocol error that `reply` stands for, and whether the tool was seen at work.
        self.error: types.ErrorData | None = None
        self.began = False
        self.on_progress: Callable[[], None] | None = None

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

    async def _note_progress(
        self, progress: float, total: float | None, message: str | None
    ) -> None:
        self.began = True
        if self.on_progress:
            self.on_progress()
        await self._progress(progress, total, message)

    async def _call(self, request: Request) -> types.CallToolResult:
        questions = self._upstream.questions
        deadline = anyio.current_time() + _SHARE_FOR_ANSWERS * self.timeout_s
        self.reply = self.error = None
        await self._reach()
        self.written, self._rounds = True, 0
        questions.deadlines.append(deadline)
        try:
            self.reply = await questions.completed(
                partial(self._send, request), self._ask, deadline
            )
        except RequestTimeoutError:
            raise InDoubt("no_answer", timed_out=True) from None
        except ConnectionClosedError as error:
            lost = InDoubt("connection_lost" if self._upstream.is_remote else "server_gone")
            raise (self._rounds == 1 and post_failure(error)) or lost from None
        except MCPError as error:
            self.error, said = error.error, types.TextContent(text=error.message)
            self.reply = types.CallToolResult(content=[said], is_error=True)
            if isinstance(error, Unanswered):
                # A server may not count on a second round, so it must not act in the first.
                raise (InDoubt if self.began else NotSent)("input_required") from None
            if self._upstream.is_remote and is_broken_reply(error):
                raise InDoubt("bad_reply") from None
            raise InDoubt(f"rpc_error_{error.code}") from None
        except (RuntimeError, ValueError):
            raise InDoubt("bad_reply") from None
        finally:
            questions.deadlines.remove(deadline)
        return self.reply

    async def _reach(self) -> None:
        if self._upstream.gone:
            raise NotSent("server_gone")
        try:
            with anyio.fail_after(self.timeout_s / 2):
                await self._upstream.reach()
        except (MCPError, TimeoutError, RuntimeError, ValueError) as error:
            failure = post_failure(error) if isinstance(error, ConnectionClosedError) else None
            raise NoBytesLeft(failure.code if failure else "server_unreachable") from None

    async def _send(
        self,
        request: Request,
        input_responses: types.InputResponses | None,
        request_state: str | None,
    ) -> types.CallToolResult | types.InputRequiredResult:
        self.began |= self._rounds > 0
        self._rounds += 1
        # Only the name and the arguments were judged, so nothing else goes on but the trace.
        # The engine stops waiting at the timeout, and a late answer gets as long again.
        return await self._upstream.session.call_tool(
            request.operation,
            dict(request.payload),
            2 * self.timeout_s,
            self._note_progress,
            meta=cast(types.RequestParamsMeta, self._trace) or None,
            allow_input_required=True,
            input_responses=input_responses,
            request_state=request_state,
        )
