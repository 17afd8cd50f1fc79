"""Gathering one operation's rows, each with the scenario that led to it."""

import attrs

from actlatch.explore.scenario import Result, Send, Step
from actlatch.explore.script import Script
from actlatch.explore.wording import code
from actlatch.model.request import Request
from actlatch.model.states import Reason, State


@attrs.frozen(kw_only=True)
class Decision:
    """`result` is that of the last of `steps`. A row with no steps was not tried, and says why.

    `expected` is the state that the row must end in, where `Promises` alone would not know.
    """

    rule: str
    case: str
    words: str
    steps: tuple[Step, ...] = ()
    result: Result = attrs.Factory(Result)
    expected: State | None = None
    broken: tuple[str, ...] = ()


class Sheet:
    def __init__(self, script: Script, sample: Request) -> None:
        self.script, self.sandbox, self.sample = script, script.sandbox, sample
        self.sampler = script.sandbox.samplers[sample.operation]
        self.operation = self.sampler.operation
        self.rows: list[Decision] = []

    def start(self, like: Request | None = None, again_after_s: float = 0.0) -> Request:
        """Begin a scenario, and return a request that is ready to go."""
        self.script.begin()
        return self.script.prepare(self.script.fresh(like or self.sample), again_after_s)

    def add(self, rule: str, case: str, step: Step, expected: State | None = None) -> Result:
        """Take the step, and write down what came of it."""
        result, promises = self.sandbox.do(step), self.sandbox.promises
        if promises.guards_object():
            expected = None
        is_read = self.operation.kind == "read"
        row = Decision(
            rule=rule,
            case=case,
            words=_in_words(result, is_read, isinstance(step, Send)),
            steps=(*self.sandbox.steps,),
            result=result,
            expected=expected,
            broken=(*promises.broken, *unexpected(result, expected)),
        )
        self.rows.append(row)
        return result

    def skip(self, rule: str, case: str, why: str) -> None:
        self.rows.append(Decision(rule=rule, case=case, words=f"not tried: {why}"))


def unexpected(result: Result, expected: State | None) -> list[str]:
    if expected in (None, result.state):
        return []
    return [f"it ended as {result.state}, and the policy says that it must be {expected}"]


def _in_words(result: Result, is_read: bool, is_send: bool) -> str:
    state, reason, why, calls = result
    tries = f", after {calls} tries" * (calls > 1)
    if state is State.CONFIRMED and not calls:
        return "not sent again" if is_send else "confirmed"
    if state is State.CONFIRMED:
        return ("read" if is_read else "sent") + tries
    if state is State.HELD:
        return "held"
    if state is State.UNKNOWN:
        return f"unknown{tries}" if calls or not is_send else "still unknown, and not sent again"
    if reason == Reason.GUARD_DENIED:
        return f"denied by the guard {code(why)}"
    return f"{'not sent' if state is State.RELEASED else state} ({reason}){tries}"


def tick(span_s: float) -> float:
    """How far before a moment its other side is taken to be."""
    return 1.0 if span_s > 1 else min(0.001, span_s / 2)
