"""Turning a template into a response."""

import hashlib
from functools import cache

import jinja2
from markupsafe import escape
from starlette.responses import HTMLResponse, Response

from actlatch.admin.base import MAX_NOTE_CHARS
from actlatch.admin.browsing import Browsing
from actlatch.console.endpoints import Visit
from actlatch.console.pages import values, words
from actlatch.console.pages.cards import shortfalls
from actlatch.report.rendering import environment


@cache
def _templates() -> jinja2.Environment:
    templates = environment("actlatch.console.pages")
    templates.filters |= {
        "text": values.text,
        "fields": values.fields,
        "status": words.status,
        "amount": words.amount,
        # For a form's value, which must come back as it is.
        "verbatim": escape,
        "anchor": lambda name: "a" + _digest(name),
    }
    templates.globals |= {
        "words": words,
        "shortfalls": shortfalls,
        "max_note_chars": MAX_NOTE_CHARS,
    }
    return templates


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _asset(name: str) -> str:
    return _templates().get_template(name).render()


def page(visit: Visit, template: str, status: int = 200, **facts: object) -> Response:
    summary = Browsing.of(visit.admin).summary()
    html = _templates().get_template(template)
    return HTMLResponse(
        html.render(
            visit=visit,
            url=visit.url,
            summary=summary,
            now=summary.now,
            mode=visit.admin.mode,
            is_demo=visit.request.app.state.is_demo,
            assets=_digest(_asset("console.css") + _asset("console.js")),
            **facts,
        ),
        status,
    )


def style(_visit: Visit) -> Response:
    return Response(_asset("console.css"), media_type="text/css")


def script(_visit: Visit) -> Response:
    return Response(_asset("console.js"), media_type="text/javascript")
