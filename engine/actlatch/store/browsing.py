"""SQL for the console's pages. No query reads the whole store.

None needs an index of its own, since every run would pay for that. So a list of one state may
pass over that state's part of the index, which PostgreSQL also sorts.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from actlatch.model.states import Reason, State
from actlatch.store.base import Transaction
from actlatch.store.usage import Window

# The condition of the partial index, which a query must spell out in order to use it.
# With `state = ?`, PostgreSQL would drop `state` from an ORDER BY and walk the primary key, past
# every confirmed action. With a range it has to keep `state`, and so takes the index.
_IN_STATE = "space = ? AND state <> 'confirmed' AND state BETWEEN ? AND ?"
_NEWEST_IN_STATE = "state DESC, seq DESC"
# An expression has no index, so this goes by `seq`.
_IN_ORDER = "'' || space = ?"


class Search(NamedTuple):
    """`text` is part of an id or a target. The others must match exactly.

    `denied` has the `seq` of each action that also counts as having `reason`.
    """

    text: str | None = None
    state: str | None = None
    operation: str | None = None
    reason: str | None = None
    since: float | None = None
    denied: Sequence[int] = ()


class Denied(NamedTuple):
    """A released action, and the `seq` and reason of the last run that was denied for it."""

    seq: int
    id: str
    has_payload: bool
    run_seq: int
    reason: str


def last_seq(tx: Transaction, table: Literal["actions", "ledger"]) -> int:
    return int(tx.execute(f"SELECT MAX(seq) FROM {table}", ()).fetchone()[0] or 0)


def _count(tx: Transaction, rows: str, values: tuple[Any, ...], most: int) -> int:
    sql = f"SELECT COUNT(*) FROM (SELECT 1 {rows} LIMIT ?) AS capped"
    return int(tx.execute(sql, (*values, most)).fetchone()[0])


def count_in(tx: Transaction, space: str, state: State, most: int) -> int:
    """How many actions are in a state other than confirmed, up to `most`."""
    return _count(tx, f"FROM actions WHERE {_IN_STATE} ORDER BY state", (space, state, state), most)


def count_confirmed(tx: Transaction, space: str, after: int) -> int:
    sql = f"SELECT COUNT(*) FROM actions WHERE seq > ? AND {_IN_ORDER} AND state = 'confirmed'"
    return int(tx.execute(sql, (after, space)).fetchone()[0])


def count_approved(tx: Transaction, space: str, newest: int) -> tuple[int, int]:
    """How many of the `newest` released actions are approved, and how many were read."""
    released = (
        f"SELECT expires_at FROM actions WHERE {_IN_STATE} ORDER BY {_NEWEST_IN_STATE} LIMIT ?"
    )
    sql = f"SELECT COUNT(expires_at), COUNT(*) FROM ({released}) AS capped"
    approved, read = tx.execute(sql, (space, State.RELEASED, State.RELEASED, newest)).fetchone()
    return approved, read


def denied(
    tx: Transaction, space: str, after: int, most: int, id: str | None = None
) -> list[Denied]:
    """The released actions that a run behind `after` was denied for since they last changed.

    Those with a stored payload come first. A run with other content under the id does not count.
    """
    one, ids = ("", ()) if id is None else (" AND id = ?", (id,))
    last = (
        f"SELECT MAX(seq) AS seq FROM ledger WHERE seq > ? AND mode = ? AND state = 'denied'{one} "
        "AND reason NOT IN ('id_conflict', 'reentrant_call', 'cancelled') "
        "AND NOT (reason = 'invalid_input' AND substr(guards, 1, 1) = 'f') GROUP BY id"
    )
    sql = (
        "SELECT actions.seq, actions.id, COALESCE(expires_at, kept_until) IS NOT NULL, "
        f"ledger.seq, ledger.reason FROM ({last}) AS latest CROSS JOIN ledger CROSS JOIN actions "
        "WHERE ledger.seq = latest.seq AND space = ? AND actions.id = ledger.id "
        "AND actions.state = 'released' AND ended_at >= updated_at AND ledger.seq > ledger_seq "
        "ORDER BY 3 DESC, 1 LIMIT ?"
    )
    return [Denied(*row) for row in tx.execute(sql, (after, space, *ids, space, most)).fetchall()]


def reasons(tx: Transaction, space: str, after: int) -> set[str]:
    """Those that the actions behind `after` have."""
    sql = f"SELECT DISTINCT reason FROM actions WHERE seq > ? AND {_IN_ORDER}"
    return {reason for (reason,) in tx.execute(sql, (after, space)).fetchall() if reason}


def count_kept_payloads(tx: Transaction, most: int) -> int:
    return _count(tx, "FROM kept_payloads", (), most)


def oldest_in(
    tx: Transaction, space: str, state: State, after: int, size: int
) -> list[tuple[int, str]]:
    """The `seq` and id of the first actions behind `after`, in a state other than confirmed."""
    sql = f"SELECT seq, id FROM actions WHERE {_IN_STATE} AND seq > ? ORDER BY state, seq LIMIT ?"
    return tx.execute(sql, (space, state, state, after, size)).fetchall()


def payload_chars(tx: Transaction, seq: int | None) -> int:
    """The size of an action's held or kept payload, as JSON."""
    sql = (
        "SELECT length(payload) FROM held_payloads WHERE action = ? "
        "UNION ALL SELECT length(payload) FROM kept_payloads WHERE action = ?"
    )
    return max((chars for (chars,) in tx.execute(sql, (seq, seq)).fetchall()), default=0)


def search(
    tx: Transaction, space: str, wanted: Search, before: int, size: int, most_read: int
) -> tuple[list[tuple[int, str]], int]:
    """The `seq` and id of the newest matches before `before`, and the lowest `seq` in reach.

    That is 0 if the oldest action was in reach.
    """
    values: list[Any]
    if wanted.state in (None, State.CONFIRMED):
        where, order, values = _IN_ORDER, "seq DESC", [space]
        floor = before - most_read if before - most_read > 1 else 0
    else:
        where, order, values = _IN_STATE, _NEWEST_IN_STATE, [space, wanted.state, wanted.state]
        sql = f"SELECT seq FROM actions WHERE {where} AND seq < ? ORDER BY {order} LIMIT 1 OFFSET ?"
        floor = (tx.execute(sql, (*values, before, most_read)).fetchone() or (-1,))[0] + 1
    for test, value in (
        ("seq < ?", before),
        ("seq >= ?", floor),
        ("state = ?", wanted.state if wanted.state == State.CONFIRMED else None),
        ("operation = ?", wanted.operation),
        ("updated_at >= ?", wanted.since),
    ):
        if value is not None:
            where += f" AND {test}"
            values.append(value)
    if wanted.reason == Reason.APPROVED:
        # Also one that has since been tried, and is known not sent.
        where += " AND state IN ('released', 'claimed') AND expires_at IS NOT NULL"
    elif wanted.reason is not None:
        where += f" AND (reason = ? OR seq IN (0{', ?' * len(wanted.denied)}))"
        values += [wanted.reason, *wanted.denied]
    if wanted.text is not None:
        literal = wanted.text.replace("!", "!!").replace("%", "!%").replace("_", "!_")
        has = "LIKE lower(?) ESCAPE '!'"
        where += f" AND (lower(id) {has} OR lower(target) {has})"
        values += [f"%{literal}%"] * 2
    sql = f"SELECT seq, id FROM actions WHERE {where} ORDER BY {order} LIMIT ?"
    return tx.execute(sql, (*values, size)).fetchall(), floor


def rows_to_total(tx: Transaction, window: Window, most: int) -> int:
    """How many rows `usage.used` would read for this window, up to `most`."""
    key, start = "space = ? AND operation = ? AND scope = ?", tx.now - window.per
    sql = f"SELECT since FROM windows WHERE {key} AND per = ? AND field = ?"
    (other_end,) = tx.execute(sql, window).fetchone() or (1e300,)
    span = sorted((start, other_end))
    return _count(tx, f"FROM usage WHERE {key} AND at > ? AND at <= ?", (*window[:3], *span), most)
