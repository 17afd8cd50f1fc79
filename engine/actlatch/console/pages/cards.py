"""One action as a person sees it, with the commands that this person can give."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from actlatch.admin.browsing import Browsing, Context, LimitUse
from actlatch.admin.standing import Standing, may_have_arrived
from actlatch.console.endpoints import Visit
from actlatch.lifecycle.guards import read_amounts
from actlatch.model.records import Action
from actlatch.model.states import State
from actlatch.model.text import person
from actlatch.policy.amounts import EXACT
from actlatch.policy.people import Right

# In a list, an action with a longer payload only links to its own page, which shows all of it.
MOST_LISTED_CHARS = 5000

_RIGHTS: Mapping[str, Right] = {
    "approve": "approve",
    "reject": "approve",
    "complete": "resolve",
    "safe": "resolve",
    "failed": "resolve",
    "reopen": "resolve",
}


def _commands(action: Action) -> tuple[str, ...]:
    """Those that the action's state allows."""
    if action.state is State.HELD:
        return ("approve", "reject")
    if action.state is State.UNKNOWN:
        return ("complete", "safe", "failed")
    if action.state is State.FAILED:
        return ("reopen",)
    stoppable = ("reject",) if action.expires_at or action.kept_until else ()
    if action.state is State.RELEASED:
        return (*stoppable, "complete") if action.submissions else stoppable
    return stoppable if action.state is State.CLAIMED else ()


def commands_for(visit: Visit, actions: list[Action]) -> list[str]:
    """Those that the visitor has a right to, and that at least one of the actions allows."""
    allowed = {command for action in actions for command in _commands(action)}
    return [name for name, right in _RIGHTS.items() if name in allowed and right in visit.rights]


class Card(NamedTuple):
    """`standing` is None if the payload is too long for a list. Then nothing can be decided."""

    context: Context
    standing: Standing | None
    visit: Visit

    @property
    def action(self) -> Action:
        return self.standing.action if self.standing else self.context.action

    @property
    def may_have_arrived(self) -> bool:
        return may_have_arrived(self.action)

    def refusal(self, command: str) -> str | None:
        """Why the visitor is not offered a command. The engine judges it again when it is given."""
        if command not in _commands(self.action):
            return "This does not apply to it."
        if _RIGHTS[command] not in self.visit.rights:
            return f"You cannot decide this: you do not have the right to {_RIGHTS[command]}."
        if self.standing is None:
            return "It is too long to show here. Open it to read all of it and decide."
        hold, name = self.standing.hold, self.visit.name
        if command != "approve" or hold is None or hold.refusal(name) is None:
            return None
        if person(name) in map(person, hold.requesters):
            return "You asked for this, so someone else has to approve it."
        if person(name) in map(person, hold.votes):
            return "You have already approved this."
        return f"You cannot approve this: {hold.refusal(name)}."

    @property
    def offered(self) -> list[str]:
        return [command for command in _commands(self.action) if self.refusal(command) is None]

    @property
    def refusals(self) -> list[str]:
        return [*dict.fromkeys(filter(None, map(self.refusal, _commands(self.action))))]


def shortfalls(chosen: Iterable[Card]) -> list[tuple[LimitUse, Decimal]]:
    """Each limit that has less left than the actions need together, and what they need."""
    needs: defaultdict[LimitUse, Decimal] = defaultdict(Decimal)
    for card in chosen:
        for use in dict.fromkeys(card.context.limits):
            operation = card.visit.admin.policy.operations[use.operation]
            amounts = read_amounts(card.action.payload or {}, operation)
            if use.used is not None and isinstance(amounts, dict):
                weight = amounts[use.limit.sum] if use.limit.sum else 1
                needs[use] = EXACT.add(needs[use], weight)
    return [(use, need) for use, need in needs.items() if need > use.left]


def cards(visit: Visit, ids: list[str], *, whole: bool = False) -> dict[str, Card]:
    """A card for each id that has an action. With `whole`, no payload is too long."""

    def card(id: str, context: Context) -> Card:
        fits = whole or context.payload_chars <= MOST_LISTED_CHARS
        return Card(context, visit.admin.standing(id) if fits else None, visit)

    return {id: card(id, each) for id, each in Browsing.of(visit.admin).contexts(ids).items()}
