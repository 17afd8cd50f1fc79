"""What the steps of a run can ask of a driver."""

import threading
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeVar

from actlatch.store.base import Transaction

T = TypeVar("T")

Body = Callable[[Transaction], Any]


class Read(NamedTuple):
    """Run `body`, which changes nothing, and send back its value."""

    body: Body


class Write(NamedTuple):
    """Run `body` in a transaction, commit, and send back its value."""

    body: Body
    sync: bool


class Sleep(NamedTuple):
    """`lease_until` is set when the wait is for another worker."""

    seconds: float
    lease_until: float | None = None


class Answer(NamedTuple):
    """How a call ended: with a value, or with `error`."""

    value: Any = None
    error: BaseException | None = None


class Submission(NamedTuple):
    """What a call into `submit` has beyond any other.

    `mark` makes the body that stores a mark. A driver that cannot come back at the deadline
    starts `overdue()` in the background instead.
    """

    key: str
    mark: Callable[[str], Body]
    overdue: Callable[[], "Steps[None]"]


class Call:
    """Enter the user's code, and come back when it has ended or `timeout_s` is over.

    Nothing is sent back: the steps look at `answer`. Entering and giving up take one lock, so a
    call that was given up on can never start.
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
        self.deadline = 0.0
        self.on_end: Callable[[], object] | None = None
        self._lock = threading.Lock()
        self._running = threading.Lock()
        self._running.acquire()

    def enter(self) -> bool:
        """True if the user's code may be entered, which it then must be."""
        with self._lock:
            self.entered = not self._given_up
            return self.entered

    def give_up(self) -> bool:
        """True if the user's code was never entered, and now never will be."""
        with self._lock:
            self._given_up = not self.entered
            return self._given_up

    def cancel(self) -> bool:
        """`give_up`, and if it is too late for that, tell the user's code to stop."""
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


class Await(NamedTuple):
    """Come back when `call` has ended, or after `seconds`."""

    call: Call
    seconds: float


class Detach(NamedTuple):
    """Drive `steps` in the background, and come back at once."""

    steps: "Steps[None]"


Need = Read | Write | Sleep | Call | Await | Detach
Steps = Generator[Need, Any, T]
