"""The command adapter: one run of a fixed program for one attempt, with no shell.

This file says what the program is given and what its end means. `process` runs it.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from actlatch.adapters.command.options import TARGET, CommandOptions, CommandVerifyOptions
from actlatch.adapters.command.process import Exit, run
from actlatch.adapters.verify import asking
from actlatch.model.adapter import Attempt
from actlatch.model.errors import InDoubt, NoBytesLeft, NotSent, Refused, RequestError
from actlatch.model.payload import MISSING
from actlatch.model.records import Action
from actlatch.model.request import Request
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options
from actlatch.policy.variables import expand


class CommandAdapter:
    """Safe to share between threads and across a fork. Making one touches nothing outside."""

    def __init__(self, operation: Operation) -> None:
        self._options: CommandOptions = read_options(operation)
        self._timeout = operation.timeout
        self._folder = operation.folder

    def targets(self, request: Request) -> list[str]:
        """The one target. Raises `RequestError` if the program could take it for a flag."""
        if _is_a_flag(request.target, self._options.argv):
            raise RequestError("the target starts with -, so the program would take it for a flag")
        return [request.target]

    def submit(self, request: Request, attempt: Attempt) -> dict[str, Any]:
        """Return a receipt, or raise `NotSent`, `Refused` or `InDoubt`."""
        ended = self._run(request, attempt.key, attempt.seconds_left, lambda: attempt.cancelled)
        if self._options.output is None:
            return {"exit_code": 0}
        try:
            return {"exit_code": 0, "output": _output(ended, self._options.output)}
        except InDoubt as fault:
            # The exit code is the verdict, whatever was printed.
            return {"exit_code": 0, "output_fault": fault.code}

    def read(self, request: Request) -> Any:
        """Return the program's output, or raise as `submit` does."""
        return _output(self._run(request, "", self._timeout), self._options.output or "text")

    @property
    def verify(self) -> Callable[[Action], dict[str, Any]] | None:
        """None unless the options name a program to ask."""
        verify = self._options.verify
        return None if verify is None else partial(self._ask, verify)

    def _ask(self, verify: CommandVerifyOptions, action: Action) -> dict[str, Any]:
        with asking():
            argv, env = self._invocation(verify.argv, action, action.key)
            ended = run(argv, env, self._folder, b"", self._timeout, bool)
        code, says_absent = _code(ended), ended.code in verify.absent_codes
        if ended.code != 0 and not says_absent:
            raise InDoubt(code)
        if ended.output is None:
            raise InDoubt("output_too_large")
        data = MISSING
        with suppress(InDoubt):
            data = _output(ended, "json")
        fields = verify.judge(
            action, data, code, succeeded=ended.code == 0, says_absent=says_absent
        )
        return {"exit_code": 0, **fields}

    def _invocation(
        self, template: tuple[str, ...], about: Request | Action, key: str
    ) -> tuple[list[str], dict[str, str]]:
        """The arguments and the environment of a program."""
        if _is_a_flag(about.target, template):
            raise NoBytesLeft("invalid_input")
        # Split first, so that neither a variable's value nor the target is read as a template.
        argv = [about.target.join(map(expand, TARGET.split(text))) for text in template]
        return argv, {
            **os.environ,
            **{name: expand(text) for name, text in self._options.env.items()},
            "ACTLATCH_ID": about.id,
            "ACTLATCH_KEY": key,
            "ACTLATCH_OPERATION": about.operation,
            "ACTLATCH_TARGET": about.target,
        }

    def _run(
        self, request: Request, key: str, seconds: float, is_cancelled: Callable[[], bool] = bool
    ) -> Exit:
        options = self._options
        argv, env = self._invocation(options.argv, request, key)
        line = json.dumps(request.payload, ensure_ascii=False, separators=(",", ":")) + "\n"
        ended = run(argv, env, self._folder, line.encode(), seconds, is_cancelled)
        if ended.code == 0:
            return ended
        if ended.code in options.not_sent_codes:
            raise NotSent(_code(ended))
        if ended.code in options.refused_codes:
            raise Refused(_code(ended))
        raise InDoubt(_code(ended))


def _is_a_flag(target: str, argv: tuple[str, ...]) -> bool:
    return target.startswith("-") and any(map(TARGET.match, argv))


def _code(ended: Exit) -> str:
    return f"exit_{ended.code}" if ended.code >= 0 else f"signal_{-ended.code}"


def _output(ended: Exit, form: str) -> Any:
    if ended.output is None:
        raise InDoubt("output_too_large")
    try:
        text = ended.output.decode()
        return json.loads(text, parse_constant=_not_json) if form == "json" else text
    except (ValueError, RecursionError):
        raise InDoubt(f"output_not_{form}") from None


def _not_json(_constant: str) -> NoReturn:
    raise ValueError
