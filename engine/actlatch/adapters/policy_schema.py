"""The JSON Schema of a policy file, for editors. diagrams/generate.py writes it to the docs.

It follows the types and declarations of the policy's keys and of the bundled adapters' options.
It checks names, types, choices and bounds. Only loading a policy checks the rest.
"""

from collections.abc import Mapping
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import attrs

from actlatch.adapters import registry
from actlatch.model.text import duration
from actlatch.policy.keys import KINDS, Key, declared
from actlatch.policy.operation import Approval, Operation
from actlatch.policy.people import Operator
from actlatch.policy.policy import PolicyFile
from actlatch.policy.reading import DURATION_PATTERN, Seconds, key_name

Schema = dict[str, Any]

_SCALARS: Mapping[object, Schema] = {
    Any: {},
    str: {"type": "string"},
    int: {"type": "integer"},
    bool: {"type": "boolean"},
    Decimal: {"type": ["number", "string"], "minimum": 0},
    Seconds: {"type": "string", "pattern": rf"^\s*{DURATION_PATTERN}$"},
}


def policy_schema() -> Schema:
    file = _table(PolicyFile)
    file["properties"]["operations"]["additionalProperties"] = _operation()
    file["properties"]["operators"]["additionalProperties"] = _table(Operator)
    # The draft that TOML editors support best.
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "actlatch policy"} | file


def _operation() -> Schema:
    table = _table(Operation)
    # Any other name may be that of an adapter from another package.
    table["properties"]["adapter"]["anyOf"] = [{"enum": list(registry.BUNDLED)}, {"type": "string"}]
    table["allOf"] = [
        _options(name) for name in registry.BUNDLED if not registry.find(name).is_mock
    ]
    for kind in KINDS:
        # Such a key may still be spelt out with its default.
        unset = {
            name: {"enum": [False, *_default(key).values()]}
            for name, key in declared(Operation).items()
            if kind not in key.only_for
        }
        condition = _has("kind", kind, required=kind != declared(Operation)["kind"].default)
        table["allOf"].append({"if": condition, "then": {"properties": unset}})
    return table


def _options(adapter: str) -> Schema:
    options = _table(registry.find(adapter).options_class)
    needs = {"required": ["options"]} if "required" in options else {}
    return {"if": _has("adapter", adapter), "then": {"properties": {"options": options}} | needs}


def _has(name: str, value: str, required: bool = True) -> Schema:
    return {"properties": {name: {"const": value}}} | ({"required": [name]} if required else {})


def _table(cls: type) -> Schema:
    keys = declared(cls)
    types = {key_name(field.alias): field.type for field in attrs.fields(cls)}
    table = {
        "type": "object",
        "properties": {name: _key(key, types[name]) for name, key in keys.items()},
        "additionalProperties": False,
    }
    required = [name for name, key in keys.items() if key.default is attrs.NOTHING]
    return table | ({"required": required} if required else {})


def _key(key: Key, hint: Any) -> Schema:
    schema = ({"description": key.about} if key.about else {}) | _type(hint)
    if not key.is_duration:
        bounds = {"minimum": key.minimum, "maximum": key.maximum}
        schema |= {name: bound for name, bound in bounds.items() if bound is not None}
    return schema | _default(key)


def _default(key: Key) -> Schema:
    value = key.default
    if key.is_duration and isinstance(value, int | float):
        return {"default": duration(value)}
    if isinstance(value, tuple):
        return {"default": list(value)}
    # False is left out, since it also stands for a default that depends on other keys.
    return {"default": value} if isinstance(value, str | int) and value is not False else {}


def _type(hint: Any) -> Schema:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        # TOML has no null: None is the key left out.
        choices = [_type(one) for one in arguments if one is not NoneType]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        return {"type": "array", "items": _type(arguments[0])}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": _type(arguments[1])}
    if hint is Approval:
        return _table(hint) | {"type": ["boolean", "object"]}
    return _table(hint) if attrs.has(hint) else dict(_SCALARS[hint])
