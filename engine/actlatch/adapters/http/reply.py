"""What an HTTP reply proves. Where it proves nothing, or two things at odds, that is doubt."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import attrs

from actlatch.adapters.http import status as http_status
from actlatch.adapters.http.options import MATCHERS, STATUS_FIELD, HttpOptions, HttpVerifyOptions
from actlatch.adapters.matchers import matches, picked
from actlatch.model.errors import AdapterSignal, InDoubt, NotSent, Refused
from actlatch.model.payload import MISSING
from actlatch.model.records import Action
from actlatch.model.text import printable

MAX_REPLY_BYTES = 8 * 1024 * 1024

# Why a body is not there.
LATE, LOST, TOO_LARGE = "reply_late", "reply_lost", "reply_too_large"
UNDECODABLE = "reply_undecodable"

_LONGEST_ERROR = 120
# It reports on several parts, of which any may have failed.
_MULTI_STATUS = 207
# These statuses never release, whatever the body: the call was cut off, or its key may have been
# seen before.
_OPEN_QUESTIONS = frozenset({408, 409, 499})


@attrs.frozen(repr=False)
class Reply:
    """A status and what came with it. With a `fault`, the body did not arrive whole."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    fault: str | None

    @cached_property
    def data(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return MISSING

    @property
    def text(self) -> str:
        """The body in the charset that the reply names, or else in UTF-8."""
        import httpx

        encoding = httpx.Response(self.status, headers=self.headers).encoding
        return self.body.decode(encoding or "utf-8", "replace")

    @property
    def claims_json(self) -> bool:
        kind = self.headers.get("content-type", "").partition(";")[0]
        return bool(self.body) and kind.strip().lower().endswith(("/json", "+json"))

    @property
    def is_plain_text(self) -> bool:
        """Such as `ok`, or nothing: no page, and no JSON object in any encoding or wrapping."""
        return not re.search("[{<\0\ufffd]", self.body.decode(errors="replace"))


def receipt(options: HttpOptions, reply: Reply) -> dict[str, Any]:
    """The receipt for an action that the reply confirms. Any other reply raises."""
    _judge(options, reply)
    if reply.status == _MULTI_STATUS and not (options.confirm_if or options.confirm_status):
        raise InDoubt(f"http_{reply.status}")
    fields = picked(options.result_fields, reply.data) if options.result_fields else {}
    return {STATUS_FIELD: reply.status, **fields}


def verified(options: HttpVerifyOptions, action: Action, reply: Reply) -> dict[str, Any]:
    """The receipt for an action that the reply to `verify` shows. `NotSent` means "not there"."""
    status, code = reply.status, f"http_{reply.status}"
    says_absent = status in options.absent_status
    # An error, or a part of the answer, may come with an empty list too.
    if status not in (200, 404) and not says_absent:
        raise InDoubt(code)
    _require_body(reply)
    try:
        fields = options.judge(
            action, reply.data, code, succeeded=status == 200, says_absent=says_absent
        )
    except NotSent:
        # A cache may have kept it from before the effect.
        if reply.headers.get("age", "0") != "0":
            raise InDoubt("reply_cached") from None
        raise
    return {STATUS_FIELD: status, **fields}


def content(options: HttpOptions, reply: Reply) -> Any:
    """What a read returns. Any reply but a whole, successful one raises."""
    if reply.fault == TOO_LARGE and 200 <= reply.status < 300:
        raise Refused(TOO_LARGE)
    _judge(options, reply)
    _require_body(reply)
    if options.result_fields:
        return picked(options.result_fields, reply.data)
    if reply.claims_json or isinstance(reply.data, dict | list):
        return reply.data
    return reply.text


def explained(options: HttpOptions, reply: Reply, code: str, secrets: Iterable[str]) -> str:
    """`code` with the reply's `error_fields`. It is stored, and a service may echo a secret."""
    hidden = sorted(secrets, key=len, reverse=True)
    found = []
    for path, value in picked(options.error_fields, reply.data).items():
        if value is None or isinstance(value, dict | list):
            continue
        text = value if isinstance(value, str) else json.dumps(value)
        for secret in hidden:
            text = text.replace(secret, "***")
        found.append(f"{path}={printable(text, _LONGEST_ERROR)}")
    return f"{code}: {', '.join(found)}" if found else code


def _judge(options: HttpOptions, reply: Reply) -> None:
    matchers = [key for key in MATCHERS if getattr(options, key)]
    matched = {key for key in matchers if matches(getattr(options, key), reply.data)}
    if "unknown_if" in matched:
        raise InDoubt("unknown_if")
    is_listed = reply.status in (options.confirm_status or ())
    if reply.status // 100 != 2 and not is_listed:
        raise _failure(options, reply, matched)
    # not_sent_if and refused_if agree that nothing happened, so the two can match together.
    if matched - {"confirm_if"}:
        if "confirm_if" in matched or reply.status == _MULTI_STATUS:
            raise InDoubt("reply_ambiguous")
        if "not_sent_if" in matched:
            raise NotSent("not_sent_if", retry_at=http_status.retry_at(reply.headers))
        raise Refused("refused_if")
    if options.confirm_status and not is_listed:
        raise InDoubt(f"http_{reply.status}")
    if matchers:
        _require_body(reply)
        if options.confirm_if and not matched:
            raise InDoubt("reply_unmatched")
        if reply.data is MISSING and not reply.is_plain_text:
            raise InDoubt("reply_not_json")


def _failure(options: HttpOptions, reply: Reply, matched: set[str]) -> AdapterSignal:
    """What a status outside 2xx comes to, with the matchers that its body met."""
    status = reply.status
    signal = http_status.failure(status, reply.headers, options.not_sent_status)
    may_be_json = reply.fault or reply.claims_json or reply.body.lstrip().startswith(b"{")
    if options.unknown_if and reply.data is MISSING and may_be_json:
        return signal if isinstance(signal, InDoubt) else InDoubt(signal.code)
    if "confirm_if" in matched:
        return InDoubt("reply_ambiguous") if isinstance(signal, NotSent) else signal
    # A 5xx never releases by its body: a gateway or a crash can produce one after the effect.
    may_release = status // 100 == 4 and status not in _OPEN_QUESTIONS
    if "not_sent_if" in matched and may_release and not isinstance(signal, NotSent):
        return NotSent("not_sent_if", retry_at=http_status.retry_at(reply.headers))
    return signal


def _require_body(reply: Reply) -> None:
    if reply.fault:
        raise InDoubt(reply.fault, timed_out=reply.fault == LATE)
    if reply.claims_json and reply.data is MISSING:
        raise InDoubt("reply_not_json")
