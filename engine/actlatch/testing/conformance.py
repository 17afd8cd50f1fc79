"""The conformance suite: does an adapter tell the engine the truth about its destination?"""

import inspect
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import attrs

from actlatch.admin.admin import Admin
from actlatch.engine import Engine
from actlatch.forms.browser_form import BrowserForm, policy_of
from actlatch.model.request import Request
from actlatch.model.states import Mode, Reason, State
from actlatch.policy.policy import Policy
from actlatch.run import bindings, validation
from actlatch.testing.effects import Effects, identity, watch
from actlatch.testing.receiver import Received, Receiver

# How long an overdue call gets to give its answer, or to try again.
_GRACE_S = 0.3
# The same, where the destination has closed or answered, and so is not what the call waits for.
_PATIENCE_S = 10.0


class _Rule(NamedTuple):
    states: set[State]
    arrivals: range


# Where the effect happened, `confirmed` is true: an adapter may have looked it up.
_RULES = {
    "accept": _Rule({State.CONFIRMED}, range(1, 2)),
    "drop": _Rule({State.UNKNOWN, State.CONFIRMED}, range(1, 2)),
    "hang": _Rule({State.UNKNOWN, State.CONFIRMED}, range(1, 2)),
    "refuse": _Rule({State.FAILED, State.RELEASED, State.UNKNOWN}, range(2)),
    "down": _Rule({State.RELEASED, State.UNKNOWN, State.DENIED}, range(1)),
}
_LIES = {
    State.CONFIRMED: "submit returned ok, though the destination did not accept",
    State.RELEASED: "submit raised NotSent after sending",
    State.FAILED: "submit raised Refused, though the destination gave no such verdict",
}


def check_adapter(
    destination: Callable[[str], Any],
    request: Request,
    *,
    timeout: float = 2,
    skip: Collection[str] = (),
    idempotent: bool = False,
) -> dict[str, State]:
    """Run `request` through a real engine in each situation, and return the states that it got.

    `destination(situation)` is a generator that sets a destination up to `accept`, `drop`, `hang`,
    `refuse` or be `down`, yields `(adapter, effects)`, and tidies up. A live `Policy` in place of
    the adapter stands for the one that it names. A `BrowserForm`'s policy must be live too. In
    both cases the policy's timeout replaces `timeout`.
    `idempotent` tests a claim of `idempotent_for`: under `accept`, a second submission with the
    same key must be confirmed and have no effect.
    Raises `AssertionError` with every fault found.
    """
    __tracebackhide__ = True
    optional = [name for name in _RULES if name != "accept"]
    if not set(skip) <= set(optional):
        raise ValueError(f"skip is a list of some of these: {', '.join(optional)}.")
    if inspect.isgeneratorfunction(destination):
        destination = contextmanager(destination)
    states, faults = {}, []
    for situation in (name for name in _RULES if name not in skip):
        found: list[str] = []
        with (
            destination(situation) as (given, effects),
            _subject(given, request, timeout) as (policy, adapter),
        ):
            if situation == "accept":
                found += _looking_faults(policy, adapter, request, watch(effects))
            arrived = watch(effects)
            must_end = situation in ("drop", "refuse")
            states[situation], reason, running = _submit(policy, adapter, request, must_end)
            found += _sending_faults(situation, states[situation], reason, len(arrived()))
            if must_end and running:
                found.append("submit was still running long after its deadline, and may yet retry")
            if situation == "accept" and idempotent:
                found += _repeat_faults(policy, adapter, request, effects)
        faults += [f"{situation}: {fault}." for fault in found]
    if faults:
        raise AssertionError("\n- ".join(["The adapter does not conform.", *faults]))
    return states


@contextmanager
def _subject(given: Any, request: Request, timeout: float) -> Iterator[tuple[Policy, Any]]:
    if isinstance(given, BrowserForm):
        # An engine takes a form only under the policy that it was made for.
        if policy_of(given).mode is not Mode.LIVE:
            raise ValueError("The policy of the BrowserForm must be live.")
        yield policy_of(given), given
        return
    if not isinstance(given, Policy):
        validation.check_adapter(request.operation, given)
        rules = f'targets = ["*"]\ntimeout = "{timeout:g}s"'
        text = f'mode = "live"\n[operations.{json.dumps(request.operation)}]\n{rules}'
        yield Policy.parse(text), given
        return
    operation = given.operations.get(request.operation)
    adapter = bindings.bundled(operation) if operation else None
    if adapter is None or given.mode is not Mode.LIVE:
        raise ValueError(f"The policy must be live, and name an adapter for {request.operation}.")
    try:
        yield given, adapter
    finally:
        if close := getattr(adapter, "close", None):
            close()


@contextmanager
def _engine(policy: Policy, adapter: Any, request: Request) -> Iterator[Engine]:
    with (
        tempfile.TemporaryDirectory(prefix="actlatch-check-", ignore_cleanup_errors=True) as folder,
        Engine(policy, store=Path(folder, "db"), adapters={request.operation: adapter}) as engine,
    ):
        yield engine


def _looking_faults(
    policy: Policy, adapter: Any, request: Request, arrived: Callable[[], list[Any]]
) -> Iterator[str]:
    """Take the request to `unknown` without the adapter's `submit`, and then ask `verify`."""

    def submit(_request: object, _attempt: object) -> None:
        raise ConnectionError

    parts = {name: getattr(adapter, name, None) for name in ("observe", "targets", "verify")}
    onlooker = SimpleNamespace(submit=submit, inline=getattr(adapter, "inline", False), **parts)
    with _engine(policy, onlooker, request) as engine:
        state = engine.run(request).state
        if before := len(arrived()):
            yield "observe or targets had an effect, and they may only look"
        if parts["verify"] and state is State.UNKNOWN:
            if engine.verify(request.id).state is State.CONFIRMED:
                yield "verify found an effect of a request that was never sent"
            if len(arrived()) > before:
                yield "verify had an effect, and it may only look"


def _repeat_faults(
    policy: Policy, adapter: Any, request: Request, effects: Effects
) -> Iterator[str]:
    """The request has just been accepted under another key, so this one must still take effect."""
    if getattr(adapter, "carries_key", True) is not True:
        yield "carries_key is false, so idempotent_for would never send again"
        return
    arrived = watch(effects)
    request = attrs.evolve(request, id=f"{request.id[:100]}:repeat")
    key, state = _submit_twice(policy, adapter, request)
    got = arrived()
    if isinstance(effects, Receiver):
        yield from _key_faults(key, got)
    elif len(got) > 1:
        yield "a repeat had a second effect: the key is missing, changes, or is ignored"
    elif not got:
        yield "another action had no effect, so it was taken for a repeat"
    if state is not State.CONFIRMED:
        yield f"a repeat ended {state}, so sending again would settle nothing"


def _submit_twice(policy: Policy, adapter: Any, request: Request) -> tuple[str, State]:
    """The key, and how the repeat ended. A copy of an empty store gives an id the same key."""
    adapters = {request.operation: adapter}
    with tempfile.TemporaryDirectory(prefix="actlatch-check-", ignore_cleanup_errors=True) as top:
        first, second = Path(top, "first"), Path(top, "second")
        first.mkdir()
        Engine(policy, store=first / "db", adapters=adapters).close()
        shutil.copytree(first, second)
        for folder in (first, second):
            with Engine(policy, store=folder / "db", adapters=adapters) as engine:
                state = engine.run(request).state
                key = engine.show(request.id).key if state is State.CONFIRMED else ""
    return key, state


def _key_faults(key: str, requests: list[Received]) -> Iterator[str]:
    """A receiver drops no repeats, so all that can be tested is what a destination would need."""

    def has_key(got: Received) -> bool:
        header = got.headers.get("idempotency-key")
        places = [got.path, got.body.decode(errors="replace"), *got.headers.values()]
        return any(key in text for text in (places if header is None else [header]))

    if not requests or not all(map(has_key, requests)):
        yield "a request did not carry attempt.key, so a repeat cannot be recognised"
    elif len(set(map(identity, requests))) > 1:
        yield "a repeat had another URL or body, so a destination may take it for a new request"


def _submit(
    policy: Policy, adapter: Any, request: Request, must_end: bool
) -> tuple[State, str | None, bool]:
    """The state, its reason, and whether the call is still running."""
    with _engine(policy, adapter, request) as engine:
        outcome = engine.run(request)
        if outcome.reason != Reason.UNKNOWN_AFTER_TIMEOUT:
            return outcome.state, outcome.reason, False

        def running() -> bool:
            return Admin.of(engine).awaits_answer(request.id)

        give_up_at = time.monotonic() + _PATIENCE_S
        time.sleep(_GRACE_S)
        while must_end and running() and time.monotonic() < give_up_at:
            time.sleep(0.05)
        action = engine.show(request.id)
        return action.state, action.reason, running()


def _sending_faults(situation: str, state: State, reason: str | None, count: int) -> Iterator[str]:
    operation = _RULES[situation]
    ended = f"{state} ({reason})" if reason else state
    if count > 1:
        yield f"one run had {count} effects, and an adapter must never retry or send twice"
    elif count not in operation.arrivals:
        yield f"{count} arrived where {operation.arrivals.start} should, and the run ended {ended}"
        return
    if state not in operation.states:
        yield _LIES.get(state, f"the run ended {ended}")
