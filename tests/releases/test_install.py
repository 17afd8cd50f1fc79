"""Each way to install gives a command that works with no checkout and no development extras."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from actlatch.testing.receiver import Receiver

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]

POLICY = """\
mode = "live"

[operations.notify]
adapter = "http"
targets = ["team-*"]
options = { url = "${CHAT_URL}/rooms/{target}" }
"""


def run(*command, cwd, **variables):
    # PYTHONPATH could lead back to the checkout, and a hook's GIT_DIR to its repository.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    }
    done = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(git, source):
    """Built from the source archive, so that a file missing from either one shows."""
    run(sys.executable, "-m", "build", "--outdir", source / "dist", ROOT, cwd=source)
    (built,) = source.glob("dist/*.whl")
    return built


def git_url(git, source):
    """A repository of the files as they are now, so that uncommitted work is tested too."""
    listed = run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run(git, *words, cwd=source, GIT_CONFIG_GLOBAL=os.devnull)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_install_outside_the_checkout_sends_a_file_once(package, program, tmp_path):
    source, venv, work = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    source.mkdir()
    work.mkdir()
    python, actlatch = venv / "bin/python", venv / "bin/actlatch"
    run(sys.executable, "-m", "venv", venv, cwd=work)
    run(python, "-m", "pip", "install", "--no-compile", package(program("git"), source), cwd=work)
    shutil.rmtree(source)

    home = Path(run(python, "-c", "import actlatch; print(*actlatch.__path__)", cwd=work).strip())
    assert home.resolve().is_relative_to(venv.resolve())
    assert (home / "py.typed").exists()
    assert "digraph" in run(actlatch, "diagram", "--format", "dot", cwd=work)
    run(actlatch, "init", cwd=work)
    assert "previewed" in run(actlatch, "run", "sample.csv", cwd=work)
    run(actlatch, "init", "--service", "github", "--policy", "github.toml", cwd=work)
    assert "previewed" in run(actlatch, "run", "github.csv", "--policy", "github.toml", cwd=work)

    (work / "actlatch.toml").write_text(POLICY)
    (work / "rows.csv").write_text(
        "id,operation,target,text\n1,notify,team-a,one\n2,notify,team-b,two\n"
    )
    with Receiver() as receiver:
        for replayed in (False, True):
            printed = run(actlatch, "run", "rows.csv", "--json", cwd=work, CHAT_URL=receiver.url)
            outcomes = map(json.loads, printed.splitlines())
            assert [(o["state"], o["replayed"]) for o in outcomes] == [("confirmed", replayed)] * 2
    assert [(request.path, request.json) for request in receiver.requests] == [
        ("/rooms/team-a", {"text": "one"}),
        ("/rooms/team-b", {"text": "two"}),
    ]
