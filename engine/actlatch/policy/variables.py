"""`${NAME}` in the policy, read from the environment at the moment of use."""

import os
import re
from urllib.parse import quote

from actlatch.model.errors import NoBytesLeft
from actlatch.policy.reading import BadKey

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
BAD_VARIABLE = "has a ${ that starts no variable. Write ${NAME}, in letters, digits and _"

# A URL as far as it is filled in, while its login and host have not ended.
_OPEN_AUTHORITY = re.compile(r"[^/?#]*://([^/?#]*)")
# A browser reads a backslash as a slash.
_AUTHORITY_END = re.compile(r"[/?#\\]")
# Not % or :, since a variable may hold a login that is encoded already, or both of its parts.
_UNSAFE_IN_A_LOGIN = re.compile(r"[/?#\\@\[\]{}]")


class UnsetVariable(NoBytesLeft):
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


def expand_url(template: str) -> str:
    """`expand` for a URL, whose host stays the one that the template names.

    A value in the login is percent-encoded. One that would move the host raises `ValueError`.
    """
    url, end = "", 0
    for variable in VARIABLE.finditer(template):
        url += template[end : variable.start()]
        end, value = variable.end(), expand(variable[0])
        if begun := _OPEN_AUTHORITY.fullmatch(url):
            ahead = re.split("[/?#]", VARIABLE.sub("", template[end:]))[0]
            if "@" in ahead:
                value = _UNSAFE_IN_A_LOGIN.sub(lambda found: quote(found[0], safe=""), value)
            elif _moves_host(begun[1].rpartition("@")[2], value, ahead.partition("{")[0].strip()):
                raise ValueError(f"has a host that ${{{variable[1]}}} would change")
        url += value
    return (url + template[end:]).strip()


def _moves_host(before: str, value: str, after: str) -> bool:
    """`before` and `after` are the parts of the host and port on each side of `value`."""
    inside, *beyond = _AUTHORITY_END.split(value.strip())
    cuts_the_end_off = bool(after and beyond)
    makes_the_start_a_login = bool(before) and "@" in inside
    # As in https://example.com${PATH}, where the path lacks its slash.
    was_whole = "." in before and ":" not in before and before[-1].isalnum()
    lengthens = was_whole and after[:1] in ("", ":") and inside[:1] not in ("", ":")
    return cuts_the_end_off or makes_the_start_a_login or lengthens
