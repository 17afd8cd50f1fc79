"""A graph as DOT. Each kind differs in its outline as well as its colour."""

import hashlib
import html
from collections.abc import Iterable

import graphviz

from actlatch.diagrams.graph import (
    Edge,
    EdgeKind,
    Graph,
    Head,
    Judged,
    Legend,
    Node,
    NodeKind,
    Stress,
    Table,
    wrap,
)
from actlatch.diagrams.styles import INK, edge_look, node_look
from actlatch.model.text import printable

_FONT = "Helvetica,Arial,sans-serif"
_LEGEND_LINE_CHARS = 84
_CELL_CHARS = 23
# Many edges meet at the lowest level, and a wide node keeps their arrowheads apart.
_BOTTOM_WIDTH_INCHES = "9"


def to_dot(graph: Graph, dpi: int | None = None) -> str:
    """The same graph always gives the same text."""
    dot = graphviz.Digraph(graph.name, graph_attr={"dpi": str(dpi)} if dpi else None)
    # The picture brings its own background, so that it reads on a dark page too.
    dot.attr(bgcolor="white", pad="0.25", nodesep="0.14", ranksep="0.45")
    dot.attr(fontname=_FONT, fontsize="14", fontcolor=INK)
    dot.attr("node", shape="box", fontname=_FONT, fontsize="16", fontcolor=INK, margin="0.14,0.08")
    dot.attr("edge", fontname=_FONT, fontsize="14", arrowsize="0.8")
    if graph.title:
        dot.attr(label=_heading(graph), labelloc="t", labeljust="l")
        # Ids in the SVG start with this, so that several pictures can share a page.
        dot.attr(id="d" + hashlib.sha256(ascii(graph).encode()).hexdigest()[:8])
    if graph.waits:
        dot.subgraph(_waits(graph.waits))
    if graph.overview:
        dot.attr(rankdir="LR")
        return str(dot.source)
    main = [edge for edge in graph.edges if edge.kind is EdgeKind.MAIN]
    in_line = {name for edge in main for name in (edge.source, edge.dest)}
    for node in graph.nodes:
        dot.node(node.name, group="main" if node.name in in_line else None, **_node(node))
    levels = {node.name: node.level for node in graph.nodes}
    for edge in graph.edges:
        span = abs(levels[edge.dest] - levels[edge.source])
        # A way back to the top arrives from the left, clear of the edges that leave there.
        ports = {"headport": "w"} if levels[edge.dest] == 0 else {}
        dot.edge(edge.source, edge.dest, minlen=str(span), **ports, **_edge(edge))
    # Pinning the lowest level lets edges climb from it and still count when dot avoids crossings.
    bottom = graphviz.Digraph(graph_attr={"rank": "max"})
    for node in graph.nodes:
        if node.level == max(levels.values()):
            bottom.node(node.name, width=_BOTTOM_WIDTH_INCHES)
    if graph.title:
        # The heading has taken the graph's one label. A cluster brings a second, for the legend.
        with dot.subgraph(name="cluster_legend") as cluster:
            cluster.attr(label=_legend(graph.legend), labelloc="b", labeljust="c", peripheries="0")
            cluster.attr(margin="0")
            cluster.subgraph(bottom)
    else:
        dot.attr(label=_legend(graph.legend))
        dot.subgraph(bottom)
    return str(dot.source)


def _waits(waits: tuple[tuple[str, str], ...]) -> graphviz.Digraph:
    cluster = graphviz.Digraph("cluster_waits")
    cluster.attr(label="<<b>order of steps</b>>", labelloc="t", labeljust="l", color="#c4cbd2")
    # Numbered, since an operation may be named like a state.
    names = dict.fromkeys(name for pair in waits for name in pair)
    ids = {name: f"step{n}" for n, name in enumerate(names)}
    for name, id in ids.items():
        label = "<br/>".join(map(_text, wrap(name, _CELL_CHARS)))
        cluster.node(id, f"<{label}>", style="rounded", fontsize="14")
    for first, then in waits:
        cluster.edge(ids[first], ids[then], " then ")
    return cluster


def _text(text: str) -> str:
    """Graphviz reads `\\N` and its kin even inside an HTML label, and refuses an empty tag."""
    return html.escape(printable(text)).replace("\\", "\\\\") or " "


def _node(node: Node) -> dict[str, str]:
    look = node_look(node.kind, node.stress)
    caption = f'<font point-size="14">{_text(node.caption)}</font>'
    return {
        "label": f"<<b>{_text(node.name)}</b><br/>{caption}>",
        "style": f"{look.style},filled",
        "color": look.colour,
        "fillcolor": look.fill,
        "fontcolor": look.ink,
        "penwidth": str(look.width),
        "peripheries": "2" if node.kind is NodeKind.ENDING else "1",
    }


def _detail(line: str, kind: EdgeKind) -> str:
    if isinstance(line, Judged) and line.stress is not Stress.NONE:
        return f'<font color="{edge_look(kind, line.stress).ink}">{_text(line)}</font>'
    return f"<u>{_text(line)}</u>" if isinstance(line, Head) else _text(line)


def _edge(edge: Edge) -> dict[str, str]:
    look = edge_look(edge.kind, edge.stress)
    lines = [_title(edge.title, edge.stress)]
    lines += (_detail(line, edge.kind) for line in edge.details)
    tooltip = graphviz.escape(html.escape(printable(edge.tooltip)))
    head = "empty" if edge.kind is EdgeKind.OPERATOR else "normal"
    return {
        "label": _label(_lines(lines), padding=5),
        "tooltip": tooltip,
        "labeltooltip": tooltip,
        "style": look.style,
        "color": look.colour,
        "fontcolor": look.ink,
        "penwidth": str(look.width),
        "arrowhead": "tee" if edge.stress is Stress.SHUT else head,
        "weight": "100" if edge.kind is EdgeKind.MAIN else "1",
    }


def _title(text: str, stress: Stress) -> str:
    tag = {Stress.SHUT: "s", Stress.FAINT: "i"}.get(stress, "b")
    return f"<{tag}>{_text(text)}</{tag}>"


def _heading(graph: Graph) -> str:
    title = _lines(f"<b>{_text(line)}</b>" for line in wrap(graph.title, 64))
    rows = [_cell(f'<font point-size="20">{title}</font>', 'align="left" colspan="2"')]
    for fact in graph.facts:
        ink = f'<font point-size="14" color="{edge_look(EdgeKind.PLAIN, fact.stress).ink}">'
        lines = _lines(map(_text, wrap(fact.text, _LEGEND_LINE_CHARS)))
        rows.append(
            _cell(f"{ink}<b>{_text(fact.term)}</b></font>", 'align="left" valign="top" width="80"')
            + _cell(f"{ink}{lines}</font>", 'align="left" width="620"')
        )
    parts = [_table(rows, 'border="0" cellpadding="3"')]
    if graph.table.rows:
        parts.append(_grid(graph.table))
    return "<" + _table(map(_cell, parts), 'border="0" cellpadding="10"') + ">"


def _grid(table: Table) -> str:
    def line(text: str) -> str:
        return f"<b>{_text(text)}</b>" if isinstance(text, Head) else _detail(text, EdgeKind.PLAIN)

    looks = 'align="left" valign="top" balign="left"'
    rows = ["".join(_cell(line(Head(c)), f'{looks} bgcolor="#e3eefc"') for c in table.columns)]
    for n, cells in enumerate(table.wrapped(_CELL_CHARS)):
        stripe = f'{looks} bgcolor="{"#f3f5f7" if n % 2 else "#ffffff"}"'
        rows.append("".join(_cell(_lines(map(line, cell)) or " ", stripe) for cell in cells))
    return _table(rows, 'border="1" color="#c4cbd2" cellpadding="6"')


def _legend(legend: Legend) -> str:
    """A table and not a subgraph, so that every node is a state and every edge a move."""
    nodes = "".join(_cell(_node_sample(kind, text), "") for kind, text in legend.nodes)
    edges = "".join(_cell(_edge_sample(kind, text), "") for kind, text in legend.edges)
    stresses = "".join(
        _cell(_edge_sample(EdgeKind.PLAIN, text, stress), "") for stress, text in legend.stresses
    )
    terms = [
        _cell(f"<b>{_text(term)}</b>", 'align="left" valign="top"')
        + _cell(_lines(map(_text, wrap(meaning, _LEGEND_LINE_CHARS))))
        for term, meaning in legend.terms
    ]
    samples = _table(filter(None, [nodes, edges, stresses]), 'border="0" cellpadding="3"')
    key = _table(
        [_cell(samples, 'colspan="2"'), *terms], 'border="1" color="#c4cbd2" cellpadding="4"'
    )
    return _label(key, padding=12)


def _node_sample(kind: NodeKind, text: str) -> str:
    style, colour, _, _, fill = node_look(kind, Stress.NONE)
    looks = f'border="{2 if kind is NodeKind.DOUBT else 1}" color="{colour}" style="{style}"'
    box = _table([_cell(_text(text), 'width="120"')], f'{looks} bgcolor="{fill}" cellpadding="4"')
    return _table([_cell(box, "")], f'{looks} cellpadding="2"') if kind is NodeKind.ENDING else box


def _edge_sample(kind: EdgeKind, text: str, stress: Stress = Stress.NONE) -> str:
    style, colour, width, _, _ = edge_look(kind, stress)
    looks = f'border="{width}" sides="b" color="{colour}" style="{style}" width="130"'
    words = _text(text) if stress is Stress.NONE else _title(text, stress)
    return _table([_cell(words, looks)], 'border="0" cellpadding="3"')


def _label(content: str, padding: int) -> str:
    return "<" + _table([_cell(content)], f'border="0" cellpadding="{padding}"') + ">"


def _lines(lines: Iterable[str]) -> str:
    return "".join(f'{line}<br align="left"/>' for line in lines)


def _cell(content: str, looks: str = 'align="left"') -> str:
    return f"<td {looks}>{content}</td>"


def _table(rows: Iterable[str], looks: str) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table cellborder="0" cellspacing="0" {looks}>{body}</table>'
