"""Showing a dead worker's action as unknown before the store says so.

A query first stores whatever has run out. A role that may only read cannot, and would otherwise
see such an action as `submitted` until someone else looked.
"""

import sys
from collections import Counter
from operator import attrgetter
from typing import Any

from actlatch.model.states import Reason, State
from actlatch.store import actions
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction


def as_seen(tx: Transaction, action: StoredAction) -> StoredAction:
    """The result is only for showing, and is never saved."""
    if _has_lapsed(tx, action):
        action.state, action.reason = State.UNKNOWN, Reason.UNKNOWN_AFTER_CRASH
    return action


def find(tx: Transaction, space: str) -> list[StoredAction]:
    submitted = actions.unconfirmed(tx, space, State.SUBMITTED)
    return [action for action in submitted if _has_lapsed(tx, action)]


def counts(tx: Transaction, space: str) -> dict[State, int]:
    found, lapsed = Counter(actions.counts(tx, space)), len(find(tx, space))
    found.update({State.SUBMITTED: -lapsed, State.UNKNOWN: lapsed})
    return {state: found[state] for state in State if found[state]}


def page(tx: Transaction, space: str, after: int, size: int, **filters: Any) -> list[StoredAction]:
    """`actions.page`, with each lapsed action under the state that it is shown in."""
    lapsed = {action.id for action in find(tx, space)}
    stored = actions.page(tx, space, after, size + len(lapsed), **filters)
    found = [action for action in stored if action.id not in lapsed]
    if (
        lapsed
        and filters.get("state") in (None, State.UNKNOWN)
        and filters.get("reason") in (None, Reason.UNKNOWN_AFTER_CRASH)
    ):
        filters |= {"state": State.SUBMITTED, "reason": None}
        submitted = actions.page(tx, space, after, sys.maxsize, **filters)
        found += (as_seen(tx, action) for action in submitted if action.id in lapsed)
    return sorted(found, key=attrgetter("seq"))[:size]


def _has_lapsed(tx: Transaction, action: StoredAction) -> bool:
    return action.state is State.SUBMITTED and not (action.is_leased(tx.now) or action.repeatable)
