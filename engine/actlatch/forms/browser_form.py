"""The user's way to fill one form in, for a rehearsal and for a live run alike."""

import inspect
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from actlatch.adapters.browser import adapter
from actlatch.adapters.browser.adapter import Check, Fill, Submission
from actlatch.adapters.browser.setup import Setup
from actlatch.adapters.browser.visit import Visit
from actlatch.browser import Held
from actlatch.browser.capture import Capture
from actlatch.engine import Engine
from actlatch.forms.rehearsal import Rehearsal, record_held
from actlatch.model.adapter import ATTEMPTS, Attempt
from actlatch.model.errors import ActlatchError, NotSent, PolicyError, RequestError, StoreError
from actlatch.model.outcome import Outcome, OutcomeError
from actlatch.model.request import Request
from actlatch.model.states import Mode, Reason, State
from actlatch.model.text import duration, printable
from actlatch.policy.policy import Policy
from actlatch.run.validation import refuse_generator

if TYPE_CHECKING:
    from playwright.sync_api import Page


class BrowserForm:
    """The adapter for an operation with `adapter = "browser"`. Give it to the `Engine`.

    `fill(page, request, attempt)` gets a guarded page of sync Playwright, on a thread of its own,
    and ends by pressing the final button. `check(page, request)` is asked once the site has
    accepted. True or a `Receipt` confirms, raising `Refused` fails the action, and anything else
    makes it `unknown`. For an unknown, the requests' values and a screenshot are written under the
    folder `capture`. Threads may share a form.
    """

    carries_key = False

    def __init__(
        self,
        policy: Policy,
        operation: str,
        fill: Fill,
        *,
        check: Check | None = None,
        capture: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError('The first argument is a Policy, such as Policy.load("actlatch.toml").')
        _require_plain_function(fill, "fill", "page", "request", "attempt")
        if check is not None:
            _require_plain_function(check, "check", "page", "request")
        self._setup, self._fill, self._check = Setup(policy, operation), fill, check
        self._capture = None if capture is None else Path(capture).absolute()
        if not (self._setup.options.final or self._setup.options.final_buttons):
            raise PolicyError(
                f"{self._setup.where} needs final or final_buttons, to tell which request submits."
            )

    def targets(self, request: Request) -> list[str]:
        """The one target. Raises `RequestError` if it could lead to another page."""
        self._setup.check_target(request.target)
        return [request.target]

    def submit(self, request: Request, attempt: Attempt) -> dict[str, Any]:
        """For the engine, which calls it once the action is `submitted`."""

        def record(held: Held) -> None:
            # A store that is down will fail the outcome too, where the caller hears of it.
            with suppress(StoreError):
                reason = Reason.HELD_IN_LIVE_RUN
                _write_to_store(
                    attempt, partial(record_held, self._setup, request.id, reason, held)
                )

        capture = None if self._capture is None else Capture(self._capture, request.id)
        return Submission(
            self._setup, self._fill, self._check, request, attempt, record, capture
        ).run()

    def rehearse(
        self,
        request: Request,
        *,
        store: str | os.PathLike[str] | None = None,
        capture: str | os.PathLike[str] | None = None,
    ) -> list[Held]:
        """Run `fill` on the real site with the final request held, and return all that was held.

        A dry run comes first, and raises `OutcomeError` if the request would not go. No id, quota
        or approval is used. What `fill` raises is raised, and so is `TimeoutError` at the deadline,
        each with a note that names what was held. The held requests' values and a screenshot are
        written under the folder `capture`.
        """
        setup = self._setup
        if request.operation != setup.name:
            raise RequestError(f"This form serves only {printable(setup.name)}.")
        adapters = {setup.name: self}
        with Engine(setup.policy, store=store, mode=Mode.DRY_RUN, adapters=adapters) as engine:
            outcome = engine.run(request)
            # Whoever is asked to approve a request may want to watch it first.
            if outcome.state not in (State.PREVIEWED, State.HELD):
                raise OutcomeError(_not_rehearsed(outcome))
            try:
                rehearsal = Rehearsal(setup, store, request.id, capture=capture, has_page=True)
                return self._walk(request, rehearsal)
            except NotSent as fault:
                # As it stands, it would settle an enclosing action.
                raise ActlatchError(f"The rehearsal did not get going: {fault.code}.") from None

    def _walk(self, request: Request, rehearsal: Rehearsal) -> list[Held]:
        guard, timeout = rehearsal.guard, self._setup.operation.timeout
        deadline = time.monotonic() + timeout
        attempt = Attempt("rehearsal", deadline, lambda _mark: None)

        def reached_the_end() -> bool:
            return any(held.reason.startswith("final") for held in guard.held)

        def work(page: "Page") -> None:
            ATTEMPTS.set((*ATTEMPTS.get(), attempt))
            try:
                self._fill(page, request, attempt)
                adapter.linger(page, adapter.FINAL_WAIT_S, reached_the_end)
            finally:
                if rehearsal.capture:
                    adapter.photograph(rehearsal.capture, page, deadline)

        visit = Visit(self._setup, guard, request.target, work)
        try:
            with rehearsal:
                ended = visit.run(deadline, lambda: rehearsal.stopped)
        finally:
            visit.stop()
            visit.tidy(deadline)
        error = visit.error
        if not ended:
            error = TimeoutError(f"The rehearsal did not end within {duration(timeout)}.")
        if error is None:
            return guard.held
        if guard.held:
            error.add_note(_held_note(guard.held))
        raise error

    def _require_operation(self, operation: object) -> None:
        """Otherwise the ledger would name one policy, and the guard obey another."""
        if operation != self._setup.operation:
            raise PolicyError(
                f"The BrowserForm for {printable(self._setup.name)} was made for another "
                "operation or policy than the engine gives it. Use the same for both."
            )


def policy_of(form: BrowserForm) -> Policy:
    return form._setup.policy  # noqa: SLF001


def _write_to_store(attempt: Attempt, body: Callable[[Any], object]) -> None:
    attempt._write(body)  # noqa: SLF001


def _not_rehearsed(outcome: Outcome[Any]) -> Outcome[Any]:
    """Alone, the message of a replay would read as a success."""
    why = "its id is already used" if outcome.replayed else "a live run would not send it"
    return attrs.evolve(outcome, message=f"Not rehearsed, since {why}: {outcome.message}")


def _held_note(records: list[Held]) -> str:
    names = dict.fromkeys(f"{held.method} {held.path or held.host}" for held in records)
    note = f"actlatch held: {printable(', '.join(names), 500)}."
    if any(held.reason == "not_allowed" for held in records):
        note += " If the page needs a step that is safe to send, add it to options.allow."
    return note


def _require_plain_function(function: Any, name: str, *parameters: str) -> None:
    refuse_generator(function, name)
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{name} is given a page of sync Playwright, so it cannot be async.")
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        raise TypeError(f"{name} must be a function of ({', '.join(parameters)}).") from None
