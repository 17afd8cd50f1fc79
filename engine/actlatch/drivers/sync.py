"""Driving steps on the caller's thread, and entering the user's code on its behalf."""

import contextvars
import inspect
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from types import GeneratorType
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar

from actlatch.drivers.leases import LeaseKeeper
from actlatch.drivers.threads import Lane, Threads
from actlatch.model.adapter import ATTEMPTS, Attempt
from actlatch.model.errors import InDoubt
from actlatch.model.outcome import Outcome
from actlatch.model.results import reported_failure
from actlatch.model.states import State
from actlatch.run.call import Answer, Call, NoThread
from actlatch.run.instructions import Instruction, Read, Steps, Write
from actlatch.store.base import Body, RolledBack, SingleQuery, Store, Transaction
from actlatch.store.footprint import together, touches

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

StoreJob = tuple[Read | Write, Callable[[Answer], None]]

# A shared commit blocks other writers, including lease renewals, so it is kept short.
LONGEST_SHARED_COMMIT_S = 0.1

_LAZY = (GeneratorType, map, filter, zip, enumerate)
_PLAIN = frozenset({dict, list, str, int, bool, type(None)})


class Driver:
    """The synchronous driver. It also has the threads and leases that the other drivers use."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.threads = Threads()
        self.leases = LeaseKeeper(self.meet_some)
        # For the async driver: a queue of store work with a callback for each item, and the
        # adapters' running tasks.
        self.store_lane: Lane[StoreJob] = Lane(self.threads, self._run_store_jobs)
        self.tasks: set[object] = set()

    def drive(self, steps: Steps[T], error: BaseException | None = None) -> T:
        """Run `steps` to their end. If they are under way, `error` is thrown in first."""
        value = None
        while True:
            try:
                # The loop is inside the `try`, since Ctrl-C can land between any two lines.
                instruction = steps.send(None) if error is None else steps.throw(error)
                while True:
                    value = self.meet(instruction)
                    instruction = steps.send(value)
            except StopIteration as stop:
                result: T = stop.value
                return result
            except BaseException as raised:
                if inspect.getgeneratorstate(steps) == inspect.GEN_CLOSED:
                    raise
                error = raised

    def meet(self, instruction: Instruction) -> Any:
        if isinstance(instruction, Write):
            if instruction.lease is not None:
                self.leases.keep(instruction.lease)
            return self.store.write(instruction.body, instruction.sync)
        if isinstance(instruction, Read):
            return self.store.read(instruction.body)
        if isinstance(instruction, Call):
            if runs_inline(instruction):
                self.enter_inline(instruction)
            else:
                self.enter_on_thread(instruction)
                instruction.wait(instruction.timeout_s)
        else:
            time.sleep(instruction.seconds)
        return None

    def meet_some(self, instructions: Sequence[Read | Write]) -> list[Answer]:
        """`meet_together` for as many as fit into one short transaction, and at least one."""
        return self.meet_together(instructions[: self.store.most_together], LONGEST_SHARED_COMMIT_S)

    def meet_together(
        self, instructions: Sequence[Read | Write], longest_s: float = math.inf
    ) -> list[Answer]:
        """Serve several runs in one transaction, which is synced if any of them needs that.

        If one instruction raises, each is run again by itself, so that only that one fails.
        """
        begun, served = False, 0

        @touches(lambda: together(instruction.body for instruction in instructions))
        def serve(tx: Transaction) -> list[Answer]:
            nonlocal begun, served
            begun, answers, stop_at = True, [], time.monotonic() + longest_s
            for instruction in instructions:
                answers.append(Answer(instruction.body(tx)))
                if time.monotonic() > stop_at:
                    break
            served = len(answers)
            return answers

        writes = [instruction for instruction in instructions if isinstance(instruction, Write)]
        for write in writes:
            if write.lease is not None:
                self.leases.keep(write.lease)
        try:
            if writes:
                return self.store.write(serve, any(write.sync for write in writes))
            single = all(isinstance(instruction.body, SingleQuery) for instruction in instructions)
            return self.store.read(SingleQuery(serve) if single else serve) if instructions else []
        except Exception as error:
            # A commit that fails may have been stored, so it is never made again.
            may_be_stored = served and not isinstance(error, RolledBack)
            if len(instructions) == 1 or may_be_stored or not begun:
                return [Answer(error=error)] * (served or len(instructions))
        return [self.meet_together([instruction])[0] for instruction in instructions]

    def close(self) -> None:
        self.threads.close()
        self.leases.close()

    def _run_store_jobs(self, jobs: list[StoreJob]) -> None:
        # Reads go by themselves, since among writes they would need locks.
        for kind in (Read, Write):
            left = [job for job in jobs if isinstance(job[0], kind)]
            while left:
                answers = self.meet_some([instruction for instruction, _ in left])
                for (_, tell), answer in zip(left, answers, strict=False):
                    tell(answer)
                left = left[len(answers) :]

    def enter_on_thread(
        self, call: Call, finish: Callable[[Awaitable[Any]], Any] | None = None
    ) -> None:
        """Start the call on a thread, without waiting. `finish` awaits any awaitable it returns."""
        call.deadline = time.monotonic() + call.timeout_s
        context = contextvars.copy_context()
        try:
            self.threads.start(partial(context.run, self._enter, call, finish or run_in_new_loop))
        except RuntimeError:
            call.refuse(NoThread())

    def enter_inline(self, call: Call) -> None:
        call.deadline = time.monotonic() + call.timeout_s
        try:
            contextvars.copy_context().run(self._enter, call, run_in_new_loop)
        except BaseException as error:
            # Ctrl-C landed just outside the user's code. End the call, or it would seem to run on.
            if call.is_running:
                call.end(Answer(error=error))
            raise

    def arguments(self, call: Call, write: Callable[[Body], object]) -> tuple[Any, ...]:
        """What the user's code is given. This also sets its context, such as the attempt."""
        if call.set_context is not None:
            call.set_context()
        submission = call.submission
        if submission is None:
            return (call.argument,)
        attempt = Attempt(
            submission.key,
            call.deadline,
            lambda text: write(submission.mark(text)),
            lambda: call.cancelled,
            write,
        )
        ATTEMPTS.set((*ATTEMPTS.get(), attempt))
        return call.argument, attempt

    def write_unsynced(self, body: Body) -> None:
        self.store.write(body, False)

    def _enter(self, call: Call, finish: Callable[[Awaitable[Any]], Any]) -> None:
        arguments = self.arguments(call, self.write_unsynced)
        if not call.enter():
            return
        try:
            value = call.function(*arguments)
            while type(value) not in _PLAIN and (inspect.isawaitable(value) or is_future(value)):
                value = finish(value) if inspect.isawaitable(value) else value.result()
            answer = Answer(finished(call, value))
        except BaseException as error:
            answer = Answer(error=error)
        call.end(answer)


def runs_inline(call: Call) -> bool:
    """Whether the call runs on the caller's thread.

    A coroutine never does: it is tied to no thread, and needs a loop that the caller's thread may
    be unable to run.
    """
    return call.inline and not inspect.iscoroutinefunction(call.function)


def finished(call: Call, value: Any) -> Any:
    """`value` as a call's result. Raises `InDoubt` if it shows unfinished or failed work."""
    items = value.values() if isinstance(value, dict) else value
    for item in items if isinstance(value, list | tuple | dict) else [value]:
        if type(item) in _PLAIN:
            continue
        if inspect.isawaitable(item) or is_future(item):
            raise InDoubt(f"returned an unfinished {type(item).__name__}")
        if call.submission is not None and (code := reported_failure(item)):
            raise InDoubt(code)
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Outcome):
        if value.state is State.CONFIRMED:
            return value.result
        raise InDoubt(f"returned an outcome that is {value.state}")
    lazy = isinstance(value, _LAZY) or type(value).__module__ == "itertools"
    if lazy and call.submission is None:
        return list(value)
    if lazy or inspect.isasyncgen(value):
        raise InDoubt(f"returned an unfinished {type(value).__name__}")
    return value


def is_future(value: object) -> "TypeGuard[Future[Any]]":
    from concurrent.futures import Future

    return isinstance(value, Future)


def run_in_new_loop(awaitable: Awaitable[T]) -> T:
    import asyncio

    async def wait() -> T:
        return await awaitable

    return asyncio.run(wait())
