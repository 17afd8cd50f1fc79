"""The transactions that take a request up to `submitted`, or end its run before that."""

import json
import math
from typing import Any

from actlatch.lifecycle.guards import Objection
from actlatch.lifecycle.machine import decide_again
from actlatch.lifecycle.table import TARGET_GUARDS
from actlatch.model.outcome import Outcome, revised
from actlatch.model.records import NOTE
from actlatch.model.states import Reason, State, Verdict
from actlatch.run import footprints, messages
from actlatch.run.bindings import Binding
from actlatch.run.guard_facts import approved_other_contents, judge_store, stored_destination
from actlatch.run.moves import drop_claim, is_due, load_settled, move, remark, try_move
from actlatch.run.run import Run
from actlatch.run.setting import Setting
from actlatch.store import actions, holds, kept, usage
from actlatch.store.base import Transaction
from actlatch.store.footprint import touches
from actlatch.store.rows import StoredAction

# A lease lasts this much longer than the operation's timeout, to allow for the store's work.
LEASE_MARGIN_S = 1.0

OTHER_CONTENTS = "An earlier approval is void, since the templates or files changed after its hold."


class PreconditionUnmet(Exception):
    """The binding's precondition was false at the claim. The run stored nothing."""


# How far a transaction got: the run's end, a state to go on from, an error for the steps to raise,
# or None if another run or an operator was quicker.
Progress = Outcome[Any] | State | PreconditionUnmet | None


@touches(footprints.own_action)
def look_up(run: Run, tx: Transaction) -> tuple[StoredAction | None, bool]:
    """The action stored under the run's id, and whether something about it has run out."""
    action = actions.load(tx, run.setting.space, run.request.id)
    return action, action is not None and is_due(action, tx.now)


@touches(footprints.own_action)
def load(run: Run, tx: Transaction) -> StoredAction | None:
    return load_settled(tx, run.setting.space, run.request.id)


@touches(footprints.ending)
def deny(
    run: Run, objection: Objection, action: StoredAction | None, tx: Transaction
) -> Outcome[Any]:
    return run.deny(tx, objection, action)


@touches(footprints.replay)
def replay(run: Run, action: StoredAction, tx: Transaction, replayed: bool = True) -> Outcome[Any]:
    """End the run with what the store says of the action."""
    confirmed = action.state is State.CONFIRMED
    note = actions.rejection_note(tx, action) if action.reason == Reason.REJECTED else None
    if action.state is State.HELD and run.by is not None:
        holds.add_requester(tx, action, run.by)
    return run.end(
        tx,
        action.state,
        action.reason,
        messages.stored(run.setting, action, _why_not_resent(run), note),
        action=action,
        code=action.code,
        note=note,
        result=json.loads(action.result) if confirmed and action.result else None,
        result_kept=confirmed and action.result is not None,
        replayed=replayed,
    )


def _why_not_resent(run: Run) -> str | None:
    objection = run.checks.objection
    return run.not_resent or (objection and objection.detail.rstrip("."))


@touches(footprints.beginning)
def begin(run: Run, straight_on: bool, judge: bool, tx: Transaction) -> Progress:
    """Deny, preview, hold or claim. With `straight_on`, take a claim on to `submitted` too.

    With `judge`, the guards that need the store are judged anew.
    """
    if run.binding.precondition is not None and not run.binding.precondition(tx):
        return PreconditionUnmet()
    action = load(run, tx)
    if action is not None and (action.state is not State.RELEASED or not run.is_same(action)):
        return None
    if judge:
        judge_store(run, action, tx)
    setting, request, checks = run.setting, run.request, run.checks
    trigger = decide_again(checks.verdicts, setting.mode)
    if trigger == "deny":
        return run.deny(tx, _objection(run), action)
    if trigger == "preview":
        return _preview(run, action, tx)
    is_outdated = trigger == "hold" and action and approved_other_contents(run, action, tx)
    if action is None:
        names = (request.id, request.operation, request.target)
        action = StoredAction(None, setting.space, *names, run.fingerprint, tx.now)
    else:
        move(tx, action, "rerun", run_id=run.id)
    action.mark, action.caller = None, run.binding.caller
    action.repeatable = int(run.binding.is_repeatable)
    if is_outdated:
        remark(tx, action, NOTE, OTHER_CONTENTS, run.id)
        held = _hold(run, action, tx)
        return revised(held, None, message=f"{OTHER_CONTENTS} {held.message}")
    if trigger == "hold":
        return _hold(run, action, tx)
    _guarded(run, action, tx, "claim")
    action.token = run.id
    if straight_on:
        return _submit(run, action, tx)
    _lease(run, action, tx)
    actions.save(tx, action)
    return State.CLAIMED


@touches(footprints.submitting)
def recheck_and_submit(run: Run, tx: Transaction) -> Progress:
    """Go on from a claim, with a fresh observation in hand."""
    action = load(run, tx)
    if action is None or action.token != run.id or action.state is not State.CLAIMED:
        return None
    judge_store(run, action, tx)
    return _submit(run, action, tx)


def _submit(run: Run, action: StoredAction, tx: Transaction) -> Progress:
    if not (_guarded(run, action, tx, "recheck") and _guarded(run, action, tx, "submit")):
        objection = _objection(run)
        drop_claim(tx, action, objection.reason, objection.code, token=run.id)
        actions.save(tx, action)
        return run.stop(tx, action.state, objection, action)
    if action.first_sent_at is None:
        # An older release did not record when it first sent, but that was not before the row.
        by_older_release = action.submissions > 0 and action.route is None
        action.first_sent_at = action.created_at if by_older_release else tx.now
    action.submitted_at, action.resends = tx.now, 0
    action.recipients = " ".join(run.recipients)
    action.route = route_of(run.setting, run.binding)
    begin_submission(run, action, tx)
    usage.charge(tx, action, run.amounts)
    return State.SUBMITTED


def route_of(setting: Setting, binding: Binding) -> str:
    """The digest of how a submission goes, and of whether it carries its key."""
    return setting.route_digest(bytes([binding.carries_key]) + binding.route_form())


def begin_submission(
    run: Run, action: StoredAction, tx: Transaction, enter_within_s: float = math.inf
) -> None:
    """Save an action that has just become `submitted`, with its lease and any payload to keep."""
    binding = run.binding
    run.submission = action.submissions = action.submissions + 1
    action.call_ended_at = action.retry_at = None
    run.own_lease().begin(tx, binding.timeout_s + LEASE_MARGIN_S, enter_within_s)
    _lease(run, action, tx)
    keep_s = binding.operation.keep_payload if binding.operation else None
    # Nothing lengthens the time, and only a caller starts it.
    if keep_s is not None and action.kept_until is None and not binding.from_kept_payload:
        action.kept_until = tx.now + keep_s
    actions.save(tx, action)
    if action.kept_until is None or binding.from_kept_payload:
        return
    # Written each time, since this call may go elsewhere, or with arguments that are not stored.
    payload, destination = json.dumps(run.request.payload), stored_destination(run)
    kept.keep(tx, action, kept.Kept(payload, binding.revivable, destination))


def _hold(run: Run, action: StoredAction, tx: Transaction) -> Outcome[Any]:
    operation = run.binding.operation
    if operation is None or operation.approval is None:
        raise RuntimeError("A request was held, but its operation asks for no approval.")
    _guarded(run, action, tx, "hold", Reason.APPROVAL_REQUIRED)
    action.token = None
    action.end_lease()
    # It may have an approval for another destination.
    actions.erase_payload(tx, action)
    _become_last_run(run, action, tx)
    approval = operation.approval
    action.expires_at = tx.now + approval.expires
    # For showing what is left of each target's limit. After a submission, they say whom it charged.
    if not action.submissions:
        action.recipients = " ".join(run.recipients)
    actions.save(tx, action)
    payload, destination = json.dumps(run.request.payload), stored_destination(run)
    actions.hold_payload(tx, action, payload, run.binding.revivable, destination)
    holds.save(tx, action, holds.Ballot(run.id, approval.approvers, approval.count))
    return replay(run, action, tx, replayed=False)


def _preview(run: Run, action: StoredAction | None, tx: Transaction) -> Outcome[Any]:
    verdicts = run.checks.verdicts
    held = verdicts["approved"] is Verdict.FAILED
    reason = Reason.APPROVAL_REQUIRED if held else None
    skipped = (guard for guard in TARGET_GUARDS if verdicts[guard] is Verdict.SKIPPED)
    run.announce(tx, "preview", State.PREVIEWED, reason)
    message = messages.preview(run.request, run.sizes(), held, skipped, run.previewed_steps)
    return run.end(tx, State.PREVIEWED, reason, message, action=action)


def _guarded(
    run: Run, action: StoredAction, tx: Transaction, trigger: str, reason: str | None = None
) -> bool:
    verdicts, mode = run.checks.verdicts, run.setting.mode
    return try_move(
        tx, action, trigger, reason, verdicts=verdicts, mode=mode, token=run.id, run_id=run.id
    )


def _lease(run: Run, action: StoredAction, tx: Transaction) -> None:
    action.lease(tx.now, run.binding.timeout_s + LEASE_MARGIN_S)
    _become_last_run(run, action, tx)


def _become_last_run(run: Run, action: StoredAction, tx: Transaction) -> None:
    # A later policy may hold the action, and must know who asked before. Sending what is already
    # approved is not asking.
    if action.ledger_seq not in (None, run.ledger_seq) and action.expires_at is None:
        holds.add_last_requester(tx, action)
    # A claim that is stored was committed along with its run's row.
    run.note_progress(tx, action.state, has_row=action.fence[1] == run.id)
    action.ledger_seq = run.ledger_seq


def _objection(run: Run) -> Objection:
    if run.checks.objection:
        return run.checks.objection
    if run.checks.verdicts.get("approved") is Verdict.FAILED:
        return Objection(Reason.APPROVAL_EXPIRED, "its approval ran out before it was sent")
    raise RuntimeError("A request was stopped, but no guard objected.")
