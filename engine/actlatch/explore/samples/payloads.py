"""Guessing a value that a JSON Schema accepts. The caller checks each guess."""

import math
from collections.abc import Mapping
from typing import Any

import attrs

from actlatch.explore.samples.patterns import LONGEST_GUESS, regex_guess

WORD = "sample"

_MOST_STEPS = 2000
_DEEPEST = 12
_FORMATS = {
    "email": "sample@example.com",
    "idn-email": "sample@example.com",
    "date": "2000-01-01",
    "time": "00:00:00Z",
    "date-time": "2000-01-01T00:00:00Z",
    "duration": "P1D",
    "uri": "https://example.com/",
    "iri": "https://example.com/",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_HINTS = {
    "object": ("properties", "required"),
    "array": ("items", "prefixItems", "minItems"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


@attrs.define(kw_only=True)
class Guesser:
    """One way to guess. `turn` picks among choices, and `full` fills optional fields in too."""

    root: Mapping[str, Any]
    max_text: int | None
    turn: int
    full: bool
    _steps: int = 0

    def payload(self) -> dict[str, Any]:
        value = self._value({"type": "object", **self.root}, 0)
        return dict(value) if isinstance(value, dict) else {}

    def _value(self, given: object, depth: int) -> Any:
        schema = self._flatten(given, depth)
        if "const" in schema:
            return schema["const"]
        if schema.get("enum"):
            return self._choose(schema["enum"])
        if schema.get("examples") and self.turn % 2 == 0:
            return schema["examples"][0]
        hinted = (kind for kind, keys in _HINTS.items() if schema.keys() & keys)
        kind = schema.get("type") or next(hinted, "string")
        match self._choose(kind) if isinstance(kind, list) else kind:
            case "object":
                return self._object(schema, depth)
            case "array":
                return self._array(schema, depth)
            case "number" | "integer" as name:
                return _number(schema, whole=name == "integer")
            case "boolean":
                return self.turn % 2 == 1
            case "null":
                return None
        return self._text(schema)

    def _choose(self, choices: list[Any]) -> Any:
        return choices[self.turn % len(choices)]

    def _flatten(self, given: object, depth: int) -> dict[str, Any]:
        """The schema with its references and combinations merged in. A recursive one is cut off."""
        self._steps += 1
        if not isinstance(given, dict) or depth > _DEEPEST or self._steps > _MOST_STEPS:
            return {}
        parts = [*given.get("allOf", ())]
        parts += [self._choose(given[key]) for key in ("anyOf", "oneOf") if given.get(key)]
        if "$ref" in given:
            parts.append(self._follow(given["$ref"]))
        flat = dict(given)
        for part in (self._flatten(part, depth + 1) for part in parts):
            ours, theirs = flat.get("properties", {}), part.get("properties", {})
            both = {name: {"allOf": [ours.get(name), theirs.get(name)]} for name in ours | theirs}
            required = _required(flat) + _required(part)
            flat = part | flat | ({"properties": both} if both else {})
            flat |= {"required": required} if required else {}
        return flat

    def _follow(self, reference: str) -> object:
        from referencing import Registry, Resource
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        root = Resource.from_contents(self.root, default_specification=DRAFT202012)
        try:
            return Registry().resolver_with_root(root).lookup(reference).contents
        except Unresolvable:
            return None

    def _object(self, schema: Mapping[str, Any], depth: int) -> dict[str, Any]:
        known = schema.get("properties", {})
        names = dict.fromkeys([*_required(schema), *(known if self.full else ())])
        other = schema.get("additionalProperties")
        return {name: self._value(known.get(name, other), depth + 1) for name in names}

    def _array(self, schema: Mapping[str, Any], depth: int) -> list[Any]:
        first = schema.get("prefixItems", [])
        more = min(int(schema.get("minItems", 0)), _MOST_STEPS) - len(first)
        return [self._value(item, depth + 1) for item in [*first, *[schema.get("items")] * more]]

    def _text(self, schema: Mapping[str, Any]) -> str:
        least = min(int(schema.get("minLength", 0)), LONGEST_GUESS)
        if "pattern" in schema:
            guesses = [regex_guess(schema["pattern"], n) for n in (0, 1, least // 2, least)]
            return next((g for g in guesses if len(g) >= least), guesses[0].ljust(least, "x"))
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        return WORD[: int(schema.get("maxLength", len(WORD)))][: self.max_text].ljust(least, "x")


def _required(schema: Mapping[str, Any]) -> list[str]:
    names = schema.get("required")
    return list(names) if isinstance(names, list) else []


def _number(schema: Mapping[str, Any], whole: bool) -> float:
    """Small and positive if it may be, so that it fits a budget."""

    def bound(key: str, otherwise: float) -> float:
        value = schema.get(key)
        # In old drafts, an exclusive bound is a flag.
        return value if isinstance(value, int | float) and value is not True else otherwise

    low, high = bound("minimum", -math.inf), bound("maximum", math.inf)
    above, below = bound("exclusiveMinimum", -math.inf), bound("exclusiveMaximum", math.inf)
    floor, ceiling, step = max(low, above), min(high, below), bound("multipleOf", 1)
    near = (edge // step * step for edge in (floor, ceiling) if math.isfinite(edge))
    guesses = [step, *(edge + n * step for edge in near for n in (0, 1, -1))]
    guesses += [] if whole else [(floor + ceiling) / 2]
    return next((n for n in guesses if low <= n <= high and above < n < below), 1)
