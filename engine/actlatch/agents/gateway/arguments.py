"""What a call's arguments come to under a tool's options: a target, an id, a repeat key."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from actlatch.model.errors import PolicyError, RequestError
from actlatch.model.payload import canonical, readings
from actlatch.model.text import printable, suggestion
from actlatch.policy.mcp_options import McpOptions, names, pieces
from actlatch.policy.schema import SchemaCheck, compile_schema

Data = Mapping[str, Any]


def check_names(tool: str, options: McpOptions, schema: Data) -> None:
    """Refuse a misspelt argument, which in a repeat key would make all calls the same."""
    known = _declared(schema)
    for key, template in options.templates.items():
        for name in names(template):
            if known and not known & {name, name.partition(".")[0]}:
                raise PolicyError(
                    printable(
                        f"operations.{tool}.options.{key} names {name}, which is no argument of "
                        f"the tool. {suggestion(name, sorted(known))}"
                    )
                )


def check_input(arguments: Data, schema: Data) -> None:
    """The server's own refusal would come as a tool error, and so be an unknown."""
    check = _input_check(json.dumps(schema))
    if check and (fault := check(arguments)):
        raise RequestError(fault)


@lru_cache(maxsize=256)
def _input_check(schema: str) -> SchemaCheck | None:
    try:
        return compile_schema(json.loads(schema))
    except ValueError:
        return None


def fill(template: str, arguments: Data) -> str:
    text = ""
    for plain, name in pieces(template):
        text += plain
        if name is not None:
            value = _spelt(_value(name, arguments))
            if not isinstance(value, str) or not value.strip():
                raise RequestError(f"the argument {name} must be given, as text or a number")
            text += value
    return text


def repeat_key(options: McpOptions, arguments: Data, schema: Data) -> bytes:
    """Values are kept apart, so that `{a}{b}` tells 1 and 23 from 12 and 3."""
    if options.repeat_key is None:
        return canonical(arguments)
    values = {name: _spelt(_value(name, arguments)) for name in names(options.repeat_key)}
    for name, value in values.items():
        if value is None and name not in _declared(schema):
            raise RequestError(f"the argument {name} must be given")
    return canonical([values])


def _declared(schema: Data) -> set[str]:
    properties = schema.get("properties")
    return set(properties) if isinstance(properties, dict) else set()


def _value(name: str, arguments: Data) -> Any:
    found = list(readings(arguments, name))
    if len(found) > 1:
        raise RequestError(f"two arguments could be {name}")
    return found[0] if found else None


def _spelt(value: Any) -> Any:
    """17, 17.0 and "17" name the same thing."""
    return canonical(value).decode() if isinstance(value, int | float) else value
