"""The authorities that an adapter trusts. Loading them is slow, so it is done once for a file."""

import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from actlatch.model.errors import NoBytesLeft

Default = Callable[[], ssl.SSLContext]


def trust(ca_file: str | None, default: Default = ssl.create_default_context) -> ssl.SSLContext:
    with suppress(OSError, ValueError):
        # gevent's patch replaces the class, and a context of the old one is then of no use.
        version = ssl.SSLContext, ca_file and Path(ca_file).stat().st_mtime_ns
        return _context(ca_file, version, default)
    raise NoBytesLeft("bad_ca_file")


# `default` is in the key also with a file, since HTTP sets protocols on its context.
@lru_cache(maxsize=16)
def _context(ca_file: str | None, _version: object, default: Default) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_file) if ca_file else default()
