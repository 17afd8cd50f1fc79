"""What calamine does not tell about a sheet: its size before loading, its formats and its faults.

calamine reads an error and a formula without a result as empty cells. It also reserves memory for
the whole rectangle around the values, and ends the process if there is not enough.
Rows and columns count from 0.
"""

import re
from bisect import bisect_right
from enum import Enum

from actlatch.request_files.workbook.archive import MAX_UNPACKED_BYTES, WorkbookError

MAX_CELLS = 10_000_000

_SUM = re.compile(
    r"(?:of:)?=?(?:ROUND\()?(?:SUM\(|SUBTOTAL\(\d+[,;])\[?\.?\$?([A-Z]+)\$?\d+:\.?\$?([A-Z]+)\$?\d"
)
_TABLE_TOTAL = re.compile(r"SUBTOTAL\(1\d\d,[^\[()]*\[[^#@\[]")


class Fault(Enum):
    """Each value follows the name of a cell."""

    ERROR = (
        "holds a spreadsheet's error in place of a value. Mend the formula, or fill in the value"
    )
    NO_RESULT = (
        "holds a formula that was never calculated. Open the workbook in a spreadsheet, "
        "recalculate it and save it"
    )
    MERGED = "is merged with another, and has no value of its own. Unmerge them, and fill each in"
    NO_DATE = "is formatted as a date, but holds none from 1900 on. Enter it as text, or clear it"
    ADDED_TEXT = "shows text that only its format adds. Remove the format, and enter all the text"
    TOTAL = "adds up its column, so this is a row of totals and no request. Remove the row"


def letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (letters(before - 1) if before else "") + chr(ord("A") + last)


def is_total(formula: str, column: int) -> bool:
    found = _SUM.match(formula)
    return found[1] == found[2] == letters(column) if found else bool(_TABLE_TOTAL.match(formula))


class Survey:
    """A cell's look is its format's code in `.xlsx`, and the text that it shows in `.ods`."""

    def __init__(self) -> None:
        self.hidden_rows: list[range] = []
        self.hidden_columns: list[range] = []
        self.merged: list[tuple[range, range]] = []
        self.faults: list[tuple[int, int, Fault]] = []
        self.rows = self.columns = self.characters = 0
        # For each column, the rows at which the look changes, and the looks.
        self._looks: dict[int, tuple[list[int], list[str]]] = {}

    def add_value(self, row: int, column: int) -> None:
        if row >= self.rows or column >= self.columns:
            self.rows, self.columns = max(self.rows, row + 1), max(self.columns, column + 1)
            if self.rows * self.columns > MAX_CELLS:
                raise WorkbookError(
                    f"is too large: a sheet reaches to cell {letters(self.columns - 1)}{self.rows}"
                    f", and may span {MAX_CELLS:,} cells. Clear any stray cell far from the "
                    "table, or save the sheet as CSV"
                )

    def add_text(self, characters: int) -> None:
        """The file holds a repeated text once, but memory holds it for each cell."""
        self.characters += characters
        if self.characters > MAX_UNPACKED_BYTES:
            raise WorkbookError(
                f"is too large: a sheet may hold {MAX_UNPACKED_BYTES:,} characters. Save it as CSV"
            )

    def add_look(self, row: int, column: int, look: str) -> None:
        if column not in self._looks:
            self._looks[column] = [-1], [""]
        rows, looks = self._looks[column]
        if looks[-1] != look:
            rows.append(row)
            looks.append(look)

    def look(self, row: int, column: int) -> str:
        rows, looks = self._looks.get(column, ([-1], [""]))
        return looks[bisect_right(rows, row) - 1]

    def is_hidden(self, row: int) -> bool:
        before = bisect_right(self.hidden_rows, row, key=lambda rows: rows.start)
        return before > 0 and row in self.hidden_rows[before - 1]
