"""Where an operation's requests go, so that an approval for one place is not used for another."""

import re
from urllib.parse import parse_qsl, urlsplit

from actlatch.model.payload import canonical
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options
from actlatch.policy.variables import VARIABLE, expand

_CREDENTIAL = re.compile(r"token|key|secret|sig|pass|auth|code", re.IGNORECASE)


def destination(operation: Operation | None, resolved: bool) -> bytes:
    """The place that a bundled adapter sends to, without credentials. Its digest is stored.

    None is for code that the program supplies. `resolved` fills variables in, and so may raise
    `UnsetVariable`.
    """
    if operation is None:
        return b""
    options = read_options(operation)
    fill = expand if resolved else str
    place: object = None
    if operation.adapter in ("http", "browser") and options.url is not None:
        place = _url_place(fill(re.sub(r"(?<=://)[^/?#]*@", "", options.url, count=1)))
    elif operation.adapter == "smtp":
        place = [fill(str(part)) for part in (options.host, options.port, options.sender)]
    elif operation.adapter == "command":
        place = [word if _names_a_credential(word) else fill(word) for word in options.argv]
    return canonical([operation.adapter, place])


def _url_place(url: str) -> object:
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return url
    query = [
        [name, "" if _CREDENTIAL.search(name) else value]
        for name, value in sorted(parse_qsl(parts.query, keep_blank_values=True))
    ]
    return [parts.scheme, parts.netloc.rpartition("@")[2].lower(), parts.path, query]


def _names_a_credential(word: str) -> bool:
    return any(map(_CREDENTIAL.search, VARIABLE.findall(word)))
