"""SQL for what limits count. Every submission is recorded, so a new limit sees the past."""

import json
from collections.abc import Mapping
from decimal import Decimal

from actlatch.policy.amounts import amount
from actlatch.store.base import Transaction
from actlatch.store.cells import checked, damaged, json_object, kinds
from actlatch.store.rows import StoredAction

WHOLE_OPERATION = ""

_KEY = "space = ? AND operation = ? AND scope = ?"
_USE = kinds(float, str | None)
_WHAT = "what a limit has counted"


def _scopes(action: StoredAction) -> list[str]:
    return [WHOLE_OPERATION, *action.recipients.split()]


def charge(tx: Transaction, action: StoredAction, amounts: Mapping[str, Decimal]) -> None:
    """Count the action's newest submission."""
    sums = json.dumps(amounts, default=str) if amounts else None
    rest = (action.submitted_at, action.seq, action.submissions, sums)
    for scope in _scopes(action):
        sql = "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, 1, ?)"
        tx.execute(sql, (action.space, action.operation, scope, *rest))


def recount(tx: Transaction, action: StoredAction, counted: bool) -> None:
    """Give the newest submission's share back, or take it again."""
    sql = f"UPDATE usage SET counted = ? WHERE {_KEY} AND at = ? AND action = ? AND submission = ?"
    rest = (action.submitted_at, action.seq, action.submissions)
    for scope in _scopes(action):
        tx.execute(sql, (int(counted), action.space, action.operation, scope, *rest))


def window(
    tx: Transaction, space: str, operation: str, scope: str, after: float, field: str | None
) -> list[tuple[float, Decimal]]:
    """The time and weight of each counted submission since `after`, oldest first.

    The weight is the amount in `field`, or without one, 1.
    """
    sql = f"SELECT at, amounts FROM usage WHERE {_KEY} AND at > ? AND counted = 1 ORDER BY at"
    rows = tx.execute(sql, (space, operation, scope, after)).fetchall()
    # Times sort in order and text after them, so the last row answers for every time.
    if rows:
        checked(_WHAT, rows[-1], _USE)
    return [(at, _weight(amounts, field)) for at, amounts in rows]


def _weight(amounts: str | None, field: str | None) -> Decimal:
    if field is None:
        return Decimal(1)
    try:
        return amount(json_object(_WHAT, amounts or "{}").get(field, 0))
    except ValueError:
        raise damaged(_WHAT) from None
