"""How long `actlatch explore` takes, as a whole command."""

import subprocess
import time

from support.cli import COMMAND
from support.policies import CHARGE, REFUND, published

TYPICAL = """
targets = ["cus_*"]
max_text = 200
approval = { field = "amount", over = 200 }
limits = [{ count = 100, per = "1h" }, { sum = "amount", max = 1000, per = "1d" }]
"""


def seconds(file):
    """An exit code other than 0 means that an allowed transition was not taken."""
    started = time.perf_counter()
    subprocess.run([*COMMAND, "explore", "--policy", file], capture_output=True, check=True)
    return time.perf_counter() - started


def slowest_published(folder):
    return max((seconds(file), name) for name, file in published(folder))


def fifty_operations(folder, every_key):
    tables = (f"[operations.refund{n}]{REFUND if every_key else TYPICAL}" for n in range(49))
    (folder / "fifty.toml").write_text(CHARGE + "".join(tables))
    return seconds(folder / "fifty.toml")
