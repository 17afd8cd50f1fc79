"""What the store remembers, as callers see it. Times are in UTC."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs

from actlatch.model.outcome import Outcome
from actlatch.model.request import field_names
from actlatch.model.states import State

# History entries that change no state.
MARK, NOTE, CONFLICT = "mark", "note", "conflict"
REMARKS = frozenset({MARK, NOTE, CONFLICT})


@attrs.frozen(kw_only=True)
class Transition:
    """One move from `source` to `state`. It holds no payload and no result.

    In a history, the triggers `mark`, `note` and `conflict` are remarks, which move nothing.
    `by` names the operator, and `note` holds their words, a mark or an adapter's code.
    """

    id: str
    operation: str
    target: str
    mode: str
    at: datetime
    trigger: str
    source: State
    state: State
    reason: str | None = None
    run_id: str | None = None
    by: str | None = None
    note: str | None = None


@attrs.frozen(kw_only=True)
class Evidence:
    """News of delivery, such as a receipt or a bounce. It changes no state."""

    at: datetime
    kind: str
    note: str
    by: str


@attrs.frozen(kw_only=True)
class Action:
    """A stored action.

    `result`, `payload`, `history` and `evidence` are set only on an action from `show`, `verify` or
    `add_evidence`.

    `key` is what the destination was given, and `mark` the last boundary that the adapter passed.
    `expires_at` is set while the action is held or approved, and `kept_until` while `keep_payload`
    has its payload. `payload` is set in both cases. `result_kept` tells a missing result from None.
    """

    id: str
    operation: str
    target: str
    mode: str
    state: State
    reason: str | None
    code: str | None
    message: str = attrs.field(repr=False)
    key: str
    mark: str | None
    submissions: int
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None = None
    kept_until: datetime | None = None
    result_kept: bool = False
    result: Any = attrs.field(default=None, repr=False, hash=False)
    payload: Mapping[str, Any] | None = attrs.field(default=None, repr=field_names, hash=False)
    history: tuple[Transition, ...] = attrs.field(default=(), repr=False)
    evidence: tuple[Evidence, ...] = attrs.field(default=(), repr=False)


@attrs.frozen(kw_only=True)
class LedgerRow:
    """One run. `ended_at` is None while it runs, and for good if its process died.

    `side_effects` is `none`, `possible` or `confirmed`. `fields` maps the payload's field names to
    their sizes in characters, and `shown` holds the values that the policy's `show` lists.
    `by` is who asked. It is None for a run from a stored payload, which nobody asked for anew.
    """

    run_id: str
    started_at: datetime
    ended_at: datetime | None
    id: str
    operation: str
    adapter: str | None
    target: str
    mode: str
    policy_digest: str
    guards: Mapping[str, str] = attrs.field(hash=False)
    state: State
    reason: str | None
    code: str | None
    replayed: bool
    invocations: int
    side_effects: str
    fields: Mapping[str, int] = attrs.field(hash=False)
    shown: Mapping[str, Any] = attrs.field(repr=field_names, hash=False)
    by: str | None = None


@attrs.frozen(kw_only=True)
class Pause:
    """A pause in force. Without an `operation` it stops everything."""

    operation: str | None
    reason: str | None
    by: str
    at: datetime


@attrs.frozen(kw_only=True)
class Status:
    """A summary of the store. `counts` has the number of actions in each state that has any.

    `approved` counts the actions that are approved and not sent. `kept` counts the others that
    `reconcile` could send, from a payload that `keep_payload` kept. `alert_failures` has a
    sentence for each of the policy's alert URLs whose last try failed.
    """

    mode: str
    store: str
    pauses: tuple[Pause, ...]
    counts: Mapping[State, int] = attrs.field(hash=False)
    approved: int
    kept: int = 0
    alert_failures: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Finding:
    """What an audit found: a `conflict`, a `bad_history`, or `damage` to the store itself."""

    id: str | None
    kind: str
    message: str


@attrs.frozen(kw_only=True)
class Pruned:
    """How many actions lost their history and result, and how many ledger rows went."""

    actions: int
    ledger_rows: int


@attrs.frozen(kw_only=True)
class Reconciled:
    """What one pass of `reconcile` did.

    `recovered` had a lease, a hold, an approval or a kept payload that ran out. `verified` were
    confirmed or released by asking. `sent` has an outcome for each action that it ran.
    """

    recovered: tuple[Action, ...]
    verified: tuple[Action, ...]
    sent: tuple[Outcome[Any], ...]
