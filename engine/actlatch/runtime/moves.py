"""Moving a stored action. Every change of state passes through `move`, and so through the table."""

from collections.abc import Mapping

from actlatch.lifecycle.machine import fire_again
from actlatch.model.records import CONFLICT, NOTE
from actlatch.model.states import IN_FLIGHT, Mode, Reason, State, Verdict
from actlatch.store import actions, ledger, usage
from actlatch.store.base import Transaction
from actlatch.store.rows import Entry, StoredAction

_NO_VERDICTS: Mapping[str, Verdict] = {}


def try_move(
    tx: Transaction,
    action: StoredAction,
    trigger: str,
    reason: str | None = None,
    *,
    verdicts: Mapping[str, Verdict] = _NO_VERDICTS,
    mode: Mode | None = None,
    word: str | None = None,
    run_id: str | None = None,
    by: str | None = None,
    code: str | None = None,
    note: str | None = None,
) -> bool:
    """Make the move if the table and its guards allow it. The caller then saves the action."""
    source = action.state
    dest = fire_again(source, trigger, verdicts, mode, word)
    if dest is None:
        return False
    action.state, action.reason, action.code, action.updated_at = dest, reason, code, tx.now
    action.unsaved.append(Entry(tx.now, trigger, source, dest, reason, run_id, by, note or code))
    if dest in (State.CONFIRMED, State.FAILED) or (source is State.UNKNOWN and by is not None):
        actions.erase_payload(tx, action)
    if dest is State.RELEASED:
        if source in (State.SUBMITTED, State.UNKNOWN):
            usage.recount(tx, action, False)
        if action.contradicted:
            # The destination is known to have it, so the way to another submission stays shut.
            move(tx, action, "confirm", Reason.CONFIRMED_LATE)
    elif source is State.RELEASED and dest is State.CONFIRMED:
        usage.recount(tx, action, True)
    return True


def move(
    tx: Transaction,
    action: StoredAction,
    trigger: str,
    reason: str | None = None,
    *,
    run_id: str | None = None,
    code: str | None = None,
) -> None:
    """Make a move that has no guard."""
    if not try_move(tx, action, trigger, reason, run_id=run_id, code=code):
        raise RuntimeError(f"The lifecycle has no {trigger} from {action.state}.")


def remark(
    tx: Transaction, action: StoredAction, kind: str, text: str, run_id: str | None = None
) -> None:
    """Add to the history without a move."""
    action.unsaved.append(Entry(tx.now, kind, action.state, action.state, None, run_id, None, text))


def contradict(tx: Transaction, action: StoredAction, text: str, run_id: str | None) -> None:
    """Record proof that the effect happened, when the state has moved on as if it had not."""
    remark(tx, action, CONFLICT, text, run_id)
    action.contradicted = 1
    if action.state is State.RELEASED:
        move(tx, action, "confirm", Reason.CONFIRMED_LATE, run_id=run_id)
    elif action.state in (State.CLAIMED, State.RECHECKED):
        drop_claim(tx, action, Reason.CONFLICT)


def drop_claim(tx: Transaction, action: StoredAction, reason: str, code: str | None = None) -> None:
    """Release an action that is not yet submitted."""
    run_id, action.token = action.token, None
    action.end_lease()
    move(tx, action, "release", reason, run_id=run_id, code=code)


def is_due(action: StoredAction, now: float) -> bool:
    """Whether a lease, a hold or an approval has run out."""
    if action.state in IN_FLIGHT:
        return not action.is_leased(now)
    if action.expires_at is None:
        return False
    # An unknown keeps its approval only while its call may still prove that it sent nothing.
    return action.expires_at <= now or (action.state is State.UNKNOWN and not action.is_leased(now))


def expire(tx: Transaction, action: StoredAction) -> None:
    """Settle whatever has run out, and save it. This never sends."""
    while is_due(action, tx.now):
        if action.state is State.SUBMITTED:
            # The token stays, so that a worker that was only slow can still give its answer.
            move(tx, action, "doubt", Reason.UNKNOWN_AFTER_CRASH, run_id=action.token)
            ledger.note_silence(tx, action.ledger_seq, State.UNKNOWN, Reason.UNKNOWN_AFTER_CRASH)
        elif action.state in IN_FLIGHT:
            drop_claim(tx, action, Reason.LEASE_EXPIRED)
            ledger.note_silence(tx, action.ledger_seq, State.RELEASED, Reason.LEASE_EXPIRED)
        elif action.state is State.HELD:
            actions.erase_payload(tx, action)
            move(tx, action, "expire", Reason.APPROVAL_EXPIRED)
        elif action.state is State.UNKNOWN:
            actions.erase_payload(tx, action)
        else:
            actions.erase_payload(tx, action)
            action.reason, action.updated_at = Reason.APPROVAL_EXPIRED, tx.now
            remark(tx, action, NOTE, "the approval expired unused")
        actions.save(tx, action)


def load_settled(tx: Transaction, space: str, id: str) -> StoredAction | None:
    """Load an action in order to change it. Whoever meets something expired settles it."""
    action = actions.load(tx, space, id)
    if action is not None:
        expire(tx, action)
    return action
