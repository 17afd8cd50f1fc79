"""The scenarios with `idempotent_for` and `absent_after`.

A wait is 60 seconds and a timeout 10. So a window of 65 is open after one wait with no room for a
call, and one of 125 after two. A lag of 30 is over after one wait, and one of 90 after two.
"""

from .destination import Destination
from .scenarios import Budget, Scenario
from .worker import STORE_FAULTS

# What a scenario may leave out, to stay small.
_STORE = tuple(verb for verb in STORE_FAULTS if "cancelled" not in verb)
_BAD_ANSWERS = ("finds nothing", "raises", "hangs", "objects")
_REFUSALS = ("raises NotSent", "raises Refused", "cannot connect")
_PLAIN = ("is overdue", *_REFUSALS, *_BAD_ANSWERS)
_ONLY_CRASHES = (*STORE_FAULTS, "is cancelled")
_ONLY_DOUBT = ("returns", "finds the effect", "recover", *_PLAIN)


def _scenario(budget, ids="aa", walks=0, **details):
    destination = Destination(**details)
    methods = ("verify",) if destination.lag_s else ()
    return Scenario(budget, ids, methods, walks=walks, destination=destination)


QUICK = {
    "resend": _scenario(Budget(0, 1), window_s=65, at_once=1, leave_out=("is overdue",)),
    "absent": _scenario(Budget(0, 1), lag_s=30, at_once=1, leave_out=_PLAIN),
    "resend-paused": _scenario(Budget(0, 0, 1), window_s=65, at_once=1, leave_out=_PLAIN),
    "resend-cancelled": _scenario(Budget(1), window_s=65, at_once=1, leave_out=(*_STORE, *_PLAIN)),
    "resend-twice": _scenario(Budget(0, 2), "aaa", window_s=125, at_once=1, leave_out=_PLAIN),
    "resend-after-release": _scenario(
        Budget(0, 1), "aaa", window_s=65, at_once=1, leave_out=("is overdue", *_REFUSALS[1:])
    ),
    "resend-clock": _scenario(
        Budget(0, 1), window_s=65, at_once=1, clock_back=True, leave_out=_PLAIN
    ),
    "resend-elsewhere": _scenario(Budget(), window_s=65, routes="uo", at_once=1, leave_out=_PLAIN),
    "resend-keyless": _scenario(
        Budget(), "aaa", window_s=65, routes="kku", at_once=1, leave_out=_PLAIN
    ),
    "absent-elsewhere": _scenario(Budget(0, 1), lag_s=30, routes="uo", at_once=1, leave_out=_PLAIN),
    "absent-keyless": _scenario(
        Budget(0, 1), "aaa", lag_s=30, routes="kku", at_once=1, leave_out=_PLAIN
    ),
    "absent-overdue": _scenario(
        Budget(1, 1), lag_s=30, at_once=1, leave_out=(*_ONLY_CRASHES, *_REFUSALS, *_BAD_ANSWERS)
    ),
    "absent-crash": _scenario(
        Budget(1, 2), lag_s=90, at_once=1, leave_out=(*_ONLY_CRASHES, *_PLAIN)
    ),
}

LONG = {
    "resend-racing": _scenario(Budget(0, 1), window_s=65, leave_out=_REFUSALS),
    "absent-racing": _scenario(Budget(0, 1), lag_s=30, leave_out=(*_REFUSALS, *_BAD_ANSWERS)),
    "overtaken": _scenario(Budget(0, 1), "aaa", lag_s=30, at_once=2, leave_out=_ONLY_DOUBT),
    "overtaken-clock": _scenario(
        Budget(0, 1), "aaa", lag_s=30, at_once=2, clock_back=True, leave_out=_ONLY_DOUBT
    ),
    "both-keys": _scenario(Budget(0, 2), window_s=125, lag_s=30, at_once=1),
    "both-keys-faults": _scenario(Budget(1, 1), window_s=125, lag_s=30, at_once=1),
    "both-keys-walks": _scenario(Budget(2, 3, 2), "aaa", 2000, window_s=125, lag_s=30),
    "routes-walks": _scenario(Budget(2, 3, 2), "aaa", 1000, window_s=125, lag_s=90, routes="uok"),
    "clock-walks": _scenario(Budget(2, 3), "aaa", 1000, window_s=125, lag_s=30, clock_back=True),
}

SCENARIOS = QUICK | LONG
