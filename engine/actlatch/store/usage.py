"""SQL for what limits count. Every submission is recorded, so a new limit sees the past."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

from actlatch.policy.amounts import EXACT
from actlatch.store.base import Transaction
from actlatch.store.cells import checked, damaged, json_object, kinds
from actlatch.store.rows import StoredAction

WHOLE_OPERATION = ""

# A window with more submissions than this keeps its total. A smaller one is read each time.
_BUSY = 32
_PAGE = 64

_KEY = "space = ? AND operation = ? AND scope = ?"
_COUNTED = f"FROM usage WHERE {_KEY} AND counted = 1 AND at > ?"
_ONE = Decimal(1)
_FOR_EVER = 1e300

_WHAT = "what a limit has counted"
_GROUP = kinds(str | None, int, float)
_TIME = kinds(float)
_TOTAL = kinds(float, str)


class Window(NamedTuple):
    """The last `per` seconds of one scope. It sums the amounts in `field`, or if empty counts."""

    space: str
    operation: str
    scope: str
    per: float
    field: str


def charge(tx: Transaction, action: StoredAction, amounts: Mapping[str, Decimal]) -> None:
    """Count the action's newest submission."""
    sums = json.dumps(amounts, default=str) if amounts else None
    rest = (action.submitted_at, action.seq, action.submissions, sums)
    row, key = "(?, ?, ?, ?, ?, ?, 1, ?)", (action.space, action.operation)
    first, *others = action.recipients.split()
    tx.queue(
        f"INSERT INTO usage VALUES {row}, {row}", (*key, WHOLE_OPERATION, *rest, *key, first, *rest)
    )
    for scope in others:
        tx.queue(f"INSERT INTO usage VALUES {row}", (*key, scope, *rest))
    _adjust_totals(tx, action, sums, True)


def recount(tx: Transaction, action: StoredAction, counted: bool) -> None:
    """Give the newest submission's share back, or take it again."""
    where = f"{_KEY} AND at = ? AND action = ? AND submission = ? AND counted <> ?"
    rest = (action.submitted_at, action.seq, action.submissions, int(counted))
    key = (action.space, action.operation)
    sql = f"SELECT amounts FROM usage WHERE {where}"
    if found := tx.execute(sql, (*key, WHOLE_OPERATION, *rest)).fetchone():
        for scope in _scopes(action):
            tx.queue(
                f"UPDATE usage SET counted = ? WHERE {where}", (int(counted), *key, scope, *rest)
            )
        _adjust_totals(tx, action, found[0], counted)


def used(tx: Transaction, window: Window) -> Decimal:
    """The window's total now. In a transaction that writes, this also moves a kept total on."""
    start = tx.now - window.per
    sql = f"SELECT since, total FROM windows WHERE {_KEY} AND per = ? AND field = ?"
    kept = tx.execute(sql, window).fetchone()
    if kept is None:
        rows, total = _sum(tx, window, start)
        worth_keeping = rows > _BUSY
    else:
        since, before = checked(_WHAT, kept, _TOTAL)
        # A clock that was set back brings submissions into the window again.
        rows, moved = _sum(tx, window, min(since, start), max(since, start))
        total = (EXACT.subtract if since <= start else EXACT.add)(_decimal(before), moved)
        worth_keeping = rows > 0
    if worth_keeping and tx.writes:
        tx.has_totals = True
        tx.queue(
            "INSERT INTO windows VALUES (?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (space, operation, scope, per, field) "
            "DO UPDATE SET since = excluded.since, total = excluded.total",
            (*window, start, str(total)),
        )
    return total


def oldest_first(tx: Transaction, window: Window) -> Iterator[tuple[float, Decimal]]:
    """The time and weight of each submission in the window, read only as far as is needed."""
    after = tx.now - window.per
    while True:
        sql = f"SELECT at {_COUNTED} ORDER BY at LIMIT 1 OFFSET {_PAGE}"
        # A page ends at a time and not at a row, since a shared commit gives many rows one time.
        (until,) = tx.execute(sql, (*window[:3], after)).fetchone() or (_FOR_EVER,)
        if type(until) is not float or until <= after:
            raise damaged(_WHAT)
        sql = f"SELECT at, amounts {_COUNTED} AND at <= ? ORDER BY at"
        for at, amounts in tx.execute(sql, (*window[:3], after, until)).fetchall():
            checked(_WHAT, (at,), _TIME)
            yield at, _weight(amounts, window.field)
        if until == _FOR_EVER:
            return
        after = until


def _scopes(action: StoredAction) -> list[str]:
    return [WHOLE_OPERATION, *action.recipients.split()]


def _sum(tx: Transaction, window: Window, after: float, *until: float) -> tuple[int, Decimal]:
    """How many submissions came `after`, or between two times, and their weight."""
    # Text sorts after every time, so the newest row answers for the times of all.
    sql = f"SELECT amounts, COUNT(*), MAX(at) {_COUNTED}{' AND at <= ?' * len(until)}"
    rows = tx.execute(f"{sql} GROUP BY amounts", (*window[:3], after, *until)).fetchall()
    groups = [checked(_WHAT, row, _GROUP) for row in rows]
    weights = (EXACT.multiply(_weight(amounts, window.field), n) for amounts, n, _ in groups)
    return sum(n for _, n, _ in groups), reduce(EXACT.add, weights, Decimal(0))


def _adjust_totals(tx: Transaction, action: StoredAction, amounts: str | None, add: bool) -> None:
    """Keep every total true, also those of limits that only another process's policy has."""
    tx.survey()
    if not tx.has_totals:
        return
    scopes = _scopes(action)
    kept = tx.execute(
        "SELECT scope, per, field, total FROM windows WHERE space = ? AND operation = ? "
        f"AND scope IN ({', '.join('?' * len(scopes))}) AND since < ?",
        (action.space, action.operation, *scopes, action.submitted_at),
    ).fetchall()
    for scope, per, field, total in kept:
        total = (EXACT.add if add else EXACT.subtract)(_decimal(total), _weight(amounts, field))
        tx.queue(
            f"UPDATE windows SET total = ? WHERE {_KEY} AND per = ? AND field = ?",
            (str(total), action.space, action.operation, scope, per, field),
        )


def _weight(amounts: str | None, field: str) -> Decimal:
    return _decimal(json_object(_WHAT, amounts or "{}").get(field, 0)) if field else _ONE


def _decimal(stored: object) -> Decimal:
    with suppress(ArithmeticError):
        number = Decimal(str(stored))
        if number.is_finite() and number >= 0:
            return number
    raise damaged(_WHAT)
