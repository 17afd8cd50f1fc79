"""The steps of a run, written once and without I/O.

Each generator yields an instruction and is sent the answer, or has the exception thrown in. A
driver does the work, so the same steps serve every caller, and a test can stop, crash or
interleave them at any yield.

Only two commits of a run are synced: `submitted`, before the adapter is entered, and the outcome,
before the caller hears it.
"""

from contextlib import suppress
from functools import partial
from typing import Any

from actlatch.lifecycle.guards import Checks, Objection
from actlatch.model.adapter import ATTEMPTS
from actlatch.model.errors import StoreError
from actlatch.model.outcome import Outcome
from actlatch.model.states import IN_FLIGHT, Reason, State
from actlatch.model.text import printable
from actlatch.run import call_results, claims, doubt, guard_facts, messages, repeatable
from actlatch.run.call import Call, Lease, Submission
from actlatch.run.instructions import Read, Sleep, Steps, Write
from actlatch.run.run import Run
from actlatch.store import pauses
from actlatch.store.base import Body, SingleQuery
from actlatch.store.rows import StoredAction

_FIRST_POLL_S, _SLOWEST_POLL_S = 0.002, 0.1

_REENTRANT = Objection(Reason.REENTRANT_CALL, "it was run from inside its own submission")


def action_steps(run: Run) -> Steps[Outcome[Any]]:
    """Run one action. A cancel is recorded and raised again."""
    try:
        outcome = yield from _reach_submitted(run)
        if outcome is None:
            outcome = yield from _submit(run)
        elif run.lease is not None:
            run.lease.end()
    except (GeneratorExit, claims.PreconditionUnmet):
        raise
    except StoreError as error:
        fate = "This run sent nothing for {}."
        if (run.call is not None and not run.call.give_up()) or run.follows_doubt:
            fate = "{} may have been sent, and will be unknown unless its answer can be stored."
        raise StoreError(f"{error} {fate.format(printable(run.request.id, 200))}") from error
    except BaseException:
        # Raise the cancel and not a store error. If the cancel cannot be stored, the action is
        # settled when its lease runs out.
        with suppress(StoreError):
            yield from _record_cancel(run)
        raise
    finally:
        if run.lease is not None:
            run.lease.leave()
    return outcome


def _reach_submitted(run: Run) -> Steps[Outcome[Any] | None]:
    """Validate, look the id up, judge, claim, and check again. None once it is `submitted`."""
    if malformed := guard_facts.judge_form(run):
        return (yield from _deny(run, malformed, None))
    had_claim = has_asked = False
    binding = run.binding
    while True:
        if binding.is_repeatable and not (binding.from_store or had_claim):
            # Templates that were filled in for another id are read again.
            run.binding = binding
            action = yield from repeatable.look_up(run)
        else:
            action = yield from _look_up(run)
        if action is not None:
            if not run.is_same(action):
                return (yield from _deny(run, messages.id_conflict(run.request, action), action))
            if action.state in IN_FLIGHT:
                return (yield from _deny(run, _REENTRANT, action))
            if action.is_waiting and (
                yield Read(partial(guard_facts.waits_elsewhere, run, action))
            ):
                elsewhere = messages.other_destination(run.setting, action.id)
                return (yield from _deny(run, elsewhere, action))
            if action.state is State.UNKNOWN and not has_asked:
                has_asked = True
                action = (yield from _verify(run, action)) or action
                if action.state is State.RELEASED:
                    continue

        # A run that lost its claim does not make another: only a caller runs a request again.
        if action is None or (action.state is State.RELEASED and not had_claim):
            progress = yield from _claim(run, action)
        elif not had_claim and (yield from _may_resend(run, action)):
            progress = yield from _resend(run)
        else:
            return (yield from _replay(run, action))
        if progress is State.CLAIMED:
            had_claim = True
            yield from guard_facts.judge_target(run)
            progress = yield Write(partial(claims.recheck_and_submit, run), True, run.lease)
        if progress is State.SUBMITTED:
            return None
        if isinstance(progress, claims.PreconditionUnmet):
            raise progress
        if isinstance(progress, Outcome):
            return progress
        run.checks = Checks()
        run.checks.judge("request_valid", None)


def _claim(run: Run, action: StoredAction | None) -> Steps[claims.Progress]:
    yield from _judge(run, partial(guard_facts.judge_store, run, action))
    # With nothing to observe between claim and submission, one transaction does both.
    straight_on = run.binding.observe is None
    may_store = run.binding.submit is not None and run.checks.objection is None
    # A submission and a hold must outlast a power loss. A claim alone need not.
    sync = may_store and (straight_on or not run.checks.is_approved)
    if may_store and run.lease is None:
        _prepare_call(run)
    # Once a guard objects, later guards are not asked. So the objection must stand, even if its
    # cause has gone since.
    judge = run.checks.objection is None or "not_paused" not in run.checks.verdicts
    begin = partial(claims.begin, run, straight_on, judge)
    progress: claims.Progress = yield Write(begin, sync, run.lease)
    return progress


def _may_resend(run: Run, action: StoredAction) -> Steps[bool]:
    """Whether an unknown may be sent again under `idempotent_for`.

    `doubt.resend` checks the store's facts once more, inside its transaction.
    """
    binding = run.binding
    opted_in = binding.operation is not None and binding.operation.idempotent_for is not None
    if not opted_in or action.state is not State.UNKNOWN or binding.submit is None or run.differs:
        return False
    run.not_resent = doubt.why_not_resend(run.setting, binding, action, (yield Read(doubt.now)))
    if run.not_resent is None:
        yield from _judge(run, partial(guard_facts.judge_timing, run))
    return run.not_resent is None and run.checks.objection is None


def _resend(run: Run) -> Steps[claims.Progress]:
    if run.lease is None:
        _prepare_call(run)
    progress: claims.Progress = yield Write(partial(doubt.resend, run), True, run.lease)
    return progress


def _look_up(run: Run) -> Steps[StoredAction | None]:
    """The stored action. If another run has it in flight, wait until that run is done.

    There is no wait if the content differs, or if this run is inside the action's own `submit`.
    """
    poll_s = _FIRST_POLL_S
    while True:
        found: tuple[StoredAction | None, bool] = yield Read(SingleQuery(claims.look_up, run))
        action, due = found
        if due:
            yield Write(partial(claims.load, run), True)
            continue
        if action is None or action.state not in IN_FLIGHT or not run.is_same(action):
            return action
        key = run.setting.attempt_key(action.id)
        if any(attempt.key == key for attempt in ATTEMPTS.get()):
            return action
        yield Sleep(poll_s, action.lease_until)
        poll_s = min(2 * poll_s, _SLOWEST_POLL_S)


def _judge(run: Run, judge_store: Body) -> Steps[None]:
    guard_facts.judge_action(run)
    if run.binding.observe is not None or run.setting.guards:
        # The claim judges these guards again. Judging them here first keeps a paused engine from
        # calling `observe` or the program's guards.
        yield Read(judge_store)
    yield from guard_facts.judge_own_guards(run)
    yield from guard_facts.judge_target(run)


def _deny(run: Run, objection: Objection, action: StoredAction | None) -> Steps[Outcome[Any]]:
    run.checks.judge("request_valid", objection)
    outcome: Outcome[Any] = yield Write(partial(claims.deny, run, objection, action), False)
    return outcome


def _verify(run: Run, action: StoredAction) -> Steps[StoredAction | None]:
    """Try to settle an unknown by asking the destination, unless its operation is paused."""
    if run.binding.verify is None:
        return None
    if (yield Read(lambda tx: pauses.stopping(tx, run.request.operation))):
        return None
    return (yield from doubt.verify(run.setting, run.binding, action, run.id))


def _replay(run: Run, action: StoredAction) -> Steps[Outcome[Any]]:
    """Answer from the store."""
    replay = partial(claims.replay, run, action, replayed=action.state is not State.RELEASED)
    outcome: Outcome[Any] = yield Write(replay, False)
    return outcome


def _prepare_call(run: Run) -> None:
    """Build the run's call and its lease.

    This comes before the commit, so that the lease is kept even if these steps never resume.
    """
    setting, binding, id = run.setting, run.binding, run.request.id
    if binding.submit is None:
        raise RuntimeError("An action was about to be submitted in a mode that sends nothing.")
    news, describe = partial(call_results.store_news, run), partial(call_results.describe, run)
    lease = run.lease = Lease(setting.space, id, run.id, news, describe)
    submission = Submission(
        setting.attempt_key(id),
        lambda boundary: partial(call_results.store_mark, run, boundary),
        lease,
    )
    lease.call = Call(binding.submit, run.request, binding.timeout_s, binding.inline, submission)


def _submit(run: Run) -> Steps[Outcome[Any]]:
    """Enter the adapter, once, and record what came of it."""
    call = run.call = run.own_lease().call
    yield call
    call_result = call_results.result_of(run, call, cancelled=False)
    if call.answer and call.answer.error and call_result.reason is Reason.UNKNOWN_AFTER_CANCEL:
        raise call.answer.error
    outcome: Outcome[Any] = yield Write(partial(call_results.conclude, run, call_result), True)
    run.own_lease().note_stored(call_result.still_running)
    return outcome


def _record_cancel(run: Run) -> Steps[None]:
    if run.call is not None:
        call_result = call_results.result_of(run, run.call, cancelled=True)
        run.cancelled_as = yield Write(
            partial(call_results.conclude_cancel, run, call_result), True
        )
        run.own_lease().note_stored(call_result.still_running)
        return
    run.cancelled_as = yield Write(partial(call_results.withdraw, run), True)
    if run.lease is not None:
        run.lease.end()
