"""The options of the SMTP adapter, checked as far as they can be with no variable filled in."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import attrs

from actlatch.adapters.http.options import OAuthOptions
from actlatch.adapters.smtp.addresses import CONTROL, mailbox
from actlatch.model.payload import FrozenDict
from actlatch.policy.reading import BadKey
from actlatch.policy.variables import VARIABLE, check_variables

_PORTS = {"starttls": 587, "ssl": 465, "none": 25}
_MAX_HEADER_CHARS = 890
# These name the parties, carry the key, or say how the body is built.
_OWN_HEADERS = re.compile(
    r"from|sender|to|cc|bcc|reply-to|return-path|subject|date|message-id|mime-version|resent-.*"
    r"|content-(?!language$).*",
    re.IGNORECASE,
)


def host_name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", text.strip()):
        raise ValueError("must be a host name or an IP address, without a scheme or a port")
    return text.strip()


def port_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text.strip()) or not 0 < int(text) < 65536:
        raise ValueError('must be a number from 1 to 65535, or "${NAME}"')
    return int(text)


def header_value(text: str) -> str:
    if CONTROL.search(text.strip()) or not 0 < len(text.strip()) <= _MAX_HEADER_CHARS:
        raise ValueError(f"must be one line of 1 to {_MAX_HEADER_CHARS} characters")
    return text.strip()


@attrs.frozen(kw_only=True, repr=False)
class SmtpOptions:
    host: str
    sender: str
    # A number or text, which the table reader has no one type for.
    port: Any = None
    tls: Literal["starttls", "ssl", "none"] = "starttls"
    username: str | None = None
    password: str | None = None
    token: str | None = None
    oauth: OAuthOptions | None = None
    ca_file: str | None = None
    reply_to: str | None = None
    headers: Mapping[str, str] = FrozenDict()
    subject: str | None = None
    text_file: str | None = None
    html_file: str | None = None
    attachments_dir: str | None = None
    attachments: tuple[str, ...] = ()

    def __attrs_post_init__(self) -> None:
        self._check_templates()
        self._check_headers()
        for key in (
            "host",
            "sender",
            "port",
            "username",
            "password",
            "token",
            "ca_file",
            "reply_to",
        ):
            if getattr(self, key) == "":
                raise BadKey(key, "must not be empty")
            check_variables(key, str(getattr(self, key)))
        for key, text, check in (
            ("host", self.host, host_name),
            ("port", self.port_text, port_number),
            ("sender", self.sender, mailbox),
            ("reply_to", self.reply_to, mailbox),
        ):
            try:
                if text is not None and not VARIABLE.search(text):
                    check(text)
            except ValueError as error:
                raise BadKey(key, str(error)) from None
        secrets = [each for each in (self.password, self.token, self.oauth) if each is not None]
        if len(secrets) != (self.username is not None):
            raise ValueError(
                "needs both username and password, or neither. "
                "Either token or oauth may take the password's place"
            )
        if self.oauth and not self.oauth.client_secret:
            raise BadKey("oauth.client_secret", "is missing. Add it")
        if self.ca_file and self.tls == "none":
            raise BadKey("ca_file", 'has no use with tls = "none". Remove one of them')

    def _check_templates(self) -> None:
        keys = ("subject", "text_file", "html_file", "attachments_dir")
        texts = [(key, getattr(self, key)) for key in keys]
        for key, text in (*texts, *(("attachments", each) for each in self.attachments)):
            if text is not None and (not text.strip() or "\0" in text):
                raise BadKey(key, "must not be empty, or hold a null character")
            if text is not None and VARIABLE.search(text):
                raise BadKey(key, "takes no ${NAME}, since a dry run and an approval need it too")
        if self.attachments and self.attachments_dir is None:
            raise BadKey("attachments", "needs attachments_dir, the folder that holds the files")

    def _check_headers(self) -> None:
        seen = set()
        for name, text in self.headers.items():
            key = f"headers.{name}"
            if not re.fullmatch(r"[!-9;-~]{1,76}", name):
                raise BadKey(key, "is not a header's name. Write one such as X-Campaign")
            if _OWN_HEADERS.fullmatch(name):
                raise BadKey(key, "is written from the other options and the request. Remove it")
            if name.lower() in seen:
                raise BadKey(key, "is given twice")
            seen.add(name.lower())
            check_variables(key, text)
            try:
                header_value(text)
            except ValueError as error:
                raise BadKey(key, str(error)) from None

    @property
    def has_body(self) -> bool:
        """Whether templates give the body, and not the payload's `text` and `html`."""
        return bool(self.text_file or self.html_file)

    @property
    def has_templates(self) -> bool:
        return bool(self.has_body or self.subject or self.attachments)

    @property
    def port_text(self) -> str:
        return str(_PORTS[self.tls] if self.port is None else self.port)
