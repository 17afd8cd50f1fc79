"""E-mail addresses, in a grammar so narrow that no mail server can read one another way.

The standard library's parsers repair what they are given, and a repaired address is not the one
that the allowlist was written for. A `ValueError` here ends a sentence, and quotes nothing but
the name of a character.
"""

import re
import unicodedata
from typing import NamedTuple

# With these limits, a name and its address fit one header line however they are encoded.
MAX_NAME_CHARS = 100
MAX_ADDRESS_CHARS = 254

_ATOM = r"[A-Za-z0-9_'+=#$&*^~/{}-]+"
_LOCAL = re.compile(rf"(?![-/]){_ATOM}(\.{_ATOM})*")
_DOMAIN = re.compile(r"localhost|((?!-)[a-z0-9-]{1,63}(?<!-)\.)+[a-z][a-z0-9-]{0,62}(?<!-)")
_NAMED = re.compile(r'(?:"(?P<quoted>[^"\\]*)"\s*|(?P<plain>[^"\\<>,;:]*))<(?P<address>[^<>]*)>')
_ENTRY = re.compile(r'(?:"[^"]*"|[^,;])++')
CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Mailbox(NamedTuple):
    """`address` keeps the case of its local part, which is the receiving server's business."""

    name: str
    address: str

    @property
    def folded(self) -> str:
        return self.address.lower()


def mailbox(text: str) -> Mailbox:
    """Read `ana@example.com`, `Ana <ana@example.com>` or `"Silva, Ana" <ana@example.com>`."""
    name, address = "", text.strip()
    if len(address) > 2 * (MAX_NAME_CHARS + MAX_ADDRESS_CHARS):
        raise ValueError("is too long for an e-mail address")
    if CONTROL.search(address):
        raise ValueError("holds a line break or another control character")
    if named := _NAMED.fullmatch(address):
        name, address = (named["quoted"] or named["plain"] or "").strip(), named["address"].strip()
    address = _address(address)
    # Mail programs repeat the address as its own name when it is copied out of them.
    if name.strip("'").lower() == address.lower():
        name = ""
    if re.search("[@<>\uff20\ufe6b]|=\\?", name):
        raise ValueError("has a display name that looks like an address or an encoded word")
    if len(name) > MAX_NAME_CHARS:
        raise ValueError(f"has a display name of more than {MAX_NAME_CHARS} characters")
    return Mailbox(name, address)


def split(text: str) -> list[str]:
    """The entries between commas or semicolons, outside quotes. Empty ones are dropped."""
    return [entry for entry in _ENTRY.findall(text) if entry.strip()]


def _address(text: str) -> str:
    if hidden := [c for c in text if not c.isascii() and not c.isprintable()]:
        raise ValueError(f"holds the invisible character {_named(hidden[0])}. Remove it")
    if text.count("@") != 1 or re.search(r"[\s<>,;:()]", text):
        raise ValueError(
            'must be one address, as in ana@example.com or "Silva, Ana" <ana@example.com>'
        )
    if foreign := [c for c in text if not c.isascii()]:
        in_domain = foreign[0].isalpha() and text.partition("@")[0].isascii()
        advice = "Write such a domain in its xn-- form" if in_domain else "Remove or replace it"
        raise ValueError(f"has a character outside ASCII, {_named(foreign[0])}. {advice}")
    if len(text) > MAX_ADDRESS_CHARS:
        raise ValueError("is too long for an e-mail address")
    local, domain = text.split("@")
    if not _LOCAL.fullmatch(local):
        raise ValueError("needs a plain name before its @, without quotes, %, ! or a stray dot")
    if not _DOMAIN.fullmatch(domain.lower()):
        raise ValueError("needs a whole domain name after its @, without a dot at the end")
    return f"{local}@{domain.lower()}"


def _named(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
