"""Putting the report together, within its size."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from actlatch.admin.admin import Admin
from actlatch.model.states import State
from actlatch.report import figures
from actlatch.report.rendering import environment

# For each of the three lists. Rows are counted as well, but one id may swell to many kilobytes.
_LIST_BYTES = 900_000


class Report(NamedTuple):
    """`trouble` says why diagrams are missing, if they are."""

    html: bytes
    unknown: int
    held: int
    trouble: str | None


def report(admin: Admin) -> Report:
    """Like every look at a store, this first settles the leases and holds that have run out."""
    found = admin.overview()
    drawings = figures.draw(admin)
    templates = environment()
    templates.globals |= {"command": admin.command_line, "now": found.now}
    parts: Any = templates.get_template("parts.html").module
    style, script = (_asset(templates, name) for name in ("page.css", "page.js"))
    html = templates.get_template("page.html").render(
        facts=found,
        figures=drawings,
        policy=admin.policy,
        has_policy=admin.policy.path is not None,
        mode=admin.mode,
        space=admin.setting.space,
        store=admin.store_name,
        cards={state: _fitting(map(parts.card, some)) for state, some in found.waiting.items()},
        rows=_fitting(map(parts.run, found.recent)),
        style=style,
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    unknown, held = (found.counts.get(state, 0) for state in (State.UNKNOWN, State.HELD))
    return Report(html.encode(), unknown, held, drawings.trouble)


def _asset(templates: jinja2.Environment, name: str) -> Markup:
    return Markup(templates.get_template(name).render())


def _fitting(pieces: Iterable[Markup]) -> list[Markup]:
    kept, room = [], _LIST_BYTES
    for piece in pieces:
        room -= len(piece.encode())
        if room < 0:
            break
        kept.append(piece)
    return kept
