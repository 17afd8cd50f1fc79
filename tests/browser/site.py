"""A loopback site that serves given pages and counts what reaches it."""

import http.client
import ssl
import time
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from actlatch.browser.guard import ManagedGuard
from actlatch.testing import Receiver, Reply
from support.chromium import TIMEOUT_MS

WAIT_S = TIMEOUT_MS / 1000
# Typed into the forms. It must reach the site in a control, and never a record or a banner.
SECRET = "hunter2"


def html(body, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    page = f'<!doctype html><link rel="icon" href="data:,">{body}'
    return Reply(body=page.encode(), headers={"content-type": "text/html; charset=utf-8", **named})


def javascript(text):
    return Reply(body=text.encode(), headers={"content-type": "text/javascript"})


def redirect(status, to):
    return Reply(status, headers={"location": to})


class Site(Receiver):
    """`pages` maps a path to its HTML, its `Reply`, or a function from the request to either."""

    def __init__(self, *, tls=False):
        super().__init__(tls=tls)
        self.pages = {}
        self.respond = self._page

    def _page(self, request):
        page = self.pages.get(request.path.partition("?")[0], "<h1>Thank you</h1>")
        page = page(request) if callable(page) else page
        return html(page) if isinstance(page, str) else page

    def guard(self, **options):
        return ManagedGuard(ca_file=self.ca_file, **options)

    def at(self, path):
        return [each for each in self.requests if each.path.partition("?")[0] == path]

    @property
    def writes(self):
        return [f"{each.method} {each.path}" for each in self.requests if each.method != "GET"]


def send(guard, site, method, target, body=None, headers=()):
    """The status. Unlike a browser, this client sends the path just as it is spelled."""
    address = urlsplit(guard._proxy_url).netloc
    if site.ca_file:
        trust = ssl.create_default_context(cafile=guard._ca_certificate_file)
        client = http.client.HTTPSConnection(address, context=trust, timeout=WAIT_S)
        client.set_tunnel(urlsplit(site.url).netloc)
    else:
        client, target = http.client.HTTPConnection(address, timeout=WAIT_S), site.url + target
    with closing(client):
        client.request(method, target, body, dict(headers))
        reply = client.getresponse()
        reply.read()
        return reply.status


@contextmanager
def visit(browser, site, guard=None):
    """The site's first page, in a guarded context or else in a plain one."""
    context = guard.new_context(browser) if guard else browser.new_context(ignore_https_errors=True)
    with context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.goto(site.url)
        yield page


def until(page, condition):
    """Wait inside Playwright, which starts popups and workers only while it is being called."""
    deadline = time.monotonic() + WAIT_S
    while not condition():
        assert time.monotonic() < deadline, "The awaited request never came."
        page.context.cookies()
        time.sleep(0.01)


def press(page, *labels):
    for label in labels:
        page.get_by_role("button", name=label, exact=True).click()


def banner(page):
    return page.locator("#actlatch-banner").inner_text()
