"""Running the real `actlatch` command, as a subprocess or in this process."""

import contextlib
import io
import json
import os
import subprocess
import sys
from typing import NamedTuple
from unittest import mock

from actlatch.cli import main

COMMAND = (sys.executable, "-m", "actlatch")
# A test that wants colour asks for it, so the suite also holds where colour is forced.
_COLOUR = ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        """Standard output as JSON Lines."""
        return [json.loads(line) for line in self.out.splitlines()]


def _environment(env):
    return {name: value for name, value in os.environ.items() if name not in _COLOUR} | (env or {})


def start(folder, *arguments, env=None, **popen):
    """Start the command in `folder`. Use it in a `with` block, or pass it to `finish`."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        cwd=folder,
        env=_environment(env),
        encoding="utf-8",
        **pipes | popen,
    )


def finish(process, timeout=180):
    with process:
        try:
            out, err = process.communicate(timeout=timeout)
        finally:
            process.kill()
    return Result(process.returncode, out or "", err or "")


def spawn(folder, *arguments, env=None, **popen):
    """Run the command to its end as a subprocess."""
    return finish(start(folder, *arguments, env=env, **popen))


def invoke(folder, *arguments, env=None, encoding="utf-8"):
    """Run the command in this process, which is much quicker. Not for use from two threads."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2))
    with (
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, _environment(env), clear=True),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        code = main([*map(str, arguments)])
    return Result(code, *(stream.buffer.getvalue().decode(encoding) for stream in (out, err)))


def write_policy(folder, url, *, mode="live", timeout="30s", keys="", options=""):
    """A policy whose operation `notify` posts to `url`/TARGET, for targets that start with t."""
    (folder / "actlatch.toml").write_text(
        f'mode = "{mode}"\n[operations.notify]\nadapter = "http"\ntargets = ["t*"]\n'
        f'timeout = "{timeout}"\n{keys}\n'
        f'[operations.notify.options]\nurl = "{url}/{{target}}"\n{options}\n'
    )


def write_rows(folder, count, text="hello"):
    """rows.csv, in which row n has the id rn and the target tn."""
    rows = (f"r{n},notify,t{n},{text}\n" for n in range(count))
    (folder / "rows.csv").write_text("id,operation,target,text\n" + "".join(rows))
