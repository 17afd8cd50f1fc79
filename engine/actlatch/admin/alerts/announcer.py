"""The last step of a pass: tell each channel of the holds and unknowns that it has not heard of.

The store records which hold or submission each channel was told of, and when. Whatever is held or
unknown and has no such record is news, whoever made it so. The record is written after the message
has gone, so a crash can repeat an alert and cannot lose one.
"""

import math
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from actlatch.admin.alerts.channels import Channel, channels
from actlatch.admin.alerts.delivery import Delivery, Message
from actlatch.admin.alerts.wording import compose
from actlatch.drivers.threads import run_logged
from actlatch.model.errors import StoreError
from actlatch.model.log import LOG
from actlatch.model.states import Mode, State
from actlatch.policy.policy import internals
from actlatch.run.setting import Setting
from actlatch.store import alerts
from actlatch.store.alerts import Backlog, ChannelState, Waiting
from actlatch.store.base import Store, Transaction

LEASE_S = 10.0
_RENEWAL_S = 2.0
# The wait after 1, 2, 3... failures in a row.
_BACKOFF_S = (0, 5, 10, 20, 40, 80, 160, 300)
# How long news must have stopped coming, after 0, 1, 2... recent messages, and the longest wait.
_QUIET_S = (3, 6, 12, 24, 48, 60)
_LONGEST_WAIT_S = (60, 120, 240, 300)
_RECENT_S = 900
# How long a later pass waits for its messages. They go on without it.
_PATIENCE_S = 0.5
# How long a pass may last before alerts stop waiting for its end.
_SLOW_PASS_S = 15.0
_CLEAN_EVERY_S = 60
# Another policy may share the store, so a channel that this one lacks is not removed at once.
_ABANDONED_AFTER_S = 7 * 86400


class _Gathering(NamedTuple):
    """News that waits for more of its kind: how much, since when, and when it last grew."""

    news: int
    began_at: float
    grew_at: float


class _Chance(NamedTuple):
    """When this pass began to ask about unknowns, and the ids that it has sent since."""

    asked_at: float
    sent: Collection[str]

    def was_missed_by(self, action: Waiting, now: float) -> bool:
        is_late = self.asked_at < action.updated_at <= now and action.id not in self.sent
        return is_late and action.state == State.UNKNOWN and action.told_at is None


class Announcer:
    """Sends the alerts of one reconciler. Only live mode has any.

    The first pass may be the only one, so it says everything at once and waits for the answers.
    Later passes let a burst of news end first, and leave a slow channel to its thread.
    """

    def __init__(self, store: Store, setting: Setting) -> None:
        self._store, self._setting = store, setting
        self._is_on = setting.mode is Mode.LIVE and store.moved_to is None
        self._channels = channels(setting) if self._is_on else []
        self._remind_s = internals(setting.policy).alerts.remind
        self._gathering: dict[Channel, _Gathering] = {}
        self._is_first_pass = True
        self._clean_at = time.monotonic()

    def now(self) -> float:
        """The store's time, to give `announce` as `asked_at`."""
        return self._store.read(lambda tx: tx.now) if self._channels else 0.0

    def announce(self, asked_at: float, sent: Collection[str]) -> None:
        """An unknown that came after `asked_at` waits for the next pass, which may settle it."""
        is_first = self._is_first_pass
        threads = self._start_telling(_Chance(asked_at, sent), at_once=is_first)
        self._is_first_pass = False
        leave_at = time.monotonic() + _PATIENCE_S
        for thread in threads:
            thread.join(None if is_first else max(0.0, leave_at - time.monotonic()))
        if self._is_on and time.monotonic() >= self._clean_at:
            self._clean_up()

    @contextmanager
    def even_if_stuck(self) -> Iterator[None]:
        """Announce even if the block drags on, as while a destination hangs, or meets a bad row."""
        if not self._channels:
            yield
            return
        is_over = threading.Event()

        def keep_telling() -> None:
            wait_s = _SLOW_PASS_S
            while not is_over.wait(wait_s):
                wait_s = _RENEWAL_S
                # The pass itself reports a store that fails.
                with suppress(StoreError):
                    for thread in self._start_telling(_Chance(math.inf, ()), at_once=False):
                        thread.join()

        teller = _in_thread(keep_telling)
        try:
            yield
        except StoreError:
            with suppress(StoreError):
                self.announce(math.inf, ())
            raise
        finally:
            is_over.set()
        teller.join()

    def _start_telling(self, chance: _Chance, at_once: bool) -> list[threading.Thread]:
        threads = []
        for channel in self._channels:
            state = self._store.read(partial(self._state_if_due, channel, at_once))
            token = secrets.token_hex(8)
            if state and self._store.write(partial(self._take, channel, state, token), False):
                threads.append(_in_thread(partial(self._tell, channel, token, chance)))
        return threads

    def _state_if_due(
        self, channel: Channel, at_once: bool, tx: Transaction
    ) -> ChannelState | None:
        space, now = self._setting.space, tx.now
        state = alerts.channel_state(tx, space, channel.digest)
        # Here and below, a time that lies ahead means a clock set back, which delays nothing.
        if state.lease_until is not None and now < state.lease_until <= now + LEASE_S + 1:
            return None
        if state.failures and 0 <= now - (state.tried_at or 0) < _nth(
            _BACKOFF_S, state.failures - 1
        ):
            return None
        backlog = alerts.backlog(tx, space, channel.digest, now - _RECENT_S)
        if not backlog.news:
            self._gathering.pop(channel, None)
        elif at_once or state.failures or self._has_gathered(channel, backlog, now):
            return state
        told_at = (backlog.first_told_at, backlog.last_told_at)
        return state if any(self._is_reminder_due(at, now) for at in told_at) else None

    def _has_gathered(self, channel: Channel, backlog: Backlog, now: float) -> bool:
        before = self._gathering.get(channel, _Gathering(0, now, now))
        grew_at = now if backlog.news > before.news else before.grew_at
        self._gathering[channel] = _Gathering(backlog.news, before.began_at, grew_at)
        return not (
            0 <= now - grew_at < _nth(_QUIET_S, backlog.recent_messages)
            and now - before.began_at < _nth(_LONGEST_WAIT_S, backlog.recent_messages)
        )

    def _is_reminder_due(self, told_at: float | None, now: float) -> bool:
        return told_at is not None and not -1 <= now - told_at < self._remind_s

    def _take(self, channel: Channel, seen: ChannelState, token: str, tx: Transaction) -> bool:
        """Take the lease, unless another reconciler has touched the channel since `seen`."""
        space = self._setting.space
        if alerts.channel_state(tx, space, channel.digest) != seen:
            return False
        leased = seen._replace(token=token, lease_until=tx.now + LEASE_S)
        alerts.save_channel(tx, space, channel.digest, leased)
        self._gathering.pop(channel, None)
        return True

    def _tell(self, channel: Channel, token: str, chance: _Chance) -> None:
        def renew() -> None:
            # The message is on its way, so its answer is worth waiting for even without a lease.
            with suppress(StoreError):
                self._store.write(partial(self._renew, channel, token), False)

        told: list[Waiting] = []
        error = None
        try:
            told, message = self._store.read(partial(self._draft, channel, chance))
            error = message and Delivery(channel.url, message).error(_RENEWAL_S, renew)
        except StoreError:
            error = "the store could not be read, which actlatch audit may explain"
        except Exception as fault:
            # Only the log would hear of it otherwise, while no alert went.
            error = f"writing the message raised {type(fault).__name__}"
        if error is not None:
            LOG.warning("An alert to %s failed: %s.", channel.name, error)
        self._store.write(partial(self._finish, channel, token, told, error), True)

    def _draft(
        self, channel: Channel, chance: _Chance, tx: Transaction
    ) -> tuple[list[Waiting], Message | None]:
        """Once one reminder is due the message covers all, so later reminders come together."""
        waiting = alerts.waiting(tx, self._setting.space, channel.digest)
        waiting = [each for each in waiting if not chance.was_missed_by(each, tx.now)]
        if not any(self._is_reminder_due(each.told_at, tx.now) for each in waiting):
            waiting = [each for each in waiting if each.told_at is None]
        return waiting, compose(self._setting, waiting, tx) if waiting else None

    def _renew(self, channel: Channel, token: str, tx: Transaction) -> None:
        state = alerts.channel_state(tx, self._setting.space, channel.digest)
        if state.token == token:
            renewed = state._replace(lease_until=tx.now + LEASE_S)
            alerts.save_channel(tx, self._setting.space, channel.digest, renewed)

    def _finish(
        self, channel: Channel, token: str, told: list[Waiting], error: str | None, tx: Transaction
    ) -> None:
        state = alerts.channel_state(tx, self._setting.space, channel.digest)
        if state.token != token:
            return
        if error is not None:
            state = ChannelState(tried_at=tx.now, failures=state.failures + 1, error=error)
        elif told:
            alerts.note_told(tx, channel.digest, told)
            state = ChannelState(tried_at=tx.now)
        ended = state._replace(token=None, lease_until=None)
        alerts.save_channel(tx, self._setting.space, channel.digest, ended)

    def _clean_up(self) -> None:
        listed = {channel.digest for channel in self._channels}
        if self._store.read(lambda tx: alerts.has_stale(tx, listed, tx.now - _ABANDONED_AFTER_S)):
            self._store.write(
                lambda tx: alerts.remove_stale(tx, listed, tx.now - _ABANDONED_AFTER_S), False
            )
        self._clean_at = time.monotonic() + _CLEAN_EVERY_S


def _in_thread(job: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=run_logged, args=(job,), daemon=True)
    thread.start()
    return thread


def _nth(steps: tuple[int, ...], n: int) -> int:
    return steps[min(n, len(steps) - 1)]
