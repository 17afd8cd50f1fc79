"""Telling text that looks like a secret from text that only looks random.

Ids are full of UUIDs, hashes and other services' ids. So a secret is known by its issuer's prefix
or by the words around it. Randomness alone counts only for a long word in mixed case.
"""

import re
from itertools import pairwise
from typing import NamedTuple

_START = r"(?<![A-Za-z0-9])"
# A prefix such as sk- also starts ordinary names, but those have no long run with a digit in it.
_RANDOM = r"(?=[\w-]{0,60}?(?=[A-Za-z]{0,15}\d)[A-Za-z0-9]{16})"
_VALUE = r"""[^\s"'&,;]"""
_NO_PLACEHOLDER = r"(?![$<{\[(*%]|x{4}|redacted|hidden)"
_IS = r"""["']?\s{0,3}[=:]\s{0,3}["']?"""

_SHAPES = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY",
    "a password in a URL": rf"://[^\s/:@]{{0,200}}:{_NO_PLACEHOLDER}[^\s/@]{{1,200}}@",
    "a webhook's secret URL": (
        r"hooks\.slack\.com/(?:services|workflows|triggers)/[\w/]{20}"
        r"|discord(?:app)?\.com/api/webhooks/\d{1,30}/[\w-]{20}"
    ),
    "a JSON Web Token": rf"{_START}eyJ[\w-]{{8,2000}}\.eyJ[\w-]{{8}}",
    "a Stripe secret": (
        rf"{_START}(?:[sr]k_(?:live|test)_|whsec_|[a-z]{{2,4}}_\w{{14,80}}_secret_)[A-Za-z0-9]{{16}}"
    ),
    "an AWS access key": rf"{_START}A[KS]IA[A-Z2-7]{{16}}(?![A-Za-z0-9])",
    "a GitHub token": rf"{_START}(?:gh[pousr]_[A-Za-z0-9]{{30}}|github_pat_\w{{30}})",
    "a Slack token": rf"{_START}(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{{10}}",
    "a Matrix token": rf"{_START}(?:syt|syr|mct|mat)_{_RANDOM}[A-Za-z0-9]{{2,200}}_\w{{6}}",
    "a Google key or token": rf"{_START}(?:AIza[\w-]{{35}}|ya29\.[\w-]{{20}}|GOCSPX-[\w-]{{20}})",
    "a SendGrid key": rf"{_START}SG\.[\w-]{{20,24}}\.[\w-]{{30}}",
    "a Telegram token": r"(?<!\d)\d{8,10}:AA[\w-]{33}",
    "an API key": (
        rf"{_START}(?:sk-|glpat-|hf_|npm_|pypi-|shpat_)(?=[\w-]{{0,80}}[A-Z]){_RANDOM}[\w-]{{20}}"
    ),
    "an Authorization header": (
        rf"{_START}(?:[Bb]earer +(?=[\w.~+/-]{{0,200}}\d)[\w.~+/-]{{16}}"
        r"|(?i:authorization)[\"']?: *[\"']?(?i:basic|token) +[\w+/]{8})"
    ),
    # After a bare colon, it is more likely an id such as reset-password:alice.
    "a password": (
        rf"(?i:(?:password|passwd|passphrase|pwd)"
        rf"""(?:\s?=\s?["']?|":\s?"|: (?={_VALUE}{{0,40}}[\d!@#])){_NO_PLACEHOLDER}{_VALUE}{{4}})"""
    ),
    "a key or token, by its name": (
        rf"(?i:(?:secret|token|(?:api|access|secret|private)[_-]?key){_IS}(?<!token:)(?<!secret:)"
        rf"{_NO_PLACEHOLDER}(?={_VALUE}{{0,200}}\d){_VALUE}{{12}})"
    ),
}
_PATTERNS = {what: re.compile(shape, re.ASCII) for what, shape in _SHAPES.items()}
# Nothing is a secret without one of these, and most ids have none. It saves most of the time.
_WORTH_A_LOOK = re.compile(r"[\w+-]{16}|[=/ \"]|ya29\.", re.ASCII)

# Not part of a Matrix id, a path, a digest or an address, nor an id such as cus_... or order-...
_LONG_WORD = re.compile(
    r"(?<![\w+$!/@-])(?<!sha\d{3}:)(?![a-z][a-z0-9]{1,15}[_-])[\w+-]{32,}+(?!@)", re.ASCII
)


class Secret(NamedTuple):
    """What a text seems to hold, and the index at which that starts."""

    what: str
    start: int


def find_secret(text: str) -> Secret | None:
    """The first secret in `text`."""
    if not _WORTH_A_LOOK.search(text):
        return None
    found = [
        Secret(what, match.start())
        for what, pattern in _PATTERNS.items()
        if (match := pattern.search(text))
    ]
    found += (
        Secret("a long random token", match.start())
        for match in _LONG_WORD.finditer(text)
        if _is_random(match[0])
    )
    return min(found, key=lambda secret: secret.start, default=None)


def _is_random(word: str) -> bool:
    """Whether capitals, small letters and digits take turns more often than they do in names."""
    kinds = ["A" if c.isupper() else "a" if c.islower() else "0" for c in word if c.isalnum()]
    turns = sum(one != other for one, other in pairwise(kinds))
    is_mixed = min(map(kinds.count, "Aa")) >= len(kinds) / 5 and "0" in kinds
    return is_mixed and turns >= 0.45 * len(kinds) and not re.fullmatch(r"(0x)?[\da-fA-F-]+", word)


def without_secret(text: str) -> str:
    """`text` up to its first secret. The rest goes too, since a secret's end is not known."""
    secret = find_secret(text)
    return text if secret is None else f"{text[: secret.start]}[hidden]"
