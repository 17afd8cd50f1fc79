"""Reading the `options` table of an operation, as its adapter defines it."""

from typing import Any

from actlatch.policy.adapter_rules import adapter_rules
from actlatch.policy.operation import Operation


def read_options(operation: Operation, where: str = "options") -> Any:
    """The operation's options as its adapter's class. Raises `PolicyError`."""
    return adapter_rules(operation.adapter).read_options(operation.options, operation.kind, where)
