"""What a spreadsheet does to a number, a date or a time when it opens a file and saves it.

Each function takes one match of `VALUE`, in lower case.
"""

import re
from datetime import date, timedelta
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTHS, 1)}
_MONTH = f"(?:{'|'.join(_MONTH_NUMBERS)})"

_ISO_DATE = r"[12]\d{3}[-/.]\d\d?[-/.]\d\d?"
_LOCAL_DATE = r"\d\d?[-/.]\d\d?[-/.](?:[12]\d{3}|\d\d)"
_NAMED_DATE = rf"\d\d?(?:-|\. ){_MONTH}(?:-\d\d(?:\d\d)?)?|{_MONTH}-\d\d?"
_TIME = r"\d\d?:\d\d(?::\d\d)?(?: [ap]m)?(?![-/]\d)"
_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d{1,40})?"
_NUMBER = r"(?:\d{1,40}(?:[.,]\d{1,40})?|\.\d{1,40})(?:e[+-]\d{1,3})?"

# A value stands apart from letters, so that the hexadecimal a01 is not taken for a1. A longer
# chain of numbers, such as 10.0.0.10, is no value.
VALUE = re.compile(
    r"(?<![a-z\d])(?<!\d[.,])"
    rf"({_ISO_DATE}|{_LOCAL_DATE}|{_NAMED_DATE}|{_TIME}|\+?(?:{_GROUPED}|{_NUMBER}))"
    r"(?![a-z\d]|[.,]\d)",
    re.ASCII | re.IGNORECASE,
)
_is_iso_date = re.compile(_ISO_DATE).fullmatch
_is_local_date = re.compile(_LOCAL_DATE).fullmatch
_is_grouped = re.compile(rf"\+?{_GROUPED}").fullmatch
is_number = re.compile(rf"\+?(?:{_GROUPED}|{_NUMBER})").fullmatch
_numbers = re.compile(r"\d+").findall

# A spreadsheet keeps 15 digits. Excel shows 6 of them, in a number of 12 or more.
_KEPT, _SHOWN, _TOO_WIDE = 15, 6, 12
# A date that loses its format shows as a count of days. These are the years 2000 to 2049.
_DAY_ZERO, _DAY_NUMBERS = date(1899, 12, 30), range(36526, 54789)


@lru_cache(maxsize=4096)
def bare(value: str) -> str:
    """One spelling for the ways to pad a value: `+007.50` is `7.5`, and `01.03.2025` `1/3/25`."""
    if value.isdigit():
        return value.lstrip("0") or "0"
    if _is_iso_date(value):
        return "{}-{}-{}".format(*map(int, _numbers(value)))
    if _is_local_date(value):
        first, second, year = map(int, _numbers(value))
        return f"{first}/{second}/{year % 100}"
    if not is_number(value):
        return re.sub(r"\b0(?=\d)", "", value)
    digits, _, exponent = value.replace(",", "" if _is_grouped(value) else ".").partition("e")
    whole, _, fraction = digits.partition(".")
    digits = f"{int(whole.lstrip('+') or 0)}.{fraction.rstrip('0')}".rstrip(".")
    return f"{digits}e{int(exponent)}" if exponent else digits


@lru_cache(maxsize=4096)
def other_notations(value: str) -> tuple[str, ...]:
    """The other ways to write a full date, or a time.

    A spreadsheet writes day and month in the order that it read them, so 1/3/25 is never 3/1/25.
    """
    if value.isdigit():
        return ()
    if ":" in value:
        return _times(value)
    if _is_iso_date(value):
        year, month, day = map(int, _numbers(value))
        orders, iso = [(month, day), (day, month)], [(month, day)]
    elif _is_local_date(value):
        first, second, year = map(int, _numbers(value))
        orders, iso = [(first, second)], [(first, second), (second, first)]
    else:
        return ()
    return _dates(year, orders, iso)


@lru_cache(maxsize=4096)
def origins(value: str) -> tuple[str, ...]:
    """What else the cell may have held, before a spreadsheet or a person changed its meaning."""
    if value.isdigit() and int(value) in _DAY_NUMBERS:
        return (str(_DAY_ZERO + timedelta(int(value))), *_exponent_forms(bare(value)))
    if is_number(value):
        return _exponent_forms(bare(value))
    numbers = [int(number) for number in _numbers(value)]
    if name := re.search(_MONTH, value):
        return _before_a_named_month(_MONTH_NUMBERS[name[0]], numbers, value.startswith(name[0]))
    if re.fullmatch(r"\d\d/\d\d/\d\d", value):
        # LibreOffice adds the current year.
        return tuple(f"{numbers[0]}{mark}{numbers[1]}" for mark in "/-")
    return ()


def remains(value: str) -> tuple[str, ...]:
    """What a spreadsheet may leave of a number, other than its `bare` form."""
    if len(value) > _KEPT and is_number(value) and "e" not in value:
        number = Decimal(bare(value))
        cuts = (Context(_KEPT, rounding).plus(number) for rounding in (ROUND_DOWN, ROUND_HALF_UP))
        return tuple(f"{cut:f}" for cut in cuts)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", value):
        # Where the comma is the decimal mark.
        return (value.replace(".", "").replace(",", "."),)
    return ()


def may_have_lost_digits(value: str) -> bool:
    if len(value) < _KEPT or not is_number(value):
        return False
    digits = bare(value).replace(".", "").lstrip("0")
    if "." in bare(value):
        return len(digits) == _KEPT
    return len(digits) > _KEPT >= len(digits.rstrip("0"))


def _times(value: str) -> tuple[str, ...]:
    hour, minute, second = (*map(int, _numbers(value)), 0)[:3]
    if value.endswith("m"):
        hour = hour % 12 + 12 * value.endswith("pm")
    rests = [f"{minute:02}:{second:02}", *[f"{minute:02}"] * (not second)]
    spellings = [f"{hour}:{rest}" for rest in rests]
    if hour < 24:
        spellings += [f"{hour % 12 or 12}:{rest} {'pm' if hour >= 12 else 'am'}" for rest in rests]
    return tuple(spellings)


def _dates(year: int, orders: list[tuple[int, int]], iso: list[tuple[int, int]]) -> tuple[str, ...]:
    years = (year,) if year > 99 else (2000 + year, 1900 + year)
    spellings = [f"{year}-{month}-{day}" for year in years for month, day in iso]
    for first, second in orders:
        spellings += [f"{first}-{second}-{year}" for year in (*years, f"{year % 100:02}")]
    return tuple(spelling.replace("-", mark) for spelling in spellings for mark in "-/.")


def _before_a_named_month(month: int, numbers: list[int], month_leads: bool) -> tuple[str, ...]:
    """Excel makes 2-Jan of 1-2, Mar-25 of 2025-03, and 1-Mar of MARCH1."""
    number, name = numbers[0], _MONTHS[month - 1]
    if len(numbers) > 1:
        return _dates(numbers[1], [(month, number), (number, month)], [(month, number)])
    others = (number, 2000 + number, 1900 + number) if month_leads else (number,)
    pairs = [pair for other in others for pair in ((month, other), (other, month))]
    return (
        *(f"{first}{mark}{second}" for first, second in pairs for mark in "-/."),
        *(f"{name[:size]}{gap}{number}" for size in (3, 4, None) for gap in ("", " ", "-")),
    )


def _exponent_forms(number: str) -> tuple[str, ...]:
    """12000 may have been 12e3, and a long number may have been stored as 1.23457E+18."""
    if "e" in number:
        return (f"{Decimal(number):f}",) if abs(Decimal(number).adjusted()) < 40 else ()
    if not number.isdigit() or number == "0":
        return ()
    zeros = len(number) - len(number.rstrip("0"))
    forms = [f"{number[:-count]}e{count}" for count in range(1, zeros + 1)]
    if zeros or len(number) >= _TOO_WIDE:
        rounded = [Context(size, ROUND_HALF_UP).plus(Decimal(number)) for size in (_SHOWN, _KEPT)]
        for near in (*rounded, Decimal(repr(float(number)))):
            if near == int(number) or len(number) >= _TOO_WIDE:
                forms.append(f"{near.normalize():e}")
    return tuple(dict.fromkeys(forms))
