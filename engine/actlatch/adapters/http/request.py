"""Making an HTTP request out of the policy's options and a caller's request."""

import json
import re
import secrets
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

import attrs

from actlatch.adapters.http.options import (
    HEADER_VALUE,
    TARGET,
    HttpOptions,
    HttpVerifyOptions,
    check_url,
    check_verify_url,
)
from actlatch.adapters.http.target_field import refuse_overrides, with_target
from actlatch.adapters.verify import PLACEHOLDER, fill
from actlatch.model.errors import NoBytesLeft, RequestError
from actlatch.model.records import Action
from actlatch.model.request import Request
from actlatch.model.text import printable
from actlatch.policy.variables import VARIABLE, expand, expand_url

if TYPE_CHECKING:
    import httpx

# ${key} is a variable.
_KEY = re.compile(r"(?<!\$)\{key\}")
_DEFAULT_HEADERS = {"Accept": "*/*", "Accept-Encoding": "gzip", "User-Agent": "actlatch"}
# With one of these, some servers would take the GET of `verify` for a write.
_METHOD_OVERRIDES = ("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override")


@attrs.frozen(repr=False)
class Route:
    """How a connection is made, with every variable filled in."""

    tls: bool
    ca_file: str | None
    proxy: "httpx.URL | None"


def check(options: HttpOptions, method: str, request: Request) -> None:
    """Raise `RequestError` for whatever can be found wrong without the environment."""
    _check(options, method, request, VARIABLE.sub("", options.url))


def build(
    options: HttpOptions, method: str, request: Request, key: str | None, folder: Path
) -> "tuple[httpx.Request, Route]":
    """The request to send and its route. Every fault is a `NoBytesLeft`."""
    import httpx

    template = filled_url(options.url, "bad_url")
    try:
        # Again, since a variable may have brought {target} or a query into the URL.
        _check(options, method, request, template)
    except RequestError:
        raise NoBytesLeft("invalid_input") from None

    fields = _fields(options, method, request)
    url = _parse(template, request.target, _form(fields) if method == "GET" else "")
    if url is None:
        raise NoBytesLeft("bad_url")

    headers = httpx.Headers(_DEFAULT_HEADERS)
    if method == "GET" or (method == "DELETE" and not fields):
        body = None
    elif options.body == "form":
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        body = _form(fields).encode()
    else:
        headers["Content-Type"] = "application/json"
        body = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    _add_policy_headers(headers, options, url, key)
    if key is not None:
        headers["Idempotency-Key"] = key
    return httpx.Request(method, url, headers=headers, content=body), _route(options, url, folder)


def build_question(
    options: HttpOptions, verify: HttpVerifyOptions, action: Action, folder: Path
) -> "tuple[httpx.Request, Route]":
    """The GET that asks about `action`, and its route. Every fault is a `NoBytesLeft`."""
    import httpx

    template = filled_url(verify.url, "bad_verify_url", check_verify_url)
    for name in PLACEHOLDER.findall(template.partition("?")[0]):
        if could_leave_its_segment(getattr(action, name)):
            raise NoBytesLeft("invalid_input")
    url = _parse(fill(template, action, partial(quote, safe="")))
    sent_to = _parse(filled_url(options.url, "bad_url"), action.target)
    if url is None or sent_to is None or (sent_to.scheme, url.scheme) == ("https", "http"):
        raise NoBytesLeft("bad_verify_url")
    # A login in a URL is for that URL's server alone.
    shares_login = not url.userinfo and (url.scheme, url.netloc) == (sent_to.scheme, sent_to.netloc)
    headers = httpx.Headers({**_DEFAULT_HEADERS, "Cache-Control": "no-cache"})
    # Without the key, or the destination could take the question for the action or its repeat.
    _add_policy_headers(headers, options, sent_to if shares_login else url, None)
    for name in _METHOD_OVERRIDES:
        headers.pop(name, None)
    return httpx.Request("GET", url, headers=headers), _route(options, url, folder)


def _add_policy_headers(
    headers: "httpx.Headers", options: HttpOptions, url: "httpx.URL", key: str | None
) -> None:
    """The login of `url`, and then the option `headers`."""
    if url.userinfo:
        login = b64encode(f"{url.username}:{url.password}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
    # A read has no key, and must not be taken for a repeat of the one before.
    header_key = key or secrets.token_hex(16)
    for name, text in options.headers.items():
        # Split first, so that a variable's value is not read as a template.
        # A token that was read from a file often ends in a line break.
        value = header_key.join(map(expand, _KEY.split(text))).strip()
        if not HEADER_VALUE.fullmatch(value):
            raise NoBytesLeft(f"bad_header:{name}")
        headers[name] = value


def filled_url(template: str, fault: str, check: Callable[[str], None] = check_url) -> str:
    """A URL of the policy with its variables filled in. A bad one is `NoBytesLeft(fault)`."""
    with suppress(ValueError):
        url = expand_url(template)
        check(url)
        return url
    raise NoBytesLeft(fault)


def _fields(options: HttpOptions, method: str, request: Request) -> Mapping[str, Any]:
    if options.target_field is None:
        return request.payload
    is_json = method != "GET" and options.body == "json"
    return with_target(request.payload, options.target_field, request.target, is_json=is_json)


def _route(options: HttpOptions, url: "httpx.URL", folder: Path) -> Route:
    proxy = None
    if options.proxy is not None:
        proxy = _parse(filled_url(options.proxy, "bad_proxy"))
        # A proxy has no path, so an @ there ends a login whose start was taken for the host.
        if proxy is None or proxy.scheme != "http" or "@" in str(proxy.copy_with(userinfo=b"")):
            raise NoBytesLeft("bad_proxy")
    ca_file = options.ca_file and str(folder / expand(options.ca_file))
    return Route(url.scheme == "https", ca_file, proxy)


def _parse(template: str, target: str = "", query: str = "") -> "httpx.URL | None":
    """None for a bad URL. The library's error quotes it, so that error must not be chained."""
    import httpx

    try:
        url = httpx.URL(template.replace(TARGET, quote(target, safe="")))
        if query:
            url = url.copy_with(query=b"&".join(filter(None, [url.query, query.encode()])))
        return url if url.host else None
    except (ValueError, httpx.InvalidURL):
        return None


def _check(options: HttpOptions, method: str, request: Request, url: str) -> None:
    if TARGET in url and could_leave_its_segment(request.target):
        raise RequestError(
            "the target could leave its segment of the URL's path: "
            "it holds a slash or a backslash, or is only dots"
        )
    _fields(options, method, request)
    if method == "GET":
        for name, _ in parse_qsl(url.partition("?")[2], keep_blank_values=True):
            refuse_overrides(request.payload, name, "the URL's query")
    if method == "GET" or options.body == "form":
        for name, value in request.payload.items():
            if any(isinstance(item, dict | list) for item in _items(value)):
                raise RequestError(
                    f"the payload's field {printable(name, 80)} is nested, "
                    "which a form or a query cannot carry"
                )


def could_leave_its_segment(target: str) -> bool:
    # Gateways decode a path before they pass it on, and some servers drop what follows a ";".
    while (decoded := unquote(target)) != target:
        target = decoded
    return "/" in target or "\\" in target or not target.partition(";")[0].strip(". ")


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _form(fields: Mapping[str, Any]) -> str:
    return urlencode(
        [(name, _text(item)) for name, value in fields.items() for item in _items(value)]
    )


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)
