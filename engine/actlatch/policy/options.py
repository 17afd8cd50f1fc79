"""Which class reads the `options` table of each bundled adapter."""

import importlib
from typing import Any

import attrs

from actlatch.model.errors import PolicyError
from actlatch.policy.operation import Operation
from actlatch.policy.reading import read_table


@attrs.frozen
class NoOptions:
    """For an operation whose adapter comes from code, and so has its settings there."""


def _options_class(adapter: str | None) -> type:
    """Loaded only for a policy that names the adapter, which keeps the start quick."""
    if adapter is None:
        return NoOptions
    module = importlib.import_module(f"actlatch.adapters.{adapter}.options")
    cls: type = getattr(module, f"{adapter.title()}Options")
    return cls


def read_options(operation: Operation, where: str = "options") -> Any:
    """The operation's options as its adapter's class. Raises `PolicyError`.

    The mock adapter ignores options, so that one word switches an operation to it and back.
    """
    if operation.adapter == "mock":
        return None
    options: Any = read_table(operation.options, _options_class(operation.adapter), where)
    reads_by_http = operation.kind == "read" and operation.adapter == "http"
    if reads_by_http and options.method not in (None, "GET", "POST"):
        raise PolicyError(f"{where}.method must be GET or POST, since a read runs in every mode.")
    if operation.adapter == "mcp":
        for key in sorted(operation.options.keys() - {"target"}):
            if operation.kind == "read":
                raise PolicyError(f"{where}.{key} applies to actions, not to a read. Remove it.")
            if key != "id" and options.id is not None:
                raise PolicyError(f"{where}.{key} has no use beside id, which lasts. Remove one.")
    return options
