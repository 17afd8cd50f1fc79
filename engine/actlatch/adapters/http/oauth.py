"""Getting and keeping an OAuth 2 access token, by the client credentials grant of RFC 6749.

The destination has had no byte of the action while a token is fetched. So whatever goes wrong
here, even a lost reply, is a `NoBytesLeft`. A token lives in memory only.
"""

import math
import re
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import attrs

from actlatch.adapters.http import status
from actlatch.adapters.http.reply import Reply
from actlatch.adapters.http.request import TokenRequest
from actlatch.model.errors import InDoubt, NoBytesLeft
from actlatch.model.process_local import ProcessLocal

_UNSTATED_LIFE_S = 300.0
_LEAST_MARGIN_S = 60.0
_TOKEN = re.compile(r"[\x21-\x7e]+")
# The errors of RFC 6749, section 5.2. Other text in the reply could echo the secret.
_ERRORS = (
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
)


@attrs.frozen(repr=False)
class _Token:
    value: str
    asked_with: TokenRequest
    renew_at: float


class TokenCache:
    """One token for all threads. A forked child may go on using its parent's."""

    def __init__(self, timeout_s: float) -> None:
        # A token must outlast the call that it is used for.
        self._margin_s = max(_LEAST_MARGIN_S, timeout_s)
        self._token: _Token | None = None
        self._lock = ProcessLocal(lambda: threading.Lock())

    def get(self, asking: TokenRequest, deadline: float, is_cancelled: Callable[[], bool]) -> str:
        """Takes at most half of the time, so that the request which follows is not cut short."""
        if token := self._fresh(asking):
            return token
        seconds = max(0.0, deadline - time.monotonic()) / 2
        give_up_at = time.monotonic() + seconds
        lock = self._lock.get()
        if not lock.acquire(timeout=seconds):
            raise NoBytesLeft("token_failed:reply_late")
        try:
            if token := self._fresh(asking):
                return token
            asked_at = time.monotonic()
            token, life_s = _read(_fetch(asking, give_up_at, is_cancelled))
            renew_at = asked_at + life_s - min(self._margin_s, life_s / 2)
            self._token = _Token(token, asking, renew_at)
            return token
        finally:
            lock.release()

    def forget(self, rejected: str) -> None:
        """A late 401 for an old token leaves the new one alone."""
        token = self._token
        if token is not None and token.value == rejected:
            self._token = None

    def _fresh(self, asking: TokenRequest) -> str | None:
        token = self._token
        if token is None or token.asked_with != asking or time.monotonic() >= token.renew_at:
            return None
        return token.value


def _fetch(asking: TokenRequest, deadline: float, is_cancelled: Callable[[], bool]) -> Reply:
    from actlatch.adapters.http.connection import Connection

    with closing(Connection(asking.route)) as connection:
        try:
            return connection.exchange(asking.outgoing(), deadline, is_cancelled)
        except (NoBytesLeft, InDoubt) as failure:
            code = failure.code
    raise NoBytesLeft(code if code == "cancelled" else f"token_failed:{code}")


def _read(reply: Reply) -> tuple[str, float]:
    """The token, and for how many seconds it is good."""
    data = reply.data if isinstance(reply.data, dict) else {}
    if reply.status != 200 or data.get("error"):
        why = data["error"] if data.get("error") in _ERRORS else f"http_{reply.status}"
        raise NoBytesLeft(f"token_failed:{why}", retry_at=status.retry_at(reply.headers))
    token = data.get("access_token")
    is_bearer = str(data.get("token_type", "bearer")).lower() == "bearer"
    if not (is_bearer and isinstance(token, str) and _TOKEN.fullmatch(token)):
        raise NoBytesLeft(f"token_failed:{reply.fault or 'no_bearer_token'}")
    return token, _life_s(data.get("expires_in"))


def _life_s(expires_in: Any) -> float:
    try:
        # Some servers send the number as text.
        seconds = float(expires_in)
    except (TypeError, ValueError, OverflowError):
        return _UNSTATED_LIFE_S
    return seconds if math.isfinite(seconds) else _UNSTATED_LIFE_S
