"""Writing scenarios: choosing each operation's sample, and doing what must come before a send."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import count, islice

import attrs

from actlatch.explore.dead_rules import never_sent
from actlatch.explore.local_time import opening
from actlatch.explore.samples.boundaries import around, other_targets, smallest
from actlatch.explore.samples.sampler import Refusal, Sampler, weight
from actlatch.explore.sandbox import Sandbox
from actlatch.explore.scenario import Operate, Result, Send, WaitUntil
from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.policy.operation import Approval, Limit

_MOST_GUESSES = 60
_MOST_WAITS = 1000


class NoExample(Exception):
    """No request was found for this. That does not show that there is none. The text says why."""


class Script:
    """`given` are the user's own samples. One that the policy refuses raises `RequestError`."""

    def __init__(self, sandbox: Sandbox, given: Sequence[Request] = ()) -> None:
        self.sandbox, self.given = sandbox, given
        self.do = sandbox.do
        self._samples: dict[str, Request | NoExample] = {}
        self._numbers = count(1)
        for request in given:
            sandbox.samplers[request.operation].require_accepted(request)

    def begin(self) -> None:
        self.sandbox.reset()
        self._numbers = count(1)

    def fresh(self, request: Request) -> Request:
        """The same under an id that this scenario has not used."""
        return attrs.evolve(request, id=f"{request.id}-{next(self._numbers)}")

    def sample(self, name: str) -> Request:
        """A request that gets through, with no approval if it can. This ends the scenario."""
        if name not in self._samples:
            try:
                self._samples[name] = self._find_sample(self.sandbox.samplers[name])
            except NoExample as error:
                self._samples[name] = error
        if isinstance(found := self._samples[name], NoExample):
            raise found
        return found

    def _find_sample(self, sampler: Sampler) -> Request:
        if why := never_sent(sampler.operation, self.sandbox.policy.operations):
            raise NoExample(why)
        for step in sampler.operation.requires:
            try:
                self.sample(step.operation)
            except NoExample:
                raise NoExample(f"it requires {step.operation}, which has no example") from None
        given = [request for request in self.given if request.operation == sampler.name]
        if not given and isinstance(refusal := sampler.build(), Refusal):
            raise NoExample(refusal.why)
        for guess in given or islice(sampler.accepted(), _MOST_GUESSES):
            for request in (*_below_threshold(sampler, guess), guess):
                self.begin()
                result = self.do(Send(self.prepare(self.fresh(request))))
                if not self.sandbox.promises.guards_object():
                    return request
        raise NoExample(f"the program's guard {result.code} denied each request that was tried")

    def prepare(self, request: Request, again_after_s: float = 0.0) -> Request:
        """Send the steps that the request requires, and wait for its hours."""
        self.send_required(request)
        self.wait_for_hours(request, again_after_s)
        return request

    def send_required(self, request: Request, but: int | None = None) -> None:
        sampler = self.sandbox.samplers[request.operation]
        if not sampler.is_valid(request):
            return
        for index, step in enumerate(sampler.operation.requires):
            state = self.sandbox.promises.state_of(step.id_for(request), step.operation)
            if index != but and state is not State.CONFIRMED:
                earlier = self.required(request, index)
                self.send_required(earlier)
                result = self.deliver(self.make_room(earlier))
                if result.state is not State.CONFIRMED:
                    why = result.reason or result.state
                    raise NoExample(f"the {step.operation} that it requires was stopped ({why})")

    def required(self, request: Request, index: int) -> Request:
        """The earlier step that the operation's `requires[index]` asks for."""
        step = self.sandbox.samplers[request.operation].operation.requires[index]
        return attrs.evolve(self.sample(step.operation), id=step.id_for(request))

    def wait_for_hours(self, request: Request, again_after_s: float = 0.0) -> None:
        hours = self.sandbox.samplers[request.operation].operation.hours
        self.wait_until(opening(hours, self.sandbox.now, again_after_s))

    def wait_until(self, at: float) -> None:
        if at > self.sandbox.now:
            self.do(WaitUntil(at))

    def make_room(
        self, request: Request, but: Limit | None = None, targets: Iterator[str] | None = None
    ) -> Request:
        """Wait until the hours and every limit except `but` allow the request.

        With `targets`, a limit for each target is met by taking the next of them.
        """
        sandbox = self.sandbox
        limits = sandbox.samplers[request.operation].operation.limits
        for _ in range(_MOST_WAITS):
            self.wait_for_hours(request)
            full = [
                limit
                for limit in limits
                if limit != but
                and sandbox.promises.room(limit, request, sandbox.now) < weight(request, limit)
            ]
            if not full:
                break
            if targets and any(limit.each for limit in full) and (other := next(targets, None)):
                request = attrs.evolve(request, target=other)
            elif charges := sandbox.promises.counted(full[0], request, sandbox.now):
                self.wait_until(max(charges[0].at + full[0].per, sandbox.now + 0.001))
        return request

    def other_targets(self, request: Request) -> Iterator[str]:
        return other_targets(self.sandbox.samplers[request.operation], request)

    def approve_if_needed(self, request: Request) -> None:
        sampler = self.sandbox.samplers[request.operation]
        if sampler.operation.approval and sampler.needs_approval(request):
            self.do(Send(request))
            for vote in votes(request.id, sampler.operation.approval):
                self.do(vote)

    def deliver(self, request: Request) -> Result:
        """Send a prepared request, by way of an approval if it needs one."""
        self.approve_if_needed(request)
        return self.do(Send(request))


def votes(id: str, approval: Approval) -> list[Operate]:
    """As many as a hold needs."""
    names = approval.approvers or [f"approver {n + 1}" for n in range(approval.count)]
    return [Operate(id, "approve", by=name) for name in names[: approval.count]]


def to_hold(sampler: Sampler, sample: Request) -> Request | None:
    """A request like `sample` that needs an approval, and is otherwise accepted."""
    approval = sampler.operation.approval
    if approval is None or sampler.needs_approval(sample):
        return None if approval is None else sample
    if approval.field is None or approval.over is None:
        return None
    request = around(sampler, sample, approval.field, approval.over)[1].request
    return None if sampler.refusal(request) else request


def _below_threshold(sampler: Sampler, request: Request) -> list[Request]:
    approval = sampler.operation.approval
    if not (approval and approval.field and sampler.needs_approval(request)):
        return []
    lower = (
        smallest(sampler, request, approval.field).request,
        around(sampler, request, approval.field, approval.over or Decimal(0))[0].request,
    )
    return [r for r in lower if not sampler.refusal(r) and not sampler.needs_approval(r)]
