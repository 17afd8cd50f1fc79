"""The promises, judged by what really happened and never by the engine's account of it.

What one process can break alone, such as entering `submit` after a guard raised, `worker` checks.
"""

from typing import NamedTuple

from actlatch import State

_USES_AN_APPROVAL_UP = ("sends", "raises Refused", "raises an error", "is interrupted")


class Violation(Exception):
    """`trace` is filled in by the search: the steps that lead here, the last one included."""

    def __init__(self, kind, text):
        super().__init__(kind, text)
        self.kind, self.text, self.trace = kind, text, []

    def __str__(self):
        return "\n".join([f"# {self.kind}: {self.text}", *self.trace])


class Truth(NamedTuple):
    """What happened to one id.

    `in_doubt` is set from an entry into `submit` until the adapter or an operator says that
    nothing was sent. Each of `mistakes` is an operator's false word, and excuses one more effect.
    `lost_shares` counts submissions that failed, since those keep their share of a limit.
    `memory` is what a `Destination` knows of the id's key.
    """

    effects: int = 0
    in_doubt: bool = False
    approved: bool = False
    mistakes: int = 0
    lost_shares: int = 0
    memory: tuple = ()


def after_fact(truth, fact, on_disk):
    if fact in _USES_AN_APPROVAL_UP and not truth.mistakes:
        truth = truth._replace(approved=False)
    if fact == "is entered":
        if truth.in_doubt and not truth.mistakes:
            kind = "promise 1" if truth.effects else "promise 2"
            raise Violation(kind, "submit was entered again, with no proof that nothing was sent")
        return truth._replace(in_doubt=True)
    if fact == "sends":
        if truth.effects > truth.mistakes:
            raise Violation("promise 1", "the destination got a duplicate")
        return truth._replace(effects=truth.effects + 1)
    if fact == "raises NotSent":
        return truth._replace(in_doubt=False)
    if fact == "hears confirmed" and not truth.effects:
        raise Violation("false confirmed", "a caller heard confirmed, and nothing was sent")
    if fact == "hears of its call" and not on_disk:
        raise Violation("not synced", "a caller heard an outcome that a power loss would undo")
    return truth


def after_submitted(truth, paused, needs_approval):
    if paused:
        raise Violation("promise 5", "an action became submitted after pause had returned")
    if needs_approval and not truth.approved:
        raise Violation("approval", "an action became submitted with no approval in force")
    return truth


def check_state(state, truth, may_send):
    """`state` is the stored one, if any. `may_send` says that a call runs or may yet start."""
    if state is State.CONFIRMED and not truth.effects:
        raise Violation("false confirmed", "the store says confirmed, and nothing was sent")
    if state in (State.SUBMITTED, State.UNKNOWN, State.CONFIRMED, State.FAILED) or truth.mistakes:
        return
    if truth.effects or truth.in_doubt or may_send:
        said = f"says {state}" if state else "has no trace"
        raise Violation("promise 2", f"the store {said} of an action that may be sent")


def check_limit(truths, limit):
    if sum(truth.effects - truth.mistakes for truth in truths) > limit:
        raise Violation("limit", "more was sent than the limit allows")
