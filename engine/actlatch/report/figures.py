"""The report's diagrams. Each is an image, so nothing in one can run or restyle the page."""

from base64 import b64encode
from typing import NamedTuple

from actlatch.admin.admin import Admin
from actlatch.diagrams.diagram import diagram
from actlatch.model.errors import ActlatchError

MOST_OPERATIONS = 8
_MOST_BYTES = 1_000_000


class Figure(NamedTuple):
    """`operation` is None for the lifecycle with the store's counts."""

    operation: str | None
    address: str


class Figures(NamedTuple):
    """`undrawn` counts the operations left out, and `trouble` says why drawing stopped."""

    drawn: list[Figure]
    undrawn: int
    trouble: str | None


def draw(admin: Admin) -> Figures:
    names = list(admin.policy.operations)
    drawn: list[Figure] = []
    room, trouble = _MOST_BYTES, None
    for name in (None, *names[:MOST_OPERATIONS]):
        try:
            if name is None:
                svg = diagram(admin, traffic=True).render("svg")
            else:
                svg = diagram(admin.policy, operation=name).render("svg")
        except ActlatchError as error:
            trouble = str(error)
            break
        address = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
        if len(address) <= room:
            room -= len(address)
            drawn.append(Figure(name, address))
    return Figures(drawn, len(names) - sum(f.operation is not None for f in drawn), trouble)
