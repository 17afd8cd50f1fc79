"""States, reasons and moves in words that need no knowledge of the engine."""

import re
from collections.abc import Mapping
from decimal import Decimal

from actlatch.admin.obstacles import Obstacle
from actlatch.admin.overview import DENIALS
from actlatch.model.records import CONFLICT, MARK, NOTE, Action, Transition
from actlatch.model.states import Reason, State
from actlatch.model.text import duration
from actlatch.policy.operation import Limit
from actlatch.run.messages import AGENT

STATES: Mapping[str, str] = {
    State.UNKNOWN: "It may or may not have been sent.",
    State.HELD: "It is waiting for approval, and has not been sent.",
    State.CONFIRMED: "It was sent, and will not be sent again.",
    State.FAILED: "It will not be sent unless someone reopens it.",
    State.RELEASED: "It was not sent.",
    State.CLAIMED: "It is being prepared, and has not been sent.",
    State.RECHECKED: "It is about to be sent.",
    State.SUBMITTED: "It is being sent now.",
}

REASONS: Mapping[str, str] = {
    Reason.APPROVAL_REQUIRED: "It needs an approval.",
    Reason.APPROVED: "It was approved.",
    Reason.REJECTED: "It was rejected.",
    Reason.APPROVAL_EXPIRED: "The time for an approval ran out.",
    Reason.LEASE_EXPIRED: "The program stopped before it sent anything.",
    Reason.NOT_SENT: "The attempt failed before anything was sent.",
    Reason.REFUSED: "The destination refused it.",
    Reason.UNKNOWN_AFTER_TIMEOUT: "The destination did not answer in time.",
    Reason.UNKNOWN_AFTER_ERROR: "The attempt ended without a clear answer.",
    Reason.UNKNOWN_AFTER_CANCEL: "The attempt was cancelled while it was under way.",
    Reason.UNKNOWN_AFTER_CRASH: "The program stopped while it was sending.",
    Reason.CONFIRMED_LATE: "The destination's answer came late.",
    Reason.VERIFIED: "An automatic check found it at the destination.",
    Reason.VERIFIED_ABSENT: "An automatic check showed that it never arrived.",
    Reason.RESOLVED_SAFE: "A person declared that it was not sent.",
    Reason.RESOLVED_COMPLETE: "A person found that it arrived.",
    Reason.RESOLVED_FAILED: "A person gave it up.",
    Reason.REOPENED: "It was reopened.",
    **DENIALS,
    Reason.CANCELLED: "It was cancelled before anything was sent.",
}

MOVES: Mapping[str, str] = {
    "hold": "Held for approval",
    "approve": "Approved",
    "reject": "Rejected",
    "claim": "Taken up by a program",
    "recheck": "Checked again",
    "submit": "Handed to the destination",
    "resend": "Sent again under the same key",
    "confirm": "Confirmed",
    "doubt": "Outcome unknown",
    "abandon": "Left in doubt, since it is safe to repeat",
    "fail": "Refused by the destination",
    "absent": "Found not to have arrived",
    "release": "Released, so it may run again",
    "rerun": "Asked for again",
    "resolve": "Resolved",
    "reopen": "Reopened",
    "expire": "Expired",
    MARK: "Passed a step",
    NOTE: "Note",
    CONFLICT: "A late answer disagreed",
}


# What each guard found: if it passed, and if it failed.
CHECKS: Mapping[str, tuple[str, str]] = {
    "request_valid": ("The request was in order.", "The request was not in order."),
    "not_paused": ("Sending was not paused.", "Sending was paused."),
    "mode_permits": ("Sending was switched on.", "Sending was switched off."),
    "operation_allowed": (
        "This kind of action is allowed, and can be sent.",
        "This kind of action was not allowed, or nothing was set up to send it.",
    ),
    "payload_valid": ("Its details were accepted.", "Its details were not accepted."),
    "target_allowed": ("Every recipient is allowed.", "A recipient was not allowed."),
    "text_fits": ("No text was too long.", "A text was too long."),
    "target_settled": (
        "No doubt about another action for this recipient held it up.",
        "Another action for this recipient may or may not have been sent.",
    ),
    "steps_done": ("No earlier step was missing.", "An earlier step was not confirmed."),
    "within_limits": ("Every limit and budget had room.", "A limit or a budget had no room."),
    "hours_permit": ("The time was allowed.", "It was outside the allowed hours."),
    "own_guards": ("The program's own checks agreed.", "The program's own checks did not agree."),
    "connected": ("The destination could be reached.", "The destination could not be reached."),
    "identity_certain": ("It was clear who would get it.", "It was not clear who would get it."),
    "target_matches": ("The right recipient was open.", "Another recipient was open."),
    "no_draft": ("No unsent draft was in the way.", "Someone's unsent draft was in the way."),
    "approved": ("No approval was missing.", "It needed an approval."),
}

# How a vote that does not end its hold is written in the history.
_VOTE = re.compile(r"approved, (\d+ of \d+)(?:: (.*))?", re.DOTALL)
_NO_PAYLOAD = (
    "Nothing sends it by itself, since its contents are not kept. The program that asked has to "
    "make the request again, which is then checked like a new one."
)


def check(name: str, has_passed: bool) -> str:
    own = (f"The program's check {name} agreed.", f"The program's check {name} did not agree.")
    return CHECKS.get(name, own)[not has_passed]


def move(step: Transition) -> tuple[str, str | None]:
    """Its title and its note."""
    if step.trigger == NOTE and step.by and (vote := _VOTE.fullmatch(step.note or "")):
        return f"Approval {vote[1]}", vote[2]
    return MOVES.get(step.trigger, step.trigger.capitalize()), step.note


def amount(number: Decimal) -> str:
    """A whole number has no decimals, and any other has at least two, as money does."""
    whole, _, decimals = f"{number:,f}".partition(".")
    decimals = decimals.rstrip("0")
    return f"{whole}.{decimals:0<2}" if decimals else whole


def period(span: str) -> str:
    """A duration such as `1d` or `12h`, to follow "per"."""
    unit = {"d": "day", "h": "hour", "m": "minute", "s": "second"}[span[-1]]
    return unit if span[:-1] == "1" else f"{span[:-1]} {unit}s"


def limit(rule: Limit) -> str:
    per = period(duration(rule.per))
    what = "Limit" if rule.sum is None else f"Budget for {rule.sum}"
    return f"{what}: {amount(rule.ceiling)} per {per}{' for each target' if rule.each else ''}"


def status(action: Action) -> str:
    if action.state is State.RELEASED and action.expires_at:
        return "It is approved, and has not been sent yet."
    cause = "" if action.state is State.HELD else REASONS.get(action.reason or "", "")
    # A reopened one may have been given up as an unknown, so nobody knows that it was not sent.
    is_said = action.reason in (Reason.REOPENED, Reason.RESOLVED_SAFE)
    return cause if is_said else f"{cause} {STATES.get(action.state, '')}".strip()


def next_step(action: Action, caller: str | None) -> str:
    """What will send a released action. `caller` names the function or agent that asked."""
    if not (action.expires_at or action.kept_until):
        return _NO_PAYLOAD
    if caller == AGENT:
        return "It is tried when the agent makes the same call again."
    sender = (
        "that program sends what is waiting" if caller else "a server started with --send runs it"
    )
    checked = "" if action.expires_at else " Its contents are kept, and it is checked again first."
    return f"It is tried when the program that asked makes the request again, or {sender}.{checked}"


def obstacle(found: Obstacle) -> str:
    if found.denied_at:
        when = f"{found.denied_at:%Y-%m-%d %H:%M:%S} UTC"
        return f"A try at {when} was stopped. {found.detail} It cannot go while that lasts."
    if found.limit is None:
        return "Sending is paused. It cannot go until someone resumes."
    rule = f"“{limit(found.limit)}”"
    if found.until is None:
        return f"It is more than {rule} ever allows. It cannot go unless the policy changes."
    late = " It expires before then, so it will have to be asked for again." * found.is_too_late
    return f"{rule} has no room for it until {found.until:%Y-%m-%d %H:%M:%S} UTC.{late}"
