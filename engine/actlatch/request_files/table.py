"""The rules for the rows below a header, in a CSV file and in a sheet alike."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from actlatch.request_files import result_columns
from actlatch.request_files.csv_header import Header
from actlatch.request_files.layout import Row
from actlatch.request_files.source import LineError
from actlatch.request_files.template import fold


class Needs(NamedTuple):
    """What a reader wants of a file. The header must have `columns`.

    `naming` are those that go into an id or a target. With `picks_fields`, no other column is used.
    `sends` is false for a destination's export, whose rows are no requests.
    """

    columns: list[str]
    naming: list[str]
    picks_fields: bool
    sends: bool


class Record(NamedTuple):
    """`cells` has a table's row by position, even where a column has no name."""

    line: int
    row: Row
    cells: Sequence[str] | None = None


class RequestFile(Protocol):
    """An open file. `name` is fit for a message. The lists fill as its records are read."""

    name: str
    is_json: bool
    is_workbook: bool
    titles: list[str]
    warnings: list[str]

    def records(self) -> Iterator[Record]: ...


def table_records(
    header: Header, rows: Iterable[tuple[int, list[Any]]], needs: Needs
) -> Iterator[Record]:
    names = header.names
    width = max(place for place, name in enumerate(names, 1) if name)
    # Text past the last name is the sign of a stray delimiter, even when no field takes it.
    unnamed = [
        place
        for place, name in enumerate(names)
        if not name and (place >= width or not needs.picks_fields)
    ]
    is_results = result_columns.STATE in names
    keys = ["" if name in result_columns.NAMES else name for name in names]
    keys = [name if name in needs.columns else key for name, key in zip(names, keys, strict=True)]
    for line, cells in rows:
        if not any(map(str.strip, cells)):
            continue
        if is_results:
            result_columns.check_readable(line, names, needs.sends)
            # In a sheet too, since a spreadsheet keeps the apostrophes when it converts the file.
            cells = [*map(result_columns.restore, cells)]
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
        yield Record(line, {k: cell for k, cell in zip(keys, cells, strict=False) if k}, cells)
