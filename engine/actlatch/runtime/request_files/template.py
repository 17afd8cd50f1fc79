"""Templates such as `remind:{Invoice No}`, and the rule by which column names compare."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from actlatch.model.errors import RequestError

_TOKEN = re.compile(r"\{\{|\}\}|\{[^{}]*\}|[{}]|[^{}]+")


def fold(name: str) -> str:
    """One spelling for every way to type a column's name: ` First Name` is `first_name`."""
    return "_".join(unicodedata.normalize("NFC", name.replace("\ufeff", "").lower()).split())


# The same few names come back in every row.
fold_name = lru_cache(maxsize=1024)(fold)


class Template:
    """Text with column names in braces. A cell's own braces are never expanded."""

    def __init__(self, option: str, text: str) -> None:
        if not isinstance(text, str):
            raise RequestError(f"{option} must be text, not {type(text).__name__}.")
        self.columns: list[str] = []
        self._literals = [""]
        for token in _TOKEN.findall(text):
            if token in ("{{", "}}"):
                self._literals[-1] += token[0]
            elif token[0] not in "{}":
                self._literals[-1] += token
            elif token == text and token.startswith("{="):
                self._literals[-1] = token[2:-1]
            elif name := token[1:-1].strip():
                self.columns.append(name)
                self._literals.append("")
            else:
                raise RequestError(
                    f"{option} has a brace that names no column. Write {{Column}} for a cell, "
                    "and {{ or }} for a brace itself."
                )
        self.is_one_column = self._literals == ["", ""]
        self.option = option
        # Text with no brace at all, which may be a column whose braces were forgotten.
        self.bare = text.strip() if self._literals == [text] else ""

    def fill(self, cell: Callable[[str], str]) -> str:
        text = self._literals[0]
        for index, column in enumerate(self.columns, 1):
            text += cell(column) + self._literals[index]
        return text
