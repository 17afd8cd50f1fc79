"""The SMTP adapter, as the registry knows it."""

import re
from collections.abc import Iterator

from actlatch.adapters.smtp.options import SmtpOptions
from actlatch.adapters.spec import AdapterSpec, Fill
from actlatch.model.states import Mode
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options

_ADDRESS_GLOB = re.compile(r"(?=.*[@*?\[])(?!@)(?!.*[<>,;:\"])[!-~]+(?<![.@])")


class SmtpSpec(AdapterSpec):
    options_class = SmtpOptions
    can_read = False
    folds_case = True

    def check_glob(self, glob: str) -> None:
        if not _ADDRESS_GLOB.fullmatch(glob):
            raise ValueError(
                'can match no address. Write a bare one in ASCII, or a glob such as "*@example.com"'
            )

    def make(self, operation: Operation) -> object:
        from actlatch.adapters.smtp.adapter import SmtpAdapter

        return SmtpAdapter(operation)

    def destination(self, operation: Operation, fill: Fill) -> object:
        options = read_options(operation)
        return [fill(str(part)) for part in (options.host, options.port, options.sender)]

    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        yield from super().warnings(operation, mode)
        if operation.idempotent_for is not None:
            yield (
                "has idempotent_for, but mail servers do not drop a repeated Message-ID, "
                "so a message may arrive twice"
            )
        if operation.absent_after is not None:
            yield (
                "has absent_after, but a mail server cannot be asked, so it releases nothing "
                "unless a program gives the engine a verify function"
            )


SPEC = SmtpSpec()
