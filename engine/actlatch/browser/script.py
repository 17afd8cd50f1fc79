"""The proxy's side of the page script: its text, its questions, and the proxy's own pages.

The script asks by a GET to a reserved path of the page's own origin, which the proxy answers and
never forwards. That needs no help from whichever program drives the browser.
"""

import html
import json
import re
from importlib.resources import files
from urllib.parse import parse_qs, urlsplit

import attrs

from actlatch.browser.held import Held
from actlatch.browser.judge import Judge, Press
from actlatch.browser.message import Message, bare_path, field_names

PATH = "/.actlatch-guard/"

_MAX_WORDS = 120
_STYLE = (
    "position:fixed;inset:0 0 auto 0;z-index:2147483647;box-sizing:border-box;width:100%;margin:0;"
    "padding:10px 16px;border:0;background:#7a1f1f;color:#fff;font:600 15px/1.4 sans-serif;"
    "overflow-wrap:anywhere;pointer-events:none"
)


def page_script(final_buttons: tuple[str, ...], capture: bool) -> str:
    source = files(__package__).joinpath("page.js").read_text(encoding="utf-8").rstrip().rstrip(";")
    settings = {"buttons": final_buttons, "path": PATH, "style": _STYLE, "capture": capture}
    return f"{source}({json.dumps(settings)});\n"


def answer(message: Message, judge: Judge) -> bytes:
    asked = parse_qs(message.query)

    def word(name: str) -> str:
        return asked.get(name, [""])[0]

    def shown(name: str) -> str | None:
        return "".join(filter(str.isprintable, word(name)))[:_MAX_WORDS] or None

    capture = judge.capture
    if message.path == f"{PATH}capturing":
        return json.dumps({"capturing": bool(capture)}).encode()
    if message.path == f"{PATH}password":
        if capture:
            capture.saw_password(word("field"), message.body.decode(errors="replace"))
        return b"{}"
    url = urlsplit(word("url"))
    path, host = bare_path(url.path), url.netloc.rpartition("@")[2]
    if message.path == f"{PATH}held":
        found = [held for held in judge.held if (held.host, held.path) == (host, path)]
        return json.dumps({"banner": _banner(found[-1]) if found else None}).encode()
    label, step, method = shown("label"), shown("step"), shown("method")
    names = field_names(asked.get("field", []))
    held = Held(method or "", path, label, step, names, host=host, reason="final_button")
    if message.path == f"{PATH}values":
        if capture:
            capture.saw_request(held, attrs.evolve(message, target=path))
        return b"{}"
    final = word("final")
    passes = judge.press(Press(label, step, bool(final), held if method else None, final))
    return json.dumps({"pass": passes, "banner": _banner(held)}).encode()


def notice(text: str) -> bytes:
    return (
        '<!doctype html><meta charset="utf-8"><title>actlatch</title>'
        '<link rel="icon" href="data:,">'
        f'<div id="actlatch-banner" role="alert" style="{_STYLE}">{html.escape(text)}</div>'
    ).encode()


def held_page(held: Held) -> bytes:
    return notice(_banner(held))


def admit_script(policies: str, message: Message) -> str:
    """Add the reserved path, and nothing else, to what a Content-Security-Policy lets connect."""
    source = f"{message.scheme}://{message.authority}{PATH}"

    def admit(policy: str) -> str:
        directives = [words for part in policy.split(";") if (words := part.split())]
        named = {words[0].lower(): words[1:] for words in reversed(directives)}
        sources = named.get("connect-src", named.get("default-src"))
        if sources is None:
            return policy
        kept = [words for words in directives if words[0].lower() != "connect-src"]
        added = ["connect-src", *(word for word in sources if word.lower() != "'none'"), source]
        return "; ".join(map(" ".join, [*kept, added]))

    return ", ".join(map(admit, re.split(r",\s*", policies)))


def _banner(held: Held) -> str:
    if held.reason == "repeat":
        return f"actlatch held {held}. The one final submit has been used, and may have arrived."
    return f"actlatch held {held}. It was not sent."
