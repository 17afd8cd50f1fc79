"""What `check` says about the store, which it never creates or changes."""

import sqlite3

import pytest

from support.cli import invoke, write_policy

BUDGET = 'limits = [{ sum = "amount", max = 100, per = "1d" }]'


def test_check_warns_of_an_unreadable_store_only_if_the_policy_has_a_budget(
    tmp_path, actlatch_receiver
):
    (tmp_path / "broken.db").write_text("This is no database. " * 100)
    write_policy(tmp_path, actlatch_receiver.url)
    assert invoke(tmp_path, "check", "--json", "--store", "broken.db").rows[0]["warnings"] == []
    write_policy(tmp_path, actlatch_receiver.url, keys=BUDGET)
    result = invoke(tmp_path, "check", "--json", "--store", "broken.db")
    (warning,) = result.rows[0]["warnings"]
    assert result.code == 0
    assert warning.startswith("The budgets were not compared")
    assert "broken.db" in warning


@pytest.mark.long
def test_a_server_that_refuses_the_login_is_a_warning_without_the_password(
    tmp_path, actlatch_receiver, postgres
):
    write_policy(tmp_path, actlatch_receiver.url, keys=BUDGET)
    result = invoke(tmp_path, "check", "--store", postgres.url().replace("SECRET", "SECRET-wrong"))
    assert result.code == 0
    assert "Warning: The budgets were not compared" in result.out
    assert "SECRET" not in result.out + result.err


@pytest.mark.parametrize(
    ("version", "has_bug"),
    [
        ("3.40.1", True),
        ("3.44.5", True),
        ("3.44.6", False),
        ("3.45.0", True),
        ("3.49.9", True),
        ("3.50.6", True),
        ("3.50.7", False),
        ("3.51.2", True),
        ("3.51.3", False),
        ("3.53.0", False),
    ],
)
def test_check_notes_a_sqlite_with_the_wal_reset_bug(
    tmp_path, actlatch_receiver, monkeypatch, version, has_bug
):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", tuple(map(int, version.split("."))))
    write_policy(tmp_path, actlatch_receiver.url)
    text, (facts,) = invoke(tmp_path, "check"), invoke(tmp_path, "check", "--json").rows
    assert (text.code, facts["warnings"], len(facts["notes"])) == (0, [], has_bug)
    assert (f"Note: This Python uses SQLite {version}." in text.out) == has_bug
    on_server = invoke(tmp_path, "check", "--json", "--store", "postgresql://127.0.0.1/unused")
    assert on_server.rows[0]["notes"] == []
