"""A graph as DOT. Each kind differs in its outline as well as its colour."""

import html
import textwrap
from collections.abc import Iterable

import graphviz

from actlatch.model.text import printable
from actlatch.review.graph import Edge, EdgeKind, Graph, Legend, Node, NodeKind

_FONT = "Helvetica,Arial,sans-serif"
_INK, _GREY, _BLUE, _AMBER, _PURPLE = "#1f2328", "#57606a", "#0a4fa8", "#9a5b00", "#7a35b8"
_LEGEND_LINE_CHARS = 84
# Many edges meet at the lowest level, and a wide node keeps their arrowheads apart.
_BOTTOM_WIDTH_INCHES = "9"

# The style, border colour and fill of each kind of node.
_NODES = {
    NodeKind.PASSING: ("rounded", _BLUE, "#e3eefc"),
    NodeKind.RESTING: ("solid", _GREY, "#ffffff"),
    NodeKind.ENDING: ("solid", _INK, "#eceff2"),
    NodeKind.DOUBT: ("dotted", _AMBER, "#fff1c9"),
}
# The style, colour and width of each kind of edge.
_EDGES = {
    EdgeKind.MAIN: ("solid", _BLUE, 3),
    EdgeKind.PLAIN: ("solid", _GREY, 1),
    EdgeKind.DOUBT: ("dotted", _AMBER, 2),
    EdgeKind.OPERATOR: ("dashed", _PURPLE, 1),
}


def to_dot(graph: Graph, dpi: int | None = None) -> str:
    """The same graph always gives the same text."""
    dot = graphviz.Digraph(graph.name, graph_attr={"dpi": str(dpi)} if dpi else None)
    # The picture brings its own background, so that it reads on a dark page too.
    dot.attr(bgcolor="white", pad="0.25", nodesep="0.2", ranksep="0.45")
    dot.attr(fontname=_FONT, fontsize="13", fontcolor=_INK, label=_legend(graph.legend))
    dot.attr("node", shape="box", fontname=_FONT, fontsize="16", fontcolor=_INK, margin="0.14,0.08")
    dot.attr("edge", fontname=_FONT, fontsize="14", arrowsize="0.8")
    main = [edge for edge in graph.edges if edge.kind is EdgeKind.MAIN]
    in_line = {name for edge in main for name in (edge.source, edge.dest)}
    for node in graph.nodes:
        dot.node(node.name, group="main" if node.name in in_line else None, **_node(node))
    levels = {node.name: node.level for node in graph.nodes}
    for edge in graph.edges:
        span = abs(levels[edge.dest] - levels[edge.source])
        # A way back to the top arrives from above, clear of the edges that leave there.
        ports = {"headport": "n"} if levels[edge.dest] == 0 else {}
        dot.edge(edge.source, edge.dest, minlen=str(span), **ports, **_edge(edge))
    # Pinning the lowest level lets edges climb from it and still count when dot avoids crossings.
    with dot.subgraph(graph_attr={"rank": "max"}) as bottom:
        for node in graph.nodes:
            if node.level == max(levels.values()):
                bottom.node(node.name, width=_BOTTOM_WIDTH_INCHES)
    return str(dot.source)


def _text(text: str) -> str:
    """Graphviz reads `\\N` and its kin even inside an HTML label."""
    return html.escape(printable(text)).replace("\\", "\\\\")


def _node(node: Node) -> dict[str, str]:
    style, colour, fill = _NODES[node.kind]
    caption = f'<font point-size="12">{_text(node.caption)}</font>'
    return {
        "label": f"<<b>{_text(node.name)}</b><br/>{caption}>",
        "style": f"{style},filled",
        "color": colour,
        "fillcolor": fill,
        "penwidth": "2.5" if node.kind is NodeKind.DOUBT else "1.3",
        "peripheries": "2" if node.kind is NodeKind.ENDING else "1",
    }


def _edge(edge: Edge) -> dict[str, str]:
    style, colour, width = _EDGES[edge.kind]
    lines = [f"<b>{_text(edge.title)}</b>", *map(_text, edge.details)]
    tooltip = graphviz.escape(html.escape(printable(edge.tooltip)))
    return {
        "label": _label(_lines(lines), padding=5),
        "tooltip": tooltip,
        "labeltooltip": tooltip,
        "style": style,
        "color": colour,
        "fontcolor": _INK if edge.kind is EdgeKind.PLAIN else colour,
        "penwidth": str(width),
        "arrowhead": "empty" if edge.kind is EdgeKind.OPERATOR else "normal",
        "weight": "100" if edge.kind is EdgeKind.MAIN else "1",
    }


def _legend(legend: Legend) -> str:
    """A table and not a subgraph, so that every node is a state and every edge a move."""
    nodes = "".join(_cell(_node_sample(kind, text), "") for kind, text in legend.nodes)
    edges = "".join(_cell(_edge_sample(kind, text), "") for kind, text in legend.edges)
    terms = [
        _cell(f"<b>{_text(term)}</b>", 'align="left" valign="top"')
        + _cell(_lines(map(_text, textwrap.wrap(meaning, _LEGEND_LINE_CHARS))))
        for term, meaning in legend.terms
    ]
    samples = _table([nodes, edges], 'border="0" cellpadding="3"')
    key = _table(
        [_cell(samples, 'colspan="2"'), *terms], 'border="1" color="#c4cbd2" cellpadding="4"'
    )
    return _label(key, padding=12)


def _node_sample(kind: NodeKind, text: str) -> str:
    style, colour, fill = _NODES[kind]
    looks = f'border="{2 if kind is NodeKind.DOUBT else 1}" color="{colour}" style="{style}"'
    box = _table([_cell(_text(text), 'width="120"')], f'{looks} bgcolor="{fill}" cellpadding="4"')
    return _table([_cell(box, "")], f'{looks} cellpadding="2"') if kind is NodeKind.ENDING else box


def _edge_sample(kind: EdgeKind, text: str) -> str:
    style, colour, width = _EDGES[kind]
    looks = f'border="{width}" sides="b" color="{colour}" style="{style}" width="130"'
    return _table([_cell(_text(text), looks)], 'border="0" cellpadding="3"')


def _label(content: str, padding: int) -> str:
    return "<" + _table([_cell(content)], f'border="0" cellpadding="{padding}"') + ">"


def _lines(lines: Iterable[str]) -> str:
    return "".join(f'{line}<br align="left"/>' for line in lines)


def _cell(content: str, looks: str = 'align="left"') -> str:
    return f"<td {looks}>{content}</td>"


def _table(rows: Iterable[str], looks: str) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table cellborder="0" cellspacing="0" {looks}>{body}</table>'
