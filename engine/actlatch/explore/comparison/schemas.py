"""Whether one JSON Schema accepts only what another does. A yes is certain; a no is "not shown"."""

import re
from collections.abc import Mapping
from typing import Any

from actlatch.model.payload import canonical

# With these, a stricter part can make a laxer whole, or a keyword can change its meaning.
_ENTANGLED = re.compile(rb'"(\$ref|\$dynamicRef|\$recursiveRef|\$schema|unevaluated\w+)":')
_REMARKS = frozenset({"title", "description", "$comment", "examples"})
_CEILINGS = frozenset({"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"})
_FLOORS = frozenset({"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"})
# What each of these keywords applies to is set by its neighbours.
_NEIGHBOURS = {
    "additionalProperties": ("properties", "patternProperties"),
    "items": ("prefixItems",),
    "contains": ("minContains",),
    "if": ("then", "else"),
}


def implies(strict: Mapping[str, Any], loose: Mapping[str, Any]) -> bool:
    """True only if each payload that fits `strict` fits `loose`."""
    forms = canonical(strict), canonical(loose)
    if not loose or forms[0] == forms[1]:
        return True
    return not any(map(_ENTANGLED.search, forms)) and _implies(strict, loose)


def _implies(strict: Any, loose: Any) -> bool:
    if strict is False or loose is True:
        return True
    if loose is False:
        return False
    strict = {} if strict is True else strict
    return all(key in strict and _keeps(key, strict, loose) for key in loose if key not in _REMARKS)


def _keeps(key: str, strict: Mapping[str, Any], loose: Mapping[str, Any]) -> bool:
    new, old = strict[key], loose[key]
    if key == "additionalProperties":
        same_names = all(
            set(strict.get(name, ())) == set(loose.get(name, ())) for name in _NEIGHBOURS[key]
        )
        return same_names and _implies(new, old)
    for name in _NEIGHBOURS.get(key, ()):
        if canonical(strict.get(name)) != canonical(loose.get(name)):
            return False
    if key == "properties":
        return all(_implies(new.get(name, True), inner) for name, inner in old.items())
    if key == "items":
        return _implies(new, old)
    if key == "required":
        return set(new) >= set(old)
    if key == "enum":
        return set(map(canonical, new)) <= set(map(canonical, old))
    if key in _CEILINGS:
        return bool(new <= old)
    if key in _FLOORS:
        return bool(new >= old)
    return canonical(new) == canonical(old)
