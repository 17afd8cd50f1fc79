"""Turning TOML tables into frozen classes, with errors that name the key and never its value.

A converter or validator on such a class raises `ValueError` with the rest of a sentence about its
key, or `BadKey` to name the key itself.
"""

import keyword
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NewType, TypeVar, get_args, get_origin

import attrs

from actlatch.model.errors import PolicyError
from actlatch.model.payload import FrozenDict
from actlatch.model.text import printable, suggestion
from actlatch.policy.amounts import amount

if TYPE_CHECKING:
    import cattrs

T = TypeVar("T")

Seconds = NewType("Seconds", float)

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SPAN = r"(\d{1,9}(?:\.\d{1,9})?)\s*(ms|s|m|h|d|w)\s*"
DURATION_PATTERN = f"(?:{_SPAN})+"
_LONGEST_S = 3650 * 86400


class BadKey(ValueError):
    """A fault that lies at `key`, below the table being read."""

    def __init__(self, key: str, complaint: str) -> None:
        super().__init__(complaint)
        self.key = key


def seconds(text: object) -> Seconds:
    """A duration such as `10s` or `1h30m`."""
    if not isinstance(text, str) or not re.fullmatch(DURATION_PATTERN, text.strip()):
        raise ValueError('must be a duration in quotes, such as "500ms", "10s", "5m", "1h" or "3d"')
    total = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, text))
    if not 0 < total <= _LONGEST_S:
        raise ValueError("must be longer than zero and at most 3650d")
    return Seconds(total)


def read_table(data: object, cls: type[T], where: str = "") -> T:
    """Build `cls` from the table at the dotted path `where`, or raise `PolicyError`."""
    try:
        return _converter().structure(data, cls)
    except (ExceptionGroup, ValueError) as error:
        raise PolicyError("\n".join(_complaints(error, where))) from None


def join(where: str, key: str) -> str:
    """The dotted path of `key` inside the table at `where`."""
    key = printable(key, 80)
    return f"{where}.{key}" if where else key


def key_name(field_name: str) -> str:
    """The key that a field stands for. A key such as `from` needs a field named `from_`."""
    bare = field_name.removesuffix("_")
    return bare if keyword.iskeyword(bare) else field_name


def _complaints(error: BaseException, where: str) -> list[str]:
    for note in getattr(error, "__notes__", ()):
        if hasattr(note, "name"):
            where = join(where, key_name(note.name))
        elif isinstance(note.index, int):
            where = f"{where}[{note.index}]"
    if isinstance(error, ExceptionGroup):
        return [line for inner in error.exceptions for line in _complaints(inner, where)]
    if isinstance(error, BadKey):
        where = join(where, error.key)
    sentence = f"{where or 'The policy'} {error}"
    return [sentence if sentence.endswith((".", "?")) else f"{sentence}."]


def _exactly(kind: type, wanted: str) -> Callable[[Any, Any], Any]:
    def check(value: Any, _type: Any) -> Any:
        if type(value) is not kind:
            raise ValueError(f"must be {wanted}")
        return value

    return check


def _choice(value: Any, literal: Any) -> Any:
    choices = get_args(literal)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"is not a known choice. {suggestion(str(value), choices)}")
    return value


def _list(cls: Any, converter: "cattrs.Converter") -> Callable[[Any, Any], Any]:
    from cattrs.cols import list_structure_factory

    item = get_args(cls)[0]
    items = list_structure_factory(list[item], converter)  # type: ignore[valid-type]

    def read(value: Any, _type: Any) -> Any:
        if not isinstance(value, list):
            raise ValueError("must be a list, in square brackets")
        return tuple(items(value, list))

    return read


def _mapping(cls: Any, converter: "cattrs.Converter") -> Callable[[Any, Any], Any]:
    def read(value: Any, _type: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("must be a table")
        items = {}
        for key, item in value.items():
            try:
                items[key] = converter.structure(item, get_args(cls)[1])
            except ValueError as error:
                raise BadKey(key, str(error)) from None
        return FrozenDict(items)

    return read


def _table(cls: Any, converter: "cattrs.Converter") -> Callable[[Any, Any], Any]:
    from cattrs.gen import make_dict_structure_fn, override

    fields = {key_name(field.name): field for field in attrs.fields(cls) if field.init}
    renamed: dict[str, Any] = {
        field.name: override(rename=key) for key, field in fields.items() if key != field.name
    }
    build = make_dict_structure_fn(cls, converter, **renamed)

    def read(value: Any, _type: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("must be a table")
        for key in value:
            if key not in fields:
                raise BadKey(key, f"is not a known key. {suggestion(key, fields)}")
        for name, field in fields.items():
            if field.default is attrs.NOTHING and name not in value:
                raise BadKey(name, "is missing. Add it")
        return build(value, cls)

    return read


def _a(generic: object) -> Callable[[Any], bool]:
    return lambda hint: get_origin(hint) is generic


@cache
def _converter() -> "cattrs.Converter":
    import cattrs

    converter = cattrs.Converter()
    converter.register_structure_hook(str, _exactly(str, "text, in quotes"))
    converter.register_structure_hook(int, _exactly(int, "a whole number, without quotes"))
    converter.register_structure_hook(bool, _exactly(bool, "true or false, without quotes"))
    converter.register_structure_hook(Decimal, lambda value, _: amount(value))
    converter.register_structure_hook_func(lambda t: t is Seconds, lambda value, _: seconds(value))
    converter.register_structure_hook_func(_a(Literal), _choice)
    converter.register_structure_hook_factory(_a(tuple), _list)
    converter.register_structure_hook_factory(_a(Mapping), _mapping)
    converter.register_structure_hook_factory(attrs.has, _table)
    return converter
