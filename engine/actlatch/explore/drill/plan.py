"""Which of a policy's rules the drill runs, and every way in which it departs from them."""

from collections.abc import Sequence

import attrs

from actlatch.explore.samples.sampler import Refusal, Sampler, require_listed
from actlatch.model.errors import PolicyError, RequestError
from actlatch.model.payload import FrozenDict
from actlatch.model.request import Request
from actlatch.model.states import Mode
from actlatch.model.text import duration
from actlatch.policy.operation import Operation
from actlatch.policy.policy import Policy
from actlatch.policy.reading import Seconds

_STAND_IN_OWNER = "the drill's stand-in owner"
_SHORTEST_APPROVAL = Seconds(60)


@attrs.frozen(kw_only=True)
class Subject:
    """An operation under drill. `own` is False for one that the drill supplied."""

    operation: Operation
    sampler: Sampler
    sample: Request
    own: bool = True

    @property
    def name(self) -> str:
        return self.sample.operation


@attrs.frozen(kw_only=True)
class Plan:
    """`policy` is the drill's version, and `warnings` name the rules that it could not use."""

    policy: Policy
    read: Subject
    action: Subject
    changes: tuple[str, ...]
    warnings: tuple[str, ...]


def make_plan(
    policy: Policy,
    names: Sequence[str],
    samples: Sequence[Request],
    timeout_s: float,
    alone: bool = False,
) -> Plan:
    """`names` and `samples` are the user's choices, so one that cannot be used is an error.

    With `alone`, `policy` has one operation, and only the cases about that one will be run.
    """
    require_listed(policy, names, samples)
    changes = [
        f"The policy's mode is {policy.mode}. The proposed side effect runs in dry-run mode, and "
        "the other cases in mock mode, which takes the same steps as live.",
        "Fixtures replace the adapters, and a throwaway store replaces the policy's.",
    ]
    warnings: list[str] = []
    subjects = []
    for kind in ("read", "action"):
        subject = _choose(policy, kind, names, samples, warnings)
        if subject is None:
            subject = _stand_in(policy, kind)
            listed = any(_part(operation) == kind for operation in policy.operations.values())
            lack = f"no {kind} with a sample" if listed else f"no {kind}"
            if not alone:
                changes.append(f"The policy has {lack}, so the drill supplies one: {subject.name}.")
        subjects.append(subject)
    read, action = subjects
    if not policy.owner:
        changes.append("The policy names no owner, so the drill supplies one.")
    action = attrs.evolve(action, operation=_for_the_drill(action, timeout_s, changes))
    drilled = attrs.evolve(
        policy,
        mode=Mode.MOCK,
        path=None,
        owner=policy.owner or _STAND_IN_OWNER,
        operations=FrozenDict({read.name: read.operation, action.name: action.operation}),
    )
    return Plan(
        policy=drilled, read=read, action=action, changes=tuple(changes), warnings=tuple(warnings)
    )


def _part(operation: Operation) -> str:
    """The part that an operation plays in a drill."""
    return "read" if operation.kind == "read" else "action"


def _choose(
    policy: Policy, kind: str, names: Sequence[str], samples: Sequence[Request], warnings: list[str]
) -> Subject | None:
    # An action has more to show than a repeatable call, so it is the first choice.
    listed = sorted(policy.operations.items(), key=lambda each: each[1].repeatable)
    rules = {name: operation for name, operation in listed if _part(operation) == kind}
    named = [name for name in dict.fromkeys(names) if name in rules]
    if len(named) > 1:
        raise PolicyError(f"A drill takes one {kind}. Run it once for each of {', '.join(named)}.")
    for sample in samples:
        if sample.operation in (named or rules):
            operation = rules[sample.operation]
            sampler = Sampler(sample.operation, operation)
            sampler.require_accepted(sample)
            return Subject(operation=operation, sampler=sampler, sample=sample)
    if any(sample.operation in rules for sample in samples):
        raise RequestError(f"The samples have no request for {named[0]}.")
    for name in named or rules:
        sampler = Sampler(name, rules[name])
        built = sampler.build()
        if not isinstance(built, Refusal):
            return Subject(operation=rules[name], sampler=sampler, sample=built)
        complaint = f"The drill could not build a request that {name} accepts: {built.why}."
        complaint += " Give one with --sample FILE." if rules[name].targets else ""
        if named:
            raise RequestError(complaint)
        warnings.append(complaint)
    return None


def _stand_in(policy: Policy, kind: str) -> Subject:
    name = f"drill_{kind}"
    while name in policy.operations:
        name += "_"
    operation = Operation(
        kind="read" if kind == "read" else "action", targets=("fixture",), max_text=80
    )
    sample = Request("drill", name, "fixture", {"text": "drill"})
    return Subject(operation=operation, sampler=Sampler(name, operation), sample=sample, own=False)


def _for_the_drill(action: Subject, timeout_s: float, changes: list[str]) -> Operation:
    operation, approval = action.operation, action.operation.approval
    if action.own and operation.timeout != timeout_s:
        was, now = duration(operation.timeout), duration(timeout_s)
        changes.append(f"The timeout of {action.name} is {now}, in place of {was}.")
    if approval and approval.expires < _SHORTEST_APPROVAL:
        was, now = duration(approval.expires), duration(_SHORTEST_APPROVAL)
        changes.append(f"An approval of {action.name} lasts {now}, in place of {was}.")
        approval = attrs.evolve(approval, expires=_SHORTEST_APPROVAL)
    if operation.idempotent_for is not None:
        changes.append(f"{action.name} has no idempotent_for, since a fixture drops no repeat.")
    if operation.tries > 1:
        changes.append(f"{action.name} has one try, in place of {operation.tries}.")
    if operation.requires:
        changes.append(f"{action.name} requires no earlier step, since the drill sends none.")
    if operation.hours is not None:
        changes.append(f"{action.name} has no hours, so that the drill can run at any time.")
    return attrs.evolve(
        operation,
        timeout=Seconds(timeout_s),
        approval=approval,
        tries=1,
        idempotent_for=None,
        requires=(),
        hours=None,
    )
