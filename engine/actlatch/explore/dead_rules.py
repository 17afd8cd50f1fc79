"""Rules that can never take effect. Each is certain: where only a guess failed, nothing is said."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import permutations
from typing import Any

from actlatch.explore.comparison.globs import is_pattern, spellings, uncovered
from actlatch.explore.samples.schema_bounds import (
    amount_bounds,
    bounds,
    largest_amount,
    plain,
    types,
)
from actlatch.model.text import printable
from actlatch.policy.adapter_rules import adapter_rules
from actlatch.policy.operation import Limit, Operation


def dead_rules(operation: Operation, operations: Mapping[str, Operation]) -> list[str]:
    """A clause for each."""
    found = [f"the target {glob} is always denied" for glob in denied_targets(operation)]
    found += filter(None, (never_sent(operation, operations), never_held(operation)))
    return [printable(clause) for clause in (*found, *_shadowed_limits(operation))]


def denied_targets(operation: Operation) -> list[str]:
    """The globs of `targets` that a denial covers whole."""
    folds = adapter_rules(operation.adapter).folds_case
    left = uncovered(operation.targets, spellings(operation.deny_targets), folds)
    return [
        glob
        for glob in operation.targets
        if (glob not in left if is_pattern(glob) else operation.denies(glob))
    ]


def never_sent(operation: Operation, operations: Mapping[str, Operation]) -> str | None:
    """Why every request is denied, if it is, in a store that only this policy has used."""
    return denies_all(operation) or never_ready(operation, operations)


def denies_all(operation: Operation) -> str | None:
    """`never_sent`, by the operation's own rules."""
    if len(denied_targets(operation)) == len(operation.targets):
        return "no target is allowed"
    if why := nothing_fits(operation):
        return why
    return next((f"the limit is {limit}" for limit in operation.limits if limit.count == 0), None)


def never_ready(operation: Operation, operations: Mapping[str, Operation]) -> str | None:
    """Why a step that the operation requires can never be confirmed, if one cannot."""
    names = {id(each): name for name, each in operations.items()}
    trails, seen = [[step.operation] for step in operation.requires], set()
    for trail in trails:
        if (name := trail[-1]) in seen or name not in operations:
            continue
        seen.add(name)
        if name == names.get(id(operation)):
            return f"it waits for itself: {name} requires {', which requires '.join(trail)}"
        trails += ([*trail, step.operation] for step in operations[name].requires)
    # What is left after taking away all that can be sent is stuck, as behind another's circle.
    stuck = seen
    while ready := {
        name
        for name in stuck
        if not any(step.operation in stuck for step in operations[name].requires)
        and not denies_all(operations[name])
    }:
        stuck = stuck - ready
    first = next((step.operation for step in operation.requires if step.operation in stuck), None)
    return first and f"it requires {first}, which this policy never sends"


def never_held(operation: Operation) -> str | None:
    """Why no request is ever above the approval's threshold, if none is."""
    approval = operation.approval
    if approval is None or approval.field is None or approval.over is None:
        return None
    most = largest_amount(operation, approval.field)
    if most is None or most > approval.over:
        return None
    by = (
        "a budget"
        if (approval.field, most) in ((x.sum, x.max) for x in operation.limits)
        else "the schema"
    )
    return f"nothing is held {approval.when}, since {by} denies anything over {most}"


def nothing_fits(operation: Operation) -> str | None:
    """Why no payload is valid, if none is."""
    root = plain(operation.schema)
    if types(root) and "object" not in types(root):
        return "nothing fits the schema, since a payload is always an object"
    amounts = [field for field in operation.amount_fields if "." not in field]
    if why := _object_fault(root, amounts, operation.max_text):
        return f"nothing fits the schema, since {why}"
    for limit in operation.limits:
        least = amount_bounds(operation, limit.sum).least if limit.sum else None
        if least is not None and least > limit.ceiling:
            return f"the schema's least {limit.sum}, {least}, is over the limit of {limit}"
    return None


def _object_fault(schema: Mapping[str, Any], also: list[str], max_text: int | None) -> str | None:
    if schema.get("not") in ({}, True):
        return "it refuses everything"
    required = schema.get("required")
    for name in [*(required if isinstance(required, list) else ()), *also]:
        others = True if "patternProperties" in schema else schema.get("additionalProperties")
        field = schema.get("properties", {}).get(name, others)
        if field is False:
            return f"{name} is both needed and forbidden"
        if why := _value_fault(plain(field), max_text):
            return f"{name} {why}"
    return None


def _value_fault(schema: Mapping[str, Any], max_text: int | None) -> str | None:
    if schema.get("enum") == [] or schema.get("not") in ({}, True):
        return "may have no value"
    if bounds(schema).is_empty:
        return "has no number between its least and its most"
    if types(schema) == {"string"}:
        least = schema.get("minLength", 0)
        if least > schema.get("maxLength", least):
            return "has a minLength above its maxLength"
        if max_text is not None and least > max_text:
            return "has a minLength above max_text"
    if types(schema) == {"array"} and schema.get("minItems", 0) > schema.get("maxItems", math.inf):
        return "has a minItems above its maxItems"
    if types(schema) == {"object"} and (why := _object_fault(schema, [], max_text)):
        return f"cannot be made: {why}"
    return None


def windows_in(span_s: float, limit: Limit) -> int:
    """How many times the limit can be used up within any `span_s`."""
    return math.ceil(Fraction(str(float(span_s))) / Fraction(str(float(limit.per))))


def _shadowed_limits(operation: Operation) -> Iterator[str]:
    for loose, tight in permutations(dict.fromkeys(operation.limits), 2):
        applies = loose.sum == tight.sum and (loose.each or not tight.each)
        if applies and tight.ceiling * windows_in(loose.per, tight) < loose.ceiling:
            yield f"the limit of {loose} is never reached, since that of {tight} comes first"
