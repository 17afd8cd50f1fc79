"""SQL that counts the moves in a store."""

from typing import NamedTuple

from actlatch.store.base import Transaction


class Traffic(NamedTuple):
    """`moves` is keyed by source, trigger and destination, and the others by state.

    `unstored` counts the runs that stored no action, and so are only in the ledger.
    """

    moves: dict[tuple[str, str, str], int]
    unstored: dict[str, int]
    standing: dict[str, int]


def count(tx: Transaction, space: str, operation: str | None) -> Traffic:
    only, values = ("", ()) if operation is None else (" AND operation = ?", (operation,))
    moves = tx.execute(
        "SELECT source, move, dest, COUNT(*) FROM history JOIN actions ON seq = action "
        f"WHERE space = ?{only} AND source <> dest GROUP BY source, move, dest",
        (space, *values),
    ).fetchall()
    unstored = tx.execute(
        f"SELECT state, COUNT(*) FROM ledger WHERE mode {'=' if space == 'mock' else '<>'} 'mock'"
        f"{only} AND state IN ('denied', 'previewed') GROUP BY state",
        values,
    ).fetchall()
    standing = tx.execute(
        f"SELECT state, COUNT(*) FROM actions WHERE space = ?{only} GROUP BY state",
        (space, *values),
    ).fetchall()
    by_move = {(source, trigger, dest): n for source, trigger, dest, n in moves}
    return Traffic(by_move, dict(unstored), dict(standing))
