"""The diagrams. Each is an image with its own URL, so that no page waits for Graphviz."""

import shutil
from functools import lru_cache

from starlette.responses import Response

from actlatch.admin.browsing import Browsing
from actlatch.console.endpoints import HttpError, Visit
from actlatch.console.pages import inputs
from actlatch.diagrams.diagram import Diagram, diagram
from actlatch.diagrams.views.action import action_graph
from actlatch.model.errors import ActlatchError


def can_draw() -> bool:
    return shutil.which("dot") is not None


def of_action(visit: Visit) -> Response:
    id = inputs.parameter(visit, "id") or ""
    context = Browsing.of(visit.admin).contexts([id]).get(id)
    if context is None:
        raise HttpError(404, "There is no action with that id.")
    return _image(Diagram(action_graph(visit.admin, id, [context.run] if context.run else [])))


def of_policy(visit: Visit) -> Response:
    operation = inputs.choice(visit, "operation", visit.admin.policy.operations)
    return _image(diagram(visit.admin, operation=operation))


def _image(drawing: Diagram) -> Response:
    try:
        return Response(_svg(drawing), media_type="image/svg+xml")
    except ActlatchError as error:
        raise HttpError(404, str(error)) from None


@lru_cache(maxsize=64)
def _svg(drawing: Diagram) -> bytes:
    return drawing.render("svg")
