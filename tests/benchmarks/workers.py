"""Worker processes that each keep one subject open, and run it for a set time."""

import multiprocessing
import time
from contextlib import ExitStack, suppress


class Workers:
    """`open_subject(stack, *arguments)` gives each process its subject."""

    def __init__(self, stack, count, open_subject, *arguments):
        context, self._pipes = multiprocessing.get_context("spawn"), []
        for n in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, open_subject, arguments))
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(ours.close)
            self._pipes.append(ours)
            if n == 0:
                # The first makes the tables.
                ours.recv()
        for pipe in self._pipes[1:]:
            pipe.recv()

    def rate(self, processes, seconds):
        """Actions a second, until the last process has ended the action that it had begun."""
        pipes, started = self._pipes[:processes], time.perf_counter()
        for pipe in pipes:
            pipe.send(seconds)
        return sum(pipe.recv() for pipe in pipes) / (time.perf_counter() - started)


def _serve(pipe, open_subject, arguments):
    with ExitStack() as stack, suppress(EOFError):
        subject = open_subject(stack, *arguments)
        pipe.send(None)
        while True:
            done, ends = 0, pipe.recv() + time.monotonic()
            while time.monotonic() < ends:
                subject(1)
                done += 1
            pipe.send(done)
