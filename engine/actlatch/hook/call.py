"""Reading what an agent host writes to a PreToolUse hook."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from actlatch.model.errors import RequestError
from actlatch.model.request import MAX_NAME_CHARS

MAX_INPUT_BYTES = 16 * 1024 * 1024


class ToolCall(NamedTuple):
    id: str | None
    tool: str
    input: Mapping[str, Any]


def read_call(data: bytes) -> ToolCall:
    """Raises `RequestError`, which quotes nothing of `data`."""
    if len(data) > MAX_INPUT_BYTES:
        raise RequestError(f"is longer than {MAX_INPUT_BYTES:,} bytes")
    try:
        event = json.loads(data.decode("utf-8-sig"), object_pairs_hook=_without_repeats)
    except RequestError:
        raise
    except (ValueError, RecursionError):
        raise RequestError("is not JSON in UTF-8") from None
    if not isinstance(event, dict) or event.get("hook_event_name") != "PreToolUse":
        raise RequestError("is not an object whose hook_event_name is PreToolUse")
    id, tool, given = (event.get(key) for key in ("tool_use_id", "tool_name", "tool_input"))
    # With a space or an invisible character in it, a name could slip past a denial.
    if not (isinstance(tool, str) and tool.isprintable() and tool and " " not in tool):
        raise RequestError("has no tool_name that could name a tool")
    if len(tool) > MAX_NAME_CHARS:
        raise RequestError(f"has a tool_name of more than {MAX_NAME_CHARS} characters")
    if not isinstance(given, dict):
        raise RequestError("has no object as its tool_input")
    return ToolCall(id if isinstance(id, str) else None, tool, given)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, since the host might use the value that was not judged."""
    found = dict(pairs)
    if len(found) < len(pairs):
        raise RequestError("gives one key twice")
    return found
