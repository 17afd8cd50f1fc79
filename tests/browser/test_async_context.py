"""Apart from the other Chromium tests, whose sync Playwright would not let `asyncio.run` start."""

import asyncio

import pytest

from browser.forms import FORMS
from browser.site import Site
from support.chromium import ARGUMENTS, TIMEOUT_MS


@pytest.mark.long
def test_an_async_context_has_both_the_proxy_and_the_script(program):
    from playwright.async_api import async_playwright

    case = FORMS["review page"]

    async def rehearse():
        async with async_playwright() as playwright:
            path = program("chromium")
            browser = await playwright.chromium.launch(executable_path=path, args=ARGUMENTS)
            page = await (await guard.new_context(browser)).new_page()
            page.set_default_timeout(TIMEOUT_MS)
            await page.goto(site.url)
            for label in case.presses:
                await page.get_by_role("button", name=label).click()
            await page.evaluate("fetch('/other', {method: 'PUT'})")
            await browser.close()

    with Site(tls=True) as site, site.guard(**case.rules) as guard:
        site.pages = case.pages
        asyncio.run(rehearse())
    assert site.writes == case.steps
    assert [held.reason for held in guard.held] == ["final_button", "not_allowed"]
