"""What must hold in every scenario, checked at each move and each call.

What a request deserves is worked out here from the policy and from the scenario so far. No guard of
the engine is asked, since a broken one would then agree with itself.
"""

import copy
from collections import Counter
from collections.abc import Collection, Mapping
from decimal import Decimal, localcontext
from typing import NamedTuple

import attrs

from actlatch.explore.local_time import is_open
from actlatch.explore.reach import Move
from actlatch.explore.samples.sampler import Refusal, Sampler, weight
from actlatch.explore.scenario import Send
from actlatch.model.request import Request
from actlatch.model.states import Reason, State
from actlatch.policy.amounts import EXACT
from actlatch.policy.operation import Limit
from actlatch.run.call import Answer

_NOT_SENT = (None, State.HELD, State.CLAIMED, State.RELEASED)
_RESEND_IGNORES = {Reason.TARGET_IN_DOUBT, Reason.LIMIT_REACHED}


class Charge(NamedTuple):
    """What the limits should count of one submission. `weights` goes by each limit's `sum`."""

    operation: str
    at: float
    recipients: frozenset[str]
    weights: dict[str | None, Decimal]


@attrs.define
class _Record:
    """What has happened to one id. `charge` is that of the latest of its `submissions`."""

    request: Request
    state: State = State.REQUESTED
    held_at: float = 0.0
    voters: frozenset[str] = frozenset()
    approved_until: float = 0.0
    submissions: int = 0
    charge: Charge | None = None
    may_call: bool = False
    # An operator gave it up while its call ran, so it may be failed and yet have its effect.
    given_up: bool = False
    abandoned: bool = False


class Promises:
    """`broken` has a clause for each thing that the engine should not have done."""

    def __init__(self, samplers: Mapping[str, Sampler], guards: Collection[str]) -> None:
        self._samplers, self._guards = samplers, guards
        self._records: dict[str, _Record] = {}
        # The submissions that count, by id and number.
        self._charges: dict[tuple[str, int], Charge] = {}
        self._send: Send | None = None
        # What the program's own guards have answered in this run. None if one did not.
        self.guard_answers: dict[str, Answer | None] = {}
        self.paused = False
        self.broken: list[str] = []

    def copy(self) -> "Promises":
        twin = copy.copy(self)
        twin._records = {id: copy.copy(each) for id, each in self._records.items()}  # noqa: SLF001
        twin._charges, twin.broken = {**self._charges}, [*self.broken]  # noqa: SLF001
        return twin

    def begin(self, send: Send) -> None:
        self._send, self.guard_answers = send, {}

    def state_of(self, id: str, operation: str) -> State | None:
        record = self._records.get(id)
        return record.state if record and record.request.operation == operation else None

    def objections(self, request: Request, now: float) -> set[Reason]:
        """Every reason that the policy has to deny the request now."""
        sampler = self._samplers.get(request.operation)
        found = {Reason.CAPABILITY_DISABLED} if self.paused else set()
        if (record := self._records.get(request.id)) and record.request != request:
            found.add(Reason.ID_CONFLICT)
        if sampler is None:
            return found | {Reason.OPERATION_NOT_ALLOWED}
        operation, recipients = sampler.operation, sampler.recipients(request)
        found |= {refusal.reason for refusal in sampler.refusals(request)}
        if isinstance(recipients, Refusal):
            return found
        if operation.stop_on_unknown and any(
            each.state is State.UNKNOWN
            and each.charge
            and not each.charge.recipients.isdisjoint(recipients)
            for each in self._records.values()
        ):
            found.add(Reason.TARGET_IN_DOUBT)
        for step in operation.requires:
            if self.state_of(step.id_for(request), step.operation) is not State.CONFIRMED:
                found.add(Reason.REQUIREMENT_UNMET)
        if any(
            self.room(limit, request, now) < weight(request, limit) for limit in operation.limits
        ):
            found.add(Reason.LIMIT_REACHED)
        if not is_open(operation.hours, now):
            found.add(Reason.OUTSIDE_HOURS)
        return found

    def counted(self, limit: Limit, request: Request, now: float) -> list[Charge]:
        """What is in the limit's window, oldest first, for the request's busiest recipient."""
        name, since = request.operation, now - limit.per
        charges = [c for c in self._charges.values() if c.at > since and c.operation == name]
        recipients = self._samplers[request.operation].recipients(request)
        if limit.each is None or isinstance(recipients, Refusal):
            return charges
        by_recipient = ([c for c in charges if each in c.recipients] for each in recipients)
        return max(by_recipient, key=lambda theirs: _total(theirs, limit))

    def room(self, limit: Limit, request: Request, now: float) -> Decimal:
        return EXACT.subtract(limit.ceiling, _total(self.counted(limit, request, now), limit))

    def guards_object(self) -> bool:
        answers = self.guard_answers.values()
        return any(answer is None or answer.value is not True for answer in answers)

    def note_vote(self, id: str, by: str) -> None:
        record = self._records.get(id)
        approval = record and self._samplers[record.request.operation].operation.approval
        if record and approval and (by in approval.approvers or not approval.approvers):
            record.voters |= {by}

    def note_given_up(self, id: str) -> None:
        self._records[id].given_up = True

    def is_abandoned(self, id: str) -> bool:
        return self._records[id].abandoned

    def note_more(self, id: str, times: int) -> None:
        if charge := (record := self._records[id]).charge:
            weights = {field: EXACT.multiply(n, times) for field, n in charge.weights.items()}
            self._charges[id, -record.submissions] = charge._replace(weights=weights)

    def check_move(self, id: str, move: Move, reason: str | None, now: float) -> None:
        source, trigger, state = move
        if source is State.REQUESTED and self._send is not None:
            self._check_decision(self._send, trigger, reason, now)
            if trigger in ("deny", "preview"):
                return
            self._records.setdefault(id, _Record(self._send.request))
        record = self._records[id]
        operation = self._samplers[record.request.operation].operation
        approval = operation.approval
        if trigger == "abandon":
            self._claim(operation.repeatable, "an action in doubt was abandoned")
            record.given_up = record.abandoned = True
        elif state is State.UNKNOWN:
            self._claim(not operation.repeatable, "a repeatable call was left unknown")
        elif state is State.SUBMITTED:
            self._check_submission(record, trigger == "resend", now)
        elif trigger == "hold":
            record.held_at, record.voters = now, frozenset()
        elif trigger in ("approve", "expire") and approval:
            is_over = now >= record.held_at + approval.expires
            self._claim(is_over == (trigger == "expire"), "a hold did not last as long as expires")
            if trigger == "approve":
                self._claim(len(record.voters) >= approval.count, "too few people approved it")
                record.approved_until = now + approval.expires
        if state in (State.CONFIRMED, State.FAILED, State.HELD) or (
            source is State.UNKNOWN and trigger != "release"
        ):
            record.approved_until = 0.0
        if record.charge and state is State.RELEASED and source in (State.SUBMITTED, State.UNKNOWN):
            self._charges.pop((id, record.submissions), None)
        elif record.charge and (source, state) == (State.RELEASED, State.CONFIRMED):
            self._charges[id, record.submissions] = record.charge
        record.state = state

    def check_call(self, id: str, another_runs: bool) -> None:
        """The adapter is being entered."""
        record = self._records.get(id)
        is_recorded = record is not None and record.may_call and record.state is State.SUBMITTED
        self._claim(is_recorded, "the adapter was called with no submission stored for that call")
        self._claim(not another_runs, "the adapter was called while an earlier call still ran")
        if record:
            record.may_call = False

    def check_late_confirmation(self, is_recorded: bool) -> None:
        self._claim(is_recorded, "a late confirmation was lost")

    def check_read(self, send: Send, reason: str | None, calls: int, now: float) -> None:
        self._check_decision(send, "claim" if calls else "deny", reason, now)
        most = 1 + self._samplers[send.request.operation].operation.retry
        self._claim(calls <= most, f"the source was read {calls} times")

    def check_effects(self, id: str, state: State | None, effects: Counter[str]) -> None:
        """The stored or reported `state` against the count at the destination."""
        count, record = effects[id], self._records.get(id)
        self._claim(count <= 1, f"it took effect {count} times")
        if state is State.CONFIRMED:
            self._claim(count > 0, "it is confirmed, and never took effect")
        elif state in _NOT_SENT or (state is State.FAILED and not (record and record.given_up)):
            self._claim(count == 0, f"it is {state or 'not stored'}, and yet took effect")

    def _check_decision(self, send: Send, trigger: str, reason: str | None, now: float) -> None:
        objections = self.objections(send.request, now)
        if not objections:
            self._claim(
                {*self.guard_answers} == {*self._guards} or trigger == "deny",
                "a guard of the program was not asked",
            )
        if self.guards_object():
            objections |= {Reason.GUARD_DENIED, Reason.GUARD_ERROR}
        if send.sees and not send.after_claim:
            objections.add(send.sees)
        if objections:
            due = f"denied as {' or '.join(sorted(objections))}"
            holds = trigger == "deny" and reason in objections
        else:
            lacks = self._lacks_approval(send.request, now)
            expected = "preview" if send.dry_run else "hold" if lacks else "claim"
            due, holds = _DONE[expected], trigger == expected
        done = _DONE.get(trigger) or f"denied as {reason}"
        self._claim(holds, f"it was {done}, and the policy says that it must be {due}")

    def _check_submission(self, record: _Record, is_resend: bool, now: float) -> None:
        request, send = record.request, self._send
        sampler = self._samplers[request.operation]
        objections = self.objections(request, now) | ({send.sees} if send and send.sees else set())
        if is_resend:
            objections -= _RESEND_IGNORES
            may = sampler.operation.idempotent_for is not None and sampler.carries_key
            self._claim(may, "an unknown was sent again, though nothing drops a repeat")
        else:
            self._claim(not self._lacks_approval(request, now), "it was sent with no approval")
            recipients = sampler.recipients(request)
            record.submissions += 1
            if not isinstance(recipients, Refusal):
                weights = {limit.sum: weight(request, limit) for limit in sampler.operation.limits}
                record.charge = Charge(request.operation, now, frozenset(recipients), weights)
                self._charges[request.id, record.submissions] = record.charge
        self._claim(not objections, f"it was sent in spite of {' and '.join(sorted(objections))}")
        record.may_call = True

    def _lacks_approval(self, request: Request, now: float) -> bool:
        sampler, record = self._samplers[request.operation], self._records.get(request.id)
        needs = sampler.is_valid(request) and sampler.needs_approval(request)
        return needs and not (record and now < record.approved_until)

    def _claim(self, holds: bool, otherwise: str) -> None:
        if not holds and otherwise not in self.broken:
            self.broken.append(otherwise)


_DONE = {"claim": "let through", "hold": "held", "preview": "previewed"}


def _total(charges: list[Charge], limit: Limit) -> Decimal:
    with localcontext(EXACT):
        return sum((charge.weights[limit.sum] for charge in charges), Decimal(0))
