"""Driving many runs at once from one thread, so that they share their commits.

Only the user's code runs on other threads. Runs for one target or one id go in the input's order,
and so do the outcomes. A step of a job waits for the earlier ones that it requires.
"""

import heapq
import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import attrs

from actlatch.drivers.sync import Driver, runs_inline
from actlatch.drivers.threads import next_within
from actlatch.model.errors import StoreError
from actlatch.model.outcome import Outcome
from actlatch.model.request import Request
from actlatch.model.states import Reason, State
from actlatch.run.call import Answer, Call
from actlatch.run.call_results import forget_payload
from actlatch.run.instructions import Read, Sleep, Steps, Write
from actlatch.run.run import Run

MAX_CONCURRENCY = 1024

# How far the batch reads past a request that has not ended, in search of other targets.
_LOOK_AHEAD = 2048
# How long Ctrl-C waits for calls that are under way, each of which would otherwise be unknown.
_GRACE_S = 1.0
# A destination that keeps asking for a later try is treated as down after this many calls.
_MOST_WAITS_FOR_A_DESTINATION = 5
_NOTHING = Answer()


class Job(NamedTuple):
    """A request for a batch to run.

    With `alone`, nothing runs beside it. That is for an inline adapter, which blocks the one thread
    that drives all the runs. It starts only once each earlier request with an id in `after` has
    ended.
    """

    request: Request
    recipients: list[str]
    start: Callable[[], tuple[Run, Steps[Outcome[Any]]]]
    alone: bool
    after: tuple[str, ...] = ()


class Consumer:
    """What the caller of a batch does with it."""

    def take(self, request: Request, outcome: Outcome[Any]) -> None:
        """Called for each request that ended, in the input's order."""
        raise NotImplementedError

    def rerun_in(self, outcome: Outcome[Any], outages: int) -> float | None:
        """Seconds until the request should run again, or None if it should not.

        `outages` counts the adapter calls of its earlier runs.
        """
        return None

    def go_on(self, outcome: Outcome[Any]) -> bool:
        """Called as each request ends. False starts no more, and lets those under way finish."""
        return True

    def waiting(self, request: Request, lease_until: float) -> None:
        """Called again and again while a request waits for another worker, dead or alive."""

    def interrupted(self, request: Request) -> None:
        """Called for each request whose run raised, and so has no outcome."""


def seconds_until_retry(
    outcome: Outcome[Any], outages: int, clock: Callable[[], float] = time.time
) -> float | None:
    """How long until a limit, the hours or the destination allow it, if waiting can help."""
    if outcome.retry_at is None or outcome.state is State.UNKNOWN:
        return None
    is_the_policy = outcome.reason in (Reason.LIMIT_REACHED, Reason.OUTSIDE_HOURS)
    if not is_the_policy and outages >= _MOST_WAITS_FOR_A_DESTINATION:
        return None
    return max(outcome.retry_at.timestamp() - clock(), 0.01)


class Collector(Consumer):
    """Collects the outcomes. With `wait`, a request that has a `retry_at` runs again then."""

    def __init__(self, wait: bool = False, clock: Callable[[], float] = time.time) -> None:
        self.outcomes: list[Outcome[Any]] = []
        self._wait, self._clock = wait, clock

    def rerun_in(self, outcome: Outcome[Any], outages: int) -> float | None:
        return seconds_until_retry(outcome, outages, self._clock) if self._wait else None

    def take(self, request: Request, outcome: Outcome[Any]) -> None:
        self.outcomes.append(outcome)


@attrs.define(eq=False)
class _Slot:
    """A request in the batch. It has `steps` while it runs, and waits for `call` or `wake_at`."""

    index: int
    job: Job
    keys: tuple[object, ...]
    run: Run | None = None
    steps: Steps[Outcome[Any]] | None = None
    call: Call | None = None
    wake_at: float = math.inf
    outcome: Outcome[Any] | None = None
    outages: int = 0
    over: bool = False
    # The later requests that require this one, and how many earlier ones this one still waits for.
    followers: list["_Slot"] = attrs.Factory(list)
    steps_ahead: int = 0


class Batch:
    def __init__(
        self, driver: Driver, jobs: Iterable[Job], concurrency: int, consumer: Consumer
    ) -> None:
        if type(concurrency) is not int or not 1 <= concurrency <= MAX_CONCURRENCY:
            raise ValueError(f"concurrency must be a whole number from 1 to {MAX_CONCURRENCY}.")
        self._driver, self._concurrency, self._consumer = driver, concurrency, consumer
        self._jobs = enumerate(jobs)
        self._unreported: deque[_Slot] = deque()
        self._turns: dict[object, deque[_Slot]] = {}
        self._ready: list[tuple[int, _Slot]] = []
        self._active: dict[int, _Slot] = {}
        # The active runs that only have a confirmation left to store. They take up no room.
        self._finishing: set[_Slot] = set()
        self._reading: list[tuple[_Slot, Read | Write]] = []
        self._writing: list[tuple[_Slot, Read | Write]] = []
        self._ended_calls: SimpleQueue[tuple[_Slot, Call] | None] = driver.threads.new_queue()
        self._stopping = self._interrupted = False
        self._failure: Exception | None = None
        self._shift_s = driver.store.shift_s

    def drive(self) -> None:
        """An error stops the batch once the runs under way have ended. Ctrl-C cancels them."""
        try:
            while self._admit():
                self._turn()
                self._report()
            self._wake(block=False)
        except BaseException as error:
            self._cancel(error)
            raise
        finally:
            for slot in self._unreported:
                slot.over = True
            self._report()
        if self._failure is not None:
            raise self._failure

    def interrupt(self) -> None:
        """Stop as Ctrl-C does, but only between two steps. A signal handler may call this."""
        self._stopping = self._interrupted = True
        self._ended_calls.put(None)

    def _admit(self) -> bool:
        """Start what there is room for. False when nothing is left to do."""
        while not self._stopping and self._has_room() and self._fill():
            slot = self._ready[0][1]
            other = next(iter(self._active.values()), None)
            if other is not None and (slot.job.alone or other.job.alone):
                break
            heapq.heappop(self._ready)
            self._active[slot.index] = slot
            self._advance(slot, _NOTHING)
        return bool(self._active)

    def _has_room(self) -> bool:
        """Whether another run may start.

        It need not wait until a confirmation is stored: one commit then does for both. Writes keep
        their order, so a crash still leaves no more than `concurrency` actions in doubt. With a
        concurrency of 1, each run sees the outcome of the one before.
        """
        finishing = len(self._finishing) if self._concurrency > 1 else 0
        return len(self._active) - finishing < self._concurrency

    def _fill(self) -> bool:
        """Read more requests until one is ready to start. False if none is."""
        while not self._ready and len(self._unreported) < _LOOK_AHEAD:
            numbered = next(self._jobs, None)
            if numbered is None:
                break
            index, job = numbered
            slot = _Slot(index, job, ((job.request.id,), *set(job.recipients)))
            self._unreported.append(slot)
            for id in job.after:
                if earlier := self._turns.get((id,)):
                    earlier[-1].followers.append(slot)
                    slot.steps_ahead += 1
            for key in slot.keys:
                self._turns.setdefault(key, deque()).append(slot)
            self._offer(slot)
        return bool(self._ready)

    def _offer(self, slot: _Slot) -> None:
        if not slot.steps_ahead and all(self._turns[key][0] is slot for key in slot.keys):
            heapq.heappush(self._ready, (slot.index, slot))

    def _turn(self) -> None:
        """Serve whatever can go on. Reads go first, so that more writes share the next commit."""
        self._wake(block=not (self._reading or self._writing))
        self._admit()
        waiting = self._reading or self._writing
        answers = self._driver.meet_some([instruction for _, instruction in waiting])
        served = waiting[: len(answers)]
        del waiting[: len(answers)]
        for (slot, _), answer in zip(served, answers, strict=True):
            self._advance(slot, answer)

    def _follow_the_clock(self) -> None:
        """If a test has moved the store's time on, shorten each wait for a `retry_at` as much."""
        before_s, self._shift_s = self._shift_s, self._driver.store.shift_s
        if self._shift_s > before_s:
            for slot in self._active.values():
                if slot.steps is None:
                    slot.wake_at -= self._shift_s - before_s

    def _wake(self, block: bool) -> None:
        """Go on with each run whose call has ended or whose time has come."""
        self._follow_the_clock()
        wake_at = min((slot.wake_at for slot in self._active.values()), default=math.inf)
        wait_s = max(0.0, min(wake_at - time.monotonic(), 0.5)) if block else 0.0
        with suppress(Empty):
            while wait_s or not self._ended_calls.empty():
                ended = next_within(self._ended_calls, wait_s)
                if ended is None:
                    raise KeyboardInterrupt
                slot, call = ended
                wait_s = 0.0
                if slot.call is call:
                    if call.submission and call.answer and call.answer.error is None:
                        self._finishing.add(slot)
                    self._advance(slot, _NOTHING)
        now = time.monotonic()
        if wake_at <= now:
            for slot in [slot for slot in self._active.values() if slot.wake_at <= now]:
                self._advance(slot, _NOTHING)

    def _advance(self, slot: _Slot, answer: Answer) -> None:
        """Take a run to its next wait, or to its end."""
        slot.call, slot.wake_at = None, math.inf
        try:
            if slot.steps is None:
                if self._stopping:
                    return self._end(slot)
                slot.outcome = None
                slot.run, slot.steps = slot.job.start()
            steps = slot.steps
            instruction = (
                steps.send(answer.value) if answer.error is None else steps.throw(answer.error)
            )
            while not self._waits_for(slot, instruction):
                instruction = steps.send(self._driver.meet(instruction))
        except StopIteration as stop:
            self._ran(slot, stop.value)
        except Exception as error:
            self._abandon(slot, error)
            self._fail(error)
            self._end(slot)
        return None

    def _waits_for(self, slot: _Slot, instruction: object) -> bool:
        if isinstance(instruction, Write):
            self._writing.append((slot, instruction))
        elif isinstance(instruction, Read):
            self._reading.append((slot, instruction))
        elif isinstance(instruction, Call) and self._interrupted:
            raise KeyboardInterrupt
        elif isinstance(instruction, Call) and not runs_inline(instruction):
            instruction.on_end = partial(self._ended_calls.put, (slot, instruction))
            if instruction.answer is not None:
                return False
            self._driver.enter_on_thread(instruction)
            slot.call, slot.wake_at = instruction, instruction.deadline
        elif isinstance(instruction, Sleep):
            slot.wake_at = time.monotonic() + instruction.seconds
            if instruction.lease_until is not None:
                self._consumer.waiting(slot.job.request, instruction.lease_until)
        else:
            return False
        return True

    def _ran(self, slot: _Slot, outcome: Outcome[Any]) -> None:
        slot.outcome, slot.steps = outcome, None
        self._finishing.discard(slot)
        try:
            delay_s = None if self._stopping else self._consumer.rerun_in(outcome, slot.outages)
            if delay_s is not None:
                slot.outages += outcome.invocations
                slot.wake_at = time.monotonic() + delay_s
                return
            if not self._consumer.go_on(outcome):
                self._stop()
        except Exception as error:
            self._fail(error)
        self._end(slot)

    def _end(self, slot: _Slot) -> None:
        slot.over = True
        del self._active[slot.index]
        self._finishing.discard(slot)
        successors = {}
        for follower in slot.followers:
            follower.steps_ahead -= 1
            successors[follower.index] = follower
        for key in slot.keys:
            waiting = self._turns[key]
            waiting.popleft()
            if waiting:
                successors[waiting[0].index] = waiting[0]
            else:
                del self._turns[key]
        for successor in successors.values():
            self._offer(successor)

    def _report(self) -> None:
        while self._unreported and self._unreported[0].over:
            slot = self._unreported.popleft()
            try:
                if slot.outcome is not None:
                    self._consumer.take(slot.job.request, slot.outcome)
                elif slot.steps is not None:
                    self._consumer.interrupted(slot.job.request)
            except Exception as error:
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self._stop()

    def _stop(self) -> None:
        self._stopping = True
        for slot in self._active.values():
            if slot.steps is None:
                # It only waits to run again, which it no longer will.
                slot.wake_at = 0.0

    def _cancel(self, error: BaseException) -> None:
        calls = [slot.call for slot in self._active.values() if slot.call is not None]
        sending = [call for call in calls if not call.cancel() and call.submission]
        give_up_at = time.monotonic() + _GRACE_S
        try:
            for call in sending:
                call.wait(max(0.0, give_up_at - time.monotonic()))
        finally:
            for slot in self._active.values():
                self._abandon(slot, error)

    def _abandon(self, slot: _Slot, error: BaseException) -> None:
        """Let a run that is under way record that it ends here."""
        if slot.steps is not None and slot.run is not None:
            with suppress(type(error), Exception):
                self._driver.drive(slot.steps, error)
            slot.outcome = slot.run.cancelled_as
        elif slot.run is not None and not isinstance(error, Exception):
            # It was waiting to run again.
            with suppress(StoreError):
                self._driver.meet(Write(partial(forget_payload, slot.run), True))
