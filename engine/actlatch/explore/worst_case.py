"""The most that an operation can do in any 24 hours with no approval. No figure is too low."""

from collections.abc import Mapping
from decimal import Decimal, localcontext

import attrs

from actlatch.explore.comparison.globs import is_pattern
from actlatch.explore.dead_rules import denied_targets, denies_all, windows_in
from actlatch.explore.samples.schema_bounds import largest_amount
from actlatch.policy.amounts import EXACT
from actlatch.policy.operation import Operation

_DAY_S = 86400


@attrs.frozen
class Most:
    """None means that there is no bound."""

    in_all: Decimal | None
    for_each_target: Decimal | None = None
    at_once: Decimal | None = None


@attrs.frozen(kw_only=True)
class WorstCase:
    """`targets` are the globs that can match, and `amounts` has each field that the policy sums."""

    targets: tuple[str, ...]
    requests: Most
    amounts: Mapping[str, Most]

    @property
    def reaches_anyone(self) -> bool:
        return any(set(glob) <= set("*?@.") and "*" in glob for glob in self.targets)

    @property
    def is_unlimited(self) -> bool:
        return all(most.in_all is None for most in (self.requests, *self.amounts.values()))


def worst_case(operation: Operation) -> WorstCase:
    """`requires` bounds nothing, since the store may hold steps that another policy sent."""
    if denies_all(operation):
        return WorstCase(targets=(), requests=Most(Decimal(0)), amounts={})
    denied = denied_targets(operation)
    targets = tuple(dict.fromkeys(glob for glob in operation.targets if glob not in denied))
    approval = operation.approval
    if approval and approval.field is None:
        return WorstCase(targets=targets, requests=Most(Decimal(0)), amounts={})
    how_many = None if any(map(is_pattern, targets)) else Decimal(len(targets))
    requests, amounts = _by_limits(operation, None, how_many), {}
    for field in operation.amount_fields:
        threshold = approval.over if approval and approval.field == field else None
        at_once = _least(largest_amount(operation, field), threshold)
        budget = _by_limits(operation, field, how_many)
        amounts[field] = Most(
            _least(budget.in_all, _times(requests.in_all, at_once)),
            _least(budget.for_each_target, _times(requests.for_each_target, at_once)),
            at_once,
        )
    return WorstCase(targets=targets, requests=requests, amounts=amounts)


def _by_limits(operation: Operation, field: str | None, targets: Decimal | None) -> Most:
    """A window shorter than a day comes round again. All of a longer one can go in one day."""

    def tightest(each: str | None) -> Decimal | None:
        limits = (x for x in operation.limits if (x.sum, x.each) == (field, each))
        return _least(*(_times(x.ceiling, Decimal(windows_in(_DAY_S, x))) for x in limits))

    for_each = tightest("target")
    return Most(_least(tightest(None), _times(for_each, targets)), for_each)


def _least(*bounds: Decimal | None) -> Decimal | None:
    return min((bound for bound in bounds if bound is not None), default=None)


def _times(one: Decimal | None, other: Decimal | None) -> Decimal | None:
    if 0 in (one, other):
        return Decimal(0)
    with localcontext(EXACT):
        return None if one is None or other is None else one * other
