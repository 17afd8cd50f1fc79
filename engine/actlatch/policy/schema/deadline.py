"""jsonschema's validators, made to stop at a deadline.

jsonschema has no deadline, and no hook for the patterns that four of its keywords match. So its
keyword functions are copied here with another `re.search`. The library itself is left as it is,
since the host program may use it too.

The deadline counts the thread's own processor time, so a busy machine denies nothing.
"""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any

import attrs
import jsonschema

from actlatch.model.payload import canonical
from actlatch.policy.schema.patterns import search

LEAST_S = 1.0
MOST_S = 30.0
_CHARS_PER_S = 50_000

_deadline: ContextVar[float] = ContextVar("deadline")


def first_error(validator: Any, data: Any) -> jsonschema.ValidationError | None:
    """Raises `TimeoutError`, whose text names the part of the schema that was too slow."""
    allowed_s = min(LEAST_S + len(json.dumps(data)) / _CHARS_PER_S, MOST_S)
    token = _deadline.set(time.thread_time() + allowed_s)
    try:
        return next(validator.iter_errors(data), None)
    finally:
        _deadline.reset(token)


@cache
def with_deadline(draft: Any) -> Any:
    """The validator class `draft`, for use with `first_error`."""
    keywords = {name: _copy(function) for name, function in draft.VALIDATORS.items()}
    extend: Any = jsonschema.validators.extend
    cls = extend(draft, keywords | {"uniqueItems": _unique_items})
    plain_evolve = cls.evolve

    def evolve(self: Any, **changes: Any) -> Any:
        """Each step into a subschema comes through here."""
        _seconds_left()
        inner = plain_evolve(self, **changes)
        if type(inner) is cls:
            return inner
        # The subschema has a `$schema`, for which jsonschema went back to a class of its own.
        other: Any = type(inner)
        fields = (field for field in attrs.fields(other) if field.init)
        return with_deadline(other)(**{f.alias: getattr(inner, f.name) for f in fields})

    cls.evolve = evolve
    return cls


def _seconds_left() -> float:
    left = _deadline.get() - time.thread_time()
    if left <= 0:
        raise TimeoutError("its nested rules, such as anyOf and $ref")
    return left


def _search(pattern: str, text: str) -> bool:
    try:
        return search(pattern, text, _seconds_left())
    except TimeoutError:
        raise TimeoutError(f"the pattern {pattern}") from None


def _unique_items(
    validator: Any, wanted: bool, items: Any, _schema: Any
) -> Iterator[jsonschema.ValidationError]:
    """Check `uniqueItems` in one pass. jsonschema's own check compares every pair of objects."""
    if (
        wanted
        and validator.is_type(items, "array")
        and len(set(map(canonical, items))) < len(items)
    ):
        yield jsonschema.ValidationError("has items that are equal")


def _copy(function: Any) -> Any:
    return _copied_module(function.__module__).get(function.__name__, function)


@cache
def _copied_module(name: str) -> dict[str, Any]:
    scope = dict(vars(sys.modules[name]))
    scope["re"] = SimpleNamespace(**vars(re) | {"search": _search})
    for key, value in scope.items():
        if not isinstance(value, FunctionType) or not value.__module__.startswith("jsonschema."):
            continue
        if value.__module__ != name:
            scope[key] = _copy(value)
            continue
        copy = FunctionType(value.__code__, scope, key, value.__defaults__, value.__closure__)
        copy.__kwdefaults__ = value.__kwdefaults__
        scope[key] = _as_set(copy) if key.startswith("find_evaluated_") else copy
    return scope


def _as_set(find: Callable[..., Iterable[Any]]) -> Callable[..., set[Any]]:
    """The `unevaluated` keywords would search a list once for each item."""

    def found(*args: Any, **kwargs: Any) -> set[Any]:
        _seconds_left()
        return set(find(*args, **kwargs))

    return found
