"""Numbered SQL files that build the schema. A released file never changes: add the next one."""

import re
from functools import cache
from pathlib import Path


@cache
def migrations(dialect: str) -> tuple[tuple[str, ...], ...]:
    """The statements of each migration, in order. A store's version is how many it has had."""
    files = sorted((Path(__file__).parent / dialect).glob("[0-9]*.sql"))
    scripts = (re.sub(r"--.*", "", file.read_text(encoding="utf-8")) for file in files)
    return tuple(tuple(filter(str.strip, script.split(";"))) for script in scripts)
