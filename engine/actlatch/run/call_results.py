"""What the end of a call into `submit` means, and the transactions that record it."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from actlatch.lifecycle import table
from actlatch.lifecycle.guards import Objection
from actlatch.model.errors import InDoubt, NoBytesLeft, NotSent, Refused, StoreError
from actlatch.model.outcome import Outcome, revised
from actlatch.model.records import CONFLICT, MARK, NOTE
from actlatch.model.results import result_json
from actlatch.model.states import DOUBTS, Reason, State
from actlatch.model.text import describe_error, printable
from actlatch.run import claims, footprints, messages
from actlatch.run.call import RENEWAL_S, Answer, Call
from actlatch.run.moves import contradict, drop_claim, expire, move, remark
from actlatch.run.run import Run
from actlatch.store import actions, kept, ledger
from actlatch.store.base import Transaction
from actlatch.store.footprint import touches
from actlatch.store.rows import StoredAction

MAX_RESULT_CHARS = 4 * 1024 * 1024
MAX_NOTE_CHARS = 200


class CallResult(NamedTuple):
    """The state that a call's result points to. `kept` is the returned value as stored JSON."""

    state: State
    reason: Reason | None
    code: str | None = None
    result: Any = None
    kept: str | None = None
    retry_at: float | None = None
    still_running: bool = False
    no_bytes_left: bool = False


OVERDUE = CallResult(State.UNKNOWN, Reason.UNKNOWN_AFTER_TIMEOUT, still_running=True)
INTERRUPTED = CallResult(State.UNKNOWN, Reason.UNKNOWN_AFTER_CANCEL, still_running=True)
CANCELLED = CallResult(State.RELEASED, Reason.CANCELLED, no_bytes_left=True)
NEVER_STARTED = CallResult(State.RELEASED, Reason.NOT_SENT, "never_started", no_bytes_left=True)

CANCEL = Objection(Reason.CANCELLED, "the caller cancelled")

# For each state of a `CallResult`: the trigger to fire, and the guard that the result proves.
_MOVES = {
    State.CONFIRMED: ("confirm", table.ARRIVED),
    State.FAILED: ("fail", table.REFUSED),
    State.RELEASED: ("release", table.NOT_SENT),
    State.UNKNOWN: ("doubt", None),
}
_IN_WORDS = {
    State.CONFIRMED: "was confirmed",
    State.FAILED: "was refused",
    State.RELEASED: "sent nothing",
    State.UNKNOWN: "may have been sent",
}


def result_of(run: Run, call: Call, cancelled: bool) -> CallResult:
    """Stop waiting for `call`, and return its result so far."""
    if call.cancel() if cancelled else call.give_up():
        if cancelled or call.answer is None:
            return CANCELLED if cancelled else NEVER_STARTED
        return read_answer(call.answer, False)
    run.invocations = 1
    if call.answer is None:
        return INTERRUPTED if cancelled else OVERDUE
    result = read_answer(call.answer, keeps_result(run))
    if result.retry_at is None:
        return result
    return result._replace(retry_at=result.retry_at + run.setting.shift_s())


def keeps_result(run: Run) -> bool:
    """A result is kept for a replay, which a repeatable call never has."""
    operation = run.binding.operation
    return operation is not None and operation.keep_result and not operation.repeatable


def read_answer(answer: Answer, keep_result: bool) -> CallResult:
    error = answer.error
    if error is None:
        return confirmation(answer.value, keep_result)
    if isinstance(error, NotSent):
        return CallResult(
            State.RELEASED,
            Reason.NOT_SENT,
            code_of(error),
            retry_at=retry_time(error),
            no_bytes_left=isinstance(error, NoBytesLeft),
        )
    if isinstance(error, Refused):
        return CallResult(State.FAILED, Reason.REFUSED, code_of(error))
    reason = Reason.UNKNOWN_AFTER_ERROR
    if not isinstance(error, Exception):
        reason = Reason.UNKNOWN_AFTER_CANCEL
    elif isinstance(error, TimeoutError) or (isinstance(error, InDoubt) and error.timed_out):
        reason = Reason.UNKNOWN_AFTER_TIMEOUT
    return CallResult(State.UNKNOWN, reason, code_of(error), retry_at=retry_time(error))


def retry_time(error: object) -> float | None:
    when = getattr(error, "retry_at", None) if isinstance(error, NotSent | InDoubt) else None
    return when.timestamp() if isinstance(when, datetime) and 1970 < when.year < 9000 else None


def code_of(error: BaseException) -> str | None:
    """The code to store for an exception. It never includes the exception's text."""
    if not isinstance(error, NotSent | Refused | InDoubt):
        return describe_error(error)
    code = getattr(error, "code", None)
    if not isinstance(code, str | int):
        # Most likely `NotSent(error)`, whose text may hold a secret.
        return None if code is None else type(code).__name__
    return printable(str(code), MAX_NOTE_CHARS) or None


def confirmation(result: Any, keep_result: bool) -> CallResult:
    if not keep_result:
        return CallResult(State.CONFIRMED, None, result=result)
    text = result_json(result)
    if text is None:
        return CallResult(State.CONFIRMED, None, "result is not JSON, and was not kept", result)
    if len(text) > MAX_RESULT_CHARS:
        return CallResult(State.CONFIRMED, None, "result is too large, and was not kept", result)
    return CallResult(State.CONFIRMED, None, None, result, text)


def _beside_earlier_doubt(run: Run, action: StoredAction, call_result: CallResult) -> CallResult:
    """Keep the action unknown if a resend is refused or not sent.

    Such a result says nothing about the earlier submission, which may have arrived.
    """
    if not _is_among_resends(run, action) or call_result.state in (State.CONFIRMED, State.UNKNOWN):
        return call_result
    cancelled = call_result.reason is Reason.CANCELLED
    reason = Reason.UNKNOWN_AFTER_CANCEL if cancelled else Reason.UNKNOWN_AFTER_ERROR
    return call_result._replace(state=State.UNKNOWN, reason=reason)


def _is_among_resends(run: Run, action: StoredAction) -> bool:
    """Whether the run's call is one of several under one key, none of them known not sent."""
    first = action.submissions - action.resends
    unsettled = action.is_in_doubt or action.state is State.CONFIRMED
    return action.resends > 0 and run.submission >= first and unsettled


def _load(run: Run, tx: Transaction) -> StoredAction:
    action = actions.load(tx, run.setting.space, run.request.id)
    if action is None:
        raise StoreError("A submitted action is gone from the store.")
    return action


def record(run: Run, call_result: CallResult, tx: Transaction) -> StoredAction:
    """Store how the run's call ended, or that it still runs. Calling this twice is harmless."""
    action = _load(run, tx)
    ours, call_result = action.token == run.id, _beside_earlier_doubt(run, action, call_result)
    if ours and action.lease_until is None:
        return action
    if ours and call_result.still_running:
        action.lease(tx.now, RENEWAL_S)
    elif ours:
        _end_call(action, call_result, tx)
    if call_result.kept is not None and (ours or action.result is None):
        action.result = call_result.kept
    if ours and action.state in (State.SUBMITTED, State.UNKNOWN):
        _settle(run, action, call_result, tx)
    elif not ours and _is_among_resends(run, action):
        if call_result.state is State.CONFIRMED and action.is_in_doubt:
            move(tx, action, "confirm", Reason.CONFIRMED_LATE, proof=table.ARRIVED, run_id=run.id)
        elif action.lease_until is None:
            # This call outlived its lease. Record its end, since `absent_after` counts from the end
            # of the last call.
            action.call_ended_at = tx.now
    elif _was_abandoned(run, action):
        if not call_result.still_running:
            remark(tx, action, NOTE, f"the call ended, and {_IN_WORDS[call_result.state]}", run.id)
    elif _disagrees(run, action, call_result):
        text = f"a late answer says that the call {_IN_WORDS[call_result.state]}"
        if call_result.state is State.CONFIRMED:
            contradict(tx, action, text, run.id)
        else:
            remark(tx, action, CONFLICT, text, run.id)
    actions.save(tx, action)
    if ours and action.approved:
        # The approval may have run out during the call.
        expire(tx, action)
    return action


def _end_call(action: StoredAction, call_result: CallResult, tx: Transaction) -> None:
    action.end_lease()
    action.call_ended_at, action.retry_at = tx.now, call_result.retry_at
    if call_result.state is not State.RELEASED:
        actions.erase_payload(tx, action)
    elif (
        call_result.no_bytes_left
        and not action.resends
        and action.first_sent_at == action.submitted_at
    ):
        action.first_sent_at = None


@touches(footprints.own_action)
def forget_payload(run: Run, tx: Transaction) -> None:
    """Erase the kept payload, since a caller that cancels does not want it sent later.

    A run made from a stored payload erases nothing, so stopping `reconcile` loses no work.
    """
    if run.fingerprint and run.setting.mode in table.SENDING and not run.binding.from_store:
        action = actions.load(tx, run.setting.space, run.request.id)
        if action is not None and action.kept_until is not None and run.is_same(action):
            kept.erase(tx, action)
            actions.save(tx, action)


def _standing(run: Run) -> CallResult:
    call = run.own_lease().call
    return result_of(run, call, call.cancelled)


def describe(run: Run) -> str:
    return _IN_WORDS[_standing(run).state]


@touches(lambda run: footprints.recording(run, _standing(run).state))
def store_news(run: Run, tx: Transaction) -> bool:
    """Store the call's result so far, on behalf of the run. True if the call still runs."""
    lease, call_result = run.own_lease(), _standing(run)
    if not lease.call.entered:
        # The commit of `submitted` may have failed, which leaves nothing to record.
        found = actions.load(tx, run.setting.space, run.request.id)
        if found is None or found.token != run.id or found.state is State.CLAIMED:
            return False
    action = record(run, call_result, tx)
    if lease.caller_left and action.token == run.id:
        ledger.note_silence(tx, action.ledger_seq, action.state, action.reason)
    return call_result.still_running


def _settle(run: Run, action: StoredAction, call_result: CallResult, tx: Transaction) -> None:
    late = action.state is State.UNKNOWN
    if not (late and call_result.state is State.UNKNOWN):
        reason = call_result.reason or (Reason.CONFIRMED_LATE if late else None)
        trigger, proof = _MOVES[call_result.state]
        if trigger == "doubt" and action.repeatable:
            trigger = "abandon"
        move(
            tx,
            action,
            trigger,
            reason,
            token=run.id,
            proof=proof,
            run_id=run.id,
            code=call_result.code,
        )
    elif not call_result.still_running:
        remark(tx, action, NOTE, f"the call ended, still in doubt ({call_result.code})", run.id)


def _was_abandoned(run: Run, action: StoredAction) -> bool:
    """Whether the run's call is a repeatable one that was left in doubt, so any end fits it."""
    return action.token == run.id and action.state is State.FAILED and action.reason in DOUBTS


def _disagrees(run: Run, action: StoredAction, call_result: CallResult) -> bool:
    """Whether the call's result contradicts what an operator or another run has decided."""
    if call_result.still_running or _was_abandoned(run, action):
        return False
    if action.token != run.id:
        return run.invocations > 0
    if call_result.state is State.UNKNOWN:
        return action.state is State.RELEASED
    return action.state is not call_result.state


def _outlasts_release(run: Run, action: StoredAction, call_result: CallResult) -> bool:
    """Whether an operator released the action while this run's call could still send."""
    if not call_result.still_running or action.state is not State.RELEASED:
        return False
    answer = run.call and run.call.answer
    return not (answer and isinstance(answer.error, NotSent))


@touches(lambda run, call_result: footprints.recording(run, call_result.state))
def conclude(run: Run, call_result: CallResult, tx: Transaction) -> Outcome[Any]:
    """Record the call's result, and end the run with it."""
    action = record(run, call_result, tx)
    call_result = _beside_earlier_doubt(run, action, call_result)
    state, reason, code = action.state, action.reason, action.code
    at_odds = _disagrees(run, action, call_result) or _outlasts_release(run, action, call_result)
    harmless = not run.invocations or _is_among_resends(run, action)
    if harmless and action.token != run.id and state is State.CONFIRMED:
        # Another run has sent it since, and this one's call either never started or was a repeat.
        return claims.replay(run, action, tx)
    if action.token != run.id or at_odds:
        # The store and this call disagree, so the outcome is unknown unless this call confirmed.
        state = State.CONFIRMED if call_result.state is State.CONFIRMED else State.UNKNOWN
        reason, code = Reason.CONFLICT, call_result.code
        message = messages.conflict(run.setting, action, _IN_WORDS[call_result.state])
    else:
        message = messages.stored(run.setting, action)
    result, is_real = call_result.result, call_result.state is State.CONFIRMED
    if state is State.CONFIRMED and not is_real and action.result:
        result, is_real = json.loads(action.result), True
    outcome = run.end(
        tx,
        state,
        reason,
        message,
        action=action,
        code=code,
        result=result,
        result_kept=is_real,
        retry_at=None if state is State.FAILED else call_result.retry_at,
    )
    answer = run.call and run.call.answer
    error = answer.error if answer and run.invocations else None
    if isinstance(error, NotSent | Refused | InDoubt):
        # The decorator raises a signal in the place of a client's own exception.
        error = getattr(error, "stands_for", error)
    return revised(outcome, error)


@touches(lambda run, call_result: footprints.recording(run, call_result.state))
def conclude_cancel(run: Run, call_result: CallResult, tx: Transaction) -> Outcome[Any]:
    forget_payload(run, tx)
    return conclude(run, call_result, tx)


@touches(footprints.own_action)
def withdraw(run: Run, tx: Transaction) -> Outcome[Any]:
    """End a run that was cancelled before it made its call, however far it had come."""
    forget_payload(run, tx)
    action = actions.load(tx, run.setting.space, run.request.id) if run.fingerprint else None
    if run.ledger_seq is None:
        return run.deny(tx, CANCEL, action)
    if action is None or action.token != run.id:
        return run.stop(tx, State.DENIED, CANCEL, action)
    if action.state is not State.CLAIMED:
        return conclude(run, CANCELLED, tx)
    drop_claim(tx, action, Reason.CANCELLED, token=run.id)
    actions.save(tx, action)
    return run.stop(tx, action.state, CANCEL, action)


@touches(footprints.own_action)
def store_mark(run: Run, boundary: object, tx: Transaction) -> None:
    action = _load(run, tx)
    if action.token == run.id and action.lease_until is not None:
        action.mark = printable(str(boundary), MAX_NOTE_CHARS)
        remark(tx, action, MARK, action.mark, run.id)
        actions.save(tx, action)
