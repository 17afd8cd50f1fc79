"""The routes for programs: the JSON API, its OpenAPI document and the metrics."""

from actlatch.console.api.metrics import metrics
from actlatch.console.api.openapi import openapi
from actlatch.console.api.routes import ROUTES
from actlatch.console.endpoints import Endpoint

ENDPOINTS: list[Endpoint] = [
    *(Endpoint(route.method, route.path, route.right, route.handle) for route in ROUTES),
    Endpoint("GET", "/api/openapi.json", None, openapi),
    Endpoint("GET", "/metrics", "view", metrics),
]
