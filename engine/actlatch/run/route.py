"""Where a request goes, and how. Only digests of these are stored.

The destination is the place alone, so that an approval outlasts a new token. The route has the
credentials and every option too: a destination drops a repeated key only for the same account, and
"not there" says nothing about another server.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from actlatch.adapters import registry
from actlatch.model.payload import canonical, strings
from actlatch.policy.operation import Operation
from actlatch.policy.variables import VARIABLE, UnsetVariable, expand


def destination(operation: Operation | None, resolved: bool) -> bytes:
    """The place that an operation sends to, in canonical form.

    `operation` is None if the program supplies the code. With `resolved`, variables are filled in,
    which may raise `UnsetVariable`.
    """
    if operation is None:
        return b""
    place = registry.find(operation.adapter).destination(operation, expand if resolved else str)
    return canonical([operation.adapter, place])


class _Filled(NamedTuple):
    values: list[str | None]
    destinations: list[bytes]
    form: bytes
    login_files: list[Path]


class Route:
    """An operation's destination and route. Pass `operation` only if its options define them."""

    def __init__(self, adapter_name: str | None = None, operation: Operation | None = None) -> None:
        self._adapter_name, self._operation = adapter_name, operation
        texts = strings(operation.options) if operation else ()
        self._variables = sorted({name for text in texts for name in VARIABLE.findall(text)})
        self._filled: _Filled | None = None
        self._is_fixed = False
        if operation is not None and registry.find(operation.adapter).reads_variables_once:
            self._fill()
            self._is_fixed = True

    def form(self) -> bytes:
        filled = self._fill()
        return filled.form + b"".join(map(_content, filled.login_files))

    def destinations(self) -> list[bytes]:
        """The destination with its variables filled in, if all are set, and then as written."""
        return self._fill().destinations

    def _fill(self) -> _Filled:
        """Work out the route from the variables' values that the adapter would use now."""
        values, filled = [os.environ.get(name) for name in self._variables], self._filled
        if filled is None or (filled.values != values and not self._is_fixed):
            places, files = [destination(self._operation, resolved=False)], []
            with suppress(UnsetVariable):
                places.insert(0, destination(self._operation, resolved=True))
                if self._operation is not None:
                    spec = registry.find(self._operation.adapter)
                    files = spec.login_files(self._operation, expand)
            options = self._operation and self._operation.options
            form = canonical(
                [self._adapter_name, options, [each and ascii(each) for each in values]]
            )
            filled = self._filled = _Filled(values, places, form + places[0], files)
        return filled


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except (OSError, ValueError):
        # The adapter cannot read it either, and so sends nothing.
        return b""
