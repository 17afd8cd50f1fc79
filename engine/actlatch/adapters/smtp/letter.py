"""Reading a request as a letter, with the policy's templates and the files that it names."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from actlatch.adapters.smtp.addresses import CONTROL, Mailbox, mailbox, split
from actlatch.adapters.smtp.attachments import Attachment, read_all
from actlatch.adapters.smtp.options import SmtpOptions
from actlatch.model.errors import RequestError
from actlatch.model.payload import canonical
from actlatch.model.request import Request
from actlatch.model.text import printable, suggestion

if TYPE_CHECKING:
    from actlatch.adapters.smtp.templates import Template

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
    attachments: list[Attachment] = attrs.field(factory=list)

    @property
    def envelope(self) -> list[str]:
        """Each recipient once, in its first spelling."""
        addresses: dict[str, str] = {}
        for box in (self.to, *self.cc, *self.bcc):
            addresses.setdefault(box.folded, box.address)
        return list(addresses.values())

    @property
    def contents(self) -> bytes:
        """Identifies all that the recipients would read."""
        files = [[name, hashlib.sha256(data).hexdigest()] for name, data in self.attachments]
        return hashlib.sha256(canonical([self.subject, self.text, self.html, files])).digest()


def outline(request: Request, options: SmtpOptions) -> Letter:
    """The letter as far as the request alone gives it. This reads no file.

    Raises `RequestError`, which names the field at fault and never its value.
    """
    payload = request.payload
    if options.attachments_dir is None and "attachments" in payload:
        raise RequestError("an e-mail has attachments only if the policy has an attachments_dir")
    if not options.has_templates:
        known = (*FIELDS, "attachments") if options.attachments_dir else FIELDS
        for field in payload:
            if field not in known:
                advice = suggestion(field, known).rstrip(".")
                raise RequestError(f"an e-mail has no field {printable(field, 80)}. {advice}")
    subject = "" if options.subject else _subject(_text(payload, "subject"))
    text = html = ""
    # Under a template for the body, a column that is called html must not become markup.
    if not options.has_body:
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


def compose(request: Request, options: SmtpOptions, folder: Path) -> Letter:
    """The whole letter, from the files as they are now. Raises `RequestError`."""
    letter = outline(request, options)
    if found := templates(options, folder):
        _refuse_near_misses(request.payload, found)
        filled = [(t.option, t.fill(request)) for t in found if t.option != "attachments"]
        parts = {option: "" if text.isspace() else text for option, text in filled}
        letter = attrs.evolve(
            letter,
            subject=_subject(parts.get("subject", letter.subject)),
            text=parts.get("text_file", letter.text),
            html=parts.get("html_file", letter.html),
        )
        if not letter.text and not letter.html:
            raise RequestError("the templates give this e-mail neither text nor html")
    if options.attachments_dir is None:
        return letter
    names = attachment_names(request, options)
    return attrs.evolve(letter, attachments=read_all(folder / options.attachments_dir, names))


def attachment_names(request: Request, options: SmtpOptions) -> list[str]:
    """The policy's, and then the payload's. This reads no file. Raises `RequestError`."""
    from actlatch.adapters.smtp.templates import Template

    names = [Template("attachments", source).fill(request) for source in options.attachments]
    return [name.strip() for name in (*names, *_file_names(request.payload)) if name.strip()]


def templates(options: SmtpOptions, folder: Path) -> list["Template"]:
    """Raises `RequestError` for a file that cannot be read."""
    if not options.has_templates:
        return []
    from actlatch.adapters.smtp.templates import Template

    files = {"text_file": options.text_file, "html_file": options.html_file}
    return [
        *([Template("subject", options.subject)] if options.subject else []),
        *(Template.read(option, folder / name) for option, name in files.items() if name),
        *(Template("attachments", source) for source in options.attachments),
    ]


def _refuse_near_misses(payload: Mapping[str, Any], found: list["Template"]) -> None:
    """Templates allow any field, so a column `CC` or `Attachment` would be dropped in silence."""
    special = ["cc", "bcc", "attachments"]
    if not any(template.option == "subject" for template in found):
        special.append("subject")
    for field in payload:
        word = field.strip().casefold()
        meant = next((name for name in special if name in (word, f"{word}s")), field)
        if meant != field and not any(field in template.source for template in found):
            raise RequestError(f"no template uses the field {printable(field)}. Name it {meant}")


def _subject(text: str) -> str:
    subject = text.strip()
    if CONTROL.search(subject):
        raise RequestError("the subject holds a line break or another control character")
    if len(subject) > MAX_SUBJECT_CHARS:
        raise RequestError(f"the subject is longer than {MAX_SUBJECT_CHARS} characters")
    return subject


def _text(payload: Mapping[str, Any], field: str) -> str:
    value = payload.get(field)
    if not isinstance(value, str | None):
        raise RequestError(f"the payload's {field} must be text")
    return value if value and not value.isspace() else ""


def _file_names(payload: Mapping[str, Any]) -> list[str]:
    value = payload.get("attachments")
    # Not at commas, which file names often have.
    return _texts("attachments", re.split(r"[;\r\n]", value) if isinstance(value, str) else value)


def _copies(payload: Mapping[str, Any], field: str) -> list[Mailbox]:
    value = payload.get(field)
    entries = _texts(field, split(value) if isinstance(value, str) else value)
    if len(entries) > MAX_COPIES:
        raise RequestError(f"the payload's {field} has more than {MAX_COPIES} addresses")
    return [
        _mailbox(f"entry {n} of {field}", entry)
        for n, entry in enumerate(entries, 1)
        if entry.strip()
    ]


def _texts(field: str, value: object) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
        raise RequestError(f"the payload's {field} must be text or a list of texts")
    return value


def _mailbox(what: str, text: str) -> Mailbox:
    try:
        return mailbox(text)
    except ValueError as error:
        raise RequestError(f"{what} {error}") from None
