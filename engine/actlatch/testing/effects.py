"""Counting effects where they arrive."""

from collections.abc import Callable, Iterable
from typing import Any

from actlatch.testing.receiver import Received, Receiver

# A receiver, or a function that lists all that has arrived so far, oldest first.
Effects = Receiver | Callable[[], Iterable[Any]]


def watch(effects: Effects) -> Callable[[], list[Any]]:
    """A function that lists what has arrived since this call."""

    def listed() -> list[Any]:
        return list(effects.requests if isinstance(effects, Receiver) else effects())

    if not (isinstance(effects, Receiver) or callable(effects)):
        raise TypeError("effects is a Receiver, or a function that lists what has arrived.")
    start = len(listed())

    def since() -> list[Any]:
        now = listed()
        if len(now) < start:
            raise ValueError("The list of effects shrank. It must keep all that ever arrived.")
        return now[start:]

    return since


def identity(effect: Any) -> Any:
    """What makes two effects the same. Headers do not: they hold keys, dates and trace ids."""
    return (effect.method, effect.path, effect.body) if isinstance(effect, Received) else effect
