"""Requests to a homeserver. The HTTP adapter's code makes, carries and judges each one."""

import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

from actlatch.adapters.http import request as http_request
from actlatch.adapters.http import status as http_status
from actlatch.adapters.http.connection import Connection
from actlatch.adapters.http.options import HttpOptions
from actlatch.adapters.http.reply import LATE, TOO_LARGE, Reply
from actlatch.adapters.matrix.messages import MESSAGE, text_at
from actlatch.adapters.matrix.options import MatrixOptions
from actlatch.model.errors import AdapterSignal, InDoubt, NoBytesLeft, NotSent
from actlatch.model.request import Request
from actlatch.policy.reading import BadKey
from actlatch.policy.variables import expand

# A firewall can say 403 after the effect. These are the homeserver's own words, and come before it.
_TURNED_AWAY = frozenset({"M_FORBIDDEN", "M_CONSENT_NOT_GIVEN", "M_USER_SUSPENDED"})
# Fifty of the largest events can exceed the limit on a reply, and five cannot.
_PAGE_EVENTS, _SMALL_PAGE_EVENTS = 50, 5


class Client:
    """One connection and one deadline, for the requests of one call into the adapter."""

    def __init__(self, options: MatrixOptions, folder: Path, seconds: float) -> None:
        self._options, self._folder = options, folder
        self._deadline = time.monotonic() + seconds
        self._connection: Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        if self._connection is not None:
            self._connection.close()

    @property
    def user(self) -> str:
        return expand(self._options.user).strip()

    def is_user(self) -> bool:
        """Whether the token is that of the account which the policy names."""
        return text_at(_data(self._get("account", "whoami")), "user_id") == self.user

    def has_joined(self, room: str) -> bool:
        return room in _data(self._get("joined_rooms"))["joined_rooms"]

    def resolve(self, alias: str) -> str | None:
        return text_at(_data_if_any(self._get("directory", "room", alias)), "room_id")

    def is_encrypted(self, room: str) -> bool:
        return _data_if_any(self._get("rooms", room, "state", "m.room.encryption")) is not None

    def replacement(self, room: str) -> str | None:
        """The room that an upgrade has put in this one's place."""
        tombstone = _data_if_any(self._get("rooms", room, "state", "m.room.tombstone"))
        return text_at(tombstone, "replacement_room")

    def sync(self, since: str | None, only: Mapping[str, Any]) -> dict[str, Any]:
        query = {"since": since, "filter": json.dumps(only), "set_presence": "offline"}
        return _data(self._get("sync", query=query))

    def page(
        self,
        room: str,
        direction: Literal["f", "b"],
        start: str | None,
        stop: str | None,
        only: Mapping[str, Any],
    ) -> tuple[list[dict[str, Any]], str | None]:
        """Some of a room's events, and where the next page starts. Even an empty one may go on."""
        query = {"dir": direction, "from": start, "to": stop, "filter": json.dumps(only)}
        for limit in (_PAGE_EVENTS, _SMALL_PAGE_EVENTS):
            reply = self._get("rooms", room, "messages", query={**query, "limit": limit})
            if reply.fault != TOO_LARGE:
                break
        data = _data(reply)
        end = text_at(data, "end")
        return data["chunk"], None if end == start else end

    def send(
        self, room: str, key: str, content: Mapping[str, Any], is_cancelled: Callable[[], bool]
    ) -> str:
        """The new event's id. The homeserver answers a repeat of `key` with the same one."""
        reply = self._exchange("PUT", ("rooms", room, "send", MESSAGE, key), content, is_cancelled)
        if event_id := text_at(_data(reply), "event_id"):
            return event_id
        raise InDoubt("reply_unmatched")

    def _get(self, *path: str, query: Mapping[str, Any] | None = None) -> Reply:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        reply = self._exchange("GET", path, given, bool)
        if reply.headers.get("age", "0") != "0":
            raise InDoubt("reply_cached")
        return reply

    def _exchange(
        self,
        method: Literal["GET", "PUT"],
        path: tuple[str, ...],
        fields: Mapping[str, Any],
        is_cancelled: Callable[[], bool],
    ) -> Reply:
        options = self._options
        base = http_request.filled_url(options.homeserver, "bad_url").rstrip("/")
        try:
            http = HttpOptions(
                url="/".join([base, "_matrix/client/v3", *(quote(part, safe="") for part in path)]),
                headers={"Authorization": f"Bearer {options.token}", "Cache-Control": "no-cache"},
                ca_file=options.ca_file,
                proxy=options.proxy,
            )
        except BadKey:
            raise NoBytesLeft("bad_header:Authorization") from None
        request = Request("matrix", "matrix", "matrix", fields)
        prepared = http_request.build(http, method, request, None, self._folder)
        self._connection = self._connection or Connection(prepared.route)
        return self._connection.exchange(prepared.outgoing, self._deadline, is_cancelled)


def _data(reply: Reply) -> dict[str, Any]:
    if reply.status != 200:
        raise _failure(reply)
    if not isinstance(reply.data, dict):
        raise InDoubt(reply.fault or "reply_not_json", timed_out=reply.fault == LATE)
    return reply.data


def _data_if_any(reply: Reply) -> dict[str, Any] | None:
    """A bare 404 may be a proxy's, and so does not say that there is none."""
    return None if (reply.status, _errcode(reply)) == (404, "M_NOT_FOUND") else _data(reply)


def _errcode(reply: Reply) -> str | None:
    """It is stored, so it counts only if it has the form of one."""
    code = text_at(reply.data, "errcode")
    return code if code and re.fullmatch("M_[A-Z_]{1,40}", code) else None


def _failure(reply: Reply) -> AdapterSignal:
    errcode = _errcode(reply)
    not_sent = [403] if errcode in _TURNED_AWAY else []
    signal = http_status.failure(reply.status, reply.headers, not_sent)
    signal.code = errcode or signal.code
    if isinstance(signal, NotSent) and signal.retry_at is None:
        # Before version 1.10 of the protocol, the wait was only in the body.
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            wait = timedelta(milliseconds=reply.data["retry_after_ms"])
            signal.retry_at = datetime.now(UTC) + wait
    return signal
