"""`hours`: which instants are inside the window, and when it next opens."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from actlatch import Policy, PolicyError
from actlatch.explore.comparison.changes import compare
from support import policy_text

BERLIN = 'zone = "Europe/Berlin"'
OFFICE = f'days = "mon-fri", from = "09:00", to = "17:00", {BERLIN}'


def policy(keys):
    return Policy.parse(policy_text(f"hours = {{ {keys} }}" if keys else ""))


def hours(keys):
    return policy(keys).operations["notify"].hours


def at(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


# Berlin skips 02:00 to 03:00 on 2026-03-29 at 01:00Z, and repeats it on 2026-10-25 at 01:00Z.
@pytest.mark.parametrize(
    ("keys", "now", "opens"),
    [
        (OFFICE, "2026-01-05T07:59:59.999999", "2026-01-05T08:00"),
        (OFFICE, "2026-01-05T08:00", None),
        (OFFICE, "2026-01-05T15:59:59.999", None),
        (OFFICE, "2026-01-05T16:00", "2026-01-06T08:00"),
        (OFFICE, "2026-03-27T16:00", "2026-03-30T07:00"),
        (OFFICE, "2026-10-23T15:00", "2026-10-26T08:00"),
        (f'from = "02:30", to = "05:00", {BERLIN}', "2026-03-28T23:00", "2026-03-29T01:00"),
        (f'from = "02:10", to = "02:50", {BERLIN}', "2026-03-28T23:00", "2026-03-30T00:10"),
        (f'from = "01:00", to = "02:30", {BERLIN}', "2026-10-25T00:30", "2026-10-25T01:00"),
        (f'from = "02:30", to = "05:00", {BERLIN}', "2026-10-25T01:00", "2026-10-25T01:30"),
        ('days = "sun", from = "22:00", to = "06:00", zone = "UTC"', "2026-01-05T05:59", None),
        ('days = "sun", from = "22:00", to = "6:00", zone = "UTC"', "2026-01-04T05:00",
         "2026-01-04T22:00"),
        ('days = "Friday - Mon, wed", zone = "UTC"', "2026-01-06T12:00", "2026-01-07T00:00"),
        ('days = "fri-mon", zone = "UTC"', "2026-01-05T23:59:59", None),
    ],
)  # fmt: skip
def test_the_window_follows_the_clock_on_the_wall(keys, now, opens):
    window = hours(keys)
    assert window.is_open(at(now)) is (opens is None)
    assert window.next_open(at(now)) == at(opens or now)


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "2026-03-29T01:00"),
        ("America/New_York", "2026-11-01T06:00"),
        ("Australia/Lord_Howe", "2026-04-04T15:00"),
        ("America/Santiago", "2026-09-06T04:00"),
        ("Pacific/Apia", "2011-12-30T10:00"),
    ],
)
def test_the_next_opening_is_the_first_minute_that_a_plain_search_finds(zone, change):
    rng, names = random.Random(zone), ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
    for _ in range(25):
        days = rng.sample(names, rng.randint(3, 7))
        start, end = rng.sample([f"{h:02}:{m}" for h in (23, 0, 1, 2, 3) for m in (10, 45)], 2)
        window = hours(
            f'days = "{",".join(days)}", from = "{start}", to = "{end}", zone = "{zone}"'
        )
        now = expected = at(change) + 60 * rng.randint(-300, 90)
        while True:
            local = datetime.fromtimestamp(expected, UTC).astimezone(ZoneInfo(zone))
            time = f"{local:%H:%M}"
            opened = local.date() - timedelta(days=time < start)
            inside = start <= time < end if start < end else not end <= time < start
            if inside and names[opened.weekday()] in days:
                break
            expected += 60
        assert window.next_open(now) == expected, window


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ('from = "09:00"', "hours.zone is missing"),
        ('zone = "berlin"', "hours.zone is not a time zone.*Europe/Berlin"),
        ('zone = "Europe"', "hours.zone is not a time zone"),
        ('zone = ""', "hours.zone is not a time zone"),
        ('zone = "../UTC"', "hours.zone is not a time zone"),
        (f'days = "weekdays", {BERLIN}', "hours.days must name days"),
        (f'days = "", {BERLIN}', "hours.days must name days"),
        (f'from = "9am", {BERLIN}', "hours.from must be a time"),
        (f'from = "24:00", {BERLIN}', "hours.from must be a time"),
        (f"from = 9, {BERLIN}", "hours.from must be text"),
        (f'from_ = "09:00", {BERLIN}', r"Did you mean from\?"),
        (f'to = "24:01", {BERLIN}', "hours.to must be a time"),
        (f'from = "09:00", to = "9:00", {BERLIN}', "hours.to is the same time as from"),
    ],
)
def test_hours_that_make_no_sense_are_refused_by_their_key(keys, complaint):
    with pytest.raises(PolicyError, match=complaint):
        policy(keys)


@pytest.mark.parametrize(
    ("new", "direction", "back"),
    [
        ("", "wider", "narrower"),
        (OFFICE.replace("17:00", "17:01"), "wider", "narrower"),
        (OFFICE.replace("fri", "sat"), "wider", "narrower"),
        (OFFICE.replace("mon-fri", "tue-sat"), "wider", "wider"),
        (OFFICE.replace("Berlin", "London"), "wider", "wider"),
        (OFFICE.replace("mon-fri", "Mon, tue-fri").replace("09", "9"), "neutral", "neutral"),
    ],
)
def test_a_change_of_hours_is_wider_if_it_opens_any_minute(new, direction, back):
    for before, after, expected in ((OFFICE, new, direction), (new, OFFICE, back)):
        (change,) = compare(policy(before), policy(after))
        assert (change.key, change.direction) == ("hours", expected)
