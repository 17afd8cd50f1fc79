"""For one widening, the scenarios that may show it: what comes first, and then the request."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import NamedTuple
from zoneinfo import ZoneInfo

from actlatch.explore.comparison.candidates import objections, plain_requests, variations
from actlatch.explore.comparison.changes import Change
from actlatch.explore.decisions.limits import limit_rows
from actlatch.explore.decisions.sheet import Sheet
from actlatch.explore.local_time import is_open
from actlatch.explore.samples.sampler import Sampler
from actlatch.explore.sandbox import Sandbox
from actlatch.explore.scenario import Operate, Reconcile, Reply, Send, Step, Verify
from actlatch.explore.script import NoExample, Script, to_hold, votes
from actlatch.explore.wording import counted, span
from actlatch.model.request import Request
from actlatch.model.states import Reason
from actlatch.policy.hours import Hours
from actlatch.policy.operation import Limit

_MOST_SAMPLES = 3
_MOST_VARIATIONS = 400
_ENOUGH = 4
_WEEK_S = 7 * 86400
# Half a year on, a zone that has daylight saving is on its other time.
_HALF_YEAR_S = 26 * _WEEK_S


class Scene(NamedTuple):
    """The last of `steps` should send `request`. `when` says what the steps do not."""

    request: Request
    steps: tuple[Step, ...]
    when: str = ""


class _Script(Script):
    """What comes before the request is to get past the old rules too, so that both stores agree."""

    def __init__(self, sandbox: Sandbox, old: Sandbox) -> None:
        super().__init__(sandbox)
        self._old = old.samplers

    def wait_for_hours(self, request: Request, again_after_s: float = 0.0) -> None:
        ours = self.sandbox.samplers[request.operation].operation.hours
        if (old := self._old.get(request.operation)) and old.operation.hours not in (None, ours):
            both = _moment(self.sandbox.now, ours, old.operation.hours, inside=True)
            self.wait_until(both or self.sandbox.now)
        super().wait_for_hours(request, again_after_s)

    def approve_if_needed(self, request: Request) -> None:
        samplers = (self._old.get(request.operation), self.sandbox.samplers[request.operation])
        self.approve(request, *samplers)

    def approve(self, request: Request, *samplers: Sampler | None) -> None:
        """Get as many votes as any of these versions of the operation asks for."""
        needed = [
            vote
            for each in samplers
            if each and each.operation.approval
            if each.is_valid(request) and each.needs_approval(request)
            for vote in votes(request.id, each.operation.approval)
        ]
        if needed:
            self.do(Send(request))
        for vote in dict.fromkeys(needed):
            self.do(vote)


def _moment(start: float, new: Hours | None, old: Hours | None, inside: bool) -> float | None:
    """A time in the week from `start` that is inside `new`, and `inside` `old` or not."""
    minutes = range(int(start) // 60 * 60, int(start) + _WEEK_S, 60)
    found = (at for at in minutes if is_open(old, at) == inside and is_open(new, at))
    return next((max(at, start) for at in found), None)


class Scenes:
    """The steps are worked out on `stage`. `undone` is `new` with the one change taken back."""

    def __init__(
        self, change: Change, stage: Sandbox, old: Sandbox, new: Sampler, undone: Sampler | None
    ) -> None:
        self._change, self._stage, self._script = change, stage, _Script(stage, old)
        self._new, self._old, self._undone = new, old.samplers.get(new.name), undone or new
        self._was, self._now = self._undone.operation, new.operation

    def __iter__(self) -> Iterator[Scene]:
        key, part = self._change.key, self._change.part
        play = _PLAYS.get(f"{key}.{part}") or _PLAYS[key]
        samples = plain_requests(self._new, self._old)[:_MOST_SAMPLES]
        for sample in samples:
            with suppress(NoExample):
                # Finding a sample ends the scenario, so it cannot wait until one has begun.
                for step in self._stage.samplers[sample.operation].operation.requires:
                    self._script.sample(step.operation)
                yield from play(self, sample)

    def _start(self, like: Request, again_after_s: float = 0.0) -> Request:
        self._script.begin()
        return self._script.prepare(self._script.fresh(like), again_after_s)

    def _ready(self, like: Request, again_after_s: float = 0.0) -> Request:
        """A request whose next send enters the adapter, under the new policy."""
        request = self._start(like, again_after_s)
        self._script.approve(request, self._new)
        return request

    def _wait(self, span_s: float) -> None:
        self._script.wait_until(self._stage.now + span_s)

    def _end(self, request: Request, when: str = "", last: Step | None = None) -> Scene:
        return Scene(request, (*self._stage.steps, last or Send(request)), when)

    def as_it_is(self, sample: Request) -> Iterator[Scene]:
        yield self._end(self._ready(sample))

    def by_itself(self, sample: Request) -> Iterator[Scene]:
        """For a rule that judges a request with no history and no clock."""
        new, undone, old = self._new, self._undone, self._old or self._undone

        def differs(request: Request) -> bool:
            if new.refusal(request):
                return False
            if self._change.part != "over" or not undone.is_valid(request):
                return undone.refusal(request) is not None
            return undone.needs_approval(request) and not new.needs_approval(request)

        requests = islice(variations(self._change.key, sample, new, undone), _MOST_VARIATIONS)
        found = islice(filter(differs, requests), _ENOUGH)
        for request in sorted(found, key=lambda each: objections(old, each)):
            yield from self.as_it_is(request)

    def limit(self, sample: Request) -> Iterator[Scene]:
        limit = self._change.part
        if not isinstance(limit, Limit):
            return
        # One request may be over a budget all by itself.
        if self._undone.is_valid(sample):
            alone = self.by_itself(sample)
            yield from (scene for scene in alone if self._undone.is_valid(scene.request))
        if self._stage.samplers[sample.operation].refusal(sample) is None:
            limit_rows(sheet := Sheet(self._script, sample), limit)
            for row in sheet.rows:
                if row.result.reason == Reason.LIMIT_REACHED and isinstance(
                    last := row.steps[-1], Send
                ):
                    self._stage.run(row.steps[:-1])
                    self._script.approve(last.request, self._new)
                    yield self._end(last.request)

    def hours(self, sample: Request) -> Iterator[Scene]:
        hours = self._was.hours
        for later_s in (0, _HALF_YEAR_S):
            self._script.begin()
            self._script.send_required(request := self._script.fresh(sample))
            at = _moment(self._stage.now + later_s, self._now.hours, hours, inside=False)
            if hours and at:
                self._script.wait_until(at)
                self._script.approve(request, self._new)
                local = datetime.fromtimestamp(at, ZoneInfo(hours.zone))
                yield self._end(request, f"on a {local:%A in %B at %H:%M} in {hours.zone}")

    def step_left_out(self, sample: Request) -> Iterator[Scene]:
        yield self._end(self._ready(sample), "without what it used to require")

    def other_voters(self, sample: Request) -> Iterator[Scene]:
        like, now = to_hold(self._new, sample), self._now.approval
        was = self._old.operation.approval if self._old else None
        if like is None or now is None or was is None:
            return
        names = now.approvers or (*was.approvers, *(vote.by for vote in votes("", now)))
        # A new approver must be among the voters, and a lower count must show without one.
        wants_new = self._change.part == "approvers"
        voters = sorted(names, key=lambda name: (name in was.approvers) == wants_new)
        self._script.do(Send(request := self._start(like)))
        for name in voters[: now.count]:
            self._script.do(Operate(request.id, "approve", by=name))
        yield self._end(request)

    def old_approval(self, sample: Request) -> Iterator[Scene]:
        if (like := to_hold(self._new, sample)) and (was := self._was.approval):
            request = self._ready(like, was.expires)
            approved_at = self._stage.now
            self._wait(was.expires)
            self._script.wait_for_hours(request)
            yield self._end(request, f"{span(self._stage.now - approved_at)} after the approval")

    def beside_unknown(self, sample: Request) -> Iterator[Scene]:
        script = self._script
        script.approve_if_needed(first := self._start(sample))
        script.do(Send(first, Reply.LOSES_REPLY))
        script.send_required(request := script.fresh(sample))
        script.approve(script.make_room(request), self._new)
        yield self._end(request, "which ended unknown")

    def resend(self, sample: Request) -> Iterator[Scene]:
        last_s = (self._now.idempotent_for or 0) - self._now.timeout
        first_s = max((self._was.idempotent_for or -1) - self._now.timeout + 1, 0)
        for wait_s in (first_s, last_s):
            self._script.do(Send(request := self._ready(sample, wait_s), Reply.LOSES_REQUEST))
            self._wait(wait_s)
            yield self._end(request, f"run again {span(wait_s)} after it ended unknown")

    def absent(self, sample: Request) -> Iterator[Scene]:
        wait_s = self._now.absent_after or 0
        self._script.do(Send(request := self._ready(sample, wait_s), Reply.LOSES_REQUEST))
        self._wait(wait_s)
        self._script.do(Verify(request.id))
        self._script.approve(request, self._new)
        when = f"run again when verify finds nothing, {span(wait_s)} after it ended unknown"
        yield self._end(request, when)

    def kept(self, sample: Request) -> Iterator[Scene]:
        wait_s = self._was.keep_payload or 0
        self._script.do(Send(request := self._ready(sample, wait_s), Reply.UNREACHABLE))
        self._wait(wait_s)
        when = f"left to reconcile {span(wait_s)} after the destination could not be reached"
        yield self._end(request, when, Reconcile(request.id))

    def more_tries(self, sample: Request) -> Iterator[Scene]:
        last = Send(request := self._ready(sample), retries=True, unreachable=self._was.tries)
        when = f"when the destination cannot be reached for {counted(self._was.tries, 'call')}"
        yield self._end(request, when, last)

    def twice(self, sample: Request) -> Iterator[Scene]:
        self._script.deliver(request := self._start(sample))
        yield self._end(request, "run a second time")


_PLAYS: dict[str, Callable[[Scenes, Request], Iterator[Scene]]] = {
    **dict.fromkeys(("mode", "operations"), Scenes.as_it_is),
    **dict.fromkeys(("targets", "deny_targets", "max_text", "schema"), Scenes.by_itself),
    **dict.fromkeys(("approval.over", "approval.field"), Scenes.by_itself),
    **dict.fromkeys(("approval.approvers", "approval.count"), Scenes.other_voters),
    **dict.fromkeys(("tries", "retry"), Scenes.more_tries),
    "approval.expires": Scenes.old_approval,
    "limits": Scenes.limit,
    "hours": Scenes.hours,
    "requires": Scenes.step_left_out,
    "stop_on_unknown": Scenes.beside_unknown,
    "idempotent_for": Scenes.resend,
    "absent_after": Scenes.absent,
    "keep_payload": Scenes.kept,
    "kind": Scenes.twice,
}


def can_show(change: Change) -> bool:
    """Whether the change is of a kind that decides if a request is sent."""
    return change.key in _PLAYS or f"{change.key}.{change.part}" in _PLAYS
