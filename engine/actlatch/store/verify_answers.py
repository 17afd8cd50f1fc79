"""SQL for the last answer of `verify` that settled nothing, which helps a person to decide."""

from datetime import datetime
from typing import NamedTuple

from actlatch.model.text import utc
from actlatch.store import actions
from actlatch.store.base import Transaction
from actlatch.store.footprint import Footprint, touches
from actlatch.store.row_checks import checked, kinds
from actlatch.store.rows import StoredAction

_ANSWER = kinds(float, str | None)


class Answer(NamedTuple):
    """`error` names what went wrong, if that is known. It is None if the answer was "not there"."""

    at: datetime
    error: str | None


@touches(lambda action, _error: Footprint().lock(actions.lock(action.space, action.id), True))
def record(action: StoredAction, error: str | None, tx: Transaction) -> None:
    tx.queue(
        "INSERT INTO verify_answers VALUES (?, ?, ?, ?) ON CONFLICT (action) DO UPDATE "
        "SET submission = excluded.submission, at = excluded.at, error = excluded.error",
        (action.seq, action.submissions, tx.now, error),
    )


def last(tx: Transaction, action: StoredAction) -> Answer | None:
    """An answer about an earlier submission says nothing of this one."""
    sql = "SELECT at, error FROM verify_answers WHERE action = ? AND submission = ?"
    row = tx.execute(sql, (action.seq, action.submissions)).fetchone()
    if row is None:
        return None
    at, error = checked("an answer of verify", row, _ANSWER)
    return Answer(utc(at), error)
