"""The JSON Schema of each reply, drawn from the records that the replies are made of."""

import types
import typing
from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from typing import Any

import attrs

from actlatch.console.api.routes import Hold
from actlatch.model.json_forms import ONLY_IN_SHOW
from actlatch.model.outcome import Outcome
from actlatch.model.records import Action, LedgerRow, Pause, Status

Schema = dict[str, Any]

_PLAIN: Mapping[object, Schema] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    types.NoneType: {"type": "null"},
    datetime: {"type": "string", "format": "date-time"},
}


def reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def reply_schemas() -> dict[str, Schema]:
    """By name. None forbids further fields, since a later release may add some."""
    named: dict[str, Schema] = {}

    def of(kind: Any) -> Schema:
        origin, parts = typing.get_origin(kind), typing.get_args(kind)
        if kind is Any or isinstance(kind, typing.TypeVar):
            return {}
        if origin in (typing.Union, types.UnionType):
            choices = [of(part) for part in parts]
            return {} if {} in choices else {"anyOf": choices}
        if origin is tuple:
            return {"type": "array", "items": of(parts[0])}
        if origin is Mapping:
            return {"type": "object", "additionalProperties": of(parts[1])}
        if kind in _PLAIN:
            return _PLAIN[kind]
        if issubclass(kind, Enum):
            named[kind.__name__] = {"type": "string", "enum": [each.value for each in kind]}
        else:
            named[kind.__name__] = record(_types(kind))
        return reference(kind.__name__)

    def record(fields: Mapping[str, Any]) -> Schema:
        properties = {name: of(kind) for name, kind in fields.items()}
        return {"type": "object", "properties": properties, "required": list(fields)}

    for kind in (Action, Status):
        of(kind)
    action = _types(Action)
    listed = {name: kind for name, kind in action.items() if name not in ONLY_IN_SHOW}
    action_page = record({"actions": Any, "next": str | None})
    action_page["properties"]["actions"] = {"type": "array", "items": reference("ListedAction")}
    composed = {
        "Outcome": record(_types(Outcome) | {"for_model": str}),
        "ListedAction": record(listed),
        "ShownAction": record(action | {"seen": str, "hold": Hold | None}),
        "ActionPage": action_page,
        "LedgerPage": record({"runs": tuple[LedgerRow, ...], "next": str | None}),
        "Pauses": record({"pauses": tuple[Pause, ...]}),
        "Error": record({"error": str}),
    }
    return dict(sorted((named | composed).items()))


def _types(record: type) -> dict[str, Any]:
    hints = typing.get_type_hints(record)
    return {field.name: hints[field.name] for field in attrs.fields(record)}
