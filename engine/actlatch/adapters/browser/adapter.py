"""The browser adapter: the user's code fills a page, and the guard lets one final request leave.

`visit` keeps the browser, and `result` says what the end of a visit proves.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import attrs

from actlatch.adapters.browser.result import Ending, confirmed_status
from actlatch.adapters.browser.setup import Setup
from actlatch.adapters.browser.visit import Visit
from actlatch.browser import Held
from actlatch.browser.gate import Gate
from actlatch.model.adapter import Attempt
from actlatch.model.errors import ActlatchError, InDoubt, NoBytesLeft, NotSent
from actlatch.model.request import Request

if TYPE_CHECKING:
    from playwright.sync_api import Page

Fill = Callable[["Page", Request, Attempt], object]
Check = Callable[["Page", Request], bool]

# How long after `fill` a page may take to begin its final request.
FINAL_WAIT_S = 5.0
# The gate is shut this long before the deadline, so before the caller hears of a timeout.
_MARGIN_S = 0.25
# How long to watch for another request, which would show that the one taken for the final request
# was not.
_SETTLE_S = 1.0


class Submission:
    """One attempt, with a browser and a guard of its own. The action is `submitted` by now."""

    def __init__(
        self,
        setup: Setup,
        fill: Fill,
        check: Check | None,
        request: Request,
        attempt: Attempt,
        record: Callable[[Held], None],
    ) -> None:
        self._setup, self._fill, self._check = setup, fill, check
        self._request, self._attempt, self._record = request, attempt, record
        self._gate: Gate | None = None
        self._held_since_final = False

    def run(self) -> dict[str, Any]:
        """Return a receipt, or raise `NotSent`, `Refused` or `InDoubt`."""
        attempt = self._attempt
        deadline = self._deadline = time.monotonic() + attempt.seconds_left - _MARGIN_S
        try:
            self._guard = self._setup.guard(self._on_held)
            visit = Visit(self._setup, self._guard, self._request.target, self._work)
            self._guard.__enter__()
        except (ActlatchError, OSError):
            raise NoBytesLeft("guard_not_started") from None
        try:
            ended = visit.run(deadline, lambda: attempt.cancelled)
            error = visit.error
        finally:
            # This shuts the gate and cuts every connection, before the page can react to its end.
            self._guard.__exit__()
            entered = visit.stop()
        visit.tidy(deadline)
        cancelled = not ended and attempt.cancelled
        if not entered or self._gate is None:
            early = error if isinstance(error, NotSent) else NoBytesLeft("page_not_opened")
            raise NotSent("cancelled") if cancelled else early
        fate = self._gate.close()
        # Stricter than the gate, since the true final request may be for another host.
        followed = self._gate.guessed and self._held_since_final
        # A draft that is saved while the page refuses to submit gets a 200 too.
        accepted = fate.status in self._setup.options.confirm_status
        if followed or (accepted and self._gate.unsure and self._check is None):
            fate = attrs.evolve(fate, ambiguous=True)
        ending = Ending(fate, error, not ended and not cancelled, cancelled)
        options = self._setup.options
        status = confirmed_status(ending, options.confirm_status, options.not_sent_status)
        return {"http_status": status, "held": len(self._guard.held)}

    def _too_late(self) -> bool:
        return self._attempt.cancelled or time.monotonic() >= self._deadline

    def _on_held(self, held: Held) -> None:
        self._held_since_final |= self._gate is not None and self._gate.touched
        self._record(held)

    def _work(self, page: "Page") -> None:
        from playwright.sync_api import Error

        self._attempt.mark("opened the page")
        gate = self._gate = self._guard.let_one_final_through(self._too_late)
        try:
            self._fill(page, self._request, self._attempt)
            linger(page, FINAL_WAIT_S, lambda: not gate.is_open)
        finally:
            # Whatever `fill` raised, a request that is under way gets its answer.
            if gate.is_open:
                gate.close()
            fate = gate.wait(None)
        if gate.may_be_preliminary:
            linger(page, _SETTLE_S, bool)
        if self._check and fate.status in self._setup.options.confirm_status:
            with suppress(Error):
                page.wait_for_load_state()
            if self._check(page, self._request) is not True:
                raise InDoubt("check_failed")


def linger(page: "Page", seconds: float, until: Callable[[], object]) -> None:
    """Wait inside Playwright, which only then serves dialogs and the user's handlers."""
    from playwright.sync_api import Error

    end = time.monotonic() + seconds
    while not until() and time.monotonic() < end:
        try:
            page.wait_for_timeout(20)
        except Error:
            time.sleep(0.02)
