"""What a diagram says, apart from any format. Every string here is plain text."""

from enum import StrEnum

import attrs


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


@attrs.frozen(kw_only=True)
class Node:
    """`level` counts rows from the top, and several nodes may share one."""

    name: str
    caption: str
    kind: NodeKind
    level: int


@attrs.frozen(kw_only=True)
class Edge:
    """One move. `details` are the lines under its `title`, and `tooltip` is a whole sentence."""

    source: str
    dest: str
    title: str
    details: tuple[str, ...]
    tooltip: str
    kind: EdgeKind


@attrs.frozen(kw_only=True)
class Legend:
    """The meaning of each kind of node and edge, and of each term that stands for a list."""

    nodes: tuple[tuple[NodeKind, str], ...]
    edges: tuple[tuple[EdgeKind, str], ...]
    terms: tuple[tuple[str, str], ...]


@attrs.frozen(kw_only=True)
class Graph:
    name: str
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    legend: Legend
