"""The id of a call that brings none.

It is `TOOL:DIGEST:N`. The digest is keyed, so the id shows no argument. N counts the actions that
have had this repeat key. It goes up once the last one is settled and its window is over, or when
other arguments follow one that is known not sent. Any gateway on the store thus comes to the same
id, and the engine's claim lets one of them send it.
"""

import hmac
import json
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any

import attrs

from actlatch.model.outcome import Outcome
from actlatch.model.payload import canonical
from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.runtime import steps
from actlatch.runtime.moves import load_settled
from actlatch.runtime.needs import Body, Steps, Write
from actlatch.runtime.run import Run
from actlatch.runtime.setting import Setting
from actlatch.store import actions
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction

_OVERTAKEN = object()


def series(setting: Setting, tool: str, key: bytes) -> str:
    """What the ids of one repeat key start with. The digest is part of the store format."""
    digest = hmac.digest(setting.key, b"repeat\0%b\0%b" % (tool.encode(), key), "sha256")
    return f"{tool}:{digest[:10].hex()}"


class Repeat(Run):
    """A run that takes the stored action for its own, whatever the other arguments.

    A released one is the exception. It can be sent, so its fingerprint has to be this run's.
    """

    differs = False

    def is_same(self, action: StoredAction) -> bool:
        self.differs = not super().is_same(action)
        ours = action.operation == self.request.operation
        return not self.differs or (ours and action.state is not State.RELEASED)


def choose(setting: Setting, call: Request, window_start: float, tx: Transaction) -> Request:
    """The request to run for `call`, whose id is its series."""
    newest = _newest(tx, setting.space, call.id)
    action = load_settled(tx, setting.space, f"{call.id}:{newest}")
    following = attrs.evolve(call, id=f"{call.id}:{newest + 1}")
    if action is None or _is_over(action, window_start, tx.now):
        return following
    if action.state in (State.RELEASED, State.HELD):
        # A late answer may have confirmed the call that this one was to replace.
        earlier = _last_unreleased(tx, setting.space, call.id, newest - 1)
        if earlier is not None and not _is_over(earlier, window_start, tx.now):
            return attrs.evolve(call, id=earlier.id)
    fingerprint = setting.fingerprint(canonical(call.payload))
    differs = (action.fingerprint, action.target) != (fingerprint, call.target)
    if not (differs and action.state is State.RELEASED and action.operation == call.operation):
        return attrs.evolve(call, id=action.id)
    if approved := actions.held_payload(tx, action)[0]:
        # The person's approval is of those arguments, and a model may be unable to repeat them.
        return Request(action.id, action.operation, action.target, json.loads(approved))
    return following


def run_while_chosen(
    run: Repeat, choose: Callable[[Transaction], Request]
) -> Steps[Outcome[Any] | None]:
    """The run's steps, or None, with nothing stored, if the choice changed before its claim.

    The choice is made again in the claim's transaction. Otherwise a released call and its
    correction, which have different ids, could both be sent.
    """

    def if_chosen(body: Body, tx: Transaction) -> Any:
        return body(tx) if choose(tx) == run.request else _OVERTAKEN

    inner = steps.action_steps(run)
    value: Any = None
    error: BaseException | None = None
    while value is not _OVERTAKEN:
        try:
            need = inner.send(value) if error is None else inner.throw(error)
        except StopIteration as stop:
            outcome: Outcome[Any] = stop.value
            return outcome
        if isinstance(need, Write) and run.ledger_seq is None and error is None:
            need = Write(partial(if_chosen, need.body), need.sync)
        try:
            value, error = (yield need), None
        except BaseException as raised:
            error = raised
    inner.close()
    return None


def _is_over(action: StoredAction, window_start: float, now: float) -> bool:
    settled = action.state in (State.CONFIRMED, State.FAILED) and not action.is_leased(now)
    return settled and action.updated_at <= window_start


def _last_unreleased(tx: Transaction, space: str, series: str, start: int) -> StoredAction | None:
    for number in range(start, 0, -1):
        action = actions.load(tx, space, f"{series}:{number}")
        if action is not None and action.state is not State.RELEASED:
            return action
    return None


def _newest(tx: Transaction, space: str, series: str) -> int:
    """The highest N, or 0. They have no gaps, since no action's row is ever removed."""

    def is_free(number: int) -> bool:
        sql = "SELECT 1 FROM actions WHERE space = ? AND id = ?"
        return tx.execute(sql, (space, f"{series}:{number}")).fetchone() is None

    free = 1
    while not is_free(free):
        free *= 2
    return bisect_left(range(free), True, free // 2 + 1, key=is_free) - 1
