"""The id of a call that brings none.

It is `TOOL:DIGEST:N`. The digest is keyed, so the id shows no argument. N counts the actions that
have had this repeat key, and goes up only once the last one is settled and its window is over. Any
gateway on the store thus comes to the same id, and the engine's claim lets one of them send it.
"""

import hmac
import json
from bisect import bisect_left

import attrs

from actlatch.model.payload import canonical
from actlatch.model.records import NOTE
from actlatch.model.request import Request
from actlatch.model.states import Mode, State
from actlatch.runtime.moves import load_settled, remark
from actlatch.runtime.run import Run
from actlatch.runtime.setting import Setting
from actlatch.store import actions
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction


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


def choose(setting: Setting, call: Request, window_s: float, tx: Transaction) -> Request:
    """The request to run for `call`, whose id is its series."""
    newest = _newest(tx, setting.space, call.id)
    action = load_settled(tx, setting.space, f"{call.id}:{newest}")
    following = attrs.evolve(call, id=f"{call.id}:{newest + 1}")
    if action is None or _is_over(action, window_s, tx.now):
        return following
    request = attrs.evolve(call, id=action.id)
    fingerprint = setting.fingerprint(canonical(call.payload))
    differs = (action.fingerprint, action.target) != (fingerprint, call.target)
    if not (differs and action.state is State.RELEASED and action.operation == call.operation):
        return request
    if approved := actions.held_payload(tx, action)[0]:
        # The person's approval is of those arguments, and a model may be unable to repeat them.
        return Request(action.id, action.operation, action.target, json.loads(approved))
    if setting.mode not in (Mode.LIVE, Mode.MOCK):
        return following
    # Nothing was sent under this id, so these arguments take it over. Under the next id, they
    # could be sent while another gateway sends the old ones under this one.
    remark(tx, action, NOTE, "a repeat with other arguments took its place")
    actions.save(tx, action)
    tx.change_one(
        "UPDATE actions SET fingerprint = ?, target = ? WHERE seq = ? AND state = 'released'",
        (fingerprint, call.target, action.seq),
    )
    return request


def _is_over(action: StoredAction, window_s: float, now: float) -> bool:
    settled = action.state in (State.CONFIRMED, State.FAILED) and not action.is_leased(now)
    return settled and now >= action.updated_at + window_s


def _newest(tx: Transaction, space: str, series: str) -> int:
    """The highest N, or 0. They have no gaps, since no action's row is ever removed."""

    def is_free(number: int) -> bool:
        sql = "SELECT 1 FROM actions WHERE space = ? AND id = ?"
        return tx.execute(sql, (space, f"{series}:{number}")).fetchone() is None

    free = 1
    while not is_free(free):
        free *= 2
    return bisect_left(range(free), True, free // 2 + 1, key=is_free) - 1
