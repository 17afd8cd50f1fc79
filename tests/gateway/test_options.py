"""The policy's keys for a tool, the draft, and how the command refuses."""

import sys

import pytest

from actlatch import Policy, PolicyError
from actlatch.cli import main
from actlatch.explore.comparison.changes import compare


def parse(rules):
    return Policy.parse(f'[operations.send]\nadapter = "mcp"\n{rules}')


@pytest.mark.parametrize(
    ("rules", "stops"), [("", True), ("stop_on_unknown = false", False), ('kind = "read"', False)]
)
def test_a_tool_stops_on_an_unknown_unless_told_otherwise(rules, stops):
    assert parse(rules).operations["send"].stop_on_unknown is stops


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ('options.id = "order"', "id names no argument"),
        ('options.repeat_key = "{to"', "has a brace"),
        ('options.target = "{to!r}"', "has a brace"),
        ('options.target = "${TO}"', "takes no"),
        ('options = { id = "{a}", repeat_window = "1h" }', "no use beside id"),
        ('kind = "read"\noptions.repeat_key = "{a}"', "applies to actions"),
        ('kind = "read"\noptions.refused_errors = ["No*"]', "applies to actions"),
        ('kind = "repeatable"\noptions.repeat_window = "1h"', "never replayed"),
        ('options.not_sent_errors = [""]', "can match no error"),
        ('options.not_sent_errors = "No*"', "list"),
    ],
)
def test_an_option_that_would_mislead_is_refused(rules, words):
    with pytest.raises(PolicyError, match=words):
        parse(rules)


@pytest.mark.parametrize(
    ("rules", "directions"),
    [
        ('options.repeat_window = "1h"', ["narrower"]),
        ('options.repeat_window = "1m"', ["wider"]),
        ('options.repeat_window = "10m"', []),
        ('options.repeat_key = "{a}"', ["wider"]),
        ('options.id = "{a}"', ["wider"]),
        ('options.target = "{a}"', ["wider"]),
        ("stop_on_unknown = false", ["wider"]),
        ('options.not_sent_errors = ["No*"]', ["wider"]),
        ('options.refused_errors = ["No*"]', ["wider"]),
        ('kind = "repeatable"', ["wider", "wider"]),
    ],
)
def test_a_change_to_an_mcp_tool_is_wider_if_more_can_be_sent(rules, directions):
    assert [change.direction for change in compare(parse(""), parse(rules))] == directions


def test_a_drafted_policy_is_a_dry_run_and_the_servers_words_authorise_nothing(shop, capsys):
    assert main(["mcp", "--draft-policy", "--", *shop.argv]) == 0
    draft = Policy.parse(capsys.readouterr().out)
    assert draft.mode == "dry-run"
    assert list(draft.operations) == ["send", "look", "wipe", 'odd."[x]*']
    for name, rule in draft.operations.items():
        assert (rule.kind, rule.allows(name), rule.allows(name + "x")) == ("action", True, False)
    assert shop.effects == []


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--draft-policy", "--", "./absent"], "Cannot start the MCP server ./absent"),
        (["--draft-policy", "--", sys.executable, "-Sc", ""], "ended before it answered"),
        (["--", "server"], 'no operation with adapter = "mcp"'),
    ],
)
def test_a_bad_start_is_named_on_standard_error(words, complaint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "actlatch.toml").touch()
    assert main(["mcp", *words]) == 2
    printed = capsys.readouterr()
    assert (printed.out, complaint in printed.err) == ("", True)
