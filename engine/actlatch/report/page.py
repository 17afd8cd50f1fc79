"""Putting the report together, within its size."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup, escape

from actlatch.admin.admin import Admin
from actlatch.model.states import State
from actlatch.model.text import printable
from actlatch.report import figures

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
    templates = _templates()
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


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_spelt_out,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"n": "{:,}".format, "time": _time, "span": _span, "exact": _exact}
    templates.filters["short"] = printable
    return templates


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


def _spelt_out(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _exact(command: str) -> Markup:
    """A command must be copied as it is, so an invisible character stays, boxed in and named."""
    if command.isprintable():
        return escape(command)
    boxed = Markup('<bdi title="{}">{}</bdi>')
    # A path may hold a byte that is no character, which a page cannot carry.
    text = command.encode(errors="backslashreplace").decode()
    return Markup().join(c if c.isprintable() else boxed.format(printable(c), c) for c in text)


def _time(when: datetime) -> str:
    return when.strftime("%Y-%m-%d %H:%M:%S")


def _span(span: timedelta) -> str:
    hours, minutes = divmod(max(int(span.total_seconds()), 0) // 60, 60)
    if hours >= 24:
        return f"{hours // 24}d {hours % 24}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m" if minutes else "under a minute"
