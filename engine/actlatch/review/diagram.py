"""Diagrams, as text or as pictures."""

import attrs

from actlatch.model.errors import ActlatchError
from actlatch.model.text import printable, suggestion
from actlatch.review.graph import Graph
from actlatch.review.lifecycle_graph import lifecycle_graph

FORMATS = ("dot", "svg", "png")

_PNG_DPI = 144


@attrs.frozen
class Diagram:
    """A drawing that is not yet in any format."""

    _graph: Graph = attrs.field(repr=False)

    def render(self, format: str) -> bytes:
        """The diagram as `dot`, `svg` or `png`.

        A picture needs Graphviz's `dot` program, and raises `ActlatchError` without it.
        """
        from actlatch.review.dot import to_dot

        if format not in FORMATS:
            raise ActlatchError(
                f"{printable(format, 40)} is not a diagram format. {suggestion(format, FORMATS)}"
            )
        source = to_dot(self._graph, dpi=_PNG_DPI if format == "png" else None).encode()
        return source if format == "dot" else _draw(source, format)


def diagram() -> Diagram:
    """The lifecycle, drawn from the table that the engine runs."""
    return Diagram(lifecycle_graph())


def _draw(source: bytes, format: str) -> bytes:
    import graphviz

    try:
        return bytes(graphviz.pipe("dot", format, source, quiet=True))
    except graphviz.ExecutableNotFound:
        raise ActlatchError(
            f"Drawing {format.upper()} needs the program `dot`. Install Graphviz "
            "(`apt install graphviz`, `brew install graphviz` or `winget install graphviz`), "
            "or ask for the format dot, which needs no program."
        ) from None
    except graphviz.CalledProcessError as error:
        complaint = printable(error.stderr.decode(errors="replace").strip(), 300)
        raise ActlatchError(f"Graphviz could not draw {format.upper()}: {complaint}") from None
    except OSError as error:
        raise ActlatchError(f"Cannot run Graphviz's program `dot`: {error.strerror}.") from None
