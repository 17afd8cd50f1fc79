"""Which stored action a call of a repeatable operation is.

Each call is an action of its own, and so has its own key, charge and approval. The first is stored
under the request's id, and the later ones under `ID#2`, `ID#3` and so on. A call takes over an
earlier one only if that has the same content and was never sent.
"""

from functools import partial
from operator import attrgetter

import attrs

from actlatch.model.states import State
from actlatch.run import claims
from actlatch.run.instructions import Read, Steps, Write
from actlatch.run.moves import is_due
from actlatch.run.run import Run
from actlatch.store import actions
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction


def look_up(run: Run) -> Steps[StoredAction | None]:
    """Give the run its id. Returns the held or released action under that id, if there is one.

    Two runs may come to the same id. The claim lets one have it, and the other looks again.
    """
    while True:
        found: tuple[str, StoredAction | None, bool] = yield Read(partial(choose, run))
        id, action, due = found
        if id != run.request.id:
            run.request = attrs.evolve(run.request, id=id)
            if run.lease is not None:
                run.lease.end()
                run.lease = None
        if not due:
            return action
        yield Write(partial(claims.load, run), True)


def choose(run: Run, tx: Transaction) -> tuple[str, StoredAction | None, bool]:
    """The id for the run, the action that has it, and whether something about that has run out."""
    space, numbered = run.setting.space, partial(_numbered, run.asked_id)
    newest = actions.highest_number(tx, space, numbered)
    if newest == 0:
        return run.asked_id, None, False
    waiting = actions.waiting_with(tx, space, run.request.operation, run.fingerprint)
    found = [action for action in waiting if _is_numbered(run.asked_id, action.id)]
    found.sort(key=attrgetter("approved"), reverse=True)
    for action in (*found, actions.load(tx, space, numbered(newest))):
        if action and action.state in (State.HELD, State.RELEASED) and run.has_content_of(action):
            return action.id, action, is_due(action, tx.now)
    return numbered(newest + 1), None, False


def _numbered(id: str, number: int) -> str:
    return id if number == 1 else f"{id}#{number}"


def _is_numbered(id: str, stored_id: str) -> bool:
    start, _, number = stored_id.rpartition("#")
    return stored_id == id or (start == id and number.isdecimal())
