"""The sign-in page and the error pages.

They are shown without a login, so they load no file. Their style and script are in the page, and
the content policy allows those by their hashes.
"""

import base64
import hashlib
from collections.abc import Mapping
from http.client import responses
from importlib.resources import files

import jinja2
from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import Scope

from actlatch.console.endpoints import HttpError
from actlatch.console.safety import content_policy, prefix_of
from actlatch.model.errors import ActlatchError, OperatorError, RequestError, StoreError
from actlatch.model.log import LOG
from actlatch.model.text import describe_error, printable

_STYLE, _SCRIPT = (
    (files("actlatch.console") / "templates" / name).read_text("utf-8")
    for name in ("public.css", "sign_in.js")
)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("actlatch.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TITLES = {
    400: "That request is not valid",
    401: "You are not signed in",
    403: "That is not allowed",
    404: "Not found",
    409: "That could not be done",
    413: "That is too large",
    500: "Something went wrong",
    503: "The store does not answer",
}


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_POLICY = content_policy(_hash(_SCRIPT), _hash(_STYLE))


def render(template: str, scope: Scope, status: int, **values: object) -> Response:
    page = _TEMPLATES.get_template(template).render(
        prefix=prefix_of(scope), style=Markup(_STYLE), script=Markup(_SCRIPT), **values
    )
    return HTMLResponse(page, status, {"content-security-policy": _POLICY})


def path_within(scope: Scope) -> str:
    """The request's path, without the prefix."""
    path, root = str(scope["path"]), scope.get("root_path", "").rstrip("/")
    return path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path


def is_for_a_program(scope: Scope) -> bool:
    return f"{path_within(scope)}/".startswith(("/api/", "/metrics/", "/healthz/"))


def error_response(
    scope: Scope, error: Exception, *, is_known: bool = False, can_sign_out: bool = False
) -> Response:
    """JSON for a program, and else a page. Only a known visitor is told of the server's insides."""
    status, message, headers = _explain(error)
    if status >= 500:
        LOG.error("The console answered %s with %s. %s", printable(scope["path"]), status, message)
        if not is_known:
            message = "The console could not check your login. The server's log has the cause."
    lines = [printable(line) for line in message.split("\n")]
    if is_for_a_program(scope):
        response: Response = JSONResponse({"error": "\n".join(lines)}, status)
    else:
        title = _TITLES.get(status) or responses.get(status, "Error")
        response = render(
            "error.html", scope, status, title=title, lines=lines, can_sign_out=can_sign_out
        )
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    response.headers.update(headers)
    return response


def _explain(error: Exception) -> tuple[int, str, Mapping[str, str]]:
    match error:
        case HttpError():
            return error.status, error.message, {}
        case HTTPException():
            return error.status_code, str(error.detail), error.headers or {}
        case RequestError():
            return 400, str(error), {}
        case OperatorError():
            return 409, str(error), {}
        case StoreError():
            return 503, str(error), {}
        case ActlatchError():
            return 500, str(error), {}
    return 500, f"The console failed with {describe_error(error)}.", {}
