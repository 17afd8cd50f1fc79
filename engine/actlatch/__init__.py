"""At-most-once actions for automation tools and AI agents.

The names below are the public ones. The modules that they come from are private, and each is loaded
at the first use of one of its names: `actlatch hook` starts for every tool call, and needs few.
"""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from actlatch import console as console
    from actlatch.adapters.mock import MockAdapter
    from actlatch.diagrams.diagram import diagram
    from actlatch.engine import Engine
    from actlatch.forms.browser_form import BrowserForm
    from actlatch.model.adapter import Attempt, Event, Observation, current_attempt
    from actlatch.model.errors import (
        ActlatchError,
        InDoubt,
        NotSent,
        OperatorError,
        PolicyError,
        Refused,
        RequestError,
        StoreError,
    )
    from actlatch.model.outcome import Outcome, OutcomeError
    from actlatch.model.receipt import Receipt
    from actlatch.model.records import Action, Transition
    from actlatch.model.request import Request
    from actlatch.model.states import State
    from actlatch.policy.policy import Policy
    from actlatch.request_files import read_requests

__all__ = [
    "Action",
    "ActlatchError",
    "Attempt",
    "BrowserForm",
    "Engine",
    "Event",
    "InDoubt",
    "MockAdapter",
    "NotSent",
    "Observation",
    "OperatorError",
    "Outcome",
    "OutcomeError",
    "Policy",
    "PolicyError",
    "Receipt",
    "Refused",
    "Request",
    "RequestError",
    "State",
    "StoreError",
    "Transition",
    "current_attempt",
    "diagram",
    "read_requests",
]

_HOMES = {
    "adapters.mock": ("MockAdapter",),
    "model.adapter": ("Attempt", "Event", "Observation", "current_attempt"),
    "model.errors": (
        "ActlatchError",
        "InDoubt",
        "NotSent",
        "OperatorError",
        "PolicyError",
        "Refused",
        "RequestError",
        "StoreError",
    ),
    "model.outcome": ("Outcome", "OutcomeError"),
    "model.receipt": ("Receipt",),
    "model.records": ("Action", "Transition"),
    "model.request": ("Request",),
    "model.states": ("State",),
    "policy.policy": ("Policy",),
    "diagrams.diagram": ("diagram",),
    "forms.browser_form": ("BrowserForm",),
    "engine": ("Engine",),
    "request_files": ("read_requests",),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "console":
            # Left out of `__all__`, since it needs an extra.
            return _importlib.import_module(f"{__name__}.console")
        for home, names in _HOMES.items():
            if name in names:
                value = getattr(_importlib.import_module(f"{__name__}.{home}"), name)
                globals()[name] = value
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
