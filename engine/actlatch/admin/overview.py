"""An overview of the store, read in one transaction so that its numbers agree."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import attrs

from actlatch.admin import lapsed
from actlatch.admin.alerts.channels import failures
from actlatch.admin.timeline import Timeline, timeline
from actlatch.admin.waiting import count_kept
from actlatch.model.records import Action, LedgerRow, Pause
from actlatch.model.states import Reason, State
from actlatch.model.text import utc
from actlatch.run import views
from actlatch.run.setting import Setting
from actlatch.store import ledger, pauses, summaries
from actlatch.store.base import Transaction
from actlatch.store.pruning import pruned_actions

MOST_WAITING = 100
MOST_RUNS = 500
_MOST_OPERATIONS = 3

DENIALS: Mapping[str, str] = {
    Reason.INVALID_INPUT: "The request is malformed, or breaks the schema.",
    Reason.ID_CONFLICT: "The id already stands for another request.",
    Reason.REENTRANT_CALL: "The action was run from inside itself.",
    Reason.CAPABILITY_DISABLED: "A pause was in force.",
    Reason.READ_ONLY: "The mode was read-only.",
    Reason.OPERATION_NOT_ALLOWED: "The policy does not list the operation.",
    Reason.ADAPTER_MISSING: "No adapter could send it.",
    Reason.OTHER_DESTINATION: "It was held or approved for another destination.",
    Reason.TARGET_NOT_ALLOWED: "The policy does not allow a recipient.",
    Reason.TEXT_TOO_LONG: "A text is longer than the policy allows.",
    Reason.TARGET_IN_DOUBT: "Another action for the target was unknown.",
    Reason.REQUIREMENT_UNMET: "A step that it requires was not confirmed.",
    Reason.LIMIT_REACHED: "A count or a budget had no room.",
    Reason.OUTSIDE_HOURS: "It was outside the operation's hours.",
    Reason.GUARD_DENIED: "One of the program's own guards said no.",
    Reason.GUARD_ERROR: "A guard broke, or did not answer.",
    Reason.DISCONNECTED: "The destination was not connected.",
    Reason.IDENTITY_UNCERTAIN: "The adapter was unsure of its target.",
    Reason.TARGET_MISMATCH: "Another target was open.",
    Reason.DRAFT_PRESENT: "Someone's unsent draft was in the way.",
    Reason.CANCELLED: "The caller cancelled before the claim.",
    Reason.TOOL_NOT_ALLOWED: "The policy does not allow an agent this tool.",
    Reason.SCRIPT_NOT_ALLOWED: "An agent's tool call could have run unlisted code.",
    Reason.HELD_IN_REHEARSAL: "The browser guard held a request of a rehearsal.",
    Reason.HELD_IN_LIVE_RUN: "The browser guard held a request of a live run, such as a repeat.",
}
# A guard that fails after the claim leaves the run `released`, which counts as a denial. A cancel
# after the claim also leaves it `released`, but does not count.
LATE_DENIALS = [reason for reason in DENIALS if reason != Reason.CANCELLED]


class Denial(NamedTuple):
    """`operations` are those denied most often, and `others` counts the rest."""

    reason: str
    meaning: str
    runs: int
    latest: datetime
    operations: list[tuple[str, int]]
    others: int


@attrs.frozen(kw_only=True)
class Overview:
    """`waiting` is oldest first, and `recent` newest first."""

    now: datetime
    counts: Mapping[State, int]
    waiting: Mapping[State, list[Action]]
    pauses: tuple[Pause, ...]
    alert_failures: tuple[str, ...]
    conflicts: int
    approved: int
    kept: int
    pruned: int
    runs: int
    timeline: Timeline | None
    denials: list[Denial]
    recent: list[LedgerRow]


def gather(setting: Setting, tx: Transaction) -> Overview:
    space = setting.space
    runs, first, last = summaries.run_span(tx, space)
    after = summaries.before_newest_runs(tx, space, MOST_RUNS)
    rows = ledger.page(tx, space == "mock", after, MOST_RUNS)
    return Overview(
        now=utc(tx.now),
        counts=lapsed.counts(tx, space),
        waiting={
            state: [
                views.summary(setting, action)
                for action in lapsed.page(tx, space, 0, MOST_WAITING, state=state)
            ]
            for state in (State.UNKNOWN, State.HELD)
        },
        pauses=pauses.in_force(tx),
        alert_failures=failures(setting, tx),
        conflicts=summaries.conflicts(tx, space),
        approved=summaries.approved(tx, space),
        kept=count_kept(setting, tx),
        pruned=pruned_actions(tx, space),
        runs=runs,
        timeline=timeline(tx, space, first, last) if runs else None,
        denials=denials(tx, space),
        # `shown` holds values from the payload, which no template may reach.
        recent=[attrs.evolve(row, shown={}) for _, row in reversed(rows)],
    )


def denials(tx: Transaction, space: str, after: int = 0) -> list[Denial]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    latest: dict[str, float] = {}
    for reason, operation, count, at in sorted(summaries.denials(tx, space, LATE_DENIALS, after)):
        counts[reason][operation] = count
        latest[reason] = max(at, latest.get(reason, at))
    found = (
        Denial(
            reason=reason,
            meaning=DENIALS.get(reason, ""),
            runs=operations.total(),
            latest=utc(latest[reason]),
            operations=operations.most_common(_MOST_OPERATIONS),
            others=max(len(operations) - _MOST_OPERATIONS, 0),
        )
        for reason, operations in counts.items()
    )
    return sorted(found, key=lambda denial: -denial.runs)
