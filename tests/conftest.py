import os
import shutil

import pytest


@pytest.fixture(scope="session")
def program():
    """Find a system program. Without it a test skips, except in CI, where it fails."""

    def find(name):
        path = shutil.which(name)
        if path is None:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"needs the program `{name}`")
        return path

    return find
