"""The HTTP adapter, as the registry knows it. The browser adapter shares the functions."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from actlatch.adapters.credentials import is_credential
from actlatch.adapters.http import status
from actlatch.adapters.http.options import MATCHERS, HttpOptions
from actlatch.adapters.spec import AdapterSpec, Changes, Fill
from actlatch.adapters.verify_spec import verify_changes, verify_warnings
from actlatch.model.errors import PolicyError
from actlatch.model.payload import canonical
from actlatch.model.states import Mode
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options

PLACEHOLDER_URL = "http://127.0.0.1:9/rooms/{target}/messages"


class HttpSpec(AdapterSpec):
    options_class = HttpOptions

    def read_options(self, table: Mapping[str, Any], kind: str, where: str) -> Any:
        options = super().read_options(table, kind, where)
        if kind == "read" and options.method not in (None, "GET", "POST"):
            raise PolicyError(
                f"{where}.method must be GET or POST, since a read runs in every mode."
            )
        return options

    def make(self, operation: Operation) -> object:
        from actlatch.adapters.http.adapter import HttpAdapter

        return HttpAdapter(operation)

    def destination(self, operation: Operation, fill: Fill) -> object:
        return url_destination(read_options(operation).url, fill)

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
            else:
                others.append(name)
        if others:
            yield from super().changes(old, new, others)

    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        yield from super().warnings(operation, mode)
        if mode is Mode.LIVE and operation.options.get("url") == PLACEHOLDER_URL:
            yield "still has the placeholder URL that `actlatch init` wrote"
        yield from verify_warnings(operation)
        if verify := operation.options.get("verify"):
            servers = {_server(url) for url in (operation.options["url"], verify["url"])}
            if len(servers - {None}) > 1 and operation.options.get("headers"):
                yield "gives its headers to a second server, the one in options.verify.url"

    def labels(self, operation: Operation, key: str) -> list[str]:
        if key == "unknown_if" and key in operation.options:
            return ["a reply that unknown_if matches"]
        return status_labels(operation, key)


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
        [name, "" if is_credential(name) else value]
        for name, value in sorted(parse_qsl(parts.query, keep_blank_values=True))
    ]
    return [parts.scheme, parts.netloc.rpartition("@")[2].lower(), parts.path, query]


def status_labels(operation: Operation, key: str) -> list[str]:
    if key == "not_sent_status" and (statuses := operation.options.get(key)):
        return [f"also on status {', '.join(map(str, sorted(set(statuses))))}"]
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
