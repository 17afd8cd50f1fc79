"""Making an HTTP request out of the policy's options and a caller's request."""

import json
import secrets
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus, urlencode

import attrs

from actlatch.adapters.http.body_template import BodyTemplate, Expand
from actlatch.adapters.http.options import (
    HEADER_KEY,
    HEADER_VALUE,
    HttpOptions,
    HttpVerifyOptions,
    OAuthOptions,
    check_fixed_url,
    check_request_url,
    check_url,
    check_verify_url,
)
from actlatch.adapters.http.placeholders import FieldError
from actlatch.adapters.http.target_field import refuse_overrides, with_target
from actlatch.adapters.http.url_template import UrlTemplate, target_path
from actlatch.adapters.tls import ClientCertificate
from actlatch.adapters.verify import PLACEHOLDER, fill
from actlatch.model.errors import NoBytesLeft, RequestError
from actlatch.model.records import Action
from actlatch.model.request import Request
from actlatch.model.text import printable
from actlatch.policy.variables import expand, expand_url

if TYPE_CHECKING:
    import httpx

CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded"}

Header = tuple[str, str]

_DEFAULT_HEADERS = (("Accept", "*/*"), ("Accept-Encoding", "gzip"), ("User-Agent", "actlatch"))
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
# With one of these, some servers would take the GET of `verify` for a write.
_METHOD_OVERRIDES = ("x-http-method-override", "x-http-method", "x-method-override")


@attrs.frozen(repr=False)
class Route:
    """How a connection is made, with every variable filled in."""

    tls: bool
    ca_file: str | None
    proxy: "httpx.URL | None"
    client: ClientCertificate | None = None


@attrs.frozen(repr=False)
class Outgoing:
    """A request as it goes out. Of two headers with one name, only the later is sent."""

    method: str
    url: "httpx.URL"
    headers: list[Header]
    body: bytes = b""


@attrs.frozen(repr=False)
class Prepared:
    """A request and its route. One that `needs_token` lacks only its OAuth token."""

    outgoing: Outgoing
    route: Route
    needs_token: bool


@attrs.frozen(repr=False)
class TokenRequest:
    """The request for an OAuth token. An equal one would get a token for the same account."""

    url: "httpx.URL"
    authorization: str | None
    body: bytes
    route: Route

    def outgoing(self) -> Outgoing:
        own = [("Accept", CONTENT_TYPES["json"]), ("Content-Type", CONTENT_TYPES["form"])]
        login = [("Authorization", self.authorization)] if self.authorization else []
        return Outgoing("POST", self.url, [*_DEFAULT_HEADERS, *own, *login], self.body)


def check(options: HttpOptions, method: str, request: Request) -> None:
    """Raise `RequestError` for whatever can be found wrong without the environment."""
    _filled(options, method, request, "key", options.written_url, str)


def build(
    options: HttpOptions, method: str, request: Request, key: str | None, folder: Path
) -> Prepared:
    """A read has no `key`. Every fault is a `NoBytesLeft`."""
    # A read must not be taken for a repeat of the one before.
    any_key = key or secrets.token_hex(16)
    try:
        # This checks again, since a variable may have brought {target} or a query into the URL.
        text, data, pairs = _filled(
            options, method, request, any_key, _request_url(options), _variable
        )
    except RequestError:
        raise NoBytesLeft("invalid_input") from None
    url = _parse(text, urlencode(pairs) if method == "GET" else "")
    if url is None:
        raise NoBytesLeft("bad_url")

    headers, body = [*_DEFAULT_HEADERS], b""
    if has_body(method, data):
        headers.append(("Content-Type", CONTENT_TYPES[options.body]))
        body = urlencode(pairs).encode() if options.body == "form" else _JSON.encode(data).encode()
    headers += _policy_headers(options, _login(options, url), any_key)
    if key is not None and options.key_header:
        headers.append((options.key_header, key))
    outgoing = Outgoing(method, url, headers, body)
    return Prepared(outgoing, _route(options, url, folder), options.oauth is not None)


def build_question(
    options: HttpOptions, verify: HttpVerifyOptions, action: Action, folder: Path
) -> Prepared:
    """The GET that asks about `action`. Every fault is a `NoBytesLeft`."""
    template = filled_url(verify.url, "bad_verify_url", check_verify_url)
    url = _parse(_question_url(template, action, options.target_segments))
    sent_to = _parse(_request_url(options).marked("1", "1"))
    if url is None or sent_to is None or (sent_to.scheme, url.scheme) == ("https", "http"):
        raise NoBytesLeft("bad_verify_url")
    # A login is for the operation's own server alone.
    shares_login = not url.userinfo and (url.scheme, url.netloc) == (sent_to.scheme, sent_to.netloc)
    login = _login(options, sent_to) if shares_login else url_login(url)
    # Without the key, or the destination could take the question for the action or its repeat.
    given = _policy_headers(options, login, secrets.token_hex(16))
    kept = (header for header in given if header[0].lower() not in _METHOD_OVERRIDES)
    outgoing = Outgoing("GET", url, [*_DEFAULT_HEADERS, ("Cache-Control", "no-cache"), *kept])
    return Prepared(outgoing, _route(options, url, folder), shares_login and bool(options.oauth))


def build_token_request(
    options: HttpOptions, oauth: OAuthOptions, needs_tls: bool, folder: Path
) -> TokenRequest:
    """Every fault is a `NoBytesLeft`."""
    url = _parse(filled_url(oauth.token_url, "bad_token_url", check_fixed_url))
    if url is None or url.userinfo or (needs_tls and url.scheme != "https"):
        raise NoBytesLeft("bad_token_url")
    client_id = _variable(oauth.client_id).strip()
    secret = oauth.client_secret and _password(oauth.client_secret)
    form = {"grant_type": "client_credentials", "scope": oauth.scope, **oauth.params}
    pairs = [(name, _variable(value).strip()) for name, value in form.items() if value is not None]
    authorization = None
    if secret and oauth.client_auth == "basic":
        # RFC 6749, section 2.3.1, has both parts form-encoded first.
        authorization = _basic(quote_plus(client_id), quote_plus(secret))
    else:
        pairs += [("client_id", client_id), *([("client_secret", secret)] if secret else [])]
    return TokenRequest(url, authorization, urlencode(pairs).encode(), _route(options, url, folder))


def fields(
    options: HttpOptions,
    method: str,
    request: Request,
    key: str,
    template: BodyTemplate | None,
    expand: Expand,
    url: UrlTemplate | None = None,
) -> Any:
    """What the body or the query holds. Raises `RequestError`."""
    url = url or options.written_url
    data = request.payload if template is None else template.fill(request, key, expand)
    if method == "GET":
        if template is None:
            taken = {placeholder.field for placeholder in url.placeholders if placeholder.field}
            data = {name: value for name, value in data.items() if name not in taken}
        for name in url.query_names:
            refuse_overrides(data, name, "the URL's query")
    if options.target_field is None:
        return data
    is_json = not is_form(options, method)
    return with_target(data, options.target_field, request.target, is_json=is_json)


def is_form(options: HttpOptions, method: str) -> bool:
    return method == "GET" or options.body == "form"


def form_pairs(options: HttpOptions, data: Mapping[str, Any]) -> list[tuple[str, str]]:
    """`data` for a form or a query. Raises `RequestError`."""
    pairs = _flat if options.template is None else _bracketed
    return [pair for name, value in data.items() for pair in pairs(name, value)]


def has_body(method: str, data: Any) -> bool:
    return method != "GET" and (method != "DELETE" or bool(data))


def _filled(
    options: HttpOptions, method: str, request: Request, key: str, url: UrlTemplate, expand: Expand
) -> tuple[str, Any, list[tuple[str, str]]]:
    """The URL, the fields, and for a form or a query their pairs."""
    text = url.fill(request, key, options.target_segments)
    data = fields(options, method, request, key, options.body_template, expand, url)
    return text, data, form_pairs(options, data) if is_form(options, method) else []


def _request_url(options: HttpOptions) -> UrlTemplate:
    with suppress(ValueError):
        return _checked_url(expand_url(options.url))
    raise NoBytesLeft("bad_url")


@lru_cache(maxsize=64)
def _checked_url(url: str) -> UrlTemplate:
    check_request_url(url)
    return UrlTemplate(url)


def _question_url(template: str, action: Action, target_segments: int) -> str:
    path, mark, query = template.partition("?")

    def in_path(name: str) -> str:
        with suppress(RequestError):
            return target_path(getattr(action, name), target_segments if name == "target" else 1)
        raise NoBytesLeft("invalid_input")

    path = PLACEHOLDER.sub(lambda found: in_path(found[1]), path)
    return path + mark + fill(query, action, lambda value: quote(value, safe=""))


def _variable(text: str) -> str:
    """`expand`, for a value that goes out as UTF-8."""
    filled = expand(text)
    with suppress(UnicodeEncodeError):
        filled.encode()
        return filled
    raise NoBytesLeft("variable_not_utf8")


def _password(text: str) -> str:
    # One that was read from a file often ends in a line break. A space may be a part of it.
    return _variable(text).strip("\r\n")


def _basic(username: str, password: str) -> str:
    return f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}"


def url_login(url: "httpx.URL") -> str | None:
    return _basic(url.username, url.password) if url.userinfo else None


def _login(options: HttpOptions, url: "httpx.URL") -> str | None:
    if options.username is None:
        return url_login(url)
    username = _variable(options.username).strip()
    if ":" in username:
        raise NoBytesLeft("bad_username")
    return _basic(username, _password(options.password or ""))


def _policy_headers(options: HttpOptions, login: str | None, key: str) -> list[Header]:
    headers = [("Authorization", login)] if login else []
    for name, text in options.headers.items():
        # Split first, so that a variable's value is not read as a template.
        # A token that was read from a file often ends in a line break.
        value = key.join(map(expand, HEADER_KEY.split(text))).strip()
        if not HEADER_VALUE.fullmatch(value):
            raise NoBytesLeft(f"bad_header:{name}")
        headers.append((name, value))
    return headers


def filled_url(template: str, fault: str, check: Callable[[str], None] = check_url) -> str:
    """A URL of the policy with its variables filled in. A bad one is `NoBytesLeft(fault)`."""
    with suppress(ValueError):
        url = expand_url(template)
        check(url)
        return url
    raise NoBytesLeft(fault)


def _route(options: HttpOptions, url: "httpx.URL", folder: Path) -> Route:
    proxy = None
    if options.proxy is not None:
        proxy = _parse(filled_url(options.proxy, "bad_proxy"))
        # A proxy has no path, so an @ there ends a login whose start was taken for the host.
        if proxy is None or proxy.scheme != "http" or "@" in str(proxy.copy_with(userinfo=b"")):
            raise NoBytesLeft("bad_proxy")
    ca_file = options.ca_file and str(folder / expand(options.ca_file))
    client = None
    if options.client_cert is not None:
        if url.scheme != "https":
            raise NoBytesLeft("bad_url")
        client = ClientCertificate(
            str(folder / expand(options.client_cert)),
            options.client_key and str(folder / expand(options.client_key)),
            options.client_key_password and _password(options.client_key_password),
        )
    return Route(url.scheme == "https", ca_file, proxy, client)


def _parse(text: str, query: str = "") -> "httpx.URL | None":
    """None for a bad URL. The library's error quotes it, so that error must not be chained."""
    import httpx

    try:
        url = httpx.URL(text)
        if query:
            url = url.copy_with(query=b"&".join(filter(None, [url.query, query.encode()])))
        return url if url.host else None
    except (ValueError, httpx.InvalidURL):
        return None


def _flat(name: str, value: Any) -> Iterator[tuple[str, str]]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict | list):
            raise RequestError(
                f"the payload's field {printable(name, 80)} is nested, "
                "which a form or a query cannot carry without the option template"
            )
        yield name, _text(item)


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _bracketed(f"{name}[{index}]", item)
    elif isinstance(value, Mapping):
        for inner, item in value.items():
            if not inner or "[" in inner or "]" in inner:
                raise FieldError(
                    f"a name inside {printable(name, 80)} is empty or has a bracket, "
                    "which a form cannot carry"
                )
            yield from _bracketed(f"{name}[{inner}]", item)
    else:
        yield name, _text(value)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)
