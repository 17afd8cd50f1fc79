"""Taking one request through every state that it can reach, breadth first.

From each standing of the action, every event is tried: each reply of the destination, each crash,
each operator's command, and time passing. An event that leads to a new standing is followed up.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from actlatch.explore.local_time import opening
from actlatch.explore.reach import Move
from actlatch.explore.sandbox import Standing
from actlatch.explore.scenario import (
    Crash,
    LateReply,
    Operate,
    Pause,
    Reconcile,
    Reply,
    Send,
    Step,
    Verify,
    WaitUntil,
)
from actlatch.explore.script import Script, votes
from actlatch.model.request import Request
from actlatch.model.states import Reason, State
from actlatch.policy.operation import Operation
from actlatch.run.claims import LEASE_MARGIN_S

# A sound engine has a few dozen. A broken one may have no end of them.
_MOST_STANDINGS = 200
_REPLIES = {
    Reply.CONFIRMS: "confirmed",
    Reply.REFUSES: "refused",
    Reply.UNREACHABLE: "not sent",
    Reply.LOSES_REPLY: "reply lost",
    Reply.LOSES_REQUEST: "request lost",
}
_CRASHES = {
    Crash.AFTER_CLAIM: "crash after the claim",
    Crash.BEFORE_CALL: "crash before the call",
    Crash.AFTER_CALL: "crash after the call",
}
_SIGHTS = {
    Reason.DISCONNECTED: "disconnected",
    Reason.IDENTITY_UNCERTAIN: "unsure of the target",
    Reason.TARGET_MISMATCH: "another target is open",
    Reason.DRAFT_PRESENT: "a draft is in the way",
}


class Event(NamedTuple):
    name: str
    steps: tuple[Step, ...]


@attrs.frozen(kw_only=True)
class Path:
    """`events` name what happened to `request`. `moves` are the edges that the last one took."""

    request: Request
    events: tuple[str, ...]
    steps: tuple[Step, ...]
    moves: tuple[Move, ...] = ()
    broken: tuple[str, ...] = ()


def search(
    script: Script, sample: Request, seen: set[Standing], label: str | None = None
) -> Iterator[Path]:
    """No standing in `seen` is followed up again. `label` comes first among each path's events."""
    sandbox = script.sandbox
    operation = sandbox.samplers[sample.operation].operation
    script.begin()
    request = script.prepare(script.fresh(sample))
    start = Path(request=request, events=(label,) if label else (), steps=(*sandbox.steps,))
    id, todo = request.id, [(start, sandbox.bookmark())]
    seen.add(Standing())
    for path, go_back in todo:
        go_back()
        here, now = sandbox.standing(id), sandbox.now
        events = _reads if operation.kind == "read" else _events
        is_disturbed = is_answered = False
        for event in events(operation, request, here, now):
            # If a plain send is answered from the store, what the adapter would do changes nothing.
            if is_answered and event.name.startswith("send (") and "verify" not in event.name:
                continue
            if is_disturbed:
                go_back()
            before = len(sandbox.moves)
            calls = sum(sandbox.do(step).calls for step in event.steps)
            moves = tuple(move for moved, move in sandbox.moves[before:] if moved == id)
            there, broken = sandbox.standing(id), (*sandbox.promises.broken,)
            is_disturbed = bool(calls or moves or broken or there != here or sandbox.now != now)
            is_answered |= event.name == "send" and not is_disturbed
            longer = Path(
                request=request,
                events=(*path.events, event.name),
                steps=path.steps + event.steps,
                moves=moves,
                broken=broken,
            )
            yield longer
            if there not in seen and not broken and len(seen) < _MOST_STANDINGS:
                seen.add(there)
                todo.append((longer, sandbox.bookmark()))


def _reads(operation: Operation, request: Request, here: Standing, now: float) -> Iterator[Event]:
    yield Event("read", (Send(request),))
    yield Event("read (refused)", (Send(request, Reply.REFUSES),))
    yield Event("read (source down)", (Send(request, Reply.UNREACHABLE),))
    yield Event("read (no answer in time)", (Send(request, takes_s=math.inf),))
    yield Event("read while paused", (Pause(True), Send(request), Pause(False)))


def _events(operation: Operation, request: Request, here: Standing, now: float) -> Iterator[Event]:
    def wait(seconds: float) -> WaitUntil:
        return WaitUntil(opening(operation.hours, math.ceil(now + seconds)))

    id, lease_s = request.id, operation.timeout + LEASE_MARGIN_S
    yield from _sends(request, here)
    if here.state is None:
        return
    yield from _commands(operation, id, here)
    if here.running:
        for reply, words in _REPLIES.items():
            yield Event(f"the call ends late ({words})", (LateReply(id, reply),))
        yield Event("the worker dies", (LateReply(id, None),))
    if here.leased:
        yield Event("the lease ends", (wait(lease_s),))
    if here.state is State.UNKNOWN:
        yield Event("verify", (Verify(id),))
        if operation.absent_after is not None:
            later = wait(lease_s + operation.absent_after)
            yield Event("verify after absent_after", (later, Verify(id)))
        if operation.idempotent_for is not None:
            later = wait(operation.idempotent_for)
            yield Event("send after idempotent_for", (later, Send(request)))
    if here.approved or here.kept:
        yield Event("reconcile", (Reconcile(id),))
    if operation.approval and (here.approved or here.state is State.HELD):
        yield Event("expires passes", (wait(operation.approval.expires),))
    if operation.keep_payload and here.kept:
        yield Event("keep_payload passes", (wait(operation.keep_payload),))


def _sends(request: Request, here: Standing) -> Iterator[Event]:
    def send(how: str, step: Send) -> Event:
        return Event(f"send ({how})", (step,))

    yield Event("send", (Send(request),))
    for reply in list(Reply)[1:]:
        yield send(_REPLIES[reply], Send(request, reply))
    yield send("no answer in time", Send(request, takes_s=math.inf))
    for crash, words in _CRASHES.items():
        yield send(words, Send(request, crash=crash))
    if here.state is State.UNKNOWN:
        yield send("verify first", Send(request, asks=True))
    if here.state is None:
        yield from (send(words, Send(request, sees=sight)) for sight, words in _SIGHTS.items())
    if here.state in (None, State.RELEASED):
        for sight, words in (
            (Reason.TARGET_MISMATCH, "the target changes after the claim"),
            (Reason.CAPABILITY_DISABLED, "a pause comes after the claim"),
        ):
            yield Event(
                f"send ({words})", (Send(request, sees=sight, after_claim=True), Pause(False))
            )
        yield Event("dry run", (Send(request, dry_run=True),))
    yield Event("send while paused", (Pause(True), Send(request), Pause(False)))
    if here.state is not None:
        other = attrs.evolve(request, target=f"other-{request.target}"[:900])
        yield Event("send other content under the id", (Send(other),))


def _commands(operation: Operation, id: str, here: Standing) -> Iterator[Event]:
    """The operator looks at the destination first, and says nothing that is false by then."""
    approval = operation.approval
    yield Event("approve", (*votes(id, approval),) if approval else (Operate(id, "approve"),))
    yield Event("reject", (Operate(id, "reject"),))
    if here.state is not State.FAILED or not here.effects or here.contradicted:
        yield Event("reopen", (Operate(id, "reopen"),))
    words = ["complete"] * bool(here.effects or not here.running) + ["safe", "failed"] * (
        not here.effects
    )
    for word in words:
        yield Event(f"resolve as {word}", (Operate(id, "resolve", word),))
