"""Signing in with a link, coming back to the page that was asked for, and signing out.

A link's secret is in its fragment, which a browser never sends. So it is in no access log, and a
mail scanner that follows the link uses nothing up. The page's script puts it into the form.
"""

import re
from urllib.parse import parse_qsl, quote, unquote, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from actlatch.admin.logins import LINK_HOURS, SIGN_IN_DAYS, Kind, Logins
from actlatch.console.bodies import read_body
from actlatch.console.endpoints import HttpError
from actlatch.console.public_pages import is_for_a_program, path_within, render
from actlatch.console.safety import Sites, prefix_of
from actlatch.console.visitors import Visitors
from actlatch.console.workers import Workers

_MOST_FORM_BYTES = 32 * 1024
# Time enough to ask a colleague for a link.
_WAY_BACK_S = 3600
# One plain segment and a query. That leaves out //host, /\host and /../elsewhere.
_LOCAL_PATH = re.compile(r"/[a-z]*(\?[!-~]{0,8000})?")
_SECRET = re.compile(r"actlatch_[0-9a-f]{64}")
_CUT_SHORT = "That sign-in link is missing or cut short. Copy all of it, and paste it below."


def ask_to_sign_in(request: Request) -> Response:
    """The answer to a request without a login. Only a browser's visit to a page is redirected."""
    scope = request.scope
    if is_for_a_program(scope):
        raise HttpError(
            401,
            "This needs a valid token, sent as Authorization: Bearer TOKEN. "
            "`actlatch token NAME` prints one.",
        )
    if request.method == "POST":
        raise HttpError(401, "Nothing was changed. Sign in, and then try again.")
    if request.headers.get("sec-fetch-mode", "navigate") != "navigate":
        raise HttpError(401, "Sign in to see this.")
    query = scope["query_string"].decode("latin-1")
    back = urlencode({"next": _local(f"{path_within(scope)}{'?' * bool(query)}{query}") or "/"})
    return RedirectResponse(f"{prefix_of(scope)}/sign-in?{back}", 303)


class SignIn:
    """`has_host` says that a host application or a proxy signs people in too."""

    def __init__(
        self, logins: Logins, visitors: Visitors, sites: Sites, workers: Workers, has_host: bool
    ) -> None:
        self._logins, self._visitors, self._sites = logins, visitors, sites
        self._workers, self._has_host = workers, has_host
        self._way_back = f"{visitors.cookie}_next"

    async def page(self, request: Request) -> Response:
        if request.method == "POST":
            return await self._use_link(request)
        back = _local(request.query_params.get("next", ""))
        if back and await self._visitors.find(request):
            return RedirectResponse(prefix_of(request.scope) + back, 303)
        response = self._form(request, 200, back)
        if back and back != "/":
            # A sign-in link opens in another tab, which knows nothing of this one's address.
            _set_cookie(request, response, self._way_back, quote(back, safe=""), _WAY_BACK_S)
        return response

    async def sign_out(self, request: Request) -> Response:
        self._sites.check_origin(request)
        await self._end_sign_in(request)
        response = RedirectResponse(f"{prefix_of(request.scope)}/sign-in", 303)
        _set_cookie(request, response, self._visitors.cookie, "", 0)
        return response

    async def _use_link(self, request: Request) -> Response:
        self._sites.check_origin(request)
        form = dict(parse_qsl((await read_body(request, _MOST_FORM_BYTES)).decode("latin-1")))
        back = _local(form.get("next", ""))
        # A mail program may have broken the link over lines, or wrapped it in a link of its own.
        found = _SECRET.search("".join(form.get("link", "").split()))
        if found is None:
            return self._form(request, 400, back, _CUT_SHORT)
        secret = await self._workers.call(self._logins.sign_in, found[0])
        if secret is None:
            problem = "That link was used already, has expired or was revoked. Ask for a new one."
            return self._form(request, 403, back, problem)
        await self._end_sign_in(request)
        back = back or _local(unquote(request.cookies.get(self._way_back, ""))) or "/"
        response = RedirectResponse(prefix_of(request.scope) + back, 303)
        _set_cookie(request, response, self._visitors.cookie, secret, SIGN_IN_DAYS * 86400)
        if self._way_back in request.cookies:
            _set_cookie(request, response, self._way_back, "", 0)
        return response

    async def _end_sign_in(self, request: Request) -> None:
        secret = request.cookies.get(self._visitors.cookie, "")
        if not secret:
            return
        # Anyone can ask for this, so a wrong cookie must not take the lock that runs need.
        person = await self._workers.call(self._logins.find, Kind.SIGN_IN, secret)
        if person is not None:
            await self._workers.call(self._logins.sign_out, secret)

    def _form(self, request: Request, status: int, back: str | None, problem: str = "") -> Response:
        return render(
            "sign_in.html",
            request.scope,
            status,
            title="Sign in",
            back=back or "",
            problem=problem,
            cut_short=_CUT_SHORT,
            has_host=self._has_host,
            link_hours=LINK_HOURS,
        )


def _local(path: str) -> str | None:
    return path if _LOCAL_PATH.fullmatch(path) else None


def _set_cookie(request: Request, response: Response, name: str, value: str, lasts_s: int) -> None:
    # Behind a proxy that ends TLS, only the origin may show that the browser uses https.
    is_https = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        name,
        value,
        max_age=lasts_s,
        path=prefix_of(request.scope) or "/",
        secure=is_https or request.scope["scheme"] == "https",
        httponly=True,
        # Under "strict", a link in a chat message would arrive without the cookie.
        samesite="lax",
    )
