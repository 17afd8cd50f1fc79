"""An action as it is put before someone who may decide on it."""

from typing import NamedTuple

from actlatch.lifecycle.votes import Hold
from actlatch.model.records import Action
from actlatch.model.states import Reason, State
from actlatch.run import views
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
    hold = read_hold(setting, action, tx) if action.is_waiting else None
    return Standing(views.detail(setting, action, tx), seen_as(action, tx), hold)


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
