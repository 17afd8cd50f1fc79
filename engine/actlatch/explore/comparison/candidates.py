"""Requests that may tell two versions of an operation apart. The caller runs each of them."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice, product
from typing import Any

import attrs

from actlatch.explore.samples.boundaries import boundary_requests
from actlatch.explore.samples.patterns import fill_glob, glob_guesses
from actlatch.explore.samples.payloads import WORD, Guesser
from actlatch.explore.samples.sampler import Sampler, with_field
from actlatch.explore.samples.schema_bounds import numbers, plain
from actlatch.model.payload import MISSING, canonical, pick
from actlatch.model.request import Request

_MOST_GUESSES = 60
_MOST_OF_EACH = 4
_DEEPEST = 4
_LONGEST = 100_000
_ANY_VALUES: tuple[object, ...] = (WORD, "?", "", 1, 0.5, -1, True, None, [], [WORD], [1], {})


def plain_requests(new: Sampler, old: Sampler | None) -> list[Request]:
    """Requests that `new` accepts. Those that `old` has the least against come first."""
    ours = list(islice(new.accepted(), _MOST_GUESSES))
    if old is None:
        return ours[:_MOST_OF_EACH]
    theirs = list(islice(old.accepted(), _MOST_GUESSES)) or [old.nearest()]
    targets = dict.fromkeys(each.target for each in (*theirs, *ours) if new.allows(each.target))
    mine, other = _payloads(ours), _payloads(theirs)
    payloads = [*mine, *({**b, **a} for a, b in product(mine, other)), *other]
    requests = (
        Request(WORD, new.name, target, payload)
        for target in sorted(targets, key=lambda each: not old.allows(each))[:_MOST_OF_EACH]
        for payload in payloads
    )
    accepted = [request for request in requests if new.refusal(request) is None]
    return sorted(accepted, key=lambda each: objections(old, each))


def objections(sampler: Sampler, request: Request) -> tuple[bool, int]:
    """Sorts the requests that break the fewest rules first."""
    return not sampler.is_valid(request), len([*sampler.refusals(request)])


def _payloads(requests: list[Request]) -> list[Mapping[str, Any]]:
    return [*{canonical(each.payload): each.payload for each in requests}.values()][:_MOST_OF_EACH]


def variations(key: str, sample: Request, new: Sampler, undone: Sampler) -> Iterator[Request]:
    """`sample`, and requests like it around the rule `key`. `undone` has that rule as it was."""
    yield sample
    if key in ("targets", "deny_targets"):
        yield from (attrs.evolve(sample, target=each) for each in _targets(key, new, undone))
    for sampler in (undone, new):
        yield from (each.request for each in boundary_requests(sampler, sample))
    if key == "schema":
        schemas = [undone.operation.schema or {}, new.operation.schema or {}]
        for payload in _edits(sample.payload, schemas, 0):
            yield attrs.evolve(sample, payload=payload)


def _targets(key: str, new: Sampler, undone: Sampler) -> Iterator[str]:
    now, was = (getattr(each.operation, key) for each in (new, undone))
    opened, known = (now, set(was)) if key == "targets" else (was, set(now))
    for glob, turn in product((glob for glob in opened if glob not in known), range(3)):
        for guess in glob_guesses(glob, turn):
            yield guess
            yield from (fill_glob(each, guess) for each in new.operation.targets if "*" in each)


def _edits(value: Any, schemas: list[Any], depth: int) -> Iterator[Any]:
    """Values like this one, at the edges of what each of the schemas says."""
    schemas = [plain(each) for each in schemas]
    if depth:
        yield from chain.from_iterable(map(_edges, schemas))
    if isinstance(value, dict) and depth < _DEEPEST:
        yield from ({k: v for k, v in value.items() if k != name} for name in value)
        fields = [each.get("properties", {}) for each in schemas]
        # A field whose schema is the same in both comes last.
        names = sorted(dict.fromkeys(chain(*fields)), key=lambda n: _is_same(n, fields))
        for name in names:
            inner = [each.get(name) for each in fields]
            if (start := pick(value, name)) is MISSING:
                start = _guess(plain(inner[-1]))
            yield from (with_field(value, name, each) for each in _edits(start, inner, depth + 1))
        yield {**value, "extra": WORD}
    elif isinstance(value, list) and depth < _DEEPEST:
        inner = [each.get("items") for each in schemas]
        first = value[0] if value else _guess(plain(inner[-1]))
        yield from ([each, *value[1:]] for each in _edits(first, inner, depth + 1))
        yield from ([first] * n for each in schemas for n in _sizes(each, "minItems", "maxItems"))
    if depth:
        yield from _ANY_VALUES


def _is_same(name: str, fields: list[Mapping[str, Any]]) -> bool:
    return fields[0].get(name) == fields[-1].get(name)


def _guess(schema: Mapping[str, Any]) -> Any:
    root = {"required": ["value"], "properties": {"value": schema}}
    return Guesser(root=root, max_text=None, turn=0, full=False).payload()["value"]


def _edges(schema: Mapping[str, Any]) -> Iterator[object]:
    yield from schema.get("enum", ())
    for edge in numbers(schema, "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        yield from (int(n) if n == int(n) else float(n) for n in (edge, edge + 1, edge - 1))
    yield from ("x" * n for n in _sizes(schema, "minLength", "maxLength"))
    yield _guess(schema)


def _sizes(schema: Mapping[str, Any], least: str, most: str) -> list[int]:
    sizes = [int(n) - 1 for n in numbers(schema, least)]
    sizes += [int(n) + 1 for n in numbers(schema, most)]
    return [n for n in sizes if 0 <= n <= _LONGEST]
