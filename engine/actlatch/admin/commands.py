"""The transactions behind an operator's commands. One that is refused changes nothing."""

from enum import Enum
from typing import NamedTuple

import attrs

from actlatch.admin.standing import seen_as
from actlatch.lifecycle import table
from actlatch.lifecycle.votes import Hold
from actlatch.model.errors import OperatorError
from actlatch.model.records import NOTE
from actlatch.model.results import result_json
from actlatch.model.states import Reason, State
from actlatch.model.text import person, printable
from actlatch.policy.people import CHAT
from actlatch.run import messages
from actlatch.run.call_results import MAX_RESULT_CHARS
from actlatch.run.guard_facts import read_hold
from actlatch.run.moves import drop_claim, expire, is_due, load_settled, remark, try_move
from actlatch.run.setting import Setting
from actlatch.store import actions, holds, kept, ledger, pauses
from actlatch.store.base import Transaction
from actlatch.store.footprint import Footprint, touches
from actlatch.store.rows import StoredAction

RESOLUTIONS = {
    "safe": Reason.RESOLVED_SAFE,
    "complete": Reason.RESOLVED_COMPLETE,
    "failed": Reason.RESOLVED_FAILED,
}
_REASONS = {"reopen": Reason.REOPENED, "approve": Reason.APPROVED, "reject": Reason.REJECTED}


class _NoResult(Enum):
    """The default of `result`, since None is a result too."""

    NO_RESULT = "no result"


NO_RESULT = _NoResult.NO_RESULT


class Command(NamedTuple):
    """An operator's command. For a resolve, `word` is the verdict and `result` is JSON.

    `seen` names the hold or submission that the operator was shown.
    """

    trigger: str
    word: str | None
    by: str
    note: str | None
    result: str | None = None
    seen: str | None = None
    from_chat: bool = False


class NotQuiet(OperatorError):
    """A call for the action may still be running, under the lease that ends at `lease_until`."""

    def __init__(self, message: str, lease_until: float | None = None) -> None:
        super().__init__(message)
        self.lease_until = lease_until


def no_such_action(setting: Setting, id: str) -> OperatorError:
    return OperatorError(f"There is no {setting.space} action with the id {printable(id, 200)}.")


def stored_result(word: str, result: object) -> str | None:
    """An operator's result as JSON, if one was given."""
    if result is NO_RESULT:
        return None
    if word != "complete":
        raise OperatorError("Only an action that is resolved as complete can have a result.")
    text = result_json(result)
    if text is None or len(text) > MAX_RESULT_CHARS:
        raise OperatorError(f"A result must be JSON of at most {MAX_RESULT_CHARS:,} characters.")
    return text


@touches(lambda setting, id, _command: actions.changing(setting.space, id))
def give(setting: Setting, id: str, command: Command, tx: Transaction) -> StoredAction:
    """Resolve, reopen, approve or reject."""
    action = load_settled(tx, setting.space, id)
    if action is None:
        raise no_such_action(setting, id)
    trigger, word, by, note, result, seen, from_chat = command
    if person(by) == CHAT and not from_chat:
        raise OperatorError(f"The name {CHAT} is kept for answers in an agent's chat. Use another.")
    if seen is not None and seen != seen_as(action, tx):
        raise OperatorError(
            f"Cannot {trigger} {id}, since it changed or was sent again after it was shown. "
            + messages.stored(setting, action)
        )
    if result is not None:
        action.result = result if _keeps_result(setting, action) else None
    if trigger == "reject" and action.state is State.UNKNOWN and action.kept_until is not None:
        # The action stays unknown. Erasing its payload only stops `reconcile` from sending it.
        kept.erase(tx, action)
        remark(tx, action, NOTE, f"{by} erased its kept payload{f': {note}' if note else ''}")
        actions.save(tx, action)
        return action
    has_payload = action.approved or action.kept_until is not None
    if trigger == "reject" and action.state is State.CLAIMED and has_payload:
        drop_claim(tx, action, Reason.REJECTED, proof=table.OVERRULED)
        ledger.note_silence(tx, action.ledger_seq, State.FAILED, Reason.REJECTED)
    proof = None
    if trigger == "approve" and action.state in table.sources(trigger):
        hold = _vote(setting, action, by, tx)
        if hold.missing:
            count = f"approved, {len(hold.votes)} of {hold.needed}"
            remark(tx, action, NOTE, f"{count}: {note}" if note else count, by=by)
            actions.save(tx, action)
            return action
        proof = table.QUORUM
    hold_s = (action.expires_at or 0) - action.updated_at
    reason = _REASONS[trigger] if word is None else RESOLUTIONS[word]
    if word == "complete" and action.state is State.RELEASED:
        moved = try_move(tx, action, "confirm", reason, proof=table.ARRIVED, by=by, note=note)
    else:
        moved = try_move(tx, action, trigger, reason, word=word, proof=proof, by=by, note=note)
    if not moved:
        raise _refusal(setting, action, trigger, tx.now)
    if trigger == "approve":
        # The approval lasts as long as the hold did, counted from now.
        action.expires_at = tx.now + hold_s
    actions.save(tx, action)
    return action


def _vote(setting: Setting, action: StoredAction, by: str, tx: Transaction) -> Hold:
    hold = read_hold(setting, action, tx)
    if refusal := hold.refusal(by):
        raise OperatorError(f"Cannot approve {action.id}: {refusal}. {hold.progress()}".strip())
    hold = attrs.evolve(hold, cast=tuple(dict.fromkeys((*hold.cast, by))))
    holds.save(tx, action, holds.load(tx, action)._replace(votes=hold.cast))
    return hold


def _keeps_result(setting: Setting, action: StoredAction) -> bool:
    operation = setting.policy.operations.get(action.operation)
    if operation is None:
        raise OperatorError(
            f"Cannot store a result for {action.id} without a policy that lists "
            f"{action.operation}, since its keep_result may forbid that."
        )
    return operation.keep_result


def _refusal(setting: Setting, action: StoredAction, trigger: str, now: float) -> OperatorError:
    sources = table.sources(trigger)
    if action.state in sources and action.state is not State.RELEASED and action.is_leased(now):
        return NotQuiet(
            f"Cannot let {action.id} run again: its call is still running, and may yet send. "
            "Wait for it to end or stop its process, then check the destination again.",
            action.lease_until,
        )
    # A command leads out of `released` only while the action has an approval or a kept payload.
    needed = " or ".join("approved" if each is State.RELEASED else each for each in sources)
    standing = messages.stored(setting, action)
    return OperatorError(f"Cannot {trigger} {action.id}, since it is not {needed}. {standing}")


@touches(lambda *_: Footprint())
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
    found = (*working, *actions.with_payload(tx, space), *actions.with_kept_payload(tx, space))
    return list(dict.fromkeys(action.id for action in found if is_due(action, tx.now)))


@touches(lambda space, ids: actions.changing(space, *ids))
def recover(space: str, ids: list[str], tx: Transaction) -> list[StoredAction]:
    loaded = (actions.load(tx, space, id) for id in ids)
    due = [action for action in loaded if action is not None and is_due(action, tx.now)]
    for action in due:
        expire(tx, action)
    return due
