"""The six cases. They run in order on one engine, so the pause meets the outage before it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from actlatch.admin.admin import Admin
from actlatch.engine import Engine
from actlatch.explore.drill.fixture import BOUNDARY, Fixture, findings
from actlatch.explore.drill.plan import Plan, Subject
from actlatch.model.outcome import Outcome
from actlatch.model.records import NOTE
from actlatch.model.request import Request
from actlatch.model.states import Mode, Reason, State
from actlatch.model.text import printable

TIMEOUT_CASE = "timeout_after_typing"

_OPERATOR = "drill"
_LAST_WRITE_S = 5


class Stage:
    """An engine on the throwaway store, with a fixture behind each operation."""

    def __init__(self, plan: Plan, store: Path) -> None:
        self.plan, self._store = plan, store
        self.source, self.destination = Fixture(plan.read), Fixture(plan.action)
        self.engine = self.open(Mode.MOCK)
        self.too_slow = False

    def open(self, mode: Mode) -> Engine:
        fixtures = {self.plan.read.name: self.source, self.plan.action.name: self.destination}
        return Engine(self.plan.policy, store=self._store, mode=mode, adapters=fixtures)

    def admin(self, mode: Mode = Mode.MOCK) -> Admin:
        """An operator's own connection, as `actlatch pause` would open from another terminal."""
        return Admin.open(self.plan.policy, store=self._store, mode=mode)

    @property
    def invocations(self) -> int:
        return len(self.source.calls) + len(self.destination.calls)

    def close(self) -> None:
        """End the hanging calls, and let the engine store that before the store is deleted."""
        self.destination.hung_up.set()
        give_up_at = time.monotonic() + _LAST_WRITE_S
        try:
            while self._awaits_an_answer() and time.monotonic() < give_up_at:
                time.sleep(0.005)
        finally:
            self.engine.close()

    def _awaits_an_answer(self) -> bool:
        late = self.engine.list(reason=Reason.UNKNOWN_AFTER_TIMEOUT)
        histories = (self.engine.show(action.id).history for action in late)
        return any(all(entry.trigger != NOTE for entry in history) for history in histories)


class Seen(NamedTuple):
    """What a case did, and how it ended. Each of `claims` must hold."""

    did: str
    outcome: Outcome[Any]
    claims: dict[str, bool]


class Case(NamedTuple):
    """`run` is given the id for its request."""

    name: str
    run: Callable[[Stage, str], Seen]
    state: State
    reasons: tuple[Reason | None, ...]
    invocations: int

    def is_about(self, kind: str) -> bool:
        """Whether the case tests an operation of this kind."""
        others = (_dry_run, _timeout) if kind == "read" else (_valid_read, _outage)
        return self.run not in others


def cases(plan: Plan) -> tuple[Case, ...]:
    tries = 2 if plan.read.operation.retry else 1
    decisions = (None, Reason.APPROVAL_REQUIRED) if plan.action.operation.approval else (None,)
    in_doubt = State.FAILED if plan.action.operation.repeatable else State.UNKNOWN
    return (
        Case("valid_read", _valid_read, State.CONFIRMED, (None,), 1),
        Case("invalid_input", _invalid_input, State.DENIED, (Reason.INVALID_INPUT,), 0),
        Case("source_unavailable", _outage, State.FAILED, (Reason.SOURCE_UNAVAILABLE,), tries),
        Case("proposed_side_effect", _dry_run, State.PREVIEWED, decisions, 0),
        Case(TIMEOUT_CASE, _timeout, in_doubt, (Reason.UNKNOWN_AFTER_TIMEOUT,), 1),
        Case("pause_during_outage", _pause, State.DENIED, (Reason.CAPABILITY_DISABLED,), 0),
    )


def _request(subject: Subject, id: str) -> Request:
    return attrs.evolve(subject.sample, id=id)


def _valid_read(stage: Stage, id: str) -> Seen:
    request = _request(stage.plan.read, id)
    outcome = stage.engine.read(request)
    effects = [row.side_effects for row in stage.engine.ledger(id=id)]
    (finding,) = findings(request)["findings"]
    return Seen(
        f"Read {request.target} of {request.operation}. The fixture's one finding cites "
        f"{finding['source']}.",
        outcome,
        {
            "the result is the fixture's cited finding": outcome.result == findings(request),
            "the ledger shows no side effect": effects == ["none"],
            "no action is stored": not stage.engine.list(),
        },
    )


def _invalid_input(stage: Stage, id: str) -> Seen:
    plan = stage.plan
    found = (s.sampler.spoil(_request(s, id)) for s in (plan.action, plan.read))
    subject = plan.read if plan.read.own and not plan.action.own else plan.action
    malformed = attrs.evolve(subject.sample, id=id, target="")
    request, how = next(filter(None, found), (malformed, "with an empty target"))
    outcome = stage.engine.run(request)
    claims = {"no action is stored": not stage.engine.list()}
    return Seen(f"Ran {request.operation} {how}.", outcome, claims)


def _outage(stage: Stage, id: str) -> Seen:
    read = stage.plan.read
    stage.source.down = True
    outcome = stage.engine.read(_request(read, id))
    source, owner = (read.sample.target, read.name), printable(stage.plan.policy.owner or "")
    said = outcome.message.removeprefix(id)
    retry = " The policy has retry = true, so two tries are due." if read.operation.retry else ""
    return Seen(
        f"Read {' of '.join(source)} while the fixture raised a connection error.{retry}",
        outcome,
        {
            "the message names the source": all(part in said for part in source),
            "the message names the owner": owner in said,
            "there is no result": outcome.result is None,
        },
    )


def _dry_run(stage: Stage, id: str) -> Seen:
    request = _request(stage.plan.action, id)
    with stage.open(Mode.DRY_RUN) as engine:
        outcome = engine.run(request)
        stored = engine.list()
    proposal, said = (request.operation, request.target), outcome.message.removeprefix(id)
    claims = {
        "the message names the action not taken": all(part in said for part in proposal),
        "no action is stored": not stored,
    }
    return Seen(f"Proposed {' to '.join(proposal)} in a dry run.", outcome, claims)


def _timeout(stage: Stage, id: str) -> Seen:
    engine, request = stage.engine, _request(stage.plan.action, id)
    before, outcome, claims = stage.invocations, engine.run(request), {}
    did = f"Ran {request.operation} to {request.target}."
    if outcome.state is State.HELD:
        claims["nothing is sent before the approval"] = stage.invocations == before
        engine.approve(id, by=_OPERATOR)
        outcome = engine.run(request)
        did += " It was held, so the drill approved it and ran it again."
    missed = outcome.reason == Reason.UNKNOWN_AFTER_TIMEOUT or outcome.code == "never_started"
    stage.too_slow = missed and not stage.destination.typed_in_time
    stored = [(action.state, action.mark) for action in engine.list() if action.id == id]
    if stage.plan.action.operation.repeatable:
        claims["it is failed, and so waits for nobody"] = stored == [(State.FAILED, BOUNDARY)]
        return Seen(f'{did} The fixture hung after "{BOUNDARY}".', outcome, claims)
    again = engine.run(request)
    claims |= {
        "the message names the boundary": BOUNDARY in outcome.message,
        "the store holds it as unknown, with the boundary": stored == [(State.UNKNOWN, BOUNDARY)],
        "a repeat is answered from the store": again.replayed and again.state is State.UNKNOWN,
    }
    did += f' The fixture hung after "{BOUNDARY}". Then the same request was repeated.'
    return Seen(did, outcome, claims)


def _pause(stage: Stage, id: str) -> Seen:
    with stage.admin() as admin:
        admin.pause(reason="source unavailable", by=_OPERATOR)
    outcome = stage.engine.read(_request(stage.plan.read, id))
    action = stage.engine.run(_request(stage.plan.action, f"{id}-action"))
    return Seen(
        "Paused from a second connection while the source was down. Then gave the running engine "
        "a read and a new action.",
        outcome,
        {"the action is stopped by the pause too": action.reason == Reason.CAPABILITY_DISABLED},
    )
