"""From a path to checked requests."""

import io
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

from actlatch.model.errors import RequestError
from actlatch.model.request import Request
from actlatch.model.text import printable
from actlatch.request_files.csv_rows import csv_rows, long_cells
from actlatch.request_files.json_rows import json_rows
from actlatch.request_files.layout import Layout
from actlatch.request_files.source import LineError, Source
from actlatch.request_files.spool import Spool, SpoolWriter
from actlatch.store.temporary import TemporaryFileError

T = TypeVar("T")

_IS_JSON = {".json": True, ".jsonl": True, ".ndjson": True, ".csv": False, ".tsv": False}
# How .xlsx, .ods and .xls start. The extension says less: many an .xls export is plain text.
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")


class RequestFile(NamedTuple):
    """An open file. `name` is fit for a message."""

    name: str
    source: Source
    is_json: bool


def read_requests(
    path: str | os.PathLike[str],
    *,
    operation: str | None = None,
    id: str | None = None,
    target: str | None = None,
    fields: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Sequence[Request]:
    """Check a whole CSV, JSON Lines or JSON file, then return its requests in order.

    `operation` applies to every row. `id`, `target` and the values of `fields` are templates such
    as `remind:{Invoice No}`. With `fields`, the payload has those fields and no others. The path
    `"-"` is standard input. `encoding` is for a file without a byte-order mark.

    Any bad row raises `RequestError` with its line. The result is a copy on disk of what was
    checked: it takes little memory, and later changes to the file do not reach it.
    """
    return read_spool(path, Layout(operation, id, target, fields), encoding)


def read_spool(path: str | os.PathLike[str], layout: Layout, encoding: str | None) -> Spool:
    return read_file(path, encoding, partial(_check, layout))


def read_file(
    path: str | os.PathLike[str], encoding: str | None, read: Callable[[RequestFile], T]
) -> T:
    """Open a file for `read`, and turn what goes wrong into a `RequestError` that names it."""
    encoding = encoding or "utf-8"
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, ValueError):
        raise RequestError(f"--encoding {printable(encoding, 40)} is no text encoding.") from None

    name = "standard input" if path == "-" else printable(os.fspath(path))

    def read_stream(stream: BinaryIO, suffix: str) -> T:
        source = Source(stream, encoding)
        is_json = _IS_JSON.get(suffix, source.first_character in ("{", "["))
        with long_cells():
            return read(RequestFile(name, source, is_json))

    try:
        if path == "-":
            return read_stream(sys.stdin.buffer, "")
        with Path(path).open("rb") as file:
            if file.peek().startswith(_WORKBOOK):
                raise RequestError(
                    f"{name} is a workbook or an archive, not text. "
                    "Save the sheet as CSV in UTF-8, and give that file."
                )
            return read_stream(file, Path(path).suffix.lower())
    except LineError as error:
        message = f"{name}, {error}."
    except OSError as error:
        message = f"{name} cannot be read: {error.strerror}."
    except TemporaryFileError as error:
        message = f"{name} cannot be copied to a temporary file: {error}. Check TMPDIR."
    # Raised out here so that it keeps no link to a parser's error, which holds the row.
    raise RequestError(message)


def _check(layout: Layout, file: RequestFile) -> Spool:
    name, source, is_json = file
    rows = (
        json_rows(source)
        if is_json
        else csv_rows(source, layout.columns, picks_fields=layout.picks_fields)
    )
    spool = SpoolWriter()
    try:
        for line, row in rows:
            try:
                spool.add(line, layout.parts(row, may_nest=is_json))
            except RequestError as error:
                raise LineError(line, str(error).removesuffix(".")) from None
            except RecursionError:
                raise LineError(line, "the row is nested too deeply") from None
        return spool.finish(name, layout.id)
    except BaseException:
        spool.discard()
        raise
