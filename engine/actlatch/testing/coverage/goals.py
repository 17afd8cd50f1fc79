"""What a suite can reach under a policy, and which test reaches each of those goals."""

from collections.abc import Mapping

from actlatch.diagrams import labels
from actlatch.explore.dead_rules import never_held
from actlatch.explore.reach import ROWS, reach
from actlatch.lifecycle.table import GUARDS, SENDING, TARGET_GUARDS
from actlatch.model.states import Mode, State
from actlatch.policy.keys import declared
from actlatch.policy.operation import Operation

# A move as (source, trigger, state), or a verdict as (guard, verdict). Only plain strings travel
# from an xdist worker.
Goal = tuple[str, ...]

_MINUTES_IN_A_WEEK = 7 * 24 * 60
_SCHEMA_NOTES = {"$schema", "$id", "$comment", "title", "description"}

_MOVE_TESTS: dict[Goal, str] = {
    ("requested", "deny", "denied"): "run a request that a guard stops",
    ("requested", "preview", "previewed"): "run an allowed request in a dry run",
    ("requested", "hold", "held"): "run a request that needs an approval",
    ("requested", "claim", "claimed"): "run a request that is sent",
    ("held", "approve", "released"): "approve a held request",
    ("held", "reject", "failed"): "reject a held request",
    ("released", "reject", "failed"): (
        "reject a request that is approved or has a kept payload, and is not sent"
    ),
    ("held", "expire", "released"): (
        "hold a request, advance actlatch_clock past expires, and call engine.recover()"
    ),
    ("claimed", "recheck", "rechecked"): "run a request that is sent",
    ("rechecked", "submit", "submitted"): "run a request that is sent",
    ("claimed", "release", "released"): (
        'run after actlatch_mock.script_recheck(Observation(target="another"))'
    ),
    ("rechecked", "release", "released"): "run after actlatch_mock.script_recheck(engine.pause)",
    ("submitted", "confirm", "confirmed"): "run a request that is sent",
    ("unknown", "confirm", "confirmed"): "run after actlatch_mock.script(None, late=True)",
    ("submitted", "fail", "failed"): 'run after actlatch_mock.script("refused")',
    ("unknown", "fail", "failed"): 'run after actlatch_mock.script("refused", late=True)',
    ("submitted", "release", "released"): 'run after actlatch_mock.script("not_sent")',
    ("unknown", "release", "released"): 'run after actlatch_mock.script("not_sent", late=True)',
    ("submitted", "doubt", "unknown"): 'run after actlatch_mock.script("error")',
    ("submitted", "abandon", "failed"): 'run after actlatch_mock.script("error")',
    ("unknown", "resend", "submitted"): "run an unknown again within idempotent_for",
    ("unknown", "absent", "released"): (
        "advance actlatch_clock past absent_after, and verify an unknown after "
        'actlatch_mock.script_verify("absent")'
    ),
    ("unknown", "resolve", "confirmed"): 'resolve an unknown as "complete"',
    ("unknown", "resolve", "failed"): 'resolve an unknown as "failed"',
    ("unknown", "resolve", "released"): 'resolve an unknown as "safe"',
    ("failed", "reopen", "released"): "reopen a failed action",
    ("released", "confirm", "confirmed"): 'resolve a released action as "complete"',
    ("released", "rerun", "requested"): "run a released request again",
}
_FAILURE_TESTS = {
    "request_valid": "run a malformed request, such as one with an empty id",
    "not_paused": "run a request after engine.pause()",
    "payload_valid": "run a payload that lacks a field that the policy reads, or breaks the schema",
    "target_allowed": "run a request to a target that is not allowed",
    "text_fits": "run a payload with a longer text",
    "target_settled": "leave an action unknown, and run another to the same target",
    "steps_done": "run a request before the step that it requires",
    "within_limits": "run one request more than a limit has room for",
    "hours_permit": "set actlatch_clock outside the hours, and run a request",
    "approved": "run a request that needs an approval",
    "connected": "have observe say connected=False",
    "identity_certain": "have observe say certain=False",
    "target_matches": "have observe see another target",
    "no_draft": "have observe say draft=True",
}


def goals(operation: Operation, mode: Mode, operations: Mapping[str, Operation]) -> dict[Goal, str]:
    """Each move that is allowed, and both verdicts of each guard that can go either way."""
    found = reach(operation, mode, operations)
    # A read has guards, and no lifecycle.
    moves = [as_goal(move) for move in ROWS if move in found.moves and operation.kind != "read"]
    tests = {move: _MOVE_TESTS[move] for move in moves}
    if operation.kind == "read" or found.states & {State.CLAIMED, State.PREVIEWED}:
        for guard in GUARDS:
            rules = _rules(operation, guard)
            if _can_go_either_way(operation, mode, guard, rules):
                tests |= verdict_goals(guard, f" (policy: {'; '.join(rules)})" if rules else "")
    return tests


def as_goal(parts: tuple[str, ...]) -> Goal:
    return tuple(map(str, parts))


def verdict_goals(guard: str, rules: str = "") -> dict[Goal, str]:
    failing = _FAILURE_TESTS.get(guard, "run a request that this guard denies")
    passing = "run a request that this guard lets pass"
    return {(guard, "passed"): passing + rules, (guard, "failed"): failing + rules}


def observation_goals() -> dict[Goal, str]:
    """For an operation whose real adapter looks at its destination."""
    return {goal: test for guard in TARGET_GUARDS for goal, test in verdict_goals(guard).items()}


def _rules(operation: Operation, guard: str) -> list[str]:
    """What the policy says for a guard, in the words of the diagrams."""
    keys = (key for key in declared(Operation).values() if key.guard == guard)
    said = (key.name for key in keys if key.is_set(getattr(operation, key.name)))
    return [text for name in said for text in labels.values(operation, name)]


def _can_go_either_way(operation: Operation, mode: Mode, guard: str, rules: list[str]) -> bool:
    if guard == "target_allowed":
        return "*" not in operation.targets or bool(operation.deny_targets)
    if guard == "payload_valid":
        schema = {k: v for k, v in (operation.schema or {}).items() if k not in _SCHEMA_NOTES}
        needs_fields = operation.amount_fields or any(s.payload_fields for s in operation.requires)
        return bool(needs_fields) or schema not in ({}, {"type": "object"})
    if guard == "hours_permit":
        return operation.hours is not None and len(operation.hours.minutes) < _MINUTES_IN_A_WEEK
    if guard == "approved" and never_held(operation):
        return False
    if guard in ("target_settled", "within_limits", "approved") and mode not in SENDING:
        # Their other verdict needs a stored action, which a dry run does not make.
        return False
    return bool(rules) or guard in ("request_valid", "not_paused")
