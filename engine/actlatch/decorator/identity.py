"""What tells one call from another, where a model's dump does not.

A pydantic model dumps a set in an order that changes from one process to the next, and leaves
some fields out. `marked` notes both in the dump, and the other functions read those notes.
A private attribute is no field, and never counts: it often holds a time or a cache.
"""

import dataclasses
import enum
import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from itertools import islice, permutations, product
from typing import Any

from actlatch.model.errors import RequestError
from actlatch.model.payload import MAX_DEPTH, canonical, freeze, from_numpy

# Every order of a set of seven.
_MOST_ORDERS = 5040
_MOST_BYTES = 8 * 1024 * 1024
# Part of the store format. No argument has this name.
_HIDDEN = "\0hidden"


class _Unordered(list[Any]):
    """The dump of a set."""


class _Partial(dict[str, Any]):
    """A dump, with what it left out in `hidden`. Freezing it drops that."""

    hidden: dict[str, Any]
    # For a dataclass: every field, hidden or not, which is what version 0.1.0 stored.
    older: dict[str, Any] | None = None


class _PartialValue:
    """The same, for a model that dumps as something other than a mapping."""

    def __init__(self, shown: Any, hidden: dict[str, Any]) -> None:
        self.shown, self.hidden = shown, hidden


def marked(value: Any, dump: Any) -> Any:
    """`dump`, which is pydantic's JSON form of `value`, with its sets and omissions noted."""
    if (fields := fields_of(value)) is not None:
        return _marked_model(value, fields, dump)
    if isinstance(value, Mapping) and isinstance(dump, dict):
        if len(value) == len(dump) and not all(key in value for key in dump):
            # JSON has turned the keys into text.
            value = dict(zip(dump, value.values(), strict=True))
        shown = {key: marked(value.get(key), item) for key, item in dump.items()}
        left_out = {k: v for k, v in value.items() if isinstance(k, str) and k not in dump}
        return _partial(shown, left_out, value) if left_out else shown
    if isinstance(value, Set | list | tuple | deque) and isinstance(dump, list):
        items = list(map(marked, value, dump)) if len(value) == len(dump) else dump
        return _Unordered(items) if isinstance(value, Set) else items
    return dump


def _marked_model(model: Any, fields: dict[str, Any], dump: Any) -> Any:
    cls = type(model)
    declared = getattr(cls, "__pydantic_fields__", None) or getattr(cls, "model_fields", {})
    computed = getattr(cls, "__pydantic_computed_fields__", {})
    left_out: list[str]
    if getattr(cls, "__pydantic_root_model__", False):
        shown, left_out = marked(model.root, dump), []
    elif isinstance(dump, dict):
        shown, left_out = dict(dump), []
        by_alias = getattr(cls, "model_config", {}).get("serialize_by_alias")
        for name in [*fields, *computed]:
            alias = getattr(declared.get(name), "serialization_alias", None)
            key = alias if alias in dump and (by_alias or name not in dump) else name
            if key in dump:
                shown[key] = marked(fields.get(name, getattr(model, name, None)), dump[key])
            elif name in fields:
                left_out.append(name)
    else:
        shown, left_out = dump, [name for name, field in declared.items() if field.exclude]
    hidden = {name: fields.get(name) for name in left_out}
    return _partial(shown, hidden, model) if hidden else shown


def marked_dataclass(value: Any, data: dict[str, Any]) -> Any:
    """`data`, which has every field of the dataclass `value`, less those that pydantic excludes."""
    hidden = {}
    for name, field in getattr(type(value), "__pydantic_fields__", {}).items():
        if name in data:
            item, exclude_if = getattr(value, name), getattr(field, "exclude_if", None)
            if field.exclude or (exclude_if is not None and exclude_if(item)):
                hidden[name] = item
    if not hidden:
        return data
    partial = _partial({name: data[name] for name in data if name not in hidden}, hidden, value)
    # Version 0.1.0 stored nothing for a call that was not JSON data.
    with suppress(RequestError):
        freeze(payload(data))
        partial.older = data
    return partial


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a pydantic model or a dataclass, or None for anything else."""
    cls = type(value)
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(cls)}
    if hasattr(cls, "__pydantic_validator__") and hasattr(cls, "model_fields"):
        own = {name: item for name, item in vars(value).items() if name in cls.model_fields}
        return own | (value.model_extra or {})
    return None


def _partial(shown: Any, hidden: dict[str, Any], owner: Any) -> Any:
    data = {name: _hidden_data(item, (id(owner),)) for name, item in hidden.items()}
    if not isinstance(shown, dict) or isinstance(shown, _Partial):
        return _PartialValue(shown, data)
    partial = _Partial(shown)
    partial.hidden = data
    return partial


def _hidden_data(value: Any, within: tuple[int, ...]) -> Any:
    """Data that is the same in every process. An object such as a client gives only its type."""
    from pydantic_core import to_jsonable_python

    kind = type(value).__qualname__
    # Reading an iterator would use it up.
    if id(value) in within or len(within) > MAX_DEPTH // 4 or isinstance(value, Iterator):
        return kind
    within += (id(value),)
    value = from_numpy(value)
    if isinstance(value, enum.Enum):
        return _hidden_data(value.value, within)
    if isinstance(value, type):
        return value.__qualname__
    if hasattr(type(value), "get_secret_value"):
        return _hidden_data(value.get_secret_value(), within)
    if hasattr(type(value), "tolist"):
        return _hidden_data(value.tolist(), within)
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if (fields := fields_of(value)) is not None:
        value = fields
    if isinstance(value, Mapping):
        value = _Unordered(value.items())
    if isinstance(value, Set | list | tuple | deque):
        items = [_hidden_data(item, within) for item in value]
        return sorted(items, key=canonical) if isinstance(value, Set | _Unordered) else items
    try:
        return to_jsonable_python(value)
    except (ValueError, TypeError):
        pass
    if not any("__eq__" in vars(cls) for cls in type(value).__mro__[:-1]):
        return kind
    # A class that defines equality is a value, and this is what pickle would keep of it.
    return [kind, _hidden_data(object.__getstate__(value), within)]


def payload(data: Any) -> Any:
    """Marked data as it is judged, stored and shown: sets sorted, and nothing hidden."""
    return _sorted(data, with_hidden=False)


def identity(data: Any) -> Any:
    """Frozen data with what was hidden too, or None if nothing was."""
    return freeze(_sorted(data, with_hidden=True)) if _has(data, _Partial | _PartialValue) else None


def _sorted(data: Any, with_hidden: bool, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        return data
    plain = data
    if isinstance(data, _PartialValue):
        plain = _sorted(data.shown, with_hidden, depth)
    elif isinstance(data, dict):
        plain = {key: _sorted(item, with_hidden, depth + 1) for key, item in data.items()}
    elif isinstance(data, list):
        plain = [_sorted(item, with_hidden, depth + 1) for item in data]
        if isinstance(data, _Unordered):
            plain.sort(key=_sort_key)
    if with_hidden and isinstance(data, _Partial | _PartialValue):
        return {_HIDDEN: [plain, data.hidden]}
    return plain


def _sort_key(item: Any) -> tuple[bool, Any]:
    """Part of the store format: numbers by size, then the rest by canonical form."""
    return (False, item) if isinstance(item, int | float) else (True, canonical(item))


def _has(data: Any, kind: Any) -> bool:
    return isinstance(data, kind) or any(_has(item, kind) for item in _inside(data))


def _inside(data: Any) -> Iterable[Any]:
    if isinstance(data, _PartialValue):
        return [data.shown]
    return data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()


def older_payloads(data: Any) -> Iterator[Any]:
    """What version 0.1.0 may have fingerprinted: each set in any order, and no hidden field.

    It did keep the hidden fields of a dataclass that was not inside a model.
    """
    data = _with_older_dataclasses(data)
    most = min(_MOST_ORDERS, _MOST_BYTES // len(canonical(payload(data))) + 1)
    return islice(_orders(data, most), most)


def _with_older_dataclasses(data: Any) -> Any:
    if isinstance(data, _Partial) and data.older is not None:
        data = data.older
    if type(data) is dict:
        return {key: _with_older_dataclasses(item) for key, item in data.items()}
    return list(map(_with_older_dataclasses, data)) if type(data) is list else data


def _orders(data: Any, most: int) -> Iterator[Any]:
    if not _has(data, _Unordered):
        yield payload(data)
        return
    for items in product(*(islice(_orders(item, most), most) for item in _inside(data))):
        if isinstance(data, _PartialValue):
            yield items[0]
        elif isinstance(data, dict):
            yield dict(zip(data, items, strict=True))
        else:
            orders: Iterable[Sequence[Any]] = (
                permutations(items) if isinstance(data, _Unordered) else [items]
            )
            yield from map(list, orders)


def has_payload(data: Any, stored: Any) -> bool:
    """Whether `stored` is the payload of the marked `data`, with its sets in whatever order."""
    if isinstance(data, _PartialValue):
        return has_payload(data.shown, stored)
    if isinstance(data, _Partial) and data.older is not None and has_payload(data.older, stored):
        return True
    if isinstance(data, dict) and isinstance(stored, dict):
        return data.keys() == stored.keys() and all(has_payload(data[k], stored[k]) for k in data)
    if not (isinstance(data, list) and isinstance(stored, list)):
        return bool(data == stored)
    if not isinstance(data, _Unordered):
        return len(data) == len(stored) and all(map(has_payload, data, stored))
    if payload(data) == sorted(stored, key=_sort_key):
        return True
    unmatched = list(stored)
    for item in data:
        index = next((n for n, other in enumerate(unmatched) if has_payload(item, other)), None)
        if index is None:
            return False
        del unmatched[index]
    return not unmatched
