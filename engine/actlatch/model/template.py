"""The tokenizer of templates such as `refund:{order}`, in which {{ and }} stand for braces.

Request files, decorated functions and MCP tools each decide what a field names and how its value
is spelt. Stored ids depend on all of that, so none of it may change.
"""

import re
from collections.abc import Iterator
from string import Formatter
from typing import NamedTuple

from actlatch.model.errors import RequestError
from actlatch.model.payload import canonical, readings
from actlatch.model.request import Request
from actlatch.model.text import printable

# What braces may hold in `requires` and in `mock_result`.
REQUEST_FIELD = r" *(?:id|target|payload\.[^{}:?]*[^{}:? ]) *"
_ANY_TEXT = r"[^{}]*"
# As in `str.format`: an [index] may hold any character, and a format may hold braces, two deep.
_FORMAT = r"(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*"
_FORMAT_FIELD = r"(?:[^{}\[:!]|\[[^\]]*\])*(?:![^{}])?(?::" + _FORMAT + ")?"


class Field(NamedTuple):
    """`{name!conversion:format}`. A part that is not there is empty."""

    name: str
    conversion: str
    format: str


def split(template: str, field: str = _ANY_TEXT) -> Iterator[tuple[str, str | None]]:
    """Each run of plain text, with what is in the braces after it. The last run has None.

    `field` is the pattern for what braces may hold. Any other brace raises `ValueError`.
    """
    text = ""
    for token in re.finditer(r"([^{}]+)|([{}])\2|\{(" + field + r")\}|[{}]", template):
        plain, doubled, inside = token.groups()
        if inside is not None:
            yield text, inside
            text = ""
        elif plain or doubled:
            text += plain or doubled
        else:
            raise ValueError("A brace names nothing. Write {{ or }} for a brace itself.")
    yield text, None


def split_at(template: str, field: str) -> Iterator[tuple[str, str | None]]:
    """`split`, for text with braces of its own, such as a URL. Only `{field}` is a field."""
    start = 0
    for token in re.finditer(r"\{(" + field + r")\}", template):
        yield template[start : token.start()], token[1]
        start = token.end()
    yield template[start:], None


def split_format(template: str) -> Iterator[tuple[str, Field | None]]:
    """`split`, for a template whose fields are written as for `str.format`."""
    for text, inside in split(template, _FORMAT_FIELD):
        if inside is None:
            yield text, None
        else:
            [(_, name, spec, conversion)] = Formatter().parse(f"{{{inside}}}")
            yield text, Field(name or "", conversion or "", spec or "")


def request_field(request: Request, name: str) -> str:
    """The text for a `REQUEST_FIELD`. Raises `RequestError`, which names no value."""
    if name in ("id", "target"):
        return request.id if name == "id" else request.target
    path = name.removeprefix("payload.")
    values, field = list(readings(request.payload, path)), printable(path, 80)
    if len(values) > 1:
        raise RequestError(f"the payload has two fields that could be {field}")
    if not values or values[0] in (None, ""):
        raise RequestError(f"the payload lacks {field}")
    if isinstance(values[0], bool | dict | list):
        raise RequestError(f"the payload's {field} is neither text nor a number")
    # 17.0 and 17 are one payload to the store, so they must be one text.
    return values[0] if isinstance(values[0], str) else canonical(values[0]).decode()
