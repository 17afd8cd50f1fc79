"""Requests on both sides of each rule that judges a request by itself.

Limits, hours and the like also need a history or a clock, and so are in `explore/decisions`.
"""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal, localcontext
from itertools import chain, product
from typing import NamedTuple

import attrs

from actlatch.explore.samples.patterns import fill_glob, glob_guesses, near_misses
from actlatch.explore.samples.sampler import Sampler, with_field
from actlatch.explore.samples.schema_bounds import field_schema, numbers, plain
from actlatch.explore.wording import code, counted, number
from actlatch.model.payload import MAX_PAYLOAD_BYTES, pick
from actlatch.model.request import Request
from actlatch.policy.amounts import EXACT

_CENT = Decimal("0.01")
_MOST_REPEATS = 100


class Boundary(NamedTuple):
    """`rule` names the policy's rule, and `words` say how `request` differs from the sample."""

    rule: str
    words: str
    request: Request


class Amount(NamedTuple):
    value: Decimal
    request: Request


def boundary_requests(sampler: Sampler, sample: Request) -> Iterator[Boundary]:
    """`sample` is a request that the operation accepts. Each of these differs in one thing."""
    yield from _targets(sampler, sample)
    yield from _denials(sampler, sample)
    yield from _fields(sampler, sample)
    yield from _texts(sampler, sample)
    operation = sampler.operation
    edges = [(f"limit {code(limit)}", limit.sum, limit.max) for limit in operation.limits]
    if approval := operation.approval:
        edges.insert(0, (f"approval {code(approval.when)}", approval.field, approval.over))
    for rule, field, edge in edges:
        if field is not None and edge is not None:
            for side in around(sampler, sample, field, edge):
                yield Boundary(rule, f"{code(field)} of {number(side.value)}", side.request)


def around(sampler: Sampler, sample: Request, field: str, edge: Decimal) -> tuple[Amount, Amount]:
    """The largest amount up to `edge` and the smallest above it, in steps that the field allows."""
    finest = min(_CENT, Decimal(1).scaleb(int(edge.normalize(EXACT).as_tuple().exponent)))
    steps = (finest, Decimal(1), *numbers(field_schema(sampler.operation, field), "multipleOf"))
    with localcontext(EXACT):
        pairs = [
            [_with_amount(sampler, sample, field, (edge // step + n) * step) for n in (0, 1)]
            for step in steps
        ]
    # At the end of a schema's range, only one side is valid in any step.
    below, above = max(pairs, key=lambda pair: sum(sampler.is_valid(a.request) for a in pair))
    return below, above


def smallest(sampler: Sampler, sample: Request, field: str) -> Amount:
    """The smallest amount above zero that the field allows."""
    lows = numbers(field_schema(sampler.operation, field), "minimum", "exclusiveMinimum")
    sides = around(sampler, sample, field, max([Decimal(0), *lows]))
    return next((s for s in sides if s.value and sampler.is_valid(s.request)), sides[1])


def _with_amount(sampler: Sampler, sample: Request, field: str, value: Decimal) -> Amount:
    forms: list[object] = [f"{value:f}"]
    if value == value.to_integral_value():
        forms.insert(0, int(value))
    elif Decimal(repr(float(value))) == value:
        forms.insert(0, float(value))
    if isinstance(pick(sample.payload, field), str):
        forms.reverse()
    requests = [_with(sample, field, form) for form in forms]
    return Amount(
        value,
        min(
            requests, key=lambda each: len([*sampler.refusals(each)]) + (not sampler.is_valid(each))
        ),
    )


def _with(sample: Request, field: str, value: object) -> Request:
    return attrs.evolve(sample, payload=with_field(sample.payload, field, value))


def other_targets(sampler: Sampler, sample: Request) -> Iterator[str]:
    """Allowed targets besides the sample's, one after another, for as long as new ones turn up."""
    seen, turn, repeats = {sample.target.casefold()}, 0, 0
    while repeats < _MOST_REPEATS:
        turn, repeats = turn + 1, repeats + 1
        for target in (t for glob in sampler.operation.targets for t in glob_guesses(glob, turn)):
            if target.casefold() not in seen:
                seen.add(target.casefold())
                if sampler.refusal(attrs.evolve(sample, target=target)) is None:
                    repeats = 0
                    yield target


def _best_target(
    sampler: Sampler, sample: Request, targets: Iterable[str], *wishes: Callable[[str], object]
) -> Request | None:
    """The first that meets every wish, or else as many of the earlier ones as any does.

    The first wish is a must. A target that the adapter takes is better than one that it refuses.
    """
    best, best_score = None, list[bool]()
    for target in filter(wishes[0], targets):
        request = attrs.evolve(sample, target=target)
        score = [sampler.is_valid(request), *(bool(wish(target)) for wish in wishes[1:])]
        if all(score):
            return request
        if score > best_score:
            best, best_score = request, score
    return best


def _to(rule: str, *requests: Request | None) -> Iterator[Boundary]:
    return (Boundary(rule, f"to {code(r.target)}", r) for r in requests if r and r.target)


def _targets(sampler: Sampler, sample: Request) -> Iterator[Boundary]:
    def unlisted(target: str) -> bool:
        return not sampler.lists(target)

    outside = None
    for glob in dict.fromkeys(sampler.operation.targets):
        guesses, rule = [sample.target, *glob_guesses(glob)], f"target {code(glob)}"
        inside = _best_target(sampler, sample, guesses, sampler.matcher(glob).match, sampler.allows)
        misses = near_misses(inside.target if inside else glob)
        outside = _best_target(sampler, sample, misses, unlisted)
        yield from _to(rule, inside, outside)
    if sampler.operation.adapter == "smtp" and outside is not None:
        copied = _with(sample, "cc", outside.target)
        yield Boundary("copies", f"with a copy to {code(outside.target)}", copied)
    if (swapped := sample.target.swapcase()) != sample.target:
        yield from _to("case", attrs.evolve(sample, target=swapped))


def _denials(sampler: Sampler, sample: Request) -> Iterator[Boundary]:
    operation = sampler.operation
    patterns = [glob for glob in operation.targets if "*" in glob]
    for glob in dict.fromkeys(operation.deny_targets):
        own = [*glob_guesses(glob)]
        # A denial shows only on a target that would otherwise be allowed, so fill both globs.
        guesses = chain(
            own,
            (fill_glob(glob, sample.target),),
            (fill_glob(allowed, guess) for allowed, guess in product(patterns, own)),
            (guess for allowed in operation.targets for guess in glob_guesses(allowed)),
        )
        inside = _best_target(sampler, sample, guesses, sampler.matcher(glob).match, sampler.lists)
        misses = near_misses(inside.target if inside else glob)
        outside = _best_target(sampler, sample, misses, sampler.allows)
        yield from _to(f"never to {code(glob)}", inside, outside)


def _fields(sampler: Sampler, sample: Request) -> Iterator[Boundary]:
    """Each field that a request must have, and each end of a number's range."""
    for name in sample.payload:
        payload = {key: value for key, value in sample.payload.items() if key != name}
        if not sampler.is_valid(without := attrs.evolve(sample, payload=payload)):
            yield Boundary("payload", f"without {code(name)}", without)
    for name in plain(sampler.operation.schema).get("properties", ()):
        schema = field_schema(sampler.operation, name)
        step = Decimal(1) if schema.get("type") == "integer" else _CENT
        for key, inwards in (
            ("minimum", -1),
            ("exclusiveMinimum", 0),
            ("maximum", 0),
            ("exclusiveMaximum", -1),
        ):
            for edge, n in product(numbers(schema, key), (inwards, inwards + 1)):
                value = edge + n * step
                request = _with(sample, name, int(value) if value == int(value) else float(value))
                yield Boundary("payload", f"{code(name)} of {number(value)}", request)


def _texts(sampler: Sampler, sample: Request) -> Iterator[Boundary]:
    most = sampler.operation.max_text
    if most is None or most >= MAX_PAYLOAD_BYTES:
        return
    names = [name for name, value in sample.payload.items() if isinstance(value, str)]
    names = [name for name in (*names, "text") if name not in sampler.operation.amount_fields]
    in_ids = {field for step in sampler.operation.requires for field in step.payload_fields}
    names.sort(key=in_ids.__contains__)
    fitting = (n for n in names if sampler.is_valid(_with(sample, n, "x" * (most + 1))))
    name = next(chain(fitting, names, ["note"]))
    for length in (most, most + 1):
        words = f"{code(name)} of {counted(length, 'character')}"
        yield Boundary(f"max_text {most:,}", words, _with(sample, name, "x" * length))
