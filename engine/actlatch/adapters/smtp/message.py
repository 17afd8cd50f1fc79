"""Writing a letter as a message."""

import mimetypes
from collections.abc import Mapping
from email.header import Header
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formataddr, formatdate
from typing import NamedTuple

from actlatch.adapters.smtp.addresses import Mailbox
from actlatch.adapters.smtp.letter import Letter


class Letterhead(NamedTuple):
    """What the policy adds to every message."""

    sender: Mailbox
    reply_to: Mailbox | None = None
    headers: Mapping[str, str] = {}


def write(letter: Letter, letterhead: Letterhead, key: str, *, with_bcc: bool = False) -> bytes:
    """The message in 7-bit lines that end in CRLF. `with_bcc` is for a preview."""
    sender, reply_to, fixed = letterhead
    # `EmailMessage` decodes a value that looks like an encoded word, line breaks and all, so no
    # caller's text goes through its headers.
    headers = {
        "From": formataddr(sender),
        "To": formataddr(letter.to),
        "Cc": ",\r\n ".join(map(formataddr, letter.cc)),
        "Bcc": with_bcc and ",\r\n ".join(map(formataddr, letter.bcc)),
        "Reply-To": reply_to and formataddr(reply_to),
        "Subject": _encoded("Subject", letter.subject),
        "Date": formatdate(usegmt=True).replace("GMT", "+0000"),
        "Message-ID": f"<{key}@{sender.address.partition('@')[2]}>",
        **{name: _encoded(name, value) for name, value in fixed.items()},
    }
    body = EmailMessage(SMTP)
    body.set_content(
        letter.text or letter.html, "plain" if letter.text else "html", cte="quoted-printable"
    )
    if letter.text and letter.html:
        body.add_alternative(letter.html, "html", cte="quoted-printable")
    for name, content in letter.attachments:
        body.add_attachment(content, *_media_type(name).split("/"), filename=name)
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
    return head.encode("ascii") + body.as_bytes()


def _encoded(name: str, value: str) -> str:
    if value.isascii() and "=?" not in value and len(value) < 900:
        return value
    return Header(value, "utf-8", header_name=name).encode(linesep="\r\n")


def _media_type(name: str) -> str:
    # The slash keeps a name with a colon from being read as a URL.
    kind, compression = mimetypes.guess_type(f"/{name}")
    # MIME forbids base64 for these two, and nothing else keeps a file's bytes as they are.
    if kind is None or compression or kind.startswith(("message/", "multipart/")):
        return "application/octet-stream"
    return kind
