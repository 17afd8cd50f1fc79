"""The net under the hook. A host runs the tool after any exit but 2, and after its own timeout.

So every fault has to become exit 2, in time. This file imports only what Python itself brings.
"""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

PASS, REFUSE = 0, 2
DEADLINE_S = 5.0


def pass_or_refuse(run: Callable[[], int]) -> int:
    """`PASS` if `run` returns it in time, and `REFUSE` whatever else happens."""
    codes: list[int] = []

    def work() -> None:
        try:
            codes.append(run())
        except BaseException as error:
            codes.append(_failed(error))

    try:
        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        worker.join(DEADLINE_S)
    except BaseException as error:
        return _failed(error)
    if not codes:
        return _refuse(
            f"reached no decision in {DEADLINE_S:g}s: the store is locked, or the input did not end"
        )
    return PASS if codes[0] == PASS else REFUSE


def end_process(run: Callable[[], int]) -> NoReturn:
    """Exit at once. Python's own shutdown may wait for the worker, or change the exit code."""
    code = REFUSE
    try:
        # The process is mostly imports, among which there is no garbage to find.
        gc.disable()
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda *_: os._exit(_refuse("was stopped")))
        code = pass_or_refuse(run)
    finally:
        os._exit(code)


def _failed(error: BaseException) -> int:
    # The text of an exception may quote the call.
    what = type(error).__name__
    if isinstance(error, ImportError) and error.name:
        what += f" for {error.name}"
    return _refuse(f"failed with {what}")


def _refuse(what: str) -> int:
    with suppress(Exception):
        sys.stderr.write(f"actlatch hook {what}. The call is refused. Tell the user.\n")
        sys.stderr.flush()
    return REFUSE
