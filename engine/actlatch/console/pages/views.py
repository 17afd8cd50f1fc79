"""The five pages."""

import heapq
from operator import attrgetter

from starlette.responses import Response

from actlatch.admin import browsing
from actlatch.admin.browsing import Browsing
from actlatch.console.endpoints import HttpError, Visit
from actlatch.console.pages import inputs, words
from actlatch.console.pages.cards import Card, cards, commands_for
from actlatch.console.pages.diagrams import can_draw
from actlatch.console.pages.rendering import page
from actlatch.diagrams.labels import MODE_MEANS
from actlatch.model.states import Reason, State
from actlatch.model.text import printable
from actlatch.policy.keys import declared, summarise
from actlatch.policy.operation import Operation
from actlatch.policy.policy import internals

CARDS_ON_A_PAGE = 20
ROWS_ON_A_PAGE = 50
_MOST_EVENTS = 500
_SPANS_S = {"1h": 3600, "1d": 86400, "7d": 7 * 86400, "30d": 30 * 86400}


def _queries(visit: Visit) -> Browsing:
    queries = Browsing.of(visit.admin)
    queries.recover_leases()
    return queries


def _decided(visit: Visit) -> Card | None:
    """What a decision led back from. Its state is read here, so a link cannot make a page lie."""
    id = inputs.parameter(visit, "decided")
    return cards(visit, [id], whole=True).get(id) if id else None


def needs_you(visit: Visit) -> Response:
    queries, after = _queries(visit), inputs.position(visit, "after")
    ids, newer = queries.waiting(after or 0, CARDS_ON_A_PAGE)
    found, (stuck, more_stuck) = cards(visit, ids).values(), queries.stuck()
    return page(
        visit,
        "needs_you.html",
        cards=[card for card in found if card.action.state in (State.UNKNOWN, State.HELD)],
        after=after,
        newer=newer,
        loose=queries.loose_ends(),
        stuck=stuck,
        more_stuck=more_stuck,
        alert_failures=queries.alert_failures(),
        decided=_decided(visit),
    )


def actions(visit: Visit) -> Response:
    filters = {
        "q": inputs.parameter(visit, "q"),
        "state": inputs.choice(visit, "state", words.STATES),
        "operation": inputs.parameter(visit, "operation"),
        "reason": inputs.choice(visit, "reason", tuple(Reason)),
        "within": inputs.choice(visit, "within", _SPANS_S),
    }
    before = inputs.position(visit, "before")
    found = _queries(visit).search(
        text=filters["q"],
        state=filters["state"],
        operation=filters["operation"],
        reason=filters["reason"],
        within_s=_SPANS_S.get(filters["within"] or ""),
        before=before,
        size=ROWS_ON_A_PAGE,
    )
    names = [name for name, each in visit.admin.policy.operations.items() if each.kind != "read"]
    return page(
        visit,
        "actions.html",
        filters=filters,
        before=before,
        found=found,
        commands=commands_for(visit, found.actions),
        selectable={each.id for each in found.actions if commands_for(visit, [each])},
        operations=[*dict.fromkeys(filter(None, (*names, filters["operation"])))],
        reasons=[each for each in Reason if each in found.reasons or each == filters["reason"]],
        most_searched=browsing.MOST_SEARCHED,
    )


def action(visit: Visit) -> Response:
    id = inputs.parameter(visit, "id")
    if id is None:
        raise HttpError(400, "This link names no action. It should end in ?id= and the id.")
    card = cards(visit, [id], whole=True).get(id)
    if card is None:
        raise HttpError(
            404,
            f"There is no {visit.admin.setting.space} action with the id {printable(id, 200)}. "
            "A request that was only denied or previewed leaves no action.",
        )
    history, evidence = card.action.history, card.action.evidence
    events = [*heapq.merge(history, evidence, key=attrgetter("at"))]
    return page(
        visit,
        "action.html",
        card=card,
        events=events[-_MOST_EVENTS:],
        event_count=len(events),
        can_draw=can_draw(),
        decided=_decided(visit),
    )


def overview(visit: Visit) -> Response:
    return page(
        visit,
        "overview.html",
        activity=_queries(visit).activity(),
        operations=list(visit.admin.policy.operations),
        most_pauses=browsing.MOST_PAUSES,
    )


def policy(visit: Visit) -> Response:
    policy = visit.admin.policy
    chosen = inputs.choice(visit, "operation", policy.operations)
    return page(
        visit,
        "policy.html",
        policy=policy,
        chosen=chosen,
        rules={
            name: summarise(operation)
            for name, operation in policy.operations.items()
            if chosen in (None, name)
        },
        keys=declared(Operation),
        mode_means=MODE_MEANS[visit.admin.setting.mode],
        operators=internals(policy).operators,
        can_draw=can_draw(),
    )
