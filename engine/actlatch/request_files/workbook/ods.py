"""Surveying the sheets of an `.ods` file. calamine loads them all at once, so all are surveyed."""

from zipfile import ZipFile

from actlatch.request_files.lost_values import is_placeholder
from actlatch.request_files.workbook.archive import Attributes, WorkbookError, parse
from actlatch.request_files.workbook.survey import MAX_CELLS, Fault, Survey, is_total

MANIFEST = "META-INF/manifest.xml"
_CELLS = ("table:table-cell", "table:covered-table-cell")


class Ods:
    def __init__(self, archive: ZipFile) -> None:
        self._sheets: dict[str, Survey] = {}
        self._survey, self._whole = Survey(), Survey()
        self._rows = self._columns = self._declared_columns = range(0)
        self._cell: Attributes | None = None
        self._shown = ""
        self._size = 0
        self._in_paragraph = self._has_paragraph = self._in_comment = False
        parse(archive, MANIFEST, _refuse_encryption)
        parse(archive, "content.xml", self._start, self._end, self._text)
        if sum(sheet.rows * sheet.columns for sheet in self._sheets.values()) > MAX_CELLS:
            raise WorkbookError(
                f"is too large: its sheets may span {MAX_CELLS:,} cells. Save the sheet as CSV"
            )

    def survey(self, sheet: str) -> Survey:
        return self._sheets[sheet]

    def _start(self, name: str, attributes: Attributes) -> None:
        is_hidden = attributes.get("table:visibility", "visible") != "visible"
        if name in _CELLS:
            self._columns = _following(self._columns, attributes, "columns")
            self._cell, self._shown, self._size = attributes, "", 0
            self._has_paragraph = False
        elif name == "text:p":
            self._in_paragraph = not self._in_comment
            self._has_paragraph |= self._in_paragraph
        elif name == "text:s":
            self._size += int(attributes.get("text:c", 1))
            self._text(" ")
        elif name == "office:annotation":
            self._in_comment = True
        elif name == "table:table-row":
            self._rows, self._columns = _following(self._rows, attributes, "rows"), range(0)
            self._survey.hidden_rows += [self._rows] * is_hidden
        elif name == "table:table-column":
            self._declared_columns = _following(self._declared_columns, attributes, "columns")
            self._survey.hidden_columns += [self._declared_columns] * is_hidden
        elif name == "table:table":
            self._survey = self._sheets[attributes.get("table:name", "")] = Survey()
            self._rows = self._declared_columns = range(0)

    def _text(self, text: str) -> None:
        if self._in_paragraph:
            self._size += len(text)
            self._shown = self._shown if len(self._shown) > 200 else self._shown + text

    def _end(self, name: str) -> None:
        if name == "text:p":
            self._in_paragraph = False
        elif name == "office:annotation":
            self._in_comment = False
        elif name in _CELLS and self._cell is not None:
            self._end_cell(self._cell)

    def _end_cell(self, cell: Attributes) -> None:
        survey, rows, columns = self._survey, self._rows, self._columns
        high, wide = (
            int(cell.get(f"table:number-{way}-spanned", 1)) for way in ("rows", "columns")
        )
        if high * wide > 1:
            top, left = rows.start, columns.start
            survey.merged.append((range(top, top + high), range(left, left + wide)))
        kind, formula = cell.get("office:value-type"), cell.get("table:formula")
        if not (formula or any(key.startswith("office:") for key in cell)):
            return
        survey.add_value(rows[-1], columns[-1])
        size = self._size + len(cell.get("office:string-value", ""))
        self._whole.add_text(size * len(rows) * len(columns))
        fault = None
        if formula and is_total(formula, columns.start):
            fault = Fault.TOTAL
        elif cell.get("calcext:value-type") == "error" or (formula and is_placeholder(self._shown)):
            fault = Fault.ERROR
        elif formula and kind is None and not self._has_paragraph:
            fault = Fault.NO_RESULT
        elif (text := cell.get("office:string-value")) and text in self._shown.strip() != text:
            fault = Fault.ADDED_TEXT
        elif cell.get("office:date-value") == "1899-12-30":
            fault = Fault.NO_DATE
        for column in columns:
            if fault:
                survey.faults.append((rows.start, column, fault))
            survey.add_look(rows.start, column, "" if kind == "string" else self._shown)


def _following(before: range, attributes: Attributes, way: str) -> range:
    count = int(attributes.get(f"table:number-{way}-repeated", 1))
    return range(before.stop, before.stop + count)


def _refuse_encryption(name: str, _attributes: Attributes) -> None:
    if name == "manifest:encryption-data":
        raise WorkbookError("has a password. Save a copy without one, and give that file")
