"""A disposable Chromium on a thread of its own, which another thread can end at any moment.

Sync Playwright belongs to the thread that started it, and that thread runs the user's code, which
may hang. So the owner does not ask that thread to stop: it kills the browser.
"""

import contextvars
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from actlatch.adapters.browser.setup import Setup
from actlatch.browser import Guard
from actlatch.model.errors import NoBytesLeft, NotSent

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page

_POLL_S = 0.01
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)


class Visit:
    """Opens the start page under `guard`, and calls `work` with it.

    `error` is what ended it early. Before `work` is entered, that is always `NotSent`.
    """

    def __init__(
        self, setup: Setup, guard: Guard, target: str, work: Callable[["Page"], object]
    ) -> None:
        self.error: BaseException | None = None
        self._setup, self._guard, self._work = setup, guard, work
        self._url, self._executable = setup.start_url(target), setup.executable()
        self._context_options = setup.context_options()
        self._stage = "browser_not_started"
        self._entered = False
        self._pid: int | None = None
        self._lock = threading.Lock()
        self._done, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._run,), name="actlatch", daemon=True
        )

    def run(self, deadline: float, interrupted: Callable[[], object]) -> bool:
        """True if it ended by itself. The page stays open until `stop`."""
        self._thread.start()
        while not self._done.wait(_POLL_S):
            if time.monotonic() >= deadline or interrupted():
                return False
        return True

    def stop(self) -> bool:
        """End the browser, and say whether `work` was entered. If not, it now never will be."""
        with self._lock:
            if self._pid is not None and not self._done.is_set():
                with suppress(OSError):
                    os.kill(self._pid, _KILL)
            self._stopped.set()
            return self._entered

    def tidy(self, deadline: float) -> None:
        """Wait for Playwright to remove its files, unless the user's code still has the thread."""
        if self._done.is_set():
            self._thread.join(min(max(deadline - time.monotonic(), 0), 10))

    def _run(self) -> None:
        try:
            from playwright.sync_api import sync_playwright

            with sync_playwright() as playwright:
                options = self._setup.options
                browser = playwright.chromium.launch(
                    executable_path=self._executable,
                    args=options.args,
                    headless=options.headless is not False,
                )
                try:
                    self._use(browser)
                except BaseException as error:
                    self._end(error)
                self._end(None)
                # A page may write as it closes, so the owner shuts the guard first.
                self._stopped.wait()
                browser.close()
        except ImportError:
            self._end(NoBytesLeft("playwright_not_installed"))
        except BaseException as error:
            self._end(error)

    def _use(self, browser: "Browser") -> None:
        processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
        (pid,) = (each["id"] for each in processes["processInfo"] if each["type"] == "browser")
        with self._lock:
            if self._stopped.is_set():
                return
            self._pid = pid
        # The id of a process that has ended may be given to another.
        browser.on("disconnected", lambda _browser: setattr(self, "_pid", None))
        self._stage = "context_not_made"
        page = self._guard.new_context(browser, **self._context_options).new_page()
        self._stage = "page_not_opened"
        if self._url and (reply := page.goto(self._url, timeout=0)) and reply.status >= 400:
            raise NotSent(f"page_http_{reply.status}")
        with self._lock:
            self._entered = not self._stopped.is_set()
        if self._entered:
            self._work(page)

    def _end(self, error: BaseException | None) -> None:
        with self._lock:
            if not self._done.is_set():
                # Playwright's own text quotes the URL.
                known = error is None or self._entered or isinstance(error, NotSent)
                self.error = error if known else NoBytesLeft(self._stage)
                self._done.set()
