"""The actions whose payload is stored, as requests that can run without the program that asked."""

import json
from typing import NamedTuple

import attrs

from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.run.bindings import Binding
from actlatch.store import actions, kept
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction


class StoredRequest(NamedTuple):
    """A request rebuilt from a stored payload.

    `caller` names the function that made it, if one did. `revivable` says that the payload alone is
    enough to make the same call again.
    """

    request: Request
    caller: str | None
    revivable: bool
    destination: str | None
    retry_at: float | None

    def binding(self, listed: Binding) -> Binding:
        """Bind to the operation's own adapter, or to none if a function made the request."""
        if self.caller is not None:
            return Binding(operation=listed.operation, caller=self.caller, from_store=True)
        return attrs.evolve(listed, from_store=True, approved_for=self.destination)


def find_approved(space: str, tx: Transaction) -> list[StoredRequest]:
    found = []
    for action in actions.with_payload(tx, space):
        payload, revivable = actions.held_payload(tx, action)
        if action.state is State.RELEASED and payload is not None:
            request = Request(action.id, action.operation, action.target, json.loads(payload))
            destination = actions.held_destination(tx, action)
            found.append(
                StoredRequest(request, action.caller, revivable, destination, action.retry_at)
            )
    return found


def find_kept(space: str, tx: Transaction) -> list[tuple[StoredAction, StoredRequest]]:
    """The released and unknown actions whose payload `keep_payload` kept.

    Approved actions are left out, since they run from their held payload.
    """
    found = []
    for action in actions.with_kept_payload(tx, space):
        waits = action.state in (State.RELEASED, State.UNKNOWN) and not action.approved
        if waits and (one := kept.load(tx, action)):
            request = Request(action.id, action.operation, action.target, json.loads(one.payload))
            found.append(
                (
                    action,
                    StoredRequest(
                        request, action.caller, one.revivable, one.destination, action.retry_at
                    ),
                )
            )
    return found


def is_still_kept(space: str, id: str, tx: Transaction) -> bool:
    action = actions.load(tx, space, id)
    return action is not None and tx.now < (action.kept_until or 0)
