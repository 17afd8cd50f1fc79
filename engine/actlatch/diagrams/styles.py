"""Lines and colours, for every format. Each kind differs in its outline as well as its colour."""

from typing import NamedTuple

from actlatch.diagrams.graph import EdgeKind, NodeKind, Stress

INK, _GREY, _BLUE, _AMBER, _PURPLE = "#1f2328", "#57606a", "#0a4fa8", "#9a5b00", "#7a35b8"
_PALE, _PALE_INK, _RED, _GREEN = "#c4cbd2", "#6e7781", "#b3261e", "#116329"


class Look(NamedTuple):
    """`ink` is the colour of the words."""

    style: str
    colour: str
    width: float
    ink: str = INK
    fill: str = "#ffffff"


_NODES = {
    NodeKind.PASSING: Look("rounded", _BLUE, 1.3, fill="#e3eefc"),
    NodeKind.RESTING: Look("solid", _GREY, 1.3),
    NodeKind.ENDING: Look("solid", INK, 1.3, fill="#eceff2"),
    NodeKind.DOUBT: Look("dotted", _AMBER, 2.5, fill="#fff1c9"),
}
_EDGES = {
    EdgeKind.MAIN: Look("solid", _BLUE, 3, _BLUE),
    EdgeKind.PLAIN: Look("solid", _GREY, 1),
    EdgeKind.DOUBT: Look("dotted", _AMBER, 2, _AMBER),
    EdgeKind.OPERATOR: Look("dashed", _PURPLE, 1, _PURPLE),
}
_STRESSED_EDGES = {
    Stress.FAINT: (_PALE, 1, _PALE_INK),
    Stress.SHUT: (_PALE, 1, _PALE_INK),
    Stress.WIDER: (_RED, 4, _RED),
    Stress.NARROWER: (_GREEN, 2, _GREEN),
    Stress.REACHED: (_GREEN, 1, _GREEN),
    Stress.MISSED: (_RED, 3, _RED),
}


def node_look(kind: NodeKind, stress: Stress) -> Look:
    look = _NODES[kind]
    if stress in (Stress.FAINT, Stress.SHUT):
        return Look(look.style, _PALE, 1.3, _PALE_INK)
    if stress in (Stress.WIDER, Stress.NARROWER):
        colour, _, ink = _STRESSED_EDGES[stress]
        return Look(look.style, colour, 2.5, ink)
    return look._replace(width=3) if stress is Stress.TAKEN else look


def edge_look(kind: EdgeKind, stress: Stress) -> Look:
    look = _EDGES[kind]
    if stress in _STRESSED_EDGES:
        return Look(look.style, *_STRESSED_EDGES[stress])
    return look._replace(width=3) if stress is Stress.TAKEN else look
