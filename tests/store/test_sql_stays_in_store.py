"""Only store/ holds SQL, so that a change of the schema is made in one folder."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "engine/actlatch"
SQL = re.compile(
    r"\b(SELECT|PRAGMA|WHERE) |\b(INSERT|REPLACE)\b.* INTO\b|\bUPDATE\b.* SET\b|\bDELETE FROM\b"
    r"|\b(CREATE|ALTER|DROP)\b.* (TABLE|INDEX|SCHEMA)\b"
)


def statements(source):
    """The strings of `source` that hold SQL. An f-string counts as a whole."""
    nodes = ast.walk(ast.parse(source))
    texts = [ast.unparse(node) for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr)]
    return [text for text in texts if SQL.search(text)]


@pytest.mark.slow
def test_no_module_outside_the_store_holds_sql():
    inside = set((PACKAGE / "store").rglob("*.py"))
    outside = set(PACKAGE.rglob("*.py")) - inside
    assert any(statements(path.read_bytes()) for path in inside)
    assert [path for path in sorted(outside) if statements(path.read_bytes())] == []


@pytest.mark.parametrize(
    "source", ['"SELECT 1"', 'f"UPDATE {table} SET a = 1"', '"INSERT OR IGNORE " "INTO ids"']
)
def test_sql_is_found_in_a_plain_a_formatted_and_a_joined_string(source):
    assert statements(source)
