"""An engine's background threads. They are daemons, so a hung call cannot keep a process alive."""

import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

from actlatch.model.log import LOG
from actlatch.model.process_local import ProcessLocal
from actlatch.model.text import describe_error

T = TypeVar("T")
Job = Callable[[], object]

_IDLE_S = 5.0


def run_logged(job: Job) -> None:
    """Run a background job and log any error, which has no caller and must not stop the next."""
    try:
        job()
    except BaseException as error:
        LOG.error("Background work raised %s.", describe_error(error))


def next_within(items: "queue.SimpleQueue[T]", seconds: float) -> T:
    """`items.get(timeout=seconds)`, for a queue that one thread reads. Raises `queue.Empty`.

    In Python 3.11, a `get` that follows a successful one waits for ever if its time runs out at
    once. A `get` that finds nothing ends that state.
    """
    with suppress(queue.Empty):
        return items.get_nowait()
    return items.get(timeout=seconds)


class Threads:
    """Runs each job at once, on an idle thread or a new one, so no job waits behind a hung one."""

    def __init__(self) -> None:
        self._pool = ProcessLocal(_Pool)

    def start(self, job: Job) -> None:
        """Raises `RuntimeError` if no thread can start. The job then never runs."""
        self._pool.get().start(job)

    @staticmethod
    def new_queue() -> "queue.SimpleQueue[Any]":
        """A queue whose class is looked up now, since gevent may have patched it after import.

        A signal handler may call its `put`.
        """
        return queue.SimpleQueue()

    def close(self) -> None:
        """End the idle threads. A busy one ends by itself."""
        self._pool.get().close()


class _Pool:
    """The threads of one process.

    `_idle` has one ticket for each idle thread. `start` takes a ticket or starts a thread, so every
    job has a thread free for it. The threads share one queue, since a thread that is awake gets
    through many short jobs before another has woken.
    """

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._jobs: queue.SimpleQueue[Job | None] = Threads.new_queue()
        self._idle: list[None] = []

    def start(self, job: Job) -> None:
        try:
            self._idle.pop()
        except IndexError:
            threading.Thread(target=self._work, name="actlatch", daemon=True).start()
        self._jobs.put(job)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop()
                self._jobs.put(None)

    def _work(self) -> None:
        # A greenlet lives on in a forked child, where it must not do its parent's job again.
        while (job := self._next_job()) and self._pid == os.getpid():
            run_logged(job)
            del job
            self._idle.append(None)

    def _next_job(self) -> Job | None:
        while True:
            with suppress(queue.Empty):
                return self._jobs.get(timeout=_IDLE_S)
            # Take this thread's ticket back and end. If none is left, a job is on its way.
            with suppress(IndexError):
                self._idle.pop()
                return None


class _Backlog(Generic[T]):
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.items: list[T] = []
        self.busy = False


class Lane(Generic[T]):
    """Passes items to `handle` on a background thread, in order, batching those that wait."""

    def __init__(self, threads: Threads, handle: Callable[[list[T]], None]) -> None:
        self._threads = threads
        self._handle = handle
        self._backlog: ProcessLocal[_Backlog[T]] = ProcessLocal(_Backlog)

    def __len__(self) -> int:
        return len(self._backlog.get().items)

    def put(self, item: T) -> None:
        """Raises `RuntimeError` if no thread can start. The item is then never handled."""
        backlog = self._backlog.get()
        with backlog.lock:
            if not backlog.busy:
                self._threads.start(partial(self._drain, backlog))
                backlog.busy = True
            backlog.items.append(item)

    def _drain(self, backlog: _Backlog[T]) -> None:
        while True:
            with backlog.lock:
                items, backlog.items = backlog.items, []
                backlog.busy = bool(items)
            if not items:
                return
            run_logged(partial(self._handle, items))
