"""Finding the engines that a test uses, wherever its code makes them.

Nothing here changes an engine. The clock and coverage each attach to the ones that are found.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from actlatch.admin.admin import Admin
from actlatch.drivers.runner import Runner


def runners() -> list[Runner]:
    """The runner of each engine that exists now. The product keeps no list of them."""
    found = (each for each in gc.get_referrers(Runner) if type(each) is Runner)
    # An engine whose arguments were refused leaves half a runner behind.
    return [runner for runner in found if hasattr(runner, "bindings")]


@contextmanager
def each_engine(
    on_runner: Callable[[Runner], None], on_admin: Callable[[Admin], None]
) -> Iterator[None]:
    """Hand over each open engine's runner, and each one that is made inside the block.

    An `Admin` has no runner. It is what an operator's command opens, or the console.
    """
    init, open_admin = Runner.__init__, Admin.open

    def made(runner: Runner, *args: Any, **options: Any) -> None:
        init(runner, *args, **options)
        on_runner(runner)

    def opened(*args: Any, **options: Any) -> Admin:
        admin = open_admin(*args, **options)
        on_admin(admin)
        return admin

    with patch.object(Runner, "__init__", made), patch.object(Admin, "open", opened):
        for runner in runners():
            if not runner.is_closed:
                on_runner(runner)
        yield
