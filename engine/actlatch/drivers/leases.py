"""Keeping the leases of an engine's submissions, from their commit until their outcome is stored.

A lapsed lease tells everyone that the worker is dead, and lets an operator say `safe`. So one
thread keeps them all, whatever the callers' threads and event loops are doing. Another stores how
a call stands once its deadline has passed or its caller has gone, since that may wait for a lock.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakKeyDictionary

from actlatch.drivers.threads import run_logged
from actlatch.model.log import LOG
from actlatch.model.process_local import ProcessLocal
from actlatch.model.text import printable
from actlatch.run.call import RENEWAL_S, Answer, Lease, NoThread
from actlatch.run.instructions import Write
from actlatch.store import actions
from actlatch.store.base import Transaction
from actlatch.store.footprint import RENEWALS, Footprint, touches

_RENEW_EVERY_S = 0.4
_TICK_S = 0.05
# An open engine never stops offering an answer to a failing store.
_TRIES_AFTER_CLOSE = 20

Commit = Callable[[Sequence[Write]], list[Answer]]


def needs_renewal(lease: Lease) -> bool:
    """Whether the lease must be renewed. Once true, this stays true.

    A cancelled call's lease is renewed at once, which shortens it: its process may soon exit.
    """
    return lease.has_begun and (lease.call.cancelled or lease.seconds_left() < RENEWAL_S)


def has_news(lease: Lease) -> bool:
    """Whether the keeper must store the call's result, since its run may never do so."""
    call = lease.call
    if not (lease.has_begun and (lease.caller_left or call.is_overdue())):
        return False
    return call.answer is not None or not lease.doubt_stored


def _free_actions(leases: Sequence[Lease]) -> Footprint:
    """One action that is locked must not hold up the renewal of the others."""
    footprint = Footprint(urgent=True)
    footprint.locks = {RENEWALS: False}
    footprint.if_free = {actions.lock(lease.space, lease.id) for lease in leases}
    return footprint


@touches(_free_actions)
def renew(leases: Sequence[Lease], tx: Transaction) -> bool:
    """Renew the leases, which are all in one engine's space. False if some had to be skipped."""
    tokens = [(lease.id, lease.token) for lease in leases]
    return actions.renew_leases(tx, leases[0].space, tokens, RENEWAL_S)


def shift(leases: Sequence[Lease], by_s: float, tx: Transaction) -> None:
    """Move the leases along with a test's clock, so that each has as long left as before."""
    for lease in leases:
        action = actions.load(tx, lease.space, lease.id)
        if action is not None and action.token == lease.token and action.is_leased(tx.now):
            start, end = action.leased_at or 0.0, action.lease_until or 0.0
            action.lease(start + by_s, end - start)
            actions.save(tx, action)


def renewal(leases: Sequence[Lease]) -> Write:
    """The write that renews the leases.

    It is synced, since `absent_after` counts from the end of a dead worker's last lease.
    """
    return Write(partial(renew, leases), True)


class LeaseKeeper:
    """Renews leases and stores late results, in the background.

    `commit` runs as many of the given writes as fit into one transaction, and returns their
    answers.
    """

    def __init__(self, commit: Commit) -> None:
        self._closed = threading.Event()
        self._keeper = ProcessLocal(lambda: _Keeper(commit, self._closed.is_set))

    def keep(self, lease: Lease) -> None:
        """Start keeping a lease. Call this before the commit that begins it.

        If the keeper's thread cannot start, the lease's call is refused and nothing is sent.
        """
        self._keeper.get().keep(lease)

    def kept(self) -> list[Lease]:
        return self._keeper.get().kept()

    def close(self) -> None:
        self._closed.set()


class _Keeper:
    """The leases and the thread of one process. The thread ends when there are none."""

    def __init__(self, commit: Commit, is_closed: Callable[[], bool]) -> None:
        self._commit, self._is_closed = commit, is_closed
        self._pid, self._lock = os.getpid(), threading.Lock()
        self._leases: dict[Lease, None] = {}
        self._failures: dict[Lease, int] = {}
        self._logged_as: WeakKeyDictionary[Lease, str] = WeakKeyDictionary()
        self._running = self._skipped = False
        self._storing: threading.Thread | None = None

    def keep(self, lease: Lease) -> None:
        lease.on_over = partial(self._leases.pop, lease, None)
        with self._lock:
            self._leases[lease] = None
            running, self._running = self._running, True
        if running:
            return
        try:
            threading.Thread(target=self._work, name="actlatch leases", daemon=True).start()
        except BaseException as error:
            self._running = False
            if not isinstance(error, RuntimeError):
                raise
            for unkept in list(self._leases):
                unkept.call.refuse(NoThread())

    def kept(self) -> list[Lease]:
        with self._lock:
            return list(self._leases)

    def _work(self) -> None:
        renew_at = 0.0
        while True:
            time.sleep(_TICK_S)
            with self._lock:
                leases = list(self._leases)
                self._running = bool(leases)
            # A greenlet lives on in a forked child, where these leases are not its own.
            if not leases or self._pid != os.getpid():
                return
            renewing = time.monotonic() >= renew_at
            if renewing:
                renew_at = time.monotonic() + _RENEW_EVERY_S
            run_logged(partial(self._round, leases, renewing))

    def _round(self, leases: list[Lease], renewing: bool) -> None:
        """Renew leases if `renewing` or the last renewal skipped one, and store new results.

        A result that the store has refused before is tried again only when `renewing`.
        """
        again, self._skipped = self._skipped, False
        if (renewing or again) and (due := [*filter(needs_renewal, leases)]):
            self._skipped = self._commit([renewal(due)])[0].value is False
        if self._storing is not None and self._storing.is_alive():
            return
        failures = self._failures = {k: n for k, n in self._failures.items() if k in self._leases}
        news = [each for each in leases if has_news(each) and (renewing or each not in failures)]
        if not news:
            return
        news.sort(key=lambda lease: failures.get(lease, 0))
        store = partial(run_logged, partial(self._store, news))
        self._storing = threading.Thread(target=store, name="actlatch results", daemon=True)
        try:
            self._storing.start()
        except RuntimeError:
            # A result must be stored even if no thread can start.
            store()

    def _store(self, news: list[Lease]) -> None:
        answers = self._commit([Write(lease.store_news, True) for lease in news])
        for lease, answer in zip(news, answers, strict=False):
            if answer.error is None:
                lease.note_stored(still_running=answer.value)
            else:
                self._note_failure(lease, answer.error)

    def _note_failure(self, lease: Lease, error: BaseException) -> None:
        count = self._failures[lease] = self._failures.get(lease, 0) + 1
        id, state = printable(lease.id, 200), lease.describe()
        # An answer that comes while the store is failing may have no other record.
        if self._logged_as.get(lease) != state:
            self._logged_as[lease] = state
            LOG.warning("The call for %s %s. That is not stored yet: %s", id, state, error)
        elif self._is_closed() and count >= _TRIES_AFTER_CLOSE and not lease.call.is_running:
            LOG.error("The call for %s %s. That could not be stored: %s", id, state, error)
            lease.end()
