"""Seeded Hypothesis settings, in a quick form and a long one."""

import pytest
from hypothesis import HealthCheck, given, settings


def seeded(examples, **more):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **more,
    )


def efforts(quick, long):
    """Give a test the argument `examples`: once `quick`, and once, marked as such, `long`."""
    return pytest.mark.parametrize("examples", [quick, pytest.param(long, marks=pytest.mark.long)])


def for_all(examples, *strategies):
    """Check the decorated function at once."""
    return lambda claim: seeded(examples)(given(*strategies)(claim))()
