"""One call into the user's code, and the lease that covers a call into `submit`."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from actlatch.model.errors import NoBytesLeft, NotSent
from actlatch.store.base import Body, Transaction

# How long each renewal keeps a lease.
RENEWAL_S = 2.0


class NoThread(NoBytesLeft):
    """The system refused to start a thread."""

    def __init__(self) -> None:
        super().__init__("no_thread")


class Answer(NamedTuple):
    """How a call ended: with a value, or with `error`."""

    value: Any = None
    error: BaseException | None = None


class Submission(NamedTuple):
    """The extra parts of a call into `submit`. `mark` builds the write that stores a mark."""

    key: str
    mark: Callable[[str], Body]
    lease: "Lease"


class Call:
    """An instruction to call the user's code, and wait until it ends or `timeout_s` is over.

    The driver sends no value back: the steps read `answer`. `enter` and `give_up` share a lock, so
    a call that was given up on can never start. An overdue submission cannot start either.
    """

    __slots__ = (
        "_given_up",
        "_lock",
        "_running",
        "answer",
        "argument",
        "cancelled",
        "deadline",
        "entered",
        "function",
        "inline",
        "on_end",
        "set_context",
        "submission",
        "timeout_s",
    )

    def __init__(
        self,
        function: Callable[..., Any],
        argument: object,
        timeout_s: float,
        inline: bool,
        submission: Submission | None = None,
    ) -> None:
        self.function = function
        self.argument = argument
        self.timeout_s = timeout_s
        self.inline = inline
        self.submission = submission
        self.answer: Answer | None = None
        self.entered = self.cancelled = self._given_up = False
        # For the driver: when the wait ends, by the monotonic clock, and whom to wake.
        self.deadline = math.inf
        self.on_end: Callable[[], object] | None = None
        # Called in the context of the user's code, just before it is entered.
        self.set_context: Callable[[], object] | None = None
        self._lock = threading.Lock()
        self._running = threading.Lock()
        self._running.acquire()

    @property
    def is_running(self) -> bool:
        return self.entered and self.answer is None

    def is_overdue(self) -> bool:
        """Whether it is past its deadline, or is a submission that waited too long to start."""
        if time.monotonic() >= self.deadline:
            return True
        if self.submission is None or self.entered:
            return False
        return self.submission.lease.is_too_late_to_enter()

    def enter(self) -> bool:
        """True if the user's code may be entered. The caller must then enter it."""
        if self.submission is not None and self.is_overdue():
            self.refuse(NoBytesLeft("never_started"))
        with self._lock:
            self.entered = not self._given_up
            return self.entered

    def give_up(self) -> bool:
        """True if the user's code was never entered, and now never will be."""
        with self._lock:
            self._given_up = not self.entered
            return self._given_up

    def refuse(self, why: NotSent) -> None:
        """End the call without entering it, unless it is too late for that."""
        with self._lock:
            if self.entered or self.answer is not None:
                return
            self._given_up, self.answer = True, Answer(error=why)
        self.end(self.answer)

    def cancel(self) -> bool:
        """Like `give_up`, but code that is already running is also told to stop."""
        self.cancelled = True
        return self.give_up()

    def end(self, answer: Answer) -> None:
        self.answer = answer
        self._running.release()
        if self.on_end:
            self.on_end()

    def wait(self, seconds: float) -> None:
        if self.answer is None and self._running.acquire(timeout=seconds):
            self._running.release()


class Lease:
    """This process's record of a submission's lease, kept until the outcome is stored.

    `store_news` is a transaction body that stores the current result of `call`, and returns whether
    the call still runs. `describe` gives that result in words, for the log.
    """

    call: Call

    def __init__(
        self, space: str, id: str, token: str, store_news: Body, describe: Callable[[], str]
    ) -> None:
        self.space, self.id, self.token = space, id, token
        self.store_news, self.describe = store_news, describe
        self.has_begun = self.caller_left = self.doubt_stored = self.is_over = False
        self.on_over: Callable[[], object] | None = None
        self._ends = self._ends_by_date = -math.inf
        self._closes_early_s = 0.0

    def begin(self, tx: Transaction, length_s: float, enter_within_s: float) -> None:
        self._closes_early_s = max(0.0, length_s - enter_within_s)
        self._ends = tx.began + length_s
        self._ends_by_date = time.time() + self._ends - time.monotonic()
        self.has_begun = True

    def seconds_left(self) -> float:
        """The time left of the original lease, not counting renewals.

        Both clocks are read, since the monotonic one stands still while a machine sleeps.
        """
        return min(self._ends - time.monotonic(), self._ends_by_date - time.time())

    def is_too_late_to_enter(self) -> bool:
        return self.seconds_left() <= self._closes_early_s

    def note_stored(self, still_running: bool) -> None:
        if still_running:
            self.doubt_stored = True
        else:
            self.end()

    def leave(self) -> None:
        """Note that the run's steps have ended, so `LeaseKeeper` must store any later result."""
        self.caller_left = True
        if not self.has_begun:
            self.end()

    def end(self) -> None:
        self.is_over = True
        if self.on_over:
            self.on_over()
