"""Carrying one HTTP request, under one deadline, and knowing whether any of it left.

h11 speaks the protocol over a socket that is held here. `httpx.Client` would keep cookies, log
URLs, and time each read apart, so a dripping server could hold it for ever. Here "not sent" rests
on no write having begun, and never on the type of an exception.
"""

import selectors
import socket
import ssl
import time
import zlib
from collections.abc import Callable, Iterable
from functools import partial

import attrs
import h11
import httpx

from actlatch.adapters.connect import connect_within
from actlatch.adapters.http.reply import LATE, LOST, MAX_REPLY_BYTES, TOO_LARGE, UNDECODABLE, Reply
from actlatch.adapters.http.request import Header, Outgoing, Route, url_login
from actlatch.adapters.tls import trust
from actlatch.model.errors import InDoubt, NoBytesLeft
from actlatch.model.process_local import current_owner

# A request that crosses the server's close of an idle connection is a needless unknown.
# Common servers wait two seconds or more, so a connection is given up well before that.
_KEEP_ALIVE_S = 1.0
_LONGEST_MARGIN_S = 0.5
_MOST_SLACK_S = 0.02
_READ_BYTES = 64 * 1024
_LONGEST_HEAD_BYTES = 100 * 1024
_ZLIB_CODINGS = frozenset({"gzip", "x-gzip", "deflate"})
_OTHER_CODINGS = frozenset({"br", "zstd", "compress", "x-compress"})
_MOST_CODINGS = 3


@attrs.define
class _Call:
    """`deadline` is the one in force. It is `last_deadline` only while a status is awaited."""

    deadline: float
    last_deadline: float
    is_cancelled: Callable[[], bool]
    handshaking: bool = False
    written: bool = False

    def seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left

    def stop_if_cancelled(self) -> None:
        if self.is_cancelled():
            raise NoBytesLeft("cancelled")


class Connection:
    """At most one connection, for one caller at a time."""

    def __init__(self, route: Route) -> None:
        self._made_for = (current_owner(), route)
        self._proxy = route.proxy
        self._tls: ssl.SSLContext | None = None
        if route.tls or route.ca_file:
            self._tls = trust(route.ca_file, httpx.create_ssl_context, route.client)
        self._wire: _Wire | None = None

    def serves(self, route: Route) -> bool:
        return self._made_for == (current_owner(), route)

    def close(self) -> None:
        """Sends nothing, so a forked child can close its copy and leave the parent's intact."""
        wire, self._wire = self._wire, None
        if wire is not None:
            wire.socket.close()

    def exchange(
        self, request: Outgoing, deadline: float, is_cancelled: Callable[[], bool]
    ) -> Reply:
        """The reply, once it has a status. Without one, raises `NoBytesLeft` or `InDoubt`."""
        # Time out a little early, so that the engine is still waiting to hear the result. Only the
        # wait for a status uses the whole deadline.
        early = deadline - min(_LONGEST_MARGIN_S, (deadline - time.monotonic()) / 5)
        call = _Call(early, deadline, is_cancelled)
        is_kept = False
        try:
            wire = self._wire_to(request.url, call)
            data = wire.encode(request.method, *self._head(request), request.body)
            call.stop_if_cancelled()
            call.seconds_left()
            call.written, call.deadline = True, call.last_deadline
            wire.write(data, call)
            head = wire.read_head(call)
            if time.monotonic() < early:
                call.deadline = early
            reply = _reply(head, *wire.read_body(call))
            is_kept = wire.keep()
            return reply
        except Exception as error:
            failure = _failure(call, error)
        finally:
            if not is_kept:
                self.close()
        # Raised out here, so that the library's error, which may quote a URL, is not chained.
        raise failure

    def _head(self, request: Outgoing) -> tuple[bytes, list[Header]]:
        """The target of the request line, and the headers."""
        url, body = request.url, request.body
        netloc = url.netloc
        target, own = url.raw_path, [("Host", netloc.decode())]
        if body or request.method in ("POST", "PUT", "PATCH"):
            own.append(("Content-Length", str(len(body))))
        if self._proxy is not None and url.scheme == "http":
            target = b"http://" + netloc + target
            own += _proxy_login(self._proxy)
        return target, own + request.headers

    def _wire_to(self, url: httpx.URL, call: _Call) -> "_Wire":
        server = (url.scheme, *_address(url))
        if self._wire is not None and self._wire.server == server and self._wire.is_fresh():
            return self._wire
        self.close()
        seconds = call.seconds_left()
        connect = partial(socket.create_connection, _address(self._proxy or url), seconds)
        wire = self._wire = _Wire(connect_within(seconds, connect), server)
        wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if url.scheme == "http":
            return wire
        if self._tls is None:
            raise RuntimeError("An https URL came by a route without TLS.")
        if self._proxy is not None:
            _tunnel(wire, url, self._proxy, call)
        call.handshaking = True
        self._tls.set_alpn_protocols(["http/1.1"])
        wire.socket.settimeout(seconds := call.seconds_left())
        secure = partial(self._tls.wrap_socket, wire.socket, server_hostname=url.raw_host.decode())
        # The socket now belongs to the handshake, which may be left behind.
        self._wire = None
        self._wire = _Wire(connect_within(seconds, secure), server)
        return self._wire


class _Wire:
    """A socket, and the state of the protocol on it."""

    def __init__(self, opened: socket.socket, server: object) -> None:
        self.socket, self.server = opened, server
        self._http = h11.Connection(h11.CLIENT, _LONGEST_HEAD_BYTES)
        # Unlike epoll, poll takes no descriptor of its own. Windows has neither.
        self._readable = getattr(selectors, "PollSelector", selectors.SelectSelector)()
        self._readable.register(opened, selectors.EVENT_READ)
        self._is_broken = False
        self._fresh_until = 0.0

    def encode(self, method: str, target: bytes, headers: Iterable[Header], body: bytes) -> bytes:
        """Of two headers with one name, the later counts."""
        unique = [*{name.lower(): (name, value) for name, value in headers}.values()]
        send = self._http.send
        head = send(h11.Request(method=method, target=target, headers=unique))
        return b"".join((head, send(h11.Data(body)) if body else b"", send(h11.EndOfMessage())))

    def write(self, data: bytes, call: _Call) -> None:
        unsent = memoryview(data)
        try:
            while unsent:
                self._limit_wait(call)
                unsent = unsent[self.socket.send(unsent) :]
        except TimeoutError:
            raise
        except OSError:
            # A server may answer early and close. Its answer can still be read.
            self._is_broken = True

    def read_head(self, call: _Call) -> h11.Response | h11.InformationalResponse:
        while isinstance(event := self._next_event(call), h11.InformationalResponse):
            if event.status_code == 101:
                return event
        if not isinstance(event, h11.Response):
            raise ConnectionResetError
        return event

    def read_body(self, call: _Call) -> tuple[bytes, str | None]:
        """The whole body as it was sent, or nothing and a fault."""
        body = bytearray()
        try:
            while isinstance(event := self._next_event(call), h11.Data):
                body += event.data
                if len(body) > MAX_REPLY_BYTES:
                    return b"", TOO_LARGE
        except TimeoutError:
            return b"", LATE
        except (OSError, h11.ProtocolError):
            return b"", LOST
        return bytes(body), None

    def keep(self) -> bool:
        """Get ready for another request, if the last exchange ended cleanly."""
        http = self._http
        is_done = http.our_state is h11.DONE and http.their_state is h11.DONE
        # Bytes past the reply would be taken for the answer to the next request.
        if self._is_broken or not is_done or any(http.trailing_data):
            return False
        http.start_next_cycle()
        self._fresh_until = time.monotonic() + _KEEP_ALIVE_S
        return True

    def is_fresh(self) -> bool:
        """Whether it has been idle only briefly, and the server has neither spoken nor closed."""
        return time.monotonic() < self._fresh_until and not self._readable.select(0)

    def _next_event(self, call: _Call) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._limit_wait(call)
            self._http.receive_data(self.socket.recv(_READ_BYTES))
        return event

    def _limit_wait(self, call: _Call) -> None:
        """Have the socket give up at the deadline, or a moment before.

        Setting a timeout hands over to another thread, so one that is near enough stays.
        """
        left = call.seconds_left()
        slack = min(_MOST_SLACK_S, left / 50)
        if not left - slack <= (self.socket.gettimeout() or 0.0) <= left:
            self.socket.settimeout(left - slack / 2)


def _address(url: httpx.URL) -> tuple[str, int]:
    return url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80)


def _proxy_login(proxy: httpx.URL) -> list[Header]:
    login = url_login(proxy)
    return [("Proxy-Authorization", login)] if login else []


def _tunnel(wire: _Wire, url: httpx.URL, proxy: httpx.URL, call: _Call) -> None:
    """Have the proxy connect to the server. This writes nothing of the request."""
    server = url.netloc if url.port else url.netloc + b":443"
    headers = [("Host", server.decode()), *_proxy_login(proxy)]
    call.stop_if_cancelled()
    wire.write(wire.encode("CONNECT", server, headers, b""), call)
    if wire.read_head(call).status_code // 100 != 2:
        raise NoBytesLeft("proxy_refused")


def _failure(call: _Call, error: Exception) -> NoBytesLeft | InDoubt:
    late = isinstance(error, TimeoutError)
    if call.written:
        return InDoubt(LATE if late else LOST, timed_out=late)
    if isinstance(error, NoBytesLeft):
        return error
    if late:
        return NoBytesLeft("connect_timeout")
    return NoBytesLeft("tls_failed" if call.handshaking else "connect_failed")


def _reply(head: h11.Response | h11.InformationalResponse, body: bytes, fault: str | None) -> Reply:
    headers = httpx.Headers(head.headers.raw_items())
    if body:
        body, fault = _inflate(body, headers.get_list("content-encoding", split_commas=True))
    return Reply(head.status_code, headers, body, fault)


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
