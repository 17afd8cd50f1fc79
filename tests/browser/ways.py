"""Ways for a page to write. Each aims one request at /w once `go()` is called."""

from collections.abc import Callable

import attrs

from browser.site import SECRET, html, javascript, redirect

FIELD = f'<input name="name" value="{SECRET}">'
FORM = f'<form method="post" action="/w">{FIELD}<button>Send</button></form>'
BODY = f"new URLSearchParams('name={SECRET}')"
FETCH = f"fetch('/w', {{method: 'POST', body: {BODY}}})"
KEEPALIVE = f"fetch('/w', {{method: 'POST', keepalive: true, body: {BODY}}})"
BEACON = f"navigator.sendBeacon('/w', {BODY})"
SOCKET = "new WebSocket(location.origin.replace('http', 'ws') + '/w')"
CLICK = "document.querySelector('button').click()"


def call_go(page):
    page.evaluate("() => { go() }")


def leave(page):
    call_go(page)
    page.goto("about:blank")


def close(page):
    call_go(page)
    # A context with no page left may be torn down before the request is made.
    page.context.new_page()
    page.close(run_before_unload=True)


@attrs.frozen
class Way:
    script: str = ""
    body: str = ""
    more: dict = attrs.field(factory=dict)
    act: Callable = call_go
    method: str = "POST"
    headers: dict = attrs.field(factory=dict)

    @property
    def pages(self):
        page = f"{self.body}<script>async function go() {{ {self.script} }}</script>"
        return {"/": html(page, **self.headers), **self.more}


def shadow(mode):
    return Way(
        f"const root = host.attachShadow({{mode: '{mode}'}}); root.innerHTML = `{FORM}`;"
        "root.querySelector('button').click()",
        '<div id="host"></div>',
    )


def in_frame(attributes):
    return Way(
        body=f"<iframe {attributes}></iframe>",
        more={"/frame": FORM},
        act=lambda page: page.frame_locator("iframe").locator("button").click(),
    )


def in_worker(start, script, **options):
    return Way(start, more={"/worker.js": javascript(script)}, **options)


def xhr(asynchronous):
    return Way(f"const x = new XMLHttpRequest(); x.open('POST', '/w', {asynchronous}); x.send('x')")


def on_pagehide(script, act):
    return Way(f"addEventListener('pagehide', () => {script})", act=act)


def redirected(status, script, body=""):
    return Way(script, body, {"/hop": redirect(status, "/w")})


WAYS = {
    "form POST": Way(body=FORM, act=lambda page: page.click("button")),
    "Enter": Way(body=FORM, act=lambda page: page.press("input", "Enter")),
    "submit()": Way("document.forms[0].submit()", FORM),
    "requestSubmit()": Way("document.forms[0].requestSubmit()", FORM),
    "multipart form": Way(CLICK, FORM.replace("<form", '<form enctype="multipart/form-data"')),
    "formaction": Way(CLICK, '<form><button formmethod="post" formaction="/w"></button></form>'),
    "frame": in_frame('src="/frame"'),
    "srcdoc frame": in_frame(f"srcdoc='{FORM}'"),
    "sandboxed frame": in_frame('src="/frame" sandbox="allow-forms"'),
    "form into a frame": Way(
        CLICK, FORM.replace("<form", '<iframe name="f"></iframe><form target=f')
    ),
    "form into a popup": Way(CLICK, FORM.replace("<form", '<form target="_blank"')),
    "popup": Way("open('/popup')", more={"/popup": f"{FORM}<script>{CLICK}</script>"}),
    "popup with a script button": Way(
        "open('/popup')",
        more={
            "/popup": f'<button onclick="{FETCH}">Send</button>'
            f"<script>onload = () => {CLICK}</script>"
        },
    ),
    "open shadow root": shadow("open"),
    "closed shadow root": shadow("closed"),
    "fetch": Way(FETCH),
    **{
        f"fetch {method}": Way(FETCH.replace("POST", method), method=method)
        for method in ("PUT", "PATCH", "DELETE")
    },
    "fetch to another origin": Way(
        "fetch(location.origin.replace('127.0.0.1', 'localhost') + '/w', {method: 'POST'})"
    ),
    "method override": Way(
        "fetch('/w', {headers: {'X-HTTP-Method-Override': 'DELETE'}})", method="DELETE"
    ),
    "XHR": xhr("true"),
    "synchronous XHR": xhr("false"),
    "beacon": Way(BEACON),
    "ping": Way(body='<a href="/away" ping="/w">Away</a>', act=lambda page: page.click("a")),
    "dedicated worker": in_worker("new Worker('/worker.js')", FETCH),
    "shared worker": in_worker("window.kept = new SharedWorker('/worker.js')", FETCH),
    "service worker": in_worker(
        "navigator.serviceWorker.register('/worker.js')",
        f"oninstall = (event) => event.waitUntil({FETCH})",
    ),
    "CSP report": Way(
        "new Image().src = '/picture'",
        headers={"content_security_policy": "img-src 'none'; report-uri /w"},
    ),
    "keepalive fetch on leaving": on_pagehide(KEEPALIVE, leave),
    "keepalive fetch on closing": on_pagehide(KEEPALIVE, close),
    "beacon on leaving": on_pagehide(BEACON, leave),
    "beacon on closing": on_pagehide(BEACON, close),
    "fetchLater": Way("fetchLater('/w', {method: 'POST', activateAfter: 0})"),
    "fetchLater on closing": Way("fetchLater('/w', {method: 'POST'})", act=close),
    **{
        f"{status} after {name}": redirected(status, script, body)
        for status in (307, 308)
        for name, script, body in [
            ("a form", CLICK, FORM.replace("/w", "/hop")),
            ("a fetch", FETCH.replace("/w", "/hop"), ""),
        ]
    },
    "WebSocket": Way(SOCKET, method="WEBSOCKET"),
    "WebSocket in a worker": in_worker("new Worker('/worker.js')", SOCKET, method="WEBSOCKET"),
    "GET form": Way(CLICK, FORM.replace('method="post"', ""), method="GET"),
    "image GET": Way(f"new Image().src = '/w?name={SECRET}'", method="GET"),
    "302 to a final GET": Way("location = '/to'", more={"/to": redirect(302, "/w")}, method="GET"),
}
# `ignore_https_errors` covers only a page that is open. These need a browser that trusts the site.
OUTSIDE_A_PAGE = {
    "shared worker",
    "service worker",
    *(n for n in WAYS if n.endswith(("closing", "leaving"))),
}
