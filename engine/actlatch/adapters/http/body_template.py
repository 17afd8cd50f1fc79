"""The option `template`: a body whose shape the policy fixes, and whose values a request fills.

Values are put into data, which is encoded afterwards. So no value can add a field or end a string.
"""

from collections.abc import Callable, Iterator
from typing import Any

import attrs

from actlatch.adapters.http.placeholders import UNFILLED, Placeholder
from actlatch.model.payload import MISSING
from actlatch.model.request import Request
from actlatch.model.template import split
from actlatch.policy.reading import BadKey
from actlatch.policy.variables import VARIABLE

Expand = Callable[[str], str]


@attrs.frozen
class _Variable:
    written: str


@attrs.frozen(repr=False)
class _Text:
    parts: tuple[str | _Variable | Placeholder, ...]


class BodyTemplate:
    def __init__(self, template: Any) -> None:
        """Raises `BadKey`."""
        self.placeholders: list[Placeholder] = []
        self._parsed = self._parse(template, "template")

    def fill(self, request: Request, key: str, expand: Expand) -> Any:
        """The body's data. `expand` gets each `${NAME}`. Raises `RequestError`."""

        def text(part: str | _Variable | Placeholder) -> str:
            if isinstance(part, Placeholder):
                return part.text(request, key)
            # A value that was read from a file often ends in a line break.
            return expand(part.written).strip() if isinstance(part, _Variable) else part

        def filled(node: Any) -> Any:
            if isinstance(node, Placeholder):
                return node.value(request, key)
            if isinstance(node, _Text):
                return "".join(map(text, node.parts))
            if isinstance(node, dict):
                items = ((name, filled(item)) for name, item in node.items())
                return {name: value for name, value in items if value is not MISSING}
            if isinstance(node, list):
                return [value for value in map(filled, node) if value is not MISSING]
            return node

        return filled(self._parsed)

    def _parse(self, node: Any, where: str) -> Any:
        if isinstance(node, dict):
            if any("{" in name for name in node):
                raise BadKey(where, "has a brace in a field's name. Only values are filled in")
            return {name: self._parse(item, f"{where}.{name}") for name, item in node.items()}
        if isinstance(node, list):
            return [self._parse(item, f"{where}[{index}]") for index, item in enumerate(node)]
        if not isinstance(node, str):
            return node
        try:
            parts = tuple(filter(None, _parts(node)))
        except ValueError as error:
            raise BadKey(where, str(error)) from None
        placeholders = [part for part in parts if isinstance(part, Placeholder)]
        self.placeholders += placeholders
        if len(parts) == 1 and placeholders:
            return placeholders[0]
        if any(placeholder.optional for placeholder in placeholders):
            raise BadKey(where, "may have a ? only in a placeholder that is the whole value")
        return _Text(parts)


def _parts(text: str) -> Iterator[str | _Variable | Placeholder]:
    # Every second piece is the name of a variable.
    for index, piece in enumerate(VARIABLE.split(text)):
        if index % 2:
            yield _Variable(f"${{{piece}}}")
            continue
        try:
            tokens = list(split(piece))
        except ValueError:
            raise ValueError(f"{UNFILLED}, and write {{{{ or }}}} for a brace itself") from None
        for plain, inside in tokens:
            yield plain
            if inside is not None:
                yield Placeholder.parse(inside)
