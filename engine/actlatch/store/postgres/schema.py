"""Connecting to PostgreSQL, and the store's tables there.

They live in the schema that the URL names. Here `name` is the store's `safe_name`, which keeps it.
"""

import hashlib
import os
import re
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import Identifier

from actlatch.model.errors import StoreError, StoreForbids
from actlatch.model.store_address import DEFAULT_SCHEMA, read_url
from actlatch.model.text import printable
from actlatch.store.base import locked_store, newer_store
from actlatch.store.migrations import migrations

Connection = psycopg.Connection[Any]

# Older releases take this lock alone for each write, so an upgrade waits for their workers too.
WRITE_LOCK = int.from_bytes(b"actlatch")

# A host that vanishes would otherwise keep a call waiting for many minutes.
_DEFAULTS = {
    "application_name": "actlatch",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
_TYPES = {"INTEGER": "BIGINT", "REAL": "DOUBLE PRECISION", "BLOB": "BYTEA", "WITHOUT ROWID": ""}
# The tables that are keyed by `seq`. SQLite numbers their rows by itself.
_NUMBERED = ("actions", "ledger", "pauses", "evidence")


def schema_name(name: str) -> str:
    return read_url(name).schema


def quoted_schema(name: str) -> str:
    return Identifier(schema_name(name)).as_string()


def search_path(name: str) -> str:
    """For `SET LOCAL search_path`. Unless it is listed, `pg_temp` would be searched first."""
    return f"{quoted_schema(name)}, pg_temp"


def store_lock(name: str) -> int:
    """The advisory lock on the whole store. Such locks belong to a database, not to a schema."""
    schema = schema_name(name)
    digest = hashlib.sha256(schema.encode()).digest()
    return WRITE_LOCK if schema == DEFAULT_SCHEMA else int.from_bytes(digest[:8], signed=True)


def connection_options(url: str, name: str) -> dict[str, Any]:
    with suppress(psycopg.Error, ValueError):
        given = conninfo_to_dict(read_url(url).for_libpq())
        if any("," in str(given.get(key)) for key in ("host", "hostaddr")):
            # Or libpq would settle for the first that answers, which may be a standby.
            given.setdefault("target_session_attrs", "primary")
        # Behind PgBouncer, a prepared statement would reach other clients.
        fixed = {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
        return {**_DEFAULTS, **given, **fixed}
    # Raised outside the `except`, so that the library's error, which quotes the URL, is not
    # chained.
    raise StoreError(f"The URL of {name} is malformed, or has an unknown option.")


def failure(name: str, error: psycopg.Error) -> StoreError:
    """A `StoreError` with only the error's first line, since the rest may quote stored values."""
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return locked_store(name, "too long")
    cause = printable(str(error).partition("\n")[0].rstrip("."), 300)
    if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
        return StoreForbids(
            f"The store {name} can only be read over this connection: {cause}. If the server is a "
            "standby, name the primary, or both, as in @db1,db2/database."
        )
    kind = StoreForbids if isinstance(error, psycopg.errors.InsufficientPrivilege) else StoreError
    return kind(f"The store {name} failed: {cause}.")


def read_meta(db: Connection, name: str) -> dict[str, str]:
    """Empty if there is no store yet. Refuses one that this release must not use."""
    sql = "SELECT tablename FROM pg_tables WHERE schemaname = %s"
    found = {table for (table,) in db.execute(sql, (schema_name(name),))}
    if not found:
        return {}
    meta = {}
    if {"meta", "actions"} <= found:
        meta = dict(db.execute(f"SELECT name, value FROM {quoted_schema(name)}.meta").fetchall())
    if not (
        meta.get("version", "").isdecimal() and re.fullmatch("[0-9a-f]{64}", meta.get("key", ""))
    ):
        raise StoreError(
            f"The schema {schema_name(name)} of {name} is not a store, and was left untouched."
        )
    if int(meta["version"]) > len(migrations()):
        raise newer_store(name, int(meta["version"]))
    return meta


def build(db: Connection, name: str, timeouts: str = "") -> dict[str, str]:
    """Lock the store, enter its schema and bring that up to date. The caller commits."""
    db.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {timeouts}")
    db.execute(f"SET LOCAL synchronous_commit = on; SET LOCAL search_path = {search_path(name)}")
    db.execute("SELECT pg_advisory_xact_lock(%s)", (store_lock(name),))
    if db.info.parameter_status("server_encoding") != "UTF8":
        raise StoreError(f"The database of {name} must have the encoding UTF8.")
    meta = read_meta(db, name)
    # Asked first, since even IF NOT EXISTS needs the right to create one.
    sql = (
        "SELECT has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE') "
        "FROM pg_namespace WHERE nspname = %s"
    )
    may_fill = db.execute(sql, (schema_name(name),)).fetchone()
    if may_fill is None:
        db.execute(f"CREATE SCHEMA {quoted_schema(name)}")
    elif not may_fill[0] and meta.get("version") != str(len(migrations())):
        # Without USAGE the server would make the tables in `pg_temp`, and behind a pooler those
        # would last long enough to send.
        raise StoreForbids(
            f"To create or upgrade {name}, a role needs USAGE and CREATE on the schema "
            f"{schema_name(name)}. Do the first run as the role that owns it."
        )
    for statements in migrations()[int(meta.get("version", 0)) :]:
        for statement in statements:
            typed = re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda word: _TYPES[word[0]], statement)
            db.execute(typed)
    if int(meta.get("version", 0)) < 3:
        for table in _NUMBERED:
            db.execute(f"CREATE SEQUENCE {table}_seq_seq OWNED BY {table}.seq")
            db.execute(f"ALTER TABLE {table} ALTER seq SET DEFAULT nextval('{table}_seq_seq')")
        number_on(db)
    meta = {"key": os.urandom(32).hex(), **meta, "version": str(len(migrations()))}
    write_meta(db, meta)
    return meta


def number_on(db: Connection) -> None:
    """Let new rows follow those that the tables have. Only in the transaction of `build`."""
    for table in _NUMBERED:
        db.execute(f"SELECT setval('{table}_seq_seq', MAX(seq)) FROM {table}")


def write_meta(db: Connection, meta: dict[str, str]) -> None:
    """Only in the transaction that `build` began."""
    for item in meta.items():
        db.execute(
            "INSERT INTO meta VALUES (%s, %s) "
            "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            item,
        )
