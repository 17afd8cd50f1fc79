"""The HTTP adapter, as the registry knows it. The browser adapter shares the functions."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from actlatch.adapters.credentials import fill_except_credentials, is_credential
from actlatch.adapters.http import status
from actlatch.adapters.http.options import MATCHERS, HttpOptions
from actlatch.adapters.http.placeholders import FieldError
from actlatch.adapters.http.url_template import has_placeholder
from actlatch.adapters.spec import AdapterSpec, Changes, Fill, Preview
from actlatch.adapters.verify_spec import verify_changes, verify_warnings
from actlatch.model.errors import PolicyError, RequestError
from actlatch.model.payload import canonical
from actlatch.model.request import Request
from actlatch.model.states import Mode
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options
from actlatch.policy.variables import VARIABLE

PLACEHOLDER_URL = "http://127.0.0.1:9/rooms/{target}/messages"

# Without `confirm_status`. A 207 confirms only by `confirm_if`.
_CONFIRMING = frozenset(range(200, 300)) - {207}
_LOGIN = ("username", "password", "oauth", "client_cert", "client_key", "client_key_password")


class HttpSpec(AdapterSpec):
    options_class = HttpOptions

    def __init__(self) -> None:
        self._last_read: tuple[Operation, HttpOptions] | None = None

    def read_options(self, table: Mapping[str, Any], kind: str, where: str) -> Any:
        options = super().read_options(table, kind, where)
        if kind == "read" and options.method not in (None, "GET", "POST"):
            raise PolicyError(
                f"{where}.method must be GET or POST, since a read runs in every mode."
            )
        if options.method_for(kind) == "GET" and isinstance(options.template, list):
            raise PolicyError(f"{where}.template must be a table, since a query needs names.")
        return options

    def make(self, operation: Operation) -> object:
        from actlatch.adapters.http.adapter import HttpAdapter

        return HttpAdapter(operation)

    def destination(self, operation: Operation, fill: Fill) -> object:
        options = self._options(operation)
        url = url_destination(options.url, fill)
        more: dict[str, object] = {}
        if options.template is not None:
            # It can name a recipient or an amount that the approver never sees in the payload.
            more["template"] = [_filled_data(options.template, fill), options.target_field]
        if oauth := options.oauth:
            # Behind one URL, these choose the tenant.
            more["oauth"] = [
                url_destination(oauth.token_url, fill),
                _filled_data(oauth.params, fill),
            ]
        return [url, more] if more else url

    def login_files(self, operation: Operation, fill: Fill) -> list[Path]:
        certificate = self._options(operation).client_cert
        return [] if certificate is None else [operation.folder / fill(certificate)]

    def check_row(self, operation: Operation, request: Request) -> None:
        from actlatch.adapters.http.request import check

        options = self._options(operation)
        if not any(placeholder.field for placeholder in options.placeholders):
            return
        try:
            check(options, options.method_for(operation.kind), request)
        except FieldError:
            raise
        except RequestError:
            # Such as a bad target, which denies its own row alone.
            return

    def preview(self, operation: Operation, request: Request, key: str) -> Preview:
        from actlatch.adapters.http.preview import preview

        return Preview(".http", preview(self._options(operation), operation.kind, request, key))

    def _options(self, operation: Operation) -> HttpOptions:
        """Read once for all the rows of a file."""
        last = self._last_read
        if last is None or last[0] is not operation:
            last = self._last_read = operation, read_options(operation)
        return last[1]

    def changes(self, old: Operation, new: Operation, names: list[str]) -> Changes:
        before, after = read_options(old), read_options(new)
        others = []
        for name in names:
            if name == "not_sent_status":
                yield from not_sent_status_changes(before.not_sent_status, after.not_sent_status)
            elif name == "verify":
                yield from verify_changes(old, new)
            elif name in MATCHERS:
                was, now = (set(map(canonical, side.patterns(name))) for side in (before, after))
                yield from _matcher_changes(name, was, now)
            elif name == "confirm_status":
                yield from _confirm_changes(before.confirm_status, after.confirm_status)
            elif name in ("key_header", "target_segments", "error_fields", "template", *_LOGIN):
                yield from _option_changes(name, before, after)
            else:
                others.append(name)
        if others:
            yield from super().changes(old, new, others)

    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        yield from super().warnings(operation, mode)
        if mode is Mode.LIVE and operation.options.get("url") == PLACEHOLDER_URL:
            yield "still has the placeholder URL that `actlatch init` wrote"
        yield from _request_warnings(operation, self._options(operation))
        yield from verify_warnings(operation)
        if verify := operation.options.get("verify"):
            servers = {_server(url) for url in (operation.options["url"], verify["url"])}
            if len(servers - {None}) > 1 and operation.options.get("headers"):
                yield "gives its headers to a second server, the one in options.verify.url"

    def labels(self, operation: Operation, key: str) -> list[str]:
        if key == "unknown_if" and key in operation.options:
            return ["a reply that unknown_if matches"]
        return status_labels(operation, key)


def _request_warnings(operation: Operation, options: HttpOptions) -> Iterator[str]:
    for key in ("idempotent_for", "absent_after"):
        if getattr(operation, key) is not None and not options.carries_key:
            yield (
                f"has {key}, which never applies, since its requests do not carry the key. "
                "Set key_header, or put {key} in url, headers or template"
            )
    if re.search(r"\{\w+\.[\w.:]+\}", options.written_url.marked("", "")):
        yield "has braces in options.url that are sent as they stand. Write {payload.NAME}"
    has_target = any(placeholder.source == "target" for placeholder in options.placeholders)
    # A variable may hold a {target}.
    may_have_target = has_target or options.target_field or VARIABLE.match(options.url.strip())
    if options.template is not None and not may_have_target:
        yield "has a template but sends its target nowhere, so targets limits no recipient"


def _filled_data(node: Any, fill: Fill) -> Any:
    if isinstance(node, dict):
        return {name: _filled_data(item, fill) for name, item in node.items()}
    if isinstance(node, list):
        return [_filled_data(item, fill) for item in node]
    if not isinstance(node, str):
        return node
    # A variable may hold bytes that are not text.
    return fill_except_credentials(node, fill).encode(errors="backslashreplace").decode()


def _server(template: str) -> str | None:
    """The host and port as written. None where a variable is the whole URL."""
    found = re.match(r"\s*\w+://(?:[^/?#]*@)?([^/?#]*)", template)
    return found[1].lower() if found else None


def url_destination(template: str, fill: Fill) -> object:
    """The URL without its login, and without the values of the credentials in its query."""
    url = fill(re.sub(r"(?<=://)[^/?#]*@", "", template, count=1))
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return url
    query = [
        [name, "" if is_credential(name) and not has_placeholder(value) else value]
        for name, value in sorted(parse_qsl(parts.query, keep_blank_values=True))
    ]
    return [parts.scheme, parts.netloc.rpartition("@")[2].lower(), parts.path, query]


def status_labels(operation: Operation, key: str) -> list[str]:
    word = {"not_sent_status": "also", "confirm_status": "only"}.get(key)
    if word and (statuses := operation.options.get(key)):
        return [f"{word} on status {', '.join(map(str, sorted(set(statuses))))}"]
    return []


def not_sent_status_changes(before: tuple[int, ...], after: tuple[int, ...]) -> Changes:
    gained, lost = (
        ", ".join(map(str, sorted(set(these) - set(those) - status.NOT_SENT)))
        for these, those in ((after, before), (before, after))
    )
    if gained:
        yield "wider", f"not_sent_status now lets a request be sent again after {gained}."
    if lost:
        yield "narrower", f"not_sent_status no longer lets a request be sent again after {lost}."
    if not gained and not lost:
        yield "neutral", "not_sent_status is written differently, and the same statuses release."


def _confirm_changes(before: tuple[int, ...] | None, after: tuple[int, ...] | None) -> Changes:
    was, now = (frozenset(side or _CONFIRMING) for side in (before, after))
    if now - was:
        yield "wider", "confirm_status now lets other statuses confirm a request."
    if was - now:
        yield "narrower", "confirm_status no longer lets some statuses confirm a request."
    if was == now:
        yield "neutral", "confirm_status is written differently, and the same statuses confirm."


def _option_changes(name: str, before: HttpOptions, after: HttpOptions) -> Changes:
    was, now = getattr(before, name), getattr(after, name)
    if name == "template":
        yield "wider", "The template changed, so the same payload may make another request."
    elif name in _LOGIN:
        yield "wider", f"Requests may go to another account, since {name} changed."
    elif name == "error_fields" and set(now) - set(was):
        yield "wider", "error_fields stores new fields of a reply."
    elif name == "error_fields" and set(was) - set(now):
        yield "narrower", "error_fields stores fewer fields of a reply."
    elif name == "target_segments" and was != now:
        yield "wider", f"A target now fills {now} of the segments of the URL's path, not {was}."
    elif name == "key_header" and was.lower() != now.lower():
        yield "wider", "key_header changed, so the destination may not recognise a repeat."
    else:
        yield "neutral", f"{name} is written differently, and means the same."


def _matcher_changes(name: str, before: set[bytes], after: set[bytes]) -> Changes:
    if before == after:
        yield "neutral", f"{name} is written differently, and matches the same replies."
    elif name in ("not_sent_if", "unknown_if"):
        releases = name == "not_sent_if"
        effect = "may be sent again" if releases else "stays unknown"
        replies = f"replies after which a request {effect}"
        if after - before:
            yield "wider" if releases else "narrower", f"{name} has new {replies}."
        if before - after:
            yield "narrower" if releases else "wider", f"{name} loses {replies}."
    else:
        yield "wider", f"Other replies may settle a request, since {name} changed."


SPEC = HttpSpec()
