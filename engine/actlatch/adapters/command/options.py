"""The options of the command adapter, checked as far as they can be with no variable filled in."""

import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import PurePath
from typing import Literal

import attrs

from actlatch.adapters.verify import VerifyOptions
from actlatch.model.payload import FrozenDict
from actlatch.policy.reading import BadKey
from actlatch.policy.variables import VARIABLE, check_variables

# `${target}` is a variable.
TARGET = re.compile(r"(?<!\$)\{target\}")

_UNFILLED = re.compile(r"\{(id|key|operation|payload|Target|TARGET)\}")
_INTERPRETER = re.compile(r"(a|ba|da|k|z|fi)?sh|python[\d.]*|node|perl|ruby")
# From here up, a shell says that it could not run a program, or that a signal ended it.
_FIRST_SHELL_CODE = 126


@attrs.frozen(kw_only=True, repr=False)
class CommandVerifyOptions(VerifyOptions):
    argv: tuple[str, ...]
    absent_codes: tuple[int, ...] = ()

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        _check_argv(self.argv)
        if not all(0 < code < _FIRST_SHELL_CODE for code in self.absent_codes):
            raise BadKey("absent_codes", f"must list exit codes from 1 to {_FIRST_SHELL_CODE - 1}")
        if "exit_code" in self.result_fields:
            raise BadKey("result_fields", "must not list exit_code: every receipt has it")


@attrs.frozen(kw_only=True, repr=False)
class CommandOptions:
    """Without `output`, an action keeps none and a read returns text."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = attrs.field(default=FrozenDict(), hash=False)
    not_sent_codes: tuple[int, ...] = ()
    refused_codes: tuple[int, ...] = ()
    output: Literal["text", "json"] | None = None
    verify: CommandVerifyOptions | None = None

    def __attrs_post_init__(self) -> None:
        _check_argv(self.argv)
        if self.verify and self.verify.argv == self.argv:
            raise BadKey("verify.argv", "is the same as argv, so asking would send again")
        for name, value in self.env.items():
            # Such a name is not quoted: it may be a whole NAME=secret.
            if not VARIABLE.fullmatch(f"${{{name}}}"):
                raise BadKey("env", "has a name that is not only letters, digits and _")
            if name in ("ACTLATCH_ID", "ACTLATCH_KEY", "ACTLATCH_OPERATION", "ACTLATCH_TARGET"):
                raise BadKey(f"env.{name}", "is set by actlatch. Remove it")
            if TARGET.search(value):
                raise BadKey(f"env.{name}", "takes no {target}. The program has ACTLATCH_TARGET")
            _check_text(f"env.{name}", value)
        for key in ("not_sent_codes", "refused_codes"):
            if not all(0 < code < 256 for code in getattr(self, key)):
                raise BadKey(key, "must list exit codes from 1 to 255")
        if set(self.not_sent_codes) & set(self.refused_codes):
            raise BadKey("refused_codes", "shares a code with not_sent_codes. List it once")


def _check_argv(argv: tuple[str, ...]) -> None:
    if not argv or not argv[0].strip():
        raise BadKey("argv", 'must start with a program, as in ["./send", "{target}"]')
    if TARGET.search(argv[0]):
        raise BadKey("argv[0]", "is the program, which {target} must not choose")
    for index, argument in enumerate(argv):
        _check_text(f"argv[{index}]", argument)
        if re.match(r"(-|--[^=]*)(?<!\$)\{target\}", argument):
            raise BadKey(f"argv[{index}]", "makes the target a flag. Write --name={target}")
    interpreted = False
    for index, (before, argument) in enumerate(pairwise(argv), 1):
        is_code = interpreted and re.fullmatch(r"-[A-Za-z]*[ce]", before)
        if is_code and TARGET.search(argument):
            raise BadKey(
                f"argv[{index}]", "would run the target as code. Read ACTLATCH_TARGET there"
            )
        # What follows an interpreter's script is the script's own.
        interpreted = bool(_INTERPRETER.fullmatch(PurePath(before).name)) or (
            interpreted and (before.startswith("-") or before == "pipefail")
        )


def _check_text(key: str, text: str) -> None:
    check_variables(key, text)
    if "\0" in text:
        raise BadKey(key, "must not hold a NUL character")
    if _UNFILLED.search(VARIABLE.sub("", text)):
        raise BadKey(key, "has a placeholder that nothing fills. Use {target} or ${NAME}")
