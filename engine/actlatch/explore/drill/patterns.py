"""Guessing text that a glob or a regular expression matches. The caller checks each guess."""

import fnmatch
import re
import string
from collections.abc import Iterator
from typing import Any

_ALPHABET = string.ascii_lowercase + string.digits + string.ascii_uppercase + "-_.*?[] "
_WILDCARD = re.compile(r"\*+|\?|\[!?+\]?+[^\]]*\]")
_FILLERS = ("drill", "x", "1", "drill@example.com", "example.com", "Z", "")
_CATEGORIES = {"DIGIT": "1", "SPACE": " "}
LONGEST_GUESS = 100_000


def glob_guesses(glob: str) -> Iterator[str]:
    """Several, since a denial or an adapter may refuse the first."""
    for turn, filler in enumerate(_FILLERS):

        def fill(found: re.Match[str], turn: int = turn, filler: str = filler) -> str:
            if found[0].startswith("*"):
                return filler
            fits = [c for c in _ALPHABET + found[0] if fnmatch.fnmatchcase(c, found[0])]
            return fits[turn % len(fits)] if fits else ""

        yield _WILDCARD.sub(fill, glob)


def regex_guess(pattern: str, stretch: int = 0) -> str:
    """The shortest match, with each repeat taken up to `stretch` times where it allows that."""
    try:
        from re import _parser  # type: ignore[attr-defined]

        return _spell(_parser.parse(pattern), stretch)
    except Exception:
        # The parser is private, so any Python may change it. A bad guess only asks for --sample.
        return ""


def _spell(nodes: Any, stretch: int) -> str:
    text = ""
    for kind, value in nodes:
        match str(kind):
            case "LITERAL":
                text += chr(value)
            case "ANY" | "NOT_LITERAL":
                text += "y" if value == ord("x") else "x"
            case "RANGE":
                text += chr(value[0])
            case "CATEGORY":
                text += _CATEGORIES.get(str(value).removeprefix("CATEGORY_"), "x")
            case "IN":
                text += "x" if str(value[0][0]) == "NEGATE" else _spell(value[:1], stretch)
            case "BRANCH":
                text += _spell(value[1][0], stretch)
            case "SUBPATTERN":
                text += _spell(value[-1], stretch)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, inner = value
                once = _spell(inner, 0)
                room = LONGEST_GUESS // (len(once) or 1)
                text += once * min(max(least, stretch), most, room)
    return text
