"""The Jinja environment of the report, whose templates and filters the console shares."""

from datetime import datetime, timedelta

import jinja2
from markupsafe import Markup, escape

from actlatch.model.text import printable


def environment(*packages: str) -> jinja2.Environment:
    """It finds the templates of `packages`, and those of the report."""
    loaders = [jinja2.PackageLoader(name) for name in (*packages, "actlatch.report")]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_spelt_out,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"n": "{:,}".format, "time": _time, "span": _span, "exact": _exact}
    templates.filters["short"] = printable
    return templates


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
        return f"{hours // 24}d {hours % 24}h".removesuffix(" 0h")
    if hours:
        return f"{hours}h {minutes}m".removesuffix(" 0m")
    return f"{minutes}m" if minutes else "under a minute"
