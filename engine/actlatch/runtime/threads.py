"""An engine's background threads. They are daemons, so a hung call cannot keep a process alive."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")
Job = Callable[[], object]

_IDLE_S = 5.0
_TICK_S = 0.1


class Threads:
    """Runs each job at once, on an idle thread or a new one, so no job waits behind a hung one.

    A job is queued only against a ticket from `_idle`, so some thread is free for it. They share
    the queue, since one that is awake gets through many short jobs before another has woken.
    """

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._idle: list[None] = []
        self._alarms: dict[object, tuple[float, Job]] = {}
        self._watcher: threading.Thread | None = None

    def _survive_fork(self) -> None:
        """A child has its parent's lists, and none of the threads."""
        if self._pid != os.getpid():
            self._reset()

    def start(self, job: Job) -> None:
        self._survive_fork()
        try:
            self._idle.pop()
        except IndexError:
            threading.Thread(target=self._work, name="actlatch", daemon=True).start()
        self._jobs.put(job)

    def set_alarm(self, name: object, at: float, job: Job) -> None:
        """Start `job` a little after the monotonic time `at`, unless `clear_alarm` comes first."""
        self._survive_fork()
        with self._lock:
            self._alarms[name] = (at, job)
            if self._watcher is None or not self._watcher.is_alive():
                self._watcher = threading.Thread(target=self._watch, name="actlatch", daemon=True)
                self._watcher.start()

    def clear_alarm(self, name: object) -> None:
        self._alarms.pop(name, None)

    def close(self) -> None:
        """End the idle threads. A busy one ends by itself."""
        self._survive_fork()
        try:
            while True:
                self._idle.pop()
                self._jobs.put(None)
        except IndexError:
            return

    def _work(self) -> None:
        while job := self._next_job():
            job()
            del job
            self._idle.append(None)

    def _next_job(self) -> Job | None:
        while True:
            with suppress(Empty):
                return self._jobs.get(timeout=_IDLE_S)
            # Without a ticket to take back, a job is on the way.
            with suppress(IndexError):
                self._idle.pop()
                return None

    def _watch(self) -> None:
        while True:
            time.sleep(_TICK_S)
            with self._lock:
                alarms = self._alarms.copy()
                if not alarms:
                    self._watcher = None
                    return
            for name, (at, job) in alarms.items():
                if at <= time.monotonic() and self._alarms.pop(name, None) is not None:
                    self.start(job)


class Lane(Generic[T]):
    """Hands items to `handle` on a background thread, in order, with all that have piled up."""

    def __init__(self, threads: Threads, handle: Callable[[list[T]], None]) -> None:
        self._threads = threads
        self._handle = handle
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._waiting: list[T] = []
        self._busy = False

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, item: T) -> None:
        if self._pid != os.getpid():
            self._reset()
        with self._lock:
            if not self._busy:
                self._threads.start(self._drain)
                self._busy = True
            self._waiting.append(item)

    def _drain(self) -> None:
        while True:
            with self._lock:
                items, self._waiting = self._waiting, []
                self._busy = bool(items)
            if not items:
                return
            self._handle(items)
