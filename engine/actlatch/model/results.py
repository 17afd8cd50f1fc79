"""What a call returned: as JSON to keep, and whether it shows a failure that was not raised."""

import datetime
import enum
import json
import sys
from contextlib import suppress
from decimal import Decimal
from typing import Any

import attrs

# Statuses for a request that was only partly done, or redirected and not followed.
_NOT_DONE = (207, 301, 307, 308)


def _as_data(value: Any) -> Any:
    import dataclasses
    from uuid import UUID

    cls = type(value)
    if hasattr(cls, "model_dump"):
        return value.model_dump(mode="json")
    if attrs.has(cls):
        return attrs.asdict(value, recurse=False)
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Decimal | UUID):
        return str(value)
    raise TypeError


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_as_data).encode


def result_json(result: object) -> str | None:
    """`result` as JSON, or None. A dataclass, attrs or pydantic object becomes its fields."""
    try:
        return _encode(result)
    except Exception:
        return None


def reported_failure(result: object) -> str | None:
    """A code, if `result` is an HTTP client's response or a finished process that shows a failure.

    Responses are known by their shape, so that no client is imported.
    """
    subprocess = sys.modules.get("subprocess")
    if subprocess and isinstance(result, subprocess.CompletedProcess):
        return f"exit_{result.returncode}" if result.returncode else None
    for name in ("status_code", "status"):
        # A missing attribute does not raise AttributeError in every SDK.
        with suppress(Exception):
            status = getattr(result, name)
            if isinstance(status, int) and hasattr(result, "headers"):
                return f"http_{status:d}" if status >= 400 or status in _NOT_DONE else None
    return None
