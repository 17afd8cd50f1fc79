import csv
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from actlatch.model.errors import RequestError
from actlatch.model.request import Request
from actlatch.request_files import read_requests, source
from support.sizes import size

pytestmark = pytest.mark.usefixtures("no_collector")

HEADER = "id,operation,target,text\n"
CLEAN = HEADER + '007,notify,ana,"Hi, Zoë"\n008,notify,bo,"a;b\nc"\n'
ROWS = [
    {"id": "007", "operation": "notify", "target": "ana", "payload": {"text": "Hi, Zoë"}},
    {"id": "008", "operation": "notify", "target": "bo", "payload": {"text": "a;b\nc"}},
]
EXPECTED = [Request(**row) for row in ROWS]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
FLAT = [{k: v for k, v in row.items() if k != "payload"} | row["payload"] for row in ROWS]


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, name="rows", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(read_requests(path, **options))

    return write_and_read


def delimited(delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(csv.reader(io.StringIO(CLEAN)))
    return out.getvalue()


def row(payload, id="1"):
    return f'{{"id": "{id}", "operation": "o", "target": "t", "payload": {payload}}}\n'


SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": delimited(";"),
    "tabs": delimited("\t"),
    "sep line": "sep=^\n" + delimited("^"),
    "header case": CLEAN.replace(HEADER, " ID ,Operation, TARGET,Text \n"),
    "wrapped header": CLEAN.replace("text", '"Text\n"'),
    "empty rows": "\n,,,\n" + CLEAN.replace("008", ",,,\n \n008") + "\n\n",
    "titles": 'Reminders; "March\nExported:,today,,\n\n' + CLEAN,
    "empty columns": CLEAN.replace("text\n", "text,,\n").replace('"\n', '",,\n'),
    "spaced": 'id, operation, target, text\n007, notify, ana, "Hi, Zoë"\n008 ,notify,bo,"a;b\nc"',
    "joined": CLEAN.replace("008", "\ufeff" + HEADER + "008"),
    "json lines": LINES,
    "json lines saved": "\ufeff\n" + LINES.replace("\n", "\r\n\r\n"),
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "flat array": json.dumps(FLAT),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_requests(read, form):
    assert read(SAVED[form]) == EXPECTED


@pytest.mark.parametrize("text", [HEADER, "[ ]"])
def test_a_file_without_rows_has_no_requests(read, text):
    assert read(text) == []


def test_a_files_extension_decides_its_format_before_its_first_character_does(read):
    assert read("[Draft] reminders\n" + CLEAN, "rows.CSV") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-32"])
def test_a_file_that_is_not_utf8_is_read_only_if_its_encoding_is_named(read, encoding):
    with pytest.raises(RequestError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == EXPECTED


@pytest.mark.parametrize("named", [None, "cp1252", "utf-8", "utf-16-be"])
@pytest.mark.parametrize("actual", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_states_the_encoding_whatever_is_named(read, actual, named):
    # Tabs and CRLF, as in Excel's "Unicode Text".
    saved = f"\ufeff{delimited(chr(9))}".encode(actual)
    assert read(saved, "rows.txt", encoding=named) == EXPECTED


def test_a_byte_order_mark_counts_on_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LINES.encode("utf-16"))))
    assert list(read_requests("-", encoding="cp1252")) == EXPECTED


def test_a_character_or_a_line_end_may_lie_across_two_reads(read):
    for padding in range(8150, 8166):
        text = "x" * padding + "é😀"
        requests = read(f"{HEADER}1,o,t,{text}\r\n2,o,t,y\r")
        assert [request.payload["text"] for request in requests] == [text, "y"]


def test_bytes_that_belie_their_mark_are_refused_under_the_marks_name(read):
    with pytest.raises(RequestError, match="line 2: this is not utf-8 text"):
        read(b"\xef\xbb\xbf" + CLEAN.encode("cp1252"), encoding="cp1252")


LOST = {
    **dict.fromkeys(["1.23456789012346E+018", "1,23457E+18", "1.2345678901234568e+18"], "rounded"),
    **dict.fromkeys(["#N/A", "#REF!", "#DIV/0!", "#NAME?", "#NV", "####", "Err:502"], "error"),
    **dict.fromkeys(["nan", "NaN"], "missing number"),
}


@pytest.mark.parametrize("cell", LOST)
@pytest.mark.parametrize("part", ["id", "target"])
def test_a_cell_whose_value_is_gone_is_no_part_of_an_id_or_target(read, cell, part):
    options = {"operation": "o", "id": "{n}", "target": "t"}
    assert read(f"n;No\n1;{cell}\n", **options)[0].payload["no"] == cell
    with pytest.raises(RequestError, match=f'line 2: "No" holds .*{LOST[cell]}'):
        read(f"n;No\n1;{cell}\n", **options | {part: "inv:{No}"})


@pytest.mark.parametrize("name", ["12e345", "1E10", "#general", "#SALE!", "#12", "Nan", "nano"])
def test_a_real_name_that_resembles_a_lost_value_is_read(read, name):
    assert read(f"{HEADER}{name},o,{name},x") == [Request(name, "o", name, {"text": "x"})]


GOOD = "1,o,t,SECRET\n"
BAD = {
    "empty file": ("", 1, "file is empty"),
    "blank file": ("\ufeff\n \n", 1, "file is empty"),
    "open quote in header": ('id,operation,target,"text\n' + GOOD, 1, "never closed"),
    "last comma": ("[" + row("{}") + ",]", 2, "no comma after"),
    "long row": (HEADER + "1,o,t,SECRET,x", 2, "this row has 5"),
    "pushed-out cell": (HEADER + "1,o,t,SECRET,", 2, "this row has 5"),
    "short row": (CLEAN + "1,o,SECRET", 5, "this row has 3"),
    "open quote": (HEADER + '2,o,t,"SECRET\n' + GOOD, 2, "never closed"),
    "open quote, then a pair": (HEADER + '2,o,t,"SECRET\n3,o,t,"x"\n', 2, "never closed"),
    "two columns": ("\nid,operation,target,Text,text\n", 2, "4 and 5 are both"),
    "unnamed column": ("id,operation,target,\n" + GOOD, 2, "column 4 has a value"),
    "no header": (GOOD, 1, "--id and --target and --operation"),
    "no operation": ("Title\nid,target\n", 2, 'no column "operation"'),
    "header sorted down": (GOOD + HEADER, 1, "header is on line 2"),
    "empty id": (HEADER + " ,o,t,SECRET", 2, '"id" is empty'),
    "rounded target": (HEADER + "1,o,4.47912E+11,SECRET", 2, "scientific"),
    "control": (HEADER + "1,o,a\x1bb,SECRET", 2, "control character"),
    "conflict": (HEADER + GOOD + "\n1,o,t,SECRET2", 4, "same id as the one on line 2"),
    "other target": (HEADER + GOOD + "1,o,u,SECRET", 3, "same id"),
    "late bad byte": ((HEADER + GOOD * 2000).encode() + b"2,o,t,\xe9\n", 2002, "--encoding"),
    "two keys": (LINES + row('{"a": "SECRET", "a": 1}'), 3, "twice"),
    "two targets": ('{"id": 1, "target": "a", "Target": "b"}', 1, "could be"),
    "nan": (row('{"a": NaN}'), 1, "NaN"),
    "inexact": (row('{"a": 12345678901234567.89}'), 1, "would change"),
    "overflow": (row('{"a": 1e999}'), 1, "would change"),
    "underflow": (row('{"a": 1e-99999999999999999999999}'), 1, "would change"),
    "digits": (row(f'{{"a": {"9" * 5000}}}'), 1, "longer than 600"),
    "surrogate": (row('{"a": "SECRET\\ud800"}'), 1, "surrogate"),
    "deep": (row('{"a":' * 70 + "1" + "}" * 70), 1, "more than 64 levels"),
    "very deep": (row("[" * 200_000), 1, "more than 64 levels"),
    "text payload": (row('"SECRET"'), 1, "must be a JSON object"),
    "stray key": (row('{}, "text": "SECRET"'), 1, "would not be sent"),
    "target in payload": ('{"id": 1, "payload": {"target": "SECRET"}}', 1, 'no key "target"'),
    "float id": ('{"id": 1.5}', 1, "whole number"),
    "cut line": ('{"a": "SECRET"\n' + LINES, 1, "not valid JSON"),
    "cut array": ("[" + row("{}"), 2, "closing"),
    "no object": ("[\n" + row("{}") + ',"SECRET"]', 3, "JSON object"),
    "two arrays": ("[]\n[]", 2, "after the end"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_row_stops_the_file_with_its_line_and_no_value(read, fault):
    text, line, cause = BAD[fault]
    with pytest.raises(RequestError, match=f"rows, line {line}: .*{cause}") as caught:
        read(text)
    assert "secret" not in str(caught.value).lower()
    assert caught.value.__context__ is None


def test_a_row_that_exactly_repeats_another_is_kept(read):
    assert len(read(row('{"a": 1, "b": 2}') + row('{"b": 2, "a": 1.0}'))) == 2


def test_json_values_keep_their_type_and_order(read):
    payload = '{"z": 12345678901234567890123, "a": [19.90, 1.0, 0.10000000000000001, null, true]}'
    assert json.dumps(read(row(payload))[0].payload) == (
        '{"z": 12345678901234567890123, "a": [19.9, 1.0, 0.1, null, true]}'
    )


def test_a_json_row_may_be_cut_at_any_character_between_reads(read):
    payload = r'{"a": [2.2250738585072014e-308, false, "\ud83d\ude00\"", -1.7976931348623157e308]}'
    last = row(payload).strip()
    for cut in range(len(last)):
        [request] = read("[" + " " * (source.PIECE_CHARS - 1 - cut) + last + "]")
        assert request.payload == json.loads(payload)


SHEET = "Invoice No,E-mail,First Name\n007,a@example.com,{E-mail}\n"
MAPPED = {"operation": "remind", "id": "remind:{invoice no}", "target": "{E-Mail}"}


def test_templates_map_any_sheet_and_the_payload_takes_folded_names(read):
    payload = {"invoice_no": "007", "e-mail": "a@example.com", "first_name": "{E-mail}"}
    assert read(SHEET, **MAPPED) == [Request("remind:007", "remind", "a@example.com", payload)]


def test_fields_are_the_whole_payload_and_cells_are_not_templates(read):
    [request] = read(SHEET, **MAPPED, fields={"bodyText": "{{Hi}} {First Name}", "v": "2"})
    assert request.payload == {"bodyText": "{Hi} {E-mail}", "v": "2"}


def test_templates_reach_into_json_and_a_lone_column_keeps_its_type(read):
    text = '{"Invoice No": 7, "operation": "x", "payload": {"to": {"mail": "a"}, "sum": 1.5}}'
    options = MAPPED | {"target": "{to.mail}", "fields": {"n": "{sum}", "text": "Pay {sum}"}}
    assert read(text, **options) == [
        Request("remind:7", "remind", "a", {"n": 1.5, "text": "Pay 1.5"})
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, 'line 3: "invoice no" is empty'),
        ({"id": "Invoice No"}, "every row would have the same id"),
        ({"id": "{Invoice No"}, "brace"),
        ({"target": "{}"}, "brace"),
        ({"target": "{E-mail.__class__}"}, "no column"),
        ({"operation": ""}, "operation is empty"),
        ({"encoding": "base64"}, "no text encoding"),
    ],
)
def test_bad_options_and_empty_id_cells_are_refused(read, options, cause):
    with pytest.raises(RequestError, match=cause):
        read(SHEET + ",b@example.com,Bo\n", **MAPPED | options)


def test_a_missing_file_is_a_request_error(tmp_path):
    with pytest.raises(RequestError, match="absent cannot be read"):
        read_requests(tmp_path / "absent")


def test_a_large_cell_is_read_and_the_limit_of_csv_is_put_back(read):
    assert len(read(HEADER + "1,o,t," + "x" * 500_000)[0].payload["text"]) == 500_000
    assert csv.field_size_limit() == 131_072


@pytest.mark.parametrize(
    ("start", "filler"),
    [("", "x"), (HEADER + '1,o,t,"', "x" * 999 + "\n"), ('[{"a": "', "x")],
    ids=["line", "quote", "json"],
)
def test_an_overlong_row_is_refused_before_its_end(monkeypatch, start, filler):
    data = io.BytesIO((start + filler * (2 * source.MAX_ROW_CHARS // len(filler))).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(data))
    with pytest.raises(RequestError, match=r"standard input, line .*longer than 8,388,608"):
        read_requests("-")
    assert data.tell() < 1.1 * source.MAX_ROW_CHARS


def test_read_requests_gives_a_sequence_that_later_edits_of_the_file_do_not_change(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(CLEAN, encoding="utf-8")
    requests = read_requests(path)
    path.write_text(HEADER + GOOD)
    assert (len(requests), requests[-1], requests[:1]) == (2, EXPECTED[1], EXPECTED[:1])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(list, [requests] * 8)) == [EXPECTED] * 8


def test_a_pipe_is_read_once_and_can_be_iterated_twice(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(LINES,), daemon=True).start()
    requests = read_requests(pipe)
    assert list(requests) == list(requests) == EXPECTED


# ru_maxrss would carry the parent's peak over the exec.
MEASURE = """
import pathlib, sys
from actlatch.request_files import read_requests
count = sum(1 for _ in read_requests(sys.argv[1]))
print(count, pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("form", ["csv", "json"])
# The share still has a file that is larger than the bound.
@pytest.mark.parametrize(
    ("rows", "chars"),
    size([(100_000, 40), (60_000, 4000)], [(100_000, 40), (100_000, 4000), (1_000_000, 40)]),
)
def test_reading_a_large_file_takes_under_200_mb(tmp_path, form, rows, chars, figures):
    path, text = tmp_path / f"rows.{form}", "x" * chars
    with path.open("w") as file:
        if form == "csv":
            file.write(HEADER)
            file.writelines(f"{n},o,t,{text}\n" for n in range(rows))
        else:
            payload = json.dumps({"text": text})
            file.writelines(("," if n else "[") + row(payload, n).strip() for n in range(rows))
            file.write("]")
    output = subprocess.check_output([sys.executable, "-c", MEASURE, path])
    path.unlink()
    count, peak_kib = map(int, output.split())
    figures(f"{form}, {rows} rows of {chars}: {peak_kib * 1024 / 1e6:.0f} MB")
    assert count == rows
    assert peak_kib * 1024 < 200e6


@pytest.mark.parametrize(
    "text",
    ["id,Room,Message\n1,r,hi\n", '{"id": 1, "Room": "r", "payload": {"Message": "hi"}}'],
)
def test_a_column_without_its_braces_is_ambiguous_and_either_meaning_can_be_written(read, text):
    def parts(target, body):
        [request] = read(text, operation="o", target=target, fields={"body": body})
        return request.target, request.payload["body"]

    with pytest.raises(RequestError, match=r"--field body is ambiguous.*{Message}.*{=Message}"):
        parts("{Room}", "Message")
    with pytest.raises(RequestError, match="--target is ambiguous"):
        parts("room", "{Message}")
    assert parts("{Room}", "{Message}") == ("r", "hi")
    assert parts("{=Room}", "{=Message}") == ("Room", "Message")
    assert parts("lobby", "Message sent") == ("lobby", "Message sent")


def test_a_workbook_is_known_by_its_content(read):
    with zipfile.ZipFile(workbook := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(RequestError, match=r"n\.csv cannot be read as a workbook"):
        read(workbook.getvalue(), "n.csv")
    assert read(delimited("\t"), "export.xls") == EXPECTED


@pytest.mark.parametrize("text", ["Ticket No;Who\n1;a\n", '{"Ticket No": 1}'])
@pytest.mark.parametrize("id", ["{Ticket}", "{tiket no}"])
def test_the_error_for_a_missing_column_suggests_the_nearest_one(read, text, id):
    with pytest.raises(RequestError, match='Perhaps you mean "Ticket No"'):
        read(text, operation="o", id=id, target="t")


def test_a_value_in_a_file_without_a_header_is_not_offered_as_a_column(read):
    with pytest.raises(RequestError, match=r'no column "Ticket"\.$'):
        read("Ticket 4711,a\n", operation="o", id="{Ticket}", target="t")
