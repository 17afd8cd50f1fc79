"""The connections that are logged in and between two messages."""

import time
from collections import deque
from contextlib import suppress

from actlatch.adapters.smtp.connection import Connection
from actlatch.model.process_local import ProcessLocal

# Both are below what servers commonly allow, so that it is seldom the server that ends a session.
MAX_AGE_S = 60.0
MAX_MESSAGES = 50


class Pool:
    """A connection has one user at a time. A forked child starts with none of its parent's."""

    def __init__(self) -> None:
        self._idle = ProcessLocal(deque[tuple[object, Connection]])
        self._closed = False

    def take(self, server: object) -> Connection | None:
        """A connection that was made to an equal `server`, which includes the login."""
        with suppress(IndexError):
            while True:
                made_to, line = self._idle.get().popleft()
                if made_to == server and time.monotonic() - line.made_at < MAX_AGE_S:
                    return line
                # No QUIT, since waiting on each of several dead lines would use the call's time.
                line.drop()
        return None

    def give_back(self, server: object, line: Connection, by: float) -> None:
        """Keep a connection whose message was accepted. This ends before `by`."""
        line.messages += 1
        if line.messages >= MAX_MESSAGES:
            line.hang_up(by)
            return
        self._idle.get().append((server, line))
        # An overdue call can end after its engine has closed.
        if self._closed:
            self.close()

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._idle.get().popleft()[1].hang_up()
