"""Numbered SQL files that build the schema. A released file never changes: add the next one.

They are written for SQLite, and PostgreSQL gets the same text with its own names for the types.
"""

import re
from functools import cache
from pathlib import Path


@cache
def migrations() -> tuple[tuple[str, ...], ...]:
    """The statements of each migration, in order. A store's version is how many it has had."""
    files = sorted(Path(__file__).parent.glob("[0-9]*.sql"))
    scripts = (re.sub(r"--.*", "", file.read_text(encoding="utf-8")) for file in files)
    return tuple(tuple(filter(str.strip, script.split(";"))) for script in scripts)


@cache
def tables() -> tuple[str, ...]:
    script = " ".join(statement for statements in migrations() for statement in statements)
    return tuple(re.findall(r"CREATE TABLE (\w+)", script))
