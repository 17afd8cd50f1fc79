"""The certificates that an adapter trusts or shows. Loading is slow, so a file is loaded once."""

import hashlib
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import attrs

from actlatch.model.errors import NoBytesLeft

Default = Callable[[], ssl.SSLContext]


@attrs.frozen(repr=False)
class ClientCertificate:
    """Equal to another only while its files are unchanged, so that a renewed one is taken up."""

    cert_file: str
    key_file: str | None
    password: str | None
    _version: object = attrs.field(init=False)

    @_version.default
    def _digests(self) -> object:
        # By content, as the route is: a copy may keep the old file's time.
        with suppress(OSError, ValueError):
            files = filter(None, (self.cert_file, self.key_file))
            return tuple(hashlib.sha256(Path(file).read_bytes()).digest() for file in files)
        raise NoBytesLeft("bad_client_cert")


def trust(
    ca_file: str | None,
    default: Default = ssl.create_default_context,
    client: ClientCertificate | None = None,
) -> ssl.SSLContext:
    with suppress(OSError, ValueError):
        # gevent's patch replaces the class, and a context of the old one is then of no use.
        version = ssl.SSLContext, ca_file and Path(ca_file).stat().st_mtime_ns
        return _context(ca_file, version, default, client)
    raise NoBytesLeft("bad_ca_file")


# `default` is in the key also with a file, since HTTP sets protocols on its context.
@lru_cache(maxsize=16)
def _context(
    ca_file: str | None, _version: object, default: Default, client: ClientCertificate | None
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file) if ca_file else default()
    if client is None:
        return context
    with suppress(OSError, ValueError):
        # With no password at all, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(client.cert_file, client.key_file, client.password or "")
        return context
    raise NoBytesLeft("bad_client_cert")
