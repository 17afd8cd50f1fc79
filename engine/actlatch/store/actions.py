"""SQL for actions, their history, held payloads and evidence."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import attrs

from actlatch.model.errors import StoreError
from actlatch.model.states import STATES, Reason, State
from actlatch.policy.operation import LONGEST_TIMEOUT_S
from actlatch.store.base import Transaction
from actlatch.store.footprint import NOW, Footprint, Lock
from actlatch.store.row_checks import ascending, checked, damaged, json_object, kinds
from actlatch.store.rows import Entry, StoredAction

_COLUMNS = [field.name for field in attrs.fields(StoredAction) if field.init]
_ACTION = kinds(*(field.type for field in attrs.fields(StoredAction) if field.init))
_ENTRY = kinds(*Entry.__annotations__.values())
_EVIDENCE = kinds(float, str, str, str)
_TWO_TEXTS = kinds(str, str)
_SEQ_AND_ID = kinds(int, str)
_TEXT_OR_NONE = kinds(str | None)
_CHANGING = _COLUMNS[_COLUMNS.index("state") :]

_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM actions WHERE space = ?"
# An expression has no index, so this goes by `seq` and does not sort every action of the space.
_IN_ORDER = f"SELECT {', '.join(_COLUMNS)} FROM actions WHERE '' || space = ?"
_LOAD = f"{_SELECT} AND id = ?"
_INSERTED = ", ".join(_COLUMNS[1:])
_UPDATE = (
    f"UPDATE actions SET {', '.join(f'{name} = ?' for name in _CHANGING)} "
    "WHERE seq = ? AND state = ? AND COALESCE(token, '') = ?"
)
_all_values = attrgetter(*_COLUMNS[1:])
_changing_values = attrgetter(*_CHANGING)

# A longer lease is damage: no run takes one, and every other run of its id would wait for it.
_LONGEST_LEASE_S = LONGEST_TIMEOUT_S + 60

# Spelt out in each query that may use the partial index.
_UNCONFIRMED = "state <> 'confirmed'"
# The key of the index of unknowns.
_BY_RECIPIENT = "(CASE WHEN length(recipients) > 20 THEN '' ELSE recipients END)"

_MOST_VALUES = 2000

# Submitted, and either a resend or under a lease that has lapsed at the time {0}.
_LAPSED = (
    f"{_UNCONFIRMED} AND state = 'submitted' AND repeatable = 0 "
    "AND (resends > 0 OR NOT COALESCE(leased_at - 1.0 <= {0} AND {0} < lease_until, FALSE))"
)
_ANY_DOUBT = (
    "SELECT 1 FROM actions WHERE space = ? AND strpos(recipients, ?) > 0 "
    f"AND state = 'unknown' AND {_BY_RECIPIENT} IN (?, '') UNION ALL "
    "SELECT 1 FROM actions WHERE space = ? AND strpos(recipients, ?) > 0 "
    f"AND {_LAPSED.format(NOW)} LIMIT 1"
)


def lock(space: str, id: str) -> Lock:
    """It covers an action's row, whether or not there is one yet, and all that hangs on it."""
    return ("action", space, id)


def doubt_lock(space: str, recipient: str) -> Lock:
    """Shared to find that nothing is in doubt for a recipient, and taken alone to change that."""
    return ("doubt", space, recipient)


def will_load(footprint: Footprint, space: str, id: str, alone: bool = True) -> Footprint:
    footprint.read_ahead(lock(space, id), _LOAD, _LOAD, (space, id))
    return footprint.lock(lock(space, id), alone)


def changing(space: str, *ids: str) -> Footprint:
    """The footprint of a transaction that loads these actions, and may save them."""
    footprint = Footprint()
    for id in ids:
        will_load(footprint, space, id)
    return footprint


def will_look_for_doubt(footprint: Footprint, space: str, recipients: Sequence[str]) -> None:
    for each in recipients:
        values = (space, each, each, space, each)
        footprint.read_ahead(doubt_lock(space, each), _ANY_DOUBT, _ANY_DOUBT, values)
        footprint.lock(doubt_lock(space, each), False)


def _action(values: Sequence[Any]) -> StoredAction:
    action = StoredAction(*checked("an action", values, _ACTION))
    start, end = action.leased_at, action.lease_until
    if start is not None and end is not None and end - start > _LONGEST_LEASE_S:
        raise damaged("an action's lease")
    action.fence = (action.state, action.token or "")
    action.state = _state(action.state)
    return action


def _state(text: str) -> State:
    try:
        return STATES[text]
    except KeyError:
        raise StoreError("The store is damaged: it holds a state that does not exist.") from None


def load(tx: Transaction, space: str, id: str) -> StoredAction | None:
    values = tx.find(lock(space, id), _LOAD, (space, id))
    return None if values is None else _action(values)


def existing(tx: Transaction, space: str, ids: Sequence[str]) -> set[str]:
    """Those of `ids` that have an action."""
    tx.reads(*(lock(space, id) for id in ids))
    sql = f"SELECT id FROM actions WHERE space = ? AND id IN ({', '.join('?' * len(ids))})"
    return {id for (id,) in tx.execute(sql, (space, *ids)).fetchall()} if ids else set()


def highest_number(tx: Transaction, space: str, numbered: Callable[[int], str]) -> int:
    """How many of the ids `numbered(1)`, `numbered(2)` and so on are taken.

    The numbers have no gaps, since no action is deleted.
    """

    def is_free(number: int) -> bool:
        return not existing(tx, space, [numbered(number)])

    free = 1
    while not is_free(free):
        free *= 2
    return bisect_left(range(free), True, free // 2 + 1, key=is_free) - 1


def newest_ids(tx: Transaction, space: str, before: int, size: int) -> list[Sequence[Any]]:
    """The `seq` and id of the last `size` actions ahead of `seq` = `before`, newest first."""
    sql = "SELECT seq, id FROM actions WHERE '' || space = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
    rows = tx.execute(sql, (space, before, size)).fetchall()
    return [checked("an action", row, _SEQ_AND_ID) for row in rows]


def end_leases(tx: Transaction) -> None:
    """Let every lease run out now, for a caller that knows all their holders to be dead."""
    tx.execute("UPDATE actions SET lease_until = ? WHERE lease_until IS NOT NULL", (tx.now - 1,))


def save(tx: Transaction, action: StoredAction) -> int:
    """Write the action and its new history, if its state and token are still as loaded."""
    tx.changes(lock(action.space, action.id))
    if action.state is State.UNKNOWN and action.fence[0] != State.UNKNOWN:
        tx.changes(*(doubt_lock(action.space, each) for each in action.recipients.split()))
    entries, first = action.unsaved, action.entries
    action.entries += len(entries)
    if action.seq is None:
        action.seq = tx.insert("actions", _INSERTED, _all_values(action))
    else:
        tx.change_one(_UPDATE, (*_changing_values(action), action.seq, *action.fence))
    if entries:
        values: list[Any] = []
        for n, entry in enumerate(entries, first):
            values += (action.seq, n, *entry)
            tx.moves.append((action, entry))
        tx.queue(_insert_history(len(entries)), values)
        action.unsaved = []
    action.fence = (action.state, action.token or "")
    return action.seq


@cache
def _insert_history(rows: int) -> str:
    return "INSERT INTO history VALUES " + ", ".join(["(?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"] * rows)


def history(tx: Transaction, action: StoredAction) -> list[Entry]:
    rows = tx.execute(
        "SELECT at, move, source, dest, reason, run_id, actor, note FROM history "
        "WHERE action = ? ORDER BY n",
        (action.seq,),
    ).fetchall()
    rows = [checked("a history", row, _ENTRY) for row in rows]
    return [Entry(at, move, _state(old), _state(new), *rest) for at, move, old, new, *rest in rows]


def rejection_note(tx: Transaction, action: StoredAction) -> str | None:
    """What the operator wrote who last rejected it, unless that history is pruned."""
    sql = "SELECT note FROM history WHERE action = ? AND move = 'reject' ORDER BY n DESC LIMIT 1"
    row = tx.execute(sql, (action.seq,)).fetchone() or (None,)
    note: str | None = checked("a history", row, _TEXT_OR_NONE)[0]
    return note or None


def unconfirmed(tx: Transaction, space: str, *states: State) -> list[StoredAction]:
    """Every action in one of `states`, oldest first."""
    marks = ", ".join("?" * len(states))
    sql = f"{_SELECT} AND {_UNCONFIRMED} AND state IN ({marks}) ORDER BY seq"
    return [_action(values) for values in tx.execute(sql, (space, *states)).fetchall()]


def in_doubt_for(tx: Transaction, space: str, recipients: Sequence[str]) -> str | None:
    """The id of an action for one of `recipients` that is in doubt, or whose lease lapsed."""
    locks = [doubt_lock(space, each) for each in recipients]
    tx.reads(*locks)
    if all(tx.ahead(each).get(_ANY_DOUBT) == [] for each in locks):
        return None
    keys, mine = [*recipients, ""], set(recipients)
    for start in range(0, len(keys), _MOST_VALUES):
        some = keys[start : start + _MOST_VALUES]
        sql = (
            "SELECT id, recipients FROM actions WHERE space = ? AND state = 'unknown' "
            f"AND {_BY_RECIPIENT} IN ({', '.join('?' * len(some))})"
        )
        for row in tx.execute(sql, (space, *some)).fetchall():
            id, theirs = checked("an action", row, _TWO_TEXTS)
            if not mine.isdisjoint(theirs.split()):
                return str(id)
    lapsed = f"{_SELECT} AND {_LAPSED.format('?')}"
    found = map(_action, tx.execute(lapsed, (space, tx.now, tx.now)).fetchall())
    return next((each.id for each in found if not mine.isdisjoint(each.recipients.split())), None)


def renew_leases(
    tx: Transaction, space: str, leases: Sequence[tuple[str, str]], length_s: float
) -> bool:
    """Renew the leases, given as (id, token), of the actions that still have that token.

    It skips an action that another transaction has alone, and then returns False. A shared lock is
    enough, since whoever acts on the end of a lease saves the action, and so has it alone.
    """
    free = [(id, token) for id, token in leases if tx.has(lock(space, id))]
    for start in range(0, len(free), _MOST_VALUES):
        ids, tokens = zip(*free[start : start + _MOST_VALUES], strict=True)
        marks = ", ".join("?" * len(ids))
        # Tokens are random, so the two IN lists cannot pair a token with another action's id.
        tx.queue(
            "UPDATE actions SET leased_at = ?, lease_until = ? WHERE lease_until IS NOT NULL "
            f"AND space = ? AND id IN ({marks}) AND token IN ({marks})",
            (tx.now, tx.now + length_s, space, *ids, *tokens),
        )
    return len(free) == len(leases)


def with_payload(tx: Transaction, space: str) -> list[StoredAction]:
    """Every action that has a held payload, oldest first."""
    sql = f"{_IN_ORDER} AND seq IN (SELECT action FROM held_payloads) ORDER BY seq"
    return [_action(values) for values in tx.execute(sql, (space,)).fetchall()]


def waiting_with(
    tx: Transaction, space: str, operation: str, fingerprint: bytes
) -> list[StoredAction]:
    """Those of `with_payload` that have this operation and fingerprint."""
    sql = (
        f"{_IN_ORDER} AND seq IN (SELECT action FROM held_payloads) "
        "AND operation = ? AND fingerprint = ? ORDER BY seq"
    )
    return [_action(row) for row in tx.execute(sql, (space, operation, fingerprint)).fetchall()]


def with_kept_payload(tx: Transaction, space: str) -> list[StoredAction]:
    """Every action whose payload `keep_payload` has, oldest first."""
    sql = f"{_IN_ORDER} AND seq IN (SELECT action FROM kept_payloads) ORDER BY seq"
    return [_action(values) for values in tx.execute(sql, (space,)).fetchall()]


def confirmed_like(action: StoredAction, lag_s: float, tx: Transaction) -> StoredAction | None:
    """The newest confirmed action with the same route, if possible one older than `lag_s`."""
    sql = (
        f"{_IN_ORDER} AND state = 'confirmed' AND operation = ? AND route = ? AND updated_at <= ? "
        "ORDER BY seq DESC LIMIT 1"
    )
    for before in (tx.now - lag_s, tx.now):
        if row := tx.execute(
            sql, (action.space, action.operation, action.route, before)
        ).fetchone():
            return _action(row)
    return None


def page(
    tx: Transaction,
    space: str,
    after: int,
    size: int,
    *,
    state: str | None = None,
    reason: str | None = None,
    operation: str | None = None,
    since: float | None = None,
    target: str | None = None,
    prefix: str | None = None,
) -> list[StoredAction]:
    """The next `size` matching actions behind `seq` = `after`, oldest first."""
    approved = reason == Reason.APPROVED
    indexed = approved or state not in (None, State.CONFIRMED)
    sql = f"{_SELECT} AND {_UNCONFIRMED}" if indexed else _IN_ORDER
    if approved:
        # Also one that has since been tried, and is known not sent.
        sql += " AND state IN ('released', 'claimed') AND expires_at IS NOT NULL"
        reason = None
    values: list[Any] = [space]
    for test, value in (
        ("seq > ?", after),
        ("state = ?", state),
        ("reason = ?", reason),
        ("operation = ?", operation),
        ("updated_at >= ?", since),
        ("target = ?", target),
        # Not LIKE, which has wildcards, and in SQLite ignores case.
        (f"substr(id, 1, {len(prefix or '')}) = ?", prefix),
    ):
        if value is not None:
            sql += f" AND {test}"
            values.append(value)
    rows = tx.execute(f"{sql} ORDER BY seq LIMIT ?", (*values, size)).fetchall()
    return [_action(row) for row in ascending("an action", rows, after)]


def counts(tx: Transaction, space: str) -> dict[State, int]:
    rows = tx.execute(
        f"SELECT state, COUNT(*) FROM actions WHERE space = ? AND {_UNCONFIRMED} GROUP BY state "
        "UNION ALL SELECT '', COUNT(*) FROM actions WHERE space = ?",
        (space, space),
    ).fetchall()
    found = dict(rows)
    found[State.CONFIRMED] = found.pop("") - sum(found.values())
    return {state: found[state] for state in State if found.get(state)}


def hold_payload(
    tx: Transaction, action: StoredAction, payload: str, revivable: bool, destination: str
) -> None:
    """`revivable` says that the payload alone is enough to make the same call again."""
    sql = "INSERT INTO held_payloads (action, payload, revivable, destination) VALUES (?, ?, ?, ?)"
    tx.queue(sql, (action.seq, payload, int(revivable), destination))


def held_destination(tx: Transaction, action: StoredAction) -> str | None:
    """The digest of the destination that the action was held for.

    None if an older release held it. Such a hold is good for any destination.
    """
    sql = "SELECT destination FROM held_payloads WHERE action = ?"
    row = tx.execute(sql, (action.seq,)).fetchone() or (None,)
    destination: str | None = checked("a held payload", row, _TEXT_OR_NONE)[0]
    return destination


def held_payload(tx: Transaction, action: StoredAction) -> tuple[str | None, bool]:
    sql = "SELECT payload, revivable FROM held_payloads WHERE action = ?"
    payload, revivable = tx.execute(sql, (action.seq,)).fetchone() or (None, False)
    if payload is not None:
        json_object("a held payload", payload)
    return payload, bool(revivable)


def erase_payload(tx: Transaction, action: StoredAction) -> None:
    """Drop the held payload, if any, and with it the approval."""
    if action.expires_at is not None:
        tx.queue("DELETE FROM held_payloads WHERE action = ?", (action.seq,))
        action.expires_at = None
        tx.erased = True


def add_evidence(tx: Transaction, action: StoredAction, kind: str, note: str, by: str) -> None:
    tx.insert("evidence", "action, at, kind, note, actor", (action.seq, tx.now, kind, note, by))


def evidence(tx: Transaction, action: StoredAction) -> list[Sequence[Any]]:
    sql = "SELECT at, kind, note, actor FROM evidence WHERE action = ? ORDER BY seq"
    rows = tx.execute(sql, (action.seq,)).fetchall()
    return [checked("some evidence", row, _EVIDENCE) for row in rows]


def losses(tx: Transaction) -> list[str]:
    """Signs of an action that can no longer be found by its id, and so would be sent again."""
    signs = {
        "histories whose action is gone": "SELECT COUNT(DISTINCT action) FROM history "
        "WHERE NOT EXISTS (SELECT 1 FROM actions WHERE seq = action)",
        "actions that are neither live nor mock": "SELECT COUNT(*) FROM actions "
        "WHERE space NOT IN ('live', 'mock')",
        "actions whose id is not the one in the ledger": "SELECT COUNT(*) FROM actions "
        "JOIN ledger ON ledger.seq = ledger_seq AND run_id = token WHERE ledger.id <> actions.id",
    }
    found = {sign: tx.execute(sql, ()).fetchone()[0] for sign, sql in signs.items()}
    return [f"The store has {sign}: {count}." for sign, count in found.items() if count]
