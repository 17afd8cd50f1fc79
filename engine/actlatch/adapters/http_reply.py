"""What an HTTP reply proves. Where it proves nothing, or two things at odds, that is doubt."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import attrs

from actlatch.model.errors import InDoubt, NotSent, Refused
from actlatch.model.payload import MISSING, pick
from actlatch.policy.http_options import STATUS_FIELD, HttpOptions

MAX_REPLY_BYTES = 8 * 1024 * 1024

# Why a body is not there.
LATE, LOST, TOO_LARGE = "reply_late", "reply_lost", "reply_too_large"

_TURNED_AWAY = frozenset({401, 403, 407, 429})
# A 408 may come from a gateway, and a 409 often says that this very key was seen before.
_OPEN_QUESTIONS = frozenset({408, 409})


@attrs.frozen(repr=False)
class Reply:
    """A status and what came with it. With a `fault`, the body did not arrive whole."""

    status: int
    headers: Mapping[str, str]
    encoding: str
    body: bytes
    fault: str | None

    @cached_property
    def data(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return MISSING

    @property
    def claims_json(self) -> bool:
        kind = self.headers.get("content-type", "").partition(";")[0]
        return bool(self.body) and kind.strip().lower().endswith(("/json", "+json"))


def receipt(options: HttpOptions, reply: Reply) -> dict[str, Any]:
    """The receipt for an action that the reply confirms. Any other reply raises."""
    _judge(options, reply)
    return {STATUS_FIELD: reply.status, **_picked(options, reply)}


def content(options: HttpOptions, reply: Reply) -> Any:
    """What a read returns. Any reply but a whole, successful one raises."""
    if reply.fault == TOO_LARGE and 200 <= reply.status < 300:
        raise Refused(TOO_LARGE)
    _judge(options, reply)
    _require_body(reply)
    if options.result_fields:
        return _picked(options, reply)
    if reply.claims_json or isinstance(reply.data, dict | list):
        return reply.data
    return reply.body.decode(reply.encoding, "replace")


def _judge(options: HttpOptions, reply: Reply) -> None:
    status, code = reply.status, f"http_{reply.status}"
    if status in _TURNED_AWAY:
        raise NotSent(code, retry_at=_retry_at(reply))
    if status // 100 not in (2, 4) or status in _OPEN_QUESTIONS:
        # No body settles these: a gateway or a crash can produce them after the effect.
        raise InDoubt(code)
    confirmed, not_sent, refused = (
        pattern is not None and _matches(pattern, reply.data)
        for pattern in (options.confirm_if, options.not_sent_if, options.refused_if)
    )
    # not_sent_if and refused_if agree that nothing happened, so the two can match together.
    if not_sent and not confirmed:
        raise NotSent("not_sent_if", retry_at=_retry_at(reply))
    if status >= 400:
        raise Refused(code)
    if confirmed and (not_sent or refused):
        raise InDoubt("reply_ambiguous")
    if refused:
        raise Refused("refused_if")
    if options.has_matchers:
        _require_body(reply)
    if options.confirm_if and not confirmed:
        raise InDoubt("reply_unmatched")


def _require_body(reply: Reply) -> None:
    if reply.fault:
        raise InDoubt(reply.fault, timed_out=reply.fault == LATE)
    if reply.claims_json and reply.data is MISSING:
        raise InDoubt("reply_not_json")


def _matches(wanted: Any, found: Any) -> bool:
    if isinstance(wanted, dict) and wanted:
        return all(_matches(value, pick(found, path)) for path, value in wanted.items())
    if isinstance(wanted, list):
        same_length = isinstance(found, list) and len(found) == len(wanted)
        return same_length and all(map(_matches, wanted, found))
    # In Python, True == 1.
    return isinstance(wanted, bool) == isinstance(found, bool) and bool(wanted == found)


def _picked(options: HttpOptions, reply: Reply) -> dict[str, Any]:
    found = ((path, pick(reply.data, path)) for path in options.result_fields)
    return {path: value for path, value in found if value is not MISSING}


def _retry_at(reply: Reply) -> datetime | None:
    from email.utils import parsedate_to_datetime

    text = reply.headers.get("retry-after", "")
    try:
        if text.replace(".", "", 1).isdecimal():
            return datetime.now(UTC) + timedelta(seconds=float(text))
        when = parsedate_to_datetime(text)
        return when.replace(tzinfo=when.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
