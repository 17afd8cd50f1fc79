"""How much of a store's past is gone, so that no view takes silence for "never"."""

from actlatch.store.base import Transaction


def pruned_actions(tx: Transaction, space: str, operation: str | None = None) -> int:
    only, values = ("", ()) if operation is None else (" AND operation = ?", (operation,))
    sql = f"SELECT COUNT(*) FROM actions WHERE space = ?{only} AND pruned_in IS NOT NULL"
    return int(tx.execute(sql, (space, *values)).fetchone()[0])
