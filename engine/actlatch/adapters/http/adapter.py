"""The HTTP adapter: one request for one attempt, never repeated and never redirected.

`request` makes the request, `connection` carries it, and `reply` judges the answer
by the rule in `status`.
"""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from actlatch.adapters.http import reply as http_reply
from actlatch.adapters.http import request as http_request
from actlatch.adapters.http.options import HttpOptions, HttpVerifyOptions
from actlatch.adapters.verify import asking
from actlatch.model.adapter import Attempt
from actlatch.model.records import Action
from actlatch.model.request import Request
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options

if TYPE_CHECKING:
    import httpx

    from actlatch.adapters.http.connection import Connection


class HttpAdapter:
    """Safe to share between threads and across a fork. Making one touches nothing outside."""

    def __init__(self, operation: Operation) -> None:
        self._options: HttpOptions = read_options(operation)
        self._timeout = operation.timeout
        self._method = self._options.method or ("GET" if operation.kind == "read" else "POST")
        self._folder = operation.folder
        # A deque needs no lock, and so has none for a fork to inherit while it is held.
        self._idle: deque[Connection] = deque()
        self._closed = False

    def targets(self, request: Request) -> list[str]:
        """The one target. Raises `RequestError` for a request that could not be sent as it is."""
        http_request.check(self._options, self._method, request)
        return [request.target]

    def submit(self, request: Request, attempt: Attempt) -> dict[str, Any]:
        """Return a receipt, or raise `NotSent`, `Refused` or `InDoubt`."""
        reply = self._exchange(
            request, attempt.key, attempt.seconds_left, lambda: attempt.cancelled
        )
        return http_reply.receipt(self._options, reply)

    def read(self, request: Request) -> Any:
        """Return the reply's JSON or text, or raise as `submit` does."""
        return http_reply.content(self._options, self._exchange(request, None, self._timeout))

    @property
    def verify(self) -> Callable[[Action], dict[str, Any]] | None:
        """None unless the options say how to ask."""
        verify = self._options.verify
        return None if verify is None else partial(self._ask, verify)

    def close(self) -> None:
        """Close the idle connections. One that is in use closes when its call ends."""
        self._closed = True
        while connection := self._take_idle():
            connection.close()

    def _ask(self, verify: HttpVerifyOptions, action: Action) -> dict[str, Any]:
        deadline = time.monotonic() + self._timeout
        with asking():
            question = http_request.build_question(self._options, verify, action, self._folder)
            reply = self._carry(*question, deadline)
        return http_reply.verified(verify, action, reply)

    def _exchange(
        self,
        request: Request,
        key: str | None,
        seconds: float,
        is_cancelled: Callable[[], bool] = bool,
    ) -> http_reply.Reply:
        deadline = time.monotonic() + seconds
        outgoing, route = http_request.build(
            self._options, self._method, request, key, self._folder
        )
        return self._carry(outgoing, route, deadline, is_cancelled)

    def _carry(
        self,
        outgoing: "httpx.Request",
        route: http_request.Route,
        deadline: float,
        is_cancelled: Callable[[], bool] = bool,
    ) -> http_reply.Reply:
        from actlatch.adapters.http.connection import Connection

        while (connection := self._take_idle()) and not connection.serves(route):
            connection.close()
        connection = connection or Connection(route)
        try:
            return connection.exchange(outgoing, deadline, is_cancelled)
        finally:
            self._idle.append(connection)
            if self._closed:
                self.close()

    def _take_idle(self) -> "Connection | None":
        try:
            return self._idle.pop()
        except IndexError:
            return None
