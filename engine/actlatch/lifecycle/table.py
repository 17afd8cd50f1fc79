"""The lifecycle, as data. The machine, the diagrams and the audit are all built from this table.

A request is claimed, checked once more against a fresh look at the destination, recorded as
submitted, and only then handed to the adapter. At most once rests on three properties of the rows:

- `submitted` is entered from `rechecked`, and the only way back there is through `released`, which
  means known not sent. The one other way in is `resend`, for a destination that drops repeats.
- After `submitted`, only proof or an operator's word leads to `released`. Time alone never does:
  an expired lease there leads to `unknown`.
- Nothing leaves `confirmed`.

The table says which move is legal. When two processes want one, the database picks the winner.
"""

from typing import Literal

import attrs

from actlatch.model.states import Mode, State

# The guards, in the order in which a denial picks its reason.
GUARDS = {
    "request_valid": "the request is well formed, and its id stands for nothing else",
    "not_paused": "neither this operation nor everything is paused",
    "mode_permits": "the mode is not read-only",
    "operation_allowed": "the policy lists the operation, and it has an adapter",
    "payload_valid": "the schema, the amounts and the adapter accept the request",
    "target_allowed": "every recipient matches targets, and none deny_targets",
    "text_fits": "no string is longer than max_text",
    "target_settled": "with stop_on_unknown, no other action for the target is unknown",
    "steps_done": "each step that the operation requires is confirmed",
    "within_limits": "every limit and budget has room",
    "hours_permit": "the store's clock is inside the operation's hours",
    "own_guards": "each of the program's own guards agrees",
    "connected": "the adapter sees its destination",
    "identity_certain": "the adapter is sure which target it sees",
    "target_matches": "the target that it sees is the one requested",
    "no_draft": "nobody's unsent input is in the way",
    "approved": "no approval is needed, or one is in force",
}
TARGET_GUARDS = ("connected", "identity_certain", "target_matches", "no_draft")
STORE_GUARDS = (
    "not_paused",
    "target_settled",
    "steps_done",
    "within_limits",
    "hours_permit",
    "approved",
)
ALL_BUT_APPROVAL = tuple(name for name in GUARDS if name != "approved")
# A resend is the same action again, so it needs no new share of a limit and no new approval.
RESEND_GUARDS = tuple(
    name for name in GUARDS if name not in ("target_settled", "within_limits", "approved")
)

# The guards of the moves after a claim or a hold. They judge the stored action and who moves it.
HAS_TOKEN, LEASE_OVER, OVERRULED = "has_token", "lease_over", "overruled"
ARRIVED, REFUSED, NOT_SENT = "arrived", "refused", "not_sent"
HOLD_OVER, HAS_PAYLOAD, QUIET = "hold_over", "has_payload", "quiet"
ONLY_CALL, SAME_ROUTE, IN_WINDOW, ABSENT = "only_call", "same_route", "in_window", "not_there"
QUORUM, REPEATABLE = "quorum", "repeatable"
ACTION_GUARDS = {
    HAS_TOKEN: "the run that asks for the move made the action's latest claim",
    LEASE_OVER: "the lease has run out, so its worker is taken for dead",
    OVERRULED: "an operator rejects it, or an earlier call is confirmed late",
    ARRIVED: "the adapter returned, or verify, an export or an operator found the effect",
    REFUSED: "the adapter raised Refused",
    NOT_SENT: "the adapter raised NotSent, or was never entered",
    HOLD_OVER: "the time for an approval has run out",
    QUORUM: "count people have approved; with approvers, each is one and did not ask",
    HAS_PAYLOAD: "the action has an unused approval, or a kept payload",
    QUIET: "no call for the action can still be running",
    ONLY_CALL: "no earlier submission is in doubt",
    SAME_ROUTE: "it went by the same options and login, and carried its key",
    IN_WINDOW: "a whole timeout fits into what is left of idempotent_for",
    REPEATABLE: "the policy says that the call is safe to do twice",
    ABSENT: "verify did not find it, when asked at least absent_after after the call",
}

SENDING = (Mode.MOCK, Mode.LIVE)


@attrs.frozen
class Row:
    """A legal move. Each of `guards` must pass, and one of `any_of`. Each of `unless` must fail.

    `modes` are those in which the move exists, `word` is what an operator must have said, and
    `by` is who sets the move off. With `opt_in`, only an operation with that key has the move.
    """

    trigger: str
    sources: tuple[State, ...]
    dest: State
    when: str
    guards: tuple[str, ...] = ()
    any_of: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    modes: tuple[Mode, ...] = tuple(Mode)
    word: str | None = None
    by: Literal["engine", "caller", "operator"] = "engine"
    opt_in: str | None = None


S = State

# fmt: off
TABLE = (
    Row("deny", (S.REQUESTED,), S.DENIED,
        "a guard says no, or the caller cancels"),
    Row("preview", (S.REQUESTED,), S.PREVIEWED,
        "dry run, and every guard passes; it needs no approval",
        guards=ALL_BUT_APPROVAL, modes=(Mode.DRY_RUN,)),
    Row("hold", (S.REQUESTED,), S.HELD,
        "only an approval is missing",
        guards=ALL_BUT_APPROVAL, unless=("approved",), modes=SENDING),
    Row("claim", (S.REQUESTED,), S.CLAIMED,
        "every guard passes",
        guards=tuple(GUARDS), modes=SENDING),
    Row("approve", (S.HELD,), S.RELEASED,
        "an operator approves one submission of this payload",
        guards=(QUORUM,), by="operator"),
    Row("reject", (S.HELD,), S.FAILED,
        "an operator rejects",
        by="operator"),
    Row("reject", (S.RELEASED,), S.FAILED,
        "an operator takes back an approval or a kept payload, before the submission",
        guards=(HAS_PAYLOAD,), by="operator"),
    Row("expire", (S.HELD,), S.RELEASED,
        "nobody decided in time",
        guards=(HOLD_OVER,)),
    Row("recheck", (S.CLAIMED,), S.RECHECKED,
        "a fresh observation passes the target guards",
        guards=(HAS_TOKEN, *TARGET_GUARDS), modes=SENDING),
    Row("submit", (S.RECHECKED,), S.SUBMITTED,
        "the store's guards pass, inside the transaction that records it",
        guards=(HAS_TOKEN, *STORE_GUARDS), modes=SENDING),
    Row("release", (S.CLAIMED, S.RECHECKED), S.RELEASED,
        "a guard says no, the caller cancels, the lease expires, or an operator rejects",
        any_of=(HAS_TOKEN, LEASE_OVER, OVERRULED)),
    Row("confirm", (S.SUBMITTED, S.UNKNOWN), S.CONFIRMED,
        "the adapter returns, also late; or verify finds the effect",
        guards=(ARRIVED,)),
    Row("fail", (S.SUBMITTED, S.UNKNOWN), S.FAILED,
        "the adapter raises Refused",
        guards=(HAS_TOKEN, REFUSED, ONLY_CALL)),
    Row("release", (S.SUBMITTED, S.UNKNOWN), S.RELEASED,
        "the adapter raises NotSent, or was never entered",
        guards=(HAS_TOKEN, NOT_SENT, ONLY_CALL)),
    Row("doubt", (S.SUBMITTED,), S.UNKNOWN,
        "any other exception, the deadline, a cancel, or the lease expires",
        any_of=(HAS_TOKEN, LEASE_OVER)),
    Row("abandon", (S.SUBMITTED,), S.FAILED,
        "in place of doubt, since nobody needs to know whether a repeatable call arrived",
        guards=(REPEATABLE,), any_of=(HAS_TOKEN, LEASE_OVER), opt_in="repeatable"),
    Row("resend", (S.UNKNOWN,), S.SUBMITTED,
        "the destination drops a repeat of the key, so the same request goes again",
        guards=(*RESEND_GUARDS, QUIET, SAME_ROUTE, IN_WINDOW), modes=SENDING,
        opt_in="idempotent_for"),
    Row("absent", (S.UNKNOWN,), S.RELEASED,
        "the destination does not have it, long enough after the call",
        guards=(QUIET, SAME_ROUTE, ABSENT), opt_in="absent_after"),
    Row("resolve", (S.UNKNOWN,), S.CONFIRMED,
        "an operator says complete",
        word="complete", by="operator"),
    Row("resolve", (S.UNKNOWN,), S.FAILED,
        "an operator says failed",
        word="failed", by="operator"),
    Row("resolve", (S.UNKNOWN,), S.RELEASED,
        "an operator says safe, and no call is still running",
        guards=(QUIET,), word="safe", by="operator"),
    Row("reopen", (S.FAILED,), S.RELEASED,
        "an operator allows another try, and no call is still running",
        guards=(QUIET,), by="operator"),
    Row("confirm", (S.RELEASED,), S.CONFIRMED,
        "a late confirmation, an export or an operator says that it arrived after all",
        guards=(ARRIVED,)),
    Row("rerun", (S.RELEASED,), S.REQUESTED,
        "the same request runs again: by its caller, by tries, or by reconcile",
        by="caller"),
)
# fmt: on

EDGES = frozenset((source, row.trigger, row.dest) for row in TABLE for source in row.sources)


def sources(trigger: str) -> tuple[State, ...]:
    """The states from which `trigger` can move an action."""
    found = (source for row in TABLE if row.trigger == trigger for source in row.sources)
    return tuple(dict.fromkeys(found))
