"""An MCP tool, as the registry knows it. `gateway` supplies the adapter."""

from collections.abc import Mapping
from typing import Any

from actlatch.adapters.mcp.options import McpOptions
from actlatch.adapters.spec import AdapterSpec, Changes
from actlatch.model.errors import PolicyError
from actlatch.model.text import duration
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options


class McpSpec(AdapterSpec):
    options_class = McpOptions
    is_tool = True
    carries_key = False
    # A model rewords when it retries, so its retry would pass for a new action.
    stops_on_unknown = True

    def read_options(self, table: Mapping[str, Any], kind: str, where: str) -> Any:
        options = super().read_options(table, kind, where)
        for key in sorted(table.keys() - {"target"}):
            if kind == "read":
                raise PolicyError(f"{where}.{key} applies to actions, not to a read. Remove it.")
            if key != "id" and options.id is not None:
                raise PolicyError(f"{where}.{key} has no use beside id, which lasts. Remove one.")
        return options

    def changes(self, old: Operation, new: Operation, names: list[str]) -> Changes:
        if "target" in names:
            yield "wider", "The target is made another way, so its rules judge something else."
        if "id" in names or "repeat_key" in names:
            yield "wider", "Other calls count as the same, so an earlier one may be sent again."
        if "repeat_window" in names:
            yield from _window_changes(*(read_options(side).repeat_window for side in (old, new)))
        if others := [n for n in names if n not in ("target", "id", "repeat_key", "repeat_window")]:
            yield from super().changes(old, new, others)


def _window_changes(before: float, after: float) -> Changes:
    if before != after:
        text = f"The window for repeats goes from {duration(before)} to {duration(after)}."
        yield "wider" if after < before else "narrower", text


SPEC = McpSpec()
