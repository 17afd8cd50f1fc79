"""SQL for the payloads that `keep_payload` keeps while an action is unsettled."""

from typing import NamedTuple

from actlatch.store.base import Transaction
from actlatch.store.row_checks import checked, json_object, kinds
from actlatch.store.rows import StoredAction

_KEPT = kinds(str, int, str | None)


class Kept(NamedTuple):
    """`revivable` says that the payload alone is enough to make the same call again."""

    payload: str
    revivable: bool
    destination: str | None


def keep(tx: Transaction, action: StoredAction, kept: Kept) -> None:
    """The action is saved already, with its `kept_until`."""
    values = (action.seq, kept.payload, int(kept.revivable), kept.destination)
    tx.queue(
        "INSERT INTO kept_payloads VALUES (?, ?, ?, ?) ON CONFLICT (action) "
        "DO UPDATE SET revivable = excluded.revivable, destination = excluded.destination",
        values,
    )


def load(tx: Transaction, action: StoredAction) -> Kept | None:
    if action.kept_until is None:
        return None
    sql = "SELECT payload, revivable, destination FROM kept_payloads WHERE action = ?"
    row = tx.execute(sql, (action.seq,)).fetchone()
    if row is None:
        return None
    payload, revivable, destination = checked("a kept payload", row, _KEPT)
    json_object("a kept payload", payload)
    return Kept(payload, bool(revivable), destination)


def erase(tx: Transaction, action: StoredAction) -> None:
    if action.kept_until is not None:
        tx.queue("DELETE FROM kept_payloads WHERE action = ?", (action.seq,))
        action.kept_until = None
        tx.erased = True
