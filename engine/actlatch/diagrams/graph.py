"""What a diagram says, apart from any format. Every string here is plain text."""

import textwrap
from enum import StrEnum
from typing import Self

import attrs

from actlatch.model.text import printable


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


@attrs.frozen(kw_only=True)
class Graph:
    """`title` and `facts` make a heading above the picture."""

    name: str
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    legend: Legend
    title: str = ""
    facts: tuple[Fact, ...] = ()


def wrap(text: str, width: int) -> list[str]:
    """Lines of at most `width` characters, with control characters spelt out."""
    return textwrap.wrap(printable(text), width, break_on_hyphens=False) or [""]
