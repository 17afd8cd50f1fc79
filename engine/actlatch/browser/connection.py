"""HTTP/1.1 on one socket, and the set of sockets that stopping the proxy cuts."""

import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import h11

_CHUNK = 65536
_MAX_HEAD_BYTES = 4 * 2**20


class Wire:
    def __init__(self, stream: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.parser = h11.Connection(role, max_incomplete_event_size=_MAX_HEAD_BYTES)

    def receive(self) -> object:
        while (event := self.parser.next_event()) is h11.NEED_DATA:
            self.parser.receive_data(self.stream.recv(_CHUNK))
        return event

    def send(self, *events: h11.Event) -> None:
        for event in events:
            self.stream.sendall(self.parser.send(event) or b"")

    def reply(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        """A whole reply of the proxy's own."""
        headers = {**headers, "Content-Length": str(len(body)), "Connection": "close"}
        self.send(h11.Response(status_code=status, headers=list(headers.items())))
        # A reply to HEAD has no body.
        with suppress(h11.LocalProtocolError):
            self.send(h11.Data(body), h11.EndOfMessage())


def splice(one: Wire, other: Wire) -> None:
    """Copy both ways until either side closes. One thread, since a TLS socket cannot take two."""
    one.stream.sendall(other.parser.trailing_data[0])
    other.stream.sendall(one.parser.trailing_data[0])
    with selectors.DefaultSelector() as selector:
        selector.register(one.stream, selectors.EVENT_READ, (one.stream, other.stream))
        selector.register(other.stream, selectors.EVENT_READ, (other.stream, one.stream))
        while True:
            for key, _ in selector.select():
                source, sink = key.data
                source.setblocking(False)
                sink.setblocking(True)
                with suppress(ssl.SSLWantReadError, BlockingIOError):
                    if not (data := source.recv(_CHUNK)):
                        return
                    sink.sendall(data)


class Sockets:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: set[socket.socket] = set()
        self._cut = False

    @contextmanager
    def watch(self, stream: socket.socket) -> Iterator[socket.socket]:
        # TLS takes a socket over, so a copy is kept to cut it by.
        with stream, stream.dup() as copy:
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                if self._cut:
                    raise ConnectionAbortedError("The guard has stopped.")
                self._open.add(copy)
            try:
                yield stream
            finally:
                with self._lock:
                    self._open.remove(copy)

    def cut(self) -> None:
        with self._lock:
            self._cut = True
            for stream in self._open:
                with suppress(OSError):
                    stream.shutdown(socket.SHUT_RDWR)
