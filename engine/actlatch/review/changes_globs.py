"""Whether one glob matches all that another does. A yes is certain; a no means "not shown"."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable, Sequence

# A set as fnmatch reads one, or else one character.
_TOKEN = re.compile(r"\[!?+\]?+[^\]]*+\]|.", re.DOTALL)


def is_pattern(glob: str) -> bool:
    return any(character in glob for character in "*?[")


def spellings(globs: Iterable[str]) -> list[str]:
    """Denials as the guard applies them."""
    return [form for glob in globs for form in (glob, unicodedata.normalize("NFC", glob))]


def uncovered(globs: Sequence[str], by: Sequence[str], fold_case: bool) -> list[str]:
    """Those of `globs` that no single glob of `by` is known to contain."""
    fold = str.lower if fold_case else str
    flags = re.IGNORECASE if fold_case else re.NOFLAG
    # Lowering a pattern could change a range such as [A-z].
    same = {glob if is_pattern(glob) else fold(glob) for glob in by}
    patterns = [_TOKEN.findall(glob) for glob in by if is_pattern(glob)]
    return [
        glob
        for glob in dict.fromkeys(globs)
        if (glob if is_pattern(glob) else fold(glob)) not in same
        and not any(_contains(outer, _TOKEN.findall(glob), flags) for outer in patterns)
    ]


def _contains(outer: list[str], inner: list[str], flags: re.RegexFlag) -> bool:
    # How many of the inner tokens the outer ones so far can account for.
    ends = {0}
    for token in outer:
        if token == "*":
            ends = set(range(min(ends), len(inner) + 1))
        else:
            ends = {n + 1 for n in ends if n < len(inner) and _takes(token, inner[n], flags)}
        if not ends:
            return False
    return len(inner) in ends


def _takes(outer: str, inner: str, flags: re.RegexFlag) -> bool:
    if inner == "*":
        return False
    if outer in ("?", inner):
        return True
    is_literal = len(inner) == 1 and inner != "?"
    return is_literal and re.match(fnmatch.translate(outer), inner, flags) is not None
