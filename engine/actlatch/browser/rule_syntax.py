"""Reading a rule of the browser guard. `rules` says how one matches a request."""

import re
from typing import Self

import attrs

READS = frozenset({"GET", "HEAD", "OPTIONS"})
WEBSOCKET = "WEBSOCKET"

_METHODS = READS | {"POST", "PUT", "PATCH", "DELETE", WEBSOCKET}
_METHODS |= {"COPY", "LOCK", "MKCOL", "MOVE", "PROPFIND", "PROPPATCH", "QUERY", "REPORT", "UNLOCK"}
_RULE = re.compile(
    r"(?:(?P<method>[a-z]+)\s+)?"
    r"(?:(?P<scheme>https?|wss?|\*)://(?P<host>\[[\da-f:.]+\]|[\w.*-]+)(?::(?P<port>\d+|\*))?)?"
    r"(?P<path>[/*][^?#\s]*)?(?:\?(?P<query>[^#\s]*))?"
    r"(?:\s+(?P<kind>query|mutation)\s+(?P<name>(?a:[\w*]+)))?",
    re.IGNORECASE,
)


@attrs.frozen
class RuleParts:
    """`graphql` is the kind of a GraphQL operation, and a glob on its name."""

    method: str | None
    scheme: str
    host: str
    port: str | None
    path: str
    query: str | None
    graphql: tuple[str, str] | None

    @classmethod
    def read(cls, text: str, *, final: bool = False) -> Self:
        """Raises `ValueError` with the rest of a sentence about the rule."""
        found = _RULE.fullmatch(text.strip())
        if not found or not (found["host"] or found["path"]):
            raise ValueError(
                "must be an optional method, then a path or a whole URL with no spaces "
                "and no #, as in 'POST /next' or 'POST /graphql mutation SaveDraft'"
            )
        graphql = (found["kind"].lower(), found["name"]) if found["kind"] else None
        if graphql and final:
            raise ValueError(
                "cannot name a GraphQL operation. Name a field of the request, "
                "as in 'POST /graphql?operationName=Submit'"
            )
        method = found["method"] and found["method"].upper()
        if method and method not in _METHODS:
            raise ValueError(f"starts with a word that is no HTTP method or {WEBSOCKET}")
        if found["host"] and not found["path"]:
            raise ValueError("has no path. End it in / for the root, or /* for any path")
        try:
            host = (found["host"] or "*").strip("[]").rstrip(".").encode("idna").decode().lower()
        except UnicodeError:
            raise ValueError("has a malformed host") from None
        scheme = (found["scheme"] or "*").lower().replace("ws", "http")
        port = found["port"] if found["host"] else "*"
        return cls(method, scheme, host, port, found["path"], found["query"], graphql)
