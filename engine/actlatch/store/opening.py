"""Opening the store that a path or a URL names."""

import os
from pathlib import Path

from actlatch.model.errors import StoreError
from actlatch.model.store_address import is_url, store_name
from actlatch.store.base import Store
from actlatch.store.sqlite.store import SqliteStore


def open_store(place: str | os.PathLike[str], create: bool, upgrade: bool = True) -> Store:
    """Without `upgrade`, an older store keeps its format and its workers, and may only be read."""
    if os.fspath(place) in ("", ":memory:"):
        raise StoreError("A store must outlive its process. Name a file.")
    if not is_url(place):
        return SqliteStore(Path(place), create=create, upgrade=upgrade)
    require_psycopg(place)
    from actlatch.store.postgres.store import PostgresStore

    return PostgresStore(os.fspath(place), create=create, upgrade=upgrade)


def require_psycopg(url: str | os.PathLike[str]) -> None:
    from importlib.util import find_spec

    name = store_name(url)
    if not (find_spec("psycopg") and find_spec("psycopg_pool")):
        raise StoreError(f"{name} needs psycopg. Install actlatch with the extra [postgres].")
