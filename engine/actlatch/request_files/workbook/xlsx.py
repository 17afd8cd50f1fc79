"""Surveying the sheets of an `.xlsx` file."""

import posixpath
from array import array
from functools import lru_cache
from zipfile import ZipFile

from actlatch.request_files.workbook.archive import Attributes, parse
from actlatch.request_files.workbook.format_codes import BUILT_IN, adds_to_text, shows_a_day
from actlatch.request_files.workbook.survey import Fault, Survey, is_total

WORKBOOK = "xl/workbook.xml"
_TRUE = ("1", "true")


@lru_cache(maxsize=256)
def _local(name: str) -> str:
    return name.rpartition(":")[2]


@lru_cache(maxsize=1024)
def _column(letters: str) -> int:
    if not (letters.isascii() and letters.isalpha() and len(letters) <= 3):
        raise ValueError
    return sum((ord(c) - 64) * 26**power for power, c in enumerate(letters.upper()[::-1])) - 1


def _place(reference: str) -> tuple[int, int]:
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]) - 1, _column(letters)


class Xlsx:
    """The parts that all sheets share."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        self._sheets: dict[str, str] = {}
        self._targets: dict[str, str] = {}
        self._codes = dict(BUILT_IN)
        self._format_ids: list[int] = []
        self._in_cell_formats = False
        self.text_sizes = array("L")
        # A program that writes formulas without calculating them sets this, and stores 0.
        self.awaits_calculation = False
        for part in (WORKBOOK, "xl/_rels/workbook.xml.rels", "xl/styles.xml"):
            if part in self._parts:
                parse(archive, self._parts[part], self._start, self._end)
        if strings := self._parts.get("xl/sharedstrings.xml"):
            parse(archive, strings, self._start, None, self._measure)
        self.formats = {str(n): self._codes.get(id, "") for n, id in enumerate(self._format_ids)}

    def survey(self, sheet: str) -> Survey:
        path = posixpath.normpath(posixpath.join("/xl", self._targets[self._sheets[sheet]]))
        reader = _SheetReader(self)
        parse(self._archive, self._parts[path[1:].lower()], reader.start, reader.end, reader.text)
        return reader.survey

    def _start(self, name: str, attributes: Attributes) -> None:
        match _local(name):
            case "si":
                self.text_sizes.append(0)
            case "sheet":
                named = {_local(key): value for key, value in attributes.items()}
                self._sheets[named["name"]] = named["id"]
            case "Relationship":
                self._targets[attributes["Id"]] = attributes["Target"]
            case "calcPr":
                self.awaits_calculation = attributes.get("fullCalcOnLoad") in _TRUE
            case "numFmt" if not self._format_ids:
                # Later ones belong to conditional formats.
                self._codes[int(attributes["numFmtId"])] = attributes.get("formatCode", "")
            case "cellXfs":
                self._in_cell_formats = True
            case "xf" if self._in_cell_formats:
                self._format_ids.append(int(attributes.get("numFmtId", 0)))

    def _end(self, name: str) -> None:
        self._in_cell_formats &= _local(name) != "cellXfs"

    def _measure(self, text: str) -> None:
        if self.text_sizes:
            self.text_sizes[-1] += len(text)


class _SheetReader:
    def __init__(self, book: Xlsx) -> None:
        self.survey, self._book = Survey(), book
        self._row = self._column = -1
        self._cell: Attributes = {}
        self._inside = ""
        # The text of each element that the cell has: its value `v`, its formula `f`, or `is`.
        self._texts: dict[str, str] = {}

    def start(self, name: str, attributes: Attributes) -> None:
        name = _local(name)
        if name == "c":
            self._cell, self._texts = attributes, {}
            reference = attributes.get("r")
            self._row, self._column = (
                _place(reference) if reference else (self._row, self._column + 1)
            )
        elif name in ("v", "f", "is"):
            self._inside, self._texts[name] = name, ""
        elif name == "row":
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
            if attributes.get("hidden") in _TRUE:
                self.survey.hidden_rows.append(range(self._row, self._row + 1))
        elif name == "col" and attributes.get("hidden") in _TRUE:
            columns = range(int(attributes["min"]) - 1, int(attributes["max"]))
            self.survey.hidden_columns.append(columns)
        elif name == "mergeCell":
            corners = attributes["ref"].split(":")
            (top, left), (bottom, right) = _place(corners[0]), _place(corners[-1])
            self.survey.merged.append((range(top, bottom + 1), range(left, right + 1)))

    def text(self, text: str) -> None:
        if self._inside in ("v", "f"):
            self._texts[self._inside] += text

    def end(self, name: str) -> None:
        self._inside = ""
        if self._texts and _local(name) == "c":
            self._end_cell()

    def _end_cell(self) -> None:
        survey, place = self.survey, (self._row, self._column)
        kind, value = self._cell.get("t", "n"), self._texts.get("v")
        survey.add_value(*place)
        if kind == "s" and value:
            survey.add_text(self._book.text_sizes[int(value)])
        code = self._book.formats.get(self._cell.get("s", "0"), "")
        if kind in ("n", "d"):
            survey.add_look(*place, code)
            # calamine would make a time of it.
            if kind == "n" and value and shows_a_day(code) and float(value) < 1:
                survey.faults.append((*place, Fault.NO_DATE))
        elif kind != "b" and adds_to_text(code):
            survey.faults.append((*place, Fault.ADDED_TEXT))
        formula = self._texts.get("f")
        if formula and is_total(formula, self._column):
            survey.faults.append((*place, Fault.TOTAL))
        elif kind == "e":
            survey.faults.append((*place, Fault.ERROR))
        elif formula is not None and "is" not in self._texts:
            is_missing = value is None or (not value and kind != "str")
            if is_missing or (value == "0" and kind == "n" and self._book.awaits_calculation):
                survey.faults.append((*place, Fault.NO_RESULT))
