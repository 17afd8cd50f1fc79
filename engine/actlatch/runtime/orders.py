"""The transactions behind an operator's orders. One that is refused changes nothing."""

from actlatch.lifecycle.table import HAS_APPROVAL, QUIET
from actlatch.model.errors import OperatorError
from actlatch.model.states import Reason, State, Verdict
from actlatch.model.text import printable
from actlatch.runtime import wording
from actlatch.runtime.moves import drop_claim, expire, is_due, load_settled, try_move
from actlatch.runtime.setting import Setting
from actlatch.store import actions, ledger, pauses
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction

RESOLUTIONS = {
    "safe": Reason.RESOLVED_SAFE,
    "complete": Reason.RESOLVED_COMPLETE,
    "failed": Reason.RESOLVED_FAILED,
}
_NEEDS = {
    "resolve": State.UNKNOWN,
    "reopen": State.FAILED,
    "approve": State.HELD,
    "reject": State.HELD,
}


class NotQuiet(OperatorError):
    """A call for the action may still be running, under the lease that ends at `lease_until`."""

    def __init__(self, message: str, lease_until: float | None = None) -> None:
        super().__init__(message)
        self.lease_until = lease_until


def no_such_action(setting: Setting, id: str) -> OperatorError:
    return OperatorError(f"There is no {setting.space} action with the id {printable(id, 200)}.")


def give(
    setting: Setting,
    id: str,
    trigger: str,
    word: str | None,
    by: str,
    note: str | None,
    tx: Transaction,
) -> StoredAction:
    """Resolve, reopen, approve or reject."""
    action = load_settled(tx, setting.space, id)
    if action is None:
        raise no_such_action(setting, id)
    takes_back = trigger == "reject" and action.approved
    if action.state is not _NEEDS[trigger] and not takes_back:
        needed = "held or approved" if trigger == "reject" else _NEEDS[trigger]
        raise OperatorError(
            f"Cannot {trigger} {id}, since it is not {needed}. " + wording.stored(setting, action)
        )
    if trigger == "approve":
        # The approval lasts as long as the hold did, counted from now.
        action.expires_at = tx.now + (action.expires_at or 0) - action.updated_at
    elif action.state is State.CLAIMED:
        drop_claim(tx, action, Reason.REJECTED)
        ledger.note_silence(tx, action.ledger_seq, State.FAILED, Reason.REJECTED)
    reasons = {"reopen": Reason.REOPENED, "approve": Reason.APPROVED, "reject": Reason.REJECTED}
    reason = reasons[trigger] if word is None else RESOLUTIONS[word]
    facts = {QUIET: not action.is_leased(tx.now), HAS_APPROVAL: action.approved}
    verdicts = {name: Verdict.PASSED if holds else Verdict.FAILED for name, holds in facts.items()}
    if not try_move(tx, action, trigger, reason, verdicts=verdicts, word=word, by=by, note=note):
        raise NotQuiet(
            f"Cannot let {id} run again: its call is still running, and may yet send. "
            "Wait for it to end or stop its process, then check the destination again.",
            action.lease_until,
        )
    actions.save(tx, action)
    return action


def resume(operation: str | None, by: str, tx: Transaction) -> None:
    if operation is not None and operation not in {p.operation for p in pauses.in_force(tx)}:
        raise OperatorError(
            f"{printable(operation)} has no pause of its own. "
            "To lift every pause, resume without naming an operation."
        )
    pauses.lift(tx, operation, by)


def find_due(space: str, tx: Transaction) -> list[str]:
    """The ids of the actions whose lease, hold or approval has run out."""
    working = actions.unconfirmed(tx, space, State.CLAIMED, State.RECHECKED, State.SUBMITTED)
    found = (*working, *actions.with_payload(tx, space))
    return list(dict.fromkeys(action.id for action in found if is_due(action, tx.now)))


def recover(space: str, ids: list[str], tx: Transaction) -> list[StoredAction]:
    loaded = (actions.load(tx, space, id) for id in ids)
    due = [action for action in loaded if action is not None and is_due(action, tx.now)]
    for action in due:
        expire(tx, action)
    return due
