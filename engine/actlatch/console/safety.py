"""What keeps other sites out: the checks of `Host` and of a write's origin, and the headers."""

import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Scope

from actlatch.console.endpoints import HttpError
from actlatch.model.text import printable

_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::[0-9]{1,5})?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def content_policy(scripts: str, styles: str) -> str:
    return (
        f"default-src 'none'; script-src {scripts}; style-src {styles}; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )


HEADERS = {
    "content-security-policy": content_policy("'self'", "'self'"),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
    # Under no-referrer, a browser sends `Origin: null` with the console's own forms.
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


def prefix_of(scope: Scope) -> str:
    """The path at which the console is mounted, fit for a URL or a cookie."""
    return quote(scope.get("root_path", "").rstrip("/"))


def host_name(given: str) -> str:
    """A host as someone configures it, in the form in which a browser sends it."""
    text = given.strip().lower()
    if text == "*" or _address(text):
        return text
    try:
        name = _without_port(text.encode("idna").decode())
    except UnicodeError:
        name = None
    if name is None:
        raise ValueError(
            f"{printable(given, 80)} is not a host name. Write one such as actions.example.com, "
            "with no scheme or path."
        )
    return name


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else f".{name}".endswith(".localhost")


class Sites:
    """The names under which the console is reached. `address` is the policy's, if it has one."""

    def __init__(self, hosts: Iterable[str], address: str | None) -> None:
        self._hosts = {host_name(host) for host in hosts}
        self._origin = None
        if address is not None:
            url = urlsplit(address)
            self._hosts.add(host_name(url.hostname or ""))
            self._origin = _origin(url.scheme, url.netloc)

    def check_host(self, scope: Scope) -> None:
        """A page whose own name is pointed at this machine would pass the check of the origin."""
        given = Headers(scope=scope).getlist("host")
        name = _without_port(given[0].lower()) if len(given) == 1 else None
        if name is None:
            raise HttpError(400, "The request needs one valid Host header.")
        own_address = (scope.get("server") or (None,))[0]
        if not (is_loopback(name) or name == own_address or self._hosts & {name, "*"}):
            raise HttpError(
                400,
                f"The console does not answer to the host {printable(name, 80)}. Name it with "
                "console under [alerts] in the policy, with `serve --allow-host`, "
                "or with hosts= in a mounted app.",
            )

    def check_origin(self, request: Request) -> None:
        """A browser sends one of these headers with each write, and a page cannot forge them.

        `same-site` is not enough: another port of this host is the same site.
        """
        site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
        if site is not None:
            is_own = site in ("same-origin", "none")
        else:
            # Behind a proxy that ends TLS, a request to an https address may arrive as http.
            schemes = {request.scope["scheme"], "https"}
            own = {_origin(scheme, request.headers["host"]) for scheme in schemes}
            is_own = origin is None or origin.lower() in (*own, self._origin)
        if not is_own:
            raise HttpError(403, "This request came from another site, so nothing was changed.")


def _origin(scheme: str, host_and_port: str) -> str:
    return f"{scheme}://{host_and_port.lower().removesuffix(_DEFAULT_PORTS.get(scheme, ''))}"


def _without_port(host: str) -> str | None:
    found = _HOST.fullmatch(host)
    return found and (found["v6"] or found["name"].removesuffix("."))


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
