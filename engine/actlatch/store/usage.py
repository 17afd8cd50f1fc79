"""SQL for what limits count. Every submission is recorded, so a new limit sees the past.

A submission stores the amounts that its own policy reads. A budget on another field copies that
amount from the ledger's shown values, when the submission first comes into its window. A kept total
is always the sum of the stored amounts, so it is dropped if one of them is filled in.

Each scope has a lock. Submissions that only add their rows share it, so they do not wait for each
other. Judging a window or changing a kept total needs it alone. Every submission has the lock of
its whole operation too, so whoever has that alone may change any scope.
"""

import json
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

from actlatch.model.payload import readings
from actlatch.policy.amounts import EXACT, amount
from actlatch.store.base import Transaction
from actlatch.store.footprint import NOW, Footprint, Lock
from actlatch.store.row_checks import checked, damaged, json_object, kinds
from actlatch.store.rows import StoredAction

WHOLE_OPERATION = ""

# A window with more submissions than this keeps its total. A smaller one is read each time.
_BUSY = 32
_PAGE = 64

_KEY = "space = ? AND operation = ? AND scope = ?"
_COUNTED = f"FROM usage WHERE {_KEY} AND counted = 1 AND at > ?"
# Pruning frees a ledger row's number for any later run, even one of this id with another payload.
# Only a run that submitted the id is sure to have had the action's payload.
_OWN_LEDGER_ROW = (
    "ledger.seq = actions.ledger_seq AND ledger.id = actions.id AND ledger.mode = actions.space "
    "AND ledger.operation = actions.operation AND ledger.target = actions.target "
    "AND ledger.invocations > 0"
)
_ONE = Decimal(1)
_FOR_EVER = 1e300

_WHAT = "what a limit has counted"
_GROUP = kinds(str | None, int, float)
_TIME = kinds(float)
_TOTAL = kinds(float, str, float, str)

_TOTALS = f"SELECT per, field, since, total FROM windows WHERE {_KEY}"
# What `used` first asks of `_groups`: the submissions that have left a kept total, or else all.
_KEPT = f"FROM windows WHERE {_KEY} AND per = ? AND field = ?"
_GROUPS_AHEAD = (
    f"SELECT amounts, COUNT(*), MAX(at) FROM usage WHERE {_KEY} AND counted = 1 "
    f"AND at > COALESCE((SELECT since {_KEPT}), {NOW} - ?) "
    f"AND at <= COALESCE((SELECT {NOW} - per {_KEPT}), {_FOR_EVER}) GROUP BY amounts"
)


class Window(NamedTuple):
    """The last `per` seconds of one scope. It sums the amounts in `field`, or if empty counts."""

    space: str
    operation: str
    scope: str
    per: float
    field: str


class _Submission(NamedTuple):
    """A counted row of `usage`. `recipients` is set if it is its action's newest."""

    at: float
    action: int
    number: int
    amounts: str | None
    recipients: str | None
    shown: str | None


_SUBMISSION = kinds(*_Submission.__annotations__.values())


class _Total(NamedTuple):
    since: float
    total: str


class _Scope(NamedTuple):
    """What a transaction knows of one scope, so that the runs of a batch need not each ask.

    `totals` are its rows of `windows`, `used` the answers so far, and `groups` what was read ahead.
    """

    totals: dict[Window, _Total]
    used: dict[Window, Decimal]
    groups: dict[Hashable, list[Any]]


def lock(space: str, operation: str, scope: str) -> Lock:
    return ("usage", space, operation, scope)


def will_charge(footprint: Footprint, space: str, operation: str, recipients: list[str]) -> None:
    for scope in (WHOLE_OPERATION, *recipients):
        key = (space, operation, scope)
        footprint.lock(lock(*key), False).read_ahead(lock(*key), _TOTALS, _TOTALS, key)


def will_judge(footprint: Footprint, window: Window) -> None:
    """Only along with `will_charge`."""
    key = window[:3]
    values = (*key, *window, window.per, *window)
    footprint.lock(lock(*key), True).read_ahead(lock(*key), window, _GROUPS_AHEAD, values)


def charge(tx: Transaction, action: StoredAction, amounts: Mapping[str, Decimal]) -> None:
    """Count the action's newest submission. The action and its ledger row are saved already."""
    totals = _kept_totals(tx, action)
    budgets = {window.field for window, _ in totals if window.field}
    if wanted := budgets - amounts.keys():
        # Another policy has a budget on these fields. Its kept total will not read this submission
        # again, so take the amounts from the ledger now.
        sql = f"SELECT shown FROM actions LEFT JOIN ledger ON {_OWN_LEDGER_ROW} "
        (shown,) = tx.execute(f"{sql} WHERE actions.seq = ?", (action.seq,)).fetchone()
        found = {field: _shown_amount(shown, field) for field in sorted(wanted)}
        amounts = {**amounts, **{field: n for field, n in found.items() if n is not None}}
    sums = json.dumps(amounts, default=str) if amounts else None
    rest = (action.submitted_at, action.seq, action.submissions, sums)
    row, key = "(?, ?, ?, ?, ?, ?, 1, ?)", (action.space, action.operation)
    first, *others = action.recipients.split()
    tx.queue(
        f"INSERT INTO usage VALUES {row}, {row}", (*key, WHOLE_OPERATION, *rest, *key, first, *rest)
    )
    for scope in others:
        tx.queue(f"INSERT INTO usage VALUES {row}", (*key, scope, *rest))
    _adjust_totals(tx, totals, sums, True)
    for scope in _scopes(action):
        known = _known(tx, *key, scope)
        known.groups.clear()
        for window in [*known.used]:
            before = known.used.pop(window)
            if action.submissions == 1 and not _lacks(sums, window.field):
                known.used[window] = EXACT.add(before, _weight(sums, window.field))
    if budgets and action.submissions > 1 and _was_reopened(tx, action):
        # Its failed submission still counts, and this run may be the first to show the amount.
        _drop_totals(tx, (window for window, _ in totals if window.field))


def recount(tx: Transaction, action: StoredAction, counted: bool) -> None:
    """Set whether the action's newest submission counts against the limits."""
    where = f"{_KEY} AND at = ? AND action = ? AND submission = ? AND counted <> ?"
    rest = (action.submitted_at, action.seq, action.submissions - action.resends, int(counted))
    key = (action.space, action.operation)
    sql = f"SELECT amounts FROM usage WHERE {where}"
    if found := tx.execute(sql, (*key, WHOLE_OPERATION, *rest)).fetchone():
        totals = _kept_totals(tx, action)
        for scope in _scopes(action):
            known = _known(tx, *key, scope)
            known.groups.clear()
            known.used.clear()
            tx.queue(
                f"UPDATE usage SET counted = ? WHERE {where}", (int(counted), *key, scope, *rest)
            )
        _adjust_totals(tx, totals, found[0], counted)
        if counted:
            # No budget looked for its amount while it did not count.
            _drop_totals(tx, (window for window, _ in totals if _lacks(found[0], window.field)))


def used(tx: Transaction, window: Window) -> Decimal:
    """The window's total now. In a transaction that writes, this also moves a kept total on."""
    start, key = tx.now - window.per, window[:3]
    known = _known(tx, *key)
    tx.reads(lock(*key[:2], WHOLE_OPERATION))
    tx.changes(lock(*key))
    if window in known.used:
        return known.used[window]
    kept, ahead = known.totals.get(window), known.groups.pop(window, None)
    if kept is None:
        rows, total = _sum_entering(tx, window, start, ahead=ahead)
        worth_keeping = rows > _BUSY
    else:
        since, before = kept
        if since <= start:
            rows, left = _sum(_groups(tx, window, since, start, ahead=ahead), window.field)
            total = EXACT.subtract(_decimal(before), left)
        else:
            # A clock that was set back brings submissions into the window again.
            rows, entered = _sum_entering(tx, window, start, since)
            total = EXACT.add(_decimal(before), entered)
        worth_keeping = rows > 0
    # Filling in amounts forgets what was known.
    known = _known(tx, *key)
    known.used[window] = total
    if worth_keeping and tx.writes:
        known.totals[window] = _Total(start, str(total))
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
        rows = tx.execute(sql, (*window[:3], after, until)).fetchall()
        page = [
            (checked(_WHAT, (at,), _TIME)[0], _weight(amounts, window.field))
            for at, amounts in rows
        ]
        if not tx.writes and any(_lacks(amounts, window.field) for _, amounts in rows):
            page += ((row.at, n) for row, n in _in_ledger(tx, window, after, until))
        yield from sorted(page)
        if until == _FOR_EVER:
            return
        after = until


def without_amount(tx: Transaction, window: Window) -> int:
    """How many submissions in a budget's window add nothing, since their amount is not known."""
    lacking = _lacking(tx, window, tx.now - window.per)
    return sum(_shown_amount(row.shown, window.field) is None for row in lacking)


def _scopes(action: StoredAction) -> list[str]:
    return [WHOLE_OPERATION, *action.recipients.split()]


def _known(tx: Transaction, space: str, operation: str, scope: str) -> _Scope:
    name = lock(space, operation, scope)
    known: _Scope | None = tx.known.get(name)
    if known is None:
        tx.reads(name)
        ahead = dict(tx.ahead(name))
        known = tx.known[name] = _Scope({}, {}, ahead)
        rows = ahead.get(_TOTALS)
        if rows is None:
            tx.survey()
            rows = tx.execute(_TOTALS, name[1:]).fetchall() if tx.has_totals else []
        for row in rows:
            per, field, *total = checked(_WHAT, row, _TOTAL)
            known.totals[Window(space, operation, scope, per, field)] = _Total(*total)
    return known


def _groups(
    tx: Transaction, window: Window, after: float, *until: float, ahead: list[Any] | None = None
) -> list[Sequence[Any]]:
    """The stored amounts that came `after`, or between two times, and how often each did."""
    if (rows := ahead) is None:
        # Damaged text sorts after every number, so checking MAX(at) checks every row's time.
        sql = f"SELECT amounts, COUNT(*), MAX(at) {_COUNTED}{' AND at <= ?' * len(until)}"
        rows = tx.execute(f"{sql} GROUP BY amounts", (*window[:3], after, *until)).fetchall()
    return [checked(_WHAT, row, _GROUP)[:2] for row in rows]


def _sum(groups: list[Sequence[Any]], field: str) -> tuple[int, Decimal]:
    """How many submissions these are, and their weight."""
    weights = (EXACT.multiply(_weight(amounts, field), n) for amounts, n in groups)
    return sum(n for _, n in groups), reduce(EXACT.add, weights, Decimal(0))


def _sum_entering(
    tx: Transaction, window: Window, *span: float, ahead: list[Any] | None = None
) -> tuple[int, Decimal]:
    """The sum of submissions that no kept total of this window has, with amounts filled in."""
    groups = _groups(tx, window, *span, ahead=ahead)
    rows, total = _sum(groups, window.field)
    incomplete = any(_lacks(amounts, window.field) for amounts, _ in groups)
    found = _in_ledger(tx, window, *span) if incomplete else []
    if found and tx.writes:
        _fill_in(tx, window, found)
    return rows, reduce(EXACT.add, (n for _, n in found), total)


def _lacking(tx: Transaction, window: Window, after: float, *until: float) -> list[_Submission]:
    """The submissions that store no amount for the window's field."""
    rows = tx.execute(
        "SELECT at, action, submission, amounts, "
        "CASE WHEN submission = submissions THEN recipients END, shown "
        f"FROM (SELECT * {_COUNTED}{' AND at <= ?' * len(until)}) AS spent "
        f"LEFT JOIN actions ON actions.seq = spent.action LEFT JOIN ledger ON {_OWN_LEDGER_ROW}",
        (*window[:3], after, *until),
    ).fetchall()
    found = (_Submission(*checked(_WHAT, row, _SUBMISSION)) for row in rows)
    return [row for row in found if _lacks(row.amounts, window.field)]


def _in_ledger(tx: Transaction, window: Window, *span: float) -> list[tuple[_Submission, Decimal]]:
    """The amounts that only the ledger has."""
    found = ((row, _shown_amount(row.shown, window.field)) for row in _lacking(tx, window, *span))
    return [(row, n) for row, n in found if n is not None]


def _fill_in(tx: Transaction, window: Window, found: list[tuple[_Submission, Decimal]]) -> None:
    """Store amounts from the ledger, so that they outlast its pruning."""
    space, operation, _, _, field = window
    tx.changes(lock(space, operation, WHOLE_OPERATION))
    tx.forget()
    rows = []
    newest: dict[str, float] = {}
    for row, n in found:
        sums = json.dumps(_stored_amounts(row.amounts) | {field: str(n)})
        # `recount` relies on the newest submission having the same amounts in every scope.
        scopes = [WHOLE_OPERATION, *row.recipients.split()] if row.recipients else [window.scope]
        for scope in scopes:
            rows.append((space, operation, scope, row.at, row.action, row.number, sums))
            newest[scope] = max(row.at, newest.get(scope, row.at))
    for first in range(0, len(rows), _PAGE):
        page = rows[first : first + _PAGE]
        # Every row exists. This form changes a whole page of them in one round trip.
        tx.queue(
            f"INSERT INTO usage VALUES {', '.join(['(?, ?, ?, ?, ?, ?, 1, ?)'] * len(page))} "
            "ON CONFLICT (space, operation, scope, at, action, submission) "
            "DO UPDATE SET amounts = excluded.amounts",
            [value for values in page for value in values],
        )
    sql = "SELECT scope, per, since FROM windows WHERE space = ? AND operation = ? AND field = ?"
    for scope, per, since in tx.execute(sql, (space, operation, field)).fetchall():
        checked(_WHAT, (since,), _TIME)
        if since < newest.get(scope, since):
            _drop_totals(tx, [Window(space, operation, scope, per, field)])


def _shown_amount(shown: str | None, field: str) -> Decimal | None:
    """The one amount that a ledger row's shown values give for `field`, if there is one."""
    values = readings(json_object("a ledger row", shown or "{}"), field)
    try:
        (found,) = set(map(amount, values))
    except ValueError:
        return None
    return found


def _was_reopened(tx: Transaction, action: StoredAction) -> bool:
    sql = "SELECT 1 FROM history WHERE action = ? AND move = 'reopen' LIMIT 1"
    return tx.execute(sql, (action.seq,)).fetchone() is not None


def _kept_totals(tx: Transaction, action: StoredAction) -> list[tuple[Window, _Total]]:
    """Each total that covers the newest submission, also of limits that another policy has."""
    space, operation, scopes = action.space, action.operation, _scopes(action)
    tx.reads(*[lock(space, operation, scope) for scope in scopes])
    return [
        (window, kept)
        for scope in scopes
        for window, kept in _known(tx, space, operation, scope).totals.items()
        if kept.since < (action.submitted_at or 0.0)
    ]


def _adjust_totals(
    tx: Transaction, totals: list[tuple[Window, _Total]], amounts: str | None, add: bool
) -> None:
    if not totals:
        return
    change = EXACT.add if add else EXACT.subtract
    tx.changes(*(lock(*window[:3]) for window, _ in totals))
    for window, (since, before) in totals:
        total = change(_decimal(before), _weight(amounts, window.field))
        _known(tx, *window[:3]).totals[window] = _Total(since, str(total))
        tx.queue(
            f"UPDATE windows SET total = ? WHERE {_KEY} AND per = ? AND field = ?",
            (str(total), *window),
        )


def _drop_totals(tx: Transaction, windows: Iterable[Window]) -> None:
    for window in windows:
        tx.queue(f"DELETE {_KEPT}", window)
        if known := tx.known.get(lock(*window[:3])):
            known.totals.pop(window, None)


def _stored_amounts(amounts: str | None) -> dict[str, Any]:
    return json_object(_WHAT, amounts or "{}")


def _lacks(amounts: str | None, field: str) -> bool:
    return bool(field) and field not in _stored_amounts(amounts)


def _weight(amounts: str | None, field: str) -> Decimal:
    return _decimal(_stored_amounts(amounts).get(field, 0)) if field else _ONE


def _decimal(stored: object) -> Decimal:
    with suppress(ArithmeticError):
        number = Decimal(str(stored))
        if number.is_finite() and number >= 0:
            return number
    raise damaged(_WHAT)
