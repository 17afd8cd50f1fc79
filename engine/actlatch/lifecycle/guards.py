"""The guards: each turns facts that it is handed into a verdict.

A guard's objection is shown to the caller, so it never quotes a payload value. The one exception is
a value that the policy makes part of a required step's id.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from actlatch.lifecycle.table import GUARDS, TARGET_GUARDS
from actlatch.model.adapter import Observation
from actlatch.model.errors import RequestError
from actlatch.model.payload import readings, strings
from actlatch.model.records import Pause
from actlatch.model.request import Request, check_name
from actlatch.model.states import Mode, Reason, State, Verdict
from actlatch.model.text import describe_error, moment, printable, suggestion
from actlatch.policy.amounts import EXACT, amount
from actlatch.policy.hours import Hours
from actlatch.policy.operation import Limit, Operation
from actlatch.policy.schema.check import SchemaCheck

PASSED, FAILED, SKIPPED = Verdict.PASSED, Verdict.FAILED, Verdict.SKIPPED


class Objection(NamedTuple):
    """Why a guard said no. `code` is stored; `detail` only goes to the caller."""

    reason: Reason
    detail: str
    code: str | None = None
    retry_at: float | None = None


class Step(NamedTuple):
    """An action that a request requires."""

    operation: str
    id: str


class Checks:
    """The verdicts of one run. A guard that is judged again replaces its verdict."""

    __slots__ = ("_objections", "verdicts")

    def __init__(self) -> None:
        self.verdicts: dict[str, Verdict] = {}
        self._objections: dict[str, Objection] = {}

    def judge(self, guard: str, objection: Objection | None) -> None:
        if objection is None:
            self.verdicts[guard] = PASSED
            self._objections.pop(guard, None)
        else:
            self.verdicts[guard] = FAILED
            self._objections[guard] = objection

    def skip(self, *guards: str) -> None:
        for guard in guards:
            self.verdicts[guard] = SKIPPED

    @property
    def is_approved(self) -> bool:
        return self.verdicts.get("approved") is PASSED

    @property
    def objection(self) -> Objection | None:
        """The objection of the first guard that failed, in the order of `GUARDS`.

        A missing approval does not count, since it leads to a hold and not to a denial.
        """
        if not self._objections:
            return None
        failed = (name for name in GUARDS if name in self._objections and name != "approved")
        return self._objections.get(next(failed, ""))


def not_paused(pause: Pause | None) -> Objection | None:
    if pause is None:
        return None
    why = f" ({printable(pause.reason)})" if pause.reason else ""
    what = f"{printable(pause.by)} paused {pause.operation or 'everything'}"
    return Objection(Reason.CAPABILITY_DISABLED, f"{what} at {moment(pause.at)}{why}")


def mode_permits(mode: Mode) -> Objection | None:
    if mode is not Mode.READ_ONLY:
        return None
    return Objection(
        Reason.READ_ONLY, "the mode is read-only. Try dry-run or mock, or change the policy's mode"
    )


def operation_listed(name: str, listed: Mapping[str, Operation]) -> Objection | None:
    if name in listed:
        return None
    advice = f". {suggestion(name, listed)}" if listed else ""
    return Objection(Reason.OPERATION_NOT_ALLOWED, f"the policy has no operation {name}{advice}")


def fits_schema(payload: Mapping[str, Any], check: SchemaCheck) -> Objection | None:
    try:
        fault = check(payload)
    except Exception as error:
        return raised("the schema's check", error)
    return None if fault is None else Objection(Reason.INVALID_INPUT, fault)


def read_amounts(
    payload: Mapping[str, Any], operation: Operation
) -> dict[str, Decimal] | Objection:
    amounts = {}
    for field in operation.amount_fields:
        values = list(readings(payload, field))
        if len(values) != 1:
            fault = "has two fields that could be" if values else "lacks"
            return Objection(Reason.INVALID_INPUT, f"the payload {fault} the amount {field}")
        try:
            amounts[field] = amount(values[0])
        except ValueError as error:
            return Objection(Reason.INVALID_INPUT, f"the payload's {field} {error}")
    return amounts


def list_recipients(
    request: Request, targets: Callable[[Request], Iterable[str]]
) -> list[str] | Objection:
    """Everyone who would receive the request, according to the adapter's `targets`."""
    try:
        answer = targets(request)
        recipients = [answer] if isinstance(answer, str) else list(dict.fromkeys(answer))
        for recipient in recipients:
            check_name("recipient", recipient)
    except RequestError as error:
        return Objection(Reason.INVALID_INPUT, printable(str(error), 300))
    except Exception as error:
        return raised("the adapter's targets()", error)
    return recipients or Objection(Reason.INVALID_INPUT, "the request has no recipient")


def target_allowed(
    target: str, recipients: Sequence[str], operation: Operation
) -> Objection | None:
    if operation.denies(target):
        return Objection(Reason.TARGET_NOT_ALLOWED, f"the target {target} is in deny_targets")
    for n, recipient in enumerate(recipients, 1):
        if not operation.allows(recipient):
            # A recipient other than the target may come from the payload.
            named = recipient == target
            who = f"the target {target}" if named else f"recipient {n} of {len(recipients)}"
            why = (
                "is in deny_targets" if operation.denies(recipient) else "is not among the targets"
            )
            return Objection(Reason.TARGET_NOT_ALLOWED, f"{who} {why}")
    return None


def text_fits(payload: Mapping[str, Any], max_text: int) -> Objection | None:
    for field, value in payload.items():
        longest = max(map(len, strings(value)), default=0)
        if longest > max_text:
            return Objection(
                Reason.TEXT_TOO_LONG,
                f"{printable(field, 80)} has {longest} characters, and max_text is {max_text}",
            )
    return None


def target_settled(doubtful_id: str | None) -> Objection | None:
    if doubtful_id is None:
        return None
    return Objection(
        Reason.TARGET_IN_DOUBT, f"{doubtful_id} is unknown for the same target. Resolve it first"
    )


def list_steps(request: Request, operation: Operation) -> list[Step] | Objection:
    try:
        return [Step(each.operation, each.id_for(request)) for each in operation.requires]
    except RequestError as error:
        return Objection(Reason.INVALID_INPUT, str(error))


def step_done(step: Step, stored: tuple[str, State] | None) -> Objection | None:
    """`stored` is the operation and the state of the action that has the step's id, if one has."""
    if stored == (step.operation, State.CONFIRMED):
        return None
    if stored is None:
        fate = "has not been sent"
    elif stored[0] != step.operation:
        fate = f"is the id of another operation, {stored[0]}"
    else:
        fate = f"is {stored[1]}"
    detail = f"it requires a confirmed {step.operation}, and {printable(step.id, 200)} {fate}"
    return Objection(Reason.REQUIREMENT_UNMET, detail)


def hours_permit(hours: Hours | None, now: float) -> Objection | None:
    if hours is None or hours.is_open(now):
        return None
    detail = f"it is outside the hours, which are {hours}"
    return Objection(Reason.OUTSIDE_HOURS, detail, retry_at=hours.next_open(now))


def within_limit(
    limit: Limit, weight: Decimal, used: Decimal, window: Iterable[tuple[float, Decimal]]
) -> Objection | None:
    """An objection if adding `weight` to `used` would exceed the limit.

    `window` has the time and weight of each submission in `used`, oldest first.
    """
    if weight > limit.ceiling:
        return Objection(Reason.LIMIT_REACHED, f"this request alone is over the limit of {limit}")
    total = EXACT.add(used, weight)
    if total <= limit.ceiling:
        return None
    objection = Objection(Reason.LIMIT_REACHED, f"the limit of {limit} is reached")
    for at, earlier in window:
        total = EXACT.subtract(total, earlier)
        if total <= limit.ceiling:
            return objection._replace(retry_at=at + limit.per)
    return objection


def latest(objections: Iterable[Objection | None]) -> Objection | None:
    """Of several limits' objections, the one that lasts longest."""
    found = [objection for objection in objections if objection]
    return max(found, key=lambda objection: objection.retry_at or float("inf"), default=None)


def needs_approval(operation: Operation, amounts: Mapping[str, Decimal]) -> bool:
    approval = operation.approval
    if approval is None or approval.field is None or approval.over is None:
        return approval is not None
    return approval.field not in amounts or amounts[approval.field] > approval.over


def approved(needed: bool, granted: bool) -> Objection | None:
    if granted or not needed:
        return None
    return Objection(Reason.APPROVAL_REQUIRED, "it needs an approval")


def own_guard(name: str, answer: object) -> Objection | None:
    """Only True passes, so a guard that forgets to return denies."""
    if answer is True:
        return None
    if answer is False or isinstance(answer, str):
        why = f": {printable(answer, 300)}" if answer else ""
        return Objection(Reason.GUARD_DENIED, f"the guard {name} said no{why}", name)
    detail = f"the guard {name} returned {type(answer).__name__}, not True, False or a reason"
    return Objection(Reason.GUARD_ERROR, detail, name)


_GUARD_OF_REASON: dict[str, str] = {
    Reason.IDENTITY_UNCERTAIN: "identity_certain",
    Reason.TARGET_MISMATCH: "target_matches",
}


def judge_observation(checks: Checks, target: str, seen: object) -> None:
    """Judge the four target guards.

    `seen` is what `observe` returned, or an `Objection` if it raised or timed out.
    """
    if not isinstance(seen, Observation | Objection):
        kind = type(seen).__name__
        seen = Objection(Reason.GUARD_ERROR, f"observe returned {kind}, not an Observation")
    elif isinstance(seen, Observation) and not _is_plain(seen):
        seen = Objection(Reason.GUARD_ERROR, "connected and certain must be True or False")
    if isinstance(seen, Objection):
        checks.skip(*TARGET_GUARDS)
        checks.judge(_GUARD_OF_REASON.get(seen.reason, "connected"), seen)
        return
    unsure = not seen.certain or seen.target is None
    for guard, fails, reason, detail in (
        ("connected", not seen.connected, Reason.DISCONNECTED, "the destination is not connected"),
        (
            "identity_certain",
            unsure,
            Reason.IDENTITY_UNCERTAIN,
            "the adapter is unsure of its target",
        ),
        ("target_matches", seen.target != target, Reason.TARGET_MISMATCH, "another target is open"),
        ("no_draft", seen.draft, Reason.DRAFT_PRESENT, "an unsent draft is in the way"),
    ):
        checks.judge(guard, Objection(reason, detail) if fails else None)


def _is_plain(seen: Observation) -> bool:
    """Whether both flags are real booleans or numbers.

    A method that was not called, or the text "false", would otherwise count as true.
    """
    return isinstance(seen.connected, int) and isinstance(seen.certain, int)


def raised(who: str, error: BaseException) -> Objection:
    place = describe_error(error)
    return Objection(Reason.GUARD_ERROR, f"{who} raised {place}", place)


def hung(who: str, timeout: str) -> Objection:
    return Objection(Reason.GUARD_ERROR, f"{who} did not answer within {timeout}", "timeout")
