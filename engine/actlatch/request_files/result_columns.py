"""The columns that `--results` adds, and how a file that has them is read back as it was."""

import re

from actlatch.request_files.source import LineError

STATE = "actlatch_state"
ADDED = (STATE, "actlatch_reason", "actlatch_key", "actlatch_receipt")
# Only in the results of a JSON file, whose values have lost their types.
JSON_LINE = "actlatch_json_line"
NAMES = frozenset((*ADDED, JSON_LINE))

# Where a spreadsheet would see a formula begin. In many countries it also splits cells at ";", and
# then takes a line break in a cell for the end of the row.
_START = r"(?:^|(?<=[;\t\n\r]))"
_SIGN = r"""(?='*[ "\xa0]*[-=+@\uff0d\uff1d\uff0b\uff20])"""
_FORMULA, _DEFUSED = re.compile(_START + _SIGN), re.compile(f"{_START}'{_SIGN}")


def defuse(cell: str) -> str:
    """Put an apostrophe before a formula, and one more before any that has some."""
    return _FORMULA.sub("'", cell)


def keep_apostrophes(cell: str) -> str:
    """For a sheet, whose cells need no defusing: double each one that `restore` would take."""
    return _DEFUSED.sub("''", cell)


def restore(cell: str) -> str:
    """Undo `defuse` or `keep_apostrophes`."""
    return _DEFUSED.sub("", cell)


def check_readable(line: int, names: list[str], sends: bool) -> None:
    if not sends:
        raise LineError(
            line,
            "this is a results file of actlatch, which lists a row whether it arrived or not. "
            "Give an export from the destination",
        )
    if JSON_LINE in names:
        raise LineError(
            line,
            "these are the results of a JSON file, and their values have all become text. "
            "Run the JSON file again",
        )
