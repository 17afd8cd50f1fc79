"""JSON data that cannot change, and its canonical form.

The frozen containers are a real `dict` and a real `list`, so an adapter can hand them to any
library that takes JSON data.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from actlatch.model.errors import RequestError
from actlatch.model.text import printable

MAX_DEPTH = 64
MAX_PAYLOAD_BYTES = 8 * 1024 * 1024


def _refuse_change(*_args: object, **_kwargs: object) -> NoReturn:
    raise TypeError("This data is frozen. Change a copy of it: copy.deepcopy() gives a plain one.")


class FrozenDict(dict[str, Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = _refuse_change
    clear = pop = popitem = setdefault = update = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class FrozenList(list[Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_change
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


_SCALARS = frozenset({str, int, float, bool, type(None)})


def freeze(value: Any, where: str = "payload", depth: int = 0) -> Any:
    """A deep, frozen copy of JSON data. Anything else raises `RequestError`."""
    if type(value) in _SCALARS:
        return value
    if depth >= MAX_DEPTH:
        raise RequestError(f"{printable(where, 80)} is nested more than {MAX_DEPTH} levels deep.")
    if isinstance(value, dict | Mapping):
        items = {}
        for key, item in value.items():
            if not isinstance(key, str):
                kind = type(key).__name__
                raise RequestError(f"{printable(where, 80)} has a key of type {kind}, not text.")
            plain = type(item) in _SCALARS
            items[str.__str__(key)] = item if plain else freeze(item, f"{where}.{key}", depth + 1)
        return FrozenDict(items)
    if isinstance(value, list | tuple):
        return FrozenList([freeze(item, where, depth + 1) for item in value])
    # A subclass, such as an enum member, counts as the plain value that it extends.
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if (number := from_numpy(value)) is not value:
        return number
    raise RequestError(
        f"{printable(where, 80)} holds a value of type {type(value).__name__}, which is not JSON "
        "data. Convert it to text, a number, a list or a mapping."
    )


def from_numpy(value: Any) -> Any:
    """A numpy number or truth value as Python's own. Anything else is returned as it is."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.generic) or value.itemsize > 8:
        return value
    if value.dtype.kind == "f":
        # Go by its printed form: `item` would turn float32(0.1) into 0.10000000149011612.
        return float(numpy.format_float_scientific(value))
    return value.item() if value.dtype.kind in "biu" else value


_encode = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
).encode


def canonical(value: Any) -> bytes:
    """The bytes that identify frozen data. They are part of the store format.

    Compact JSON in UTF-8, with keys sorted by code point and `1.0` written as `1`. Text is not
    normalised. Raises `RequestError` for a value that JSON cannot carry.
    """
    try:
        return _encode(_whole_numbers(value)).encode()
    except UnicodeEncodeError:
        raise RequestError("the payload holds a lone surrogate, which is not text") from None
    except ValueError:
        raise RequestError("the payload holds a number that is not finite or too long") from None


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def size(value: Any) -> int:
    """Characters in a string, or in the JSON of anything else."""
    return len(value) if isinstance(value, str) else len(_encode(value))


def strings(value: Any) -> Iterator[str]:
    """Every string value, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


MISSING: Any = object()


def pick(data: Any, path: str) -> Any:
    """The field that `path` names, where `a.b` reaches into `a`; else `MISSING`."""
    return next(readings(data, path), MISSING)


def readings(data: Any, path: str) -> Iterator[Any]:
    """Each field that `path` could name, since a key may itself hold a dot."""
    if isinstance(data, dict):
        if path in data:
            yield data[path]
        head, dot, rest = path.partition(".")
        if dot and head in data:
            yield from readings(data[head], rest)
