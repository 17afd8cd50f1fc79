"""A function's arguments as JSON data, and back."""

import copy
import dataclasses
import datetime
import enum
import math
from collections import deque
from collections.abc import Mapping, Set
from decimal import Decimal
from functools import cache
from pathlib import PurePath
from types import MappingProxyType
from typing import TYPE_CHECKING, Any
from uuid import UUID

import attrs

from actlatch.decorator import identity
from actlatch.model.errors import RequestError
from actlatch.model.payload import MAX_DEPTH, from_numpy

if TYPE_CHECKING:
    import cattrs

_AS_TEXT = (Decimal, UUID, PurePath)
_AS_ISO = (datetime.datetime, datetime.date, datetime.time)


def as_data(value: Any, depth: int = 0) -> Any:
    """Whatever has one plain form, in that form. The rest is left for `Request` to refuse.

    A model's part of it has the marks that `identity` reads.
    """
    if isinstance(value, enum.Enum):
        return as_data(value.value, depth)
    if value is None or isinstance(value, str | int | float) or depth > MAX_DEPTH:
        return value
    if isinstance(value, _AS_TEXT):
        return str(value)
    if isinstance(value, _AS_ISO):
        return value.isoformat()
    if isinstance(value, list | tuple):
        return [as_data(item, depth + 1) for item in value]
    cls = type(value)
    if hasattr(cls, "model_dump"):
        return value if _dumps_secret(value) else identity.marked(value, _dump(value))
    if attrs.has(cls):
        value = attrs.asdict(value, recurse=False)
    elif dataclasses.is_dataclass(cls):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
        return identity.marked_dataclass(value, as_data(fields, depth))
    if isinstance(value, Mapping):
        return {key: as_data(item, depth + 1) for key, item in value.items()}
    return from_numpy(value)


def _dump(model: Any) -> Any:
    try:
        return model.model_dump(mode="json")
    except ValueError:
        # Only for the models that need it, since pydantic before 2.11 has no `fallback`.
        return model.model_dump(mode="json", fallback=_as_number)


def _as_number(value: Any) -> Any:
    if (number := from_numpy(value)) is value:
        raise RequestError(f"A model holds a {type(value).__name__}, which is not JSON data.")
    return number


def _dumps_secret(model: Any) -> bool:
    try:
        return _holds_secret(model.model_dump())
    except TypeError:
        # A set of models has no such dump, since a set cannot hold a dict.
        return _holds_secret(model)


def _holds_secret(value: Any) -> bool:
    """A pydantic secret dumps as asterisks, which would give every value one identity."""
    value = identity.fields_of(value) or value
    if isinstance(value, dict | list | tuple | Set | deque):
        return any(map(_holds_secret, value.values() if isinstance(value, dict) else value))
    return hasattr(value, "get_secret_value")


def detached(value: Any) -> Any:
    """A copy of `value`, so that what was judged is what gets sent."""
    return copy.deepcopy(dict(value) if isinstance(value, MappingProxyType) else value)


def alike(one: Any, other: Any) -> bool:
    """Equal, and of the same types all the way down. A tuple passes for a list."""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        named = hasattr(one, "_fields") or hasattr(other, "_fields")
        same_kind = not named or type(one) is type(other)
        return same_kind and len(one) == len(other) and all(map(alike, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(alike(one[key], other[key]) for key in one)
    numbers = {type(one), type(other)} == {int, float}
    return (numbers or type(one) is type(other)) and bool(one == other)


def from_data(data: Any, annotation: Any) -> Any:
    """The annotated type's value for `data`, if that gives the same data again; else `data`."""
    try:
        value = _converter().structure(data, annotation)
        return value if identity.has_payload(as_data(value), data) else data
    except Exception:
        return data


def name_part(field: str, value: Any) -> Any:
    """`value` as part of an id or a target. It must read the same in every process.

    None stands for a missing value, as NaN, NaT and infinity do in a table.
    """
    if isinstance(value, _AS_ISO) and value != value:
        return None
    if isinstance(value, Decimal):
        if not value.is_finite():
            return None
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    data = identity.payload(as_data(value))
    if isinstance(data, float) and not math.isfinite(data):
        return None
    if isinstance(data, float) and data.is_integer():
        return int(data)
    if data is None or isinstance(data, str | int | float):
        return data
    raise RequestError(
        f"{{{field}}} is of type {type(value).__name__}, which has no lasting spelling. "
        "Name text or a number in the template."
    )


@cache
def _converter() -> "cattrs.Converter":
    import cattrs

    converter = cattrs.Converter()
    for kind in (Decimal, UUID):
        converter.register_structure_hook(kind, lambda text, cls: cls(text))
    for clock in _AS_ISO:
        converter.register_structure_hook(clock, lambda text, cls: cls.fromisoformat(text))
    converter.register_structure_hook_func(
        lambda cls: hasattr(cls, "model_validate"), lambda data, cls: cls.model_validate(data)
    )
    return converter
