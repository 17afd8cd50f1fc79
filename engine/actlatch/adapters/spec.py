"""What the rest of actlatch asks about an adapter. Each adapter's folder answers in `spec.py`.

Reading a policy imports those files, and the hook does that for every tool call. So they import
the adapter itself, and any library that it needs, only inside `make`.
"""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from actlatch.model.payload import strings
from actlatch.model.request import Request
from actlatch.model.states import Mode
from actlatch.model.text import duration
from actlatch.policy.adapter_rules import AdapterRules
from actlatch.policy.operation import Operation
from actlatch.policy.variables import VARIABLE

Changes = Iterator[tuple[Literal["wider", "narrower", "neutral"], str]]
# Fills the variables of a text in, or leaves them as they are.
Fill = Callable[[str], str]

# In lower case only as a whole word, and not as a query's key such as ?$filter=.
_BARE_VARIABLE = re.compile(r"\$[A-Z_][A-Z0-9_]+\b|(?<![\w$?&])\$[A-Za-z_]")


class Preview(NamedTuple):
    """What a request would send, as the suffix and the content of a file."""

    suffix: str
    content: bytes


class Composed(NamedTuple):
    """From a bundled adapter's `_actlatch_compose(request)`, if what it sends depends on files.

    `contents` identifies what was read, and `submit` sends just that, without reading again.
    """

    contents: bytes
    submit: Callable[..., Any]


class AdapterSpec(AdapterRules):
    """Options hold URLs and credentials, so no text that a method gives may quote them."""

    # Whether it reaches nothing real, in any mode.
    is_mock = False
    # Whether its operations are the tools that `actlatch mcp` serves.
    is_tool = False
    # Whether `make` fills the variables in, so that the adapter never sees a later value.
    reads_variables_once = False

    def make(self, operation: Operation) -> object | None:
        """The adapter, or None if a program must supply it. This contacts nothing."""
        return None

    def destination(self, operation: Operation, fill: Fill) -> object:
        """Where requests go, as JSON data without credentials. An approval is tied to it."""
        return None

    def login_files(self, operation: Operation, fill: Fill) -> list[Path]:
        """The files that say whose account a request uses. Their content is a part of the route."""
        return []

    def source(self, operation: Operation, fill: Fill) -> object:
        """Whose events `poll` lists, in the form of `destination`. A cursor is tied to it."""
        return self.destination(operation, fill)

    def approval_covers(self, operation: Operation, request: Request) -> str:
        """For an approver: what would be sent that the payload does not show. It reads no file."""
        return ""

    def check_row(self, operation: Operation, request: Request) -> None:
        """Raise `RequestError` for a fault that should stop a whole file before its first send."""

    def preview(self, operation: Operation, request: Request, key: str) -> Preview | None:
        """For `run --preview`. It holds no credential, and needs no variable to be set."""
        return None

    def changes(self, old: Operation, new: Operation, names: list[str]) -> Changes:
        """For `check --against`: what it means that the options in `names` differ."""
        yield "wider", f"The destination may be another, since options changed: {', '.join(names)}."

    def summary(self, operation: Operation) -> dict[str, object]:
        """More rows for the summary that `check` prints."""
        return {}

    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        """For `check`: the rest of a sentence that starts with the operation's name."""
        names = (name for text in strings(operation.options) for name in VARIABLE.findall(text))
        for name in dict.fromkeys(names):
            if not os.environ.get(name):
                yield f"needs the environment variable {name} for a real call, and it is not set"
        for key, value in operation.options.items():
            # The key alone is named, since what follows a $ may be part of a password.
            if any(map(_BARE_VARIABLE.search, self.literal_texts(key, value))):
                yield f"has a $NAME in options.{key}, which is used as it stands. Write ${{NAME}}"
        yield from window_warnings(operation)

    def literal_texts(self, key: str, value: Any) -> list[str]:
        """The texts of one option in which nothing will fill a `$NAME` in."""
        return list(strings(value))

    def labels(self, operation: Operation, key: str) -> list[str]:
        """What a diagram says of the option `key`."""
        return []


def window_warnings(operation: Operation) -> Iterator[str]:
    """The first call and the next must both fit into `idempotent_for`, with the wait between."""
    needed_s = 2 * operation.timeout + operation.backoff
    if operation.idempotent_for is not None and operation.idempotent_for <= needed_s:
        yield (
            "has too short an idempotent_for to send again after a timeout. That takes more than "
            f"{duration(needed_s)}: twice the timeout, and the backoff"
        )
