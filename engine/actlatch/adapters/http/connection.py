"""Carrying one HTTP request, under one deadline, and knowing whether any of it left.

This uses httpcore, the transport under httpx, in place of `httpx.Client`. The client keeps
cookies, logs URLs, and times each read apart, so a dripping server could hold it for ever.
Here every byte passes `_Stream`, so "not sent" rests on no write having begun, and never on
the type of an exception.
"""

import logging
import ssl
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from contextvars import ContextVar
from functools import partial
from typing import Any

import attrs
import httpcore
import httpx

from actlatch.adapters.connect import connect_within
from actlatch.adapters.http.reply import LATE, LOST, MAX_REPLY_BYTES, TOO_LARGE, UNDECODABLE, Reply
from actlatch.adapters.http.request import Route
from actlatch.adapters.tls import trust
from actlatch.model.errors import InDoubt, NoBytesLeft
from actlatch.model.process_local import current_owner

# A request that crosses the server's close of an idle connection is a needless unknown.
# Common servers wait two seconds or more, so a connection is given up well before that.
_KEEP_ALIVE_S = 1.0
_LONGEST_MARGIN_S = 0.5
_PIECE_BYTES = 16 * 1024
_ZLIB_CODINGS = frozenset({"gzip", "x-gzip", "deflate"})
_OTHER_CODINGS = frozenset({"br", "zstd", "compress", "x-compress"})
_MOST_CODINGS = 3


@attrs.define
class _Call:
    """`deadline` is the one in force. It is `last_deadline` only while a status is awaited."""

    deadline: float
    last_deadline: float
    tls: bool
    is_cancelled: Callable[[], bool]
    handshaking: bool = False
    written: bool = False
    heard: bool = False

    def seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise httpcore.TimeoutException
        return left


_CALL: ContextVar[_Call] = ContextVar("actlatch_http_call")

# At DEBUG, httpcore logs hosts and reply headers. The host program's own calls still do.
for _name in ("connection", "http11", "proxy"):
    logging.getLogger(f"httpcore.{_name}").addFilter(lambda _record: _CALL.get(None) is None)


class Connection:
    """At most one connection, for one caller at a time."""

    def __init__(self, route: Route) -> None:
        proxy = None
        if route.proxy is not None:
            login = (route.proxy.username.encode(), route.proxy.password.encode())
            proxy = httpcore.Proxy(_core(route.proxy), auth=login if any(login) else None)
        self._made_for = (current_owner(), route)
        self._pool = httpcore.ConnectionPool(
            ssl_context=trust(route.ca_file, httpx.create_ssl_context, route.client)
            if route.tls or route.ca_file
            else None,
            proxy=proxy,
            max_connections=1,
            keepalive_expiry=_KEEP_ALIVE_S,
            retries=0,
            network_backend=_Backend(),
        )

    def serves(self, route: Route) -> bool:
        return self._made_for == (current_owner(), route)

    def close(self) -> None:
        """Sends nothing, so a forked child can close its copy and leave the parent's intact."""
        self._pool.close()

    def exchange(
        self, request: httpx.Request, deadline: float, is_cancelled: Callable[[], bool]
    ) -> Reply:
        """The reply, once it has a status. Without one, raises `NoBytesLeft` or `InDoubt`."""
        # Time out a little early, so that the engine is still waiting to hear the result. Only the
        # wait for a status uses the whole deadline.
        early = deadline - min(_LONGEST_MARGIN_S, (deadline - time.monotonic()) / 5)
        call = _Call(early, deadline, tls=request.url.scheme == "https", is_cancelled=is_cancelled)
        reply = None
        token = _CALL.set(call)
        try:
            outgoing = httpcore.Request(
                request.method,
                _core(request.url),
                headers=request.headers.raw,
                content=request.content,
            )
            with closing(self._pool.handle_request(outgoing)) as response:
                if not call.heard:
                    # Left over from a server that answered an earlier request twice.
                    raise httpcore.RemoteProtocolError
                if time.monotonic() < early:
                    call.deadline = early
                reply = _read(response)
        except Exception as error:
            failure = _failure(call, error)
            # A tunnel whose handshake failed would stay in the pool and fill it.
            self._pool.close()
        finally:
            _CALL.reset(token)
        if reply is None:
            # Raised out here, so that the library's error, which may quote a URL, is not chained.
            raise failure
        return reply


def _failure(call: _Call, error: Exception) -> NoBytesLeft | InDoubt:
    late = isinstance(error, httpcore.TimeoutException | TimeoutError)
    if call.written:
        return InDoubt(LATE if late else LOST, timed_out=late)
    if isinstance(error, NoBytesLeft):
        return error
    if late:
        return NoBytesLeft("connect_timeout")
    if isinstance(error, httpcore.ProxyError):
        return NoBytesLeft("proxy_refused")
    return NoBytesLeft("tls_failed" if call.handshaking else "connect_failed")


def _read(response: httpcore.Response) -> Reply:
    headers = httpx.Headers(response.headers)
    body, fault = _receive(response)
    if body:
        body, fault = _inflate(body, headers.get_list("content-encoding", split_commas=True))
    return Reply(response.status, headers, body, fault)


def _receive(response: httpcore.Response) -> tuple[bytes, str | None]:
    """The whole body as it was sent, or nothing and a fault."""
    body = bytearray()
    try:
        for piece in response.iter_stream():
            body += piece
            if len(body) > MAX_REPLY_BYTES:
                return b"", TOO_LARGE
    except httpcore.TimeoutException:
        return b"", LATE
    except (httpcore.NetworkError, httpcore.ProtocolError):
        return b"", LOST
    return bytes(body), None


def _inflate(body: bytes, codings: list[str]) -> tuple[bytes, str | None]:
    """Not left to httpx, whose decoders take no limit: two layers make a gigabyte of a kilobyte."""
    # Other words, such as "identity" or a misplaced "UTF-8", name no compression.
    layers = [name for name in map(str.lower, codings) if name in _ZLIB_CODINGS | _OTHER_CODINGS]
    if len(layers) > _MOST_CODINGS or _OTHER_CODINGS.intersection(layers):
        return b"", UNDECODABLE
    for _ in layers:
        # The 32 has zlib take the header of gzip as well as its own.
        inflater = zlib.decompressobj(zlib.MAX_WBITS + 32)
        try:
            body = inflater.decompress(body, MAX_REPLY_BYTES + 1)
        except zlib.error:
            return b"", UNDECODABLE
        if len(body) > MAX_REPLY_BYTES:
            return b"", TOO_LARGE
        if not inflater.eof:
            return b"", LOST
    return body, None


def _split(data: bytes) -> Iterator[bytes]:
    return (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))


def _core(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.scheme, host=url.raw_host, port=url.port, target=url.raw_path)


class _Backend(httpcore.NetworkBackend):
    def connect_tcp(self, host: str, port: int, *_args: Any, **_kwargs: Any) -> "_Stream":
        seconds = _CALL.get().seconds_left()
        connect = partial(httpcore.SyncBackend().connect_tcp, host, port, seconds)
        return _Stream(connect_within(seconds, connect), secure=False)


class _Stream(httpcore.NetworkStream):
    def __init__(self, inner: httpcore.NetworkStream, *, secure: bool) -> None:
        self._inner = inner
        self._secure = secure

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        call = _CALL.get()
        call.heard = call.written
        return self._inner.read(max_bytes, call.seconds_left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        call = _CALL.get()
        for piece in _split(buffer):
            if not call.written and call.is_cancelled():
                raise NoBytesLeft("cancelled")
            seconds = call.seconds_left()
            # On the way to an https URL, only the CONNECT to a proxy is written in the clear.
            if self._secure or not call.tls:
                call.written, call.deadline = True, call.last_deadline
            self._inner.write(piece, seconds)

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> "_Stream":
        call = _CALL.get()
        call.handshaking = True
        try:
            inner = self._inner.start_tls(ssl_context, server_hostname, call.seconds_left())
        except BaseException:
            self.close()
            raise
        return _Stream(inner, secure=True)

    def close(self) -> None:
        self._inner.close()

    def get_extra_info(self, info: str) -> Any:
        return self._inner.get_extra_info(info)
