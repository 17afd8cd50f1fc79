"""What the policy says about people: who may use the console, and how they are alerted."""

import re
from typing import Literal
from urllib.parse import urlsplit

import attrs

from actlatch.model.errors import RequestError
from actlatch.model.request import check_name
from actlatch.model.text import person
from actlatch.policy.keys import key
from actlatch.policy.reading import BadKey, Seconds
from actlatch.policy.variables import VARIABLE, check_variables

Right = Literal["view", "approve", "resolve", "pause", "run"]

# Every answer to `actlatch mcp --ask` is this one approver's, as no host says whose it is.
CHAT = "mcp chat"

_FOUR_HOURS = Seconds(4 * 3600)
_SCHEME = re.compile(r"[a-z][a-z0-9]{1,15}://")


def check_person(name: str) -> None:
    """Raises `RequestError` if no approver or operator can have this name."""
    check_name("name", name)
    if person(name) == CHAT:
        raise RequestError(f"the name {CHAT} is kept for answers in an agent's chat")


@attrs.frozen(kw_only=True)
class Operator:
    """One `[operators.NAME]` table."""

    may: tuple[Right, ...] = attrs.field(
        metadata=key(about="What this name may do in the console and the API.")
    )

    @property
    def rights(self) -> frozenset[Right]:
        """Each right includes `view`, but for `run`: a guarded agent may hold that one."""
        given = frozenset(self.may)
        return given | {"view"} if given - {"run"} else given


@attrs.frozen(kw_only=True)
class Alerts:
    """The `[alerts]` table. `urls` are as written, with no variable filled in."""

    urls: tuple[str, ...] = attrs.field(
        default=(),
        repr=False,
        metadata=key(about="Apprise URLs that are told of each hold and each unknown."),
    )
    console: str | None = attrs.field(
        default=None, metadata=key(about="The address at which people reach the console.")
    )
    remind: Seconds = attrs.field(
        default=_FOUR_HOURS,
        metadata=key(about="How long after an alert it is sent again, if nobody has decided."),
    )

    @property
    def names(self) -> dict[str, str]:
        """What to call each URL, which is a secret. One that is listed twice counts once."""
        names: dict[str, str] = {}
        for index, url in enumerate(self.urls):
            start = VARIABLE.fullmatch(url.strip()) or _SCHEME.match(url.strip())
            names.setdefault(url, f"alerts.urls[{index}]" + (f" ({start[0]})" if start else ""))
        return names

    def __attrs_post_init__(self) -> None:
        for index, url in enumerate(self.urls):
            check_variables(f"urls[{index}]", url)
            if not url.strip():
                raise BadKey(f"urls[{index}]", "is empty")
        if self.console is not None and "${" in self.console:
            raise BadKey("console", "takes no variable. Write the address out")
        if self.console is not None and not _is_base_url(self.console):
            raise BadKey(
                "console",
                'must be an address such as "https://actions.example.com", '
                "with no login, query or fragment",
            )


def _is_base_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_host = bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    is_plain = text.isprintable() and not set(text) & set(" ?#") and "@" not in url.netloc
    return url.scheme in ("http", "https") and has_host and is_plain
