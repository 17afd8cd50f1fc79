"""Making other people's text safe to store and to show."""

import re
import sys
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


def unescaped(text: str) -> str:
    """Undo `printable`, for text that was copied from the screen."""
    escape = r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5}|0010[0-9a-f]{4}))"
    return re.sub(escape, lambda found: chr(int("".join(found.groups("")), 16)), text)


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
    """An exception by type and place. Its text is left out, since it may hold a secret.

    The user's own innermost line leads, since that is the one that they can change.
    """
    places, own, installed = [], [], []
    trace = error.__traceback__
    while trace is not None:
        module, code = trace.tb_frame.f_globals.get("__name__", ""), trace.tb_frame.f_code
        if not module.startswith("actlatch."):
            path = PurePath(code.co_filename)
            places.append(place := f"{path.name}:{trace.tb_lineno} in {code.co_name}")
            if {"site-packages", "dist-packages"}.intersection(path.parts):
                installed.append(place)
            elif module.partition(".")[0] not in sys.stdlib_module_names:
                own.append(place)
        trace = trace.tb_next
    text = type(error).__name__
    if places:
        # If the user's code is an installed package too, take the outermost installed frame.
        lead = own[-1] if own else (installed or places)[0]
        text += f" at {lead}"
        if own and own[0] != lead:
            text += f", from {own[0]}"
        if places[-1] != lead:
            text += f", raised in {places[-1]}"
    return printable(text, 200)


def person(name: str) -> str:
    """The same for two spellings that could be one person's name."""
    import unicodedata

    return unicodedata.normalize("NFKC", name).strip().casefold()


def login_name() -> str | None:
    import getpass

    try:
        return printable(getpass.getuser())
    except (KeyError, OSError):
        return None
