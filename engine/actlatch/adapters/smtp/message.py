"""Reading a request as a letter, and writing the letter as a message."""

from collections.abc import Mapping
from typing import Any

import attrs

from actlatch.adapters.smtp.addresses import CONTROL, Mailbox, mailbox, split
from actlatch.model.errors import RequestError
from actlatch.model.request import Request
from actlatch.model.text import printable, suggestion

FIELDS = ("subject", "text", "html", "cc", "bcc")
MAX_COPIES = 1000
MAX_SUBJECT_CHARS = 2000


@attrs.frozen(kw_only=True, repr=False)
class Letter:
    to: Mailbox
    cc: list[Mailbox]
    bcc: list[Mailbox]
    subject: str
    text: str
    html: str

    @property
    def envelope(self) -> list[str]:
        """Each recipient once, in its first spelling."""
        addresses: dict[str, str] = {}
        for box in (self.to, *self.cc, *self.bcc):
            addresses.setdefault(box.folded, box.address)
        return list(addresses.values())


def read(request: Request) -> Letter:
    """Raises `RequestError`, which names the field at fault and never its value."""
    payload = request.payload
    for field in payload:
        if field not in FIELDS:
            advice = suggestion(field, FIELDS).rstrip(".")
            raise RequestError(f"an e-mail has no field {printable(field, 80)}. {advice}")
    subject = _text(payload, "subject").strip()
    if CONTROL.search(subject):
        raise RequestError("the subject holds a line break or another control character")
    if len(subject) > MAX_SUBJECT_CHARS:
        raise RequestError(f"the subject is longer than {MAX_SUBJECT_CHARS} characters")
    text, html = _text(payload, "text"), _text(payload, "html")
    if not text and not html:
        raise RequestError("an e-mail needs text or html, and both are missing or empty")
    return Letter(
        to=_mailbox("the target", request.target),
        cc=_copies(payload, "cc"),
        bcc=_copies(payload, "bcc"),
        subject=subject,
        text=text,
        html=html,
    )


def write(letter: Letter, sender: Mailbox, key: str) -> bytes:
    """The message in 7-bit lines that end in CRLF."""
    from email.header import Header
    from email.message import EmailMessage
    from email.policy import SMTP
    from email.utils import formataddr, formatdate

    # `EmailMessage` decodes a value that looks like an encoded word, line breaks and all, so no
    # caller's text goes through its headers.
    subject = letter.subject
    plain = subject.isascii() and "=?" not in subject and len(subject) < 900
    if not plain:
        subject = Header(subject, "utf-8", header_name="Subject").encode(linesep="\r\n")
    headers = {
        "From": formataddr(sender),
        "To": formataddr(letter.to),
        "Cc": ",\r\n ".join(map(formataddr, letter.cc)),
        "Subject": subject,
        "Date": formatdate(usegmt=True).replace("GMT", "+0000"),
        "Message-ID": f"<{key}@{sender.address.partition('@')[2]}>",
    }
    body = EmailMessage(SMTP)
    body.set_content(
        letter.text or letter.html, "plain" if letter.text else "html", cte="quoted-printable"
    )
    if letter.text and letter.html:
        body.add_alternative(letter.html, "html", cte="quoted-printable")
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
    return head.encode("ascii") + body.as_bytes()


def _text(payload: Mapping[str, Any], field: str) -> str:
    value = payload.get(field)
    if not isinstance(value, str | None):
        raise RequestError(f"the payload's {field} must be text")
    return value if value and not value.isspace() else ""


def _copies(payload: Mapping[str, Any], field: str) -> list[Mailbox]:
    value = payload.get(field)
    entries = [] if value is None else split(value) if isinstance(value, str) else value
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise RequestError(f"the payload's {field} must be text or a list of texts")
    if len(entries) > MAX_COPIES:
        raise RequestError(f"the payload's {field} has more than {MAX_COPIES} addresses")
    return [
        _mailbox(f"entry {n} of {field}", entry)
        for n, entry in enumerate(entries, 1)
        if entry.strip()
    ]


def _mailbox(what: str, text: str) -> Mailbox:
    try:
        return mailbox(text)
    except ValueError as error:
        raise RequestError(f"{what} {error}") from None
