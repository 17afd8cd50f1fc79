"""What the forms do.

A decision names each action by `id`, and by `seen` how it stood when it was shown. A form without
`seen`, as from a selection, decides nothing. It leads to a review that shows each action, and the
review's form has `seen`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from starlette.responses import RedirectResponse, Response

from actlatch.admin.base import decision, reopening, resolution
from actlatch.admin.browsing import Browsing
from actlatch.admin.commands import NO_RESULT, RESOLUTIONS, Command
from actlatch.console.endpoints import HttpError, Visit
from actlatch.console.pages import words
from actlatch.console.pages.cards import cards
from actlatch.console.pages.inputs import Form
from actlatch.console.pages.rendering import page
from actlatch.console.pages.views import ROWS_ON_A_PAGE
from actlatch.model.errors import OperatorError, StoreError

_PAGES = ("/", "/action", "/actions")


class Result(NamedTuple):
    """`problem` says why it was not done."""

    id: str
    is_done: bool
    problem: str = ""


def approve(visit: Visit) -> Response:
    return _decide(visit, Form(visit), "approve", lambda n, by: decision("approve", n or None, by))


def reject(visit: Visit) -> Response:
    return _decide(visit, Form(visit), "reject", lambda n, by: decision("reject", n or None, by))


def reopen(visit: Visit) -> Response:
    return _decide(visit, Form(visit), "reopen", reopening)


def resolve(visit: Visit) -> Response:
    form = Form(visit)
    if (word := form.text("as")) not in RESOLUTIONS:
        raise HttpError(400, f"The field as must be one of: {', '.join(RESOLUTIONS)}.")
    return _decide(visit, form, word, partial(resolution, word, result=NO_RESULT))


def _decide(visit: Visit, form: Form, name: str, make: Callable[[str, str], Command]) -> Response:
    ids, seen = form.all("id"), form.all("seen")
    if not 0 < len(ids) <= ROWS_ON_A_PAGE or any("\0" in id for id in ids):
        raise HttpError(400, f"Go back and select between 1 and {ROWS_ON_A_PAGE} actions.")
    if seen and len(seen) != len(ids):
        raise HttpError(400, "The form must have one field seen for each field id.")
    back = form.text("back") if form.text("back") in _PAGES else "/actions"
    shown = dict(zip(ids, seen, strict=False))

    def review(status: int = 200, problem: str | None = None) -> Response:
        return page(
            visit,
            "review.html",
            status,
            command=name,
            ids=[*dict.fromkeys(ids)],
            cards=cards(visit, ids, whole=len(ids) == 1),
            shown=shown,
            note=form.text("note"),
            problem=problem,
            back=back,
        )

    if not seen or (name == "safe" and form.text("confirmed") != "yes"):
        return review()
    try:
        command = make(form.text("note"), visit.name)
    except OperatorError as error:
        return review(400, str(error))
    results = [_give(visit, id, command._replace(seen=each)) for id, each in shown.items()]
    if len(results) == 1 and results[0].is_done and back != "/actions":
        id = ids[0] if back == "/action" else None
        return RedirectResponse(visit.url(back, id=id, decided=ids[0]), 303)
    status = 200 if any(result.is_done for result in results) else 409
    done = cards(visit, [result.id for result in results if result.is_done], whole=True)
    return page(visit, "results.html", status, results=results, cards=done, note=form.text("note"))


def _give(visit: Visit, id: str, command: Command) -> Result:
    try:
        visit.admin.give(id, command)
    except StoreError as error:
        return Result(id, False, str(error))
    except OperatorError as error:
        if Browsing.of(visit.admin).contexts([id]):
            action, seen, _ = visit.admin.standing(id)
            if seen != command.seen:
                changed = "It changed after it was shown to you."
                return Result(id, False, f"{changed} {words.status(action)}")
        return Result(id, False, str(error))
    return Result(id, True)


def evidence(visit: Visit) -> Response:
    form = Form(visit)
    id = form.text("id")
    add = partial(visit.admin.add_evidence, id, form.text("kind"), form.text("note"))
    return _then(add, visit, visit.url("/action", id=id))


def pause(visit: Visit) -> Response:
    form = Form(visit)
    operation, reason = form.text("operation") or None, form.text("reason") or None
    stop = partial(visit.admin.pause, operation, reason=reason)
    return _then(stop, visit, visit.url("/overview"))


def resume(visit: Visit) -> Response:
    lift = partial(visit.admin.resume, Form(visit).text("operation") or None)
    return _then(lift, visit, visit.url("/overview"))


def _then(command: Callable[..., object], visit: Visit, url: str) -> Response:
    try:
        command(by=visit.name)
    except OperatorError as error:
        raise HttpError(400, str(error)) from None
    return RedirectResponse(url, 303)
