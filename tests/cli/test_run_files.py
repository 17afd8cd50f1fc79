"""What `run` makes of a file beside sending it: results, previews, forecasts and warnings."""

import csv
import json
import os
import signal
import sqlite3
import zipfile
from contextlib import closing
from datetime import date, datetime, time

import pytest
from python_calamine import load_workbook

from actlatch import RequestError
from actlatch.adapters.http.spec import SPEC
from actlatch.testing.receiver import Receiver, Reply
from support.cli import finish, invoke, start, write_policy, write_rows
from support.workbooks import Formatted, write_xlsx

ADDED = ["actlatch_state", "actlatch_reason", "actlatch_key", "actlatch_receipt"]
RISKY = ["=1+1", "+49151", "-5", "@a", "'=1", "a;=1", "a\n=1", " =1", "007", "é\x01"]
RISKY += ["<r><t>a</t></r></is><f>1+1</f><is><r></r>", "http://example.com", "{=1}"]


@pytest.fixture
def receiver(tmp_path):
    with Receiver() as receiver:
        write_policy(tmp_path, receiver.url)
        write_rows(tmp_path, 3)
        yield receiver


@pytest.fixture
def run(tmp_path, receiver):
    return lambda *arguments, **options: invoke(tmp_path, "run", *arguments, **options)


def table(path):
    if path.suffix == ".xlsx":
        return load_workbook(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def states(path):
    return [row[-4] for row in table(path)[1:]]


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def previews(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_results_have_the_rows_with_state_reason_key_and_receipt(run, tmp_path, receiver, name):
    header = ["Invoice No", "State", "Who"]
    rows = [["A1", "TX", "t1"], ["A2", "NY", "t2"], ["A3", "CA", "t3"], ["A1", "TX", "t1"]]
    write_xlsx(tmp_path / "in.xlsx", [["March"], header, *rows])
    receiver.script(Reply(201), Reply(500))
    layout = ["--operation", "notify", "--id", "{Invoice No}", "--target", "{Who}"]
    result = run("in.xlsx", *layout, "--stop-after", 1, "--results", name)
    top, *found = table(tmp_path / name)
    assert (result.code, top, [row[:3] for row in found]) == (3, header + ADDED, rows)
    assert states(tmp_path / name) == ["confirmed", "unknown", "not tried", "confirmed"]
    assert found[1][4] == "unknown_after_error (http_500)"
    keys = [request.headers["idempotency-key"].strip('"') for request in receiver.requests]
    assert keys == [row[5] for row in found[:2]]
    assert (json.loads(found[0][6]), found[1][6]) == ({"http_status": 201}, "")
    assert f"The results are in {name}." in result.out


def test_a_row_that_a_rerun_does_not_reach_shows_what_the_store_has(run, tmp_path, receiver):
    run("rows.csv")
    lines = (tmp_path / "rows.csv").read_text().replace("t2,hello", "t2,edited").splitlines()
    (tmp_path / "rows.csv").write_text("\n".join([lines[0], "new,notify,t9,x", *lines[1:]]))
    receiver.script(Reply(500))
    run("rows.csv", "--stop-after", 1, "--results", "out.csv")
    assert states(tmp_path / "out.csv") == ["unknown", "confirmed", "confirmed", "denied"]


def test_results_of_mock_mode_say_so(run, tmp_path):
    run("rows.csv", "--mode", "mock", "--results", "out.csv")
    assert states(tmp_path / "out.csv") == ["confirmed (mock)"] * 3


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_no_cell_becomes_a_formula_and_results_run_again_as_the_input_did(
    run, tmp_path, receiver, name
):
    rows = [[f"+{n}", "notify", f"t{n}", text] for n, text in enumerate(RISKY)]
    write_csv(tmp_path / "rows.csv", [["id", "operation", "target", "=text"], *rows])
    assert run("rows.csv", "--results", name).code == 0
    if name == "out.xlsx":
        with zipfile.ZipFile(tmp_path / name) as archive:
            assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")
        assert [row[3] for row in table(tmp_path / name)[1:]] == [
            "''=1" if text == "'=1" else text for text in RISKY
        ]
    else:
        cells = [cell for row in table(tmp_path / name) for cell in row]
        parts = [part for cell in cells for part in cell.replace("\n", ";").split(";")]
        assert not [part for part in parts if part.strip().startswith(tuple("=+-@"))]
    again = run(name, "--results", f"again-{name}")
    assert (again.code, len(receiver.requests)) == (0, len(RISKY))
    assert table(tmp_path / f"again-{name}") == table(tmp_path / name)


def test_results_that_were_saved_as_a_workbook_send_no_apostrophe(run, tmp_path, receiver):
    (tmp_path / "rows.csv").write_text("id,operation,target,text\na,notify,t,-5\n")
    run("rows.csv", "--mode", "dry-run", "--results", "out.csv")
    write_xlsx(tmp_path / "saved.xlsx", table(tmp_path / "out.csv"))
    run("saved.xlsx")
    assert [json.loads(each.body) for each in receiver.requests] == [{"text": "-5"}]


def test_a_conflict_in_the_results_says_that_its_id_was_sent(run, tmp_path):
    run("rows.csv")
    write_rows(tmp_path, 1, "edited")
    run("rows.csv", "--results", "out.csv")
    reason = "id_conflict (this id is confirmed with other content)"
    assert table(tmp_path / "out.csv")[1][-4:-2] == ["denied", reason]


@pytest.mark.parametrize("name", ["mine.csv", "mine.xlsx"])
def test_results_replace_only_earlier_results(run, tmp_path, receiver, name):
    path, write = tmp_path / name, write_csv if name == "mine.csv" else write_xlsx
    write(path, [["Invoice No"], ["A1"]])
    before = path.read_bytes()
    result = run("rows.csv", "--results", name)
    assert (result.code, len(receiver.requests), path.read_bytes()) == (2, 0, before)
    assert "other than earlier results" in result.err
    write(path, [["Invoice No", *ADDED]])
    assert [run("rows.csv", "--results", name).code for _ in range(2)] == [0, 0]
    assert states(path) == ["confirmed"] * 3


def test_results_without_their_added_columns_still_send_nothing_twice(run, tmp_path, receiver):
    (tmp_path / "rows.csv").write_text("id,operation,target,text\n+49,notify,t,-5\n")
    run("rows.csv", "--results", "out.csv")
    write_csv(tmp_path / "cut.csv", [row[:4] for row in table(tmp_path / "out.csv")])
    result = run("cut.csv")
    assert (result.code, len(receiver.requests)) == (2, 1)
    assert 'looks like "+49"' in result.err


def test_results_are_no_input_for_json_and_no_proof_of_arrival(run, tmp_path, receiver):
    row = {"id": "a", "operation": "notify", "target": "t", "payload": {"n": 1}}
    (tmp_path / "in.jsonl").write_text(json.dumps(row))
    receiver.script(Reply(500))
    run("in.jsonl", "--results", "out.csv")
    assert table(tmp_path / "out.csv")[1][:6] == ["a", "notify", "t", '{"n": 1}', "1", "unknown"]
    assert "Run the JSON file again" in run("out.csv").err

    resolve = ["resolve", "--operation", "notify", "--match", "id", "--from"]
    assert "Give an export" in invoke(tmp_path, *resolve, "out.csv").err
    write_xlsx(tmp_path / "export.xlsx", Failed=[["id"], ["b"]], Arrived=[["id"], ["a"]])
    assert "1 of 1" in invoke(tmp_path, *resolve, "export.xlsx", "--sheet", "Arrived").out


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rows.csv", "is the input file"),
        ("link.csv", "is the input file"),
        ("nowhere/out.csv", "cannot be written"),
        ("folder.csv", "cannot be written"),
        ("actlatch.toml", "must name a .csv or .xlsx"),
        ("out.xlsx", "do not fit"),
    ],
)
def test_results_that_cannot_be_written_stop_the_run_at_its_start(
    run, tmp_path, receiver, name, cause
):
    write_rows(tmp_path, 1, "x" * 40_000)
    os.link(tmp_path / "rows.csv", tmp_path / "link.csv")
    (tmp_path / "folder.csv").mkdir()
    result = run("rows.csv", "--results", name)
    assert (result.code, cause in result.err, len(receiver.requests)) == (2, True, 0)
    assert (run("rows.csv", "--results", "out.csv").code, len(receiver.requests)) == (0, 1)


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_results_name_the_row_in_doubt_after_a_signal(run, tmp_path, receiver, number):
    receiver.script(Reply(), Reply.hang(), Reply())
    process = start(tmp_path, "run", "rows.csv", "--results", "out.xlsx")
    receiver.wait_for(2)
    process.send_signal(number)
    finish(process)
    if number == signal.SIGTERM:
        assert states(tmp_path / "out.xlsx") == ["confirmed", "unknown", "not tried"]
    else:
        assert not (tmp_path / "out.xlsx").exists()
        with closing(sqlite3.connect(tmp_path / "actlatch.db")) as db, db:
            db.execute("UPDATE actions SET lease_until = 1 WHERE lease_until IS NOT NULL")
    run("rows.csv", "--results", "out.xlsx")
    assert states(tmp_path / "out.xlsx") == ["confirmed", "unknown", "confirmed"]
    assert len(receiver.requests) == 3


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    ("cell", "saved"),
    [
        (Formatted(7, "000"), "007"),
        (Formatted(7, "000"), "7"),
        (Formatted(1.5, "0.00"), "1,50"),
        (Formatted(date(2025, 3, 1), 14), "3/1/2025"),
        (Formatted(date(2025, 3, 1), 14), "01.03.2025"),
        (Formatted(datetime.combine(date(2025, 3, 1), time(14, 30)), 22), "03/01/2025 14:30:00"),
        (Formatted(time(9, 5), "h:mm"), "09:05:00 AM"),
        (Formatted(time(21, 5), "hh:mm:ss"), "09:05:00 PM"),
        (Formatted(time(0, 5), 18), "00:05:00"),
    ],
)
def test_a_sheet_and_its_csv_never_both_send(run, tmp_path, receiver, cell, saved, first):
    header = ["id", "operation", "target", "amount"]
    write_xlsx(tmp_path / "a.xlsx", [header, [cell, "notify", "t", Formatted(5, 8)]])
    write_csv(tmp_path / "a.csv", [header, [saved, "notify", "t", "$5.00"]])
    names = ["a.xlsx", "a.csv"]
    assert run(names.pop(first)).code == 0
    assert run(*names).code != 0
    assert len(receiver.requests) == 1


def test_a_preview_sends_nothing_under_a_live_policy(run, tmp_path, receiver):
    write_policy(tmp_path, receiver.url, options='headers = { Authorization = "${TOKEN}" }')
    env = {"TOKEN": "s3cret"}
    result = run("rows.csv", "--preview", "proof", env=env)
    texts = [(tmp_path / "proof" / name).read_text() for name in previews(tmp_path / "proof")]
    assert (result.code, len(receiver.requests)) == (0, 0)
    assert [("hello" in text, "s3cret" in text) for text in texts] == [(True, False)] * 3
    assert "To send, leave --preview out." in result.out
    assert run("rows.csv", "--preview", "proof", "--mode", "live", env=env).code == 2
    assert not receiver.requests
    assert (run("rows.csv", env=env).code, len(receiver.requests)) == (0, 3)
    assert "Wrote 0 previews" in run("rows.csv", "--preview", "proof").out
    assert previews(tmp_path / "proof") == []


@pytest.fixture
def plain(tmp_path, receiver):
    """An adapter with no preview of its own."""
    (tmp_path / "actlatch.toml").write_text('[operations.notify]\nadapter="mock"\ntargets=["t*"]')


def test_each_id_gets_one_file_of_its_own_inside_the_folder(run, tmp_path, plain):
    ids = ["../up", "/up", "up", "a:b", "a/b", "..", "CON", "é" * 900, "é" * 901, "up"]
    rows = ([id, "notify", "t", id] for id in ids)
    write_csv(tmp_path / "rows.csv", [["id", "operation", "target", "text"], *rows])
    assert run("rows.csv", "--preview", "in/proof").code == 0
    files = [*(tmp_path / "in").rglob("*.json")]
    assert {path.parent.name for path in files} == {"proof"}
    assert sorted(json.loads(p.read_bytes())["payload"]["text"] for p in files) == sorted(set(ids))


@pytest.mark.long
def test_a_preview_is_named_in_what_the_locale_can_spell(tmp_path, plain):
    write_csv(tmp_path / "rows.csv", [["id", "operation", "target"], ["Zoë", "notify", "t"]])
    ascii = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = finish(start(tmp_path, "run", "rows.csv", "--preview", "proof", env=ascii))
    assert (result.code, len(previews(tmp_path / "proof"))) == (0, 1)


def test_a_preview_clears_earlier_ones_and_touches_nothing_else(run, tmp_path, plain):
    (folder := tmp_path / "proof").mkdir()
    (folder / "r0.json").write_text("mine")
    run("rows.csv", "--preview", "proof")
    (folder / "r1.json").write_text("edited")
    write_rows(tmp_path, 1, "newer")
    assert "such as r1.json" in run("rows.csv", "--preview", "proof").err
    new, *others = ((folder / name).read_text() for name in previews(folder))
    assert ("newer" in new, others) == (True, ["mine", "edited"])
    assert run("missing.csv", "--preview", "proof").code == 2
    assert previews(folder) == ["r0.json", "r1.json"]


@pytest.mark.parametrize(
    "limit",
    [
        '{ count = 4, per = "1h" }',
        '{ count = 2, per = "1h", each = "target" }',
        '{ sum = "amount", max = 12, per = "1h" }',
        '{ count = 2, per = "1h" }',
    ],
)
def test_a_dry_run_names_the_row_at_which_a_limit_stops_the_live_run(
    run, tmp_path, receiver, limit
):
    write_policy(tmp_path, receiver.url, keys=f"limits = [{limit}]")
    rows = [[f"r{n}", "notify", f"t{n % 2}", n + 1] for n in (0, 1, 2, 2, 3, 4, 5, 6)]
    header = ["id", "operation", "target", "amount"]
    write_csv(tmp_path / "rows.csv", [header, *rows[:2]])
    run("rows.csv")
    write_csv(tmp_path / "rows.csv", [header, *rows])
    forecast = run("rows.csv", "--mode", "dry-run").out
    assert len(receiver.requests) == 2
    stopped = {
        row["id"]: None for row in run("rows.csv", "--json").rows if row["state"] == "denied"
    }
    first = next(iter(stopped))
    line = [row[0] for row in rows].index(first) + 2
    assert f"first stop line {line} ({first}), and {len(stopped)} rows in all" in forecast
    assert len(receiver.requests) == 7 - len(stopped)


def test_a_dry_run_prints_its_caveat_once(run):
    out = run("rows.csv", "--mode", "dry-run").out
    assert (out.count("is previewed"), out.count("was not contacted")) == (3, 1)
    assert "limit" not in out


@pytest.mark.parametrize(
    ("field", "sent", "warns"),
    [
        ("text=@body.txt", {"text": "@body.txt"}, True),
        ("amount:={text}", {"amount:": "hello"}, True),
        ("a.0.b=x", {"a.0.b": "x"}, True),
        ("a[b]=x", {"a[b]": "x"}, True),
        ("text=@channel see a.txt", {"text": "@channel see a.txt"}, False),
        ("text=@{text}", {"text": "@hello"}, False),
    ],
)
def test_a_field_in_the_manner_of_curl_is_sent_as_typed_with_a_warning(
    run, receiver, field, sent, warns
):
    result = run("rows.csv", "--field", field)
    assert json.loads(receiver.requests[0].body) == sent
    assert result.err.count("template") == warns


def test_a_row_that_the_adapter_cannot_send_stops_the_file_unless_it_was_sent(
    run, tmp_path, receiver, monkeypatch
):
    gone = {"r2"}

    def check_row(_spec, _operation, request):
        if request.id in gone:
            raise RequestError("the attachment is missing.")

    monkeypatch.setattr(type(SPEC), "check_row", check_row)
    result = run("rows.csv")
    assert (result.code, len(receiver.requests)) == (2, 0)
    assert "rows.csv, line 4: the attachment is missing.\nNothing was sent." in result.err
    gone.clear()
    run("rows.csv")
    gone.add("r2")
    write_rows(tmp_path, 4)
    assert (run("rows.csv").code, len(receiver.requests)) == (0, 4)
