"""Matching a JSON reply against the tables of an option such as `confirm_if` or `found_if`."""

import re
from collections.abc import Iterable
from typing import Any

from actlatch.model.payload import MISSING, strings
from actlatch.policy.reading import BadKey
from actlatch.policy.variables import VARIABLE


def tables(matcher: Any) -> list[Any]:
    """A matcher is written as one table or as a list of them. None is an option left out."""
    return [] if matcher is None else matcher if isinstance(matcher, list) else [matcher]


def check_matcher(key: str, matcher: Any) -> None:
    if matcher == [] or not all(isinstance(table, dict) for table in tables(matcher)):
        raise BadKey(key, "must be a table such as { ok = true }, or a list of some")
    if {} in tables(matcher):
        raise BadKey(key, "would match every reply. Name a field, as in { ok = true }")


def has_variable(value: Any) -> bool:
    return any(map(VARIABLE.search, strings(list(value) if type(value) is tuple else value)))


def matches(matcher: Any, data: Any) -> bool:
    """Whether `data` has all the fields of any one table."""
    return any(_fits(table, data) for table in tables(matcher))


def picked(paths: Iterable[str], data: Any) -> dict[str, Any]:
    """The fields of `data` at `paths`. A missing one is left out."""
    found = ((path, _field(data, path)) for path in paths)
    return {path: value for path, value in found if value is not MISSING}


def _field(data: Any, path: str) -> Any:
    """`a.b` reaches into `a`, and `a.0` into a list. A name that itself holds a dot comes first."""
    head, dot, rest = path.partition(".")
    if isinstance(data, dict) and path in data:
        return data[path]
    if isinstance(data, dict) and head in data:
        inner = data[head]
    elif isinstance(data, list) and re.fullmatch("[0-9]{1,9}", head) and int(head) < len(data):
        inner = data[int(head)]
    else:
        return MISSING
    return _field(inner, rest) if dot else inner


def _fits(wanted: Any, found: Any) -> bool:
    if isinstance(wanted, dict) and wanted:
        return all(_fits(value, _field(found, path)) for path, value in wanted.items())
    if isinstance(wanted, list):
        same_length = isinstance(found, list) and len(found) == len(wanted)
        return same_length and all(map(_fits, wanted, found))
    # In Python, True == 1.
    return isinstance(wanted, bool) == isinstance(found, bool) and bool(wanted == found)
