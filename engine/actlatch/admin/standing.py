"""An action as it is put before someone who may decide on it."""

from itertools import pairwise
from typing import NamedTuple

import attrs

from actlatch.adapters import registry
from actlatch.lifecycle.votes import Hold
from actlatch.model.records import Action
from actlatch.model.request import Request
from actlatch.model.states import Reason, State
from actlatch.run import views
from actlatch.run.claims import OTHER_CONTENTS
from actlatch.run.guard_facts import read_hold
from actlatch.run.setting import Setting
from actlatch.store import holds
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction


class Standing(NamedTuple):
    """A command that carries `seen` is refused once the action stands otherwise.

    `hold` is set while the action is held or approved.
    """

    action: Action
    seen: str
    hold: Hold | None


def standing(setting: Setting, action: StoredAction, tx: Transaction) -> Standing:
    shown, hold = views.detail(setting, action, tx), None
    if action.is_waiting:
        hold = read_hold(setting, action, tx)
        why = f"{hold.why} {OTHER_CONTENTS}" if _was_held_anew(shown) else hold.why
        hold = attrs.evolve(hold, why=why, covers=_covers(setting, shown))
    return Standing(shown, seen_as(action, tx), hold)


def _was_held_anew(action: Action) -> bool:
    """Whether its latest hold came of a change to its templates or files."""
    notes = [before.note for before, step in pairwise(action.history) if step.trigger == "hold"]
    return notes[-1:] == [OTHER_CONTENTS]


def _covers(setting: Setting, action: Action) -> str:
    operation = setting.policy.operations.get(action.operation)
    if operation is None or action.payload is None:
        return ""
    request = Request(action.id, action.operation, action.target, action.payload)
    return registry.find(operation.adapter).approval_covers(operation, request)


def may_have_arrived(action: Action) -> bool:
    """Whether its history has an unknown that was given up, and nothing has confirmed it since."""
    was_given_up = any(step.reason == Reason.RESOLVED_FAILED for step in action.history)
    return was_given_up and action.state is not State.CONFIRMED


def seen_as(action: StoredAction, tx: Transaction) -> str:
    """Names the action's state with its latest submission, and its hold if it has one."""
    hold = f".{holds.load(tx, action).run_id}" if action.is_waiting else ""
    return f"{seen_without_hold(action.state, action.submissions)}{hold}"


def seen_without_hold(state: State, submissions: int) -> str:
    return f"{state}.{submissions}"
