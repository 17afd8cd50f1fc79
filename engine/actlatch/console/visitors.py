"""Finding out who a request comes from: by its token, by asking the host, or by its cookie."""

import hmac
import inspect
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from starlette.requests import Request

from actlatch.admin.logins import Kind, Logins, Person
from actlatch.console.endpoints import HttpError
from actlatch.console.workers import Workers

Identify = Callable[[Request], Awaitable[str | None] | str | None]

PROXY_SECRET_HEADER = "X-Actlatch-Proxy-Secret"


class Visitor(NamedTuple):
    """`login` is None if the host or a proxy gave the name."""

    person: Person
    login: Kind | None


class Visitors:
    def __init__(self, logins: Logins, identify: Identify | None, workers: Workers) -> None:
        self._logins, self._identify, self._workers = logins, identify, workers
        # A browser shares cookies between ports, and two consoles must not overwrite each other's.
        self.cookie = f"actlatch_{logins.store_tag}"

    async def find(self, request: Request) -> Visitor | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (visitor := await self._holder(Kind.TOKEN, token)):
            return visitor
        if name := await self._ask_host(request):
            return Visitor(self._logins.person(name), None)
        secret = request.cookies.get(self.cookie)
        return await self._holder(Kind.SIGN_IN, secret) if secret else None

    async def _holder(self, kind: Kind, secret: str) -> Visitor | None:
        person = await self._workers.call(self._logins.find, kind, secret.strip())
        return person and Visitor(person, kind)

    async def _ask_host(self, request: Request) -> str | None:
        if self._identify is None:
            return None
        # A plain function may block. A coroutine only starts when it is awaited here.
        answer = await self._workers.call(self._identify, request)
        name: object = await answer if inspect.isawaitable(answer) else answer
        if name is not None and not isinstance(name, str):
            raise HttpError(500, f"identify must return a name or None, not {type(name).__name__}.")
        return name


def named_by_proxy(header: str, secret: str) -> Identify:
    """Believe `header` only beside the secret, since any local program can reach the port."""
    expected = secret.encode(errors="surrogateescape")

    def identify(request: Request) -> str | None:
        given = request.headers.get(PROXY_SECRET_HEADER, "").encode("latin-1")
        names = request.headers.getlist(header)
        # Of two names, one may be the visitor's own addition.
        if not hmac.compare_digest(given, expected) or len(names) != 1:
            return None
        return names[0].encode("latin-1").decode(errors="replace").strip()

    return identify
