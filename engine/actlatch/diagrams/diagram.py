"""Diagrams, as text or as pictures."""

import attrs

from actlatch.admin.admin import Admin
from actlatch.admin.base import AdminBase
from actlatch.diagrams.graph import Graph
from actlatch.model.errors import ActlatchError
from actlatch.model.text import printable, suggestion
from actlatch.policy.policy import Policy

FORMATS = ("dot", "mermaid", "svg", "png", "json")
SUFFIXES = {
    ".svg": "svg",
    ".png": "png",
    ".mmd": "mermaid",
    ".mermaid": "mermaid",
    ".dot": "dot",
    ".gv": "dot",
    ".json": "json",
}

_PNG_DPI = 144


@attrs.frozen
class Diagram:
    """A drawing that is not yet in any format. A notebook shows it inline."""

    _graph: Graph = attrs.field(repr=False)

    def render(self, format: str) -> bytes:
        """The diagram as `dot`, `mermaid`, `svg`, `png` or `json`.

        A picture needs Graphviz's `dot` program, and raises `ActlatchError` without it.
        """
        from actlatch.diagrams.dot import to_dot
        from actlatch.diagrams.json_table import to_json
        from actlatch.diagrams.mermaid import to_mermaid

        if format not in FORMATS:
            raise ActlatchError(
                f"{printable(format, 40)} is not a diagram format. {suggestion(format, FORMATS)}"
            )
        if format == "json":
            return to_json(self._graph).encode()
        if format == "mermaid":
            return to_mermaid(self._graph).encode()
        source = to_dot(self._graph, dpi=_PNG_DPI if format == "png" else None).encode()
        return source if format == "dot" else _draw(source, format)

    def _repr_mimebundle_(self, **_choices: object) -> dict[str, str]:
        try:
            return {"image/svg+xml": self.render("svg").decode()}
        except ActlatchError as error:
            # JupyterLab draws Mermaid itself, so a notebook can do without Graphviz.
            return {"text/vnd.mermaid": self.render("mermaid").decode(), "text/plain": str(error)}


def diagram(
    source: Policy | AdminBase | None = None,
    *,
    against: Policy | None = None,
    action: str | None = None,
    traffic: bool = False,
    operation: str | None = None,
) -> Diagram:
    """The lifecycle, or with a policy or an engine as `source`, what that allows.

    `against` is an older policy, and draws what changed. `action` is an id, and draws its path.
    `traffic` draws the store's counts. Those two need an engine. `operation` leaves the others out.
    """
    from actlatch.diagrams.views.lifecycle import lifecycle_graph
    from actlatch.diagrams.views.policy import policy_graph

    if not isinstance(source, Policy | AdminBase | None) or not isinstance(against, Policy | None):
        raise TypeError('Give a Policy, such as Policy.load("actlatch.toml"), or an Engine.')
    if (against is not None) + (action is not None) + bool(traffic) > 1:
        raise TypeError("Give only one of against, action and traffic.")
    if action is not None and operation is not None:
        raise TypeError("An action has one operation. Leave operation out.")
    if action is not None or traffic:
        from actlatch.diagrams.views.action import action_graph
        from actlatch.diagrams.views.traffic import traffic_graph

        if not isinstance(source, AdminBase):
            raise TypeError("action and traffic come from a store. Give an Engine first.")
        admin = Admin.of(source)
        return Diagram(
            traffic_graph(admin, operation) if action is None else action_graph(admin, action)
        )
    if source is None:
        if against is not None or operation is not None:
            raise TypeError("against and operation need a Policy or an Engine first.")
        return Diagram(lifecycle_graph())
    policy = source if isinstance(source, Policy) else source.policy
    if against is not None:
        from actlatch.diagrams.views.change import change_graph

        return Diagram(change_graph(against, policy, operation))
    if isinstance(source, Policy):
        return Diagram(policy_graph(policy, policy.mode, operation))
    setting = Admin.of(source).setting
    return Diagram(policy_graph(policy, setting.mode, operation, tuple(setting.guards)))


def _draw(source: bytes, format: str) -> bytes:
    import graphviz

    try:
        return bytes(graphviz.pipe("dot", format, source, quiet=True))
    except graphviz.ExecutableNotFound:
        raise ActlatchError(
            f"Drawing {format.upper()} needs the program `dot`. Install Graphviz "
            "(`apt install graphviz`, `brew install graphviz` or `winget install graphviz`), "
            "or ask for dot or mermaid, which need no program."
        ) from None
    except graphviz.CalledProcessError as error:
        complaint = printable(error.stderr.decode(errors="replace").strip(), 300)
        raise ActlatchError(f"Graphviz could not draw {format.upper()}: {complaint}") from None
    except OSError as error:
        raise ActlatchError(f"Cannot run Graphviz's program `dot`: {error.strerror}.") from None
