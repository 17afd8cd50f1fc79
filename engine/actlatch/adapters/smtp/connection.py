"""An SMTP connection under one deadline.

`smtplib` times each read apart, so a dripping server could hold it for ever. Here every read and
write gets only the time that is left.
"""

import io
import math
import smtplib
import socket
import time
from contextlib import suppress
from functools import partial
from ssl import SSLContext
from typing import Any

from actlatch.adapters.connect import connect_within

_PIECE_BYTES = 16 * 1024
_MAX_REPLY_BYTES = 64 * 1024
_QUIT_S = 0.1


class Connection(smtplib.SMTP):
    def __init__(self, deadline: float) -> None:
        # Without a name, smtplib would ask the resolver for this machine's, with no timeout.
        super().__init__(local_hostname="localhost")
        self.deadline = deadline
        self._reply_bytes = 0
        self.made_at, self.messages = time.monotonic(), 0

    def open(self, host: str, port: int) -> None:
        seconds = self._seconds_left()
        self.sock = connect_within(seconds, lambda: socket.create_connection((host, port), seconds))
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        own = self.sock.getsockname()[0]
        self.local_hostname = f"[IPv6:{own}]" if ":" in own else f"[{own}]"

    def secure(self, context: SSLContext, host: str) -> None:
        # Whatever was read ahead came in the clear, and must not pass for a protected reply.
        self.file = None
        seconds = self._seconds_left()
        secure = partial(context.wrap_socket, self._socket(), server_hostname=host)
        # The socket now belongs to the handshake, which may be left behind.
        self.sock = None
        self.sock = connect_within(seconds, secure)

    def hang_up(self, by: float = math.inf) -> None:
        """Say QUIT and close, within a moment and before `by`."""
        self.deadline = min(by, time.monotonic() + _QUIT_S)
        with suppress(OSError):
            self.docmd("QUIT")
        self.drop()

    def drop(self) -> None:
        with suppress(OSError):
            self.close()

    def send(self, s: Any) -> None:
        data = memoryview(s.encode("ascii") if isinstance(s, str) else s)
        while data:
            data = data[self._socket().send(data[:_PIECE_BYTES]) :]

    def getreply(self) -> tuple[int, bytes]:
        self._reply_bytes = 0
        self.file = self.file or io.BufferedReader(_Reader(self))
        return super().getreply()

    def receive_into(self, buffer: Any) -> int:
        count = self._socket().recv_into(buffer)
        self._reply_bytes += count
        # smtplib would take a line that was cut short for a whole reply.
        if count == 0 or self._reply_bytes > _MAX_REPLY_BYTES:
            raise ConnectionError
        return count

    def _socket(self) -> socket.socket:
        if self.sock is None:
            raise ConnectionError
        self.sock.settimeout(self._seconds_left())
        return self.sock

    def _seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left


class _Reader(io.RawIOBase):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._connection.receive_into(buffer)
