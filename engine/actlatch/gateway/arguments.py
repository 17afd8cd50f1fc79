"""What a call's arguments come to under a tool's options: a target, an id, a repeat key."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from actlatch.adapters.mcp.options import McpOptions
from actlatch.adapters.mcp.template import names, pieces
from actlatch.gateway.defaults import Spellings
from actlatch.model.errors import PolicyError, RequestError
from actlatch.model.payload import canonical, readings
from actlatch.model.text import printable, suggestion
from actlatch.policy.schema.check import SchemaCheck, compile_schema

Data = Mapping[str, Any]

_LONGEST_LIST_CHARS = 400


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
    """Refuse bad input here. The server would answer with a tool error, which means unknown."""
    check = _input_check(json.dumps(schema))
    if check and (fault := check(arguments)):
        raise RequestError(fault)


@lru_cache(maxsize=256)
def _input_check(schema: str) -> SchemaCheck | None:
    try:
        # In a server's schema, `format` only describes.
        return compile_schema(json.loads(schema), formats=False)
    except ValueError:
        return None


def fill(template: str, arguments: Data, item: tuple[str, Any] | None = None) -> str:
    """`item` is the name of a list, and the one value that stands in for it."""
    text = ""
    for plain, name in pieces(template):
        text += plain
        if name is not None:
            value = _spelt(item[1] if item and item[0] == name else _value(name, arguments))
            if not isinstance(value, str) or not value.strip():
                raise RequestError(f"the argument {name} must be given, as text or a number")
            text += value
    return text


def recipients(template: str, arguments: Data) -> list[str] | None:
    """The template filled in for each item of the list that it names. None if it names none."""
    lists = {name: v for name in names(template) if isinstance(v := _value(name, arguments), list)}
    if not lists:
        return None
    if len(lists) > 1:
        raise RequestError(f"only one of the arguments {' and '.join(lists)} may be a list")
    [(name, items)] = lists.items()
    if not items:
        raise RequestError(f"the argument {name} is an empty list")
    return list(dict.fromkeys(fill(template, arguments, (name, item)) for item in items))


def target(template: str, arguments: Data) -> str:
    """For a list it is only a name for the record: the policy judges each of `recipients`."""
    each = recipients(template, arguments)
    if each is None:
        return fill(template, arguments)
    text = ", ".join(each)
    if len(each) == 1 or len(text) <= _LONGEST_LIST_CHARS:
        return text
    return f"{each[0][:_LONGEST_LIST_CHARS]} and {len(each) - 1:,} more"


def repeat_keys(options: McpOptions, arguments: Data, schema: Data) -> list[bytes]:
    """The key that all spellings of the call share, then those that version 0.1.0 gave to each."""
    if options.repeat_key is None:
        spellings = Spellings(arguments, schema)
        return list(dict.fromkeys(map(canonical, [spellings.shortest, *spellings])))
    named = names(options.repeat_key)
    spellings = Spellings(arguments, schema, [*named, *(name.partition(".")[0] for name in named)])
    # An argument that is left out counts as null, but a field inside one must have a value.
    shared = {
        name: _value(name, spellings.shortest if name in _declared(schema) else spellings.longest)
        for name in named
    }
    keys = [_key(shared, schema)]
    for spelling in spellings:
        with suppress(RequestError):
            keys.append(_key({name: _value(name, spelling) for name in named}, schema))
    return list(dict.fromkeys(keys))


def _key(values: Data, schema: Data) -> bytes:
    """Values are kept apart, so that `{a}{b}` tells 1 and 23 from 12 and 3."""
    for name, value in values.items():
        if value is None and name not in _declared(schema):
            raise RequestError(f"the argument {name} must be given")
    return canonical([{name: _spelt(value) for name, value in values.items()}])


def _declared(schema: Data) -> set[str]:
    properties = schema.get("properties")
    return set(properties) if isinstance(properties, dict) else set()


def _value(name: str, arguments: Data) -> Any:
    found = list(readings(arguments, name))
    if len(found) > 1:
        raise RequestError(f"two arguments could be {name}")
    return found[0] if found else None


def _spelt(value: Any) -> Any:
    """A value as text, such that 17, 17.0 and "17" name the same thing."""
    return canonical(value).decode() if isinstance(value, int | float) else value
