"""One request from the browser, and what can be read from it."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from email.parser import BytesParser
from email.policy import HTTP
from functools import cached_property, partial
from urllib.parse import unquote_plus

import attrs

from actlatch.browser.rule_syntax import READS, WEBSOCKET

DEFAULT_PORTS = {"http": 80, "https": 443}

_OVERRIDES = ("x-http-method-override", "x-http-method", "x-method-override")
# What does not look like a field's name may be a value, as in a map keyed by address.
_NAME = re.compile(r"[\w.\-\[\]:$ ]{1,100}")
_MAX_NAMES = 200


@attrs.frozen(slots=False, repr=False)
class Message:
    """`target` is the path and query as sent. `headers` keep their order and their case."""

    method: str
    scheme: str
    host: str
    port: int
    target: str
    headers: tuple[tuple[bytes, bytes], ...] = ()
    body: bytes = b""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"

    def header(self, name: str) -> str:
        # CGI and interfaces modelled on it read an underscore in a header's name as a hyphen.
        found = (v for k, v in self.headers if k.lower().replace(b"_", b"-") == name.encode())
        return b",".join(found).decode("latin-1")

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The fields of the query, then those of the body."""
        return split_pairs(self.query) + self._in_body

    @cached_property
    def possible_pairs(self) -> list[tuple[str, str]]:
        """`pairs`, and what else a server may read as a field: deeper JSON, or plain text."""
        with suppress(ValueError, RecursionError):
            return self.pairs + _json_pairs(self.body)
        if self.header("content-type").lower().startswith("text/plain"):
            return self.pairs + split_pairs(re.sub(r"\r?\n", "&", _text(self.body)))
        return self.pairs

    @property
    def names(self) -> tuple[str, ...]:
        """For the record. A bare token in Base64 ends in `=`, and so looks like an empty field."""
        in_query = [pair for pair in split_pairs(self.query) if pair[1].strip("=")]
        in_body = [] if re.fullmatch(rb"[^&=]*+=+", self.body) else self._in_body
        return field_names(name for name, _ in in_query + in_body)

    @cached_property
    def _in_body(self) -> list[tuple[str, str]]:
        return _body_pairs(self.header("content-type"), self.body)

    @cached_property
    def methods(self) -> tuple[str, ...]:
        """Each method that a server might take this for, the one on the wire first."""
        named = [word for name in _OVERRIDES for word in self.header(name).split(",")]
        named += [value for name, value in self.pairs if name.lower() == "_method"]
        first = WEBSOCKET if self.header("upgrade") else self.method.upper()
        return (first, *(word.strip().upper() for word in named if word.strip()))

    @property
    def writes(self) -> tuple[str, ...]:
        return tuple(method for method in self.methods if method not in READS)

    @property
    def is_preflight(self) -> bool:
        asks = self.header("access-control-request-method")
        return self.method == "OPTIONS" and bool(asks) and not self.writes

    @property
    def is_navigation(self) -> bool:
        """Plain HTTP gets no `Sec-Fetch-` headers, so there a frame counts too."""
        if destination := self.header("sec-fetch-dest"):
            return destination == "document"
        return bool(self.header("upgrade-insecure-requests"))

    @property
    def is_the_browsers_own(self) -> bool:
        """Whether no page asked for it, as with Chromium's checks for updates and accounts.

        A page cannot set `Sec-Fetch-` headers. Plain HTTP has none, but there each write of a page
        has an `Origin`.
        """
        if site := self.header("sec-fetch-site"):
            return site == "none" and self.header("sec-fetch-mode") == "no-cors"
        return bool(self.header("x-goog-update-updater")) and not self.header("origin")

    @property
    def is_incidental(self) -> bool:
        """Whether the browser marks it as a prefetch, a ping or a report."""
        report = self.header("content-type") in (
            "application/csp-report",
            "application/reports+json",
        )
        return report or bool(self.header("sec-purpose") or self.header("ping-to"))


def split_pairs(text: str) -> list[tuple[str, str]]:
    """Unlike `parse_qsl`, this keeps an empty field and drops a bare word, which may be a value."""
    parts = (part.partition("=") for part in text.split("&"))
    decode = partial(unquote_plus, errors="surrogateescape")
    return [(decode(name), decode(value)) for name, sign, value in parts if sign]


def field_names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(_NAME.fullmatch, names)))[:_MAX_NAMES]


def bare_path(target: str) -> str:
    """The path with no query, and no `;jsessionid=...` or the like."""
    return re.sub(r";[^/]*", "", target.partition("?")[0])


def _text(data: object) -> str:
    """Bytes that are not UTF-8 are kept as surrogates, so that a rule can tell them apart."""
    return data.decode(errors="surrogateescape") if isinstance(data, bytes) else ""


def _json_pairs(body: bytes) -> list[tuple[str, str]]:
    """The plain values at every depth, each with its key."""
    found: list[tuple[str, object]] = []
    json.loads(body, object_pairs_hook=found.extend)
    return [(key, each if isinstance(each, str) else json.dumps(each)) for key, each in found]


def _body_pairs(content_type: str, body: bytes) -> list[tuple[str, str]]:
    # Scripts often send JSON under a form's content type, or as plain text.
    with suppress(ValueError, RecursionError):
        found = json.loads(body)
        items = found.items() if isinstance(found, dict) else ()
        return [(k, v if isinstance(v, str) else json.dumps(v)) for k, v in items]
    if content_type.lower().startswith("application/x-www-form-urlencoded"):
        return split_pairs(_text(body))
    if content_type.lower().startswith("multipart/form-data"):
        head = f"Content-Type: {content_type}\r\n\r\n".encode("latin-1")
        return [
            (str(name), "" if part.get_filename() else _text(part.get_payload(decode=True)))
            for part in BytesParser(policy=HTTP).parsebytes(head + body).iter_parts()
            if (name := part.get_param("name", header="content-disposition"))
        ]
    return []
