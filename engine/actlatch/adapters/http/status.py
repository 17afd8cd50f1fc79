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
_UNAVAILABLE = 503
_RATE_LIMIT_PREFIXES = ("x-ratelimit", "x-rate-limit", "ratelimit")


def failure(
    status: int, headers: Mapping[str, str], not_sent_status: Collection[int]
) -> AdapterSignal:
    """What to raise for a status that does not confirm. Header names are in lower case."""
    code = f"http_{status}"
    if status in NOT_SENT or status in not_sent_status or (status == 403 and _is_limit(headers)):
        return NotSent(code, retry_at=retry_at(headers))
    if status in _REFUSED:
        return Refused(code)
    return InDoubt(code, retry_at=_retry_after(headers) if status == _UNAVAILABLE else None)


def retry_at(headers: Mapping[str, str]) -> datetime | None:
    """When the service says that it will take requests again."""
    return _retry_after(headers) or _limit_reset(headers)


def _limit_reset(headers: Mapping[str, str]) -> datetime | None:
    """GitHub names the end of its window in every reply. That matters once no request is left."""
    if headers.get("x-ratelimit-remaining", "0") != "0":
        return None
    try:
        when = datetime.fromtimestamp(float(headers.get("x-ratelimit-reset", "")), UTC)
    except (ValueError, OverflowError, OSError):
        return None
    # Other services put a number of seconds there, which would read as a day in 1970.
    return when if when > datetime.now(UTC) else None


def _retry_after(headers: Mapping[str, str]) -> datetime | None:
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
    """Whether the headers show a rate limit. A count with requests left does not."""
    if _retry_after(headers):
        return True
    left = [headers[n] for p in _RATE_LIMIT_PREFIXES if (n := f"{p}-remaining") in headers]
    if left:
        return "0" in left
    return any(f"{prefix}-reset" in headers for prefix in _RATE_LIMIT_PREFIXES)
