"""States, reasons and moves in words that need no knowledge of the engine."""

from collections.abc import Mapping

from actlatch.admin.overview import DENIALS
from actlatch.model.records import CONFLICT, MARK, NOTE, Action
from actlatch.model.states import Reason, State
from actlatch.model.text import duration
from actlatch.policy.operation import Limit

STATES: Mapping[str, str] = {
    State.UNKNOWN: "It may or may not have been sent.",
    State.HELD: "It is waiting for approval, and has not been sent.",
    State.CONFIRMED: "It was sent, and will not be sent again.",
    State.FAILED: "It will not be sent unless someone reopens it.",
    State.RELEASED: "It was not sent, and may run again.",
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


def period(span: str) -> str:
    """A duration such as `1d` or `12h`, to follow "per"."""
    unit = {"d": "day", "h": "hour", "m": "minute", "s": "second"}[span[-1]]
    return unit if span[:-1] == "1" else f"{span[:-1]} {unit}s"


def limit(rule: Limit) -> str:
    per = period(duration(rule.per))
    what = "Limit" if rule.sum is None else f"Budget for {rule.sum}"
    return f"{what}: {rule.ceiling:,f} per {per}{' for each target' if rule.each else ''}"


def status(action: Action) -> str:
    if action.state is State.RELEASED and action.expires_at:
        return "It is approved, and has not been sent yet."
    if action.reason == Reason.REOPENED:
        # It may have been given up as an unknown, so nobody knows that it was not sent.
        return "It was reopened, and may run again."
    cause = "" if action.state is State.HELD else REASONS.get(action.reason or "", "")
    return f"{cause} {STATES.get(action.state, '')}".strip()
