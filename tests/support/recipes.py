"""Running the manual's recipes as programs of their own, which reach only loopback."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

# The suite's block on sockets does not reach a child. This exits, since a tracer would swallow an
# exception.
ON_LOOPBACK = """
import os, runpy, sys

def stay_on_loopback(event, args):
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        print("Not on loopback:", host, file=sys.stderr, flush=True)
        os._exit(70)

sys.addaudithook(stay_on_loopback)
"""
RUN = "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


def require(*modules):
    if not all(map(find_spec, modules)):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs the `recipes` extra")


def block(page, language):
    """The first block of code in a how-to guide."""
    text = (Path(__file__).parents[2] / "docs/how-to" / page).read_text(encoding="utf-8")
    return re.search(f"(?s)```{language}\n(.*?)```", text)[1]


@contextmanager
def started(recipe, *arguments, fault=""):
    command = [sys.executable, "-c", ON_LOOPBACK + fault + RUN, recipe, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def run(recipe, *arguments, fault="", status=0):
    with started(recipe, *arguments, fault=fault) as process:
        printed, _ = process.communicate(timeout=120)
    assert process.returncode == status
    return printed
