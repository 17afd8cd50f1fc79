"""Notes the HTTP requests that a call begins to send.

An SDK's error tells only of its last request. Stripe's and Slack's say nothing of a redirect that
was followed, and few tell of a retry. But `http.client`, which lies under urllib, urllib3,
requests and botocore, raises an audit event before each write to a connected socket.

This sees nothing of httpx or aiohttp, or of a thread that does not share the call's context.
"""

import functools
import inspect
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

# CONNECT only asks a proxy for a tunnel.
_REQUEST_LINE = re.compile(rb"(?!CONNECT )(\S+) \S+ HTTP/1\.[01]\r\n")


class Sent(NamedTuple):
    method: str
    follows_redirect: bool


# One list for each call under way, since a guarded function may call another.
_LISTS: ContextVar[tuple[list[Sent], ...]] = ContextVar("actlatch_sent_requests", default=())


@contextmanager
def noted_in(sent: list[Sent]) -> Iterator[None]:
    """Append each request that is sent within the block."""
    token = _LISTS.set((*_LISTS.get(), sent))
    try:
        yield
    finally:
        _LISTS.reset(token)


@functools.cache
def start_noting() -> None:
    """Python cannot remove an audit hook, so only a program that needs this one gets it."""
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "http.client.send" and (lists := _LISTS.get()):
        data = arguments[-1]
        if isinstance(data, bytes) and (line := _REQUEST_LINE.match(data)):
            stack = traceback.walk_stack(inspect.currentframe())
            follows_redirect = any(_is_following_redirect(frame) for frame, _ in stack)
            for sent in lists:
                sent.append(Sent(line[1].decode("latin-1"), follows_redirect))


def _is_following_redirect(frame: FrameType) -> bool:
    """The event says nothing of replies, but the client's frames show why it sends."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    place = (package, frame.f_code.co_name)
    if place == ("urllib3", "urlopen"):
        return bool(frame.f_locals.get("redirect_location"))
    # urllib has the one function for every redirect status.
    return place in (("urllib", "http_error_302"), ("requests", "resolve_redirects"))
