"""`${NAME}` in the policy, read from the environment at the moment of use."""

import os
import re

from actlatch.model.errors import NotSent
from actlatch.policy.reading import BadKey

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
BAD_VARIABLE = "has a ${ that starts no variable. Write ${NAME}, in letters, digits and _"


class UnsetVariable(NotSent):
    """A fault of the set-up, so an adapter that meets it has sent nothing."""

    def __init__(self, name: str) -> None:
        super().__init__(f"unset_variable:{name}")
        self.name = name


def check_variables(key: str, text: str) -> None:
    """Refuse a mistyped variable, which would otherwise be used as it stands."""
    if "${" in VARIABLE.sub("", text):
        raise BadKey(key, BAD_VARIABLE)


def expand(text: str) -> str:
    """Fill each `${NAME}` in, once. Apply it to the policy's text only, never to a request's.

    An empty variable counts as unset, since that is how a missing secret arrives in most CI.
    """

    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1])
        if not found:
            raise UnsetVariable(match[1])
        return found

    return VARIABLE.sub(value, text)
