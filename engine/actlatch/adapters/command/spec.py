"""The command adapter, as the registry knows it."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from actlatch.adapters.command.options import CommandOptions
from actlatch.adapters.credentials import fill_except_credentials
from actlatch.adapters.spec import AdapterSpec, Changes, Fill
from actlatch.adapters.verify_spec import verify_changes, verify_warnings
from actlatch.model.states import Mode
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options


class CommandSpec(AdapterSpec):
    options_class = CommandOptions

    def make(self, operation: Operation) -> object:
        from actlatch.adapters.command.adapter import CommandAdapter

        return CommandAdapter(operation)

    def destination(self, operation: Operation, fill: Fill) -> object:
        """The working folder counts, since it decides which program `./pay.sh` is."""
        argv = [fill_except_credentials(word, fill) for word in read_options(operation).argv]
        return [operation.folder.absolute().as_uri(), argv]

    def changes(self, old: Operation, new: Operation, names: list[str]) -> Changes:
        if "verify" in names:
            yield from verify_changes(old, new)
        if others := [name for name in names if name != "verify"]:
            yield from super().changes(old, new, others)

    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        yield from super().warnings(operation, mode)
        yield from verify_warnings(operation)

    def literal_texts(self, key: str, value: Any) -> list[str]:
        if key == "verify":
            return self.literal_texts("argv", value["argv"])
        texts = super().literal_texts(key, value)
        if key != "argv":
            return texts
        # A shell fills its own script's variables in.
        pairs = pairwise(["", *texts])
        return [text for before, text in pairs if not re.fullmatch(r"-[a-z]*c", before)]


SPEC = CommandSpec()
