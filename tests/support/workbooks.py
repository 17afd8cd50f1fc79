"""Workbooks made for a test."""

import zipfile
from typing import Any, NamedTuple

import xlsxwriter


class Formatted(NamedTuple):
    value: Any
    code: str | int


def write_xlsx(path, rows=None, *, top=0, left=0, then=None, **sheets):
    """One sheet of `rows`, or one for each keyword. `then` gets the last sheet, to add to it."""
    with xlsxwriter.Workbook(path, {"strings_to_urls": False}) as book:
        for title, table in (sheets or {"Sheet1": rows}).items():
            sheet = book.add_worksheet(title)
            for row, cells in enumerate(table, top):
                for column, cell in enumerate(cells, left):
                    if isinstance(cell, Formatted):
                        style = book.add_format({"num_format": cell.code})
                        sheet.write(row, column, cell.value, style)
                    else:
                        sheet.write(row, column, cell)
        if then:
            then(sheet)
    return path


def ods_cell(shown, attributes='office:value-type="string"'):
    return f"<table:table-cell {attributes}><text:p>{shown}</text:p></table:table-cell>"


def ods_row(*cells, attributes=""):
    cells = (cell if cell.startswith("<") else ods_cell(cell) for cell in cells)
    return f"<table:table-row {attributes}>{''.join(cells)}</table:table-row>"


def write_ods(path, *rows, manifest=""):
    def spaces(*names):
        return " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in names)

    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr(
            "META-INF/manifest.xml",
            f"<manifest:manifest {spaces('manifest')}>{manifest}</manifest:manifest>",
        )
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces('office', 'table', 'text', 'calcext')}><office:body>"
            f'<office:spreadsheet><table:table table:name="One">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path
