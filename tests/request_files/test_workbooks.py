"""A sheet is read as its CSV would be, or with a word about the difference."""

import struct
import zipfile
from datetime import date, datetime, time

import pytest

from actlatch import RequestError, read_requests
from actlatch.request_files.layout import Layout
from actlatch.request_files.reading import read_spool
from actlatch.request_files.workbook import archive
from support.workbooks import Formatted, ods_cell, ods_row, write_ods, write_xlsx

HEADER = ["id", "target", "Value"]
ROWS = [HEADER, ["a", "t", "one"], ["b", "t", "two"]]
AFTERNOON = datetime.combine(date(2025, 3, 1), time(14, 30))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def read(path, sheet=None, id=None, fields=None):
    return read_spool(path, Layout("o", id, None, fields), None, sheet)


def values(spool):
    return [request.payload["value"] for request in spool]


def test_a_table_below_a_title_and_beside_a_margin_is_read_as_its_csv(path, tmp_path):
    rows = [[], [], ["id", "target", "First\nName"], [7, "t", "a\r\nb"], [], [8, "t"]]
    write_xlsx(path, rows, top=2, left=1, then=lambda sheet: sheet.merge_range("B2:D2", "March"))
    (tmp_path / "same.csv").write_text('id,target,First Name\n7,t,"a\nb"\n8,t,\n')
    assert list(read_requests(path, operation="o")) == list(read(tmp_path / "same.csv"))
    assert [line for line, _ in read(path).with_lines()] == [6, 8]


# The cell, its text, what the warning says, and whether it may go into an id.
CELLS = [
    (7, "7", None, True),
    (491511234567, "491511234567", None, True),
    (0.1 + 0.2, "0.3", None, True),
    (1e-7, "0.0000001", None, True),
    (1 / 3, "0.333333333333333", None, False),
    (True, "TRUE", None, True),
    (1234567890123450000, "1234567890123450000", "15 digits", False),
    (Formatted(7, "000"), "007", None, True),
    (Formatted(7, '"INV-"0000'), "INV-0007", None, False),
    (Formatted(7, '"2025-"000'), "2025-007", None, False),
    (Formatted(49151, "+0"), "+49151", None, True),
    (Formatted(5550100123, "[<=9999999]###-####;(###) ###-####"), "(555) 010-0123", None, False),
    (Formatted(12.5, "0.00"), "12.50", None, True),
    (Formatted(0.15, "0%"), "15%", None, True),
    (Formatted(0.075, 10), "7.50%", None, True),
    (Formatted(1250.5, "#,##0.00 [$€-407]"), "1250.50", None, False),
    (Formatted(-1250.5, 8), "-1250.50", None, False),
    (Formatted(1200, 3), "1200", None, False),
    (Formatted(14.875, "0.00"), "14.875", "rounding", False),
    (Formatted(0.155, "0%"), "15.5%", "rounding", False),
    (Formatted(1200000, '0.0,,"M"'), "1200000", "another number", False),
    (Formatted(12345, 11), "12345", "another number", False),
    (Formatted(12, '0 "kg"'), "12", "unit", False),
    (Formatted(date(2025, 3, 1), 14), "2025-03-01", None, True),
    (Formatted(date(2025, 3, 1), "dd.mm.yyyy"), "2025-03-01", None, True),
    (Formatted(date(2025, 3, 1), "d mmmm yyyy"), "2025-03-01", None, False),
    (Formatted(date(2025, 3, 1), "mmmm yyyy"), "2025-03-01", "only a part", False),
    (Formatted(AFTERNOON, 14), "2025-03-01 14:30", "only a part", False),
    (Formatted(AFTERNOON, 22), "2025-03-01 14:30", None, True),
    (Formatted(time(9, 5), "h:mm:ss"), "09:05:00", None, True),
    (Formatted(time(21, 5), 18), "21:05", None, True),
    (Formatted(1.25, "[h]:mm"), "30:00", None, True),
]


@pytest.mark.parametrize(("cell", "text", "warning", "may_name"), CELLS, ids=str)
def test_a_cell_becomes_its_value_and_a_format_that_hides_it_is_named(
    path, cell, text, warning, may_name
):
    spool = read(write_xlsx(path, [HEADER, ["a", "t", cell]]))
    assert values(spool) == [text]
    assert [warning in each and 'C2 ("Value")' in each for each in spool.warnings] == [True] * bool(
        warning
    )
    assert read(path, fields={"x": "y"}).warnings == []
    if may_name:
        assert read(path, id="{Value}")[0].id == text
    else:
        with pytest.raises(RequestError, match=r"line 2: cell C2 .* goes into an id"):
            read(path, id="{Value}")


def test_a_column_gets_one_warning_and_python_gets_it_in_the_log(path, caplog):
    rows = [[f"r{n}", "t", Formatted(1.125, "0.00")] for n in range(3)]
    read_requests(write_xlsx(path, [HEADER, *rows]), operation="o")
    (record,) = caplog.records
    assert "2 more" in record.getMessage()


def test_a_column_of_two_currencies_is_named(path):
    rows = [["a", "t", Formatted(5, "$0")], ["b", "t", Formatted(5, "0 €")]]
    (warning,) = read(write_xlsx(path, [HEADER, *rows])).warnings
    assert "C3" in warning
    assert "another currency" in warning


@pytest.mark.parametrize(
    ("change", "cause", "is_in_the_cell"),
    [
        (lambda s: s.write_formula("C3", "=1/0", None, "#DIV/0!"), "line 3: .* error", True),
        (lambda s: s.write_formula("C3", "=1+1"), "line 3: .* never calculated", True),
        (lambda s: s.write_formula("C9", "=1+1", None, ""), "line 9: .* never calculated", True),
        (lambda s: s.merge_range("C2:C3", "both"), "line 3: .* merged", True),
        (lambda s: s.set_row(2, options={"hidden": True}), "line 3: the row is hidden", False),
        (lambda s: s.write_formula("C4", "=SUM(C2:C3)", None, 3), "line 4: .* totals", False),
    ],
)
def test_what_would_pass_for_an_ordinary_cell_is_refused(path, change, cause, is_in_the_cell):
    write_xlsx(path, ROWS, then=change)
    with pytest.raises(RequestError, match=rf'book\.xlsx, sheet "Sheet1", {cause}'):
        read(path)
    if is_in_the_cell:
        assert len(read(path, fields={"x": "y"})) == 2


@pytest.mark.parametrize(
    ("cell", "cause"),
    [(Formatted(0, 14), "from 1900 on"), (Formatted("7", '"A-"@'), "format adds")],
)
def test_a_cell_that_is_only_its_format_is_refused(path, cell, cause):
    with pytest.raises(RequestError, match=cause):
        read(write_xlsx(path, [HEADER, ["a", "t", cell]]))


def test_a_formula_is_read_as_its_result(path):
    write_xlsx(path, ROWS, then=lambda sheet: sheet.write_formula("C3", "=SUM(D2:D3)", None, 3))
    assert values(read(path)) == ["one", "3"]


def test_a_hidden_column_that_would_be_sent_is_named(path):
    write_xlsx(path, ROWS, then=lambda sheet: sheet.set_column("C:C", options={"hidden": True}))
    assert ["hidden column" in each for each in read(path).warnings] == [True]
    assert read(path, fields={"value": "{Value}"}).warnings == []


def test_the_sheet_is_the_only_visible_one_with_the_columns_or_must_be_named(path):
    other = [HEADER, ["z", "t", "old"]]
    write_xlsx(path, Notes=[["Read me"]], March=ROWS, Empty=[], Old=other, then=lambda s: s.hide())
    assert values(read(path)) == ["one", "two"]
    assert "--sheet March" in read(path).warnings[0]
    assert values(read(path, sheet="old")) == ["old"]

    write_xlsx(path, **{"March": ROWS, "April 1": other})
    with pytest.raises(RequestError, match=r"Give --sheet March or --sheet 'April 1'\.$"):
        read(path)
    with pytest.raises(RequestError, match=r'no sheet "May"\. Give --sheet March'):
        read(path, sheet="May")
    assert [each.id for each in read_requests(path, operation="o", sheet="April 1")] == ["z"]


def test_where_no_sheet_fits_the_nearest_says_what_it_lacks(path):
    write_xlsx(path, Notes=[["Read me"]], March=ROWS)
    with pytest.raises(
        RequestError, match=r'"March", line 1: .*"Valeu"\. Perhaps you mean "Value"'
    ):
        read(path, id="{Valeu}")
    with pytest.raises(RequestError, match="line 1: the header has no column"):
        read(path, sheet="Notes")


def test_a_sheet_cannot_be_named_in_a_csv_file(tmp_path):
    (tmp_path / "a.csv").write_text("id,target\n")
    with pytest.raises(RequestError, match="Leave --sheet out"):
        read(tmp_path / "a.csv", sheet="One")


@pytest.mark.slow
def test_a_stray_far_cell_is_refused_before_memory_is_reserved_for_it(path):
    write_xlsx(path, ROWS, then=lambda sheet: sheet.write("XFD1048576", "x"))
    with pytest.raises(RequestError, match="too large: a sheet reaches to cell XFD1048576"):
        read(path)


def test_a_workbook_past_the_limit_is_refused_before_it_is_unpacked(path, monkeypatch):
    write_xlsx(path, ROWS)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as parts:
        parts.writestr("xl/media/big", bytes(2 << 20))
    assert len(read(path)) == 2
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1 << 20)
    with monkeypatch.context() as patch:
        patch.delattr(zipfile.ZipFile, "open")
        with pytest.raises(RequestError, match="too large: a workbook may unpack to 1 MiB"):
            read(path)

    data = path.read_bytes()
    path.write_bytes(data.replace(struct.pack("<I", 2 << 20), struct.pack("<I", 10)))
    with pytest.raises(RequestError, match="damaged"):
        read(path)


def test_a_file_that_is_no_readable_workbook_is_named_for_what_it_is(path):
    path.write_bytes(write_xlsx(path, ROWS).read_bytes()[:-200])
    with pytest.raises(RequestError, match="damaged or cut short"):
        read(path)
    path.write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600))
    with pytest.raises(RequestError, match=r"with a password, or in the old \.xls"):
        read(path)
    with pytest.raises(RequestError, match="has a password"):
        read(write_ods(path, manifest="<manifest:encryption-data/>"))
    with pytest.raises(RequestError, match="is empty"):
        read(write_xlsx(path, []))


def number(value, shown, kind="float"):
    return ods_cell(shown, f'office:value-type="{kind}" office:value="{value}"')


def test_an_ods_file_in_german_gives_the_same_text(tmp_path):
    cells = {
        "007": number(7, "007"),
        "1250.50": number(1250.5, "1.250,50 €", "currency"),
        "1250": number(1250, "1.250"),
        "1.250": number(1.25, "1,250"),
        "7.5%": number(0.075, "7,5 %", "percentage"),
        "2025-03-01": ods_cell(
            "01.03.25", 'office:value-type="date" office:date-value="2025-03-01"'
        ),
        "30:00": ods_cell("30:00", 'office:value-type="time" office:time-value="PT30H00M00S"'),
        "PT30H00M00S": "PT30H00M00S",
    }
    rows = (ods_row(f"r{n}", "t", cell) for n, cell in enumerate(cells.values()))
    blank = ods_row("<table:table-cell/>", attributes='table:number-rows-repeated="1000000"')
    spool = read(write_ods(tmp_path / "a.ods", ods_row("März"), ods_row(*HEADER), *rows, blank))
    assert (values(spool), spool.warnings) == ([*cells], [])


FAILED = 'table:formula="of:=1/0" office:value-type="string" office:string-value=""'
WIDE = 'office:value-type="string" table:number-columns-repeated="1000"'


@pytest.mark.parametrize(
    ("cell", "attributes", "cause"),
    [
        (ods_cell("#DIV/0!", FAILED), "", "line 2: .* error"),
        ('<table:table-cell table:formula="of:=1+1"/>', "", "never calculated"),
        ("x", 'table:visibility="filter"', "hidden"),
        (ods_cell("x", WIDE), 'table:number-rows-repeated="1000000"', "too large"),
    ],
)
def test_an_ods_file_has_the_same_refusals(tmp_path, cell, attributes, cause):
    rows = ods_row(*HEADER), ods_row("a", "t", cell, attributes=attributes)
    with pytest.raises(RequestError, match=cause):
        read(write_ods(tmp_path / "a.ods", *rows))
