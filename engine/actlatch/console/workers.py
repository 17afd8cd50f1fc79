"""Threads for the work that blocks. They are the console's own, so it never uses up its host's."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Workers:
    """At most `count` calls run at once, and the rest wait their turn."""

    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, thread_name_prefix="actlatch-console")

    async def call(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """A call that has begun goes on to its end, even if its request is cancelled."""
        context = contextvars.copy_context()
        future = self._pool.submit(lambda: context.run(function, *arguments))
        return await asyncio.wrap_future(future)
