"""Playwright fixtures for the `chromium` on PATH. Import both into a test module:

    from support.chromium import browser, page  # noqa: F401

Sync Playwright keeps an event loop running in its thread, and `asyncio.run` fails there until it
stops. So the browser lasts for one module, and such a module must not call `asyncio.run` itself.
"""

import os

import pytest

# Chromium looks outside hosts up in spite of the other flags, hence the resolver's rule.
ARGUMENTS = (
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
)
# For a loaded machine. A test that passes never waits this long.
TIMEOUT_MS = 120_000


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the package `playwright`")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=ARGUMENTS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page in a context of its own, so that no cookie or worker outlives a test."""
    with browser.new_context() as context:
        context.set_default_timeout(TIMEOUT_MS)
        yield context.new_page()
