"""How a number or a date becomes text, given what its cell shows.

The text is the cell's value, never a rounding of it, and does not depend on anyone's language. From
the format it takes only what loses nothing: zeros, a percent sign, and the pattern of a label.
"""

import re
import unicodedata
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

from actlatch.request_files.look_alikes.spellings import are_alike

# A spreadsheet keeps 15 digits. What a float has beyond them is noise, as in 0.1 + 0.2.
_KEPT = Context(15, ROUND_HALF_UP)
_GAP = "\u00a0\u202f\u2009 "
_GROUPED = rf"[1-9]\d{{0,2}}(?:[,.'\u2019{_GAP}]\d{{2,3}})*[,.'\u2019{_GAP}]\d{{3}}"
_QUANTITY = re.compile(rf"(\D*?)((?:{_GROUPED}|\d+)(?:[.,]\d+)?|[.,]\d+)(\D*)")
_CLOCK = re.compile(r"\d+:\d\d(:\d\d)?")

_OTHER_NUMBER = "shows another number than it holds, as by rounding. The full number is read"
_WORDS = "shows words or a unit beside its number. Only the number is read"
_LONG = "holds a number of over 15 digits, and a spreadsheet keeps only 15. Check its last digits"
_PART = "shows only a part of its date or time. All of it is read, as in 2025-03-01 14:30"


class Reading(NamedTuple):
    """`caution` follows the name of a cell. `currency` is a sign that is shown and not read.

    `is_as_shown` says that the sheet, saved as CSV, would have this text or a look-alike of it.
    That must hold whether the CSV keeps the formats or drops them, as LibreOffice's converter does.
    """

    text: str
    is_as_shown: bool = True
    caution: str | None = None
    currency: str = ""


def exact(value: float) -> Decimal:
    number = Decimal(repr(value))
    return (number if abs(number) >= 10**15 else _KEPT.plus(number)).normalize() + 0


def read_number(number: Decimal, shown: str | None) -> Reading:
    """`shown` is None for a cell without a format."""
    plain = f"{number:f}"
    if abs(number) >= 10**15:
        return Reading(plain, False, _LONG)
    if shown is None:
        # Without a format, Excel shows a fraction to 11 characters.
        return Reading(plain, "." not in plain or len(plain) <= 11)
    if (shown := shown.strip()) == plain or (shown, plain) in (("TRUE", "1"), ("FALSE", "0")):
        return Reading(shown, shown == plain)
    found = _QUANTITY.fullmatch(shown)
    if _is_label(number, shown, found):
        return Reading(shown, _are_alike(shown, plain))
    if found is None:
        # Accountants show zero as a dash.
        is_zero = number == 0 and not any(map(str.isalnum, shown))
        return Reading(plain, False, None if is_zero else _OTHER_NUMBER)
    before, figure, after = found.groups()
    around = before + after
    percent = "%" * ("%" in around)
    number = number.scaleb(2) + 0 if percent else number
    digits = _padded(abs(number), figure)
    text = f"{'-' * (number < 0)}{digits or f'{abs(number).normalize():f}'}{percent}"
    currency = "".join(c for c in around if unicodedata.category(c) == "Sc")
    caution = _WORDS if any(map(str.isalpha, around)) and not currency else None
    is_as_shown = shown == text or (shown.replace(",", ".") == text and len(figure) > 1)
    return Reading(text, is_as_shown, caution if digits else _OTHER_NUMBER, currency)


def _is_label(number: Decimal, shown: str, quantity: re.Match[str] | None) -> bool:
    """Whether a whole number is dressed as a name, such as INV-0007, +49151 or 555-0100."""
    if number < 0 or number != int(number) or any(unicodedata.category(c) == "Sc" for c in shown):
        return False
    if quantity is None:
        is_scientific = re.fullmatch(r"[\d.,]+E[+-]\d+", shown)
        return not is_scientific and f"{number:f}" in re.sub(r"\D", "", shown)
    before, figure, after = quantity.groups()
    has_prefix = bool(before) and before[-1] not in _GAP and "%" not in after
    return has_prefix and figure.isdigit() and int(figure) == number


def _padded(size: Decimal, figure: str) -> str | None:
    """`size` with the zeros that `figure` has, or None if that is another number.

    The value tells a decimal mark from a separator of thousands, whatever the language.
    """
    digits = re.sub(r"\D", "", figure)
    last_group = re.search(r"[.,](\d+)$", figure)
    for places in (0, len(last_group[1]) if last_group else 0)[::-1]:
        if Decimal(f"{digits}e-{places}") == size:
            cut = len(digits) - places
            return f"{digits[:cut] or 0}{'.' * bool(places)}{digits[cut:]}"
    return None


def read_moment(value: date | time | timedelta, shown: str | None) -> Reading:
    clock = _CLOCK.search(shown or "")
    with_seconds = bool(clock and clock[1])
    if isinstance(value, timedelta):
        seconds = round(value.total_seconds())
        text = "-" * (seconds < 0) + _clock(abs(seconds), with_seconds)
        return Reading(text, shown is None or _are_alike(shown, text))
    if isinstance(value, time):
        seconds, day = _seconds(value), None
    elif isinstance(value, datetime):
        days, seconds = divmod(_seconds(value.time()), 86400)
        day = value.date() + timedelta(days)
    else:
        seconds, day = 0, value
    parts = [day.isoformat()] if day else []
    parts += [_clock(seconds, with_seconds)] * bool(seconds or clock or not day)
    text = " ".join(parts)
    if shown is None or shown == text:
        return Reading(text)
    numbers = re.findall(r"\d+", _CLOCK.sub("", shown))
    has_name = any(map(str.isalpha, shown))
    hides_day = day is not None and len(numbers) + has_name < 3 and len("".join(numbers)) < 6
    hides_time = (seconds and not clock) or (seconds % 60 and not with_seconds)
    return Reading(text, _are_alike(shown, text), _PART if hides_day or hides_time else None)


def _are_alike(shown: str, text: str) -> bool:
    return are_alike(shown, text) and are_alike(text, shown)


def _seconds(value: time) -> int:
    return value.hour * 3600 + value.minute * 60 + value.second + (value.microsecond >= 500_000)


def _clock(seconds: int, with_seconds: bool) -> str:
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}"
    return f"{text}:{seconds % 60:02}" if seconds % 60 or with_seconds else text
