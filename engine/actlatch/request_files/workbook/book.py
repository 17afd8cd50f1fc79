"""Opening a workbook, and choosing its sheet."""

import shlex
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

import python_calamine as calamine

from actlatch.model.text import printable
from actlatch.request_files.csv_header import MissingColumns
from actlatch.request_files.layout import quoted
from actlatch.request_files.source import LineError
from actlatch.request_files.table import Needs
from actlatch.request_files.workbook import ods, xlsx
from actlatch.request_files.workbook.archive import WorkbookError, check_size
from actlatch.request_files.workbook.sheet import Sheet

_MOST_NAMES = 10
_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError),
    *(ExpatError, LookupError, ValueError, OverflowError, calamine.CalamineError),
)


def open_sheet(stream: BinaryIO, name: str, wanted: str | None, needs: Needs) -> Sheet:
    """The sheet called `wanted`, or else the only visible one that has the needed columns."""
    with _naming_damage(), ZipFile(stream) as archive:
        check_size(archive)
        parts = archive.namelist()
        if xlsx.WORKBOOK not in parts and ods.MANIFEST not in parts:
            raise WorkbookError("is an archive, but no .xlsx or .ods workbook. Save it as either")
        surveys = xlsx.Xlsx(archive) if xlsx.WORKBOOK in parts else ods.Ods(archive)
        stream.seek(0)
        with calamine.CalamineWorkbook.from_filelike(stream) as book:

            def load(title: str) -> Sheet:
                survey = surveys.survey(title)
                return Sheet(
                    f"{name}, sheet {quoted(title)}",
                    book.get_sheet_by_name(title, load_merged_cells=False),
                    survey,
                    needs,
                    has_codes=isinstance(surveys, xlsx.Xlsx),
                )

            sheets = [
                each
                for each in book.sheets_metadata
                if each.typ == calamine.SheetTypeEnum.WorkSheet
            ]
            if wanted is not None:
                return load(_named(wanted, [each.name for each in sheets]))
            visible = (each for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible)
            return _only_fitting(load(each.name) for each in visible)


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in calamine is no `Exception`, and its class cannot be imported.
        if isinstance(error, _DAMAGE) or type(error).__name__ == "PanicException":
            raise WorkbookError(
                "cannot be read as a workbook. It may be damaged or cut short. Open it in a "
                "spreadsheet, and save it again as .xlsx, .ods or CSV"
            ) from None
        raise


def _named(wanted: str, titles: list[str]) -> str:
    alike = [title for title in titles if title.strip().casefold() == wanted.strip().casefold()]
    if wanted in titles or len(alike) == 1:
        return wanted if wanted in titles else alike[0]
    raise WorkbookError(f"has no sheet {quoted(wanted)}. {_choice(titles)}")


def _only_fitting(sheets: Iterator[Sheet]) -> Sheet:
    filled, fitting, chosen, first = [], [], None, None
    lacks: list[tuple[int, str]] = []
    for sheet in sheets:
        if sheet.is_empty:
            continue
        filled.append(sheet.title)
        first = first or sheet
        try:
            has_columns = bool(sheet.header)
        except LineError as error:
            has_columns = True
            if isinstance(error, MissingColumns):
                has_columns = False
                lacks.append((error.count, f"{quoted(sheet.title)}, {error}"))
        if has_columns:
            fitting.append(sheet.title)
            chosen = chosen or sheet
    if first is None:
        raise WorkbookError("is empty: no visible sheet has a value")
    if len(filled) == 1:
        return first
    if chosen is None:
        _, nearest = min(lacks, key=lambda each: each[0])
        raise WorkbookError(f"has no sheet with every column that is needed. In sheet {nearest}")
    if len(fitting) > 1:
        raise WorkbookError(f"has {len(fitting)} sheets that could be meant. {_choice(fitting)}")
    chosen.warnings.append(
        f"{chosen.name} is read, since no other sheet has the needed columns. "
        f"To say so, give {_option(chosen.title)}."
    )
    return chosen


def _option(title: str) -> str:
    return f"--sheet {shlex.quote(printable(title, 100))}"


def _choice(titles: list[str]) -> str:
    more = f", or one of {len(titles) - _MOST_NAMES:,} more" * (len(titles) > _MOST_NAMES)
    return f"Give {' or '.join(map(_option, titles[:_MOST_NAMES]))}{more}"
