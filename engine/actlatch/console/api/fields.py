"""What a route takes. One declaration checks a body or a query, and describes it to OpenAPI."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
from jsonschema import Draft202012Validator, ValidationError
from starlette.datastructures import QueryParams

from actlatch.model.errors import RequestError
from actlatch.model.text import suggestion
from actlatch.request_files.layout import quoted

Schema = Mapping[str, Any]

_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "object": "a JSON object",
    "null": "null",
}
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")


@attrs.frozen
class Field:
    """`read` turns a value that fits `schema` into the handler's, or raises `RequestError`."""

    name: str
    about: str
    schema: Schema
    required: bool = False
    read: Callable[[Any], Any] = lambda value: value


def from_query(fields: Sequence[Field], query: QueryParams) -> dict[str, Any]:
    numbers = {field.name for field in fields if field.schema.get("type") == "integer"}
    given: dict[str, Any] = {}
    for name, text in query.multi_items():
        if name in given:
            raise RequestError(f"the parameter {quoted(name)} is given twice")
        if "\0" in text:
            raise RequestError(f"the parameter {quoted(name)} holds a NUL character")
        given[name] = int(text) if name in numbers and _WHOLE_NUMBER.fullmatch(text) else text
    return checked(fields, given, "parameter")


def checked(fields: Sequence[Field], given: Mapping[str, Any], noun: str) -> dict[str, Any]:
    """The handler's arguments. Raises `RequestError`, whose text quotes no value."""
    names = [field.name for field in fields]
    for name in given:
        if name == "by":
            raise RequestError('"by" cannot be given, since it is always the name of your login')
        if name not in names:
            raise RequestError(
                f"there is no {noun} {quoted(name)}. {suggestion(name[:100], names)}"
            )
    arguments = {}
    for field in fields:
        if field.name in given:
            value = given[field.name]
            for error in Draft202012Validator(field.schema).iter_errors(value):
                raise RequestError(f"{quoted(field.name)} {_complaint(error)}")
            arguments[field.name] = field.read(value)
        elif field.required:
            raise RequestError(f"the {noun} {quoted(field.name)} is missing")
        elif "default" in field.schema:
            arguments[field.name] = field.schema["default"]
    return arguments


def _complaint(error: ValidationError) -> str:
    """Not jsonschema's own message, which quotes the value."""
    wanted: Any = error.validator_value
    match str(error.validator):
        case "type":
            types = [wanted] if isinstance(wanted, str) else wanted
            return f"must be {' or '.join(_TYPE_WORDS[each] for each in types)}"
        case "enum":
            return f"is none of its choices. {suggestion(str(error.instance)[:100], wanted)}"
        case "maxLength":
            return f"is longer than {wanted:,} characters"
        case "minimum":
            return f"must be at least {wanted:,}"
        case "maximum":
            return f"must be at most {wanted:,}"
        case "minLength" | "pattern":
            return "is empty"
    return "is not valid"
