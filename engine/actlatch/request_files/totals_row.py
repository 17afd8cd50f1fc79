"""Finding a row of totals that has an id and a target, and so would pass for a request."""

import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import islice

from actlatch.policy.amounts import EXACT
from actlatch.request_files.layout import quoted
from actlatch.request_files.source import LineError
from actlatch.request_files.spool import Spool
from actlatch.request_files.template import Template

_LABEL = re.compile(
    r"(?:grand |sub-?)?(?:totals?|sum|summe|gesamt(?:summe)?|totale|totaal)\s*:?", re.IGNORECASE
)
_NUMBER = re.compile(r"[^\d-]{0,4}(-?)[^\d-]{0,4}(\d[\d.,' \xa0\u202f]{0,40})\D{0,4}")


def check_totals(spool: Spool, target: Template) -> list[str]:
    """Raise `LineError` if the last row is named a total, and adds up. Else return any warning.

    A row that someone gave a target of its own is meant as a request, as in a table of statistics.
    """
    if len(spool) < 2:
        return []
    line, last = spool.entry(len(spool) - 1).line, spool[-1]
    if not any(map(_LABEL.fullmatch, spool.id_template.cells(last.id))):
        return []
    if not target.columns or all(map(_LABEL.fullmatch, target.cells(last.target))):
        totals = (
            (f, mark, _number(cell, mark)) for f, cell in last.payload.items() for mark in ".,"
        )
        rests = {(field, mark): total for field, mark, total in totals if total}
        for request in islice(spool, len(spool) - 1) if rests else ():
            for (field, mark), rest in rests.items():
                rests[field, mark] = EXACT.subtract(rest, _number(request.payload[field], mark))
        for (field, _), rest in rests.items():
            if not rest:
                raise LineError(
                    line,
                    f"this is a row of totals, since it adds up {quoted(field)}. Remove it, or if "
                    "it is meant as a request, move it above another row",
                )
    return [f"{spool.name}, line {line}: this may be a row of totals. It is read as a request."]


def _number(cell: str, decimal_mark: str) -> Decimal:
    """Zero for a cell that is no number, as in a spreadsheet's sum."""
    if found := _NUMBER.fullmatch(cell):
        digits = re.sub(rf"[^\d{decimal_mark}]", "", found[2]).replace(",", ".")
        with suppress(InvalidOperation):
            return Decimal(found[1] + digits)
    return Decimal(0)
