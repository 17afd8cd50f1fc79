"""What a type checker makes of a user's program, given only the installed wheel."""

import re
import shutil
import sys
from pathlib import Path
from subprocess import run as run_unchecked

import pytest

from releases.test_install import run, wheel

pytestmark = pytest.mark.long

PROGRAM = Path(__file__).parent / "typed/program.py"

MISTAKES = {
    'refund("a", "5")': "arg-type",
    'refund("a")': "call-arg",
    'refund("a", Decimal(5), nte="x")': "call-arg",
    'count: int = refund("a", Decimal(5))': "assignment",
    'refund_async("a")': "unused-coroutine",
    "await refund_async(1)": "arg-type",
    "Shop().refund(1)": "arg-type",
    "await Shop().refund_async()": "call-arg",
    'Engine(engine.policy, adapters={"chat": object()})': "dict-item",
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    python = folder / "venv/bin/python"
    run(python, "-m", "pip", "install", "--no-compile", wheel(None, folder), cwd=folder)
    return python


@pytest.fixture
def mypy(python, tmp_path):
    shutil.copy(PROGRAM, tmp_path)
    return [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--config-file=",
        "--python-executable",
        python,
    ]


def test_a_program_with_the_decorator_passes_strict_mypy_and_runs(python, mypy, tmp_path):
    assert run(*mypy, "program.py", cwd=tmp_path).startswith("Success")
    assert run(python, "program.py", cwd=tmp_path) == "10\n"


def test_mypy_rejects_each_wrong_call(mypy, tmp_path):
    head = [
        "from decimal import Decimal",
        "from actlatch import Engine",
        "from program import Shop, engine, refund, refund_async",
        "async def wrong() -> None:",
    ]
    (tmp_path / "wrong.py").write_text("\n    ".join(["\n".join(head), *MISTAKES]))
    done = run_unchecked([*mypy, "wrong.py"], cwd=tmp_path, capture_output=True, text=True)
    found = re.findall(r"(?m)^wrong\.py:(\d+): error: .*\[([\w-]+)\]$", done.stdout)
    expected = enumerate(MISTAKES.values(), len(head) + 1)
    assert found == [(str(line), code) for line, code in expected], done.stdout + done.stderr
