"""The real server's process, and the lines that pass to and from it.

The SDK's own transport lets a server outlive a killed parent, and does not say whether it is dead.
Here it runs under the command adapter's watcher, which kills it however this process ends.
"""

import asyncio
import logging
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
from mcp import types
from mcp.shared.message import SessionMessage

from actlatch.adapters.command.process import _WATCHER
from actlatch.model.errors import ActlatchError
from actlatch.model.text import printable

_LOG = logging.getLogger("actlatch")
_LONGEST_LINE_BYTES = 256 * 1024 * 1024
_GRACE_S = 0.75


class Process:
    """`incoming` and `outgoing` are the streams that an SDK session takes."""

    def __init__(self, child: asyncio.subprocess.Process) -> None:
        if child.stdin is None or child.stdout is None:
            raise RuntimeError("The server was started without pipes.")
        self._child, self._stdin, self._stdout = child, child.stdin, child.stdout
        self._silent = False
        self._heard, self.incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        self.outgoing, self._to_say = anyio.create_memory_object_stream[SessionMessage]()

    @property
    def gone(self) -> bool:
        return self._silent or self._child.returncode is not None or self._stdin.is_closing()

    async def listen(self) -> None:
        # ValueError is a line past the limit, after which nothing can be told apart.
        with self._heard, suppress(ValueError, OSError, anyio.BrokenResourceError):
            try:
                async for line in self._stdout:
                    if line.strip() and (message := _parse(line)):
                        await self._heard.send(message)
            finally:
                self._silent = True

    async def speak(self) -> None:
        with self._to_say:
            try:
                async for said in self._to_say:
                    text = said.message.model_dump_json(by_alias=True, exclude_unset=True)
                    self._stdin.write(text.encode() + b"\n")
                    await self._stdin.drain()
            except OSError:
                # Whoever waits for an answer would otherwise wait until the timeout.
                self._heard.close()

    async def end(self, group: int) -> None:
        """Close its input, then ask it to stop. The watcher sees to the rest."""
        self._stdin.close()
        await self.wait_briefly()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGTERM)
        await self.wait_briefly()

    async def wait_briefly(self) -> None:
        with anyio.move_on_after(_GRACE_S):
            await self._child.wait()


def _parse(line: bytes) -> SessionMessage | None:
    try:
        text = line.decode(errors="replace")
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(text, by_name=False))
    except ValueError:
        _LOG.warning("The MCP server printed a line that is not protocol. It was dropped.")
        return None


@asynccontextmanager
async def started(argv: Sequence[str]) -> AsyncIterator[Process]:
    """Run the server with this process's environment, working folder and standard error."""
    if os.name != "posix":
        raise ActlatchError("The MCP gateway needs Linux, macOS or another POSIX system.")
    pipe = subprocess.PIPE
    watch = ["/bin/sh", "-c", _WATCHER]
    with subprocess.Popen(
        watch,
        bufsize=0,
        stdin=pipe,
        stdout=pipe,
        stderr=subprocess.DEVNULL,
        env={},
        process_group=0,
    ) as watcher:
        if watcher.stdin is None or watcher.stdout is None or not watcher.stdout.read(1):
            raise ActlatchError("The process that watches the MCP server did not start.")
        try:
            child = await asyncio.create_subprocess_exec(
                *argv, stdin=pipe, stdout=pipe, limit=_LONGEST_LINE_BYTES, process_group=watcher.pid
            )
        except OSError as error:
            raise ActlatchError(
                f"Cannot start the MCP server {printable(argv[0], 200)}: {error.strerror}."
            ) from None
        watcher.stdin.write(b"%d\n" % child.pid)
        process = Process(child)
        pumps = [asyncio.create_task(process.listen()), asyncio.create_task(process.speak())]
        try:
            yield process
        finally:
            with anyio.CancelScope(shield=True):
                await process.end(watcher.pid)
                watcher.stdin.close()
                await process.wait_briefly()
                for pump in pumps:
                    pump.cancel()
                await asyncio.wait(pumps)
