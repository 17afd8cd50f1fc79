"""The payload's JSON Schema, with complaints that quote the schema and never the payload."""

from collections.abc import Callable, Mapping
from typing import Any

from actlatch.model.text import printable

# What is wrong with a payload, or None.
SchemaCheck = Callable[[Mapping[str, Any]], str | None]


class _BadSchema(ValueError):
    """A fault that has been put into words."""


def compile_schema(schema: Mapping[str, Any], formats: bool = True) -> SchemaCheck:
    """Raises `ValueError` if `schema` is not a JSON Schema. `formats` enforces `format`."""
    try:
        return _compile(schema, formats)
    except _BadSchema:
        raise
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        # The libraries follow references and compile patterns without checking them first.
        raise ValueError(
            "is not a usable JSON Schema. Check each pattern, $ref, $id and $schema in it."
        ) from None


def _compile(schema: Mapping[str, Any], formats: bool) -> SchemaCheck:
    import jsonschema
    import referencing

    from actlatch.policy.schema.deadline import first_error, with_deadline

    default = jsonschema.Draft202012Validator
    if not isinstance(schema.get("$schema", ""), str):
        raise _BadSchema("is not a valid JSON Schema at $schema")
    cls = jsonschema.validators.validator_for(schema, default)
    try:
        cls.check_schema(dict(schema))
    except jsonschema.SchemaError as error:
        place = ".".join(map(str, error.absolute_path))
        raise _BadSchema(printable(f"is not a JSON Schema: at {place}, {error.message}")) from None
    if cls is default:
        _refuse_misspelt_keywords(schema, cls.VALIDATORS)
    _refuse_dangling_references(schema)
    # With a registry of its own, the validator never fetches a $ref over the network.
    checker = cls.FORMAT_CHECKER if formats else None
    validator = with_deadline(cls)(schema, registry=referencing.Registry(), format_checker=checker)

    def check(payload: Mapping[str, Any]) -> str | None:
        try:
            error = first_error(validator, payload)
        except TimeoutError as slow:
            return printable(f"the schema's check ran out of time on {slow}", 300)
        if error is None:
            return None
        place = ".".join(["payload", *map(str, error.absolute_path)])
        if error.validator == "required":
            return printable(f"in {place}, {error.message}", 300)
        rule = f"{error.validator} = {error.validator_value!r}"
        return printable(f"{place} breaks the schema's rule {rule}", 300)

    return check


def _refuse_dangling_references(schema: Mapping[str, Any]) -> None:
    """Refuse a `$ref` that leads nowhere now, and not only when a request reaches it."""
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    todo = [(root, Registry().resolver_with_root(root))]
    while todo:
        resource, resolver = todo.pop()
        if isinstance(resource.contents, dict) and "$ref" in resource.contents:
            try:
                resolver.lookup(resource.contents["$ref"])
            except Unresolvable:
                raise _BadSchema(
                    "has a $ref that leads nowhere. Nothing is fetched: define it under $defs."
                ) from None
        todo += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]


def _refuse_misspelt_keywords(schema: Mapping[str, Any], keywords: Mapping[str, Any]) -> None:
    """JSON Schema ignores `requird`, which in a policy would let everything through."""
    import difflib

    from referencing.jsonschema import DRAFT202012

    known = [*keywords, "$defs", "$id", "then", "minContains", "maxContains", "definitions"]
    for key in schema:
        near = difflib.get_close_matches(key, known, n=1, cutoff=0.85)
        if near and key not in known:
            raise _BadSchema(f"has the unknown keyword {printable(key)}. Did you mean {near[0]}?")
    for inner in DRAFT202012.subresources_of(schema):
        if isinstance(inner, dict):
            _refuse_misspelt_keywords(inner, keywords)
