"""A graph as data: the table's rows, with what the diagram says of each."""

import json

from actlatch.diagrams.graph import Edge, Graph
from actlatch.explore.reach import ROWS
from actlatch.lifecycle.table import ACTION_GUARDS, GUARDS
from actlatch.model.states import State


def to_json(graph: Graph) -> str:
    """The same graph always gives the same text."""
    data = {
        "name": graph.name,
        "title": graph.title or None,
        "facts": [{"term": fact.term, "text": fact.text} for fact in graph.facts],
        "states": [
            {"name": node.name, "kind": node.kind, "caption": node.caption} for node in graph.nodes
        ],
        "transitions": [*map(_transition, graph.edges)],
        "guards": GUARDS | ACTION_GUARDS,
        **graph.data,
    }
    return json.dumps(data, indent=2) + "\n"


def _transition(edge: Edge) -> dict[str, object]:
    row = ROWS[State(edge.source), edge.trigger, State(edge.dest)]
    return {
        "source": edge.source,
        "trigger": row.trigger,
        "state": edge.dest,
        "by": row.by,
        "when": row.when,
        "modes": row.modes,
        "guards": row.guards,
        "any_of": row.any_of,
        "unless": row.unless,
        "word": row.word,
        "opt_in": row.opt_in,
        "label": edge.details,
        "mark": edge.stress,
    }
