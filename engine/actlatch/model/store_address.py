"""Telling a store's URL from a path, and naming either without a password."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from actlatch.model.errors import StoreError
from actlatch.model.text import printable


def is_url(place: str | os.PathLike[str]) -> bool:
    """Whether the address is a URL, or only looks like one.

    Taken for a path, a mistyped URL would create a new store with the password in its file name.
    """
    looks = r"^\s*[A-Za-z][\w+.-]+:/|://|(?i:\b(?:password|host|dbname)\s*=)"
    return re.search(looks, os.fspath(place)) is not None


def store_name(place: str | os.PathLike[str]) -> str:
    """What messages call the store."""
    return safe_name(os.fspath(place)) if is_url(place) else printable(str(Path(place).absolute()))


def safe_name(url: str) -> str:
    """The URL without its password and its query. Refuses one whose password has no clear end."""
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = None
    if parts is None or not url.startswith(("postgresql://", "postgres://")):
        raise StoreError("A store is a file, or a URL such as postgresql://user@host/database.")
    if url.count("@") > min(1, parts.netloc.count("@")) or re.search(r"%(?![0-9A-Fa-f]{2})|#", url):
        raise StoreError(
            "The store's URL is ambiguous. In a password or a user's name, write @ as %40, "
            "/ as %2F, ? as %3F, # as %23 and % as %25."
        )
    if "=" in parts.path or "=" in parts.netloc.rpartition("@")[2]:
        raise StoreError(
            "In the store's URL, options follow a question mark: /database?name=value."
        )
    login, at, hosts = parts.netloc.rpartition("@")
    return printable(f"postgresql://{login.partition(':')[0]}{at}{hosts}{parts.path}")
