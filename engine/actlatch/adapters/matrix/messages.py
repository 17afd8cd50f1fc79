"""A payload as the content of a Matrix message, and a Matrix message as an `Event`."""

import json
import re
from collections.abc import Mapping
from typing import Any

from actlatch.model.adapter import Event
from actlatch.model.errors import RequestError
from actlatch.model.text import printable

MESSAGE = "m.room.message"

_EVENT_ID = re.compile(r"\$[!-~]{1,254}")
_FIELDS = ("text", "html", "reply_to", "thread")
# An event may have 65,536 bytes, of which the server needs some for ids and signatures.
_MAX_CONTENT_BYTES = 60_000


def content_of(payload: Mapping[str, Any], msgtype: str) -> dict[str, Any]:
    """Raises `RequestError` for a payload that is no message. An empty field counts as absent."""
    for name, value in payload.items():
        if name not in _FIELDS:
            raise RequestError(
                f"a Matrix message has no field {printable(name, 80)}, only {', '.join(_FIELDS)}"
            )
        if not isinstance(value, str | None):
            raise RequestError(f"the payload's field {name} must be text")
        if name in ("reply_to", "thread") and value and not _EVENT_ID.fullmatch(value):
            raise RequestError(f"the payload's field {name} must be an event's id, with its $")
    text, html, reply_to, thread = map(payload.get, _FIELDS)
    if not text:
        raise RequestError("the payload has no text")
    # Without m.mentions, an "@room" or a name in the text would notify people.
    content: dict[str, Any] = {"msgtype": msgtype, "body": text, "m.mentions": {}}
    if html:
        content |= {"format": "org.matrix.custom.html", "formatted_body": html}
    relation: dict[str, Any] = {"rel_type": "m.thread", "event_id": thread} if thread else {}
    if reply_to:
        relation["m.in_reply_to"] = {"event_id": reply_to}
    if relation:
        content["m.relates_to"] = relation
    if len(json.dumps(content, ensure_ascii=False).encode()) > _MAX_CONTENT_BYTES:
        raise RequestError(f"the message is larger than {_MAX_CONTENT_BYTES:,} bytes")
    return content


def event_of(raw: Mapping[str, Any], target: str, user: str) -> Event | None:
    """None for what nobody should answer: an edit, a deleted message, or another bot's notice.

    Anyone in the room can send any content, so none may make this raise.
    """
    content, own = raw.get("content"), raw["sender"] == user
    text, msgtype = text_at(content, "body"), text_at(content, "msgtype")
    if raw["type"] != MESSAGE or "state_key" in raw or text is None or msgtype is None:
        return None
    kind = text_at(content, "m.relates_to", "rel_type")
    if kind == "m.replace" or (msgtype == "m.notice" and not own):
        return None
    thread = text_at(content, "m.relates_to", "event_id") if kind == "m.thread" else None
    payload = {
        "sender": raw["sender"],
        "text": text,
        "msgtype": msgtype,
        "thread": thread if thread and _EVENT_ID.fullmatch(thread) else None,
    }
    return Event(raw["event_id"], target, payload, own=own)


def text_at(data: Any, *path: str) -> str | None:
    for name in path:
        data = data.get(name) if isinstance(data, dict) else None
    return data if isinstance(data, str) else None
