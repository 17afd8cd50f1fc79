"""The two ways to settle an unknown with no operator: ask the destination, or send again.

Each relies on a promise in the policy. `absent_after` promises that a request which has not arrived
by then never will. `idempotent_for` promises that the destination drops a repeat of the key for
that long.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from actlatch.lifecycle import table
from actlatch.model.errors import InDoubt, NotSent, StoreError, UnprovenAbsence
from actlatch.model.results import reported_failure
from actlatch.model.states import Reason, State, Verdict
from actlatch.run import call_results, claims, footprints, guard_facts, views
from actlatch.run.bindings import Binding
from actlatch.run.call import Answer, Call
from actlatch.run.instructions import Read, Steps, Write
from actlatch.run.moves import contradict, load_settled, move, try_move
from actlatch.run.run import Run
from actlatch.run.setting import Setting
from actlatch.store import actions, verify_answers
from actlatch.store.base import Transaction
from actlatch.store.footprint import touches
from actlatch.store.rows import StoredAction

_NO_CONTROL = (
    'verify says "not there" only by a status, which counts once it can also find an action that '
    "is confirmed"
)
STILL_RUNNING = "an earlier call may still be running"


class _Question(NamedTuple):
    """The submission that a question is about, and when the question began."""

    submissions: int
    asked_at: float


def verify(
    setting: Setting,
    binding: Binding,
    action: StoredAction,
    run_id: str | None,
    no_proof: Callable[[str], object] = bool,
) -> Steps[StoredAction | None]:
    """Ask the destination about an unknown. Returns the action if that confirms or releases it.

    `no_proof` is called with the reason why an answer settles nothing. It is not called if the only
    reason is that `absent_after` has not passed yet.
    """
    operation = binding.operation
    if binding.verify is None or operation is None:
        return None
    question = None
    if operation.absent_after is not None:
        question = _Question(action.submissions, (yield Read(now)))
    answer = yield from _ask(setting, binding, action)
    settled: StoredAction | None = None
    if _is_found(answer):
        found = call_results.confirmation(answer.value, operation.keep_result)
        settled = yield Write(partial(_record_found, action.space, action.id, found, run_id), True)
    elif not isinstance(answer.error, NotSent):
        if answer.error is not None:
            no_proof(f"verify gave no usable answer ({call_results.code_of(answer.error)})")
    elif question is None:
        no_proof('verify says "not there", which settles nothing without absent_after')
    elif not _same_route(setting, binding, action):
        no_proof('verify says "not there" of what went by other options or another login')
    elif _is_overdue(setting, binding, action, question):
        if (yield from _is_credible(setting, binding, action, answer.error)):
            record = partial(_record_absent, setting, binding, action.id, question, run_id)
            settled = yield Write(record, True)
        else:
            no_proof(_NO_CONTROL)
    if settled is None:
        error: str | None = None
        if not isinstance(answer.error, NotSent):
            error = "" if answer.error is None else call_results.code_of(answer.error) or ""
        yield Write(partial(verify_answers.record, action, error), False)
    return settled


def now(tx: Transaction) -> float:
    return tx.now


def _ask(setting: Setting, binding: Binding, action: StoredAction) -> Steps[Answer]:
    if binding.verify is None:
        return Answer()
    call = Call(binding.verify, views.summary(setting, action), binding.timeout_s, binding.inline)
    answer = yield from guard_facts.ask(call)
    # A call that was never entered has a `NotSent` too, which says nothing of the destination.
    return answer if answer is not None and call.entered else Answer(error=InDoubt("timeout"))


def _is_found(answer: Answer) -> bool:
    try:
        return bool(answer.value) and reported_failure(answer.value) is None
    except Exception:
        return False


def _is_credible(
    setting: Setting, binding: Binding, action: StoredAction, absence: NotSent
) -> Steps[bool]:
    """Whether to believe a "not there" from `verify`.

    A proxy can answer 404 too. So a bare status counts only if `verify` can also find an action
    that is known to be confirmed.
    """
    if not isinstance(absence, UnprovenAbsence):
        return True
    lag_s = (binding.operation and binding.operation.absent_after) or 0.0
    control: StoredAction | None = yield Read(partial(actions.confirmed_like, action, lag_s))
    return control is not None and _is_found((yield from _ask(setting, binding, control)))


def _is_overdue(
    setting: Setting, binding: Binding, action: StoredAction, question: _Question
) -> bool:
    """Whether `absent_after` had passed when the question began, so the effect was due."""
    absent_after = binding.operation.absent_after if binding.operation else None
    ended_at = action.last_call_end
    if absent_after is None or ended_at is None or action.submissions != question.submissions:
        return False
    return ended_at + absent_after <= question.asked_at and _same_route(setting, binding, action)


def _same_route(setting: Setting, binding: Binding, action: StoredAction) -> bool:
    return binding.carries_key and action.route == claims.route_of(setting, binding)


@touches(lambda space, id, *_: actions.changing(space, id))
def _record_found(
    space: str, id: str, found: call_results.CallResult, run_id: str | None, tx: Transaction
) -> StoredAction | None:
    action = actions.load(tx, space, id)
    if action is None:
        raise StoreError("An unknown action is gone from the store.")
    if action.state is not State.CONFIRMED:
        action.result = found.kept
        if action.is_in_doubt:
            proof = table.ARRIVED
            move(
                tx, action, "confirm", Reason.VERIFIED, proof=proof, run_id=run_id, code=found.code
            )
        else:
            contradict(tx, action, "verify found the effect", run_id)
        actions.save(tx, action)
    return action if action.state is State.CONFIRMED else None


@touches(lambda setting, _binding, id, *_: actions.changing(setting.space, id))
def _record_absent(
    setting: Setting,
    binding: Binding,
    id: str,
    question: _Question,
    run_id: str | None,
    tx: Transaction,
) -> StoredAction | None:
    """Release the action as absent, unless it was sent again while `verify` was running."""
    action = load_settled(tx, setting.space, id)
    if action is None or not _is_overdue(setting, binding, action, question):
        return None
    verdicts = dict.fromkeys((table.SAME_ROUTE, table.ABSENT), Verdict.PASSED)
    if not try_move(tx, action, "absent", Reason.VERIFIED_ABSENT, verdicts=verdicts, run_id=run_id):
        return None
    actions.save(tx, action)
    return action


def why_not_resend(
    setting: Setting, binding: Binding, action: StoredAction, now: float
) -> str | None:
    """The reason why the stored action cannot be sent again, or None if it can."""
    if not _same_route(setting, binding, action):
        return "it went by other options, another login or an older release, or without its key"
    if _spare_s(binding, action, now) < 0:
        return "too little of idempotent_for is left"
    return STILL_RUNNING if action.is_leased(now) else None


def _spare_s(binding: Binding, action: StoredAction, now: float) -> float:
    """Seconds until a whole call no longer fits into `idempotent_for`. Negative if too late."""
    window_s = binding.operation.idempotent_for if binding.operation else None
    if window_s is None or action.first_sent_at is None:
        return -1.0
    if now < max(action.first_sent_at, action.updated_at, action.call_ended_at or 0):
        # The clock was set back, so it cannot say how old the key is.
        return -1.0
    return action.first_sent_at + window_s - now - binding.timeout_s


@touches(footprints.resending)
def resend(run: Run, tx: Transaction) -> claims.Progress:
    """Submit an unknown again.

    Returns None if the action is no longer unknown, and an outcome if it may not be sent.
    """
    setting, binding = run.setting, run.binding
    action = claims.load(run, tx)
    if action is None or action.state is not State.UNKNOWN:
        return None
    if binding.precondition is not None and not binding.precondition(tx):
        return claims.PreconditionUnmet()
    guard_facts.judge_timing(run, tx)
    run.not_resent = why_not_resend(setting, binding, action, tx.now)
    spare_s, verdicts = _spare_s(binding, action, tx.now), dict(run.checks.verdicts)
    if run.not_resent is None:
        verdicts |= dict.fromkeys((table.SAME_ROUTE, table.IN_WINDOW), Verdict.PASSED)
    if not try_move(tx, action, "resend", verdicts=verdicts, mode=setting.mode, run_id=run.id):
        return claims.replay(run, action, tx)
    action.token, action.mark = run.id, None
    action.resends += 1
    claims.begin_submission(run, action, tx, enter_within_s=spare_s)
    return State.SUBMITTED
