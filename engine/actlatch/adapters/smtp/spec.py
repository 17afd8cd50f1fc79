"""The SMTP adapter, as the registry knows it."""

import re

from actlatch.adapters.smtp.options import SmtpOptions
from actlatch.adapters.spec import AdapterSpec, Fill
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


SPEC = SmtpSpec()
