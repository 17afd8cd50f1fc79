"""Running a program so that it outlasts neither its deadline nor this process.

A watcher leads a new process group, and the program joins that group, so there is no moment at
which it runs unwatched. The watcher reads a pipe that only this process can write to. However
this process ends, the pipe closes, and the watcher kills the group.
"""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, NamedTuple, cast

from actlatch.model.errors import InDoubt, NoBytesLeft

MAX_OUTPUT_BYTES = 512 * 1024

_PIECE_BYTES = 64 * 1024
_LONGEST_MARGIN_S = 0.1
_EXIT_POLL_S = 0.02

# The traps let it survive a script's `kill 0`. It is told the program's id, since some programs,
# such as `timeout`, move to a group of their own. No text of a request or a policy reaches it.
_WATCHER = """
trap '' HUP INT QUIT TERM PIPE USR1 USR2 TSTP TTIN TTOU
echo
read program && { read _; kill -s KILL -- "-$program"; }
kill -s KILL 0
"""

# A fork that kept these open would hide this process's death, or the end of a program's input.
_WRITE_ENDS: set[IO[bytes]] = set()


def _close_write_ends() -> None:
    while _WRITE_ENDS:
        _WRITE_ENDS.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_write_ends)


class Exit(NamedTuple):
    """`code` is negative for a signal. `output` is None if it passed the limit."""

    code: int
    output: bytes | None


def run(
    argv: list[str],
    env: Mapping[str, str],
    folder: Path,
    stdin: bytes,
    seconds: float,
    is_cancelled: Callable[[], bool],
) -> Exit:
    """Raises `NoBytesLeft` if the program never ran, and `InDoubt` if the deadline ended it."""
    # A little early, so that the program is gone by the time that the caller is back.
    deadline = time.monotonic() + seconds - min(_LONGEST_MARGIN_S, seconds / 5)
    if os.name != "posix":
        raise NoBytesLeft("needs_posix")
    # The system would then discard the exit code, and `subprocess` would report 0.
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        raise NoBytesLeft("sigchld_ignored")
    with ExitStack() as stack:
        watcher = _start(stack, "watcher", ["/bin/sh", "-c", _WATCHER], {}, Path("/"), 0)
        lifeline, ready = _pipes(watcher)
        if not ready.read(1):
            raise NoBytesLeft("watcher_failed")
        if time.monotonic() >= deadline:
            raise NoBytesLeft("start_timeout")
        if is_cancelled():
            raise NoBytesLeft("cancelled")
        program = _start(stack, "program", argv, env, folder, watcher.pid)
        ended = None
        try:
            lifeline.write(b"%d\n" % program.pid)
            output = _exchange(program, stdin, deadline)
            ended = Exit(program.wait(max(0, deadline - time.monotonic())), output)
            if ended.code == 0:
                _discard_the_rest(_pipes(program)[1])
            return ended
        except (TimeoutError, subprocess.TimeoutExpired):
            raise InDoubt("killed_at_deadline", timed_out=True) from None
        finally:
            # What a successful program left in the background may be the delivery itself.
            if ended is None or ended.code != 0:
                for group in (watcher.pid, program.pid):
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(group, signal.SIGKILL)


def _start(
    stack: ExitStack, role: str, argv: list[str], env: Mapping[str, str], folder: Path, group: int
) -> "subprocess.Popen[bytes]":
    try:
        process = subprocess.Popen(
            argv,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=env,
            process_group=group,
        )
    except FileNotFoundError:
        raise NoBytesLeft(f"{role}_not_found") from None
    except PermissionError:
        raise NoBytesLeft(f"{role}_not_executable") from None
    except (OSError, ValueError):
        raise NoBytesLeft(f"{role}_not_started") from None
    _WRITE_ENDS.add(_pipes(process)[0])
    stack.callback(_end, process)
    return process


def _end(process: "subprocess.Popen[bytes]") -> None:
    with process, suppress(PermissionError):
        _WRITE_ENDS.discard(_pipes(process)[0])
        # Do this before the watcher's pipe closes, which would tell it to kill the group.
        process.kill()


def _pipes(process: "subprocess.Popen[bytes]") -> tuple[IO[bytes], IO[bytes]]:
    return cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)


def _exchange(program: "subprocess.Popen[bytes]", data: bytes, deadline: float) -> bytes | None:
    """Feed the program and read it until it exits. A child may hold its output for longer."""
    stdin, stdout = _pipes(program)
    os.set_blocking(stdin.fileno(), False)
    os.set_blocking(stdout.fileno(), False)
    unsent, output = memoryview(data), bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(stdin, selectors.EVENT_WRITE)
        selector.register(stdout, selectors.EVENT_READ)
        # Input is never cut short, since a child that still reads it would act on a part.
        while unsent or (selector.get_map() and program.poll() is None):
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            for key, _events in selector.select(min(left, _EXIT_POLL_S)):
                if key.fileobj is stdout:
                    if not (piece := stdout.read(_PIECE_BYTES)):
                        selector.unregister(stdout)
                    elif len(output) <= MAX_OUTPUT_BYTES:
                        output += piece
                    continue
                try:
                    unsent = unsent[stdin.write(unsent[:_PIECE_BYTES]) or 0 :]
                except BrokenPipeError:
                    unsent = unsent[:0]
                if not unsent:
                    selector.unregister(stdin)
                    stdin.close()
    while len(output) <= MAX_OUTPUT_BYTES and (piece := stdout.read(_PIECE_BYTES)):
        output += piece
    return bytes(output) if len(output) <= MAX_OUTPUT_BYTES else None


def _discard_the_rest(stdout: IO[bytes]) -> None:
    """Give a child that still holds the pipe a reader that outlives this process.

    Without one, the child's next line of output would kill it by SIGPIPE, with its work undone.
    """
    if stdout.read(1) == b"":
        return
    os.set_blocking(stdout.fileno(), True)
    with suppress(OSError):
        subprocess.run(
            ["/bin/sh", "-c", "exec 3<&0; command -p cat <&3 &"],
            stdin=stdout,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            process_group=0,
            check=False,
        )
