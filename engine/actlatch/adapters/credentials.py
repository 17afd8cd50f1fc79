"""Telling a credential by its name, so that replacing one does not void an approval.

The two mistakes are not alike. A missed credential costs a second approval. A name that is wrongly
taken for one lets an approval pass to another destination. So only a name's last word counts:
`access_token` is a credential, and `token_id` and `AUTH_HOST` are not.
"""

import re
from collections.abc import Iterator

from actlatch.adapters.spec import Fill
from actlatch.model.payload import strings
from actlatch.policy.variables import VARIABLE

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]")
_CREDENTIAL = re.compile(
    r"(.* )?(token|secret|pass|passwd|password|passphrase|sig|signature|auth|authorization"
    r"|credentials?|(access|api|auth|client)(token|secret)"
    r"|(access|api|auth|private|secret|signing|subscription) ?key|(access|auth) ?code)"
    # In a longer name these two often say where a request goes, as in company_code.
    r"|key|code"
)


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.fullmatch(" ".join(_WORD.findall(name)).lower()))


def must_hide(name: str) -> bool:
    """Wider than `is_credential`, since hiding too much is harmless. It takes `X-APIkey` too."""
    return is_credential(name) or is_credential(name.lower())


def credentials_in(data: object) -> Iterator[str]:
    """The texts that stand under a credential's name, at any depth."""
    if isinstance(data, dict):
        for name, item in data.items():
            yield from strings(item) if must_hide(name) else credentials_in(item)
    elif isinstance(data, list):
        for item in data:
            yield from credentials_in(item)


def fill_except_credentials(text: str, fill: Fill) -> str:
    return VARIABLE.sub(lambda found: found[0] if is_credential(found[1]) else fill(found[0]), text)
