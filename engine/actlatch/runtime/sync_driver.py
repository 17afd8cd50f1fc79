"""Driving steps on the caller's thread, and entering the user's code on its behalf."""

import contextvars
import inspect
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from actlatch.model.adapter import ATTEMPTS, Attempt
from actlatch.model.errors import InDoubt
from actlatch.runtime.needs import Answer, Await, Body, Call, Need, Read, Sleep, Steps, Write
from actlatch.runtime.threads import Threads
from actlatch.store.base import Store

T = TypeVar("T")

_PLAIN = frozenset({dict, list, str, int, bool, type(None)})


class Driver:
    """What the drivers of one engine share, and the simplest of them."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.threads = Threads()

    def drive(self, steps: Steps[T], error: BaseException | None = None) -> T:
        """Run `steps` to their end. If they are under way, `error` is thrown in first."""
        value = None
        while True:
            try:
                # The loop is inside the `try`, since Ctrl-C can land between any two lines.
                need = steps.send(None) if error is None else steps.throw(error)
                while True:
                    value = self.meet(need)
                    need = steps.send(value)
            except StopIteration as stop:
                result: T = stop.value
                return result
            except BaseException as raised:
                if inspect.getgeneratorstate(steps) == inspect.GEN_CLOSED:
                    raise
                error = raised

    def meet(self, need: Need) -> Any:
        if isinstance(need, Write):
            return self.store.write(need.body, need.sync)
        if isinstance(need, Read):
            return self.store.read(need.body)
        if isinstance(need, Call):
            if runs_inline(need):
                self.enter_inline(need)
            else:
                self.enter_on_thread(need)
                need.wait(need.timeout_s)
        elif isinstance(need, Sleep):
            time.sleep(need.seconds)
        elif isinstance(need, Await):
            need.call.wait(need.seconds)
        else:
            self.threads.start(partial(self.drive, need.steps))
        return None

    def enter_on_thread(
        self, call: Call, finish: Callable[[Awaitable[Any]], Any] | None = None
    ) -> None:
        """Start the call and come back. `finish` gets the value of an awaitable that it returns."""
        call.deadline = time.monotonic() + call.timeout_s
        context = contextvars.copy_context()
        self.threads.start(partial(context.run, self._enter, call, finish or _run_in_new_loop))

    def enter_inline(self, call: Call) -> None:
        call.deadline = time.monotonic() + call.timeout_s
        self.watch(call)
        try:
            contextvars.copy_context().run(self._enter, call, _run_in_new_loop)
        except BaseException as error:
            # Ctrl-C just outside the user's code. The call must not look as if it still ran.
            if call.entered and call.answer is None:
                call.end(Answer(error=error))
            raise
        finally:
            self.threads.clear_alarm(call)

    def watch(self, call: Call) -> None:
        """Keep the store truthful past the deadline of a call that may block its own driver."""
        if submission := call.submission:
            self.threads.set_alarm(call, call.deadline, lambda: self.drive(submission.overdue()))

    def arguments(self, call: Call, write: Callable[[Body], object]) -> tuple[Any, ...]:
        """What the user's code is given. For `submit`, this also sets the current attempt."""
        submission = call.submission
        if submission is None:
            return (call.argument,)
        attempt = Attempt(submission.key, call.deadline, lambda text: write(submission.mark(text)))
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
            while type(value) not in _PLAIN and inspect.isawaitable(value):
                value = finish(value)
            answer = Answer(finished(call, value))
        except BaseException as error:
            answer = Answer(error=error)
        call.end(answer)


def runs_inline(call: Call) -> bool:
    """A coroutine is bound to no thread, and needs a loop that the caller's thread may not have."""
    return call.inline and not inspect.iscoroutinefunction(call.function)


def finished(call: Call, value: Any) -> Any:
    """`value` as a call's result. Work that is still to be done is never one."""
    if type(value) in _PLAIN:
        return value
    from concurrent.futures import Future

    if inspect.isgenerator(value) and call.submission is None:
        return list(value)
    if inspect.isgenerator(value) or inspect.isasyncgen(value) or isinstance(value, Future):
        raise InDoubt(f"returned an unfinished {type(value).__name__}")
    return value


def _run_in_new_loop(awaitable: Awaitable[T]) -> T:
    import asyncio

    async def wait() -> T:
        return await awaitable

    return asyncio.run(wait())
