"""What is public must work for ever, so a change to it has to be made here too."""

import subprocess
import sys
from types import ModuleType

import actlatch

PUBLIC = [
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
    "diagram",
    "read_requests",
]

HEAVY = {"cattrs", "click", "graphviz", "httpx", "jsonschema", "pytest", "rich"}


def test_the_public_names_are_exactly_these():
    assert sorted(actlatch.__all__) == PUBLIC


def test_the_package_offers_each_public_name_and_no_other():
    offered = [
        name
        for name, value in vars(actlatch).items()
        if not name.startswith("_") and not isinstance(value, ModuleType)
    ]
    assert sorted(offered) == PUBLIC


def test_importing_the_package_loads_no_heavy_library():
    script = "import sys, actlatch; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert {"actlatch", "attrs"} <= loaded
    assert not loaded & HEAVY
