"""Reading what is new in the account's rooms, one page at a time.

`/sync` only says which rooms have news, and gives a token for "now". Its own list of a room's
events is cut short after a gap, so the events always come from `/messages`, between two tokens.
"""

import secrets
import time
from collections.abc import Mapping
from typing import Any

import attrs

from actlatch.adapters.matrix.client import Client
from actlatch.adapters.matrix.messages import MESSAGE, event_of
from actlatch.adapters.matrix.options import MatrixOptions
from actlatch.model.adapter import Event
from actlatch.model.errors import NotSent, RequestError
from actlatch.model.log import LOG
from actlatch.model.text import printable
from actlatch.policy.operation import Operation

_TOMBSTONE = "m.room.tombstone"
_NOTHING = {"not_types": ["*"]}


@attrs.define
class _Cursor:
    """Everything up to the token `now` has been read, but in the rooms of `unread`.

    That gives each of them the token where its next page starts.
    """

    now: str | None = None
    unread: dict[str, str] = attrs.Factory(dict)


class Poll:
    """One call to `poll`."""

    def __init__(self, client: Client, options: MatrixOptions, operation: Operation) -> None:
        self._client, self._options, self._operation = client, options, operation

    def next_page(self, stored: Mapping[str, Any] | None) -> tuple[list[Event], dict[str, Any]]:
        """The first poll has no events: it only finds where "now" is."""
        cursor = _Cursor() if stored is None else _Cursor(stored["now"], dict(stored["unread"]))
        # A long stretch with no message must not use the deadline up, or it would never be passed.
        stop_at = time.monotonic() + self._operation.timeout / 2
        events: list[Event] = []
        while True:
            if not cursor.unread:
                self._find_news(cursor)
            if not cursor.unread:
                break
            events = self._read_room(cursor)
            if events or time.monotonic() > stop_at:
                break
        return events, attrs.asdict(cursor)

    def _find_news(self, cursor: _Cursor) -> None:
        only = {
            "account_data": _NOTHING,
            # Synapse answers an identical request from its cache for two minutes.
            "presence": {"not_types": ["*", secrets.token_hex(8)]},
            "room": {
                # Not by type: Synapse leaves a room out if its last few dozen events fail a filter.
                "timeline": {"limit": 1},
                **dict.fromkeys(("state", "ephemeral", "account_data"), _NOTHING),
            },
        }
        news = self._client.sync(cursor.now, only)
        joined, left = (
            [room for room in news.get("rooms", {}).get(part, ()) if self._is_watched(room)]
            for part in ("join", "leave")
        )
        for room in joined:
            if self._client.is_encrypted(room):
                raise RequestError(
                    f"The room {self._options.target_of(room)} is encrypted, and actlatch cannot "
                    "read encrypted messages. Take it out of targets, or put it in deny_targets"
                )
        if cursor.now is not None:
            cursor.unread = dict.fromkeys(sorted({*joined, *left}), cursor.now)
        cursor.now = news["next_batch"]

    def _read_room(self, cursor: _Cursor) -> list[Event]:
        room = next(iter(cursor.unread))
        found, end = self._page(room, cursor) if self._is_watched(room) else ([], None)
        if end is None:
            del cursor.unread[room]
        else:
            cursor.unread[room] = end
        target, user = self._options.target_of(room), self._client.user
        if any(raw["type"] == _TOMBSTONE and raw.get("state_key") == "" for raw in found):
            LOG.warning(
                "The room %s was upgraded. Join the new room, and give the policy its id.",
                printable(target),
            )
        return [event for raw in found if (event := event_of(raw, target, user))]

    def _page(self, room: str, cursor: _Cursor) -> tuple[list[dict[str, Any]], str | None]:
        only = {"types": [MESSAGE, _TOMBSTONE]}
        try:
            return self._client.page(room, "f", cursor.unread[room], cursor.now, only)
        except NotSent as error:
            if error.code != "M_FORBIDDEN" or self._client.has_joined(room):
                raise
        # As after a ban. To wait for this room would stop all the others.
        target = printable(self._options.target_of(room))
        LOG.warning("The account may no longer read %s, so its last messages are skipped.", target)
        return [], None

    def _is_watched(self, room: str) -> bool:
        return self._operation.allows(self._options.target_of(room))
