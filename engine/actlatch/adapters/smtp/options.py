"""The options of the SMTP adapter, checked as far as they can be with no variable filled in."""

import re
from typing import Any, Literal

import attrs

from actlatch.adapters.smtp.addresses import mailbox
from actlatch.policy.reading import BadKey
from actlatch.policy.variables import VARIABLE, check_variables

_PORTS = {"starttls": 587, "ssl": 465, "none": 25}


def host_name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", text.strip()):
        raise ValueError("must be a host name or an IP address, without a scheme or a port")
    return text.strip()


def port_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text.strip()) or not 0 < int(text) < 65536:
        raise ValueError('must be a number from 1 to 65535, or "${NAME}"')
    return int(text)


@attrs.frozen(kw_only=True, repr=False)
class SmtpOptions:
    host: str
    sender: str
    # A number or text, which the table reader has no one type for.
    port: Any = None
    tls: Literal["starttls", "ssl", "none"] = "starttls"
    username: str | None = None
    password: str | None = None
    ca_file: str | None = None

    def __attrs_post_init__(self) -> None:
        for key in ("host", "sender", "port", "username", "password", "ca_file"):
            if getattr(self, key) == "":
                raise BadKey(key, "must not be empty")
            check_variables(key, str(getattr(self, key)))
        for key, text, check in (
            ("host", self.host, host_name),
            ("port", self.port_text, port_number),
            ("sender", self.sender, mailbox),
        ):
            try:
                if not VARIABLE.search(text):
                    check(text)
            except ValueError as error:
                raise BadKey(key, str(error)) from None
        if (self.username is None) != (self.password is None):
            raise ValueError("needs both username and password, or neither")
        if self.ca_file and self.tls == "none":
            raise BadKey("ca_file", 'has no use with tls = "none". Remove one of them')

    @property
    def port_text(self) -> str:
        return str(_PORTS[self.tls] if self.port is None else self.port)
