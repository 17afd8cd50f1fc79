"""For each widening, a request that the old policy stopped and the new one sends.

A scenario is run in three throwaway engines: under the old policy, under the new one, and under
the new one with only this change taken back. The third must stop it too, or it would be the
witness of some other change.
"""

import copy
import json
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import attrs

from actlatch.explore.comparison.changes import Change
from actlatch.explore.comparison.scenes import Scene, Scenes, can_show
from actlatch.explore.samples.adapter_needs import known_targets
from actlatch.explore.sandbox import Sandbox
from actlatch.explore.scenario import (
    START,
    Operate,
    Reconcile,
    Result,
    Send,
    SendMore,
    Step,
    Verify,
    WaitUntil,
)
from actlatch.explore.wording import counted, span
from actlatch.model.request import Request
from actlatch.model.states import Mode, State
from actlatch.model.text import printable, utc
from actlatch.policy.operation import Limit, Operation
from actlatch.policy.policy import Policy, internals

_T = TypeVar("_T")
_MOST_SCENES = 8
# Of the processor's time, so that a busy machine finds the same witnesses.
_SEARCH_S = 10.0
_LONGEST_SHOWN = 40


@attrs.frozen(kw_only=True)
class Witness:
    """`before` and `after` are how the request ended, and `reason` is the old policy's.

    `steps` is the whole scenario from an empty store, and `text` says it all in one sentence.
    """

    operation: str
    id: str
    target: str
    payload: Mapping[str, Any] = attrs.field(hash=False)
    before: str
    reason: str | None
    after: str
    earlier_requests: int
    steps: tuple[Mapping[str, Any], ...] = attrs.field(hash=False)
    text: str


class _Ending(NamedTuple):
    """Of a scenario's last step, with how often the request was delivered in all its steps."""

    result: Result
    deliveries: int


def find_witnesses(
    old: Policy, new: Policy, wider: Iterable[Change]
) -> dict[Change, Witness | str]:
    """For each change, a witness or the reason why there is none. It never raises."""
    give_up_at, folder = time.process_time() + _SEARCH_S, internals(new).folder
    # As in the comparison, both policies are taken to lie in one folder.
    moved = {name: _with(each, folder=folder) for name, each in old.operations.items()}
    old = attrs.evolve(old, operations=moved)
    return {change: _find(change, old, new, give_up_at) for change in wider}


def _find(change: Change, old: Policy, new: Policy, give_up_at: float) -> Witness | str:
    if not can_show(change):
        return "no sample request can show a change of this kind"
    if change.key == "mode" and new.mode is not Mode.LIVE and old.mode is not Mode.MOCK:
        return f"{new.mode} mode sends no action either"
    for name in _operations(change, old, new):
        # A witness is an aid. The verdict must not depend on an adapter or a template.
        with suppress(Exception):
            if time.process_time() < give_up_at and (
                witness := _search(change, name, old, new, give_up_at)
            ):
                return witness
    if time.process_time() >= give_up_at:
        return "the time for the search ran out"
    return "no request was found that needs this change to be sent"


def _operations(change: Change, old: Policy, new: Policy) -> list[str]:
    if change.operation is not None:
        return [change.operation]

    def rank(name: str) -> tuple[bool, bool]:
        return new.operations[name].kind == "read", name not in old.operations

    return sorted(new.operations, key=rank)


def _with(table: _T, **values: object) -> _T:
    """Not `attrs.evolve`, since a mix of two valid policies need not pass the checks of loading."""
    twin = copy.copy(table)
    for name, value in values.items():
        object.__setattr__(twin, name, value)
    return twin


def _undone(change: Change, old: Operation, new: Operation) -> Operation:
    """`new`, with the one change taken back."""
    if isinstance(change.part, Limit):
        return _with(new, limits=(*new.limits, change.part))
    if change.key == "approval" and new.approval and change.part:
        names = ("field", "over") if change.part in ("field", "over") else (change.part,)
        values = {name: getattr(old.approval, name) for name in names}
        return _with(new, approval=_with(new.approval, **values))
    return _with(new, **{change.key: getattr(old, change.key)})


def _stages(change: Change, old: Operation | None, new: Operation) -> list[Operation]:
    """The rules to write a scenario under. It is best if it also meets the old ones."""
    limits = (*new.limits, change.part) if isinstance(change.part, Limit) else new.limits
    least = _with(new, limits=limits)
    if old is None or old.kind != new.kind:
        return [least]
    requires = new.requires if change.key == "requires" else (*new.requires, *old.requires)
    if change.key in ("limits", "stop_on_unknown"):
        limits = (*limits, *old.limits)
    most = _with(new, limits=(*dict.fromkeys(limits),), requires=(*dict.fromkeys(requires),))
    return [least] if most == least else [most, least]


def _search(
    change: Change, name: str, old: Policy, new: Policy, give_up_at: float
) -> Witness | None:
    was, now = old.operations.get(name), new.operations[name]
    needed = _with_required(name, old, new)
    modes = (old.mode, new.mode) if change.key == "mode" else (Mode.LIVE, Mode.LIVE)
    with ExitStack() as stack:

        def sandbox(policy: Policy, operation: Operation | None, mode: Mode) -> Sandbox:
            listed = {each: policy.operations.get(each) for each in needed} | {name: operation}
            operations = {each: rules for each, rules in listed.items() if rules}
            return stack.enter_context(Sandbox(attrs.evolve(policy, operations=operations), mode))

        before, after = sandbox(old, was, modes[0]), sandbox(new, now, modes[1])
        undone = before
        if change.key == "mode":
            undone = sandbox(new, now, old.mode)
        elif was:
            undone = sandbox(new, _undone(change, was, now), Mode.LIVE)
        best = None
        for rules in _stages(change, was, now):
            stage = sandbox(new, rules, Mode.LIVE)
            scenes = Scenes(change, stage, before, after.samplers[name], undone.samplers.get(name))
            with suppress(KeyError):  # The new policy lacks a step that the old one requires.
                for scene in islice(scenes, _MOST_SCENES):
                    if _quotes_an_option(scene, new):
                        continue
                    sent = _play(after, scene)
                    if not _delivers(sent.result):
                        continue
                    own, stopped = _play(undone, scene), _play(before, scene)
                    if not (_stops(own, sent) and _stops(stopped, sent)):
                        continue
                    witness = _witness(change, scene, stopped.result, own.result, old, new)
                    if own.result[:2] == stopped.result[:2]:
                        return witness
                    best = best or witness
            if time.process_time() >= give_up_at:
                break
        return best


def _with_required(name: str, *policies: Policy) -> list[str]:
    """The operation, and each that it waits for, however indirectly."""
    names = [name]
    for each in names:
        listed = (policy.operations[each] for policy in policies if each in policy.operations)
        steps = dict.fromkeys(step.operation for rules in listed for step in rules.requires)
        names += [step for step in steps if step not in names]
    return names


def _quotes_an_option(scene: Scene, policy: Policy) -> bool:
    """Whether a target is known only from `options`, as the name of a room may be."""
    for request in (step.request for step in scene.steps if isinstance(step, Send)):
        rules = policy.operations[request.operation]
        public = (request.operation, *rules.targets)
        if request.target not in public and request.target in known_targets(public[0], rules):
            return True
    return False


def _play(sandbox: Sandbox, scene: Scene) -> _Ending:
    results = sandbox.run(scene.steps)
    own = (
        result
        for step, result in zip(scene.steps, results, strict=True)
        if isinstance(step, Reconcile) or (isinstance(step, Send) and step.request == scene.request)
    )
    return _Ending(results[-1], sum(map(_delivers, own)))


def _delivers(result: Result) -> bool:
    return result.state is State.CONFIRMED and result.calls > 0


def _stops(ending: _Ending, sent: _Ending) -> bool:
    result = ending.result
    return (
        result.state is not None and not _delivers(result) and ending.deliveries < sent.deliveries
    )


def _word(result: Result, mode: Mode) -> str:
    if result.state is not State.CONFIRMED:
        return str(result.state)
    return "mocked" if mode is Mode.MOCK else "replayed"


def _witness(
    change: Change, scene: Scene, stopped: Result, own: Result, old: Policy, new: Policy
) -> Witness:
    request, is_mode = scene.request, change.key == "mode"
    mode = old.mode if is_mode else Mode.LIVE

    def ending(result: Result) -> str:
        return _word(result, mode) + (f" ({result.reason})" if result.reason else "")

    earlier, clauses = _history(scene)
    if not is_mode and (old.mode, new.mode) != (Mode.LIVE, Mode.LIVE):
        clauses.append("as if live")
    verb = "read" if new.operations[request.operation].kind == "read" else "sent"
    subject = f"{request.operation} to {request.target} with {_brief(request.payload)}"
    text = f"{', '.join([subject, *clauses])}: it was {ending(stopped)}, and is now {verb}."
    if own[:2] != stopped[:2]:
        text += f" It needs another change too. By this rule alone it was {ending(own)}."
    return Witness(
        operation=request.operation,
        id=request.id,
        target=request.target,
        payload=request.payload,
        before=_word(stopped, mode),
        reason=stopped.reason,
        after=State.CONFIRMED,
        earlier_requests=earlier,
        steps=tuple(map(_step_fields, scene.steps)),
        text=printable(text),
    )


def _history(scene: Scene) -> tuple[int, list[str]]:
    """How many other requests come first, and what the scenario needs, in words."""
    request, now, copies, voters = scene.request, START, 0, []
    others: dict[str, tuple[Request, float]] = {}
    for step in scene.steps:
        if isinstance(step, WaitUntil):
            now = step.at
        elif isinstance(step, SendMore):
            copies += step.times
        elif isinstance(step, Send) and step.request.id != request.id:
            others.setdefault(step.request.id, (step.request, now))
        elif isinstance(step, Operate) and step.id == request.id:
            voters.append(step.by)
    alike = [(each, at) for each, at in others.values() if each.operation == request.operation]
    steps = dict.fromkeys(each.operation for each, _ in others.values())
    clauses = [f"after its {name}" for name in steps if name != request.operation]
    if alike:
        targets = dict.fromkeys(each.target for each, _ in alike)
        whom = next(iter(targets)) if len(targets) == 1 else counted(len(targets), "target")
        within = f" within {span(now - alike[0][1])}" if now > alike[0][1] else ""
        clauses.append(f"after {counted(len(alike) + copies, 'earlier request')} to {whom}{within}")
    clauses += [scene.when] if scene.when else []
    clauses += [f"approved by {' and '.join(dict.fromkeys(voters))}"] if voters else []
    return len(others) + copies, clauses


def _brief(value: object) -> str:
    """JSON, but for long text and long lists, of which only the size is given."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_brief(k)}: {_brief(v)}" for k, v in value.items()) + "}"
    text = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str | list) and len(text) > _LONGEST_SHOWN:
        return f"<{counted(len(value), 'character' if isinstance(value, str) else 'item')}>"
    return text


def _step_fields(step: Step) -> dict[str, object]:
    match step:
        case Send(request, reply):
            fields = attrs.asdict(request, recurse=False) | {"destination": reply.name.lower()}
            first = {"unreachable_calls": step.unreachable} if step.unreachable else {}
            return {"do": "run", **fields, **first}
        case Operate():
            return {"do": step.trigger, "id": step.id, "by": step.by}
        case WaitUntil(at):
            return {"do": "wait", "until": utc(at)}
        case SendMore(id, times):
            return {"do": "repeat", "id": id, "times": times}
        case Verify(id) | Reconcile(id):
            return {"do": type(step).__name__.lower(), "id": id}
    raise RuntimeError("A witness has a step that has no form in JSON.")
