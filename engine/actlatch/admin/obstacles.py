"""Why a released action whose payload is stored does not go, and until when.

A denial changes no action, so the action's own row cannot say. Pauses and limits are judged as they
stand now. Any other guard needs the program that runs it, so its last denial has to do.
"""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from actlatch.admin.overview import DENIALS, LATE_DENIALS
from actlatch.lifecycle import guards
from actlatch.lifecycle.guards import Objection
from actlatch.model.records import LedgerRow
from actlatch.model.states import Reason, State
from actlatch.model.text import moment, utc
from actlatch.policy.operation import Limit
from actlatch.run.setting import Setting
from actlatch.store import actions, kept, pauses, usage
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction

# A window's total, or None if it would take too long to add up.
Total = Callable[[usage.Window], Decimal | None]


class Obstacle(NamedTuple):
    """`denied_at` is set if only a past denial is known, and not whether its cause lasts.

    `until` is when `limit` has room for the action. `is_too_late` says that its approval or its
    kept payload runs out before that.
    """

    reason: str
    detail: str
    limit: Limit | None = None
    until: datetime | None = None
    is_too_late: bool = False
    denied_at: datetime | None = None

    def __str__(self) -> str:
        if self.denied_at:
            return (
                f"A run at {moment(self.denied_at)} was denied ({self.reason}). {self.detail} "
                "It cannot go while that lasts"
            )
        if self.until:
            late = ". Its stored payload runs out before then" * self.is_too_late
            return f"It cannot go before {moment(self.until)}, since {self.detail}{late}"
        end = "the policy changes" if self.limit else "someone resumes"
        return f"It cannot go until {end}, since {self.detail}"


def find_obstacle(
    setting: Setting, action: StoredAction, run: LedgerRow | None, total: Total, tx: Transaction
) -> Obstacle | None:
    """`run` is the action's last, which may be a denial."""
    ends = [end for end in (action.expires_at, action.kept_until) if end is not None]
    if action.state is not State.RELEASED or not ends:
        return None
    judged = dict(_judge_limits(setting, action, total, tx))
    if pause := guards.not_paused(pauses.stopping(tx, action.operation)):
        return Obstacle(pause.reason, pause.detail)
    if full := guards.latest(judged.values()):
        limit = next(limit for (limit, _), objection in judged.items() if objection is full)
        until = utc(full.retry_at + 0.999) if full.retry_at else None
        return Obstacle(full.reason, full.detail, limit, until, (full.retry_at or 0) >= max(ends))
    if run is None or run.reason is None or run.reason not in LATE_DENIALS:
        return None
    has_room = run.reason == Reason.LIMIT_REACHED and not _is_too_busy(setting, action, total)
    if has_room or run.reason == Reason.CAPABILITY_DISABLED:
        return None
    return Obstacle(run.reason, DENIALS[run.reason], denied_at=run.started_at)


def windows(
    setting: Setting, operation: str, limit: Limit, action: StoredAction | None
) -> list[usage.Window]:
    """Those in which a limit counts the action."""
    recipients = action.recipients.split() if action else []
    scopes = recipients if limit.each else [usage.WHOLE_OPERATION]
    return [usage.Window(setting.space, operation, s, limit.per, limit.sum or "") for s in scopes]


def _each_window(setting: Setting, action: StoredAction) -> Iterator[tuple[Limit, usage.Window]]:
    operation = setting.policy.operations.get(action.operation)
    for limit in operation.limits if operation else ():
        for window in windows(setting, action.operation, limit, action):
            yield limit, window


def _is_too_busy(setting: Setting, action: StoredAction, total: Total) -> bool:
    return any(total(window) is None for _, window in _each_window(setting, action))


def _judge_limits(
    setting: Setting, action: StoredAction, total: Total, tx: Transaction
) -> Iterator[tuple[tuple[Limit, usage.Window], Objection | None]]:
    amounts = _amounts(setting, action, tx)
    for limit, window in _each_window(setting, action):
        weight, used = amounts.get(limit.sum) if limit.sum else Decimal(1), total(window)
        if weight is not None and used is not None:
            earlier = usage.oldest_first(tx, window)
            yield (limit, window), guards.within_limit(limit, weight, used, earlier)


def _amounts(setting: Setting, action: StoredAction, tx: Transaction) -> dict[str, Decimal]:
    operation = setting.policy.operations.get(action.operation)
    if operation is None or not operation.amount_fields:
        return {}
    payload = actions.held_payload(tx, action)[0]
    if payload is None and (found := kept.load(tx, action)):
        payload = found.payload
    amounts = guards.read_amounts(json.loads(payload or "{}"), operation)
    return {} if isinstance(amounts, Objection) else amounts
