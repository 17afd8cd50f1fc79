"""SQL for pauses. A lifted pause stays as a record of who stopped what."""

from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from actlatch.model.text import utc
from actlatch.store.base import Transaction
from actlatch.store.footprint import Footprint, touches
from actlatch.store.row_checks import checked, kinds

# The hook loads this file for every tool call, and seldom finds a pause.
if TYPE_CHECKING:
    from actlatch.model.records import Pause

_IN_FORCE = "SELECT operation, reason, actor, at FROM pauses WHERE lifted_at IS NULL"
_PAUSE = kinds(str, str | None, str, float)
_LIFT = kinds(str | None, float | None)


class PastPause(NamedTuple):
    """`lifted_by` and `lifted_at` are None while the pause is in force."""

    pause: "Pause"
    lifted_by: str | None
    lifted_at: datetime | None


def _pause(*row: object) -> "Pause":
    from actlatch.model.records import Pause

    operation, reason, by, at = checked("a pause", row, _PAUSE)
    return Pause(operation=operation or None, reason=reason, by=by, at=utc(at))


def stopping(tx: Transaction, operation: str) -> "Pause | None":
    """A pause that covers `operation`, if there is one."""
    tx.survey()
    if not tx.has_pauses:
        return None
    row = tx.execute(f"{_IN_FORCE} AND operation IN ('', ?) LIMIT 1", (operation,)).fetchone()
    return None if row is None else _pause(*row)


def in_force(tx: Transaction) -> tuple["Pause", ...]:
    return tuple(_pause(*row) for row in tx.execute(f"{_IN_FORCE} ORDER BY seq", ()).fetchall())


def newest(tx: Transaction, count: int) -> list[PastPause]:
    sql = (
        "SELECT operation, reason, actor, at, lifted_by, lifted_at FROM pauses "
        "ORDER BY seq DESC LIMIT ?"
    )
    found = []
    for row in tx.execute(sql, (count,)).fetchall():
        by, at = checked("a pause", row[4:], _LIFT)
        found.append(PastPause(_pause(*row[:4]), by, None if at is None else utc(at)))
    return found


def _without_locks(**_named: object) -> Footprint:
    """So that no frozen writer can hold up a pause. Two that are added at once both stand."""
    footprint = Footprint("pauses", urgent=True)
    footprint.locks.clear()
    return footprint


@touches(_without_locks)
def add(tx: Transaction, operation: str | None, reason: str | None, by: str) -> None:
    """Pause `operation`, or with None everything. This replaces an earlier such pause.

    Writers that have already begun may not see it. `Store.outlast_writers` waits for them.
    """
    _lift(tx, by, " AND operation = ?", operation or "")
    tx.has_pauses = None
    tx.insert("pauses", "operation, reason, actor, at", (operation or "", reason, by, tx.now))


def lift(tx: Transaction, operation: str | None, by: str) -> None:
    """End the pause of one operation, or with None every pause."""
    if operation is None:
        _lift(tx, by, "")
    else:
        _lift(tx, by, " AND operation = ?", operation)


def _lift(tx: Transaction, by: str, test: str, *values: str) -> None:
    sql = f"UPDATE pauses SET lifted_by = ?, lifted_at = ? WHERE lifted_at IS NULL{test}"
    tx.queue(sql, (by, tx.now, *values))
