"""What a route of the console declares, and what its handler is given."""

from collections.abc import Callable
from typing import Literal
from urllib.parse import urlencode

import attrs
from starlette.requests import Request
from starlette.responses import Response

from actlatch.admin.admin import Admin
from actlatch.engine import Engine
from actlatch.policy.people import Right


@attrs.frozen(kw_only=True)
class Visit:
    """One request by a known operator. `prefix` is the path at which the console is mounted."""

    request: Request
    body: bytes
    name: str
    rights: frozenset[Right]
    engine: Engine
    admin: Admin
    prefix: str
    can_sign_out: bool = False

    def url(self, path: str, **query: str | int | None) -> str:
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return f"{self.prefix}{path}{'?' * bool(given)}{given}"


@attrs.frozen
class Endpoint:
    """`handler` runs on a worker thread, and only for a visitor who has `right`.

    None stands for any right at all.
    """

    method: Literal["GET", "POST"]
    path: str
    right: Right | None
    handler: Callable[[Visit], Response]


class HttpError(Exception):
    """Ends a request with `status` and `message`: as JSON for a program, and else as a page."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status, self.message = status, message
