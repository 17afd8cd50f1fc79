"""The steps of a read and of a poll. Neither has an effect, so neither stores an action."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import attrs

from actlatch.lifecycle import guards
from actlatch.lifecycle.guards import Objection
from actlatch.model.adapter import Event
from actlatch.model.errors import Refused, RequestError, StoreError
from actlatch.model.outcome import Outcome, OutcomeError
from actlatch.model.request import check_name
from actlatch.model.states import Reason, State
from actlatch.model.text import duration, printable
from actlatch.run import call_results, guard_facts
from actlatch.run.bindings import Method
from actlatch.run.call import Answer, Call
from actlatch.run.instructions import Read, Steps, Write
from actlatch.run.run import Run
from actlatch.store import inbox
from actlatch.store.base import Transaction


def read_steps(run: Run) -> Steps[Outcome[Any]]:
    """Read once, or twice if the policy allows. A cancel is recorded and raised again."""
    try:
        return (yield from _read(run))
    except (GeneratorExit, StoreError):
        raise
    except BaseException:
        with suppress(StoreError):
            run.cancelled_as = yield from _stop(run, call_results.CANCEL)
        raise


def _read(run: Run) -> Steps[Outcome[Any]]:
    checks, binding, request = run.checks, run.binding, run.request
    if malformed := guard_facts.judge_form(run):
        return (yield from _stop(run, malformed))
    guard_facts.judge_policy(run, None if binding.read else "read")
    if binding.operation is not None and binding.operation.kind != "read":
        detail = f'{request.operation} is an action. Only an operation with kind = "read" is read'
        checks.judge("operation_allowed", Objection(Reason.OPERATION_NOT_ALLOWED, detail))
    yield Read(partial(guard_facts.judge_pause, run))
    yield from guard_facts.judge_own_guards(run)
    fetched = yield from _fetch(run, binding.read, f"{request.operation} (target {request.target})")
    if isinstance(fetched, Objection):
        return (yield from _stop(run, fetched))
    return (
        yield from _confirm(run, f"{request.id} was read from {request.target}.", fetched.value)
    )


def poll_steps(run: Run) -> Steps[list[Event]]:
    """The events that are still to be handled. A poll that finds none has no ledger row."""
    operation, poll = run.request.operation, run.binding.poll
    objection = guards.operation_listed(operation, run.setting.policy.operations)
    if objection is None and poll is None:
        objection = Objection(Reason.ADAPTER_MISSING, f"{operation} has no adapter that can poll")
    run.checks.judge("operation_allowed", objection)
    if objection is None:
        yield Read(partial(guard_facts.judge_pause, run))
    fetched = yield from _fetch(run, poll and (lambda _request: poll()), operation)
    if not isinstance(fetched, Objection) and not _are_events(fetched.value):
        fetched = _outage(run, operation, "poll did not return a list of Event")
    if isinstance(fetched, Objection):
        outcome = yield from _stop(run, fetched)
        if fetched.reason is Reason.CAPABILITY_DISABLED:
            return []
        raise OutcomeError(outcome)
    events: list[Event] = yield Read(partial(_unhandled, run, fetched.value))
    if events:
        yield from _confirm(run, f"{operation} has {len(events)} events.", None)
    return events


def _are_events(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(event, Event) for event in value)


def _unhandled(run: Run, events: Iterable[Event], tx: Transaction) -> list[Event]:
    setting, operation = run.setting, run.request.operation
    events = list(events)
    # Skip an event if any copy of it is marked as our own. Answering it could start an endless
    # exchange.
    seen = {(event.target, event.id) for event in events if event.own}
    found = []
    for event in events:
        if (event.target, event.id) in seen or not _is_allowed(run, event.target):
            continue
        seen.add((event.target, event.id))
        digest = setting.event_digest(event.target, event.id)
        if not inbox.is_acknowledged(tx, setting.mode, operation, digest):
            found.append(attrs.evolve(event, operation=operation))
    return found


def _is_allowed(run: Run, target: str) -> bool:
    try:
        check_name("target", target)
    except RequestError:
        return False
    return run.binding.operation is not None and run.binding.operation.allows(target)


def _fetch(run: Run, function: Method | None, source: str) -> Steps[Answer | Objection]:
    """Ask the one source, if no guard objects. There is no fallback to another."""
    binding = run.binding
    tries = 2 if binding.operation is not None and binding.operation.retry else 1
    while function is not None and run.checks.objection is None:
        call = Call(function, run.request, binding.timeout_s, binding.inline)
        try:
            answer = yield from guard_facts.ask(call)
        finally:
            run.invocations += call.entered
        tries -= 1
        if answer is not None and answer.error is None:
            return answer
        error = answer and answer.error
        if isinstance(error, Refused):
            code = call_results.code_of(error)
            return Objection(Reason.REFUSED, f"the source {source} refused it ({code})", code)
        if not tries:
            late = f"no answer within {duration(binding.timeout_s)}"
            outage = _outage(run, source, late if error is None else call_results.code_of(error))
            if isinstance(error, RequestError):
                outage = outage._replace(detail=f"{outage.detail}. {printable(str(error), 300)}")
            return outage._replace(retry_at=call_results.retry_time(error))
        yield Read(partial(guard_facts.judge_pause, run))
    if run.checks.objection is None:
        raise RuntimeError("A read has neither a source nor a guard that objects.")
    return run.checks.objection


def _outage(run: Run, source: str, code: str | None) -> Objection:
    owner = run.setting.policy.owner
    detail = f"the source {source} is unavailable{f' ({code})' if code else ''}"
    advice = f". Tell {printable(owner)}" if owner else ""
    return Objection(Reason.SOURCE_UNAVAILABLE, detail + advice, code)


def _stop(run: Run, objection: Objection) -> Steps[Outcome[Any]]:
    failed = objection.reason in (Reason.SOURCE_UNAVAILABLE, Reason.REFUSED)
    state = State.FAILED if failed else State.DENIED
    outcome: Outcome[Any] = yield Write(lambda tx: run.stop(tx, state, objection, None), False)
    return outcome


def _confirm(run: Run, message: str, result: object) -> Steps[Outcome[Any]]:
    end = partial(
        run.end,
        state=State.CONFIRMED,
        reason=None,
        message=message,
        result=result,
        result_kept=True,
    )
    outcome: Outcome[Any] = yield Write(end, False)
    return outcome
