"""One column of a destination's export, read by the rules of request files."""

import json
import os
from collections.abc import Container, Mapping
from typing import NamedTuple

from actlatch.model.errors import RequestError
from actlatch.model.payload import MISSING
from actlatch.request_files.layout import Row, find_cell, quoted
from actlatch.request_files.reading import read_file
from actlatch.request_files.source import LineError
from actlatch.request_files.table import Needs, RequestFile


class Export(NamedTuple):
    """`rows` counts the rows that pass the conditions."""

    rows: int
    found: set[str]


def search_export(
    path: str | os.PathLike[str],
    column: str,
    where: Mapping[str, str],
    wanted: Container[str],
    encoding: str | None,
    sheet: str | None = None,
) -> Export:
    """Those of `wanted` that are a whole cell of `column`, in a row whose cells equal `where`.

    No other cell is kept, so the file may be of any size. Any bad row raises `RequestError`.
    """
    columns = list(dict.fromkeys((column, *where)))

    def search(file: RequestFile) -> Export:
        passed, found, unseen, line = 0, set(), set(columns), None
        for line, row, _ in file.records():
            cells = {name: _text(line, row, name) for name in columns}
            unseen = {name for name in unseen if cells[name] is None}
            if all(cells[name] == value for name, value in where.items()):
                passed += 1
                if (cell := cells[column]) and cell in wanted:
                    found.add(cell)
        # Some rows of a JSON export may lack a key. If all do, it is misspelt.
        if line is not None and unseen:
            raise RequestError(f"No row of {file.name} has the key {quoted(min(unseen))}.")
        return Export(passed, found)

    return read_file(
        path, encoding, sheet, Needs(columns, [], picks_fields=True, sends=False), search
    )


def _text(line: int, row: Row, column: str) -> str | None:
    """None if the row lacks the column. A null is an empty cell."""
    try:
        value = find_cell(row, column)
    except RequestError as error:
        raise LineError(line, str(error)) from None
    if value is MISSING:
        return None
    if isinstance(value, dict | list):
        raise LineError(line, f"{quoted(column)} is a list or an object, and not one value")
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value)
