"""The rows of a table, each with the line on which it starts."""

import csv
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from actlatch.request_files.csv_header import MAX_HEAD_LINES, find_header
from actlatch.request_files.source import MAX_ROW_CHARS, TOO_LONG, LineError, Source
from actlatch.request_files.table import Needs, Record, table_records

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


class CsvFile:
    is_json = is_workbook = False

    def __init__(self, name: str, source: Source, needs: Needs) -> None:
        self.name, self._source, self._needs = name, source, needs
        self.titles: list[str] = []
        self.warnings: list[str] = []

    def records(self) -> Iterator[Record]:
        source, needs = self._source, self._needs
        head = _head(source)
        header = find_header(head, source.first_line, needs.columns, needs.sends)
        self.titles = header.titles
        lines = chain(head[header.end :], iter(source.line, ""))
        rows = _records(lines, source.first_line + header.end, header.delimiter, header.spaced)
        return table_records(header, rows, needs)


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
