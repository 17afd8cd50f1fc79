"""Packages from npm, installed once into the user's cache folder."""

import fcntl
import hashlib
import os
import subprocess
from pathlib import Path


def installed(npm, *packages):
    """The `node_modules` folder that has `packages`. Give each its exact version."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "actlatch-tests")
    folder = cache / f"npm-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            quiet = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run([npm, "install", "--prefix", folder, *quiet, *packages], check=True)
            (folder / "ready").touch()
    return folder / "node_modules"
