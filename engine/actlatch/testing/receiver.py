"""A real HTTP server on loopback that records what reaches it and replies as a test tells it to."""

import json
import socket
import ssl
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import attrs
import h11

from actlatch.testing.extras import require

_HOST = "127.0.0.1"
_DRIP_EVERY_S = 0.02


@attrs.frozen
class Received:
    """One whole request. `path` is as sent, with its query. Header names are in lower case."""

    method: str
    path: str
    headers: Mapping[str, str] = attrs.field(hash=False)
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@attrs.frozen
class Reply:
    """What to answer, `delay` seconds after the request. `json` takes the place of `body`."""

    status: int = 200
    json: Any = None
    body: bytes = b""
    headers: Mapping[str, str] | None = None
    delay: float = 0
    _fault: str | None = attrs.field(default=None, kw_only=True)

    @classmethod
    def hang(cls) -> Self:
        """Say nothing until `Receiver.release()`, then 200. Closing the receiver drops it."""
        return cls(fault="hang")

    @classmethod
    def drip(cls) -> Self:
        """Send headers a byte at a time and never finish, so that no per-read timeout fires."""
        return cls(fault="drip")

    @classmethod
    def drop(cls) -> Self:
        """Close the connection without a reply."""
        return cls(fault="drop")


class Receiver:
    """Listens on a free port of 127.0.0.1 from the moment it is made. Use it in a `with` block.

    A request is recorded once it has arrived whole, before any reply. It gets the next reply from
    `script`, or else what `respond(request)` returns: by default an empty 200. An exception in
    `respond` drops the connection and is raised again by `close`. With `tls=True`, which needs the
    `testing` extra, clients must trust `ca_file`.
    """

    def __init__(self, *, tls: bool = False) -> None:
        self.respond: Callable[[Received], Reply] = lambda _request: Reply()
        self.ca_file: Path | None = None
        self._requests: list[Received] = []
        self._script: deque[Reply] = deque()
        self._hanging: list[threading.Event] = []
        self._connections: set[socket.socket] = set()
        self._errors: list[Exception] = []
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._cleanup = ExitStack()
        self._tls = self._certify() if tls else None
        self._listener = self._cleanup.enter_context(socket.create_server((_HOST, 0), backlog=1024))
        self.url = f"{'https' if tls else 'http'}://{_HOST}:{self._listener.getsockname()[1]}"
        self._acceptor = threading.Thread(target=self._accept, name="receiver", daemon=True)
        self._acceptor.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def requests(self) -> list[Received]:
        """A copy of the record, in order of arrival."""
        with self._changed:
            return list(self._requests)

    def wait_for(self, count: int, timeout: float = 30) -> list[Received]:
        """The requests, once at least `count` have arrived. Raises `TimeoutError`."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self._requests) >= count, timeout):
                raise TimeoutError(f"{len(self._requests)} of {count} requests in {timeout:g}s.")
            return list(self._requests)

    def script(self, *replies: Reply) -> None:
        """Queue one reply for each of the next requests."""
        with self._changed:
            self._script.extend(replies)

    def release(self) -> None:
        """Answer the hanging requests among those recorded so far."""
        with self._changed:
            for released in self._hanging:
                released.set()
            self._hanging.clear()

    def close(self) -> None:
        """Drop every connection and stop listening. `requests` stays readable."""
        with self._changed:
            if self._closed.is_set():
                return
            self._closed.set()
            for connection in self._connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        self.release()
        # Closing a socket does not wake the thread that waits in accept(). A connection does.
        with suppress(OSError):
            socket.create_connection(self._listener.getsockname()).close()
        self._acceptor.join()
        self._cleanup.close()
        if self._errors:
            raise self._errors[0]

    def _certify(self) -> ssl.SSLContext:
        require("trustme", "An HTTPS receiver")
        import trustme

        authority = trustme.CA()
        self.ca_file = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "ca.pem")
        self.ca_file.write_bytes(authority.cert_pem.bytes())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(_HOST, "localhost").configure_cert(context)
        return context

    def _accept(self) -> None:
        while True:
            try:
                connection, _ = self._listener.accept()
            except ConnectionError:
                continue
            with self._changed:
                if self._closed.is_set():
                    connection.close()
                    return
                self._connections.add(connection)
            threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        try:
            with suppress(OSError, h11.RemoteProtocolError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # TLS takes a socket over, so it gets a copy and `close` keeps the original.
                stream = connection
                if self._tls:
                    stream = self._tls.wrap_socket(connection.dup(), server_side=True)
                with stream:
                    self._converse(stream)
        except Exception as error:
            self._errors.append(error)
        finally:
            with self._changed:
                self._connections.discard(connection)
                connection.close()

    def _converse(self, stream: socket.socket) -> None:
        parser = h11.Connection(h11.SERVER)
        while request := _read(stream, parser):
            # Made with the record, so a `release` straight after `wait_for` cannot come too early.
            released = threading.Event()
            with self._changed:
                if self._closed.is_set():
                    return
                self._requests.append(request)
                self._hanging.append(released)
                scripted = self._script.popleft() if self._script else None
                self._changed.notify_all()
            reply = scripted or self.respond(request)
            fault = reply._fault  # noqa: SLF001
            if fault == "hang":
                released.wait()
            if fault == "drip":
                stream.sendall(b"HTTP/1.1 200 OK\r\nX-Drip: ")
                while not self._closed.wait(_DRIP_EVERY_S):
                    stream.sendall(b".")
            if fault == "drop" or self._closed.wait(reply.delay):
                return
            stream.sendall(_encode(reply, request, parser))
            if parser.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                return
            parser.start_next_cycle()


def _read(stream: socket.socket, parser: h11.Connection) -> Received | None:
    """The next request, or None after the last. One that is cut short raises."""
    method, path, body = "", "", bytearray()
    headers: dict[str, str] = {}
    while True:
        event = parser.next_event()
        if event is h11.NEED_DATA:
            if parser.they_are_waiting_for_100_continue:
                stream.sendall(parser.send(h11.InformationalResponse(status_code=100, headers=[])))
            parser.receive_data(stream.recv(65536))
        elif isinstance(event, h11.Request):
            method, path = event.method.decode(), event.target.decode()
            for raw_name, raw_value in event.headers:
                name, value = raw_name.decode(), raw_value.decode("latin-1")
                headers[name] = f"{headers[name]}, {value}" if name in headers else value
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage):
            return Received(method, path, MappingProxyType(headers), bytes(body))
        else:
            return None


def _encode(reply: Reply, request: Received, parser: h11.Connection) -> bytes:
    body = reply.body if reply.json is None else json.dumps(reply.json).encode()
    headers = {} if reply.json is None else {"content-type": "application/json"}
    headers["content-length"] = str(len(body))
    headers.update({name.lower(): value for name, value in (reply.headers or {}).items()})
    data = parser.send(h11.Response(status_code=reply.status, headers=list(headers.items())))
    if body and request.method != "HEAD" and reply.status not in (204, 304):
        data += parser.send(h11.Data(body))
    # A Content-Length above the body's own leaves the reply unfinished, and the connection closes.
    with suppress(h11.LocalProtocolError):
        data += parser.send(h11.EndOfMessage())
    return data
