"""A request: one thing that a caller wants done, under an id that names it for good."""

import re
from collections.abc import Mapping
from typing import Any

import attrs

from actlatch.model.errors import RequestError
from actlatch.model.payload import MAX_PAYLOAD_BYTES, canonical, freeze

MAX_NAME_CHARS = 1000

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def require_text(_owner: object, field: "attrs.Attribute[str]", value: object) -> None:
    if not isinstance(value, str):
        raise RequestError(f"The {field.name} must be text, not {type(value).__name__}.")


def frozen_payload(payload: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(payload, dict | Mapping):
        raise RequestError(f"The payload must be a mapping, not {type(payload).__name__}.")
    frozen: Mapping[str, Any] = freeze(payload)
    return frozen


def field_names(payload: Mapping[str, Any] | None) -> str:
    return "None" if payload is None else f"<fields {list(payload)}>"


@attrs.frozen
class Request:
    """One action or read. The payload is JSON data, copied and frozen here.

    A wrong type raises `RequestError` at once. A wrong value, such as an empty id, is denied as
    `invalid_input` when the request runs.
    """

    id: str = attrs.field(validator=require_text)
    operation: str = attrs.field(validator=require_text)
    target: str = attrs.field(validator=require_text)
    payload: Mapping[str, Any] = attrs.field(
        factory=dict, converter=frozen_payload, repr=field_names, hash=False
    )


def check_name(kind: str, name: str) -> None:
    """Raise `RequestError` unless `name` can serve as an id, an operation or a target."""
    if not name:
        raise RequestError(f"the {kind} is empty")
    if len(name) > MAX_NAME_CHARS:
        raise RequestError(f"the {kind} is longer than {MAX_NAME_CHARS} characters")
    if _CONTROL.search(name):
        raise RequestError(f"the {kind} holds a line break or another control character")
    # What an index of PostgreSQL can hold.
    if not name.isascii() and len(name.encode()) > 2 * MAX_NAME_CHARS:
        raise RequestError(f"the {kind} is longer than {2 * MAX_NAME_CHARS} bytes")
    # "17 " would be a second id for row 17, and "ceo " would slip past a denial of "ceo".
    if name != name.strip():
        raise RequestError(f"the {kind} starts or ends with a space")


def validate(request: Request) -> bytes:
    """The payload's canonical form, or `RequestError` if no policy could accept the request."""
    check_name("id", request.id)
    check_name("operation", request.operation)
    check_name("target", request.target)
    form = canonical(request.payload)
    if len(form) > MAX_PAYLOAD_BYTES:
        raise RequestError(f"the payload is larger than {MAX_PAYLOAD_BYTES // 2**20} MiB")
    return form
