"""Whether one glob matches all that another does. A yes is certain; a no means "not shown"."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby

from actlatch.policy.operation import denial_spellings

# A set as fnmatch reads one, or else one character.
_TOKEN = re.compile(r"\[!?+\]?+[^\]]*+\]|.", re.DOTALL)


def is_pattern(glob: str) -> bool:
    return any(character in glob for character in "*?[")


def spellings(globs: Iterable[str]) -> list[str]:
    """Denials as the guard applies them."""
    return [form for glob in globs for form in denial_spellings(glob)]


def uncovered(globs: Sequence[str], by: Sequence[str], fold_case: bool) -> list[str]:
    """Those of `globs` that no single glob of `by` is known to contain."""
    fold = str.lower if fold_case else str
    flags = re.IGNORECASE if fold_case else re.NOFLAG
    # Lowering a pattern could change a range such as [A-z].
    same = {glob if is_pattern(glob) else fold(glob) for glob in by}
    patterns = [_TOKEN.findall(glob) for glob in dict.fromkeys(by) if is_pattern(glob)]
    needs = [[fold(run) for run in _literal_runs(tokens)] for tokens in patterns]

    def is_contained(glob: str) -> bool:
        inner, text = _TOKEN.findall(glob), fold(glob)
        # Outside ASCII, `lower` and `re` disagree on which letters are the same.
        unsure = fold_case and not glob.isascii()
        return any(
            _contains(outer, inner, flags)
            for outer, runs in zip(patterns, needs, strict=True)
            if unsure or all(map(text.__contains__, runs))
        )

    return [
        glob
        for glob in dict.fromkeys(globs)
        if (glob if is_pattern(glob) else fold(glob)) not in same and not is_contained(glob)
    ]


def _literal_runs(tokens: list[str]) -> list[str]:
    """Text that every glob inside this one must hold. That rules most pairs out cheaply."""
    runs = groupby(tokens, lambda token: token.isascii() and not is_pattern(token))
    return ["".join(run) for is_literal, run in runs if is_literal]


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


@lru_cache(maxsize=4096)
def _takes(outer: str, inner: str, flags: re.RegexFlag) -> bool:
    if inner == "*":
        return False
    if outer in ("?", inner):
        return True
    is_literal = len(inner) == 1 and inner != "?"
    return is_literal and re.match(fnmatch.translate(outer), inner, flags) is not None
