"""Which class reads the `options` table of each bundled adapter."""

from typing import Any

import attrs

from actlatch.model.errors import PolicyError
from actlatch.policy.browser_options import BrowserOptions
from actlatch.policy.command_options import CommandOptions
from actlatch.policy.http_options import HttpOptions
from actlatch.policy.mcp_options import McpOptions
from actlatch.policy.operation import Operation
from actlatch.policy.reading import read_table
from actlatch.policy.smtp_options import SmtpOptions


@attrs.frozen
class NoOptions:
    """For an operation whose adapter comes from code, and so has its settings there."""


_CLASSES: dict[str | None, type] = {
    None: NoOptions,
    "http": HttpOptions,
    "smtp": SmtpOptions,
    "command": CommandOptions,
    "browser": BrowserOptions,
    "mcp": McpOptions,
}


def read_options(operation: Operation, where: str = "options") -> Any:
    """The operation's options as its adapter's class. Raises `PolicyError`.

    The mock adapter ignores options, so that one word switches an operation to it and back.
    """
    cls = _CLASSES.get(operation.adapter)
    options: Any = None if cls is None else read_table(operation.options, cls, where)
    reads_by_http = operation.kind == "read" and isinstance(options, HttpOptions)
    if reads_by_http and options.method not in (None, "GET", "POST"):
        raise PolicyError(f"{where}.method must be GET or POST, since a read runs in every mode.")
    if isinstance(options, McpOptions):
        for key in sorted(operation.options.keys() - {"target"}):
            if operation.kind == "read":
                raise PolicyError(f"{where}.{key} applies to actions, not to a read. Remove it.")
            if key != "id" and options.id is not None:
                raise PolicyError(f"{where}.{key} has no use beside id, which lasts. Remove one.")
    return options
