"""Checking what a row holds. SQLite has no checksums, and lets any column hold any value."""

import json
from collections.abc import Sequence
from typing import Any, get_args

from actlatch.model.errors import StoreError

# Within what `datetime` takes, with room for the longest duration in a policy.
_EARLIEST, _LATEST = -6e10, 2.5e11

Kinds = tuple[tuple[type, ...], ...]


def damaged(what: str) -> StoreError:
    return StoreError(f"The store is damaged: {what} cannot be read. Restore it from a backup.")


def kinds(*hints: Any) -> Kinds:
    """What each column may hold, from hints such as `str | None`. A `float` is a time."""
    return tuple(get_args(hint) or (str if issubclass(hint, str) else hint,) for hint in hints)


def checked(what: str, row: Sequence[Any], allowed: Kinds) -> Sequence[Any]:
    for value, types in zip(row, allowed, strict=True):
        if type(value) not in types or (type(value) is float and not _EARLIEST < value < _LATEST):
            raise damaged(what)
    return row


def ascending(what: str, rows: list[Any], after: int) -> list[Any]:
    """Check that a page's rows ascend by `seq`, their first column, or paging might never end."""
    for row in rows:
        if row[0] <= after:
            raise damaged(what)
        after = row[0]
    return rows


def json_object(what: str, text: object) -> dict[str, Any]:
    try:
        value = json.loads(text) if isinstance(text, str) else None
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise damaged(what)
    return value
