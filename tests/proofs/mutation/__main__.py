"""Try each mutant. Exit status 1 means that the survivors are not exactly those listed."""

import argparse
import importlib
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

ROOT = Path(__file__).resolve().parents[3]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.proofs.mutation", description=__doc__)
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="only mutants with it in the name")
    parser.add_argument("--hasty", action="store_true", help="try only the likeliest tests")
    parser.add_argument("--verbose", action="store_true", help="print the fate of each mutant")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        # A copy, so that the tree can be edited meanwhile.
        for name in ("engine", "tests"):
            shutil.copytree(ROOT / name, Path(folder, name))
        shutil.copy(ROOT / "pyproject.toml", folder)
        os.chdir(folder)
        sys.path.insert(0, str(Path("engine").resolve()))
        from .loading import MODULES
        from .trial import FILES, Trial

        for name in MODULES:
            importlib.import_module(name)
        trial = Trial(options.texts, options.hasty, options.verbose)
        quiet = ["-qq", "-s", "--tb=no", "--assert=plain", "--disable-warnings"]
        pytest.main([*quiet, "--basetemp=scratch", *FILES], [trial])
    return 0 if trial.succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
