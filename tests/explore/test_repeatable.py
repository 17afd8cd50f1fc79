"""A repeatable operation in the commands that review a policy, and in a request file."""

import json

import pytest

from support import policy_text
from support.cli import invoke

ACTION = 'adapter = "mock"\ntargets = ["team-*"]\ntimeout = "5s"\n'
RULES = f'{ACTION}kind = "repeatable"\n'
GUARDED = f'{RULES}approval = true\nlimits = [{{ count = 9, per = "1h" }}]\ntries = 2'


def command(folder, rules, *words):
    (folder / "actlatch.toml").write_text(policy_text(rules))
    return invoke(folder, *words)


def rows(printed):
    return [json.loads(line) for line in printed.out.splitlines()]


@pytest.mark.long
def test_explore_takes_the_abandon_and_finds_no_way_to_unknown(tmp_path):
    printed = command(tmp_path, GUARDED, "explore", "--json")
    assert printed.code == 0, printed
    reached = [row for row in rows(printed) if row["reached"]]
    assert "abandon" in {row["trigger"] for row in reached}
    assert "unknown" not in {row["state"] for row in reached}
    table = command(tmp_path, RULES, "explore").out
    assert [line.split("|")[3].strip() for line in table.splitlines() if "second" in line] == [
        "sent"
    ]


def test_becoming_repeatable_is_wider_with_a_witness_and_going_back_is_narrower(tmp_path):
    old = tmp_path / "old.toml"
    old.write_text(policy_text(ACTION))
    wider = command(tmp_path, RULES, "check", "--against", "old.toml")
    assert wider.code == 1
    assert "it was replayed, and is now sent" in " ".join(wider.out.split())
    old.write_text(policy_text(RULES))
    assert command(tmp_path, ACTION, "check", "--against", "old.toml").code == 0


def test_the_drill_passes_and_the_diagram_draws_the_abandon(tmp_path):
    drilled = command(tmp_path, GUARDED, "drill")
    assert drilled.code == 0, drilled
    assert "drill_action" not in drilled.out
    for rules, is_drawn in ((RULES, True), (ACTION, False)):
        drawing = command(
            tmp_path, rules, "diagram", "--policy", "actlatch.toml", "--format", "dot"
        )
        assert ("abandon" in drawing.out) is is_drawn


def test_a_request_file_sends_each_row_each_time(tmp_path):
    row = json.dumps({"id": "a", "operation": "notify", "target": "team-1", "payload": {}})
    (tmp_path / "rows.jsonl").write_text(f"{row}\n{row}\n")
    words = ("run", "rows.jsonl", "--json", "--results", "results.csv")
    outcomes = [each for _ in range(2) for each in rows(command(tmp_path, RULES, *words))]
    assert [each["id"] for each in outcomes] == ["a", "a#2", "a#3", "a#4"]
    assert (tmp_path / "results.csv").read_text().count("confirmed") == 2
