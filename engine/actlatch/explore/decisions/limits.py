"""Filling each limit up, under all the other rules, and then trying one more request."""

from collections.abc import Iterator
from decimal import Decimal

import attrs

from actlatch.explore.decisions.sheet import Sheet, tick
from actlatch.explore.samples.boundaries import around, smallest
from actlatch.explore.samples.sampler import weight
from actlatch.explore.samples.schema_bounds import bounds, field_schema, largest_amount
from actlatch.explore.scenario import Send, SendMore
from actlatch.explore.wording import code, number, span
from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.policy.amounts import EXACT
from actlatch.policy.operation import Limit

# Up to this many requests are each run. Of more that go at one moment, one is run and then copied.
_RUN_SINGLY = 30
_MOST_RUNS = 400
_MOST_REQUESTS = 200_000


class _NotFilled(Exception):
    pass


def limit_rows(sheet: Sheet, only: Limit | None = None) -> None:
    for limit in [only] if only else dict.fromkeys(sheet.operation.limits):
        rule = f"limit {code(limit)}"
        try:
            _Filler(sheet, limit, rule).add_rows()
        except _NotFilled as error:
            sheet.skip(rule, "with the limit used up", str(error))


class _Filler:
    def __init__(self, sheet: Sheet, limit: Limit, rule: str) -> None:
        self._sheet, self._script, self._limit, self._rule = sheet, sheet.script, limit, rule
        # As light as can be, so that no budget is in the way.
        probe = sheet.sample
        for field in dict.fromkeys(each.sum for each in sheet.operation.limits if each.sum):
            lighter = smallest(sheet.sampler, probe, field).request
            probe = probe if sheet.sampler.refusal(lighter) else lighter
        self._probe = probe
        self._others: Iterator[str] = sheet.script.other_targets(probe)

    def add_rows(self) -> None:
        sheet, limit, rule, sandbox = self._sheet, self._limit, self._rule, self._sheet.sandbox
        if not weight(self._probe, limit):
            raise _NotFilled("no amount above zero fits it")
        sheet.start(self._probe, limit.per)
        self._began_at = sandbox.now
        self._fill()
        last = self._next(self._probe)
        if sheet.add(rule, self._case(last), Send(last)).state is State.HELD:
            self._script.deliver(last)
        over = self._next(self._probe)
        charges = sandbox.promises.counted(limit, over, sandbox.now)
        if sandbox.promises.room(limit, over, sandbox.now) >= weight(over, limit):
            raise _NotFilled("a request on the way was stopped")
        sheet.add(rule, self._case(over), Send(over))
        if other := next(self._others, None):
            go_back = sandbox.bookmark()
            elsewhere = self._script.fresh(attrs.evolve(over, target=other))
            self._script.send_required(elsewhere)
            sheet.add(rule, "the same, to another target", Send(elsewhere))
            go_back()
        for wait_s in (limit.per - tick(limit.per), limit.per):
            if charges[0].at + wait_s >= sandbox.now:
                self._script.wait_until(charges[0].at + wait_s)
                sheet.add(rule, f"the same, {span(wait_s)} after the first", Send(over))

    def _case(self, request: Request) -> str:
        limit, used = self._limit, EXACT.subtract(self._limit.ceiling, self._room())
        whose = " to one target" * bool(limit.each)
        if limit.sum is None:
            return f"request {number(used + 1)}{whose} within {span(limit.per)}"
        amount = number(weight(request, limit))
        return (
            f"{code(limit.sum)} of {amount}, after {number(used)}{whose} within {span(limit.per)}"
        )

    def _room(self) -> Decimal:
        sandbox = self._sheet.sandbox
        return sandbox.promises.room(self._limit, self._probe, sandbox.now)

    def _next(self, like: Request) -> Request:
        """A new request that nothing but this limit could stop."""
        script, limit = self._script, self._limit
        request = script.fresh(attrs.evolve(like, target=self._probe.target))
        request = script.make_room(request, limit, None if limit.each else self._others)
        self._probe = attrs.evolve(self._probe, target=request.target)
        script.prepare(request)
        if self._sheet.sandbox.now >= self._began_at + limit.per:
            raise _NotFilled("the other rules let too little through in that time")
        return request

    def _fill(self) -> None:
        """Until there is room for the probe just once."""
        script, limit, sandbox = self._script, self._limit, self._sheet.sandbox
        least = weight(self._probe, limit)
        for _ in range(_MOST_RUNS):
            wanted = EXACT.subtract(self._room(), least)
            if wanted < least:
                return
            request = self._next(self._heaviest(wanted))
            times = int(EXACT.divide_int(wanted, weight(request, limit)))
            if times > _MOST_REQUESTS:
                break
            many = limit.ceiling > _RUN_SINGLY * weight(request, limit)
            for other in self._sheet.operation.limits:
                if its_weight := weight(request, other):
                    room = sandbox.promises.room(other, request, sandbox.now)
                    times = min(times, int(EXACT.divide_int(room, its_weight)))
            result = script.deliver(request)
            if result.state is not State.CONFIRMED:
                raise _NotFilled(f"a request on the way was stopped ({result.reason})")
            if many and times > 1:
                script.do(SendMore(request.id, times - 1))
        raise _NotFilled("it takes too many requests")

    def _heaviest(self, most: Decimal) -> Request:
        field, sampler = self._limit.sum, self._sheet.sampler
        if field is None:
            return self._probe
        operation = sampler.operation
        caps = (largest_amount(operation, field), bounds(field_schema(operation, field)).most)
        edge = min([most, *filter(None, caps)])
        below = around(sampler, self._probe, field, edge)[0]
        if sampler.refusal(below.request):
            # The schema's own end may be left out of its range.
            below = around(sampler, self._probe, field, edge - weight(self._probe, self._limit))[0]
        return self._probe if sampler.refusal(below.request) or not below.value else below.request
