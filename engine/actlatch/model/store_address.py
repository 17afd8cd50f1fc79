"""Telling a store's URL from a path, reading it, and naming either without a password."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from actlatch.model.errors import StoreError
from actlatch.model.text import printable

DEFAULT_SCHEMA = "actlatch"

# libpq's schemes, those of dj-database-url and django-environ, and SQLAlchemy's with a driver.
_URL = re.compile(
    r"(?i:postgres(?:ql)?(?P<driver>\+\w+)?|pgsql|psql|postgis|timescale(?:gis)?)://"
    r"(?P<login>[^/?@]*@)?(?P<hosts>[^/?]*)(?P<path>[^?]*)\??(?P<query>.*)",
    re.DOTALL,
)
_HOST = re.compile(r"(\[[^\[\]]*\]|[^:\[\]]*)(?::(\d*))?")
# These steer the client library of another program, and mean nothing to the server.
_FOREIGN_OPTIONS = (
    "async_fallback",
    "atomic_requests",
    "autocommit",
    "conn_health_checks",
    "conn_max_age",
    "disable_server_side_cursors",
    "pgbouncer",
    "prepared_statement_cache_size",
    "statement_cache_size",
)
_PLACE_OPTIONS = ("host", "hostaddr", "port", "dbname", "service")
_SECRET = re.compile("password|secret|scram_", re.IGNORECASE)


class StoreUrl(NamedTuple):
    """The parts of a URL. All but `schema` are still percent-encoded, as libpq wants them."""

    login: str
    hosts: str
    path: str
    options: list[tuple[str, str]]
    schema: str

    def __repr__(self) -> str:
        return self.spell([])

    def for_libpq(self) -> str:
        return f"postgresql://{self.login}{self.hosts}{self.path}{_query(self.options)}"

    def spell(self, options: list[tuple[str, str]]) -> str:
        """The URL with these options and its schema, and without the login's password."""
        user = self.login and f"{self.login[:-1].partition(':')[0]}@"
        schema = [] if self.schema == DEFAULT_SCHEMA else [("schema", self.schema)]
        return f"postgresql://{user}{self.hosts}{self.path}{_query([*options, *schema])}"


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
    """The URL without its password, and with only the options that say where the store is."""
    parts = read_url(url)
    return printable(parts.spell([each for each in parts.options if each[0] in _PLACE_OPTIONS]))


def without_secrets(url: str) -> str:
    """A URL for the same store that may be written down: it has every option but the secrets."""
    parts = read_url(url)
    return parts.spell([each for each in parts.options if not _SECRET.search(unquote(each[0]))])


def read_url(url: str) -> StoreUrl:
    """Refuses a URL whose password has no clear end. No error quotes any part of it."""
    match = _URL.fullmatch(url)
    if match is None:
        raise StoreError("A store is a file, or a URL such as postgresql://user@host/database.")
    login, hosts, path, query = match["login"] or "", *match.group("hosts", "path", "query")
    if "@" in hosts + path + query or re.search(r"%(?![0-9A-Fa-f]{2})|#", url):
        raise StoreError(
            "The store's URL is ambiguous. In a password or a user's name, write @ as %40, "
            "/ as %2F, ? as %3F, # as %23 and % as %25."
        )
    if "=" in hosts + path:
        raise StoreError(
            "In the store's URL, options follow a question mark: /database?name=value."
        )
    if not all(map(_HOST.fullmatch, hosts.split(","))):
        raise StoreError("In the store's URL, a port is a number: user:password@host:5432.")
    # SQLAlchemy writes a space as a plus, and libpq does not.
    query = query.replace("+", "%20") if match["driver"] else query
    pairs = [each.partition("=") for each in query.split("&") if each]
    if not all(equals for _, equals, _ in pairs):
        raise StoreError("In the store's URL, each option is name=value. In a value, & is %26.")
    options = [(name, value) for name, _, value in pairs]
    schema = _schema([unquote(value) for name, value in options if name == "schema"])
    return StoreUrl(login, hosts, path, _libpq_options(options), schema)


def _schema(names: list[str]) -> str:
    if len(set(names)) > 1:
        raise StoreError("The store's URL names two schemas. Keep one.")
    name = names[0] if names else DEFAULT_SCHEMA
    # SQL folds an unquoted capital, so Billing could mean either of two schemas, and two stores.
    if not re.fullmatch(r"(?!pg_|information_schema$)[a-z0-9_-]{1,63}", name):
        raise StoreError(
            "In the store's URL, a schema's name has 1 to 63 small letters, digits, _ or -, and "
            "is not one of PostgreSQL's own."
        )
    return name


def _libpq_options(options: list[tuple[str, str]]) -> list[tuple[str, str]]:
    # SQLAlchemy lists servers as host=a:5432&host=b:5432, of which libpq would keep the last.
    listed = [_server(value) for name, value in options if name == "host"]
    servers = [server for server in listed if server]
    if servers == listed and (len(servers) > 1 or any(server[2] for server in servers)):
        options = [each for each in options if each[0] != "host"]
        options.append(("host", ",".join(server[1].strip("[]") for server in servers)))
        if any(server[2] for server in servers):
            options.append(("port", ",".join(server[2] or "" for server in servers)))
    return [
        # asyncpg's name for it. libpq itself knows only ssl=true.
        ("sslmode" if name == "ssl" and value != "true" else name, value)
        for name, value in options
        if name != "schema" and name.lower() not in _FOREIGN_OPTIONS
    ]


def _server(host: str) -> re.Match[str] | None:
    """None for the folder of a Unix socket, in whose name a colon starts no port."""
    return None if "/" in unquote(host) else _HOST.fullmatch(re.sub("(?i)%3A", ":", host))


def _query(options: list[tuple[str, str]]) -> str:
    return "?" * bool(options) + "&".join(f"{name}={value}" for name, value in options)
