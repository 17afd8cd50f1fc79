"""The command adapter: one run of a fixed program for one attempt, with no shell.

This file says what the program is given and what its end means. `process` runs it.
"""

import json
import os
from collections.abc import Callable
from typing import Any, NoReturn

from actlatch.adapters.command.options import TARGET, CommandOptions
from actlatch.adapters.command.process import Exit, run
from actlatch.model.adapter import Attempt
from actlatch.model.errors import InDoubt, NotSent, Refused, RequestError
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
        if self._is_a_flag(request.target):
            raise RequestError("the target starts with -, so the program would take it for a flag")
        return [request.target]

    def submit(self, request: Request, attempt: Attempt) -> dict[str, Any]:
        """Return a receipt, or raise `NotSent`, `Refused` or `InDoubt`."""
        ended = self._run(request, attempt.key, attempt.seconds_left, lambda: attempt.cancelled)
        if self._options.output is None:
            return {"exit_code": 0}
        try:
            return {"exit_code": 0, "output": self._output(ended)}
        except InDoubt as fault:
            # The exit code is the verdict, whatever was printed.
            return {"exit_code": 0, "output_fault": fault.code}

    def read(self, request: Request) -> Any:
        """Return the program's output, or raise as `submit` does."""
        return self._output(self._run(request, "", self._timeout))

    def _is_a_flag(self, target: str) -> bool:
        return target.startswith("-") and any(map(TARGET.match, self._options.argv))

    def _run(
        self, request: Request, key: str, seconds: float, is_cancelled: Callable[[], bool] = bool
    ) -> Exit:
        options = self._options
        if self._is_a_flag(request.target):
            raise NotSent("invalid_input")
        # Split first, so that neither a variable's value nor the target is read as a template.
        argv = [request.target.join(map(expand, TARGET.split(text))) for text in options.argv]
        env = {
            **os.environ,
            **{name: expand(text) for name, text in options.env.items()},
            "ACTLATCH_ID": request.id,
            "ACTLATCH_KEY": key,
            "ACTLATCH_OPERATION": request.operation,
            "ACTLATCH_TARGET": request.target,
        }
        line = json.dumps(request.payload, ensure_ascii=False, separators=(",", ":")) + "\n"
        ended = run(argv, env, self._folder, line.encode(), seconds, is_cancelled)
        if ended.code == 0:
            return ended
        if ended.code in options.not_sent_codes:
            raise NotSent(f"exit_{ended.code}")
        if ended.code in options.refused_codes:
            raise Refused(f"exit_{ended.code}")
        raise InDoubt(f"exit_{ended.code}" if ended.code > 0 else f"signal_{-ended.code}")

    def _output(self, ended: Exit) -> Any:
        if ended.output is None:
            raise InDoubt("output_too_large")
        form = self._options.output or "text"
        try:
            text = ended.output.decode()
            return json.loads(text, parse_constant=_not_json) if form == "json" else text
        except (ValueError, RecursionError):
            raise InDoubt(f"output_not_{form}") from None


def _not_json(_constant: str) -> NoReturn:
    raise ValueError
