"""What a schema certainly says of a payload's field. It reads only rules that always apply."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from actlatch.policy.operation import Operation


class Bounds(NamedTuple):
    """Of a number. An end is None if nothing sets it, and `is_open` if an end is left out."""

    least: Decimal | None
    most: Decimal | None
    is_open: bool

    @property
    def is_empty(self) -> bool:
        if self.least is None or self.most is None:
            return False
        return self.least > self.most or (self.least == self.most and self.is_open)


def field_schema(operation: Operation, path: str) -> Mapping[str, Any]:
    """The schema of the field at the dotted `path`, or an empty one."""
    schema = plain(operation.schema)
    while path not in (fields := schema.get("properties", {})) and "." in path:
        head, _, path = path.partition(".")
        schema = plain(fields.get(head))
    return plain(fields.get(path))


def plain(schema: object) -> Mapping[str, Any]:
    # Old drafts ignore whatever stands beside a $ref.
    return schema if isinstance(schema, Mapping) and "$ref" not in schema else {}


def types(schema: Mapping[str, Any]) -> set[str]:
    """Empty if any type will do."""
    named = schema.get("type", [])
    return {named} if isinstance(named, str) else {n for n in named if isinstance(n, str)}


def numbers(schema: Mapping[str, Any], *keys: str) -> Iterator[Decimal]:
    return (Decimal(str(schema[key])) for key in keys if type(schema.get(key)) in (int, float))


def bounds(schema: Mapping[str, Any]) -> Bounds:
    """None bind if the field may be text, since an amount can be given as that."""
    if not types(schema) or not types(schema) <= {"integer", "number"}:
        return Bounds(None, None, False)
    least = max(numbers(schema, "minimum", "exclusiveMinimum"), default=None)
    most = min(numbers(schema, "maximum", "exclusiveMaximum"), default=None)
    is_open = least in [*numbers(schema, "exclusiveMinimum")]
    return Bounds(least, most, is_open or most in [*numbers(schema, "exclusiveMaximum")])


def amount_bounds(operation: Operation, path: str) -> Bounds:
    """Of the amount that the engine reads at `path`.

    It takes `a.b` from `b` inside `a`, or from a key with that very name, and denies a payload that
    has both. So the schema's bounds on one bind only if the payload must have that one.
    """
    schema, rest = plain(operation.schema), path
    while "." in path and rest:
        fields, required = schema.get("properties", {}), schema.get("required")
        name, _, rest = (rest, "", "") if rest in fields else rest.partition(".")
        schema = plain(fields.get(name))
        is_required = isinstance(required, list) and name in required
        if not is_required or (rest and types(schema) != {"object"}):
            return bounds({})
    return bounds(field_schema(operation, path))


def largest_amount(operation: Operation, field: str) -> Decimal | None:
    """No request with more in `field` gets past the schema and the budgets."""
    budgets = [limit.max for limit in operation.limits if limit.sum == field]
    caps = (amount_bounds(operation, field).most, *budgets)
    return min((cap for cap in caps if cap is not None), default=None)
