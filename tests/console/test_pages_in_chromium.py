"""The console's pages in a real browser: freshness, the keyboard, and axe's rules."""

# ruff: noqa: F811
import subprocess

import pytest

from support.chromium import TIMEOUT_MS, browser, page  # noqa: F401
from support.shop import PREFIX, Shop, served

# A page that comes back into view asks the server at once.
ASK_NOW = "document.dispatchEvent(new Event('visibilitychange'))"
SERIOUS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter((each) => ["serious", "critical"].includes(each.impact))
  .map((each) => `${each.id}: ${each.nodes[0].html}`)"""


@pytest.fixture
def shop(world):
    return Shop(world)


@pytest.fixture
def url(shop):
    with served(shop.app) as base:
        yield base + PREFIX


@pytest.fixture(scope="module")
def axe(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("axe")
    quiet = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(
        [program("npm"), "install", "--prefix", folder, *quiet, "axe-core@4"], check=True
    )
    return (folder / "node_modules/axe-core/axe.min.js").read_text()


def until(page, text):
    page.evaluate(ASK_NOW)
    page.get_by_text(text).first.wait_for()


def test_axe_finds_nothing_serious_and_nothing_overflows_a_phone(page, shop, url, axe):
    found, complaints = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))

    def check():
        page.wait_for_load_state()
        page.evaluate(axe)
        # Colours do not depend on the width, nor the layout on the colours.
        for scheme, width in (("light", 1200), ("dark", 360)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 700})
            found.extend((page.url, scheme, each) for each in page.evaluate(SERIOUS))
            assert page.evaluate("document.documentElement.scrollWidth") <= width, page.url

    for path in ("/", "/actions", "/overview", "/policy"):
        page.goto(url + path)
        check()
    shop.fill()
    shop.hold("w" * 200, text="w" * 500, rows=[{"a": {"b": {"c": {"d": ["\u202e"]}}}}])
    shop.engine.pause("email", by="ann")
    for path in ("/", "/action?id=invoice:2291", "/overview", "/actions?q=:2"):
        page.goto(url + path)
        for summary in page.locator("summary").all():
            summary.click()
        check()
    page.goto(f"{url}/actions?state=held")
    page.get_by_label("Select all").check()
    check()
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("heading", name="Approve?").wait_for()
    check()
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("heading", name="Done for 3 of 3").wait_for()
    check()
    assert (found, complaints) == ([], [])


def test_a_sign_in_link_that_is_cut_short_says_so(page, shop, url):
    shop.visitor = None
    page.goto(f"{url}/sign-in#actlatch_{'0' * 40}")
    assert "cut short" in page.get_by_role("alert").inner_text()
    page.goto(f"{url}/sign-in")
    assert page.get_by_role("alert").count() == 0
    page.get_by_role("button", name="Sign in").click()
    assert "cut short" in page.get_by_role("alert").inner_text()


def test_a_new_hold_appears_by_itself(page, shop, url):
    page.goto(url)
    shop.hold("r1")
    page.get_by_role("link", name="r1").wait_for()
    assert page.title().startswith("(1) ")


def test_an_update_keeps_a_note_a_selection_and_the_focus(page, shop, url):
    shop.hold("r1")
    page.goto(url)
    page.get_by_label("Note").fill("Half a thou")
    shop.hold("r2")
    until(page, "This page has changed")
    page.keyboard.type("ght")
    page.keyboard.press("Tab")
    until(page, "r2")
    assert [each.input_value() for each in page.get_by_label("Note").all()] == [
        "Half a thought",
        "",
    ]
    assert page.locator("article:has-text('r1') :focus").text_content() == "Approve"

    page.goto(f"{url}/actions")
    page.get_by_label("Select r1").press("Space")
    shop.hold("r3")
    until(page, "r3")
    assert [each.input_value() for each in page.locator("td :checked").all()] == ["r1"]


def test_an_update_does_not_move_another_button_under_the_pointer(page, shop, url):
    shop.hold("r1")
    shop.hold("r2")
    page.goto(url)
    page.get_by_role("button", name="Approve").first.hover()
    shop.engine.reject("r1")
    until(page, "This page has changed")
    page.mouse.down()
    page.mouse.up()
    page.get_by_role("heading", name="Nothing was done").wait_for()
    assert shop.state("r2") == "held"


def test_a_click_just_after_the_buttons_moved_does_nothing(page, shop, url):
    shop.hold("r1")
    shop.hold("r2")
    page.goto(url)
    page.evaluate("window.time = 0; performance.now = () => window.time; null")
    shop.engine.reject("r1")
    until(page, "1 waiting for approval")
    page.get_by_role("button", name="Approve").click()
    page.get_by_text("Look again").wait_for()
    assert shop.state("r2") == "held"
    page.evaluate("window.time = 1000")
    page.get_by_role("button", name="Approve").click()
    page.get_by_text("It is approved").wait_for()


def test_a_page_says_when_the_login_ends_or_the_server_stops(page, shop):
    with served(shop.app) as base:
        page.goto(base + PREFIX)
        shop.visitor = None
        until(page, "no longer signed in")
        shop.visitor = "ann"
        page.evaluate(ASK_NOW)
        page.get_by_text("no longer signed in").wait_for(state="hidden")
    until(page, "The server is not answering")


def test_the_keyboard_alone_approves_and_enter_in_a_note_does_not(page, shop, url):
    shop.hold("r1")
    page.goto(url)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.type("Two\nlines")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_text("It is approved").wait_for()
    assert shop.engine.show("r1").history[-1].note == "Two\nlines"


def test_a_selection_is_approved_without_javascript(browser, shop, url):
    shop.hold("r1")
    with browser.new_context(java_script_enabled=False) as context:
        context.set_default_timeout(TIMEOUT_MS)
        tab = context.new_page()
        tab.goto(f"{url}/actions")
        tab.get_by_label("Select r1").check()
        tab.get_by_role("button", name="Approve…").click()
        tab.get_by_role("button", name="Approve", exact=True).click()
        tab.get_by_role("heading", name="Done for 1 of 1").wait_for()
    assert shop.state("r1") == "released"
