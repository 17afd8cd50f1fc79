"""Finding a table's header, and with it the delimiter.

The header is the first row that has every column that the layout needs. That is a fact about the
file, where a guess from the shape of its rows could be wrong.
"""

import csv
import re
from collections.abc import Iterator
from typing import Any

import attrs

from actlatch.request_files.layout import missing, quoted
from actlatch.request_files.result_columns import STATE, restore
from actlatch.request_files.source import LineError
from actlatch.request_files.template import fold

MAX_HEAD_LINES = 100
MAX_COLUMNS = 16_384

_SEP = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n?', re.IGNORECASE)


class MissingColumns(LineError):
    """No line near the top has every column that is needed. The nearest lacks `count`."""

    def __init__(self, line: int, cause: str, count: int) -> None:
        super().__init__(line, cause)
        self.count = count


@attrs.frozen
class Header:
    """`start` and `end` index the lines that it spans. `names` are the `titles`, folded."""

    start: int
    end: int
    delimiter: str
    titles: list[str] = attrs.field(repr=False)
    names: list[str] = attrs.field(repr=False)
    spaced: bool


def find_header(
    head: list[str], first_line: int, columns: list[str], offers_options: bool
) -> Header:
    """The header among a file's first lines, the first of which is numbered `first_line`."""
    fewest = columns
    likeliest = None
    for header in _candidates(head):
        absent = [column for column in columns if fold(column) not in header.names]
        if not absent:
            _check_quotes(head, header, first_line)
            _check_names(header, first_line)
            _check_titles(head, header, first_line, columns)
            return header
        if len(absent) < len(fewest):
            fewest, likeliest = absent, header
        likeliest = likeliest or header
    present: list[str] = []
    if likeliest:
        present = next(_reader(head[likeliest.start :], likeliest.delimiter), [])
    cause = f"the header has {missing(fewest, 'column', present, offers_options)}"
    if "\0" in head[0]:
        cause = "this is not plain text. If it is UTF-16, give --encoding utf-16-le or utf-16-be"
    raise MissingColumns(first_line + (likeliest.start if likeliest else 0), cause, len(fewest))


def _candidates(head: list[str]) -> Iterator[Header]:
    stated = _SEP.fullmatch(head[0])
    for start in range(1 if stated else 0, len(head)):
        readings = []
        for delimiter in stated[1] if stated else ",;\t|":
            if head[start].count(delimiter) >= MAX_COLUMNS:
                continue
            reader = _reader(head[start:], delimiter)
            try:
                titles: list[str] = next(reader, [])
                if STATE in titles:
                    titles = [*map(restore, titles)]
            except csv.Error:
                continue
            gaps = head[start].rstrip(f"{delimiter} \n").split(delimiter)[1:]
            spaced = bool(gaps) and all(gap.startswith(" ") for gap in gaps)
            end, names = start + reader.line_num, [*map(fold, titles)]
            readings.append(Header(start, end, delimiter, titles, names, spaced))
        yield from sorted(readings, key=lambda header: -len(header.names))


def _reader(lines: list[str], delimiter: str, strict: bool = False) -> Any:
    spaced = delimiter != " "
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=strict)


def _check_quotes(head: list[str], header: Header, first_line: int) -> None:
    """A name may wrap over lines, but an open quote would swallow the rows below it."""
    if header.end - header.start > 1:
        try:
            next(_reader(head[header.start :], header.delimiter, strict=True))
        except csv.Error:
            cause = "a quote in the header is never closed"
            raise LineError(first_line + header.start, cause) from None


def _check_names(header: Header, first_line: int) -> None:
    seen: dict[str, int] = {}
    for number, name in enumerate(header.names, 1):
        if name and seen.setdefault(name, number) != number:
            raise LineError(
                first_line + header.start,
                f"columns {seen[name]} and {number} are both named {quoted(name)}",
            )


def _check_titles(head: list[str], header: Header, first_line: int, columns: list[str]) -> None:
    """Sorting a sheet can move its header down, and the rows above must not vanish as titles."""
    needed = {header.names.index(fold(column)) for column in columns}
    named = sum(map(bool, header.names))
    for index, line in enumerate(head[: header.start]):
        cells: list[str] = next(_reader([line], header.delimiter), [])
        filled = {place for place, cell in enumerate(cells) if cell.strip()}
        if len(cells) >= named and needed <= filled and len(filled) > max(1, named // 2):
            raise LineError(
                first_line + index,
                f"this looks like a request, but the header is on line {first_line + header.start}."
                " Move the header to the top, or remove this line",
            )
