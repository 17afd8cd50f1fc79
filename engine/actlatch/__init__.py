"""At-most-once actions for automation tools and AI agents.

The names below are the public ones. The modules that they come from are private.
"""

from actlatch.adapters.mock import MockAdapter
from actlatch.model.adapter import Attempt, Event, Observation, current_attempt
from actlatch.model.errors import (
    ActlatchError,
    NotSent,
    OperatorError,
    PolicyError,
    Refused,
    RequestError,
    StoreError,
)
from actlatch.model.outcome import Outcome, OutcomeError
from actlatch.model.records import Action, Transition
from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.policy.policy import Policy
from actlatch.runtime.engine import Engine
from actlatch.runtime.request_files import read_requests

__all__ = [
    "Action",
    "ActlatchError",
    "Attempt",
    "Engine",
    "Event",
    "MockAdapter",
    "NotSent",
    "Observation",
    "OperatorError",
    "Outcome",
    "OutcomeError",
    "Policy",
    "PolicyError",
    "Refused",
    "Request",
    "RequestError",
    "State",
    "StoreError",
    "Transition",
    "current_attempt",
    "read_requests",
]
