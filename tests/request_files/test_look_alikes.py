"""`actlatch run` must not send an action again because its id is spelt another way."""

import csv
import re
import subprocess
import sys

import pytest

from actlatch import Engine, Policy, Request
from actlatch.testing.receiver import Receiver
from support.cli import invoke
from support.sizes import size


class Sheet:
    """A policy, a store and a receiver. A row is an id's cell, a text and perhaps a target."""

    def __init__(self, folder, receiver, store="actlatch.db"):
        self.folder, self.receiver = folder, receiver
        operations = (
            f'[operations.{name}]\nadapter = "http"\ntargets = ["*"]\n'
            f'options = {{ url = "{receiver.url}" }}\n'
            for name in ("notify", "other")
        )
        policy = f'mode = "live"\nstore = "{store}"\n{"".join(operations)}'
        (folder / "actlatch.toml").write_text(policy)

    @property
    def arrived(self):
        return len(self.receiver.requests)

    def store(self, *rows, operation="notify"):
        """Send without the command, which is how any id may have come into a store."""
        with Engine(Policy.load(self.folder / "actlatch.toml")) as engine:
            for id, text, target in map(self._filled, rows):
                payload = text if isinstance(text, dict) else {"text": text}
                assert engine.run(Request(id, operation, target, payload)).state == "confirmed"

    def run(self, rows, *options, id="{No}", fields=("--field", "text={Text}")):
        with (self.folder / "rows.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("No", "Text", "target"), *map(self._filled, rows)])
        layout = ("--operation", "notify", "--id", id, *fields)
        return invoke(self.folder, "run", "rows.csv", *layout, *options)

    @staticmethod
    def _filled(row):
        return (*row, "ana")[:3]


@pytest.fixture
def sheet(tmp_path):
    with Receiver() as receiver:
        yield Sheet(tmp_path, receiver)


RESAVED = [
    ("007", "7"),
    ("2025.10", "2025.1"),
    ("12,50", "12,5"),
    ("7.0", "7"),
    (".5", "0.5"),
    ("1,000", "1000"),
    ("1.000", "1000"),
    ("+4915112345678", "4915112345678"),
    ("true", "TRUE"),
    ('="009"', "009"),
    ("5%", "5.00%"),
    ("0.12345678901234567", "0.123456789012346"),
    ("12e3", "12000"),
    ("1.5E3", "1500"),
    ("1234567890123456789", "1234567890123450000"),
    ("1234567890123456789", "1234567890123460000"),
    ("2025-03-01", "3/1/2025"),
    ("2025-03-01", "01.03.25"),
    ("3/1/2025", "03/01/25"),
    ("01/03/2025", "2025-03-01"),
    ("2025-03-01", "1-Mar-25"),
    ("2025-03-01", "45717"),
    ("2025-03", "Mar-25"),
    ("1-2", "2-Jan"),
    ("1/2", "01/02/26"),
    ("MARCH1", "1-Mar"),
    ("21:30", "09:30:00 PM"),
    # Misread, and then the other way round.
    ("JosÃ©", "José"),
    ("voilÃ", "voilà"),
    ("РђРЅСЏ", "Аня"),
    ("José", "JosÃ©"),
    # Rounded before an older release stored it, and entered again since.
    ("1.23456789012346E+018", "1234567890123456789"),
    ("1.2345678901234568e+18", "1234567890123456789"),
]
RETYPED = [
    ("abc", "ABC"),
    ("PÓŁ", "pół"),
    ("José", "Jose\u0301"),
    ("a1", "a\u200b1"),
    ("\u202aa1\u202c", "a1"),
    ("a1", "\uff41\uff11"),
    ("a b", "a\xa0b"),
    ("7", "007"),
    ("1.1", "1.10"),
]


@pytest.mark.parametrize(("old", "new"), RESAVED)
def test_what_a_spreadsheet_makes_of_a_stored_id_is_refused_whatever_the_payload(sheet, old, new):
    sheet.store((f"inv:{old}", "12.50"))
    result = sheet.run([("fresh", "x"), (new, "12.5")], id="inv:{No}")
    assert (result.code, sheet.arrived) == (2, 1)
    assert f'line 3: the id "inv:{new}" looks like "inv:{old}" in the store' in result.err


@pytest.mark.parametrize(("old", "new"), RETYPED)
def test_a_retyped_id_is_refused_with_the_same_payload_and_warned_of_with_another(sheet, old, new):
    sheet.store((old, "hi"))
    assert (sheet.run([(new, "hi")]).code, sheet.arrived) == (2, 1)
    result = sheet.run([(new, "other")])
    assert (result.code, sheet.arrived) == (0, 2)
    assert re.match(r"Warning: rows.csv, line 2: the id .* looks like .* differs", result.err)


@pytest.mark.parametrize(
    ("one", "other"),
    [*RETYPED[:3], ("007", "7"), ("JosÃ©", "José"), ("2025-03-01", "3/1/25")],
)
def test_two_spellings_in_one_file_with_one_payload_are_refused(sheet, one, other):
    result = sheet.run([(one, "hi"), ("x", "hi"), (other, "hi")])
    assert (result.code, sheet.arrived) == (2, 0)
    assert re.match("rows.csv, line 4: .* on line 2, and the payload is the same", result.err)
    assert (sheet.run([(one, "hi"), (other, "hi", "bo")]).err, sheet.arrived) == ("", 2)


def test_a_look_alike_id_stops_a_dry_run_and_the_offered_option_sends_it(sheet):
    sheet.run([("007", "hi")])
    refusal = sheet.run([("7", "hi")], "--mode", "dry-run")
    assert (refusal.code, refusal.out, sheet.arrived) == (2, "", 1)
    assert sheet.run([("7", "hi")], "--mode", "mock").code == 0
    assert sheet.run([("7", "hi")], re.search(r"--[\w-]+", refusal.err)[0]).code == 0
    rerun = sheet.run([("7", "hi")])
    assert (rerun.code, rerun.err, sheet.arrived) == (0, "", 2)


def test_ids_that_print_alike_are_named_so_that_they_differ(sheet):
    err = sheet.run([("José", "hi"), ("Jose\u0301", "hi")]).err
    assert r'"Jose\u0301" looks like "Jos\xe9"' in err


@pytest.mark.parametrize(
    ("template", "old"),
    [("INV{No}", "INV007"), ("2025{No}x", "2025007x"), ("{No}:{Text}", "007:12")],
)
def test_a_cell_is_compared_wherever_its_template_puts_it(sheet, template, old):
    sheet.store((old, "earlier"))
    assert (sheet.run([("7", "12")], id=template).code, sheet.arrived) == (2, 1)
    assert (sheet.run([("8", "12")], id=template).code, sheet.arrived) == (0, 2)


def test_a_look_alike_id_is_refused_if_its_payload_differs_only_by_that_id(sheet):
    assert sheet.run([("ab1", "hi")], id="inv:{No}", fields=()).code == 0
    assert (sheet.run([("AB1", "hi")], id="inv:{No}", fields=()).code, sheet.arrived) == (2, 1)


def test_a_look_alike_id_is_refused_only_for_a_like_target_and_the_same_operation(sheet):
    sheet.store(("007", "hi", "+4915112345678"))
    sheet.store(("008", "hi"), operation="other")
    result = sheet.run([("7", "hi", "4915112345678")])
    assert result.code == 2
    assert '"7" for "4915112345678" looks like "007" for "+4915112345678"' in result.err
    result = sheet.run([("7", "hi", "bo"), ("8", "hi")])
    assert (result.code, result.err, sheet.arrived) == (0, "", 4)


@pytest.mark.parametrize("cell", ["#N/A", "nan", "Err:502"])
def test_a_stored_placeholder_is_named_when_its_row_gets_a_real_id(sheet, cell):
    sheet.store((f"inv:{cell}", {"no": cell, "text": "hi"}))
    result = sheet.run([("17", "hi")], id="inv:{No}", fields=())
    assert (result.code, sheet.arrived) == (2, 1)
    assert f'"inv:17" looks like "inv:{cell}"' in result.err
    result = sheet.run([("17", "edited"), ("18", "hi", "bo")], id="inv:{No}", fields=())
    assert (result.code, result.err.count(f'"inv:{cell}"'), sheet.arrived) == (0, 1, 3)


def test_a_stored_id_that_is_still_in_the_file_only_brings_a_warning(sheet):
    sheet.store(("1.10", "tenth"))
    result = sheet.run([("1.10", "tenth"), ("1.1", "first")])
    assert (result.code, "Warning" in result.err, sheet.arrived) == (0, True, 2)


def test_many_look_alikes_give_a_few_warnings_and_a_rerun_none(sheet):
    rows = [(f"{n}.{part}", part) for n in range(20) for part in ("1", "10")]
    result = sheet.run(rows, "--mode", "mock")
    assert (result.code, len(result.err.splitlines())) == (0, 7)
    assert "and 15 more" in result.err
    assert sheet.run(rows, "--mode", "mock").err == ""


ORDINARY = [
    *map(str, range(1, 121)),
    *(f"x:{n:x}" for n in (0xA1, 0xA01, 0xA10, 0x1E1, 0x1E01, 0x10E1, 0x1E2)),
    *(f"d:2025-{month:02}-{day:02}" for month in range(1, 4) for day in range(1, 4)),
    *(f"l:{day}/{month}/2025" for month in range(1, 4) for day in range(1, 4)),
    *(str(10**18 + n) for n in range(1, 13)),
    *("10.0.0.1", "10.0.0.10", "1.2.1", "1.2.10", "-5", "Jose", "José", "东京", "京东"),
]


@pytest.mark.long
def test_ordinary_ids_with_one_target_and_payload_pass_in_silence(sheet):
    rows = [(id, "hi") for id in ORDINARY]
    for some, mode in ((rows, "dry-run"), (rows[::2], "mock"), (rows, "mock"), (rows, "mock")):
        result = sheet.run(some, "--mode", mode)
        assert (result.code, result.err) == (0, "")


@pytest.mark.long
def test_a_small_file_fetches_only_the_stored_ids_that_could_match(sheet, monkeypatch):
    from actlatch.store import look_alikes

    sheet.run([(f"{n:05}", "hi") for n in range(1, 301)], "--mode", "mock")
    fetched, real = [], look_alikes.candidates
    monkeypatch.setattr(look_alikes, "_PAGE", 2)
    monkeypatch.setattr(
        look_alikes, "candidates", lambda *given: (fetched.append(a) or a for a in real(*given))
    )
    result = sheet.run([("120", "hi"), ("2025-03-01", "hi")], "--mode", "mock")
    assert '"120" looks like "00120"' in result.err
    assert [action.id for action in fetched] == ["00012", "00102", "00120"]


def test_a_file_too_large_for_the_sieve_is_still_checked(sheet, monkeypatch):
    monkeypatch.setattr("actlatch.request_files.look_alikes.check.MOST_ROUGH_FORMS", 3)
    sheet.store(("009", "hi"))
    assert (sheet.run([(n, "hi") for n in range(10)]).code, sheet.arrived) == (2, 1)


@pytest.mark.long
def test_look_alikes_are_found_in_postgresql(tmp_path, postgres):
    database = postgres.new_database()
    with Receiver() as receiver:
        sheet = Sheet(tmp_path, receiver, postgres.url(database))
        pairs = [*RESAVED, *RETYPED, ("#N/A", "17")]
        sheet.store(*((f"I{n}\\{old}", "hi") for n, (old, _) in enumerate(pairs)))
        for n, (_, new) in enumerate(pairs):
            assert "looks like" in sheet.run([(new, "hi")], id=f"I{n}\\{{No}}").err, new
        assert sheet.run([("fresh", "hi")]).code == 0
        assert sheet.arrived == len(pairs) + 1
    postgres.drop_database(database)


MEASURE = """
import pathlib, sys
from actlatch.cli import main
print(main(["run", "rows.csv", "--mode", "dry-run"]))
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_the_rows_of_a_large_file_are_compared_in_under_200_mb(sheet, figures):
    rows = size(100_000, 1_000_000)
    with (sheet.folder / "rows.csv").open("w") as file:
        file.write("id,operation,target\n")
        file.writelines(f"{n},notify,ana\n" for n in range(rows - 1))
        file.write("007,notify,ana\n")
    command = [sys.executable, "-c", MEASURE]
    result = subprocess.run(command, cwd=sheet.folder, capture_output=True, text=True, check=True)
    code, peak_kib = map(int, result.stdout.split())
    figures(f"{rows:,} rows compared: {peak_kib * 1024 / 1e6:.0f} MB")
    assert (code, peak_kib * 1024 < 200e6) == (2, True)
    assert f'line {rows + 1}: the id "007" looks like "7" on line 9' in result.stderr
