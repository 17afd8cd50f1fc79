"""Rules, and how they match: generously for `final` and strictly for `allow`.

Servers disagree on which spellings of a path are the same. A doubt must end in a hold, so `final`
matches every spelling, and `allow` only the one that was written.
"""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Self
from urllib.parse import quote, unquote

import attrs

from actlatch.browser.message import (
    DEFAULT_PORTS,
    READS,
    WEBSOCKET,
    Message,
    bare_path,
    split_pairs,
)
from actlatch.model.errors import PolicyError

_METHODS = READS | {"POST", "PUT", "PATCH", "DELETE", WEBSOCKET}
_METHODS |= {"COPY", "LOCK", "MKCOL", "MOVE", "PROPFIND", "PROPPATCH", "QUERY", "REPORT", "UNLOCK"}
_RULE = re.compile(
    r"(?:(?P<method>[a-z]+)\s+)?"
    r"(?:(?P<scheme>https?|wss?|\*)://(?P<host>\[[\da-f:.]+\]|[\w.*-]+)(?::(?P<port>\d+|\*))?)?"
    r"(?P<path>[/*][^?#\s]*)?(?:\?(?P<query>[^#\s]*))?",
    re.IGNORECASE,
)
# What a server may resolve to a path outside the one that a `*` seems to cover.
_SLIPPERY = re.compile(r"//|[\\;]|%(2f|5c|3b|25|00)|/(\.|%2e){1,2}(/|$)", re.IGNORECASE)
_UNESCAPED = "!$%&'()*+,/:;=?@[]~"


@attrs.frozen
class Rule:
    method: str | None
    scheme: str
    host: str
    port: str | None
    path: str
    query: str | None

    @classmethod
    def parse(cls, text: str, where: str) -> Self:
        found = _RULE.fullmatch(text.strip())
        if not found or not (found["host"] or found["path"]):
            raise PolicyError(
                f"{where} must be an optional method, then a path or a whole URL with no spaces "
                "and no #, as in 'POST /next'."
            )
        method = found["method"] and found["method"].upper()
        if method and method not in _METHODS:
            raise PolicyError(f"{where} starts with a word that is no HTTP method or {WEBSOCKET}.")
        if found["host"] and not found["path"]:
            raise PolicyError(f"{where} has no path. End it in / for the root, or /* for any path.")
        try:
            host = (found["host"] or "*").strip("[]").rstrip(".").encode("idna").decode().lower()
        except UnicodeError:
            raise PolicyError(f"{where} has a malformed host.") from None
        scheme = (found["scheme"] or "*").lower().replace("ws", "http")
        port = found["port"] if found["host"] else "*"
        return cls(method, scheme, host, port, found["path"], found["query"])

    def allows(self, message: Message, method: str) -> bool:
        path = quote(self.path, _UNESCAPED)
        return (
            self.method in (None, method)
            and _glob(self.scheme, message.scheme)
            and _glob(self.host, message.host)
            and _glob(self.port or str(DEFAULT_PORTS[message.scheme]), str(message.port))
            and _glob(path, message.path)
            and (path == message.path or not _SLIPPERY.search(message.path))
            and (self.query is None or _glob(quote(self.query, _UNESCAPED), message.query))
        )

    def is_final(self, message: Message) -> bool:
        """A rule that names a write leaves reads alone, so that a form can post to its own page."""
        if self.method and self.method not in READS and not message.writes:
            return False
        plain = _plain(message.path)
        spellings = (plain, f"{plain}/", unquote(message.path).casefold())
        return (
            _glob(self.host, message.host.rstrip("."))
            and (self.port in (None, "*", "80", "443") or self.port == str(message.port))
            and any(_glob(_plain(self.path), spelling) for spelling in spellings)
            and all(_has(message, part) for part in (self.query or "").split("&") if part)
        )


def parse_rules(texts: Iterable[str], name: str) -> tuple[Rule, ...]:
    listed = strings(texts, name)
    return tuple(Rule.parse(text, f"Rule {n} of `{name}`") for n, text in enumerate(listed, 1))


def strings(texts: Iterable[str], name: str) -> tuple[str, ...]:
    if isinstance(texts, Iterable) and not isinstance(texts, str):
        listed = tuple(texts)
        if all(isinstance(text, str) and text.strip() for text in listed):
            return listed
    raise PolicyError(f"`{name}` must be a list of strings, none of them empty.")


def _glob(pattern: str, text: str) -> bool:
    """Only `*` is special, since URLs have their own uses for `?` and `[`."""
    return fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", pattern))


def _plain(path: str) -> str:
    # Twice, for a server behind a gateway that decodes too.
    decoded = bare_path(unquote(unquote(path))).replace("\\", "/").casefold()
    return posixpath.normpath(re.sub("/+", "/", decoded))


def _has(message: Message, part: str) -> bool:
    """Whether one part of a rule's query is anywhere in the query or among the body's fields."""
    if "=" not in part:
        words = [*unquote(message.query).split("&"), *(name for name, _ in message.pairs)]
        return any(_glob(unquote(part).casefold(), word.casefold()) for word in words)
    wanted = "=".join(split_pairs(part)[0]).casefold()
    return any(_glob(wanted, "=".join(pair).casefold()) for pair in message.pairs)
