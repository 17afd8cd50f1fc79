"""Telling listeners of commits in their order, when threads write side by side."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from actlatch.store.footprint import Lock
from actlatch.store.postgres.locks import exclude_each_other


class CommitOrder:
    """The transactions of one process that have their locks, or had them and have not yet told.

    Two that exclude each other commit in the order in which they got their locks, but the earlier
    one's thread may be the later to hear of its commit. Others have no order.
    """

    def __init__(self) -> None:
        self._open: dict[threading.Event, Mapping[Lock, bool]] = {}

    @contextmanager
    def turn(self, held: Mapping[Lock, bool]) -> Iterator[list[threading.Event]]:
        """Enter this with the locks in hand. It gives an event for the end of each earlier turn."""
        over = threading.Event()
        try:
            others = self._open.copy()
            self._open[over] = held
            yield [event for event, theirs in others.items() if exclude_each_other(held, theirs)]
        finally:
            self._open.pop(over, None)
            over.set()
