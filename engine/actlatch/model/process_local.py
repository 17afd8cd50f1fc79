"""Locks, queues and whatever else belongs to the threads of one process."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


def current_owner() -> object:
    """Changes with a fork or a monkey-patch, after which older locks and sockets are unusable."""
    return os.getpid(), threading.Lock


class ProcessLocal(Generic[T]):
    """A value that `make` builds on first use, and again after a fork or a monkey-patch.

    A forked child has its parent's locks and none of its threads. Once gevent has made threads
    into greenlets, waiting on an older lock or queue stops them all. So `make` must look up
    `threading.Lock` and the like when it is called, not when it is imported.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[object, T] = {}

    def get(self) -> T:
        owner = current_owner()
        try:
            return self._made[owner]
        except KeyError:
            pass
        # Of several threads that come here at once, all get the same value.
        value = self._made.setdefault(owner, self._make())
        for earlier in self._made.copy().keys() - {owner}:
            self._made.pop(earlier, None)
        return value
