"""Moving the time of a test's engines.

Each store adds a shift to its own clock, so this works on PostgreSQL as it does on SQLite. The
process's clocks stay as they are, and so a timeout still takes real time.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import attrs

from actlatch.admin.admin import Admin
from actlatch.drivers import leases
from actlatch.drivers.runner import Runner
from actlatch.model.errors import StoreError
from actlatch.model.text import printable, utc
from actlatch.policy.reading import seconds
from actlatch.testing.finding import each_engine

_LATEST = datetime.fromisoformat("9000-01-01T00:00Z").timestamp()


@attrs.define
class _Database:
    """The engines that share one database. Their time moves in one transaction."""

    shift_s: float
    stores: list[Any] = attrs.Factory(list)
    runners: list[Runner] = attrs.Factory(list)

    def move(self, shift_s: float) -> None:
        busy = (r for r in self.runners if not r.is_closed or r.driver.leases.kept())
        if runner := next(busy, None):
            # The engine may be an earlier test's, whose store is gone. Its runs would say so.
            with suppress(StoreError):
                runner.store.write(partial(self._move_with_leases, shift_s), False)
        self._take(shift_s)

    def _move_with_leases(self, shift_s: float, tx: Any) -> None:
        """Settling a lapsed lease needs this write lock, so nobody acts on one half moved."""
        kept = [lease for runner in list(self.runners) for lease in runner.driver.leases.kept()]
        leases.shift(kept, shift_s - self.shift_s, tx)
        self._take(shift_s)

    def _take(self, shift_s: float) -> None:
        self.shift_s = shift_s
        for store in self.stores:
            store.shift_s = shift_s


class Clock:
    """The real time, plus however far the test has moved it. It keeps ticking between moves."""

    def __init__(self) -> None:
        self._shift_s = 0.0
        self._databases: dict[bytes, _Database] = {}
        self._lock = threading.RLock()

    def now(self) -> datetime:
        """The engines' time, in UTC."""
        return utc(time.time() + self._shift_s)

    def advance(self, by: str | float | timedelta) -> None:
        """Move on by a duration such as `"1d"`, a `timedelta` or a number of seconds."""
        if isinstance(by, str):
            try:
                by = seconds(by)
            except ValueError as error:
                raise ValueError(f"The time to advance by {error}.") from None
        by_s = by.total_seconds() if isinstance(by, timedelta) else float(by)
        if not 0 <= by_s < math.inf:
            raise ValueError("The time to advance by must be zero or more. To go back, use set.")
        with self._lock:
            self._move(self._shift_s + by_s)

    def set(self, moment: datetime | str) -> None:
        """Go to a moment, earlier or later, such as `"2030-01-07T09:00+01:00"`."""
        when = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
        if not isinstance(when, datetime):
            raise TypeError(f"A moment is a datetime or its text, not {type(when).__name__}.")
        if when.utcoffset() is None:
            raise ValueError(
                f"{printable(str(moment))} has no time zone, so it would be another moment on "
                "another machine. Add one, such as Z or +01:00."
            )
        self._move(when.timestamp() - time.time())

    def _move(self, shift_s: float) -> None:
        if not 0 < time.time() + shift_s < _LATEST:
            raise ValueError("The clock must stay between the years 1970 and 9000.")
        with self._lock:
            self._shift_s = shift_s
            for database in self._databases.values():
                if database.shift_s != shift_s:
                    database.move(shift_s)

    def _attach(self, store: Any, runner: Runner | None = None) -> None:
        with self._lock:
            database = self._databases.setdefault(store.key, _Database(self._shift_s))
            store.shift_s = database.shift_s
            database.stores.append(store)
            database.runners += [runner] if runner else []


@contextmanager
def running_clock() -> Iterator[Clock]:
    """A clock for every engine that is open during the block. Afterwards they have real time."""
    clock = Clock()

    def on_runner(runner: Runner) -> None:
        clock._attach(runner.store, runner)  # noqa: SLF001

    def on_admin(admin: Admin) -> None:
        clock._attach(admin._store)  # noqa: SLF001

    with each_engine(on_runner, on_admin):
        try:
            yield clock
        finally:
            clock._move(0.0)  # noqa: SLF001
