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

from actlatch.browser import graphql
from actlatch.browser.message import DEFAULT_PORTS, Message, bare_path, split_pairs
from actlatch.browser.rule_syntax import READS, RuleParts
from actlatch.model.errors import PolicyError

# What a server may resolve to a path outside the one that a `*` seems to cover.
_SLIPPERY = re.compile(r"//|[\\;]|%(2f|5c|3b|25|00)|/(\.|%2e){1,2}(/|$)", re.IGNORECASE)
_UNESCAPED = "!$%&'()*+,/:;=?@[]~"
# What `message` leaves in place of each byte that is not UTF-8.
_UNREADABLE = re.compile("[\udc80-\udcff]")


class Rule(RuleParts):
    @classmethod
    def parse(cls, text: str, where: str, *, final: bool = False) -> Self:
        try:
            rule = cls.read(text, final=final)
        except ValueError as error:
            raise PolicyError(f"{where} {error}.") from None
        if rule.graphql:
            graphql.require_parser()
        return rule

    def allows(self, message: Message, method: str) -> bool:
        """By all but the body, which `covers` looks at."""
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
        return self._is_final_place(message) and all(_has(message, p) for p in self._query_parts)

    def may_be_final(self, message: Message) -> bool:
        """Whether it is final, or could be if a field that is not UTF-8 could be read."""
        return self._is_final_place(message) and all(
            _has(message, part) or _may_have(message, part) for part in self._query_parts
        )

    @property
    def _query_parts(self) -> list[str]:
        return [part for part in (self.query or "").split("&") if part]

    def _is_final_place(self, message: Message) -> bool:
        """A rule that names a write leaves reads alone, so that a form can post to its own page."""
        if self.method and self.method not in READS and not message.writes:
            return False
        plain = _plain(message.path)
        spellings = (plain, f"{plain}/", unquote(message.path).casefold())
        return (
            _glob(self.host, message.host.rstrip("."))
            and (self.port in (None, "*", "80", "443") or self.port == str(message.port))
            and any(_glob(_plain(self.path), spelling) for spelling in spellings)
        )


def covers(rules: Iterable[Rule], message: Message, method: str) -> bool:
    """Whether the rules match strictly. Each GraphQL operation in a body needs one of them."""
    fitting = [rule for rule in rules if rule.allows(message, method)]
    named = [rule.graphql for rule in fitting if rule.graphql]
    if len(named) < len(fitting):
        return True
    found = graphql.operations(message) if named else []
    return bool(found) and all(
        any(kind == each.kind and _glob(name, each.name) for kind, name in named) for each in found
    )


def parse_rules(texts: Iterable[str], name: str) -> tuple[Rule, ...]:
    listed = strings(texts, name)
    return tuple(
        Rule.parse(text, f"Rule {n} of `{name}`", final=name == "final")
        for n, text in enumerate(listed, 1)
    )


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
    if "=" in part:
        wanted = "=".join(split_pairs(part)[0])
        words = ["=".join(pair) for pair in message.possible_pairs]
    else:
        wanted = unquote(part)
        words = [*unquote(message.query).split("&"), *(name for name, _ in message.possible_pairs)]
    return any(_glob(wanted.casefold(), word.casefold()) for word in words)


def _may_have(message: Message, part: str) -> bool:
    """Whether a field that is not UTF-8 could be the one that `part` asks for.

    A form is sent in its page's encoding, and the request does not say which that is. A part that
    is all ASCII, or that spells the page's own bytes as in `Best%E4tigen`, leaves no doubt.
    """
    name, value = split_pairs(part)[0] if "=" in part else (unquote(part), "")
    if (name + value).isascii() or _UNREADABLE.search(name + value):
        return False
    if not name.isascii():
        return any(_UNREADABLE.search(sent) for sent, _ in message.possible_pairs)
    return any(
        _glob(name.casefold(), sent.casefold()) and _UNREADABLE.search(text)
        for sent, text in message.possible_pairs
    )
