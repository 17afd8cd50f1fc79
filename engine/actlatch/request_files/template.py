"""Templates such as `remind:{Invoice No}`, and the rule by which column names compare."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache

from actlatch.model.errors import RequestError
from actlatch.model.template import split

_JOINS_A_NUMBER = re.compile(r"[A-Za-z0-9.,]")


def fold(name: str) -> str:
    """One spelling for every way to type a column's name: ` First Name` is `first_name`."""
    return "_".join(unicodedata.normalize("NFC", name.replace("\ufeff", "").lower()).split())


# The same few names come back in every row.
fold_name = lru_cache(maxsize=1024)(fold)


def _parse(text: str) -> tuple[list[str], list[str]]:
    """The runs of plain text, and the columns between them. `{=text}` alone is that very text."""
    pieces = list(split(text))
    literals = [literal for literal, _ in pieces]
    if literals == ["", ""] and text.startswith("{="):
        return [text[2:-1]], []
    columns = [name.strip() for _, name in pieces if name is not None]
    if not all(columns):
        raise ValueError("A pair of braces is empty.")
    return literals, columns


class Template:
    """Text with column names in braces. A cell's own braces are never expanded."""

    def __init__(self, option: str, text: str) -> None:
        if not isinstance(text, str):
            raise RequestError(f"{option} must be text, not {type(text).__name__}.")
        try:
            self._literals, self.columns = _parse(text)
        except ValueError:
            raise RequestError(
                f"{option} has a brace that names no column. Write {{Column}} for a cell, "
                "and {{ or }} for a brace itself."
            ) from None
        self.is_one_column = self._literals == ["", ""]
        edges = [text[-1:] for text in self._literals[:-1]] + self._literals[1:]
        self._runs_into_cells = any(map(_JOINS_A_NUMBER.match, edges))
        self.option = option
        # Text with no brace at all, which may be a column whose braces were forgotten.
        self.bare = text.strip() if self._literals == [text] else ""

    def fill(self, cell: Callable[[str], str]) -> str:
        text = self._literals[0]
        for index, column in enumerate(self.columns, 1):
            text += cell(column) + self._literals[index]
        return text

    def cells(self, text: str) -> list[str]:
        """The cells that `fill` made `text` of, or none if it does not fit.

        Where there are several ways to read it, each cell is as short as it can be.
        """
        head, *between, tail = self._literals
        if not (text.startswith(head) and text[len(head) :].endswith(tail)):
            return []
        cells, rest = [], text[len(head) : len(text) - len(tail)]
        for literal in between:
            cell, found, rest = rest.partition(literal) if literal else ("", "-", rest)
            if not found:
                return []
            cells.append(cell)
        return [*cells, rest]

    def mark_cells(self, text: str, mark: str) -> str:
        """Put `mark` where a cell would run into this template's own text, as in `INV{No}`."""
        if not self._runs_into_cells or not (cells := self.cells(text)):
            return text
        marked = self._literals[0]
        for cell, before, after in zip(cells, self._literals, self._literals[1:], strict=False):
            opens, closes = (bool(_JOINS_A_NUMBER.match(edge)) for edge in (before[-1:], after))
            marked += f"{mark * opens}{cell}{mark * closes}{after}"
        return marked

    def like_patterns(self, cells: Iterable[str]) -> list[str]:
        """Patterns for SQL's LIKE that fit each text in which some cell fits one of `cells`."""
        # A backslash escapes in PostgreSQL. A wildcard among the literals only lets more through.
        literals = [literal.replace("\\", "_") for literal in self._literals]
        return [
            "%".join(literals[:index]) + cell + "%".join(literals[index:])
            for cell in cells
            for index in range(1, len(literals))
        ]
