"""The console's pages for people."""

from actlatch.console.endpoints import Endpoint
from actlatch.console.pages import commands, diagrams, rendering, views

ENDPOINTS: list[Endpoint] = [
    Endpoint("GET", "/", "view", views.needs_you),
    Endpoint("GET", "/actions", "view", views.actions),
    Endpoint("GET", "/action", "view", views.action),
    Endpoint("GET", "/overview", "view", views.overview),
    Endpoint("GET", "/policy", "view", views.policy),
    Endpoint("GET", "/action/diagram", "view", diagrams.of_action),
    Endpoint("GET", "/policy/diagram", "view", diagrams.of_policy),
    Endpoint("GET", "/static/console.css", "view", rendering.style),
    Endpoint("GET", "/static/console.js", "view", rendering.script),
    Endpoint("POST", "/approve", "approve", commands.approve),
    Endpoint("POST", "/reject", "approve", commands.reject),
    Endpoint("POST", "/resolve", "resolve", commands.resolve),
    Endpoint("POST", "/reopen", "resolve", commands.reopen),
    Endpoint("POST", "/evidence", "resolve", commands.evidence),
    Endpoint("POST", "/pause", "pause", commands.pause),
    Endpoint("POST", "/resume", "pause", commands.resume),
]
