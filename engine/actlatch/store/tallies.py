"""SQL for the metrics, which are read every few seconds from a store of any size."""

from typing import NamedTuple

from actlatch.store.base import Transaction

# How many rows one query reads, so that none holds a snapshot for long.
STRIDE = 50_000


class Bookmark(NamedTuple):
    """An action's row. With its time, it also tells a store from a restored copy."""

    seq: int
    created_at: float


class Unconfirmed(NamedTuple):
    """The actions of one operation in one state. `since` is when the oldest got there."""

    operation: str
    state: str
    actions: int
    since: float


def has_row(tx: Transaction, bookmark: Bookmark) -> bool:
    sql = "SELECT created_at FROM actions WHERE seq = ?"
    row = tx.execute(sql, (bookmark.seq,)).fetchone()
    return row is not None and row[0] == bookmark.created_at


def added(
    tx: Transaction, space: str, after: int, until: int
) -> tuple[dict[str, int], Bookmark | None]:
    """Count a stride of the actions behind `after` by operation, and say where it ended."""
    stride = f"SELECT seq FROM actions WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT {STRIDE}"
    sql = f"SELECT seq, created_at FROM actions WHERE seq = (SELECT MAX(seq) FROM ({stride}) AS s)"
    if (last := tx.execute(sql, (after, until)).fetchone()) is None:
        return {}, None
    return by_operation(tx, space, after, last[0]), Bookmark(*last)


def by_operation(tx: Transaction, space: str, after: int, until: int = 2**63 - 1) -> dict[str, int]:
    # An expression has no index, so this goes by `seq` and not through the whole space.
    sql = (
        "SELECT operation, COUNT(*) FROM actions WHERE seq > ? AND seq <= ? AND '' || space = ? "
        "GROUP BY operation"
    )
    return dict(tx.execute(sql, (after, until, space)).fetchall())


def unconfirmed(tx: Transaction, space: str) -> list[Unconfirmed]:
    """It reads the partial index's rows only. A resend does not make a doubt any younger."""
    since = "CASE WHEN state = 'unknown' AND resends > 0 THEN submitted_at ELSE updated_at END"
    sql = (
        f"SELECT operation, state, COUNT(*), MIN({since}) FROM actions "
        "WHERE space = ? AND state <> 'confirmed' GROUP BY state, operation"
    )
    return [Unconfirmed(*row) for row in tx.execute(sql, (space,)).fetchall()]
