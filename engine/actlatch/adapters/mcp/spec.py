"""An MCP tool, as the registry knows it. `gateway` supplies the adapter."""

from collections.abc import Iterator, Mapping
from typing import Any

from actlatch.adapters.mcp.options import ERROR_KEYS, McpOptions
from actlatch.adapters.spec import AdapterSpec, Changes
from actlatch.model.errors import PolicyError
from actlatch.model.states import Mode
from actlatch.model.text import duration
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options

_REPEAT_KEYS = ("repeat_key", "repeat_window")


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
            if key in _REPEAT_KEYS and kind == "repeatable":
                raise PolicyError(
                    f"{where}.{key} has no use, since a repeatable call is never replayed. "
                    "Remove it."
                )
            if key in _REPEAT_KEYS and options.id is not None:
                raise PolicyError(f"{where}.{key} has no use beside id, which lasts. Remove one.")
        return options

    def changes(self, old: Operation, new: Operation, names: list[str]) -> Changes:
        if "target" in names:
            yield "wider", "The target is made another way, so its rules judge something else."
        if "id" in names or "repeat_key" in names:
            yield "wider", "Other calls count as the same, so an earlier one may be sent again."
        if "repeat_window" in names:
            yield from _window_changes(*(read_options(side).repeat_window for side in (old, new)))
        for key in (name for name in names if name in ERROR_KEYS):
            before, after = (set(getattr(read_options(side), key)) for side in (old, new))
            if after - before:
                yield "wider", f"More errors are in {key}, and so no longer end as unknown."
            if before - after:
                # The error may be in the other list too, where it allows another try.
                frees = key == "refused_errors" and read_options(new).not_sent_errors
                yield "wider" if frees else "narrower", f"Fewer errors are in {key}."
        if others := [n for n in names if n not in ("target", "id", *_REPEAT_KEYS, *ERROR_KEYS)]:
            yield from super().changes(old, new, others)

    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        yield from super().warnings(operation, mode)
        for key in ERROR_KEYS:
            if any(not glob.strip("*?") for glob in getattr(read_options(operation), key)):
                yield f"has a glob in {key} that fits any error, even one after the tool has acted"

    def labels(self, operation: Operation, key: str) -> list[str]:
        is_set = key in ERROR_KEYS and getattr(read_options(operation), key)
        return [f"an error in {key}"] if is_set else []


def _window_changes(before: float, after: float) -> Changes:
    if before != after:
        text = f"The window for repeats goes from {duration(before)} to {duration(after)}."
        yield "wider" if after < before else "narrower", text


SPEC = McpSpec()
