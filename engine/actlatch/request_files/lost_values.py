"""Cells whose real value is gone, and so cannot be part of an id or a target."""

import re

# What a spreadsheet, or a program that made it a float, leaves of a long phone or order number.
# The sign tells it from a hexadecimal id such as 12e345.
_ROUNDED = re.compile(r"[+-]?\d(?:[.,]\d+)?[Ee]\+\d{2,3}")
# Each by name, since a target such as #general is a real one.
_ERRORS = (
    "N/A NULL! DIV/0! VALUE! REF! NAME? NUM! SPILL! CALC! FIELD! BLOCKED! CONNECT! BUSY! UNKNOWN! "
    "PYTHON! ERROR! GETTING_DATA "
    # German, French, Spanish, Italian, Portuguese and Dutch.
    "NV WERT! BEZUG! ZAHL! ÜBERLAUF! VALEUR! NOM? NOMBRE! NUL! N/D ¡VALOR! ¡REF! ¿NOMBRE? ¡NUM! "
    "¡DIV/0! ¡NULO! VALORE! RIF! NOME? VALOR! NÚM! NULO! N/B WAARDE! VERW! NAAM? GETAL! DEEL/0!"
)
_ERROR = re.compile(rf"#(?:{'|'.join(map(re.escape, _ERRORS.split()))}|##+)|Err:[57]\d\d")
# As programs print it. Nan is a name.
_NOT_A_NUMBER = ("nan", "NaN")

# LIKE patterns that between them fit each placeholder.
PLACEHOLDER_PATTERNS = ("#%", "Err:%", "nan")


def is_placeholder(cell: str) -> bool:
    """Whether the cell stands in for a value of which it keeps nothing."""
    return cell in _NOT_A_NUMBER or _ERROR.fullmatch(cell) is not None


def loss(cell: str) -> str | None:
    """What happened to the cell's value and what to do about it, if it is gone."""
    if _ROUNDED.fullmatch(cell):
        return (
            "a number that a spreadsheet has rounded to scientific notation. "
            "Format the column as text and enter it again"
        )
    if cell in _NOT_A_NUMBER:
        return "NaN, which a program writes for a missing number. Fill in the value"
    if _ERROR.fullmatch(cell):
        return "a spreadsheet's error in place of a value. Mend the formula, or fill in the value"
    return None
