"""`{key}`, `{target}` and `{payload.NAME:TYPE}`: what each stands for in a URL or a template."""

import html
import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import attrs

from actlatch.model.errors import RequestError
from actlatch.model.payload import MISSING, pick
from actlatch.model.request import Request
from actlatch.model.text import printable

UNFILLED = "has a placeholder that nothing fills. Use {target}, {key}, {id} or {payload.NAME}"

_SYNTAX = re.compile(r"(?:(target|key|id)|payload\.([^:?]+?))\s*(?::(\w+))?(\?)?")
_WHOLE = re.compile(r"[+-]?[0-9]{1,40}")
_NUMBER = re.compile(r"[+-]?([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})([eE][+-]?[0-9]{1,3})?")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class FieldError(RequestError):
    """A request lacks a value for a placeholder, or has one that does not fit."""


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        raise ValueError("must be text or a number, and not a list or an object")
    # 1.0 and 1 are one payload to the store, so they must be one request.
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def _int(value: Any) -> int:
    # Not "12.00": in a column of cents, that is most likely twelve dollars.
    if not _WHOLE.fullmatch(text := _text(value).strip()):
        raise ValueError("must be a whole number, such as 1250, with no point, separator or unit")
    return int(text)


def _float(value: Any) -> int | float:
    if not _NUMBER.fullmatch(text := _text(value).strip()):
        raise ValueError("must be a number, such as 1250.50, with no separator or unit")
    if _WHOLE.fullmatch(text):
        return int(text)
    if Decimal(repr(float(text))) != Decimal(text):
        raise ValueError("has more digits than a float holds")
    return float(text)


def _bool(value: Any) -> bool:
    if (truth := _TRUTHS.get(_text(value).strip().lower())) is None:
        raise ValueError("must be true or false")
    return truth


_TYPES: Mapping[str, Callable[[Any], Any]] = {
    "str": _text,
    "int": _int,
    "float": _float,
    "bool": _bool,
    "escape": lambda value: html.escape(_text(value), quote=False),
}


@attrs.frozen
class Placeholder:
    """`source` is `target`, `key`, `id` or `payload`. Only the last has a `field`."""

    source: str
    field: str = ""
    type: str | None = None
    optional: bool = False

    @classmethod
    def parse(cls, inside: str) -> "Placeholder":
        """Read what a pair of braces holds. Raises `ValueError`, with the rest of a sentence."""
        found = _SYNTAX.fullmatch(inside.strip())
        if found is None or (found[1] and found[4]) or (found[1] == "key" and found[3]):
            raise ValueError(UNFILLED)
        if found[3] and found[3] not in _TYPES:
            raise ValueError(f"has a placeholder of no known type. Use one of: {', '.join(_TYPES)}")
        return cls(found[1] or "payload", found[2] or "", found[3], bool(found[4]))

    def value(self, request: Request, key: str) -> Any:
        """The value in its type, or `MISSING` for an optional one that is blank."""
        if not self.field:
            value = key if self.source == "key" else getattr(request, self.source)
        elif (value := pick(request.payload, self.field)) is MISSING or value is None:
            if self.optional:
                return MISSING
            raise FieldError(f"the payload has no field {printable(self.field, 80)}")
        if self.optional and isinstance(value, str) and not value.strip():
            return MISSING
        return value if self.type is None else self._converted(_TYPES[self.type], value)

    def text(self, request: Request, key: str) -> str:
        text: str = self._converted(_text, self.value(request, key))
        return text

    def fault(self, complaint: str) -> RequestError:
        """The error names the field, and never its value."""
        if not self.field:
            return RequestError(f"the {self.source} {complaint}")
        return FieldError(f"the payload's field {printable(self.field, 80)} {complaint}")

    def _converted(self, convert: Callable[[Any], Any], value: Any) -> Any:
        try:
            return convert(value)
        except ValueError as error:
            raise self.fault(str(error)) from None
