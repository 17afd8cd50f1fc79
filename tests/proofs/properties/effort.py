"""Seeded Hypothesis settings, in a quick form and a long one."""

import pytest
from hypothesis import HealthCheck, given, settings

from support.sizes import size


def seeded(examples, **more):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        **more,
    )


def efforts(quick, whole):
    """Give a test the argument `examples`: once `quick`, and once as a long proof."""
    long = pytest.param(size(whole // 8, whole), marks=pytest.mark.long)
    return pytest.mark.parametrize("examples", [quick, long])


def for_all(examples, *strategies):
    """Check the decorated function at once."""
    return lambda claim: seeded(examples)(given(*strategies)(claim))()
