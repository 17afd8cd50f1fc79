"""A URL with placeholders, each of which stays in its segment of the path or its query value."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, quote, unquote

from actlatch.adapters.http.placeholders import UNFILLED, Placeholder
from actlatch.model.errors import RequestError
from actlatch.model.request import Request
from actlatch.model.template import split_at

# Other braces are text, as in ?filter={"a":1}. A name holds nothing that ends a part of a URL.
_FIELD = r"target|key|id|payload\.[\w.-]+(?::\w+)?"


class UrlTemplate:
    """Of a URL with no `${NAME}` left in it. Making one may raise `ValueError`."""

    def __init__(self, url: str) -> None:
        self._pieces: list[tuple[str, Placeholder | None, bool]] = []
        in_path = True
        for text, inside in split_at(url, _FIELD):
            if re.search(r"\{(\w*\}|payload\.)", text):
                raise ValueError(UNFILLED)
            in_path = in_path and "?" not in text
            self._pieces.append((text, Placeholder.parse(inside) if inside else None, in_path))
        self.placeholders = [found for _, found, _ in self._pieces if found]
        query = url.partition("?")[2]
        self.query_names = [name for name, _ in parse_qsl(query, keep_blank_values=True)]

    def __repr__(self) -> str:
        return "UrlTemplate(...)"

    def marked(self, mark: str, target: str) -> str:
        """The URL with `target` for each `{target}`, and `mark` for each other placeholder."""
        return "".join(
            text + ("" if found is None else target if found.source == "target" else mark)
            for text, found, _ in self._pieces
        )

    def fill(self, request: Request, key: str, target_segments: int) -> str:
        """Raises `RequestError`."""
        return "".join(self._filled(request, key, target_segments))

    def _filled(self, request: Request, key: str, target_segments: int) -> Iterator[str]:
        for text, placeholder, in_path in self._pieces:
            yield text
            if placeholder is None:
                continue
            if placeholder.source == "target":
                yield target_path(request.target, target_segments)
                continue
            value = placeholder.text(request, key)
            if in_path and could_leave_its_segment(value):
                raise placeholder.fault(
                    "could leave its segment of the URL's path: "
                    "it holds a slash or a backslash, or is empty or only dots"
                )
            yield quote(value, safe="")


def has_placeholder(text: str) -> bool:
    return any(inside for _, inside in split_at(text, _FIELD))


def target_path(target: str, count: int) -> str:
    """The target as exactly `count` segments of a path. With fewer, the rest would move up."""
    segments = target.split("/")
    if len(segments) == count and not any(map(could_leave_its_segment, segments)):
        return "/".join(quote(segment, safe="") for segment in segments)
    if count == 1:
        raise RequestError(
            "the target could leave its segment of the URL's path: it holds a slash or a "
            "backslash, or is only dots. For a target such as owner/repo, set target_segments"
        )
    raise RequestError(
        f"the target must have {count} parts with a slash between them, as target_segments says. "
        "No part may be empty or only dots, or hold a backslash or an encoded slash"
    )


def could_leave_its_segment(target: str) -> bool:
    # Gateways decode a path before they pass it on, and some servers drop what follows a ";".
    while (decoded := unquote(target)) != target:
        target = decoded
    return "/" in target or "\\" in target or not target.partition(";")[0].strip(". ")
