"""The SMTP adapter, as the registry knows it."""

import re
from collections.abc import Iterator
from typing import Any

from actlatch.adapters.credentials import fill_except_credentials, is_credential
from actlatch.adapters.smtp.options import SmtpOptions
from actlatch.adapters.spec import AdapterSpec, Changes, Fill, Preview
from actlatch.model.errors import RequestError
from actlatch.model.request import Request
from actlatch.model.states import Mode
from actlatch.model.text import printable
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options

_ADDRESS_GLOB = re.compile(r"(?=.*[@*?\[])(?!@)(?!.*[<>,;:\"])[!-~]+(?<![.@])")

_TEMPLATES = ("subject", "text_file", "html_file", "attachments")
_MEANINGS = {
    "subject": "Messages may have another subject",
    "text_file": "Messages may have another text",
    "html_file": "Messages may have another HTML body",
    "attachments": "Messages may carry other files",
    "attachments_dir": "Files from another folder may be sent",
    "reply_to": "Replies may go to another address",
    "headers": "A mail server may treat messages differently",
}


class SmtpSpec(AdapterSpec):
    options_class = SmtpOptions
    can_read = False
    folds_case = True

    def check_glob(self, glob: str) -> None:
        if not _ADDRESS_GLOB.fullmatch(glob):
            raise ValueError(
                'can match no address. Write a bare one in ASCII, or a glob such as "*@example.com"'
            )

    def make(self, operation: Operation) -> object:
        from actlatch.adapters.smtp.adapter import SmtpAdapter

        return SmtpAdapter(operation)

    def destination(self, operation: Operation, fill: Fill) -> object:
        options = read_options(operation)
        place: list[object] = [
            fill(str(part)) for part in (options.host, options.port, options.sender)
        ]
        headers = {
            name.lower(): "" if is_credential(name) else fill_except_credentials(text, fill)
            for name, text in options.headers.items()
        }
        if options.reply_to or headers:
            place += [fill(options.reply_to or ""), headers]
        return place

    def approval_covers(self, operation: Operation, request: Request) -> str:
        from actlatch.adapters.smtp.letter import attachment_names

        options: SmtpOptions = read_options(operation)
        made = ["subject"] * bool(options.subject) + ["body"] * options.has_body
        parts = [f"the {' and '.join(made)} from the policy's templates"] * bool(made)
        try:
            if names := attachment_names(request, options):
                parts.append(f"the attachments {', '.join(printable(n, 200) for n in names)}")
        except RequestError:
            parts.append("attachments that this policy cannot name")
        if not parts:
            return ""
        return (
            f"Not shown here, and as of the hold: {', and '.join(parts)}. "
            "To read the message, run its file with --preview."
        )

    def check_row(self, operation: Operation, request: Request) -> None:
        from actlatch.adapters.smtp.letter import compose, outline

        options = read_options(operation)
        try:
            outline(request, options)
        except RequestError:
            # A bad address denies its own row, and the others go.
            return
        compose(request, options, operation.folder)

    def preview(self, operation: Operation, request: Request, key: str) -> Preview:
        from actlatch.adapters.smtp.adapter import preview

        return Preview(".eml", preview(operation, request, key))

    def changes(self, old: Operation, new: Operation, names: list[str]) -> Changes:
        for name in names:
            if name == "attachments_dir" and name not in new.options:
                yield "narrower", "Messages can no longer carry files."
            elif name in _MEANINGS:
                yield "wider", f"{_MEANINGS[name]}, since {name} changed."
        if others := [name for name in names if name not in _MEANINGS]:
            yield from super().changes(old, new, others)

    def literal_texts(self, key: str, value: Any) -> list[str]:
        return [] if key in _TEMPLATES else super().literal_texts(key, value)

    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        yield from super().warnings(operation, mode)
        yield from _file_warnings(operation)
        if operation.idempotent_for is not None:
            yield (
                "has idempotent_for, but mail servers do not drop a repeated Message-ID, "
                "so a message may arrive twice"
            )
        if operation.absent_after is not None:
            yield (
                "has absent_after, but a mail server cannot be asked, so it releases nothing "
                "unless a program gives the engine a verify function"
            )


def _file_warnings(operation: Operation) -> Iterator[str]:
    from actlatch.adapters.smtp.letter import templates

    options: SmtpOptions = read_options(operation)
    try:
        for template in templates(options, operation.folder):
            template.compiled()
    except RequestError as error:
        yield f"can send nothing, since {error}"
    if options.attachments_dir is not None:
        folder = operation.folder / options.attachments_dir
        if not folder.is_dir():
            yield "has an attachments_dir that is not a folder"
        elif operation.folder.resolve().is_relative_to(folder.resolve()):
            yield "has the policy inside its attachments_dir, so a request can attach the policy"


SPEC = SmtpSpec()
