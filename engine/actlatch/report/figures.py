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
    """`overview` is the address of the policy's picture, if it has several operations.

    `undrawn` counts those without a picture of their own, and `trouble` says why drawing stopped.
    """

    overview: str | None
    drawn: list[Figure]
    undrawn: int
    trouble: str | None


def draw(admin: Admin) -> Figures:
    names = list(admin.policy.operations)
    drawn: list[Figure] = []
    room, trouble, overview = _MOST_BYTES, None, None
    for name in (None, *names[:MOST_OPERATIONS]):
        try:
            if name is None:
                svg = diagram(admin, traffic=True).render("svg")
                if len(names) > 1:
                    rows = _address(diagram(admin.policy).render("svg"))
                    overview = rows if len(rows) <= _MOST_BYTES // 2 else None
                    room -= len(overview or "")
            else:
                svg = diagram(admin.policy, operation=name).render("svg")
        except ActlatchError as error:
            trouble = str(error)
            break
        address = _address(svg)
        if len(address) <= room:
            room -= len(address)
            drawn.append(Figure(name, address))
    undrawn = len(names) - sum(figure.operation is not None for figure in drawn)
    return Figures(overview, drawn, undrawn, trouble)


def _address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
