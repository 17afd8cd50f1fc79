"""SQL for the people of a hold: who asked for the action, and who has approved it."""

import json
from typing import NamedTuple

from actlatch.store import actions
from actlatch.store.base import Transaction
from actlatch.store.row_checks import checked, damaged, json_object, kinds
from actlatch.store.rows import StoredAction

_WHAT = "a hold"
_HOLD = kinds(str | None, str | None)
_NAME = kinds(str)


class Ballot(NamedTuple):
    """The votes of one hold. `run_id` made it, and is empty for a hold of an older release.

    `approvers` and `needed` are what the policy said then, for an operator who has no policy.
    """

    run_id: str = ""
    approvers: tuple[str, ...] = ()
    needed: int = 1
    votes: tuple[str, ...] = ()


def load(tx: Transaction, action: StoredAction) -> Ballot:
    sql = "SELECT hold, votes FROM held_payloads WHERE action = ?"
    row = tx.execute(sql, (action.seq,)).fetchone() or (None, None)
    run_id, text = checked(_WHAT, row, _HOLD)
    if text is None:
        return Ballot(run_id or "")
    match json_object(_WHAT, text):
        case {"approvers": list(approvers), "needed": int(needed), "votes": list(votes)} if all(
            isinstance(name, str) for name in (*approvers, *votes)
        ):
            return Ballot(run_id or "", tuple(approvers), needed, tuple(votes))
    raise damaged(_WHAT)


def save(tx: Transaction, action: StoredAction, ballot: Ballot) -> None:
    """The ballot is part of the held payload's row, and so is erased with it."""
    tx.changes(actions.lock(action.space, action.id))
    fields = ballot._asdict()
    run_id = fields.pop("run_id")
    sql = "UPDATE held_payloads SET hold = ?, votes = ? WHERE action = ?"
    tx.queue(sql, (run_id or None, json.dumps(fields), action.seq))


def requesters(tx: Transaction, action: StoredAction) -> tuple[str, ...]:
    sql = "SELECT name FROM requesters WHERE action = ?"
    rows = tx.execute(sql, (action.seq,)).fetchall()
    return tuple(sorted(checked("a requester", row, _NAME)[0] for row in rows))


def add_requester(tx: Transaction, action: StoredAction, name: str) -> None:
    tx.changes(actions.lock(action.space, action.id))
    tx.queue("INSERT INTO requesters VALUES (?, ?) ON CONFLICT DO NOTHING", (action.seq, name))


def add_last_requester(tx: Transaction, action: StoredAction) -> None:
    """Add whoever asked for the action's last run, unless that run is pruned."""
    sql = "SELECT asked_by FROM ledger WHERE seq = ? AND id = ? AND asked_by IS NOT NULL"
    if row := tx.execute(sql, (action.ledger_seq, action.id)).fetchone():
        add_requester(tx, action, checked("a requester", row, _NAME)[0])
