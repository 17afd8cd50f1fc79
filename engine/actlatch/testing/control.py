"""Showing that a guard is why nothing arrived."""

import inspect
import time
from collections.abc import Callable
from typing import Any

from actlatch.drivers.sync import run_in_new_loop
from actlatch.testing.effects import Effects, watch


def control_and_guarded(
    scenario: Callable[[bool], Any], *, effects: Effects, wait: float = 0
) -> Any:
    """Run `scenario(False)`, which must have an effect, then `scenario(True)`, which must not.

    Effects are counted `wait` seconds after each run. Returns what the guarded run returned, or
    raises `AssertionError`.
    """
    __tracebackhide__ = True

    def run(guarded: bool) -> tuple[Any, int]:
        arrived = watch(effects)
        value = scenario(guarded)
        if inspect.isawaitable(value):
            value = run_in_new_loop(value)
        time.sleep(wait)
        return value, len(arrived())

    # In this order a late effect can fail the check, and never pass it.
    if not run(False)[1]:
        raise AssertionError(
            "The control never arrived, so a silent guarded run proves nothing. If it uses "
            'actlatch_engine, which mocks by default, pass mode="live" for the control.'
        )
    value, leaked = run(True)
    if leaked:
        raise AssertionError(f"The guarded run must have no effect, but {leaked} arrived.")
    return value
