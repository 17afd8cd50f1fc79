"""An amount must not pass an approval threshold because its file marks decimals another way."""

import pytest

from actlatch.testing.receiver import Receiver
from support.cli import invoke, write_policy

APPROVAL = 'approval = { field = "amount", over = 200 }'
BUDGET = 'limits = [{ sum = "amount", max = 1000, per = "1d" }]'


@pytest.fixture
def run(tmp_path):
    """Run a row for each amount. Gives the result, and the amounts that arrived."""
    with Receiver() as receiver:

        def run(*amounts, keys=APPROVAL, suffix="csv"):
            write_policy(tmp_path, receiver.url, keys=keys)
            header, row = "id;target;amount\n", "r{};t;{}\n"
            if suffix == "jsonl":
                header, row = "", '{{"id": {}, "target": "t", "amount": {}}}\n'
            rows = "".join(row.format(*numbered) for numbered in enumerate(amounts))
            (tmp_path / f"rows.{suffix}").write_text(header + rows, encoding="utf-8")
            result = invoke(tmp_path, "run", f"rows.{suffix}", "--operation", "notify")
            return result, [request.json["amount"] for request in receiver.requests]

        yield run


@pytest.mark.parametrize("keys", [APPROVAL, BUDGET])
@pytest.mark.parametrize("comma", ["1.250,50", "12,5", "0,125", "1.250.000", "1 250,50 €"])
def test_a_column_that_mixes_decimal_commas_and_points_is_refused(run, comma, keys):
    result, arrived = run("3.000", "5", comma, keys=keys)
    assert (result.code, arrived) == (2, [])
    assert 'line 4: the amounts in "amount" mix two forms' in result.err
    assert "on line 2 would be read as a decimal point" in result.err


def test_a_column_with_a_decimal_comma_and_then_a_plain_point_is_refused(run):
    result, arrived = run("12,50", "12.50")
    assert (result.code, arrived) == (2, [])


def test_amounts_that_could_be_read_both_ways_bring_one_warning(run):
    result, arrived = run("12.50", "3.000", "0.125", "4.250", "1,250.50")
    assert arrived == ["12.50", "3.000", "0.125", "4.250"]
    [warning] = result.err.splitlines()
    assert warning.startswith('Warning: rows.csv, line 3 and 1 more: the amount in "amount" could')


def test_a_column_that_the_policy_does_not_read_is_left_alone(run):
    result, arrived = run("3.000", "1.250,50", keys="")
    assert (result.err, arrived) == ("", ["3.000", "1.250,50"])


def test_an_amount_that_is_a_json_number_brings_no_warning(run):
    result, arrived = run("3.125", suffix="jsonl")
    assert (result.err, arrived) == ("", [3.125])
