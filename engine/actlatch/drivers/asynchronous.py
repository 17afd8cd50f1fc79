"""Driving steps on an event loop, which the store's work never blocks.

Store work goes to a thread, but the steps stay on the loop. If the whole run were on a thread, it
could submit after its caller had cancelled.
"""

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from actlatch.drivers.sync import Driver, finished, is_future
from actlatch.run.call import Answer, Call
from actlatch.run.instructions import Instruction, Read, Steps, Write
from actlatch.store.base import Body

T = TypeVar("T")

# How long a mark may hold up the loop. If the store is slower, the mark is stored a little later.
_MARK_WAIT_S = 0.05


async def drive(driver: Driver, steps: Steps[T]) -> T:
    value: Any = None
    error: BaseException | None = None
    while True:
        try:
            instruction = steps.send(value) if error is None else steps.throw(error)
        except StopIteration as stop:
            result: T = stop.value
            return result
        try:
            value, error = await _meet(driver, instruction), None
        except BaseException as raised:
            error = raised


async def _meet(driver: Driver, instruction: Instruction) -> Any:
    if isinstance(instruction, Read | Write):
        stored = _Uncancellable()
        try:
            driver.store_lane.put((instruction, partial(wake, stored)))
        except RuntimeError:
            # No thread can start. Blocking the loop is better than storing nothing.
            return driver.meet(instruction)
        answer: Answer = await stored
        if answer.error is not None:
            raise answer.error
        return answer.value
    if isinstance(instruction, Call):
        return await _Entry(driver, instruction).wait()
    return await asyncio.sleep(instruction.seconds)


def wake(future: "asyncio.Future[Any]", value: object = None) -> None:
    """Complete `future` from any thread, unless it is already done or its loop is closed."""

    def complete() -> None:
        if not future.done():
            future.set_result(value)

    with suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(complete)


class _Uncancellable(asyncio.Future[Any]):
    """A task that awaits this gets its cancel only afterwards, when the store's step has ended."""

    def cancel(self, msg: Any = None) -> bool:
        return False


class _Entry(asyncio.Future[Any]):
    """The wait for one call. Cancelling it stops the call at once, not on the loop's next turn."""

    def __init__(self, driver: Driver, call: Call) -> None:
        super().__init__()
        self._driver, self._call = driver, call
        self._task: asyncio.Task[Any] | None = None
        self._stopped = False

    def cancel(self, msg: Any = None) -> bool:
        self._stop()
        return super().cancel(msg)

    async def wait(self) -> None:
        call, loop = self._call, self.get_loop()
        call.on_end = partial(wake, self)
        if call.answer is not None:
            return
        if call.inline or inspect.iscoroutinefunction(call.function):
            call.deadline = time.monotonic() + call.timeout_s
            self._keep(loop.create_task(self._enter()))
        else:
            self._driver.enter_on_thread(call, self._finish_on_loop)
        timer = loop.call_later(call.timeout_s, wake, self)
        try:
            await self
        finally:
            timer.cancel()
        # An overdue submission goes on, since its answer settles the doubt.
        if call.submission is None:
            self._stop()

    def _stop(self) -> None:
        self._stopped = True
        self._call.cancel()
        if self._task and self._call.answer is None:
            self._task.cancel()

    def _keep(self, task: "asyncio.Task[Any] | None") -> None:
        """Keep a reference to the task, since the loop holds its tasks only weakly."""
        self._task = task
        if task is not None:
            self._driver.tasks.add(task)
            task.add_done_callback(self._driver.tasks.discard)

    async def _enter(self) -> None:
        call, driver = self._call, self._driver
        arguments = driver.arguments(call, self._store_mark)
        if not call.enter():
            return
        try:
            answer = Answer(finished(call, await _awaited(call.function(*arguments))))
        except BaseException as error:
            answer = Answer(error=error)
        call.end(answer)

    def _finish_on_loop(self, awaitable: Awaitable[Any]) -> Any:
        """Await what a plain function returned. It must run on the caller's loop."""

        async def adopt() -> Any:
            self._keep(asyncio.current_task())
            if self._stopped:
                asyncio.ensure_future(awaitable).cancel()
                raise asyncio.CancelledError
            return await awaitable

        return asyncio.run_coroutine_threadsafe(adopt(), self.get_loop()).result()

    def _store_mark(self, body: Body) -> None:
        answers: list[Answer] = []
        stored = threading.Event()

        def note(answer: Answer) -> None:
            answers.append(answer)
            stored.set()

        self._driver.store_lane.put((Write(body, False), note))
        if stored.wait(_MARK_WAIT_S) and answers[0].error is not None:
            raise answers[0].error


async def _awaited(value: Any) -> Any:
    while inspect.isawaitable(value) or is_future(value):
        value = await (value if inspect.isawaitable(value) else asyncio.wrap_future(value))
    return value


async def wait_briefly(start: Callable[[Callable[[], None]], bool], seconds: float) -> bool:
    """Call `start` with a callback, and if it returns True, wait for the callback.

    Returns False only if that wait timed out.
    """
    called = asyncio.get_running_loop().create_future()
    if not start(partial(wake, called)):
        return True
    done, _ = await asyncio.wait([called], timeout=seconds)
    return bool(done)
