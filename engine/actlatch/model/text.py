"""Making other people's text safe to store and to show."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import PurePath


def printable(text: str, limit: int | None = None) -> str:
    """Spell out whatever could move a cursor, reorder a line or fail to encode."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 3] + "..."
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them."""
    import difflib

    names = [str(choice) for choice in choices]
    near = difflib.get_close_matches(word.lower(), names, n=1)
    if near:
        return f"Did you mean {near[0]}?"
    return f"Use one of: {', '.join(names)}." if names else "Remove it."


def duration(seconds: float) -> str:
    """A span in the largest unit that divides it, as a policy would spell it."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size and seconds % size == 0:
            return f"{int(seconds // size)}{unit}"
    return f"{seconds:g}s"


def utc(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def moment(when: datetime) -> str:
    return when.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def describe_error(error: BaseException) -> str:
    """An exception by type and place. Its text is left out, since it may hold a secret."""
    places = []
    trace = error.__traceback__
    while trace is not None:
        if not trace.tb_frame.f_globals.get("__name__", "").startswith("actlatch."):
            code = trace.tb_frame.f_code
            places.append(f"{PurePath(code.co_filename).name}:{trace.tb_lineno} in {code.co_name}")
        trace = trace.tb_next
    text = type(error).__name__
    if places:
        text += f" at {places[-1]}"
    if len(places) > 1:
        text += f", from {places[0]}"
    return printable(text, 200)
