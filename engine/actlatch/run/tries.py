"""Trying again within one run, where that is safe. Each try has its own token and ledger row."""

from contextlib import suppress
from functools import partial
from typing import Any

from actlatch.model.errors import StoreError
from actlatch.model.outcome import Outcome, revised
from actlatch.model.states import Reason, State
from actlatch.policy.operation import Operation
from actlatch.run import call_results, doubt, steps
from actlatch.run.instructions import Read, Sleep, Steps, Write
from actlatch.run.run import Run
from actlatch.store import pauses
from actlatch.store.base import Transaction

# The longest wait between tries, unless `backoff` is longer. If a destination asks for more, the
# run ends and its outcome has `retry_at`.
LONGEST_WAIT_S = 300.0

_LOOK_FOR_A_PAUSE_S = 0.25
_JITTER = 0.25


def tried_steps(first: Run, operation: Operation) -> Steps[Outcome[Any]]:
    """`steps.action_steps`, up to `tries` times. The outcome counts the invocations of all."""
    run, outcome = first, (yield from steps.action_steps(first))
    try:
        for done in range(1, operation.tries):
            wait_s = _wait_s(run, outcome, operation, done)
            if wait_s is None or not (yield from _wait(run, wait_s)):
                break
            run = run.next_try(outcome.state is State.UNKNOWN)
            outcome = _together(outcome, (yield from steps.action_steps(run)))
    except (GeneratorExit, Exception):
        raise
    except BaseException:
        yield from _record_cancel(first, run, outcome)
        raise
    return outcome


def backoff_s(first_s: float, done: int) -> float:
    """The wait after `done` tries. Jitter keeps many runs from coming back together."""
    import random

    doubled = min(first_s * 2.0 ** min(done - 1, 60), max(first_s, LONGEST_WAIT_S))
    return doubled * (1 + _JITTER * random.random())


def _wait_s(run: Run, outcome: Outcome[Any], operation: Operation, done: int) -> float | None:
    """Seconds to wait before the next try, or None if one would be unsafe or useless."""
    if outcome.state is State.UNKNOWN:
        has_hope = run.call is not None or run.not_resent == doubt.STILL_RUNNING
        if operation.idempotent_for is None or not has_hope:
            return None
    elif outcome.state is not State.RELEASED or outcome.reason != Reason.NOT_SENT:
        return None
    if outcome.retry_at is None:
        return backoff_s(operation.backoff, done)
    asked_s = max(outcome.retry_at.timestamp() - run.setting.clock(), 0.0)
    return asked_s if asked_s <= max(operation.backoff, LONGEST_WAIT_S) else None


def _wait(run: Run, seconds: float) -> Steps[bool]:
    """False if a pause ended the wait."""

    def is_paused(tx: Transaction) -> bool:
        return pauses.stopping(tx, run.request.operation) is not None

    while seconds > 0:
        yield Sleep(min(seconds, _LOOK_FOR_A_PAUSE_S))
        seconds -= _LOOK_FOR_A_PAUSE_S
        # If the store is down, the next try reports that, and what it means for the action.
        with suppress(StoreError):
            if (yield Read(is_paused)):
                return False
    return True


def _together(earlier: Outcome[Any], later: Outcome[Any]) -> Outcome[Any]:
    invocations = earlier.invocations + later.invocations
    # If an earlier try of this run may have sent it, the outcome is not a replay.
    replayed = later.replayed and not (invocations and earlier.state is State.UNKNOWN)
    exception = later.exception if later.invocations else earlier.exception
    kept = None if later.state is State.CONFIRMED else exception
    return revised(later, kept, invocations=invocations, replayed=replayed)


def _record_cancel(first: Run, run: Run, outcome: Outcome[Any]) -> Steps[None]:
    """Set the outcome of a cancelled run.

    A try that was cancelled before its claim changed nothing, so the previous outcome stands.
    """
    later = run.cancelled_as
    has_news = later is not None and later.state is not State.DENIED
    first.cancelled_as = _together(outcome, later) if later and has_news else outcome
    if later is None:
        with suppress(StoreError):
            yield Write(partial(call_results.forget_payload, run), True)
