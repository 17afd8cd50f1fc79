"""The stable strings. They are stored and printed, so a value never changes."""

from enum import StrEnum


class State(StrEnum):
    """Where a request stands. `released` means known not sent; `unknown` means maybe sent."""

    REQUESTED = "requested"
    DENIED = "denied"
    PREVIEWED = "previewed"
    HELD = "held"
    CLAIMED = "claimed"
    RECHECKED = "rechecked"
    SUBMITTED = "submitted"
    CONFIRMED = "confirmed"
    FAILED = "failed"
    UNKNOWN = "unknown"
    RELEASED = "released"


STATES = {state.value: state for state in State}
IN_FLIGHT = frozenset({State.CLAIMED, State.RECHECKED, State.SUBMITTED})


class Mode(StrEnum):
    """How far an action may go, weakest first."""

    READ_ONLY = "read-only"
    DRY_RUN = "dry-run"
    MOCK = "mock"
    LIVE = "live"


class Verdict(StrEnum):
    """What one guard said. `skipped` means that it had nothing to judge."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


class Reason(StrEnum):
    """Why a request is in its state. docs/reference/reasons.md explains each one."""

    INVALID_INPUT = "invalid_input"
    ID_CONFLICT = "id_conflict"
    REENTRANT_CALL = "reentrant_call"
    CAPABILITY_DISABLED = "capability_disabled"
    READ_ONLY = "read_only"
    OPERATION_NOT_ALLOWED = "operation_not_allowed"
    ADAPTER_MISSING = "adapter_missing"
    TARGET_NOT_ALLOWED = "target_not_allowed"
    TEXT_TOO_LONG = "text_too_long"
    TARGET_IN_DOUBT = "target_in_doubt"
    REQUIREMENT_UNMET = "requirement_unmet"
    LIMIT_REACHED = "limit_reached"
    OUTSIDE_HOURS = "outside_hours"
    GUARD_DENIED = "guard_denied"
    GUARD_ERROR = "guard_error"
    DISCONNECTED = "disconnected"
    IDENTITY_UNCERTAIN = "identity_uncertain"
    TARGET_MISMATCH = "target_mismatch"
    DRAFT_PRESENT = "draft_present"
    APPROVAL_REQUIRED = "approval_required"
    APPROVED = "approved"
    OTHER_DESTINATION = "other_destination"
    REJECTED = "rejected"
    APPROVAL_EXPIRED = "approval_expired"
    CANCELLED = "cancelled"
    LEASE_EXPIRED = "lease_expired"
    NOT_SENT = "not_sent"
    REFUSED = "refused"
    SOURCE_UNAVAILABLE = "source_unavailable"
    UNKNOWN_AFTER_TIMEOUT = "unknown_after_timeout"
    UNKNOWN_AFTER_ERROR = "unknown_after_error"
    UNKNOWN_AFTER_CANCEL = "unknown_after_cancel"
    UNKNOWN_AFTER_CRASH = "unknown_after_crash"
    CONFIRMED_LATE = "confirmed_late"
    VERIFIED = "verified"
    VERIFIED_ABSENT = "verified_absent"
    RESOLVED_SAFE = "resolved_safe"
    RESOLVED_COMPLETE = "resolved_complete"
    RESOLVED_FAILED = "resolved_failed"
    REOPENED = "reopened"
    CONFLICT = "conflict"
    TOOL_ALLOWED = "tool_allowed"
    TOOL_NOT_ALLOWED = "tool_not_allowed"
    SCRIPT_NOT_ALLOWED = "script_not_allowed"
    HELD_IN_REHEARSAL = "held_in_rehearsal"
    HELD_IN_LIVE_RUN = "held_in_live_run"


# Why a call's effect is in doubt. An action is then unknown, and a repeatable call is failed.
DOUBTS = frozenset(reason for reason in Reason if reason.startswith("unknown_after_"))
