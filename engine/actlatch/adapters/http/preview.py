"""A request as a `.http` file for a person to proofread. No variable is read to make it."""

import json
import re
from typing import Any
from urllib.parse import quote, unquote

from actlatch.adapters.credentials import must_hide
from actlatch.adapters.http import request as http_request
from actlatch.adapters.http.body_template import BodyTemplate
from actlatch.adapters.http.options import HEADER_KEY, HttpOptions
from actlatch.adapters.http.url_template import UrlTemplate, has_placeholder
from actlatch.model.request import Request
from actlatch.model.text import printable
from actlatch.policy.variables import VARIABLE

_HIDDEN = "(hidden)"
_PLAIN_HEADERS = ("accept", "accept-language", "content-type", "user-agent")
# What may stand beside a variable in a header that is shown.
_SCHEME = re.compile(r"\s*((Basic|Bearer|Bot|Token)\s*)?", re.IGNORECASE)
# A webhook's URL has its secret in the path, under no name.
_LONG_WORD = re.compile(r"\$?\{[^{}]*\}|(?P<word>[\w-]{16,})")
_NOT_PLAIN = re.compile(r"[%&+=#\x00-\x1f]")
# Stands for the $ and the brace of a variable while the URL is filled in.
_VARIABLE_START = "\0"


def preview(options: HttpOptions, kind: str, request: Request, key: str) -> bytes:
    """Raises `RequestError` for a request that could not be sent."""
    method = options.method_for(kind)
    http_request.check(options, method, request)
    marked = VARIABLE.sub(lambda found: f"{_VARIABLE_START}{found[1]}}}", _safe_url(options.url))
    url = UrlTemplate(marked).fill(request, key, options.target_segments)
    url = url.replace(_VARIABLE_START, "${")
    template = None if options.template is None else BodyTemplate(_safe_data(options.template))
    data = http_request.fields(options, method, request, key, template, str)

    headers, body = {}, ""
    if method == "GET":
        if query := _readable(options, data, "&").replace(" ", "%20"):
            url += ("&" if "?" in url else "?") + query
    elif http_request.has_body(method, data):
        headers["Content-Type"] = http_request.CONTENT_TYPES[options.body]
        is_form = options.body == "form"
        body = (
            _readable(options, data, "\n&")
            if is_form
            else json.dumps(data, ensure_ascii=False, indent=2)
        )
    if options.oauth or options.username:
        headers["Authorization"] = f"{'Bearer' if options.oauth else 'Basic'} {_HIDDEN}"
    for name, text in options.headers.items():
        headers.pop(name.title(), None)
        headers[name] = key.join(HEADER_KEY.split(_safe_header(name, text)))
    if options.key_header and kind != "read":
        headers[options.key_header] = key
    lines = [f"{method} {url}", *(f"{name}: {value}" for name, value in headers.items())]
    if body:
        lines += ["", *body.split("\n")]
    return "".join(f"{printable(line)}\n" for line in lines).encode()


def _readable(options: HttpOptions, data: Any, between: str) -> str:
    """A form in which only what would change its meaning is percent-encoded."""

    return between.join(
        "=".join(_NOT_PLAIN.sub(lambda found: quote(found[0]), part) for part in pair)
        for pair in http_request.form_pairs(options, data)
    )


def _safe_url(template: str) -> str:
    url = re.sub(r"(?<=://)[^/?#]*@", f"{_HIDDEN}@", template.strip(), count=1).partition("#")[0]
    [(server, rest)] = re.findall(r"^((?:\w+://[^/?]*)?)(.*)", url)
    rest = re.sub(
        r"(?<=[?&])([^=&]*)=([^&]*)",
        lambda found: f"{found[1]}={_safe_value(unquote(found[1]), found[2])}",
        rest,
    )
    return f"{server}{_LONG_WORD.sub(_safe_word, rest)}"


def _safe_word(found: re.Match[str]) -> str:
    return _HIDDEN if re.search("[0-9A-Z]", found["word"] or "") else found[0]


def _safe_header(name: str, text: str) -> str:
    written = VARIABLE.sub("", HEADER_KEY.sub("", text))
    is_plain = name.lower() in _PLAIN_HEADERS or name.lower().endswith("-version")
    return text.strip() if is_plain or _SCHEME.fullmatch(written) else _HIDDEN


def _safe_value(name: str, text: str) -> str:
    is_written_out = not (VARIABLE.fullmatch(text) or has_placeholder(text))
    return _HIDDEN if must_hide(name) and is_written_out else text


def _safe_data(node: Any, name: str = "") -> Any:
    if isinstance(node, dict):
        # Everything inside a table such as `auth` counts as a credential.
        return {n: _safe_data(item, name if must_hide(name) else n) for n, item in node.items()}
    if isinstance(node, list):
        return [_safe_data(item, name) for item in node]
    if isinstance(node, str):
        return node if "{payload." in node else _safe_value(name, node)
    return _HIDDEN if must_hide(name) else node
