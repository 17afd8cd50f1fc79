"""Notes the HTTP requests that a call begins to send.

An SDK's error tells only of its last request. Stripe's and Slack's say nothing of a redirect that
was followed, and few tell of a retry. But `http.client`, which lies under urllib, urllib3,
requests and botocore, raises an audit event before each write to a connected socket.

This sees nothing of httpx or aiohttp, or of a thread that does not share the call's context.
"""

import functools
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# CONNECT only asks a proxy for a tunnel.
_REQUEST_LINE = re.compile(rb"(?!CONNECT )(\S+) \S+ HTTP/1\.[01]\r\n")
# One list for each call under way, since a guarded function may call another.
_LISTS: ContextVar[tuple[list[str], ...]] = ContextVar("actlatch_sent_requests", default=())


@contextmanager
def noted_in(methods: list[str]) -> Iterator[None]:
    """Append the method of each request that is sent within the block."""
    token = _LISTS.set((*_LISTS.get(), methods))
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
            for methods in lists:
                methods.append(line[1].decode("latin-1"))
