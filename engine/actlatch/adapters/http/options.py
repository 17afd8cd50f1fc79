"""The options of the HTTP adapter, checked as far as they can be with no variable filled in."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

import attrs

from actlatch.adapters.matchers import check_matcher, has_variable, tables
from actlatch.adapters.verify import PLACEHOLDER, VerifyOptions
from actlatch.model.payload import FrozenDict
from actlatch.policy.reading import BadKey
from actlatch.policy.variables import BAD_VARIABLE, VARIABLE, check_variables

TARGET = "{target}"
STATUS_FIELD = "http_status"
MATCHERS = ("confirm_if", "not_sent_if", "refused_if", "unknown_if")
HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = frozenset({"idempotency-key", "content-length", "transfer-encoding"})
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
    parts = urlsplit(url)
    names = [pair.partition("=")[0] for pair in parts.query.split("&")]
    if not parts.netloc or any(map(PLACEHOLDER.search, [parts.netloc, parts.fragment, *names])):
        raise ValueError("may have a placeholder only in its path or in a value of its query")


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


@attrs.frozen(kw_only=True)
class HttpOptions:
    """Without a `method`, an action uses POST and a read uses GET."""

    url: str = attrs.field(repr=False)
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] | None = None
    headers: Mapping[str, str] = attrs.field(default=FrozenDict(), repr=False, hash=False)
    body: Literal["json", "form"] = "json"
    # Each is a table or a list of tables, which the table reader has no one type for.
    confirm_if: Any = attrs.field(default=None, repr=False, hash=False)
    not_sent_if: Any = attrs.field(default=None, repr=False, hash=False)
    refused_if: Any = attrs.field(default=None, repr=False, hash=False)
    unknown_if: Any = attrs.field(default=None, repr=False, hash=False)
    not_sent_status: tuple[int, ...] = ()
    result_fields: tuple[str, ...] = ()
    target_field: str | None = None
    ca_file: str | None = attrs.field(default=None, repr=False)
    proxy: str | None = attrs.field(default=None, repr=False)
    verify: HttpVerifyOptions | None = attrs.field(default=None, repr=False)

    def __attrs_post_init__(self) -> None:
        for key in ("target_field", "ca_file", "proxy"):
            if getattr(self, key) == "":
                raise BadKey(key, "must not be empty")
        for key in ("url", "proxy"):
            try:
                if getattr(self, key) is not None:
                    check_url_template(getattr(self, key))
            except ValueError as error:
                raise BadKey(key, str(error)) from None
        self._check_headers()
        check_not_sent_status(self.not_sent_status)
        for key in MATCHERS:
            check_matcher(key, getattr(self, key))
        for key in (*MATCHERS, "result_fields", "target_field"):
            if has_variable(getattr(self, key)):
                raise BadKey(key, "takes no ${NAME}: only url, headers, ca_file and proxy do")
        if STATUS_FIELD in self.result_fields:
            raise BadKey("result_fields", f"must not list {STATUS_FIELD}: every receipt has it")
        if self.verify and _has_scheme(self.url, "https") and _has_scheme(self.verify.url, "http"):
            raise BadKey("verify.url", "must start with https:// as url does: it gets the headers")

    @property
    def has_matchers(self) -> bool:
        return any(getattr(self, key) for key in MATCHERS)

    def patterns(self, key: str) -> list[Any]:
        """The tables of one of `MATCHERS`. A reply matches if it matches any of them."""
        return tables(getattr(self, key))

    def _check_headers(self) -> None:
        seen = set()
        for name, value in self.headers.items():
            # Such a name is not quoted: it may be a whole header line, token and all.
            if not _HEADER_NAME.fullmatch(name):
                raise BadKey("headers", "has a name with a space, a colon or the like in it")
            key = f"headers.{name}"
            if name.lower() in _OWN_HEADERS:
                raise BadKey(key, "is set by actlatch. Remove it")
            if name.lower() in seen:
                raise BadKey(key, "is given twice")
            if not HEADER_VALUE.fullmatch(value.strip()):
                raise BadKey(key, "must be one line of ASCII text")
            check_variables(key, value)
            seen.add(name.lower())


def _has_scheme(template: str, scheme: str) -> bool:
    return template.strip().lower().startswith(f"{scheme}://")
