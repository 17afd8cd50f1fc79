"""What is public must work for ever, so a change to it has to be made here too."""

import subprocess
import sys
from types import ModuleType

import pytest

import actlatch

PUBLIC = [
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

HEAVY = {"cattrs", "click", "graphviz", "httpx", "jsonschema", "playwright", "pytest", "rich"}


def test_actlatch_has_only_its_pinned_public_names():
    assert sorted(actlatch.__all__) == PUBLIC


def test_the_package_offers_each_public_name_and_no_other():
    offered = [
        name
        for name in dir(actlatch)
        if not name.startswith("_") and not isinstance(getattr(actlatch, name), ModuleType)
    ]
    assert sorted(offered) == PUBLIC


@pytest.mark.slow
def test_importing_the_package_loads_no_heavy_library():
    script = "import sys; from actlatch import *; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert {"actlatch", "attrs"} <= loaded
    assert not loaded & HEAVY
