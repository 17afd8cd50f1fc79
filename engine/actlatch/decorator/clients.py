"""What the exceptions and responses of other people's clients show.

They are known by their shapes and the names of their classes, so that no client is imported.
A shape is enough to raise doubt. Only what a known client made can prove anything.
"""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

_HTTPX = ("httpx", "httpx2", "httpcore", "httpcore2")
# Not all of aiohttp: `aiohttp.web` has a server's own responses.
_CLIENT_MODULES = re.compile(
    r"(aiohttp\.client\w*|botocore|http\.client|httpx2?|requests|slack_sdk|stripe|twilio|urllib3?)"
    r"(\.|$)"
)
_ERROR_STATUSES = range(400, 600)
# Each is raised only before a request's first byte is written.
_CONNECT_TIMEOUTS = {
    "botocore.ConnectTimeoutError",
    "requests.ConnectTimeout",
    "urllib3.ConnectTimeoutError",
    *(f"{package}.{name}" for package in _HTTPX for name in ("ConnectTimeout", "PoolTimeout")),
}
_CONNECT_ERRORS = {
    "urllib3.NameResolutionError",
    "urllib3.NewConnectionError",
    *(f"{package}.ConnectError" for package in _HTTPX),
}
# These prove a failed connect only inside urllib or urllib3. A database client may raise them after
# the write.
_SOCKET_ERRORS = {
    "builtins.ConnectionRefusedError": "connect_failed",
    "socket.gaierror": "connect_failed",
    "ssl.SSLCertVerificationError": "tls_failed",
}
# Matched in the name of a class or of its bases. A false match only makes an action unknown.
_AFTER_SENDING = re.compile(
    "Timeout|Reset|BrokenPipe|Aborted|Disconnect|Closed|EOF|Incomplete|Protocol|Redirect|Decod"
    r"|ReadError|WriteError|PayloadError|ResponseError|^http\.|^ssl\.SSLError|^actlatch\."
)
# A failed connect does not say what came before it, but the client's own frames do.
_EARLIER_REQUESTS = {
    "aiohttp": "history",
    "httpx": "history",
    "httpx2": "history",
    "stripe": "num_retries",
}


class Reply(NamedTuple):
    """`history` has the statuses that came before it, and is None if the client does not say.

    Without `from_client`, the status may be the function's own answer to its caller.
    """

    status: int
    headers: Mapping[str, str]
    method: str | None
    history: list[int] | None
    source_id: int
    from_client: bool


def response_reply(response: object) -> Reply | None:
    status, headers = _status(response), _get(response, "headers")
    if status is None or (headers is None and status not in _ERROR_STATUSES):
        return None
    return _reply(status, headers, response)


def error_replies(error: BaseException) -> list[Reply]:
    """The reply that this very exception reports, and any other status that it has or holds."""
    reported = _reported_reply(error)
    held = [one for one in _reasons(error) if not isinstance(one, BaseException)]
    others = [
        reply._replace(from_client=False)
        for reply in map(response_reply, [error, *held])
        if reply and not (reported and reply.status == reported.status)
    ]
    return [reported, *others] if reported else others


def _reported_reply(error: BaseException) -> Reply | None:
    response = _get(error, "response")
    if isinstance(response, dict):  # botocore
        metadata = response.get("ResponseMetadata", {})
        status, headers = metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders")
        return _reply(status, headers, error) if isinstance(status, int) else None
    if isinstance(status := _get(error, "http_status"), int):  # stripe
        return _reply(status, _get(error, "headers"), error)
    if isinstance(status := _get(error, "status"), int) and _get(error, "uri"):  # twilio
        return _reply(status, None, error)
    return response_reply(response) or response_reply(error)


def _reply(status: int, headers: Any, source: object) -> Reply:
    lowered = {str(name).lower(): str(value) for name, value in (headers or {}).items()}
    earlier = _get(source, "history")
    history = None if earlier is None else [_status(one) or 0 for one in earlier]
    return Reply(status, lowered, method_of(source), history, id(source), _is_from_client(source))


def _is_from_client(source: object) -> bool:
    """Whether it has a known client's type, and shows no sign of being built by hand."""
    module = type(source).__module__
    if not _CLIENT_MODULES.match(module):
        return False
    if isinstance(source, BaseException):
        raised_in = [package for package, _ in _frames(source)][-1:]
        return raised_in == [module.partition(".")[0]]
    if module.startswith(("requests", "httpx")):
        return method_of(source) is not None
    if module.startswith("urllib3"):
        return bool(_get(source, "url"))
    return True


def _status(response: object) -> int | None:
    found = (_get(response, name) for name in ("status_code", "status"))
    return next((int(status) for status in found if isinstance(status, int)), None)


def method_of(source: object) -> str | None:
    """The method of the request that a response or an exception is about."""
    for holder in (_get(source, "request"), _get(source, "request_info"), source):
        if isinstance(method := _get(holder, "method"), str):
            return method.upper()
    return None


def failed_connect(error: BaseException) -> str | None:
    """A code, if this very exception says that an HTTP client got no connection."""
    name = _name(type(error))
    if name in _CONNECT_TIMEOUTS:
        return "connect_timeout"
    if name in _CONNECT_ERRORS:
        return "connect_failed"
    in_urllib = any(package in ("urllib", "urllib3") for package, _ in _frames(error))
    return _SOCKET_ERRORS.get(name) if in_urllib else None


def shows_bytes_left(error: BaseException) -> bool:
    """Whether this very exception is of a kind that can come after a request was written."""
    return not failed_connect(error) and any(map(_AFTER_SENDING.search, _names(error)))


def is_timeout(error: BaseException) -> bool:
    return any("Timeout" in name for name in _names(error))


def shows_earlier_request(error: BaseException) -> bool:
    return any(
        package in _EARLIER_REQUESTS and frame.f_locals.get(_EARLIER_REQUESTS[package])
        for package, frame in _frames(error)
    )


def causes(error: BaseException) -> list[BaseException]:
    """The exception, and those that it gives as its reason: with `from`, or by holding them."""
    return _reachable(error, _reasons)


def chain(error: BaseException) -> list[BaseException]:
    """The causes, and also each group's members and whatever was being handled at the time."""

    def links(one: BaseException) -> list[object]:
        members = one.exceptions if isinstance(one, BaseExceptionGroup) else ()
        return [*_reasons(one), one.__context__, *members]

    return _reachable(error, links)


def _reasons(error: BaseException) -> list[object]:
    # botocore keeps its reason in `kwargs`.
    kwargs = _get(error, "kwargs")
    held = kwargs.values() if isinstance(kwargs, dict) else ()
    return [error.__cause__, *error.args, *vars(error).values(), *held]


def _reachable(
    first: BaseException, links: Callable[[BaseException], list[object]]
) -> list[BaseException]:
    found, seen = [first], {id(first)}
    for error in found:
        for link in links(error):
            if isinstance(link, BaseException) and id(link) not in seen:
                seen.add(id(link))
                found.append(link)
    return found


def _frames(error: BaseException) -> Iterator[tuple[str, Any]]:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        yield frame.f_globals.get("__name__", "").partition(".")[0], frame


def _name(cls: type) -> str:
    return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"


def _names(error: BaseException) -> Iterator[str]:
    return map(_name, type(error).__mro__)


def _get(source: object, name: str) -> Any:
    # A missing attribute does not raise AttributeError in every SDK.
    with suppress(Exception):
        return getattr(source, name)
    return None
