"""What a diagram says, apart from any format. Every string here is plain text."""

import textwrap
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Self

import attrs

from actlatch.model.text import printable

# With more lines, a table is of no use to a reader, and soon too large for Graphviz.
_MOST_TABLE_LINES, _MOST_CELL_LINES = 2000, 40


class NodeKind(StrEnum):
    PASSING = "passing"
    RESTING = "resting"
    ENDING = "ending"
    DOUBT = "doubt"


class EdgeKind(StrEnum):
    MAIN = "main"
    PLAIN = "plain"
    DOUBT = "doubt"
    OPERATOR = "operator"


class Stress(StrEnum):
    """How a part stands out from the plain lifecycle."""

    NONE = "none"
    FAINT = "faint"
    SHUT = "shut"
    TAKEN = "taken"
    WIDER = "wider"
    NARROWER = "narrower"
    REACHED = "reached"
    MISSED = "missed"


class Head(str):
    """A line that heads the lines under it."""

    __slots__ = ()


class Judged(str):
    """A line with a direction of its own, which may not be that of its edge."""

    stress: Stress

    def __new__(cls, text: str, stress: Stress) -> Self:
        line = super().__new__(cls, text)
        line.stress = stress
        return line


@attrs.frozen(kw_only=True)
class Node:
    """`level` counts rows from the top, and several nodes may share one."""

    name: str
    caption: str
    kind: NodeKind
    level: int
    stress: Stress = Stress.NONE


@attrs.frozen(kw_only=True)
class Edge:
    """One move. `details` are the lines under its `title`, and `tooltip` is a whole sentence."""

    source: str
    dest: str
    trigger: str
    title: str
    details: tuple[str, ...]
    tooltip: str
    kind: EdgeKind
    stress: Stress = Stress.NONE


@attrs.frozen(kw_only=True)
class Legend:
    """The meaning of each kind of node and edge, and of each term that stands for a list."""

    nodes: tuple[tuple[NodeKind, str], ...]
    edges: tuple[tuple[EdgeKind, str], ...]
    terms: tuple[tuple[str, str], ...]
    stresses: tuple[tuple[Stress, str], ...] = ()


@attrs.frozen
class Fact:
    """A line of the heading."""

    term: str
    text: str
    stress: Stress = Stress.NONE


# The sentences in one cell of a table.
Cell = tuple[str, ...]


@attrs.frozen
class Table:
    """A row for each operation. The first sentence of a row is the operation's name."""

    columns: tuple[str, ...] = ()
    rows: tuple[tuple[Cell, ...], ...] = ()

    def wrapped(self, width: int) -> Iterator[list[list[str]]]:
        """The lines of each cell, row by row. A last row counts those that there is no room for."""
        room = _MOST_TABLE_LINES
        for n, row in enumerate(self.rows):
            cells = [_cell_lines(cell, width) for cell in row]
            room -= max(map(len, cells))
            if room < 0:
                yield [[f"{len(self.rows) - n:,} more not shown"], *([] for _ in row[1:])]
                return
            yield cells


def _cell_lines(cell: Cell, width: int) -> list[str]:
    lines: list[str] = []
    for text in cell:
        for n, line in enumerate(wrap(text, width)):
            # The indent tells the rest of a sentence from the next sentence.
            line = "  " * bool(n) + line
            if isinstance(text, Judged):
                line = Judged(line, text.stress)
            lines.append(Head(line) if isinstance(text, Head) else line)
    if (more := len(lines) - _MOST_CELL_LINES) > 1:
        lines[_MOST_CELL_LINES:] = [f"{more:,} more lines not shown"]
    return lines


@attrs.frozen(kw_only=True)
class Graph:
    """`title`, `facts` and `table` make a heading above the picture.

    Each of `waits` is an operation and one that waits for it. An `overview` is drawn without its
    nodes and edges. `data` is what only JSON has.
    """

    name: str
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    legend: Legend
    title: str = ""
    facts: tuple[Fact, ...] = ()
    table: Table = Table()
    waits: tuple[tuple[str, str], ...] = ()
    overview: bool = False
    data: Mapping[str, object] = attrs.field(factory=dict, hash=False, repr=False)


def wrap(text: str, width: int) -> list[str]:
    """Lines of at most `width` characters, with control characters spelt out."""
    return textwrap.wrap(printable(text), width, break_on_hyphens=False) or [""]
