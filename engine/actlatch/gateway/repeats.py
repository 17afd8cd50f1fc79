"""The id of a call that brings none.

It is `TOOL:DIGEST:N`. The digest is keyed, so the id shows no argument. N counts the actions that
have had this repeat key. It goes up once the last one is settled and its window is over, or when
other arguments follow one that is known not sent. Any gateway on the store thus comes to the same
id, and the engine's claim lets one of them send it.

A new action's digest leaves out the defaults of the tool's schema. Version 0.1.0 made it from the
arguments as they were spelt, so a call also looks under the digest of each other spelling.
"""

import hmac
import json
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from actlatch.gateway.defaults import Spellings
from actlatch.model.payload import canonical
from actlatch.model.request import Request
from actlatch.model.states import Reason, State
from actlatch.model.text import person
from actlatch.run.moves import load_settled
from actlatch.run.setting import Setting
from actlatch.store import actions
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction

_SETTLED_LATER = (Reason.RESOLVED_COMPLETE, Reason.RESOLVED_FAILED, Reason.CONFIRMED_LATE)


def series(setting: Setting, tool: str, key: bytes, by: str | None = None) -> str:
    """What the ids of one repeat key start with. The digest is part of the store format."""
    if by is not None:
        key = b"%b\0by\0%b" % (key, person(by).encode(errors="backslashreplace"))
    digest = hmac.digest(setting.key, b"repeat\0%b\0%b" % (tool.encode(), key), "sha256")
    return f"{tool}:{digest[:10].hex()}"


class ToolCall(NamedTuple):
    """A new action goes into the first of `series`.

    With `is_personal`, that one is a named caller's, and the others are those of calls that had no
    name. Such a call may have been this caller's, so it counts if its sender never got an answer.
    """

    request: Request
    spellings: Spellings
    series: Sequence[str]
    window_start: float
    is_personal: bool = False


def choose(setting: Setting, call: ToolCall, tx: Transaction) -> Request:
    """The request to run for `call`."""
    request, own = call.request, call.series[0]
    used = [own, *_in_use(tx, setting.space, call.series[1:])]
    newest = {series: _newest(tx, setting.space, series) for series in used}
    found = [_current(tx, setting.space, *each, call.window_start) for each in newest.items()]
    if call.is_personal:
        found[1:] = [action for action in found[1:] if action and _was_unanswered(action)]
    current = [action for action in found if action is not None]
    # What may have been sent comes first, and then what a person has approved.
    for action in current:
        if action.state not in (State.RELEASED, State.HELD):
            return attrs.evolve(request, id=action.id)
    for action in current:
        if action.state is State.RELEASED and (approved := actions.held_payload(tx, action)[0]):
            if _can_take(setting, call, action):
                return attrs.evolve(request, id=action.id)
            # The person's approval is of those arguments, and a model may be unable to repeat them.
            return Request(action.id, action.operation, action.target, json.loads(approved))
    for action in sorted(current, key=lambda action: action.state is not State.HELD):
        if action.state is State.HELD or _can_take(setting, call, action):
            return attrs.evolve(request, id=action.id)
    return attrs.evolve(request, id=f"{own}:{newest[own] + 1}")


def is_chosen(setting: Setting, call: ToolCall, request: Request, tx: Transaction) -> bool:
    return choose(setting, call, tx) == request


def _current(
    tx: Transaction, space: str, series: str, newest: int, window_start: float
) -> StoredAction | None:
    """The action of this series that a call would be a repeat of."""
    action = load_settled(tx, space, f"{series}:{newest}")
    if action is None or _is_over(action, window_start, tx.now):
        return None
    if action.state in (State.RELEASED, State.HELD):
        # A late answer may have confirmed the call that this one was to replace.
        earlier = _last_unreleased(tx, space, series, newest - 1)
        if earlier is not None and not _is_over(earlier, window_start, tx.now):
            return earlier
    return action


def _can_take(setting: Setting, call: ToolCall, released: StoredAction) -> bool:
    """Whether to run the call under this id. Another operation's is left to end in a conflict."""
    if released.operation != call.request.operation:
        return True
    forms = map(canonical, call.spellings)
    same = released.fingerprint in map(setting.fingerprint, forms)
    return same and released.target == call.request.target


def _was_unanswered(action: StoredAction) -> bool:
    return action.reason in _SETTLED_LATER or action.state in (State.SUBMITTED, State.UNKNOWN)


def _in_use(tx: Transaction, space: str, series: Sequence[str]) -> list[str]:
    first_ids = actions.existing(tx, space, [f"{each}:1" for each in series])
    return [each for each in series if f"{each}:1" in first_ids]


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
    """The highest N in a series, or 0."""
    return actions.highest_number(tx, space, lambda number: f"{series}:{number}")
