"""SQL that sums a store up. It selects no payload and no result, and is the same in any dialect.

A function that takes `after` reads only the rows behind that `seq`.
"""

from collections.abc import Sequence

from actlatch.model.records import CONFLICT
from actlatch.model.states import State
from actlatch.store.base import Transaction


def _runs(space: str, after: int = 0) -> str:
    return f"FROM ledger WHERE seq > {after:d} AND mode {'=' if space == 'mock' else '<>'} 'mock'"


def run_span(tx: Transaction, space: str, after: int = 0) -> tuple[int, float, float]:
    """How many runs there are, and when the first and the last began."""
    sql = f"SELECT COUNT(*), MIN(started_at), MAX(started_at) {_runs(space, after)}"
    count, first, last = tx.execute(sql, ()).fetchone()
    return count, first or 0.0, last or 0.0


def runs_by_period(
    tx: Transaction, space: str, ends: Sequence[float], after: int = 0
) -> list[tuple[int, str, int, int]]:
    """Rows of period, state, replayed and count. Period n ends just before `ends[n]`."""
    # Not by division: a cast truncates in SQLite and rounds in PostgreSQL, and FLOOR is optional.
    cases = " ".join(f"WHEN started_at < ? THEN {n}" for n in range(len(ends)))
    runs = _runs(space, after)
    periods = f"SELECT CASE {cases} ELSE {len(ends) - 1} END AS n, state, replayed {runs}"
    sql = f"SELECT n, state, replayed, COUNT(*) FROM ({periods}) AS r GROUP BY n, state, replayed"
    return tx.execute(sql, tuple(ends)).fetchall()


def denials(
    tx: Transaction, space: str, guard_reasons: Sequence[str], after: int = 0
) -> list[tuple[str, str, int, float]]:
    """Rows of reason, operation, count and latest start.

    A denial after the claim leaves a run `released`, not `denied`.
    """
    marks = ", ".join("?" * len(guard_reasons))
    sql = (
        f"SELECT reason, operation, COUNT(*), MAX(started_at) {_runs(space, after)} "
        f"AND (state = ? OR (state = ? AND reason IN ({marks}))) GROUP BY reason, operation"
    )
    return tx.execute(sql, (State.DENIED, State.RELEASED, *guard_reasons)).fetchall()


def before_newest_runs(tx: Transaction, space: str, count: int) -> int:
    """The `seq` behind which the ledger has its newest `count` rows."""
    sql = f"SELECT seq {_runs(space)} ORDER BY seq DESC LIMIT 1 OFFSET ?"
    row = tx.execute(sql, (count,)).fetchone()
    return 0 if row is None else int(row[0])


def other_policies(
    tx: Transaction, space: str, digest: str, newest: int, since: float
) -> tuple[int, float | None]:
    """How many of the `newest` runs began `since` under another policy, and when the last did."""
    runs = f"SELECT policy_digest, started_at {_runs(space)} ORDER BY seq DESC LIMIT ?"
    sql = (
        f"SELECT COUNT(*), MAX(started_at) FROM ({runs}) AS r "
        "WHERE policy_digest <> ? AND started_at >= ?"
    )
    count, latest = tx.execute(sql, (newest, digest, since)).fetchone()
    return count, latest


def conflicts(tx: Transaction, space: str, after: int = 0) -> int:
    """How many actions had a late answer that disagreed with the store."""
    sql = (
        "SELECT COUNT(*) FROM actions WHERE '' || space = ? "
        "AND seq IN (SELECT action FROM history WHERE action > ? AND move = ?)"
    )
    return int(tx.execute(sql, (space, after, CONFLICT)).fetchone()[0])


def approved(tx: Transaction, space: str) -> int:
    """How many actions have an approval that is not used yet."""
    sql = (
        "SELECT COUNT(*) FROM actions WHERE '' || space = ? AND state IN (?, ?) "
        "AND seq IN (SELECT action FROM held_payloads)"
    )
    return int(tx.execute(sql, (space, State.RELEASED, State.CLAIMED)).fetchone()[0])
