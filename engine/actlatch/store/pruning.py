"""SQL for pruning. Each function does one short transaction's worth, so that runs can go on.

What blocks a repeat stays: each action's row, and each acknowledgement.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from actlatch.store.base import Store, Transaction
from actlatch.store.row_checks import ascending, damaged

STRIDE = 2000

# Confirmed or failed, with no call that may yet answer, and no conflict for an audit to report.
_SETTLED = (
    "actions.state IN ('confirmed', 'failed') AND COALESCE(actions.lease_until, 0) < ? "
    "AND NOT EXISTS (SELECT 1 FROM history WHERE action = actions.seq AND move = 'conflict')"
)


def strides(store: Store, table: str) -> Iterator[int]:
    """The first `seq` of each stride through the rows that `table` has now. Gaps are skipped."""

    def first_behind(after: int, tx: Transaction) -> list[Any]:
        sql = f"SELECT seq FROM {table} WHERE seq > ? ORDER BY seq LIMIT 1"
        return ascending(f"the table {table}", tx.execute(sql, (after,)).fetchall(), after)

    (last,) = store.read(lambda tx: tx.execute(f"SELECT MAX(seq) FROM {table}", ()).fetchone())
    after = 0
    while after < (last or 0) and (found := store.read(partial(first_behind, after))):
        yield found[0][0]
        after = _last(found[0][0])


def _last(first: int) -> int:
    """The last `seq` of a stride, within what a database can hold."""
    return min(first + STRIDE, 2**63) - 1


def _old_actions(
    space: str, before: float, first: int, tx: Transaction
) -> tuple[str, tuple[Any, ...]]:
    """FROM and WHERE for the settled actions that last changed `before`, and their values."""
    sql = (
        "FROM actions WHERE seq BETWEEN ? AND ? AND '' || space = ? AND entries > 0 "
        f"AND updated_at < ? AND {_SETTLED} "
        "AND NOT EXISTS (SELECT 1 FROM evidence WHERE action = actions.seq AND at >= ?)"
    )
    return sql, (first, _last(first), space, before, tx.now, before)


def _old_runs(
    space: str, before: float, first: int, tx: Transaction
) -> tuple[str, tuple[Any, ...]]:
    """FROM and WHERE for the runs that started `before`, unless their action is unsettled."""
    sql = (
        "FROM ledger WHERE seq BETWEEN ? AND ? AND started_at < ? "
        f"AND mode {'=' if space == 'mock' else '<>'} 'mock' AND NOT EXISTS "
        f"(SELECT 1 FROM actions WHERE space = ? AND id = ledger.id AND NOT ({_SETTLED}))"
    )
    return sql, (first, _last(first), before, space, tx.now)


def count_old(table: str, space: str, before: float, first: int, tx: Transaction) -> int:
    """What `prune_actions` or `prune_ledger` would return."""
    old, values = (_old_runs if table == "ledger" else _old_actions)(space, before, first, tx)
    return int(tx.execute(f"SELECT COUNT(*) {old}", values).fetchone()[0])


def prune_actions(space: str, before: float, first: int, tx: Transaction) -> int:
    """Drop the history, result and evidence of old actions."""
    old, values = _old_actions(space, before, first, tx)
    chosen = f"SELECT seq {old}"
    for table in ("history", "evidence", "verify_answers"):
        tx.execute(f"DELETE FROM {table} WHERE action IN ({chosen})", values)
    # A failed action can be reopened and held again, so who asked for it still counts.
    tx.execute(f"DELETE FROM requesters WHERE action IN ({chosen} AND state = 'confirmed')", values)
    changes = "entries = 0, pruned_in = state, result = NULL, mark = NULL"
    count = tx.execute(f"UPDATE actions SET {changes} WHERE seq IN ({chosen})", values).rowcount
    tx.erased = count > 0
    return count


def prune_ledger(space: str, before: float, first: int, tx: Transaction) -> int:
    old, values = _old_runs(space, before, first, tx)
    return tx.execute(f"DELETE {old}", values).rowcount


def prune_usage(
    space: str, before: float, after: tuple[str, str], tx: Transaction
) -> tuple[str, str] | None:
    """Drop what limits counted `before`, from the scope `after` on. Returns where to go on."""
    rows = tx.execute(
        "SELECT operation, scope, at FROM usage WHERE space = ? AND (operation, scope) >= (?, ?) "
        f"AND at < ? ORDER BY operation, scope, at LIMIT {STRIDE}",
        (space, *after, before),
    ).fetchall()
    key = "space = ? AND operation = ? AND scope = ?"
    for scope, until in {(operation, scope): at for operation, scope, at in rows}.items():
        sql = f"DELETE FROM usage WHERE {key} AND at <= ?"
        if not tx.execute(sql, (space, *scope, until)).rowcount:
            # The rows were found but cannot be deleted, so pruning would loop for ever.
            raise damaged("what a limit has counted")
        # Drop each kept total that includes the deleted rows, since they can no longer be
        # subtracted.
        tx.execute(f"DELETE FROM windows WHERE {key} AND since < ?", (space, *scope, until))
    return (rows[-1][0], rows[-1][1]) if rows else None


def pruned_actions(tx: Transaction, space: str, operation: str | None = None) -> int:
    """How many actions lost their history, so that no view says that a move never happened."""
    only, values = ("", ()) if operation is None else (" AND operation = ?", (operation,))
    sql = f"SELECT COUNT(*) FROM actions WHERE space = ?{only} AND pruned_in IS NOT NULL"
    return int(tx.execute(sql, (space, *values)).fetchone()[0])
