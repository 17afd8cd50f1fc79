"""Amounts are decimals, so that 0.1 and 0.2 fit a budget of 0.3."""

import re
from decimal import Context, Decimal
from enum import Enum, auto

_DIGITS = 40
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"\d,(\d\d?|\d{4,})\D*$|\d\.\d{3}[.,]\d|(?<![\d,])0,\d", re.ASCII)
_GROUP_OR_FRACTION = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}", re.ASCII)

# Wide enough that no sum of accepted amounts is rounded.
EXACT = Context(prec=4 * _DIGITS)


def amount(value: object) -> Decimal:
    """`value`, a number or its text, as a decimal. `ValueError` says why it is no amount."""
    text = str(value).strip() if type(value) in (int, float, str) else ""
    if len(text) > 3 * _DIGITS or not _NUMBER.fullmatch(text):
        raise ValueError("must be a finite number, such as 1250.50, without separators or a unit")
    number = Decimal(text)
    if number < 0:
        raise ValueError("must not be negative")
    if number.adjusted() >= _DIGITS or int(number.as_tuple().exponent) < -_DIGITS:
        raise ValueError(f"must have at most {_DIGITS} digits on each side of the point")
    return number


class Notation(Enum):
    """The decimal mark that a written amount shows: `1250.50`, `1.250,50`, or `3.000`."""

    POINT = auto()
    COMMA = auto()
    EITHER = auto()


def notation(value: object) -> Notation | None:
    """None for what shows no mark, and for a JSON number, which has only one reading."""
    text = value.strip() if isinstance(value, str) else ""
    if len(text) > 3 * _DIGITS:
        return None
    if _GROUP_OR_FRACTION.fullmatch(text):
        return Notation.EITHER
    if _DECIMAL_COMMA.search(text):
        return Notation.COMMA
    return Notation.POINT if "." in text and _NUMBER.fullmatch(text) else None
