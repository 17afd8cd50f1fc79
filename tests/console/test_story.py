"""From a held request to one send, as people do it: in Chromium, with real alerts and servers."""

import re
import socket
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from fastapi import FastAPI

import actlatch
from actlatch.testing import Receiver, Reply
from support import eventually
from support.chromium import TIMEOUT_MS, browser  # noqa: F401
from support.cli import finish, invoke, start
from support.serve import serve_process
from support.shop import served

POLICY = """
mode = "live"
store = "{store}"

[operations.refund]
adapter = "http"
targets = ["cus_*"]
approval = {{ field = "amount", over = 200, approvers = ["ann", "bo", "dee"], count = 2 }}
options = {{ url = "{bank}/refunds" }}

[operators]
ann = {{ may = ["approve", "resolve"] }}
bo = {{ may = ["approve"] }}
dee = {{ may = ["approve", "run"] }}

[alerts]
urls = ["{chat}"]
console = "{console}"
"""
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


def own_server(folder, port):
    return serve_process(folder, "--send", port=port)


@contextmanager
def mounted_in_fastapi(folder, port):
    with actlatch.Engine(actlatch.Policy.load(folder / "actlatch.toml")) as engine:
        host = FastAPI()
        host.mount("/staff/ops", actlatch.console.app(engine))
        watch = start(folder, "reconcile", "--watch", "--send")
        try:
            with served(host, port):
                yield
        finally:
            watch.terminate()
            finish(watch)


class Story:
    def __init__(self, folder, browser, stack, store, prefix):  # noqa: F811
        self.folder, self._browser, self._stack = folder, browser, stack
        self.bank, self.chat = (stack.enter_context(Receiver()) for _ in range(2))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}{prefix}"
        chat = self.chat.url.replace("http", "json")
        text = POLICY.format(store=store, bank=self.bank.url, chat=chat, console=self.url)
        (folder / "actlatch.toml").write_text(text)
        self._token = self.command("token", "dee").out.strip()
        self.complaints = []

    def command(self, *words):
        result = invoke(self.folder, *words)
        assert result.code == 0, result
        return result

    def call(self, path, **body):
        headers = {"authorization": f"Bearer {self._token}"}
        options = {"trust_env": False, "verify": False, "timeout": 60}
        return httpx.post(f"{self.url}/api/{path}", json=body, headers=headers, **options)

    def ask(self, id, amount):
        body = {"operation": "refund", "target": "cus_1", "payload": {"amount": amount}}
        return self.call("requests", id=id, **body).json()["state"]

    def shown(self, id):
        return self.command("show", id, "--json").rows[0]

    def alert_link(self, number):
        message = self.chat.wait_for(number, 120)[number - 1].json["message"]
        return re.search(r"http://\S+/action\?id=\S+", message)[0]

    def link(self, name):
        return self.command("login", name).out.strip()

    def person(self, **options):
        context = self._stack.enter_context(self._browser.new_context(**options))
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda error: self.complaints.append(error.error))
        context.on(
            "console",
            lambda line: "Content Security" in line.text and self.complaints.append(line.text),
        )
        return context


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name, clicks=1):
    with page.expect_navigation():
        button(page, name).click(click_count=clicks)


def open_page(person, url):
    page = person.new_page()
    page.goto(url)
    return page


@pytest.fixture(params=["serve on SQLite", "FastAPI on PostgreSQL"])
def setting(request, tmp_path, browser):  # noqa: F811
    with ExitStack() as stack:
        if request.param == "serve on SQLite":
            yield Story(tmp_path, browser, stack, "actlatch.db", ""), own_server
        else:
            store = request.getfixturevalue("postgres_world").url
            yield Story(tmp_path, browser, stack, store, "/staff/ops"), mounted_in_fastapi


def test_two_people_approve_a_refund_which_goes_once_and_an_unknown_is_resolved(setting):
    story, serving = setting
    id = "refund:A/17 é"
    with serving(story.folder, story.port):
        assert story.ask(id, 480) == "held"
        alert = story.alert_link(1)

        # Ann follows the alert, and then opens her sign-in link in another tab.
        ann = story.person()
        assert "480" not in open_page(ann, alert).inner_text("main")
        first = open_page(ann, story.link("ann"))
        assert "#" not in first.url
        press(first, "Sign in", clicks=2)
        assert "480" in first.inner_text(".payload")

        # Dee asked for it. She pastes her link into the page that the alert led to.
        dee = open_page(story.person(), alert)
        dee.get_by_label("sign-in link").fill(story.link("dee"))
        press(dee, "Sign in")
        assert ("480" in dee.inner_text(".payload"), button(dee, "Approve").count()) == (True, 0)
        assert story.call("approve", id=id).status_code == 409
        press(dee, "Sign out")
        assert dee.goto(alert).url.startswith(f"{story.url}/sign-in")

        # Without its script, Bo's page stays as it was loaded.
        bo = story.person(java_script_enabled=False)
        bos = open_page(bo, alert)
        bos.get_by_label("sign-in link").fill(story.link("bo"))
        press(bos, "Sign in")
        stale = open_page(bo, alert)
        press(bos, "Approve", clicks=2)
        press(stale, "Approve")
        assert (story.shown(id)["state"], story.bank.requests) == ("held", [])

    with serving(story.folder, story.port):
        # A link in a chat comes from another site, and must still bring the cookie.
        first.route("http://localhost/", lambda route: route.fulfill(body="", status=200))
        first.goto("http://localhost/")
        first.set_content(f'<a href="{alert}">Decide</a>')
        with first.expect_navigation():
            first.get_by_role("link").click()
        press(first, "Approve", clicks=2)
        eventually(lambda: story.shown(id)["state"] == "confirmed", 120)

    with serving(story.folder, story.port):
        assert story.ask(id, 480) == "confirmed"
        assert len(story.bank.requests) == 1

        story.bank.script(Reply.drop())
        assert story.ask("refund:B-2", 30) == "unknown"
        phone = story.person(**PHONE)
        page = open_page(phone, story.link("ann"))
        press(page, "Sign in")
        page.goto(story.alert_link(2))
        assert story.shown("refund:B-2")["key"] in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.get_by_label("Note what you found").fill("It is on the bank's statement.")
        press(page, "It arrived")
        last = story.shown("refund:B-2")["history"][-1]
        assert (last["state"], last["by"]) == ("confirmed", "ann")

    assert len(story.bank.requests) == 2
    assert story.command("audit").code == 0
    assert story.complaints == []
