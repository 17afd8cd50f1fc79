"""`run --results`: the input's rows, with how each ended beside it.

Outcomes wait in a temporary database, and the file is written whole at the end, under another name
first. So a reader never sees half of one, and a killed run leaves the earlier file as it was.
"""

import csv
import json
import os
import secrets
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from actlatch.model.errors import ActlatchError, RequestError, StoreError
from actlatch.model.outcome import Outcome
from actlatch.model.payload import canonical
from actlatch.model.request import Request
from actlatch.model.results import result_json
from actlatch.model.states import IN_FLIGHT, Mode, Reason, State
from actlatch.model.text import printable
from actlatch.request_files import result_columns
from actlatch.request_files.spool import Spool
from actlatch.request_files.template import fold
from actlatch.run.setting import Setting
from actlatch.store import actions
from actlatch.store.base import Store
from actlatch.store.temporary import ResultTables, TemporaryFileError

_NOT_TRIED = "not tried"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARS = 1_048_576, 16_384, 32_767
_MOST_WIDTH = 40
_HEAD_BYTES = 8 * 1024 * 1024

_Result = tuple[str, str, str]


def check_results_path(text: str, input: str) -> Path:
    """Where the results go. Raises `RequestError` if they cannot, or must not, go there."""
    name, path = f"--results {printable(text)}", Path(os.path.realpath(text))
    if Path(text).suffix.lower() not in (".csv", ".xlsx") or path.suffix != Path(text).suffix:
        raise RequestError(f"{name} must name a .csv or .xlsx file.")
    with suppress(OSError, AttributeError):
        source = os.fstat(sys.stdin.fileno()) if input == "-" else Path(input).stat()
        if os.path.samestat(source, path.stat()):
            raise RequestError(f"{name} is the input file. Give the results a name of their own.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
        if path.exists():
            # On Windows, this fails while a spreadsheet has the file open.
            path.open("r+b").close()
            if path.stat().st_size and not _holds_results(path):
                raise RequestError(
                    f"{name} would replace a file that holds something other than earlier results. "
                    "Give another name, or delete that file."
                )
    except OSError as error:
        raise RequestError(f"{name} cannot be written: {error.strerror}.") from None
    return path


def _holds_results(path: Path) -> bool:
    """Also after a spreadsheet has saved them again, unless someone has added a sheet."""
    mark = result_columns.STATE.encode()
    if path.suffix.lower() == ".csv":
        with path.open("rb") as file:
            return mark in file.read(_HEAD_BYTES)
    with suppress(BadZipFile, zlib.error, EOFError, RuntimeError), ZipFile(path) as archive:
        names = archive.namelist()
        sheets = [name for name in names if name.startswith("xl/worksheets/sheet")]
        for name in {*sheets, "xl/sharedStrings.xml"}.intersection(names):
            with archive.open(name) as part:
                if mark in part.read(_HEAD_BYTES):
                    return len(sheets) == 1
    return False


class ResultsFile:
    """The spool must have kept its cells. Raises `RequestError` if they do not fit in a sheet."""

    def __init__(self, path: Path, spool: Spool, store: Store, setting: Setting) -> None:
        self._path, self._spool, self._setting = path, spool, setting
        self._store: Store | None = store
        self._name = printable(
            os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
        )
        self._is_sheet = path.suffix.lower() == ".xlsx"
        numbers = range(len(spool))
        self._columns: list[Any]
        if spool.is_json:
            self._columns = [*dict.fromkeys(key for n in numbers for key in spool.cells(n))]
            titles = [*self._columns, result_columns.JSON_LINE]
        else:
            # The columns of earlier results give way to the new ones.
            kept = {n: t for n, t in enumerate(spool.titles) if fold(t) not in result_columns.NAMES}
            while kept and not kept[max(kept)].strip():
                kept.popitem()
            self._columns, titles = [*kept], [*kept.values()]
        self._titles = [*titles, *result_columns.ADDED]
        self._widths = [len(title) for title in self._titles]
        if self._is_sheet:
            self._measure()
        self._tables = ResultTables()

    def add(self, request: Request, outcome: Outcome[Any] | None) -> None:
        result = (str(State.UNKNOWN), "stopped by an error", "")
        if outcome is not None:
            receipt = _receipt(result_json(outcome.result))
            result = (str(outcome.state), _reason(outcome.reason, outcome.code), receipt)
        try:
            self._tables.put(request.id, *result)
        except TemporaryFileError as error:
            raise ActlatchError(f"The results cannot be kept: {error}. Check TMPDIR.") from None

    def finish(self) -> list[str]:
        draft = self._path.with_name(f".actlatch-{secrets.token_hex(4)}.tmp")
        try:
            with closing(self._tables):
                draft.touch(exist_ok=False)
                if self._path.exists():
                    shutil.copymode(self._path, draft)
                (self._write_sheet if self._is_sheet else self._write_csv)(draft)
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(self._path)
        except (OSError, TemporaryFileError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ActlatchError(
                f"{self._name} cannot be written: {cause}. The store has every outcome, so the "
                "same command will write it again."
            ) from None
        finally:
            draft.unlink(missing_ok=True)
        return [f"The results are in {self._name}."]

    def _measure(self) -> None:
        too_many = len(self._spool) >= _SHEET_ROWS or len(self._titles) > _SHEET_COLUMNS
        for number in () if too_many else range(len(self._spool)):
            for place, cell in enumerate(self._cells(number, 0)):
                self._widths[place] = max(self._widths[place], len(cell))
        if too_many or max(self._widths) > _CELL_CHARS:
            raise RequestError(
                f"The results do not fit in {self._name}: a sheet takes {_SHEET_ROWS:,} rows, "
                f"{_SHEET_COLUMNS:,} columns and {_CELL_CHARS:,} characters in a cell. "
                "Give --results a .csv file."
            )
        self._widths[-len(result_columns.ADDED) :] = 16, 24, 38, _MOST_WIDTH

    def _cells(self, number: int, line: int) -> list[str]:
        cells = self._spool.cells(number)
        if self._spool.is_json:
            return [*(_as_text(cells.get(key)) for key in self._columns), str(line)]
        return [cells[place] for place in self._columns]

    def _rows(self) -> Iterator[list[str]]:
        yield self._titles
        mock = " (mock)" * (self._setting.mode is Mode.MOCK)
        for number, (line, request) in enumerate(self._spool.with_lines()):
            state, reason, receipt = self._tables.get(request.id) or self._stored(request)
            if reason == Reason.ID_CONFLICT and (stored := self._stored(request))[0] == state:
                # "denied" alone would hide that the id may have been sent.
                reason = stored[1]
            key = "" if self._is_repeatable(request) else self._setting.attempt_key(request.id)
            yield [*self._cells(number, line), state + mock, reason, key, receipt]

    def _is_repeatable(self, request: Request) -> bool:
        """Then the row's id does not name its call: what is stored under it may be an older one."""
        operation = self._setting.policy.operations.get(request.operation)
        return operation is not None and operation.repeatable

    def _stored(self, request: Request) -> _Result:
        """For a row that this run did not reach. An earlier run may have sent it."""
        setting = self._setting
        try:
            if self._store is not None:
                action = self._store.read(partial(actions.load, space=setting.space, id=request.id))
        except StoreError:
            self._store = None
        if self._store is None:
            return "not known", "the store cannot be read", ""
        if action is None or self._is_repeatable(request):
            return _NOT_TRIED, "", ""
        content = (
            request.operation,
            request.target,
            setting.fingerprint(canonical(request.payload)),
        )
        if content != (action.operation, action.target, action.fingerprint):
            other = f"this id is {action.state} with other content"
            return State.DENIED, _reason(Reason.ID_CONFLICT, other), ""
        if action.state in IN_FLIGHT:
            return State.UNKNOWN, "another run has it in flight, or was killed while it had", ""
        receipt = _receipt(action.result) if action.state is State.CONFIRMED else ""
        return action.state, _reason(action.reason, action.code), receipt

    def _write_csv(self, path: Path) -> None:
        # Without the byte-order mark, Excel takes UTF-8 for a code page.
        with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
            csv.writer(file).writerows(map(result_columns.defuse, row) for row in self._rows())

    def _write_sheet(self, path: Path) -> None:
        import xlsxwriter  # type: ignore[import-untyped]

        with tempfile.TemporaryDirectory(prefix="actlatch-results-") as scratch:
            options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
            book = xlsxwriter.Workbook(path, options)
            sheet = book.add_worksheet("Results")
            # With the format of text, a cell stays text even when someone edits it.
            text, bold = (book.add_format({"num_format": "@", "bold": b}) for b in (False, True))
            for place, width in enumerate(self._widths):
                sheet.set_column(place, place, min(width, _MOST_WIDTH) + 3)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(self._spool), len(self._titles) - 1)
            for row, cells in enumerate(self._rows()):
                for place, cell in enumerate(cells):
                    cell = result_columns.keep_apostrophes(cell)
                    cell = cell.encode(errors="backslashreplace").decode()[:_CELL_CHARS]
                    if cell.startswith("<r>"):
                        # XlsxWriter would take it for its own markup, and not escape it.
                        sheet.write_rich_string(row, place, cell[0], cell[1], cell[2:], text)
                    elif cell:
                        sheet.write_string(row, place, cell, text if row else bold)
            try:
                book.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None


def _reason(reason: str | None, code: str | None) -> str:
    return f"{reason} ({code})" if reason and code else str(reason or code or "")


def _receipt(result: str | None) -> str:
    return _as_text(json.loads(result or "null")).encode(errors="backslashreplace").decode()


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
