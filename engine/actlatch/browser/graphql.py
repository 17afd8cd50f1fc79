"""Which GraphQL operations a request could run, for a rule that names one.

Servers differ in what they read first, so only a request with one reading is read at all. The
names come from the document, never from `operationName`.
"""

import json
import re
from typing import Any, NamedTuple

from actlatch.browser.message import Message, split_pairs
from actlatch.model.errors import ActlatchError

MAX_BODY_BYTES = 16 * 2**20
MAX_TOKENS = 50_000

_JSON = re.compile(r'application/json\s*(;\s*charset="?utf-8"?)?', re.IGNORECASE)
# Another key, or another extension, may pick a stored document in place of the one that is sent.
_KEYS = {"query", "operationName", "variables", "extensions"}
_EXTENSIONS = {"clientLibrary"}
# The same in a URL, whose fields some servers read before the body's.
_PICKS_A_DOCUMENT = re.compile(r"query|extensions|doc|hash|^id$|operation_?id", re.IGNORECASE)


class Operation(NamedTuple):
    """`kind` is query, mutation or subscription. An anonymous one has an empty `name`."""

    kind: str
    name: str


def require_parser() -> None:
    try:
        import graphql  # noqa: F401
    except ImportError:
        raise ActlatchError(
            "A rule that names a GraphQL operation needs graphql-core. "
            'In a clone of actlatch, run: pip install ".[browser]"'
        ) from None


def operations(message: Message) -> list[Operation]:
    """Each operation of each document in the body. Empty if any part cannot be read for sure."""
    from graphql import GraphQLError

    if (
        not _JSON.fullmatch(message.header("content-type").strip())
        or message.header("content-encoding")
        or len(message.body) > MAX_BODY_BYTES
    ):
        return []
    try:
        body = json.loads(message.body.decode(), object_pairs_hook=_without_duplicates)
        batch = body if isinstance(body, list) else [body]
        found = [operation for call in batch for operation in _in_call(call)]
    except (ValueError, RecursionError, GraphQLError):
        return []
    return found if _url_agrees(message.query, found) else []


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("A key is given twice.")
    return found


def _in_call(call: object) -> list[Operation]:
    from graphql import FragmentDefinitionNode, OperationDefinitionNode, parse

    if not (isinstance(call, dict) and call.keys() <= _KEYS and isinstance(call.get("query"), str)):
        raise ValueError("It is no plain GraphQL call.")
    extensions = call.get("extensions") or {}
    if not (isinstance(extensions, dict) and extensions.keys() <= _EXTENSIONS):
        raise ValueError("An extension may change what runs.")
    found = []
    for node in parse(call["query"], no_location=True, max_tokens=MAX_TOKENS).definitions:
        if isinstance(node, OperationDefinitionNode):
            found.append(Operation(node.operation.value, node.name.value if node.name else ""))
        elif not isinstance(node, FragmentDefinitionNode):
            raise ValueError("The document defines a schema.")
    if not found or call.get("operationName") not in (None, "", *(each.name for each in found)):
        raise ValueError("The document does not have the operation.")
    return found


def _url_agrees(query: str, found: list[Operation]) -> bool:
    names = {operation.name for operation in found}
    return not any(
        _PICKS_A_DOCUMENT.search(key) or (key.casefold() == "operationname" and value not in names)
        for key, value in split_pairs(query.replace(";", "&"))
    )
