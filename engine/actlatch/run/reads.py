"""The steps of a read and of a poll. Neither has an effect, so neither stores an action."""

import hashlib
import inspect
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import attrs

from actlatch.lifecycle import guards
from actlatch.lifecycle.guards import Objection
from actlatch.model.adapter import Event
from actlatch.model.errors import Refused, RequestError, StoreError
from actlatch.model.outcome import Outcome, OutcomeError
from actlatch.model.request import check_name
from actlatch.model.states import Reason, State
from actlatch.model.text import duration, printable
from actlatch.run import call_results, footprints, guard_facts
from actlatch.run.bindings import Method
from actlatch.run.call import Answer, Call
from actlatch.run.instructions import Read, Steps, Write
from actlatch.run.run import Run
from actlatch.store import inbox
from actlatch.store.base import Transaction
from actlatch.store.footprint import touches

# A poll that has this many reads no further page. The rest come once these are acknowledged.
_ENOUGH_EVENTS = 1000
_PAUSED = "paused"


class _Page(NamedTuple):
    """`position` is the cursor after `events`, as it is stored. A plain `poll` gives none."""

    events: Sequence[Event]
    position: str | None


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
    """The events that are still to be handled.

    A program may poll every second. So only an outage, or a result that is not empty and differs
    from the one before, has a ledger row.
    """
    setting, operation = run.setting, run.request.operation
    objection = guards.operation_listed(operation, setting.policy.operations)
    if objection is None and run.binding.poll is None:
        objection = Objection(Reason.ADAPTER_MISSING, f"{operation} has no adapter that can poll")
    run.checks.judge("operation_allowed", objection)
    if objection is not None:
        raise OutcomeError((yield from _stop(run, objection)))
    box = inbox.Inbox(setting.mode, operation, setting.destination_digest(run.binding.source()))
    last: inbox.LastPoll = yield Read(partial(inbox.last_poll, box))
    events = yield from _read_pages(run, box, last)
    if isinstance(events, Objection):
        if events.reason is not Reason.CAPABILITY_DISABLED:
            outcome = yield from _stop(run, events)
            yield from _note_found(box, last, None)
            raise OutcomeError(outcome)
        if last.found != _PAUSED:
            yield from _stop(run, events)
        yield from _note_found(box, last, _PAUSED)
        return []
    digests = sorted(setting.event_digest(event.target, event.id) for event in events)
    found = hashlib.sha256(b"".join(digests)).hexdigest() if events else None
    if found not in (None, last.found):
        yield from _confirm(run, f"{operation} has {len(events)} events.", None)
    yield from _note_found(box, last, found)
    return events


def _note_found(box: inbox.Inbox, last: inbox.LastPoll, found: str | None) -> Steps[None]:
    if found != last.found:
        yield Write(partial(inbox.note_found, box, found), False)


def _read_pages(run: Run, box: inbox.Inbox, last: inbox.LastPoll) -> Steps[list[Event] | Objection]:
    """Read from the stored cursor until a page brings nothing new. A plain `poll` has one page.

    The stored cursor stops before the first page with an event to handle. Reading goes on from
    there, so that an event which is never acknowledged does not hide the later ones.
    """
    events: list[Event] = []
    seen: set[tuple[str, str]] = set()
    may_move = True
    while True:
        yield Read(partial(guard_facts.judge_pause, run))
        page = yield from _read_page(run, last.cursor)
        if isinstance(page, Objection):
            return page
        known = len(seen)
        events += yield Read(partial(_unhandled, run, page.events, seen))
        seen.update((event.target, event.id) for event in page.events)
        if page.position in (None, last.position):
            return events
        if may_move and not events:
            # If the first cursor were lost, the next poll would start later and miss events.
            move = partial(inbox.move_cursor, box, last.position, page.position)
            may_move = yield Write(move, last.position is None)
        if len(seen) == known or len(events) >= _ENOUGH_EVENTS:
            return events
        last = inbox.LastPoll(page.position)


def _read_page(run: Run, cursor: Any) -> Steps[_Page | Objection]:
    operation, poll = run.request.operation, run.binding.poll
    takes_cursor = poll is not None and _needs_cursor(poll)
    arguments = {"cursor": cursor} if takes_cursor else {}
    fetched = yield from _fetch(run, poll and (lambda _request: poll(**arguments)), operation)
    if isinstance(fetched, Objection):
        return fetched
    if not takes_cursor:
        if _are_events(fetched.value):
            return _Page(fetched.value, None)
        return _outage(run, operation, "poll did not return a list of Event")
    with suppress(TypeError, ValueError):
        events, after = fetched.value
        if _are_events(events) and after is not None:
            return _Page(events, json.dumps({"cursor": after}, allow_nan=False))
    return _outage(run, operation, "poll did not return a list of Event and a cursor of JSON data")


def _needs_cursor(poll: Method) -> bool:
    """One with a default does not count: such a `poll` is called without it, and returns a list."""
    try:
        parameter = inspect.signature(poll).parameters["cursor"]
    except (KeyError, ValueError):
        return False
    return parameter.default is parameter.empty


def _are_events(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(event, Event) for event in value)


def _unhandled(
    run: Run, events: Sequence[Event], earlier: set[tuple[str, str]], tx: Transaction
) -> list[Event]:
    setting, operation = run.setting, run.request.operation
    # Skip an event if any copy of it is marked as our own. Answering it could start an endless
    # exchange.
    seen = {(event.target, event.id) for event in events if event.own}
    found = []
    for event in events:
        name = (event.target, event.id)
        if name in seen or name in earlier or not _is_allowed(run, event.target):
            continue
        seen.add(name)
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
            retry_at = call_results.retry_time(error)
            return outage._replace(retry_at=retry_at and retry_at + run.setting.shift_s())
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
    outcome: Outcome[Any] = yield Write(partial(_record_stop, run, state, objection), False)
    return outcome


@touches(footprints.ledger_row)
def _record_stop(run: Run, state: State, objection: Objection, tx: Transaction) -> Outcome[Any]:
    return run.stop(tx, state, objection, None)


def _confirm(run: Run, message: str, result: object) -> Steps[Outcome[Any]]:
    outcome: Outcome[Any] = yield Write(partial(_record_result, run, message, result), False)
    return outcome


@touches(footprints.ledger_row)
def _record_result(run: Run, message: str, result: object, tx: Transaction) -> Outcome[Any]:
    return run.end(tx, State.CONFIRMED, None, message, result=result, result_kept=True)
