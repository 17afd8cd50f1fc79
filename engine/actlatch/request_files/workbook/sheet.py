"""One sheet's rows as text, by the rules of a CSV table. A row's line is its number."""

import csv
import io
import re
from collections import Counter
from collections.abc import Container, Iterator
from datetime import date, time, timedelta
from functools import cached_property, lru_cache
from itertools import dropwhile, islice
from math import isfinite
from typing import Any

from python_calamine import CalamineSheet

from actlatch.request_files.csv_header import MAX_HEAD_LINES, Header, find_header
from actlatch.request_files.layout import quoted
from actlatch.request_files.result_columns import STATE, restore
from actlatch.request_files.source import LineError
from actlatch.request_files.table import Needs, Record, table_records
from actlatch.request_files.template import fold
from actlatch.request_files.workbook.cell_text import Reading, exact, read_moment, read_number
from actlatch.request_files.workbook.format_codes import shown_moment, shown_number
from actlatch.request_files.workbook.survey import Fault, Survey, letters

_SPAN = re.compile(r"(-?)PT(\d{1,9})H(\d\d)M(\d\d(?:\.\d+)?)S")
_NOT_AS_SHOWN = (
    "goes into an id or a target, but may not be read as it is shown. The same row in a CSV file "
    "would then count as another action. Format the column as text, and enter each value as it is "
    "meant, or make a column of them with the function TEXT"
)
_HIDDEN_ROW = (
    "the row is hidden, by a filter or by hand, so it is not clear that it should be sent. Show "
    "all rows, or copy those to send to a sheet of their own"
)
_HIDDEN_COLUMN = "is in a hidden column, and is sent all the same. --field chooses what is sent"
_CURRENCIES = "shows another currency than a cell above it. Only the number is read"


@lru_cache(maxsize=4096, typed=True)
def _read(value: float | date | time | timedelta, look: str, is_code: bool) -> Reading:
    if isinstance(value, bool):
        return Reading(str(value).upper())
    shown = None if look.lower() in ("", "general") else look
    if isinstance(value, int | float):
        if not isfinite(value):
            return Reading("NaN")
        number = exact(value)
        return read_number(number, shown_number(number, shown) if shown and is_code else shown)
    if shown and is_code and isinstance(value, timedelta):
        text = read_moment(value, "0:00:00" if "s" in shown.lower() else "0:00").text
        return Reading(text, "[h" in shown.lower())
    if shown and is_code and not isinstance(value, timedelta):
        shown = shown_moment(value, shown)
    return read_moment(value, shown)


class Sheet:
    """`name` is fit for a message. `warnings` is complete once the records have been read."""

    is_json, is_workbook = False, True

    def __init__(
        self, name: str, cells: CalamineSheet, survey: Survey, needs: Needs, *, has_codes: bool
    ) -> None:
        self.name, self.title, self.is_empty = name, cells.name, cells.start is None
        self.titles: list[str] = []
        self.warnings: list[str] = []
        self._cells, self._survey, self._needs, self._has_codes = cells, survey, needs, has_codes
        self._left = cells.start[1] if cells.start else 0
        self._cautions: Counter[tuple[int, str]] = Counter()
        self._first_rows: dict[tuple[int, str], int] = {}
        self._currencies: dict[int, str] = {}

    @cached_property
    def header(self) -> tuple[int, Header]:
        """The header's row, counted from 0, and its names."""
        rows = ((row, self._texts(row, values)) for row, values in self._rows())
        head = list(islice(dropwhile(lambda each: not any(each[1]), rows), MAX_HEAD_LINES))
        if not head:
            raise LineError(1, "the sheet is empty")
        # As lines of CSV, so that one rule finds the header in both kinds of file.
        lines = ["sep=,\n"]
        for _, cells in head:
            csv.writer(line := io.StringIO()).writerow(" ".join(c.split()) for c in cells)
            lines.append(line.getvalue())
        header = find_header(lines, head[0][0], self._needs.columns, self._needs.sends)
        row, self.titles = head[header.start - 1]
        if STATE in self.titles:
            self.titles = [*map(restore, self.titles)]
        return row, header

    def records(self) -> Iterator[Record]:
        top, header = self.header
        needs, names = self._needs, header.names
        wanted = set(map(fold, needs.columns))
        used = {
            place
            for place, name in enumerate(names)
            if needs.sends and name and (name in wanted or not needs.picks_fields)
        }
        naming = {names.index(fold(column)) for column in needs.naming}
        if needs.sends:
            self._refuse_faults(top, used)
        rows = (
            (row + 1, self._texts(row, values, used, naming))
            for row, values in islice(self._rows(), top + 1, None)
        )
        for record in table_records(header, rows, needs):
            if needs.sends and self._survey.is_hidden(record.line - 1):
                raise LineError(record.line, _HIDDEN_ROW)
            yield record
        for place in sorted(place for place in used if names[place] not in wanted):
            if any(place in columns for columns in self._survey.hidden_columns):
                self._caution(top, place, _HIDDEN_COLUMN)
        for (place, caution), count in self._cautions.items():
            more = f" So it is with {count - 1:,} more in that column." * (count > 1)
            cell = self._cell(self._first_rows[place, caution], place)
            self.warnings.append(f"{self.name}: {cell} {caution}.{more}")

    def _rows(self) -> Iterator[tuple[int, list[Any]]]:
        """calamine starts at the first row, but at the first column that has a value."""
        margin = [""] * self._left
        rows = () if self.is_empty else self._cells.iter_rows()
        return enumerate(margin + values for values in rows)

    def _texts(
        self, row: int, values: list[Any], used: Container[int] = (), naming: Container[int] = ()
    ) -> list[str]:
        for place, value in enumerate(values):
            if isinstance(value, str):
                # calamine leaves an .ods duration of a day or more as it is stored.
                span = _SPAN.fullmatch(value)
                if self._has_codes or not (span and self._survey.look(row, place)):
                    values[place] = value.replace("\r\n", "\n").replace("\r", "\n")
                    continue
                hours, minutes, seconds = map(float, span.groups()[1:])
                value = timedelta(hours=hours, minutes=minutes, seconds=seconds)
                value = -value if span[1] else value
            reading = _read(value, self._survey.look(row, place), self._has_codes)
            values[place], is_as_shown, caution, currency = reading
            if place in naming and not is_as_shown:
                raise LineError(row + 1, f"{self._cell(row, place)} {_NOT_AS_SHOWN}")
            if place in used and caution:
                self._caution(row, place, caution)
            if (
                currency
                and place in used
                and self._currencies.setdefault(place, currency) != currency
            ):
                self._caution(row, place, _CURRENCIES)
        return values

    def _refuse_faults(self, top: int, used: set[int]) -> None:
        """Before any row is read, since a row of such cells would pass for an empty one."""
        faults = [
            (row, place, fault)
            for row, place, fault in self._survey.faults
            if row > top and (place in used or fault is Fault.TOTAL)
        ]
        for rows, columns in self._survey.merged:
            if rows.start > top and rows.start < self._survey.rows:
                covered = ((row, place) for row in rows[:2] for place in used if place in columns)
                faults += [(*at, Fault.MERGED) for at in covered if at != (rows[0], columns[0])]
        if faults:
            row, place, fault = min(faults, key=lambda f: (f[0], f[2] is not Fault.TOTAL, f[1]))
            raise LineError(row + 1, f"{self._cell(row, place)} {fault.value}")

    def _caution(self, row: int, place: int, caution: str) -> None:
        self._first_rows.setdefault((place, caution), row)
        self._cautions[place, caution] += 1

    def _cell(self, row: int, place: int) -> str:
        title = "".join(self.titles[place : place + 1]).strip()
        return f"cell {letters(place)}{row + 1}{f' ({quoted(title)})' * bool(title)}"
