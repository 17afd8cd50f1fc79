"""Everything about how a submission is sent, so that a later run can tell whether it is the same.

A destination drops a repeated key only for the same account, and "not there" says nothing about
another server. So unlike a hold's destination, a route includes the credentials.
"""

import os
from contextlib import suppress

from actlatch.model.payload import canonical, strings
from actlatch.policy.operation import Operation
from actlatch.policy.variables import VARIABLE, UnsetVariable
from actlatch.run.destinations import destination


class Route:
    """`operation` is given if its options say where requests go."""

    def __init__(self, adapter_name: str | None = None, operation: Operation | None = None) -> None:
        self._adapter_name, self._operation = adapter_name, operation
        texts = strings(operation.options) if operation else ()
        self._variables = sorted({name for text in texts for name in VARIABLE.findall(text)})
        self._known: tuple[list[str | None], bytes] | None = None

    def form(self) -> bytes:
        """The route as the environment now fills it in. Only its digest may be stored."""
        values, known = [os.environ.get(name) for name in self._variables], self._known
        if known is None or known[0] != values:
            options, place = self._operation and self._operation.options, b""
            with suppress(UnsetVariable):
                place = destination(self._operation, resolved=True)
            filled = [value and ascii(value) for value in values]
            known = self._known = values, canonical([self._adapter_name, options, filled]) + place
        return known[1]
