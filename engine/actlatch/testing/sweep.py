"""The crash sweep: kill a flow at each step in turn, run it again, and count what arrived."""

import itertools
import json
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from actlatch.testing.effects import Effects, identity, watch

Flow = Callable[[Path], object]


def crash_sweep(flow: Flow, *, effects: Effects, timeout: float = 60) -> dict[str, list[Any]]:
    """Raise `AssertionError` if a crash and a restart make `flow(folder)` repeat an effect.

    The flow makes its own engine, with the store inside `folder`. It runs in a forked child, which
    gets SIGKILL before or after one commit or adapter call, and then in another child on the same
    folder. Each child has `timeout` seconds. Returns what arrived, for each place of death.
    """
    __tracebackhide__ = True
    with tempfile.TemporaryDirectory(prefix="actlatch-sweep-") as scratch:

        def live(name: str, stop_at: int | None = None, restart: str | None = None) -> str | None:
            folder = Path(scratch, name).resolve()
            folder.mkdir(exist_ok=True)
            return _live(flow, folder, stop_at, restart, timeout)

        arrived = watch(effects)
        live("calm")
        calm = arrived()
        if not calm:
            raise AssertionError(
                "The flow sent nothing even with no crash, so the sweep would prove nothing. It "
                "runs in a child process: count effects at a server or in a file, not in memory."
            )
        live("calm", restart="after the end")
        at_end = _checked(arrived(), calm, "after the end")

        found = {}
        for step in itertools.count(1):
            arrived = watch(effects)
            where = live(str(step), stop_at=step)
            if where is None:
                break
            live(str(step), restart=where)
            found[where] = _checked(arrived(), calm, where)
        if not found:
            raise AssertionError("The flow used no engine in its own process, so it has no steps.")
        return found | {"after the end": at_end}


def _checked(arrived: list[Any], calm: list[Any], where: str) -> list[Any]:
    """Effects may be missing, since an unknown is not retried. None may be extra."""
    __tracebackhide__ = True
    seen, expected = list(map(identity, arrived)), list(map(identity, calm))
    repeated = any(seen.count(effect) > max(1, expected.count(effect)) for effect in seen)
    if repeated or len(seen) > len(expected):
        raise AssertionError(
            f"A duplicate: stopped {where} and run again, the flow repeated an effect "
            f"({len(seen)} arrived, and {len(expected)} with no crash). Is each id the same in "
            "every run, and does each effect go through the engine?"
        )
    return arrived


def _live(
    flow: Flow, folder: Path, stop_at: int | None, restart: str | None, timeout: float
) -> str | None:
    """Run the flow in a child. Returns where it was killed, or None if it came to its end."""
    __tracebackhide__ = True
    import multiprocessing

    from actlatch.testing.sweep_child import Child

    report = folder.with_suffix(".json")
    report.unlink(missing_ok=True)
    child = Child(folder, report, stop_at, restarted=restart is not None)
    process = multiprocessing.get_context("fork").Process(target=child.run, args=(flow,))
    with warnings.catch_warnings():
        # The receiver's threads are meant to stay behind, and `timeout` covers a lock they held.
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        process.start()
    try:
        process.join(timeout)
        code = process.exitcode
    finally:
        process.kill()
        process.join()
        process.close()
    who = f"Stopped {restart} and run again, the flow" if restart else "The flow"
    if code is None:
        raise AssertionError(f"{who} did not end in {timeout:g}s.")
    if not report.exists():
        raise AssertionError(f"{who} ended its own process, with status {code}.")
    kind, text = json.loads(report.read_text())
    if kind == "failed":
        raise AssertionError(f"{who} {text}")
    return str(text) if kind == "killed" else None
