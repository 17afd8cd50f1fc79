"""An action as one transaction sees and changes it."""

from typing import NamedTuple

import attrs

from actlatch.model.states import State

_BEFORE_SUBMISSION = (State.RELEASED, State.REQUESTED, State.CLAIMED, State.RECHECKED)


class Entry(NamedTuple):
    """A history row."""

    at: float
    trigger: str
    source: State
    dest: State
    reason: str | None
    run_id: str | None
    by: str | None
    note: str | None


@attrs.define(eq=False, repr=False)
class StoredAction:
    """The columns of `actions`, in their order. `seq` is None until the first save.

    `token` is the run that last claimed it. That run may still be working while `lease_until` is
    set. `caller` names the decorated function that asked, if one did. `recipients` are digests,
    joined by spaces. `expires_at` is set while a payload is kept: while the action is held or
    approved, and while its call may yet prove that it sent nothing. `contradicted` says that a
    confirmation came when the state could not take it. `entries` counts the history's rows, which
    start from `pruned_in` if that is set.

    `route` is a digest of how the last submission was sent. `resends` counts the submissions that
    followed it under `idempotent_for`; they share its `submitted_at`. `first_sent_at` is the first
    submission that may have written a byte. `kept_until` is set while `keep_payload` has a payload.
    `retry_at` is when the destination asked to be tried again. `repeatable` is the operation's
    kind at the last run, for a process that finds the call dead and has another policy.
    """

    seq: int | None
    space: str
    id: str
    operation: str
    target: str
    fingerprint: bytes
    created_at: float
    state: State = State.REQUESTED
    updated_at: float = 0.0
    reason: str | None = None
    code: str | None = None
    mark: str | None = None
    token: str | None = None
    leased_at: float | None = None
    lease_until: float | None = None
    ledger_seq: int | None = None
    caller: str | None = None
    recipients: str = ""
    submissions: int = 0
    submitted_at: float | None = None
    expires_at: float | None = None
    contradicted: int = 0
    entries: int = 0
    result: str | None = None
    pruned_in: str | None = None
    route: str | None = None
    resends: int = 0
    first_sent_at: float | None = None
    call_ended_at: float | None = None
    kept_until: float | None = None
    retry_at: float | None = None
    repeatable: int = 0

    # The state and token as loaded, on which the next save is conditional, and its history rows.
    fence: tuple[str, str] = attrs.field(init=False, default=("", ""))
    unsaved: list[Entry] = attrs.field(init=False, factory=list)

    @property
    def approved(self) -> bool:
        """Whether it has an approval that it can still use."""
        return self.expires_at is not None and self.state in _BEFORE_SUBMISSION

    @property
    def is_waiting(self) -> bool:
        """Whether it is held or approved."""
        return self.approved or self.state is State.HELD

    @property
    def is_in_doubt(self) -> bool:
        """Whether it is unknown, or is being sent again because it was."""
        return self.state is State.UNKNOWN or (self.state is State.SUBMITTED and self.resends > 0)

    @property
    def last_call_end(self) -> float | None:
        """When the last call ended. If that was not recorded, it is when its last lease ends."""
        return self.call_ended_at if self.lease_until is None else self.lease_until

    def lease(self, now: float, length_s: float) -> None:
        self.leased_at, self.lease_until = now, now + length_s

    def end_lease(self) -> None:
        self.leased_at = self.lease_until = None

    def is_leased(self, now: float) -> bool:
        """Whether the lease is in force.

        One that starts in the future counts as over, so a clock set back keeps nobody waiting.
        """
        if self.leased_at is None or self.lease_until is None:
            return False
        return self.leased_at - 1.0 <= now < self.lease_until
