"""The rows of a table, each with the line on which it starts."""

import csv
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from actlatch.request_files.csv_header import MAX_HEAD_LINES, find_header
from actlatch.request_files.layout import Row
from actlatch.request_files.source import MAX_ROW_CHARS, TOO_LONG, LineError, Source
from actlatch.request_files.template import fold

_LIMIT_LOCK = threading.Lock()
# One for each file being read. The last reader to finish restores the program's own.
_earlier_limits: list[int] = []


@contextmanager
def long_cells() -> Iterator[None]:
    """Let a cell be as long as a row. `csv` has one limit for the process, so it is put back."""
    with _LIMIT_LOCK:
        _earlier_limits.append(csv.field_size_limit())
        csv.field_size_limit(max(_earlier_limits[-1], MAX_ROW_CHARS + 1))
    try:
        yield
    finally:
        with _LIMIT_LOCK:
            csv.field_size_limit(_earlier_limits.pop())


def csv_rows(
    source: Source, columns: list[str], *, picks_fields: bool, offers_options: bool = True
) -> Iterator[tuple[int, Row]]:
    """The header must have `columns`. With `offers_options`, its error offers --id and the like."""
    head = _head(source)
    header = find_header(head, source.first_line, columns, offers_options)
    names = header.names
    width = max(place for place, name in enumerate(names, 1) if name)
    # Text past the last name is the sign of a stray delimiter, even when no field takes it.
    unnamed = [
        place
        for place, name in enumerate(names)
        if not name and (place >= width or not picks_fields)
    ]
    lines = chain(head[header.end :], iter(source.line, ""))
    records = _records(lines, source.first_line + header.end, header.delimiter, header.spaced)
    for line, cells in records:
        if not any(map(str.strip, cells)):
            continue
        # Even an empty extra cell is refused: a stray delimiter may have pushed it out.
        if not width <= len(cells) <= len(names):
            raise LineError(
                line,
                f"the header has {len(names)} cells and this row has {len(cells)}. Give every "
                f"column a cell, and put quotes around text that holds {header.delimiter!r}",
            )
        # Joined exports repeat their header.
        if all(fold(cell) == name for cell, name in zip(cells, names, strict=False)):
            continue
        for place in unnamed:
            if place < len(cells) and cells[place].strip():
                raise LineError(line, f"column {place + 1} has a value but no name in the header")
        yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name}


def _head(source: Source) -> list[str]:
    head: list[str] = []
    size = 0
    while len(head) < MAX_HEAD_LINES and size < MAX_ROW_CHARS and (line := source.line()):
        if len(line) > MAX_ROW_CHARS:
            raise LineError(source.first_line + len(head), TOO_LONG)
        head.append(line)
        size += len(line)
    return head


def _records(
    lines: Iterator[str], first_line: int, delimiter: str, spaced: bool
) -> Iterator[tuple[int, list[str]]]:
    start, size = first_line, 0

    def bounded() -> Iterator[str]:
        nonlocal size
        for line in lines:
            size += len(line)
            if size > MAX_ROW_CHARS:
                raise LineError(start, f"{TOO_LONG}, or a quote in it is never closed")
            yield line

    reader = csv.reader(bounded(), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    try:
        for cells in reader:
            yield start, cells
            start, size = first_line + reader.line_num, 0
    except csv.Error:
        raise LineError(
            start,
            "a quote is never closed, or text follows a closing quote. "
            'Inside a quoted cell, write a quote as ""',
        ) from None
