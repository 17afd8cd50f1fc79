"""From a path to checked requests."""

import io
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

from actlatch.model.errors import RequestError
from actlatch.model.log import LOG
from actlatch.model.request import Request
from actlatch.model.text import printable
from actlatch.request_files.csv_rows import CsvFile, long_cells
from actlatch.request_files.json_rows import JsonFile
from actlatch.request_files.layout import Layout
from actlatch.request_files.source import LineError, Source
from actlatch.request_files.spool import Spool, SpoolWriter
from actlatch.request_files.table import Needs, RequestFile
from actlatch.request_files.totals_row import check_totals
from actlatch.request_files.workbook.archive import WorkbookError
from actlatch.store.temporary import TemporaryFileError

T = TypeVar("T")

_IS_JSON = {".json": True, ".jsonl": True, ".ndjson": True, ".csv": False, ".tsv": False}
# How .xlsx and .ods start. The extension says less: many an .xls export is plain text.
_ARCHIVE = b"PK\x03\x04"
# How .xls starts, and also an .xlsx with a password.
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


def read_requests(
    path: str | os.PathLike[str],
    *,
    operation: str | None = None,
    id: str | None = None,
    target: str | None = None,
    fields: Mapping[str, str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Sequence[Request]:
    """Check a whole CSV, JSON Lines, JSON, .xlsx or .ods file, then return its requests in order.

    `operation` applies to every row. `id`, `target` and the values of `fields` are templates such
    as `remind:{Invoice No}`. With `fields`, the payload has those fields and no others. The path
    `"-"` is standard input. `encoding` is for a file without a byte-order mark. `sheet` names
    a workbook's sheet. A warning, as about a cell's format, goes to the log.

    Any bad row raises `RequestError` with its line. The result is a copy on disk of what was
    checked: it takes little memory, and later changes to the file do not reach it.
    """
    spool = read_spool(path, Layout(operation, id, target, fields), encoding, sheet)
    for warning in spool.warnings:
        LOG.warning("%s", warning)
    return spool


def read_spool(
    path: str | os.PathLike[str],
    layout: Layout,
    encoding: str | None,
    sheet: str | None = None,
    *,
    keeps_cells: bool = False,
) -> Spool:
    """With `keeps_cells`, the spool also has each row as the file had it."""
    needs = Needs(layout.columns, layout.naming, layout.picks_fields, sends=True)
    return read_file(path, encoding, sheet, needs, partial(_check, layout, keeps_cells))


def read_file(
    path: str | os.PathLike[str],
    encoding: str | None,
    sheet: str | None,
    needs: Needs,
    read: Callable[[RequestFile], T],
) -> T:
    """Open a file for `read`, and turn what goes wrong into a `RequestError` that names it."""
    encoding = encoding or "utf-8"
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, ValueError):
        raise RequestError(f"--encoding {printable(encoding, 40)} is no text encoding.") from None

    name = "standard input" if path == "-" else printable(os.fspath(path))
    try:
        with _open(path) as stream, long_cells():
            start = stream.peek() if isinstance(stream, io.BufferedReader) else b""
            if start.startswith((_ARCHIVE, _OLD_OFFICE)):
                file = _workbook(stream, start, name, sheet, needs)
            elif sheet is not None:
                raise WorkbookError("is not a workbook, so it has no sheets. Leave --sheet out")
            else:
                source = Source(stream, encoding)
                starts_as_json = source.first_character in ("{", "[")
                is_json = _IS_JSON.get(Path(path).suffix.lower(), starts_as_json)
                file = JsonFile(name, source) if is_json else CsvFile(name, source, needs)
            name = file.name
            return read(file)
    except LineError as error:
        message = f"{name}, {error}."
    except WorkbookError as error:
        message = f"{name} {error}."
    except OSError as error:
        message = f"{name} cannot be read: {error.strerror}."
    except TemporaryFileError as error:
        message = f"{name} cannot be copied to a temporary file: {error}. Check TMPDIR."
    # Raised out here so that it keeps no link to a parser's error, which holds the row.
    raise RequestError(message)


def _open(path: str | os.PathLike[str]) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb")


def _workbook(
    stream: BinaryIO, start: bytes, name: str, sheet: str | None, needs: Needs
) -> RequestFile:
    from actlatch.request_files.workbook.book import open_sheet

    if start.startswith(_OLD_OFFICE):
        raise WorkbookError(
            "is a workbook with a password, or in the old .xls format. "
            "Save it as .xlsx without a password, and give that file"
        )
    if not stream.seekable():
        raise WorkbookError("is a workbook, which cannot be read from a pipe. Give its path")
    return open_sheet(stream, name, sheet, needs)


def _check(layout: Layout, keeps_cells: bool, file: RequestFile) -> Spool:
    spool = SpoolWriter()
    try:
        for line, row, cells in file.records():
            try:
                parts = layout.parts(row, may_nest=file.is_json)
                spool.add(line, parts, (cells or row) if keeps_cells else None)
            except RequestError as error:
                raise LineError(line, str(error).removesuffix(".")) from None
            except RecursionError:
                raise LineError(line, "the row is nested too deeply") from None
        checked = spool.finish(file, layout.id)
        checked.warnings += [] if file.is_json else check_totals(checked, layout.target)
        return checked
    except BaseException:
        spool.discard()
        raise
