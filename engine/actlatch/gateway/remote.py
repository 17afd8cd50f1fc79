"""A server that is reached over Streamable HTTP."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import attrs
import httpx2
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from actlatch.adapters.http.status import NOT_SENT
from actlatch.model.errors import InDoubt, NoBytesLeft, NotSent
from actlatch.model.payload import canonical

_CONNECT_S = 10
_LARGEST_EVENT_BYTES = 256 * 1024 * 1024
# With these, the body may be a protocol error, which the SDK reads.
_PROTOCOL_STATUSES = (400, 404)
# The errors that the SDK makes up for a reply that holds no message.
_BROKEN_CODES = (types.PARSE_ERROR, types.INVALID_REQUEST, types.CONNECTION_CLOSED)
_BARE_STATUSES = (
    (types.METHOD_NOT_FOUND, "Not Found"),
    (types.INTERNAL_ERROR, "Server returned an error response"),
)


@attrs.frozen(repr=False)
class Remote:
    """The URL and the headers may both hold secrets. Only `host` is ever shown."""

    url: str
    headers: Mapping[str, str] = attrs.field(factory=dict)

    @property
    def host(self) -> str:
        return httpx2.URL(self.url).netloc.decode()

    @property
    def destination(self) -> bytes:
        """What an approval covers. It has no login, so that an approval outlasts a new token."""
        return canonical(["mcp", str(httpx2.URL(self.url).copy_with(userinfo=b""))])

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        """The streams that an SDK session takes. Each message is posted once."""
        # Its warnings quote URLs and the text of errors.
        logging.getLogger("mcp.client.streamable_http").disabled = True
        # A connection that is kept open may have died unseen, and to write to it would leave doubt.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        async with (
            httpx2.AsyncClient(
                transport=_Transport(limits=limits),
                headers=dict(self.headers),
                timeout=httpx2.Timeout(None, connect=_CONNECT_S),
                max_redirects=0,
            ) as client,
            streamable_http_client(
                self.url,
                http_client=client,
                max_sse_event_size=_LARGEST_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams


class _PostFailed(httpx2.TransportError):
    """`signal` says what that means for the message in the POST."""

    def __init__(self, signal: NotSent | InDoubt) -> None:
        super().__init__(signal.code)
        self.signal = signal


class _Transport(httpx2.AsyncHTTPTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # The SDK resumes a broken reply with a GET, whose failure says nothing of the call.
        if request.method != "POST":
            return await super().handle_async_request(request)
        try:
            response = await super().handle_async_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            raise _PostFailed(NoBytesLeft("connect_failed")) from None
        status = response.status_code
        if response.is_success or status in _PROTOCOL_STATUSES:
            return response
        await response.aclose()
        raise _PostFailed((NotSent if status in NOT_SENT else InDoubt)(f"http_{status}"))


def post_failure(error: ConnectionClosedError) -> NotSent | InDoubt | None:
    """What is known of a request whose POST found no connection, or got an HTTP error."""
    return error.__cause__.signal if isinstance(error.__cause__, _PostFailed) else None


def is_broken_reply(error: MCPError) -> bool:
    """Whether the error may be a proxy's or the SDK's, so that its words say nothing of a tool."""
    return (
        isinstance(error, SessionNotFoundError)
        or error.code in _BROKEN_CODES
        or (error.code, error.message) in _BARE_STATUSES
    )
