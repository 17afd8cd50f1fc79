"""Results that say that the call did not succeed, though nothing was raised."""

import sys
from contextlib import suppress

# Partly done, or sent elsewhere and not followed there.
_NOT_DONE = (207, 301, 307, 308)


def reported_failure(result: object) -> str | None:
    """A code, if `result` is an HTTP client's response or a finished process that shows a failure.

    Responses are known by their shape, so that no client is imported.
    """
    subprocess = sys.modules.get("subprocess")
    if subprocess and isinstance(result, subprocess.CompletedProcess):
        return f"exit_{result.returncode}" if result.returncode else None
    for name in ("status_code", "status"):
        # A missing attribute does not raise AttributeError in every SDK.
        with suppress(Exception):
            status = getattr(result, name)
            if isinstance(status, int) and hasattr(result, "headers"):
                return f"http_{status:d}" if status >= 400 or status in _NOT_DONE else None
    return None
