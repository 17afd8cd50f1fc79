"""Putting the target into the payload, so that the payload cannot name another recipient."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from actlatch.model.errors import RequestError
from actlatch.model.payload import MISSING
from actlatch.model.text import printable

_OWNER = "target_field"


def with_target(
    payload: Mapping[str, Any], field: str, target: str, *, is_json: bool
) -> dict[str, Any]:
    """A copy of `payload` with `target` at `field`. Raises `RequestError`.

    A dotted `field` is a path where a JSON payload has its first part, and otherwise one name.
    """
    flat = _put_in_object(dict(payload), field, [], target)
    path = field.split(".")
    if not is_json or len(path) == 1:
        return flat
    if path[0] not in payload:
        refuse_overrides(payload, path[0], _OWNER)
        return flat
    nested: dict[str, Any] = _put(dict(payload), path, target)
    return nested


def refuse_overrides(names: Iterable[str], fixed: str, owner: str) -> None:
    theirs = _as_servers_read(fixed)
    for name in names:
        ours = _as_servers_read(name)
        if ours.startswith(theirs) or theirs.startswith(ours):
            raise RequestError(f"the payload's field {printable(name, 80)} would override {owner}")


def _as_servers_read(name: str) -> str:
    """Some servers ignore case, read `.` and a space as `_`, or take `to[]` for `to`."""
    return re.sub("[. ]", "_", name.strip().casefold()) + "["


def _put(data: Any, path: list[str], target: str) -> Any:
    """A copy of `data` with `target` at `path`. To repeat the target overrides nothing."""
    if not path:
        if data is not MISSING and data != target:
            raise RequestError(f"an entry of a list in the payload would override {_OWNER}")
        return target
    name, *rest = path
    index = int(name) if re.fullmatch("[0-9]{1,9}", name) else None
    if data is MISSING:
        data = {} if index is None else []
    # A number names an entry of a list. An object in the list's place may hold another recipient.
    if isinstance(data, dict) and (index is None or name in data):
        return _put_in_object(data, name, rest, target)
    if isinstance(data, list) and index is not None and index <= len(data):
        # Another entry with such a field would be a recipient that the policy never saw.
        for entry in data:
            _put(entry, rest, target)
        entry = data[index] if index < len(data) else MISSING
        return [*data[:index], _put(entry, rest, target), *data[index + 1 :]]
    raise RequestError(f"the payload's shape has no place for the part {name} of {_OWNER}")


def _put_in_object(data: dict[str, Any], name: str, rest: list[str], target: str) -> dict[str, Any]:
    others = (n for n, value in data.items() if n != name or not (rest or value == target))
    refuse_overrides(others, name, _OWNER)
    return {**data, name: _put(data.get(name, MISSING), rest, target)}
