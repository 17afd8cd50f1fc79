"""Finding secret-like values, and keeping them out of what the drill prints."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from actlatch.explore.drill.fixture import PLANTED_SECRET
from actlatch.model.payload import strings
from actlatch.policy.policy import Policy
from actlatch.policy.variables import VARIABLE

REDACTED = "[redacted]"

# Anything shorter turns up in ordinary words and digests by chance.
_SHORTEST = 8
_SECRET_NAME = re.compile(r"(?i)auth|cookie|credential|key|pass|proxy|secret|token|url")
_SHAPES = (
    r"(?i:\bbearer\s+)[\w.~+/=-]{16,}",
    r"(?i:(?:api[_-]?key|password|secret|token)=)[^\s&]{8,}",
    r"://[^\s/:@]+:[^\s/@]+@",
    r"\b(?:sk[-_]|gh[opsu]_|github_pat_|glpat-|xox[abprs]-)[\w-]{20,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*)",
)


class Redactor:
    """Knows the common shapes of a credential, and the credentials of one policy."""

    def __init__(self, policy: Policy) -> None:
        found = (
            text
            for operation in policy.operations.values()
            for text in _credentials(operation.options)
        )
        known = {PLANTED_SECRET, *(text for text in found if len(text) >= _SHORTEST)}
        longest_first = sorted(known, key=len, reverse=True)
        self._secret = re.compile("|".join([*map(re.escape, longest_first), *_SHAPES]))

    def finds(self, value: Any) -> bool:
        return bool(self.clean(value) != value)

    def clean(self, value: Any) -> Any:
        """Text or JSON data, with each secret replaced."""
        if isinstance(value, str):
            return self._secret.sub(REDACTED, value)
        if isinstance(value, Mapping):
            return {self.clean(key): self.clean(item) for key, item in value.items()}
        return [self.clean(item) for item in value] if isinstance(value, list) else value


def _credentials(options: Mapping[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _credentials(value)
            continue
        secret = bool(_SECRET_NAME.search(key))
        for text in strings(value):
            for name in VARIABLE.findall(text):
                # A variable in a URL is as often a host or a room as it is a token.
                if _SECRET_NAME.search(name) or (secret and key != "url"):
                    yield os.environ.get(name, "").strip()
            if secret:
                # The last word is the token of `Bearer TOKEN`.
                yield from (text, *text.split()[-1:])
