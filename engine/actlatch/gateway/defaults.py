"""The spellings of one call: each default of the tool's schema may be written out or left out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations, islice
from typing import Any
from urllib.parse import unquote

from actlatch.model.errors import RequestError
from actlatch.model.payload import canonical, freeze

Data = Mapping[str, Any]
Path = tuple[str | int, ...]

_MOST_SPELLINGS = 256
_MOST_BYTES = 4 * 1024 * 1024
# A default may hold fields that have defaults, without end.
_MOST_NESTED_DEFAULTS = 3


class Spellings:
    """`longest` has every default written out, and `shortest` has none."""

    def __init__(self, given: Data, schema: Data, only: Iterable[str] | None = None) -> None:
        """With `only`, the defaults of the other arguments are left as they were given."""
        self.given = given
        self.longest: Data
        self.longest, paths = _fill(given, [schema], schema, 0)
        named = self.longest.keys() if only is None else set(only)
        self._paths = [path for path in paths if path[0] in named]
        self.shortest: Data = _without(self.longest, self._paths)

    def __iter__(self) -> Iterator[Data]:
        """The spelling as given, then all the others.

        If there are too many, it gives only those nearest to `longest` and `shortest`.
        """
        yield self.given
        if self._paths:
            count = len(self._paths)
            sizes = dict.fromkeys(chain.from_iterable((count - n, n) for n in range(count + 1)))
            choices = chain.from_iterable(combinations(self._paths, size) for size in sizes)
            most = min(_MOST_SPELLINGS, _MOST_BYTES // len(canonical(self.longest)))
            for left_out in islice(choices, max(most, 2)):
                yield _without(self.longest, left_out)


def _fill(value: Any, schemas: list[Any], root: Data, nested: int) -> tuple[Any, list[Path]]:
    """`value` with its defaults written out, and the path of each field that has its default."""
    if not isinstance(value, dict | list) or not (describing := _describing(value, schemas, root)):
        return value, []
    paths: list[Path] = []
    if isinstance(value, list):
        items = []
        for index, item in enumerate(value):
            item, inner = _fill(
                item, [_item_schema(schema, index) for schema in describing], root, nested
            )
            items.append(item)
            paths += [(index, *path) for path in inner]
        return items, paths
    fields = {}
    required = [name for schema in describing for name in _part(schema, "required", list)]
    declared = (name for schema in describing for name in _part(schema, "properties", dict))
    for name in sorted({*value, *declared}):
        own = [_field_schema(schema, name) for schema in describing]
        may_omit = name not in required and nested < _MOST_NESTED_DEFAULTS
        defaults = [_fill(d, own, root, nested + 1) for d in _default(own, root) if may_omit]
        if name in value or defaults:
            fields[name], inner = (
                _fill(value[name], own, root, nested) if name in value else defaults[0]
            )
            paths += [(name, *path) for path in inner]
            if defaults and canonical(fields[name]) == canonical(defaults[0][0]):
                paths.append((name,))
    return fields, paths


def _default(schemas: list[Any], root: Data) -> list[Any]:
    """The field's default, or nothing. One beside a `$ref` wins over the one behind it."""
    stating: list[Data] = [
        schema for schema in schemas if isinstance(schema, dict) and "default" in schema
    ]
    stating = stating or [schema for schema in _followed(schemas, root) if "default" in schema]
    try:
        found = {canonical(freeze(schema["default"])): schema["default"] for schema in stating}
    except RequestError:
        return []
    return list(found.values()) if len(found) == 1 else []


def _followed(schemas: Iterable[Any], root: Data) -> list[Data]:
    """These schemas, and all that they bring in by `$ref` and `allOf`."""
    found: dict[int, Data] = {}
    todo = list(schemas)
    while todo:
        if isinstance(schema := todo.pop(), dict) and id(schema) not in found:
            found[id(schema)] = schema
            todo += [_referred(schema, root), *_part(schema, "allOf", list)]
    return list(found.values())


def _referred(schema: Data, root: Data) -> Any:
    start, *steps = unquote(_part(schema, "$ref", str)).split("/")
    place: Any = root if start == "#" else None
    for step in steps:
        if isinstance(place, list):
            place = {str(index): item for index, item in enumerate(place)}
        key = step.replace("~1", "/").replace("~0", "~")
        place = place.get(key) if isinstance(place, dict) else None
    return place


def _describing(value: Any, schemas: list[Any], root: Data) -> list[Data]:
    """The schemas that surely describe `value`. Of a union, that is its one possible branch."""
    describing = _followed(schemas, root)
    kind = "object" if isinstance(value, dict) else "array"
    # The list grows as it is read, since a branch may hold a union too.
    for schema in describing:
        for union in ("anyOf", "oneOf"):
            branches = [_followed([branch], root) for branch in _part(schema, union, list)]
            branches = [b for b in branches if all(_has_type(each, kind) for each in b)]
            if len(branches) > 1 and isinstance(value, dict):
                branches = _by_tag(value, branches)
            if len(branches) == 1:
                describing += [
                    new for new in branches[0] if not any(new is old for old in describing)
                ]
    return describing


def _has_type(schema: Data, kind: str) -> bool:
    types = schema.get("type", kind)
    return kind in (types if isinstance(types, list) else [types])


def _by_tag(value: Data, branches: list[list[Data]]) -> list[list[Data]]:
    """The branches whose constant fields `value` could have. Such a field must stay written."""
    tags = [_constants(branch) for branch in branches]
    kept = {"required": list(chain(*tags))}
    return [
        [*branch, kept]
        for branch, constants in zip(branches, tags, strict=True)
        if all(value.get(name, tag) == tag for name, tag in constants.items())
    ]


def _constants(describing: list[Data]) -> dict[str, Any]:
    fields = (field for schema in describing for field in _part(schema, "properties", dict).items())
    return {name: s["const"] for name, s in fields if isinstance(s, dict) and "const" in s}


def _field_schema(schema: Data, name: str) -> Any:
    others = None if "patternProperties" in schema else schema.get("additionalProperties")
    return _part(schema, "properties", dict).get(name, others)


def _item_schema(schema: Data, index: int) -> Any:
    first = _part(schema, "prefixItems", list) or _part(schema, "items", list)
    return first[index] if index < len(first) else schema.get("items")


def _part(schema: Data, keyword: str, kind: type) -> Any:
    """A server's schema may be malformed."""
    part = schema.get(keyword)
    return part if isinstance(part, kind) else kind()


def _without(value: Any, paths: Sequence[Path]) -> Any:
    if not paths:
        return value
    below: dict[str | int, list[Path]] = {}
    for path in paths:
        below.setdefault(path[0], []).append(path[1:])
    if isinstance(value, list):
        return [_without(item, below.get(index, ())) for index, item in enumerate(value)]
    kept = (name for name in value if () not in below.get(name, ()))
    return {name: _without(value[name], below.get(name, ())) for name in kept}
