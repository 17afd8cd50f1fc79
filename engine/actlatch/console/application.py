"""The ASGI app. It takes each request through the same checks, and then to its endpoint."""

from collections.abc import Iterable
from functools import partial
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from actlatch.admin.admin import Admin
from actlatch.admin.logins import Kind, Logins, Person
from actlatch.console.bodies import read_body
from actlatch.console.endpoints import Endpoint, HttpError, Visit
from actlatch.console.public_pages import error_response, path_within
from actlatch.console.safety import HEADERS, Sites, prefix_of
from actlatch.console.sign_in import SignIn, ask_to_sign_in
from actlatch.console.visitors import Identify, Visitors
from actlatch.console.workers import Workers
from actlatch.engine import Engine
from actlatch.model.text import printable
from actlatch.policy.people import Right
from actlatch.policy.policy import internals
from actlatch.request_files.source import MAX_ROW_CHARS

_PAGE_THREADS = 8
_RUN_THREADS = 32


def app(
    engine: Engine, *, identify: Identify | None = None, hosts: Iterable[str] = ()
) -> Starlette:
    """The console and its API as an ASGI app, which works under any path prefix.

    `identify` is given each Starlette request, and returns an operator's name or None. It may be
    async. Sign-in links and tokens work with or without it, and rights come from the policy.

    It answers to loopback names, the address that it listens on, the host of `[alerts] console`,
    and `hosts`. It neither reconciles nor sends alerts: run `actlatch reconcile --watch` beside it.
    """
    from actlatch.console import api, pages

    if not isinstance(engine, Engine):
        raise TypeError(f"The console needs an Engine, not {type(engine).__name__}.")
    address = internals(engine.policy).alerts.console
    sites = Sites([hosts] if isinstance(hosts, str) else hosts, address)
    logins, workers = Logins(engine), Workers(_PAGE_THREADS)
    visitors = Visitors(logins, identify, workers)
    sign_in = SignIn(logins, visitors, sites, workers, has_host=identify is not None)
    gate = _Gate(engine, sites, visitors, workers)
    made = Starlette(
        routes=[
            Route("/healthz", _health),
            Route("/sign-in", sign_in.page, methods=["GET", "POST"]),
            Route("/sign-out", sign_in.sign_out, methods=["POST"]),
            *(
                Route(each.path, partial(gate.serve, each), methods=[each.method])
                for each in (*pages.ENDPOINTS, *api.ENDPOINTS)
            ),
        ],
        middleware=[Middleware(_EveryRequest, sites)],
        exception_handlers={HTTPException: gate.no_route},
    )
    made.router.redirect_slashes = False
    made.state.is_demo = False
    return made


async def _health(_request: Request) -> Response:
    return JSONResponse({"status": "ok"})


class _EveryRequest:
    """Checks the host, adds the safety headers, and lets no exception out."""

    def __init__(self, app: ASGIApp, sites: Sites) -> None:
        self._app, self._sites = app, sites

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        has_begun = False

        async def send_safely(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun, headers = True, MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            self._sites.check_host(scope)
            if not path_within(scope):
                scope["path"] += "/"
            await self._app(scope, receive, send_safely)
        except Exception as error:
            if has_begun:
                raise
            await error_response(scope, error)(scope, receive, send_safely)


class _Gate:
    """Lets a request through to an endpoint: first its login, then its origin, then its right."""

    def __init__(self, engine: Engine, sites: Sites, visitors: Visitors, workers: Workers) -> None:
        self._engine, self._admin = engine, Admin.of(engine)
        self._sites, self._visitors, self._workers = sites, visitors, workers
        # A run lasts as long as its destination likes, and must not hold up the pause button.
        self._run_workers = Workers(_RUN_THREADS)

    async def serve(self, endpoint: Endpoint, request: Request) -> Response:
        visitor = await self._visitors.find(request)
        if visitor is None:
            return ask_to_sign_in(request)
        person, can_sign_out = visitor.person, visitor.login is Kind.SIGN_IN
        is_write = endpoint.method == "POST"
        try:
            # A browser never adds a token by itself, so another site cannot borrow one.
            if is_write and visitor.login is not Kind.TOKEN:
                self._sites.check_origin(request)
            _require(person, endpoint.right)
            visit = Visit(
                request=request,
                body=await read_body(request, MAX_ROW_CHARS) if is_write else b"",
                name=person.name,
                rights=person.rights,
                engine=self._engine,
                admin=self._admin,
                prefix=prefix_of(request.scope),
                can_sign_out=can_sign_out,
            )
            workers = self._run_workers if is_write and endpoint.right == "run" else self._workers
            return await workers.call(endpoint.handler, visit)
        except Exception as error:
            return error_response(request.scope, error, is_known=True, can_sign_out=can_sign_out)

    async def no_route(self, request: Request, error: Exception) -> Response:
        """Also gets what `identify` raises to send a visitor to the host's own sign-in."""
        if not isinstance(error, HTTPException) or error.status_code not in (404, 405):
            return error_response(request.scope, error)
        if await self._visitors.find(request) is None:
            return ask_to_sign_in(request)
        path = printable(quote(path_within(request.scope), errors="replace"), 80)
        if error.status_code == 404:
            cause = f"There is nothing at {path}."
        else:
            cause = f"{path} does not take {printable(request.method, 20)}."
        return error_response(request.scope, HTTPException(error.status_code, cause, error.headers))


def _require(person: Person, right: Right | None) -> None:
    name = printable(person.name, 80)
    if not person.rights:
        raise HttpError(
            403,
            f"The policy gives {name} no rights. They are listed under [operators.NAME], "
            "and read when the console starts.",
        )
    if right is not None and right not in person.rights:
        raise HttpError(
            403, f'This needs the right "{right}", which the policy does not give {name}.'
        )
