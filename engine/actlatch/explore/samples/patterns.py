"""Guessing text that a glob or a regular expression matches. The caller checks each guess."""

import fnmatch
import re
import string
from collections.abc import Iterator
from typing import Any

_ALPHABET = string.digits + string.ascii_lowercase + string.ascii_uppercase + "-_.*?[] "
_WILDCARD = re.compile(r"\*+|\?|\[!?+\]?+[^\]]*\]")
# In the shapes that adapters ask for: a name, a number, an address, a repository and a room.
_FILLERS = (
    "sample{}",
    "x{}",
    "1{}",
    "sample{}@example.com",
    "example{}.com",
    "Z{}",
    "sample/sample{}",
    "!sample{}:example.com",
    "sample{}:example.com",
    "{}",
)
_CATEGORIES = {"DIGIT": "1", "SPACE": " "}
LONGEST_GUESS = 100_000


def glob_guesses(glob: str, number: int = 0) -> Iterator[str]:
    """Several, since a denial or an adapter may refuse the first. Each `number` gives others."""
    for turn, filler in enumerate(_FILLERS):
        yield fill_glob(glob, filler.format(number + 1 if number else ""), number + turn)


def fill_glob(glob: str, filler: str, choice: int = 0) -> str:
    """`filler` for each star. `choice` counts through the ways to fill the other wildcards."""

    def fill(found: re.Match[str]) -> str:
        nonlocal choice
        if found[0].startswith("*"):
            return filler
        fits = [c for c in _ALPHABET + found[0] if fnmatch.fnmatchcase(c, found[0])]
        choice, index = divmod(choice, len(fits) or 1)
        return fits[index] if fits else ""

    return _WILDCARD.sub(fill, glob)


def near_misses(text: str) -> Iterator[str]:
    """`text` with one character added, removed or changed."""
    other = "0" if text[-1:].isdigit() else "x"
    yield from (text + other, other + text, text[:-1], text[1:])
    for at, character in enumerate(text):
        yield f"{text[:at]}{'y' if character == 'x' else 'x'}{text[at + 1 :]}"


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
