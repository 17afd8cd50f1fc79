"""Moving a stored action. Every change of state goes through `try_move`, and so the table."""

from collections.abc import Mapping

from actlatch.lifecycle import table
from actlatch.lifecycle.machine import fire_again
from actlatch.model.records import CONFLICT, NOTE
from actlatch.model.states import IN_FLIGHT, Mode, Reason, State, Verdict
from actlatch.store import actions, kept, ledger, usage
from actlatch.store.base import Transaction
from actlatch.store.rows import Entry, StoredAction

_NO_VERDICTS: Mapping[str, Verdict] = {}


def _judge_action(
    action: StoredAction, now: float, token: str | None, proof: str | None
) -> dict[str, Verdict]:
    """The guards of `table.ACTION_GUARDS` that pass. The rest get no verdict, and so block."""
    passed = [] if proof is None else [proof]
    if token is not None and action.token == token:
        passed.append(table.HAS_TOKEN)
    if not action.is_leased(now):
        passed += (table.LEASE_OVER, table.QUIET)
    if action.approved or action.kept_until is not None:
        passed.append(table.HAS_PAYLOAD)
    if action.repeatable:
        passed.append(table.REPEATABLE)
    if not action.resends:
        passed.append(table.ONLY_CALL)
    if action.expires_at is not None and action.expires_at <= now:
        passed.append(table.HOLD_OVER)
    return dict.fromkeys(passed, Verdict.PASSED)


def try_move(
    tx: Transaction,
    action: StoredAction,
    trigger: str,
    reason: str | None = None,
    *,
    verdicts: Mapping[str, Verdict] = _NO_VERDICTS,
    mode: Mode | None = None,
    word: str | None = None,
    token: str | None = None,
    proof: str | None = None,
    run_id: str | None = None,
    by: str | None = None,
    code: str | None = None,
    note: str | None = None,
) -> bool:
    """Make the move if the table and its guards allow it. The caller then saves the action.

    `token` is that of the run that asks for the move, and `proof` names the guard that the caller's
    evidence meets. `run_id` only goes into the history.
    """
    source, verdicts = action.state, {**verdicts, **_judge_action(action, tx.now, token, proof)}
    dest = fire_again(source, trigger, verdicts, mode, word)
    if dest is None:
        return False
    action.state, action.reason, action.code, action.updated_at = dest, reason, code, tx.now
    action.unsaved.append(Entry(tx.now, trigger, source, dest, reason, run_id, by, note or code))
    if dest in (State.CONFIRMED, State.FAILED):
        kept.erase(tx, action)
    # An action that leaves `unknown` loses its approval, unless its own call proved that nothing
    # was sent.
    if dest in (State.CONFIRMED, State.FAILED) or (
        source is State.UNKNOWN and trigger != "release"
    ):
        actions.erase_payload(tx, action)
    if dest is State.RELEASED:
        if source in (State.SUBMITTED, State.UNKNOWN):
            usage.recount(tx, action, False)
        if action.contradicted:
            # The destination is known to have it, so confirm it before it can be sent again.
            move(tx, action, "confirm", Reason.CONFIRMED_LATE, proof=table.ARRIVED)
    elif source is State.RELEASED and dest is State.CONFIRMED:
        usage.recount(tx, action, True)
    return True


def move(
    tx: Transaction,
    action: StoredAction,
    trigger: str,
    reason: str | None = None,
    *,
    token: str | None = None,
    proof: str | None = None,
    run_id: str | None = None,
    code: str | None = None,
) -> None:
    """Make a move that the caller knows to be allowed."""
    if not try_move(
        tx, action, trigger, reason, token=token, proof=proof, run_id=run_id, code=code
    ):
        raise RuntimeError(f"The lifecycle does not allow this {trigger} from {action.state}.")


def remark(
    tx: Transaction,
    action: StoredAction,
    kind: str,
    text: str,
    run_id: str | None = None,
    by: str | None = None,
) -> None:
    """Add to the history without a move."""
    action.unsaved.append(Entry(tx.now, kind, action.state, action.state, None, run_id, by, text))


def contradict(tx: Transaction, action: StoredAction, text: str, run_id: str | None) -> None:
    """Record proof that the effect happened, for an action whose state says otherwise."""
    remark(tx, action, CONFLICT, text, run_id)
    action.contradicted = 1
    if action.state is State.RELEASED:
        move(tx, action, "confirm", Reason.CONFIRMED_LATE, proof=table.ARRIVED, run_id=run_id)
    elif action.state in (State.CLAIMED, State.RECHECKED):
        drop_claim(tx, action, Reason.CONFLICT, proof=table.OVERRULED)


def drop_claim(
    tx: Transaction,
    action: StoredAction,
    reason: str,
    code: str | None = None,
    *,
    token: str | None = None,
    proof: str | None = None,
) -> None:
    """Release an action that is not yet submitted."""
    move(tx, action, "release", reason, token=token, proof=proof, run_id=action.token, code=code)
    action.token = None
    action.end_lease()


def is_due(action: StoredAction, now: float) -> bool:
    """Whether a lease, a hold, an approval or the time for a kept payload has run out."""
    if action.kept_until is not None and action.kept_until <= now:
        return True
    if action.state in IN_FLIGHT:
        return not action.is_leased(now)
    if action.expires_at is None:
        return False
    # An unknown keeps its approval only while its call may still prove that it sent nothing.
    return action.expires_at <= now or (action.state is State.UNKNOWN and not action.is_leased(now))


def expire(tx: Transaction, action: StoredAction) -> None:
    """Settle whatever has run out, and save it. This never sends."""
    while is_due(action, tx.now):
        if action.kept_until is not None and action.kept_until <= tx.now:
            kept.erase(tx, action)
            remark(tx, action, NOTE, "the time for its kept payload ran out")
        elif action.state is State.SUBMITTED:
            # The token stays, so that a worker that was only slow can still give its answer.
            trigger = "abandon" if action.repeatable else "doubt"
            move(tx, action, trigger, Reason.UNKNOWN_AFTER_CRASH, run_id=action.token)
            ledger.note_silence(tx, action.ledger_seq, action.state, Reason.UNKNOWN_AFTER_CRASH)
        elif action.state in IN_FLIGHT:
            drop_claim(tx, action, Reason.LEASE_EXPIRED)
            ledger.note_silence(tx, action.ledger_seq, State.RELEASED, Reason.LEASE_EXPIRED)
        elif action.state is State.HELD:
            move(tx, action, "expire", Reason.APPROVAL_EXPIRED)
            actions.erase_payload(tx, action)
        elif action.state is State.UNKNOWN:
            actions.erase_payload(tx, action)
        else:
            actions.erase_payload(tx, action)
            action.reason, action.updated_at = Reason.APPROVAL_EXPIRED, tx.now
            remark(tx, action, NOTE, "the approval expired unused")
        actions.save(tx, action)


def load_settled(tx: Transaction, space: str, id: str) -> StoredAction | None:
    """Load an action in order to change it, and first settle whatever has run out."""
    action = actions.load(tx, space, id)
    if action is not None:
        expire(tx, action)
    return action
