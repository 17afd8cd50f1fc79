"""Finding an adapter by the name that a policy gives it.

A bundled adapter is a folder here whose `spec.py` has a `SPEC`, and a line in `BUNDLED`.
"""

import importlib
from collections.abc import Iterator
from functools import cache

from actlatch.adapters.spec import AdapterSpec, window_warnings
from actlatch.model.states import Mode
from actlatch.policy.operation import Operation

BUNDLED = (
    "browser",
    "command",
    "http",
    "matrix",
    "mcp",
    "mock",
    "smtp",
)


class _Unnamed(AdapterSpec):
    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        yield "names no adapter, so only code that supplies one can run it live"
        yield from window_warnings(operation)


@cache
def find(name: str | None) -> AdapterSpec:
    """Raises `BadKey` unless exactly one adapter has this name.

    Installed packages are searched only for a name that is not bundled: the search is slow, and
    no package may replace a bundled adapter.
    """
    if name is None:
        return _Unnamed()
    if name in BUNDLED:
        spec: AdapterSpec = importlib.import_module(f"actlatch.adapters.{name}.spec").SPEC
        return spec
    from actlatch.adapters.plugins import find_plugin

    return find_plugin(name, BUNDLED)
