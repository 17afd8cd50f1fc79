"""A graph as a Mermaid flowchart."""

import json
import re
from collections.abc import Iterable
from itertools import pairwise

from actlatch.diagrams.graph import Edge, EdgeKind, Graph, Head, NodeKind, Stress, Table, wrap
from actlatch.diagrams.styles import INK, Look, edge_look, node_look
from actlatch.model.text import printable

_SHAPES = {
    NodeKind.PASSING: ("([", "])", "round"),
    NodeKind.RESTING: ("[", "]", "box"),
    NodeKind.ENDING: ("[[", "]]", "double box"),
    NodeKind.DOUBT: ("{{", "}}", "hexagon"),
}
_EDGE_NAMES = {
    EdgeKind.MAIN: "thick blue",
    EdgeKind.PLAIN: "thin",
    EdgeKind.DOUBT: "dotted",
    EdgeKind.OPERATOR: "dashed",
}
_STRESS_NAMES = {
    Stress.FAINT: "pale",
    Stress.SHUT: "crossed",
    Stress.TAKEN: "thick",
    Stress.WIDER: "red",
    Stress.NARROWER: "green",
    Stress.REACHED: "green",
    Stress.MISSED: "red",
}
_DASHES = {"dotted": ",stroke-dasharray:2 4", "dashed": ",stroke-dasharray:8 5"}
_NOTE_LINE_CHARS = 72
_SETTINGS = {
    "theme": "neutral",
    "themeVariables": {"edgeLabelBackground": "#ffffff"},
    "flowchart": {"wrappingWidth": 800, "nodeSpacing": 20, "rankSpacing": 30},
}

# Mermaid reads Markdown, HTML and directives inside a label, so all but harmless characters are
# written by number. It also takes any line that holds "direction TB" for a command.
_HARMLESS = re.compile(r"(?<!direction) |[^\W_]|,|:(?= )|(?<=[^\W_])[-_](?=[^\W_])")
# It looks for icons, mathematics, line breaks and its own placeholders after the numbers are read.
# An empty tag breaks those up.
_LATE_SYNTAX = re.compile(r"(?<=#36;)(?=#36;)|(?<=#58;)(?=fa)|(?<=#92;)(?=n)|(?<=\ufb02)|(?=\xdf)")


def to_mermaid(graph: Graph) -> str:
    """The same graph always gives the same text."""
    # The picture brings its own background and theme, so that it reads on a dark page too.
    lines = [
        f"%%{{init: {json.dumps(_SETTINGS)}}}%%",
        "flowchart TB",
        'subgraph page[" "]',
        "direction TB",
    ]
    lines += [] if graph.overview else _lifecycle(graph)
    # Each of these stands above the next.
    column = []
    if graph.title:
        title = map(Head, wrap(graph.title, _NOTE_LINE_CHARS))
        lines += _note("heading", [*title, *_terms((f.term, f.text) for f in graph.facts)])
        column.append("heading")
    if graph.table.rows:
        lines += _note("rows", _rows(graph.table))
        column.append("rows")
    if graph.waits:
        waits = (("", f"{then} waits for {first}") for first, then in graph.waits)
        lines += _note("waits", [Head("order of steps"), *_terms(waits)])
        column.append("waits")
    column += [] if graph.overview else [graph.nodes[0].name]
    lines += (f"{above} ~~~ {below}" for above, below in pairwise(column))
    lines += ["end", "style page fill:#ffffff,stroke:none"]
    return "\n".join(lines) + "\n"


def _lifecycle(graph: Graph) -> list[str]:
    lines = []
    # Mermaid lays edges out in their order, and keeps the first ones straightest.
    edges = sorted(graph.edges, key=lambda edge: edge.kind is not EdgeKind.MAIN)
    for node in graph.nodes:
        opening, closing, _ = _SHAPES[node.kind]
        look = node_look(node.kind, node.stress)
        lines += [
            f"{node.name}{opening}{_label([Head(node.name), node.caption])}{closing}",
            f"style {node.name} fill:{look.fill},color:{look.ink},{_stroke(look)}",
        ]
    lines += map(_edge, edges)
    for n, edge in enumerate(edges):
        lines.append(f"linkStyle {n} {_stroke(edge_look(edge.kind, edge.stress))}")
    lines += _note("legend", _legend(graph))
    lines.append(f"{max(graph.nodes, key=lambda node: node.level).name} ~~~ legend")
    return lines


def _rows(table: Table) -> list[str]:
    """A flowchart has no tables, so each row is a name with its cells under it."""
    lines: list[str] = []
    for first, *cells in table.wrapped(_NOTE_LINE_CHARS):
        lines.append(Head(", ".join(first)))
        named = zip(table.columns[1:], cells, strict=True)
        lines += _terms(
            (column, ", ".join(cell).replace(",   ", " ")) for column, cell in named if cell
        )
    return lines


def _text(text: str) -> str:
    text = printable(text)
    coded = (c if _HARMLESS.match(text, n) else f"#{ord(c)};" for n, c in enumerate(text))
    return _LATE_SYNTAX.sub("<wbr>", "".join(coded))


def _label(lines: Iterable[str]) -> str:
    parts = (f"<b>{_text(line)}</b>" if isinstance(line, Head) else _text(line) for line in lines)
    return '"' + "<br>".join(parts) + '"'


def _stroke(look: Look) -> str:
    return f"stroke:{look.colour},stroke-width:{look.width}px{_DASHES.get(look.style, '')}"


def _edge(edge: Edge) -> str:
    pale = edge.stress in (Stress.FAINT, Stress.SHUT)
    label = _label([edge.title if pale else Head(edge.title), *edge.details])
    arrow = "--x" if edge.stress is Stress.SHUT else "-->"
    return f"{edge.source} {arrow}|{label}| {edge.dest}"


def _terms(pairs: Iterable[tuple[str, str]]) -> list[str]:
    return [
        line
        for term, text in pairs
        for line in wrap(f"{term}: {text}" if term else text, _NOTE_LINE_CHARS)
    ]


def _legend(graph: Graph) -> list[str]:
    legend = graph.legend
    shapes = ", ".join(f"{_SHAPES[kind][2]} = {text}" for kind, text in legend.nodes)
    lines = [f"{_EDGE_NAMES[kind]} = {text}" for kind, text in legend.edges]
    lines += (f"{_STRESS_NAMES[stress]} = {text}" for stress, text in legend.stresses)
    return _terms([("states", shapes), ("moves", ", ".join(lines)), *legend.terms])


def _note(name: str, lines: list[str]) -> list[str]:
    looks = f"fill:#ffffff,color:{INK},stroke:#c4cbd2,text-align:left"
    return [f"{name}[{_label(lines)}]", f"style {name} {looks}"]
