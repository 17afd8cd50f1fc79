r"""A schema's patterns: read as Python's `re` reads them, but matched by `regex`, which can stop.

The two differ in small ways that would change what a policy lets through. To `regex`, `\w` takes
joiners and variation selectors, `{e}` asks for a fuzzy match, and `[[:alpha:]]` is a class.
"""

import re
from functools import lru_cache

import regex

_BRIEF_S = 0.02
# What `re` means by each class, as members of a set.
_CLASSES = {
    r"\w": r"\p{L}\p{N}_",
    r"\W": r"\p{M}\p{S}\p{Z}\p{C}\p{Pd}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Po}"
    r"\u203f\u2040\u2054\ufe33\ufe34\ufe4d-\ufe4f\uff3f",
    r"\s": r"\s\x1c-\x1f",
    r"\S": r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Cs}\p{Co}\p{Cn}"
    r"\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f",
}
_WORD = r"[\p{L}\p{N}_]"
_OUTSIDE_A_SET = {name: f"[{members}]" for name, members in _CLASSES.items()} | {
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
# A set, an escape, or a brace that opens no count.
_PIECE = re.compile(
    r"\[(?P<members>\^?+\]?+(?:\\.|[^\]\\])*+)\]|\\N\{[^}]*\}|\\.|\{(?!(?:\d+|\d*,\d*)\})", re.S
)
_MEMBER = re.compile(r"\\.|\[", re.S)
_ASCII_FLAG = re.compile(r"\(\?[imsx]*a")


def search(pattern: str, text: str, timeout_s: float) -> bool:
    """Raises `TimeoutError`."""
    find = _compiled(pattern).search
    try:
        # Nearly every match ends here. Letting other threads in would cost more than it does.
        return find(text, concurrent=False, timeout=min(timeout_s, _BRIEF_S)) is not None
    except TimeoutError:
        return find(text, concurrent=True, timeout=timeout_s) is not None


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> "regex.Pattern[str]":
    is_ascii = _ASCII_FLAG.search(pattern)
    outside = {"{": r"\{"} | ({} if is_ascii else _OUTSIDE_A_SET)
    inside = {"[": r"\["} | ({} if is_ascii else _CLASSES)

    def respell(piece: re.Match[str]) -> str:
        if piece["members"] is None:
            return outside.get(piece[0], piece[0])
        return f"[{_MEMBER.sub(lambda m: inside.get(m[0], m[0]), piece['members'])}]"

    return regex.compile(_PIECE.sub(respell, pattern), regex.VERSION0)
