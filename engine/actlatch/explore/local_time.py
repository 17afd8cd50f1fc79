"""An operation's hours as instants. The engine's own reading of the clock is not used."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from actlatch.policy.hours import Hours

_WEEK = 7 * 24 * 60


@lru_cache(maxsize=128)
def _minutes(hours: Hours) -> frozenset[int]:
    return hours.minutes


def _minute(hours: Hours, at: float) -> int:
    local = datetime.fromtimestamp(int(at), ZoneInfo(hours.zone))
    return (local.weekday() * 24 + local.hour) * 60 + local.minute


def is_open(hours: Hours | None, at: float) -> bool:
    return hours is None or _minute(hours, at) in _minutes(hours)


def opening(hours: Hours | None, at: float, again_after_s: float = 0.0) -> float:
    """The first time from `at` on that is inside the hours.

    If one can be had, it is one at which they are also open around `again_after_s` later.
    """
    if hours is None:
        return at
    minutes, now, later = _minutes(hours), _minute(hours, at), int(again_after_s // 60)
    for offsets in ((0, later - 1, later, later + 1), (0,)) if again_after_s else ((0,),):
        for wait in range(_WEEK):
            if all((now + wait + max(offset, 0)) % _WEEK in minutes for offset in offsets):
                # The clocks may change on the way, so look again from there.
                return opening(hours, at // 60 * 60 + wait * 60) if wait else at
    raise RuntimeError("The hours never open.")
