"""What an HTTP status proves by itself, for the HTTP adapter and the browser adapter alike.

A status counts as proof only if nothing on the path gives it after the effect. So the statuses
that settle an action are listed, and every other one is doubt. Among those others:

- 403 and 406 come from firewalls that inspect the application's reply. A framework also says 406
  when it cannot render the result of what it has done.
- 408, 421 and 425 permit a retry, but do not rule the effect out.
- 409 often says that this very key was seen before, and 424 that a later step failed.
- Numbers that no standard defines, such as 444, 460 and 499, are a proxy's word for a broken call.
"""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta

from actlatch.model.errors import AdapterSignal, InDoubt, NotSent, Refused

NOT_SENT = frozenset({401, 407, 429})
_REFUSED = frozenset({400, 402, 404, 405, *range(410, 418), 422, 423, 426, 428, 431, 451})
_RATE_LIMIT_PREFIXES = ("x-ratelimit", "x-rate-limit", "ratelimit")


def failure(
    status: int, headers: Mapping[str, str], not_sent_status: Collection[int]
) -> AdapterSignal:
    """What to raise for a status that does not confirm. Header names are in lower case."""
    code = f"http_{status}"
    if status in NOT_SENT or status in not_sent_status or (status == 403 and _is_limit(headers)):
        return NotSent(code, retry_at=retry_at(headers))
    return Refused(code) if status in _REFUSED else InDoubt(code)


def retry_at(headers: Mapping[str, str]) -> datetime | None:
    from email.utils import parsedate_to_datetime

    text = headers.get("retry-after", "")
    try:
        if text.replace(".", "", 1).isdecimal():
            return datetime.now(UTC) + timedelta(seconds=float(text))
        when = parsedate_to_datetime(text)
        return when.replace(tzinfo=when.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def _is_limit(headers: Mapping[str, str]) -> bool:
    """Many services count on every reply, so a count with requests left tells of no limit."""
    if retry_at(headers):
        return True
    left = [headers[n] for p in _RATE_LIMIT_PREFIXES if (n := f"{p}-remaining") in headers]
    if left:
        return "0" in left
    return any(f"{prefix}-reset" in headers for prefix in _RATE_LIMIT_PREFIXES)
