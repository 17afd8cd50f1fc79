"""The `hours` of an operation: a window in local time, on some days of the week.

An instant is inside the window if a clock on the wall in that zone then shows a time inside it.
That one rule also settles the hour that daylight saving skips, and the hour that it repeats.
"""

import re
from datetime import datetime, tzinfo
from functools import cached_property

import attrs

from actlatch.model.text import suggestion
from actlatch.policy.keys import key
from actlatch.policy.reading import BadKey

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_NUMBERS = {name: n for n, day in enumerate(_DAY_NAMES) for name in (day, day[:3])}
_EVERY_DAY = "mon-sun"
_TIME = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])|(24):(00)")
# In minutes.
_DAY = 24 * 60
_WEEK = 7 * _DAY


def _days(text: str) -> set[int]:
    """Monday is 0. A range may run over the end of the week, as fri-mon does."""
    days: set[int] = set()
    for part in text.lower().split(","):
        ends = [name.strip() for name in re.split("[-\u2013]", part)]
        if len(ends) > 2 or not all(name in _DAY_NUMBERS for name in ends):
            raise BadKey("days", 'must name days in English, as in "mon-fri" or "mon, wed, sat"')
        first, last = _DAY_NUMBERS[ends[0]], _DAY_NUMBERS[ends[-1]]
        days.update((first + n) % 7 for n in range((last - first) % 7 + 1))
    return days


def _minute(name: str, text: str) -> int:
    found = _TIME.fullmatch(text.strip())
    if found is None or (found[3] and name == "from"):
        raise BadKey(name, 'must be a time on the 24-hour clock, such as "09:00" or "17:30"')
    return int(found[1] or found[3]) * 60 + int(found[2] or 0)


@attrs.frozen(kw_only=True)
class Hours:
    """The window opens at `from_` on each of `days`, and has closed at `to`."""

    days: str = attrs.field(
        default=_EVERY_DAY,
        metadata=key(about='The days on which the window opens, as in "mon-fri" or "sat, sun".'),
    )
    from_: str = attrs.field(
        default="00:00", metadata=key(about="When the window opens, on the 24-hour clock.")
    )
    to: str = attrs.field(
        default="24:00",
        metadata=key(about="When it closes. A time earlier than from is on the next day."),
    )
    zone: str = attrs.field(metadata=key(about='A time zone, such as "Europe/Berlin" or "UTC".'))

    def __attrs_post_init__(self) -> None:
        if not self.spans[0][1]:
            raise BadKey("to", "is the same time as from. For whole days, leave both out")
        try:
            _zone(self.zone)
        except (KeyError, ValueError, OSError):
            advice = suggestion(self.zone, _close_zones(self.zone))
            raise BadKey("zone", f"is not a time zone that this machine knows. {advice}") from None

    @cached_property
    def spans(self) -> tuple[tuple[int, int], ...]:
        """For each day, the minute of the local week at which the window opens, and its length."""
        start, end = _minute("from", self.from_), _minute("to", self.to)
        length = end - start if end >= start else end - start + _DAY
        return tuple((day * _DAY + start, length) for day in sorted(_days(self.days)))

    @property
    def minutes(self) -> frozenset[int]:
        """Each minute of the local week that is inside the window. Monday at 00:00 is 0."""
        return frozenset((start + n) % _WEEK for start, length in self.spans for n in range(length))

    def is_open(self, at: float) -> bool:
        """Whether the window is open at this Unix time."""
        now = self._minute_of_week(at)
        return any((now - start) % _WEEK < length for start, length in self.spans)

    def next_open(self, at: float) -> float:
        """The first Unix time from `at` on at which the window is open."""
        while not self.is_open(at):
            at -= at % 60
            now = self._minute_of_week(at)
            minutes = max(1, min((start - now) % _WEEK for start, _ in self.spans))
            # Stop short of a change of the clocks, which may itself open the window.
            while minutes > 1 and self._offset(at + minutes * 60) != self._offset(at):
                minutes //= 2
            at += minutes * 60
        return at

    def _local(self, at: float) -> datetime:
        # Whole seconds, since `fromtimestamp` would round 08:59:59.9999996 up to 09:00.
        return datetime.fromtimestamp(at // 1, _zone(self.zone))

    def _offset(self, at: float) -> object:
        return self._local(at).utcoffset()

    def _minute_of_week(self, at: float) -> int:
        local = self._local(at)
        return local.weekday() * _DAY + local.hour * 60 + local.minute

    def __str__(self) -> str:
        days = "daily" if len(self.spans) == 7 else " ".join(self.days.lower().split())
        return f"{days} {self.from_.strip()} to {self.to.strip()} {self.zone}"


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


def _close_zones(zone: str) -> list[str]:
    """Zones to suggest. People often write only the city."""
    import difflib
    from zoneinfo import available_timezones

    by_city = {name.rpartition("/")[2].lower(): name for name in sorted(available_timezones())}
    cities = difflib.get_close_matches(zone.rpartition("/")[2].lower(), by_city, 1, 0.75)
    return [by_city[city] for city in cities] or ["Europe/Berlin", "America/New_York", "UTC"]
