"""`actlatch serve` as a process of its own."""

import json
import signal
from contextlib import contextmanager
from types import SimpleNamespace

from support import eventually
from support.cli import start


@contextmanager
def serve_process(folder, *arguments, port=0, env=None):
    """Gives its `url`, `link` and `process`, and `printed()` for all of its output so far."""
    out, err = folder / "serve.out", folder / "serve.err"
    with out.open("w") as stdout, err.open("w") as stderr:
        words = ("serve", "--json", "--port", port, *arguments)
        process = start(folder, *words, env=env, stdout=stdout, stderr=stderr)
    with process:
        try:
            eventually(lambda: "\n" in out.read_text() or process.poll() is not None, 120)
            assert process.poll() is None, err.read_text()
            first = json.loads(out.read_text().splitlines()[0])
            yield SimpleNamespace(
                **first, process=process, printed=lambda: out.read_text() + err.read_text()
            )
            process.send_signal(signal.SIGTERM)
            assert process.wait(120) == 0, err.read_text()
        finally:
            process.kill()
