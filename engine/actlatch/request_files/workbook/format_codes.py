"""What a cell of an `.xlsx` file shows, by its format's code, with American separators.

The result is only compared with the cell's value, to learn what the format adds or hides. So it
need not be exact in spacing, and a notation that is not known here shows as `UNKNOWN`.
"""

import operator
import re
from datetime import date, datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

UNKNOWN = "?"

# A file names these by number alone (ECMA-376, part 1, 18.8.30).
BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    **dict.fromkeys((5, 6, 42), "$#,##0;($#,##0)"),
    **dict.fromkeys((7, 8, 44), "$#,##0.00;($#,##0.00)"),
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    48: "##0.0E+0",
    14: "m/d/yyyy",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    22: "m/d/yyyy h:mm",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    **dict.fromkeys((37, 38, 41), "#,##0;(#,##0)"),
    **dict.fromkeys((39, 40, 43), "#,##0.00;(#,##0.00)"),
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    # Dates of East Asian calendars.
    **dict.fromkeys((*range(27, 37), *range(50, 59)), "E+"),
}

_TOKEN = re.compile(
    r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+|.', re.IGNORECASE
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<>": operator.ne,
}
_DIGITS = ("0", "#", "?")
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)


@lru_cache(maxsize=256)
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:255]):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":
        return ""
    return token.strip('"') if token[0] == '"' else token.removeprefix("\\")


@lru_cache(maxsize=256)
def shows_a_day(code: str) -> bool:
    return any(token[0] in "dDyY" for token in _sections(code)[0])


@lru_cache(maxsize=256)
def adds_to_text(code: str) -> bool:
    tokens = _sections(code)[-1]
    return "@" in tokens and "".join(map(_literal, tokens)).strip() != "@"


def _section(number: Decimal, code: str) -> tuple[list[str], str]:
    """The tokens for this number, and the sign that they do not show themselves."""
    sections, sign = _sections(code), "-" * (number < 0)
    if _CONDITION.search(code):
        for tokens in sections:
            found = _CONDITION.search("".join(tokens))
            if not found or _COMPARE[found[1]](number, Decimal(found[2])):
                return tokens, sign
    if number < 0 and len(sections) > 1:
        return sections[1], ""
    return sections[2 if number == 0 and len(sections) > 2 else 0], sign


def shown_number(number: Decimal, code: str) -> str:
    tokens, sign = _section(number, code)
    size = abs(number)
    places = [n for n, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        plain = (f"{size:f}" if t.lower() in ("general", "@") else _literal(t) for t in tokens)
        return sign + "".join(plain)
    first, last = places[0], places[-1] + 1
    first -= tokens[first - 1 : first] == ["."]
    body = tokens[first:last]
    if ("/" in body and "?" in body) or any(token.upper() in ("E+", "E-") for token in body):
        return UNKNOWN
    while tokens[last : last + 1] == [","]:
        size, last = size.scaleb(-3), last + 1
    size = size.scaleb(2 * tokens.count("%"))
    point = body.index(".") if "." in body else len(body)
    decimals = [token for token in body[point:] if token in _DIGITS]
    rounded = size.quantize(Decimal(1).scaleb(-len(decimals)), context=_ROUNDING)
    whole, _, fraction = f"{rounded:f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    before, after = ("".join(map(_literal, part)) for part in (tokens[:first], tokens[last:]))
    return f"{sign}{before}{_whole(whole, body[:point])}{'.' * bool(fraction)}{fraction}{after}"


def _whole(digits: str, tokens: list[str]) -> str:
    """Digits fill their places from the right, and the first place takes all that are left."""
    if "," in tokens:
        return f"{int(digits):,}"
    rest, text = list(digits.lstrip("0")), ""
    for token in reversed(tokens):
        if token not in _DIGITS:
            text = _literal(token) + text
        else:
            text = (rest.pop() if rest else "0" * (token == "0")) + text
    return "".join(rest) + text


def shown_moment(value: date | time, code: str) -> str:
    if isinstance(value, time):
        value = datetime.combine(date(1899, 12, 31), value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    tokens = _sections(code)[0]
    if "[$-F800]" in code or "[$-x-sysdate]" in code:
        return f"{value:%A, %B %d, %Y}"
    kinds = [token[0].lower() if token[0].isalpha() else "" for token in tokens]
    text = ""
    for n, (token, kind) in enumerate(zip(tokens, kinds, strict=True)):
        before, after = "".join(kinds[:n]), "".join(kinds[n + 1 :])
        is_minute = before.endswith("h") or after.startswith("s")
        if kind == "y":
            text += f"{value.year}" if len(token) > 2 else f"{value:%y}"
        elif kind in ("m", "d") and len(token) > 2:
            text += value.strftime({"m": "%b", "d": "%a"}[kind])
        elif kind == "a" and len(token) > 1:
            text += "PM" if value.hour >= 12 else "AM"
        elif kind in ("m", "d", "h", "s"):
            hour = (value.hour % 12 or 12) if "a" in kinds else value.hour
            month = value.minute if is_minute else value.month
            part = {"m": month, "d": value.day, "h": hour, "s": value.second}[kind]
            text += f"{part:0{min(len(token), 2)}}"
        else:
            text += _literal(token)
    return text
