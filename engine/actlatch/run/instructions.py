"""What the steps of a run can ask a driver to do: read, write, sleep, or make a `Call`."""

from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from actlatch.run.call import Call, Lease
from actlatch.store.base import Body

T = TypeVar("T")


class Read(NamedTuple):
    """Run `body`, which changes nothing, and send back its value."""

    body: Body


class Write(NamedTuple):
    """Run `body` in a transaction, commit, and send back its value.

    `lease` is one that the commit may begin, and that the driver must keep from then on.
    """

    body: Body
    sync: bool
    lease: Lease | None = None


class Sleep(NamedTuple):
    """`lease_until` is set when the wait is for another worker."""

    seconds: float
    lease_until: float | None = None


Instruction = Read | Write | Sleep | Call
Steps = Generator[Instruction, Any, T]
