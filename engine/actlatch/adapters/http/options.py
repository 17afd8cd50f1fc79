"""The options of the HTTP adapter, checked as far as they can be with no variable filled in."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, Literal
from urllib.parse import urlsplit

import attrs

from actlatch.adapters.http.body_template import BodyTemplate
from actlatch.adapters.http.placeholders import Placeholder
from actlatch.adapters.http.url_template import UrlTemplate
from actlatch.adapters.matchers import check_matcher, has_variable, tables
from actlatch.adapters.verify import PLACEHOLDER, VerifyOptions
from actlatch.model.payload import FrozenDict
from actlatch.policy.reading import BadKey
from actlatch.policy.variables import BAD_VARIABLE, VARIABLE, check_variables

TARGET = "{target}"
STATUS_FIELD = "http_status"
MATCHERS = ("confirm_if", "not_sent_if", "refused_if", "unknown_if")
HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
# ${key} is a variable.
HEADER_KEY = re.compile(r"(?<!\$)\{key\}")

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = frozenset({"idempotency-key", "content-length", "transfer-encoding"})
_NOT_FOR_THE_KEY = frozenset(
    {"authorization", "connection", "content-length", "content-type", "host", "transfer-encoding"}
)
_OWN_PARAMS = ("grant_type", "client_id", "client_secret", "scope")
# A 307 or 308 asks for the request again, so it says nothing of the first.
_MAY_CONFIRM = frozenset({*range(200, 300), 301, 302, 303})
_MOST_SEGMENTS = 20
# Not 401, 403 or 429, which are about the caller, and not 410, which says that it was there.
_MAY_MEAN_ABSENT = frozenset({204, 400, 404, 422})


def check_url(url: str) -> None:
    """Raise `ValueError` unless `url` is a whole URL with `{target}` nowhere but in its path."""
    try:
        parts = urlsplit(url)
        # The port is read for its own check: the resolver would take 65616 for 80.
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole or not url.isprintable():
        raise ValueError("must be a whole URL that starts with https:// or http://")
    # As in https://ann@example.com/token:secret@host/, which would go to example.com.
    if parts.username and parts.password is None and re.search(":.*@", parts.path):
        raise ValueError("has a / in its login, which makes a part of that the host. Write %2F")
    if url.count(TARGET) != parts.path.count(TARGET):
        raise ValueError(f"may have {TARGET} only in its path. For other places, see target_field")
    if re.search(r"\{\w*\}", url.replace(TARGET, "")):
        raise ValueError(f"has a placeholder that nothing fills. Use {TARGET} or ${{NAME}}")


def check_verify_url(url: str) -> None:
    """Raise `ValueError` unless each placeholder is in the path or in a value of the query."""
    if re.search(r"\{[\w.]*\}", PLACEHOLDER.sub("", url)):
        raise ValueError("has a placeholder that nothing fills. Use {key}, {id} or {target}")
    check_url(PLACEHOLDER.sub("1", url))
    _check_places(url)


def _check_places(url: str) -> None:
    parts = urlsplit(url)
    names = [pair.partition("=")[0] for pair in parts.query.split("&")]
    if not parts.netloc or any(map(PLACEHOLDER.search, [parts.netloc, parts.fragment, *names])):
        raise ValueError("may have a placeholder only in its path or in a value of its query")


def check_request_url(url: str) -> None:
    """Raise `ValueError` unless `url` is whole, and has each placeholder in a safe place."""
    template = UrlTemplate(url)
    check_url(template.marked("1", TARGET))
    _check_places(template.marked("{key}", "1"))


def check_fixed_url(url: str) -> None:
    if re.search(r"\{[\w.]*\}", url):
        raise ValueError("has a placeholder that nothing fills. Only ${NAME} is filled in here")
    check_url(url)


def check_url_template(template: str, check: Callable[[str], None] = check_url) -> None:
    # A variable at the start may be a whole URL. Elsewhere, a digit suits host, port and path.
    template = template.strip()
    if start := VARIABLE.match(template):
        template = f"https://host/{template[start.end() :]}"
    url = VARIABLE.sub("1", template)
    if "${" in url:
        raise ValueError(BAD_VARIABLE)
    check(url)


def check_not_sent_status(statuses: Collection[int]) -> None:
    if not all(300 <= status <= 599 for status in statuses):
        raise BadKey("not_sent_status", "must list statuses from 300 to 599")


@attrs.frozen(kw_only=True, repr=False)
class HttpVerifyOptions(VerifyOptions):
    url: str
    absent_status: tuple[int, ...] = ()

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        try:
            check_url_template(self.url, check_verify_url)
        except ValueError as error:
            raise BadKey("url", str(error)) from None
        if not _MAY_MEAN_ABSENT.issuperset(self.absent_status):
            listed = ", ".join(map(str, sorted(_MAY_MEAN_ABSENT)))
            raise BadKey("absent_status", f'may list only {listed}. No other says "not there"')
        if STATUS_FIELD in self.result_fields:
            raise BadKey("result_fields", f"must not list {STATUS_FIELD}: every receipt has it")


@attrs.frozen(kw_only=True, repr=False)
class OAuthOptions:
    """`client_auth` is how the client's id and secret are sent. `params` are further fields."""

    token_url: str
    client_id: str
    client_secret: str | None = None
    scope: str | None = None
    client_auth: Literal["basic", "body"] = "basic"
    params: Mapping[str, str] = attrs.field(default=FrozenDict(), hash=False)

    def __attrs_post_init__(self) -> None:
        try:
            check_url_template(self.token_url, check_fixed_url)
        except ValueError as error:
            raise BadKey("token_url", str(error)) from None
        if _has_login(self.token_url):
            raise BadKey("token_url", "must have no login. Use client_id and client_secret")
        _check_texts(self, "client_id", "client_secret", "scope")
        for name, value in self.params.items():
            if name in _OWN_PARAMS:
                raise BadKey(f"params.{name}", "is set by actlatch. Remove it")
            check_variables(f"params.{name}", value)


@attrs.frozen(kw_only=True)
class HttpOptions:
    """Without a `method`, an action uses POST and a read uses GET."""

    url: str = attrs.field(repr=False)
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] | None = None
    headers: Mapping[str, str] = attrs.field(default=FrozenDict(), repr=False, hash=False)
    body: Literal["json", "form"] = "json"
    # A table, or for JSON a list too.
    template: Any = attrs.field(default=None, repr=False, hash=False)
    key_header: str = "Idempotency-Key"
    # Each is a table or a list of tables, which the table reader has no one type for.
    confirm_if: Any = attrs.field(default=None, repr=False, hash=False)
    not_sent_if: Any = attrs.field(default=None, repr=False, hash=False)
    refused_if: Any = attrs.field(default=None, repr=False, hash=False)
    unknown_if: Any = attrs.field(default=None, repr=False, hash=False)
    confirm_status: tuple[int, ...] | None = None
    not_sent_status: tuple[int, ...] = ()
    result_fields: tuple[str, ...] = ()
    error_fields: tuple[str, ...] = ()
    target_field: str | None = None
    target_segments: int = 1
    username: str | None = attrs.field(default=None, repr=False)
    password: str | None = attrs.field(default=None, repr=False)
    oauth: OAuthOptions | None = attrs.field(default=None, repr=False)
    client_cert: str | None = attrs.field(default=None, repr=False)
    client_key: str | None = attrs.field(default=None, repr=False)
    client_key_password: str | None = attrs.field(default=None, repr=False)
    ca_file: str | None = attrs.field(default=None, repr=False)
    proxy: str | None = attrs.field(default=None, repr=False)
    verify: HttpVerifyOptions | None = attrs.field(default=None, repr=False)

    def __attrs_post_init__(self) -> None:
        for key in ("target_field", "ca_file", "proxy"):
            if getattr(self, key) == "":
                raise BadKey(key, "must not be empty")
        for key, check in (("url", check_request_url), ("proxy", check_url)):
            try:
                if getattr(self, key) is not None:
                    check_url_template(getattr(self, key), check)
            except ValueError as error:
                raise BadKey(key, str(error)) from None
        if not 1 <= self.target_segments <= _MOST_SEGMENTS:
            raise BadKey("target_segments", f"must be from 1 to {_MOST_SEGMENTS}")
        self._check_headers()
        self._check_template()
        self._check_login()
        self._check_statuses()
        for key in MATCHERS:
            check_matcher(key, getattr(self, key))
        for key in (*MATCHERS, "result_fields", "error_fields", "target_field"):
            if has_variable(getattr(self, key)):
                raise BadKey(key, "takes no ${NAME}")
        if STATUS_FIELD in self.result_fields:
            raise BadKey("result_fields", f"must not list {STATUS_FIELD}: every receipt has it")
        if self.verify and _has_scheme(self.url, "https") and _has_scheme(self.verify.url, "http"):
            raise BadKey("verify.url", "must start with https:// as url does: it gets the headers")

    @cached_property
    def written_url(self) -> UrlTemplate:
        """As much of the URL as is known without the environment."""
        return UrlTemplate(VARIABLE.sub("", self.url))

    @cached_property
    def body_template(self) -> BodyTemplate | None:
        return None if self.template is None else BodyTemplate(self.template)

    @cached_property
    def placeholders(self) -> list[Placeholder]:
        in_body = self.body_template.placeholders if self.body_template else []
        return [*self.written_url.placeholders, *in_body]

    @property
    def carries_key(self) -> bool:
        in_headers = self.key_header or any(map(HEADER_KEY.search, self.headers.values()))
        return bool(in_headers) or any(each.source == "key" for each in self.placeholders)

    def method_for(self, kind: str) -> str:
        return self.method or ("GET" if kind == "read" else "POST")

    def patterns(self, key: str) -> list[Any]:
        """The tables of one of `MATCHERS`. A reply matches if it matches any of them."""
        return tables(getattr(self, key))

    def _check_template(self) -> None:
        if not isinstance(self.template, dict | list | None):
            raise BadKey("template", 'must be a table, such as { title = "{payload.title}" }')
        if isinstance(self.template, list) and (self.body == "form" or self.target_field):
            raise BadKey("template", "must be a table, since a form or target_field needs names")
        # Reading it parses the template.
        _ = self.body_template

    def _check_statuses(self) -> None:
        check_not_sent_status(self.not_sent_status)
        if self.confirm_status is None:
            return
        if not self.confirm_status or not _MAY_CONFIRM.issuperset(self.confirm_status):
            raise BadKey("confirm_status", "must list statuses from 200 to 299, or 301 to 303")
        if both := set(self.not_sent_status) & set(self.confirm_status):
            raise BadKey("not_sent_status", f"lists {min(both)}, which confirm_status lists too")

    def _check_login(self) -> None:
        _check_texts(self, "username", "password")
        _check_texts(self, "client_cert", "client_key", "client_key_password")
        for key, needed in (
            ("password", "username"),
            ("client_key", "client_cert"),
            ("client_key_password", "client_cert"),
        ):
            if getattr(self, key) and not getattr(self, needed):
                raise BadKey(key, f"needs {needed}. Add it")
        if ":" in (self.username or ""):
            raise BadKey("username", "must have no colon, which would end it")
        logins = {
            "oauth": self.oauth,
            "username": self.username,
            "the login in url": _has_login(self.url),
            "headers.Authorization": "authorization" in map(str.lower, self.headers),
        }
        given = [name for name, login in logins.items() if login]
        if len(given) > 1 and (self.oauth or self.username):
            raise BadKey(given[0], f"and {given[1]} would both log in. Keep one")
        if self.client_cert and _has_scheme(self.url, "http"):
            raise BadKey("client_cert", "needs a url that starts with https://")
        if self.oauth and not (self.oauth.client_secret or self.client_cert):
            raise BadKey("oauth.client_secret", "is missing. Add it")
        if (
            self.oauth
            and _has_scheme(self.url, "https")
            and _has_scheme(self.oauth.token_url, "http")
        ):
            raise BadKey("oauth.token_url", "must start with https:// as url does")

    def _check_headers(self) -> None:
        if self.key_header and not _HEADER_NAME.fullmatch(self.key_header):
            raise BadKey("key_header", 'must be the name of a header, or "" for none')
        if self.key_header.lower() in _NOT_FOR_THE_KEY:
            raise BadKey("key_header", "names a header that has another job")
        seen = set()
        for name, value in self.headers.items():
            # Such a name is not quoted: it may be a whole header line, token and all.
            if not _HEADER_NAME.fullmatch(name):
                raise BadKey("headers", "has a name with a space, a colon or the like in it")
            key = f"headers.{name}"
            if name.lower() in (*_OWN_HEADERS, self.key_header.lower()):
                raise BadKey(key, "is set by actlatch. Remove it")
            if name.lower() in seen:
                raise BadKey(key, "is given twice")
            if not HEADER_VALUE.fullmatch(value.strip()):
                raise BadKey(key, "must be one line of ASCII text")
            check_variables(key, value)
            seen.add(name.lower())


def _check_texts(options: object, *keys: str) -> None:
    for key in keys:
        if getattr(options, key) == "":
            raise BadKey(key, "must not be empty")
        check_variables(key, getattr(options, key) or "")


def _has_login(template: str) -> bool:
    return bool(re.match(r"\s*\w+://[^/?#]*@", template))


def _has_scheme(template: str, scheme: str) -> bool:
    return template.strip().lower().startswith(f"{scheme}://")
