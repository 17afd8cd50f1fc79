"""When two ids, or two targets, are spellings of one another."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice, product

from actlatch.request_files.look_alikes.sheet_values import (
    VALUE,
    bare,
    is_number,
    origins,
    other_notations,
    remains,
)

Change = Callable[[str], Iterable[str]]

# Marks off a cell from the text of its template. No id holds it.
CELL_EDGE = "\x1f"

# What people give as --encoding, and what a spreadsheet assumes, for a file that is UTF-8.
_CODE_PAGES = ("cp1252", "latin-1", "cp1250", "cp1251", "iso8859-15", "mac-roman", "cp850", "cp437")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]{2,}")
# Invisible, though Unicode does not class them as format characters: joiners, fillers, selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_PUNCTUATION = str.maketrans("\u2010\u2011\u2012\u2013\u2014\u2212\u2018\u2019", "------''")
_TRUTH = re.compile(r"\b(?:true|false)\b", re.IGNORECASE)
_IN_VALUES = re.compile(r"""[\d.,+/="'-]""")
_HAS_UNIT = re.compile("[%$£¥€]")
# Exports write ="007" to keep the zeros, and a spreadsheet saves the formula's result.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')
# A results file has '+49 for +49, so that no spreadsheet takes it for a formula.
_TEXT_MARK = re.compile("'+(?=[-=+@])")
# LIKE patterns for cells of both kinds.
MARKED_TEXT_PATTERNS = ('="%', "'%")
_MOST_VARIANTS = 1000


def plain(text: str) -> str:
    """`text` whatever its letter case, Unicode form and invisible marks."""
    if "'" in text:
        text = _TEXT_MARK.sub("", text)
    if '="' in text:
        text = _TEXT_FORMULA.sub(r"\1", text)
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKD", _visible(text))
    return unicodedata.normalize("NFKC", text.casefold()).strip(" ")


def likeness(text: str) -> str:
    """What all spellings of `text` have in common, short of another notation."""
    return VALUE.sub(lambda found: bare(found[0]), plain(text)).replace(CELL_EDGE, "")


def variants(text: str, *changes: Change) -> set[str]:
    """The other texts that `changes` make of the numbers, dates and times in `text`."""
    pieces = VALUE.split(plain(text))
    choices: list[tuple[str, ...]] = [(piece,) for piece in pieces]
    choices[1::2] = [
        (value, *chain(*(change(value) for change in changes))) for value in pieces[1::2]
    ]
    return _combinations(choices)


def variant_likenesses(text: str, *changes: Change) -> set[str]:
    """The `likeness` of each of the `variants`. Most of a date's many variants share one."""
    pieces = VALUE.split(plain(text))
    choices: list[tuple[str, ...]] = [(piece.replace(CELL_EDGE, ""),) for piece in pieces]
    choices[1::2] = [_value_likenesses(value, changes) for value in pieces[1::2]]
    return _combinations(choices)


@lru_cache(maxsize=4096)
def _value_likenesses(value: str, changes: tuple[Change, ...]) -> tuple[str, ...]:
    others = (likeness(other) for change in changes for other in change(value))
    return tuple(dict.fromkeys((bare(value), *others)))


def _combinations(choices: list[tuple[str, ...]]) -> set[str]:
    """Each text with one choice from each place, but for the one of all first choices."""
    return set(map("".join, islice(product(*choices), 1, _MOST_VARIANTS)))


def rereadings(text: str) -> set[str]:
    """What `text` says if it is UTF-8 that was read as a code page. Other text is seldom valid."""
    if text.isascii():
        return set()

    def undo(found: re.Match[str]) -> str:
        for code_page in _CODE_PAGES:
            with suppress(UnicodeError):
                return found[0].encode(code_page).decode()
        return found[0]

    # A misread à ends in a no-break space, which a cell loses.
    return {_NOT_ASCII.sub(undo, text + lost).rstrip("\xa0") for lost in ("", "\xa0")} - {text}


def are_alike(old: str, new: str) -> bool:
    if old == new:
        return True
    olds, news = ({*map(likeness, (text, *rereadings(text)))} for text in (old, new))
    return (
        not olds.isdisjoint(news)
        or likeness(old) in variant_likenesses(new, other_notations, origins)
        or likeness(new) in variant_likenesses(old, remains)
    )


def is_resaved(old: str, new: str, may_pad: bool) -> bool:
    """For texts of one likeness: whether saving a sheet turns `old` into `new`.

    With `may_pad`, `new` comes from a workbook, where a format can add zeros to any number.
    """
    words = {
        _IN_VALUES.sub("", _TRUTH.sub(lambda found: found[0].upper(), text)) for text in (old, new)
    }
    # A date, a price or a percentage gains zeros as well as losing them. A number only loses them.
    olds = {value.replace(",", ".") for value in VALUE.findall(old.lower())}
    is_padded = not may_pad and any(
        value.replace(",", ".") not in (bare(value), *olds)
        for value in filter(is_number, VALUE.findall(new.lower()))
    )
    return len(words) == 1 and (not is_padded or _HAS_UNIT.search(new) is not None)


def may_print_alike(one: str, other: str) -> bool:
    shown = {unicodedata.normalize("NFKC", _visible(text)) for text in (one, other)}
    return one != other and len(shown) == 1


def _visible(text: str) -> str:
    text = "".join(c for c in _BLANK.sub("", text) if unicodedata.category(c) != "Cf")
    return text.translate(_PUNCTUATION)
