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
from actlatch.browser.capture import Capture
from actlatch.browser.gate import Gate
from actlatch.model.adapter import Attempt
from actlatch.model.errors import ActlatchError, InDoubt, NoBytesLeft, NotSent, Refused
from actlatch.model.log import LOG
from actlatch.model.receipt import Receipt
from actlatch.model.request import Request
from actlatch.model.text import printable

if TYPE_CHECKING:
    from playwright.sync_api import Page

Fill = Callable[["Page", Request, Attempt], object]
Check = Callable[["Page", Request], bool | Receipt]

# How long after `fill` a page may take to begin its final request.
FINAL_WAIT_S = 5.0
# The gate is shut this long before the deadline, so before the caller hears of a timeout.
_MARGIN_S = 0.25
# How long to watch for another request, which would show that the one taken for the final request
# was not.
_SETTLE_S = 1.0
_SCREENSHOT_S = 30.0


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
        capture: Capture | None = None,
    ) -> None:
        self._setup, self._fill, self._check = setup, fill, check
        self._request, self._attempt, self._record = request, attempt, record
        self._gate: Gate | None = None
        self._held_since_final = False
        self._capture = capture
        self._receipt: dict[str, object] = {}
        self._refusal: Refused | None = None

    def run(self) -> dict[str, Any]:
        """Return a receipt, or raise `NotSent`, `Refused` or `InDoubt`."""
        attempt = self._attempt
        deadline = self._deadline = time.monotonic() + attempt.seconds_left - _MARGIN_S
        try:
            self._guard = self._setup.guard(self._on_held, capture=self._capture)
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
        ending = Ending(self._gate.close(), error, not ended and not cancelled, cancelled)
        try:
            status = self._confirmed_status(self._gate, ending)
        except InDoubt:
            self._save_capture()
            raise
        return {"http_status": status, "held": len(self._guard.held), **self._receipt}

    def _confirmed_status(self, gate: Gate, ending: Ending) -> int:
        fate, options = ending.fate, self._setup.options
        # Stricter than the gate, since the true final request may be for another host.
        followed = gate.guessed and self._held_since_final
        # A draft that is saved while the page refuses to submit gets a 200 too.
        accepted = fate.status in options.confirm_status
        if followed or (accepted and gate.unsure and self._check is None):
            fate = attrs.evolve(fate, ambiguous=True)
        ending = ending._replace(fate=fate, refusal=self._refusal)
        return confirmed_status(ending, options.confirm_status, options.not_sent_status)

    def _save_capture(self) -> None:
        if self._capture:
            id = printable(self._request.id, 200)
            try:
                LOG.warning("%s is unknown. Its capture is in %s", id, self._capture.save())
            except ActlatchError as error:
                LOG.warning("%s is unknown, and has no capture. %s", id, error)

    def _too_late(self) -> bool:
        return self._attempt.cancelled or time.monotonic() >= self._deadline

    def _on_held(self, held: Held) -> None:
        self._held_since_final |= self._gate is not None and self._gate.touched
        self._record(held)

    def _work(self, page: "Page") -> None:
        self._attempt.mark("opened the page")
        gate = self._gate = self._guard.let_one_final_through(self._too_late)
        try:
            self._fill_and_check(page, gate)
        except Exception as error:
            self._photograph_a_doubt(page, gate, error)
            raise
        self._photograph_a_doubt(page, gate, None)

    def _photograph_a_doubt(self, page: "Page", gate: Gate, error: Exception | None) -> None:
        """Only a doubt, since a slow picture could take any other ending past its deadline."""
        if self._capture:
            try:
                self._confirmed_status(gate, Ending(gate.wait(0), error))
            except InDoubt:
                photograph(self._capture, page, self._deadline)
            except (NotSent, Refused):
                pass

    def _fill_and_check(self, page: "Page", gate: Gate) -> None:
        from playwright.sync_api import Error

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
            try:
                said = self._check(page, self._request)
            except Refused as refusal:
                self._refusal = refusal
                return
            if isinstance(said, Receipt) and not _is_blank(said.value):
                self._receipt = {"receipt": said.value}
            elif said is not True:
                raise InDoubt("check_failed")


def _is_blank(value: object) -> bool:
    """What a look-up on the page gives when it finds nothing."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or value is False or (isinstance(value, list | tuple | dict) and not value)


def photograph(capture: Capture, page: "Page", deadline: float) -> None:
    capture.photograph(page, min(_SCREENSHOT_S, (deadline - time.monotonic()) / 2))


def linger(page: "Page", seconds: float, until: Callable[[], object]) -> None:
    """Wait inside Playwright, which only then serves dialogs and the user's handlers."""
    from playwright.sync_api import Error

    end = time.monotonic() + seconds
    while not until() and time.monotonic() < end:
        try:
            page.wait_for_timeout(20)
        except Error:
            time.sleep(0.02)
