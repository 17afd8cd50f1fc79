"""A destination that does what `idempotent_for` and `absent_after` vouch for, and nothing more.

It counts a key's age from the first request that it saw, even one that it turned away. A repeat
takes its whole timeout to arrive. The search shows an effect for certain only once the lag is over.
"""

from typing import NamedTuple

from .promises import Violation

TIMEOUT_S = 10

# How a worker sends: as usual, to another account, or to the usual account without the key.
USUAL, OTHER, KEYLESS = "u", "o", "k"


class _Key(NamedTuple):
    """What one account knows of a key. `acted` is forgotten with it, and `effect_at` never is."""

    route: str
    seen_at: float
    acted: bool = False
    effect_at: float | None = None


class Destination(NamedTuple):
    """How the destination behaves, and how the workers come to it.

    `window_s` is `idempotent_for`, and `lag_s` is `absent_after`. `routes` has each worker's, if
    they differ. No worker starts while `at_once` others are alive. With `clock_back`, the clock may
    be set back once. `leave_out` has the verbs of events and commands that are not tried.
    """

    window_s: int | None = None
    lag_s: int | None = None
    routes: str = ""
    at_once: int = 3
    clock_back: bool = False
    leave_out: tuple[str, ...] = ()

    def policy_lines(self):
        keys = {"idempotent_for": self.window_s, "absent_after": self.lag_s}
        return [f'{name} = "{seconds}s"' for name, seconds in keys.items() if seconds]

    def receive(self, truth, route, now, acts):
        """The truth after a request has arrived. Without `acts`, it is turned away or lost."""
        key, window_s = _known(truth, route) or _Key(route, now), self.window_s or 0
        if now >= key.seen_at + window_s:
            key = key._replace(seen_at=now, acted=False)
        if acts and not (key.acted and now + TIMEOUT_S <= key.seen_at + window_s):
            if truth.effects:
                raise Violation("promise 1", "the destination got a duplicate")
            truth, key = truth._replace(effects=1), key._replace(acted=True, effect_at=now)
        if route == KEYLESS or not (self.window_s or key.effect_at):
            return truth
        others = [other for other in truth.memory if other.route != route]
        return truth._replace(memory=tuple(sorted([*others, key])))

    def may_find(self, truth, route):
        return _effect_at(truth, route) is not None

    def may_miss(self, truth, route, now):
        effect_at = _effect_at(truth, route)
        return effect_at is None or self.lag_s is None or now < effect_at + self.lag_s


def _known(truth, route):
    return next((key for key in truth.memory if key.route == route), None)


def _effect_at(truth, route):
    """The search goes by the key, whether or not the adapter that asks would send one."""
    key = _known(truth, USUAL if route == KEYLESS else route)
    return key and key.effect_at
