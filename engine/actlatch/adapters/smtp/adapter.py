"""The SMTP adapter: one message for one attempt, to all recipients or to none.

`letter` reads the request, `message` writes the message, and `dialogue` says what each reply means.
`connection` keeps a connection inside its deadline, and `pool` keeps it for the next message.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from actlatch.adapters.credentials import must_hide
from actlatch.adapters.http.oauth import TokenCache
from actlatch.adapters.http.options import HttpOptions
from actlatch.adapters.http.request import build_token_request
from actlatch.adapters.smtp.addresses import Mailbox, mailbox
from actlatch.adapters.smtp.letter import Letter, compose, outline
from actlatch.adapters.smtp.options import SmtpOptions, header_value, host_name, port_number
from actlatch.adapters.spec import Composed
from actlatch.model.adapter import Attempt
from actlatch.model.errors import NoBytesLeft, NotSent, RequestError
from actlatch.model.request import Request
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options
from actlatch.policy.variables import expand

if TYPE_CHECKING:
    from actlatch.adapters.smtp.dialogue import Login

T = TypeVar("T")

_UNSET = Mailbox("", "unset@variable.invalid")


class SmtpAdapter:
    """Safe to share between threads and across a fork. Making one touches nothing outside."""

    def __init__(self, operation: Operation) -> None:
        from actlatch.adapters.smtp.pool import Pool

        self._options: SmtpOptions = read_options(operation)
        self._folder = operation.folder
        self._pool = Pool()
        self._tokens = TokenCache(operation.timeout)

    def targets(self, request: Request) -> list[str]:
        """The whole envelope, bare and in lower case. Raises `RequestError` for a bad request."""
        return [address.lower() for address in outline(request, self._options).envelope]

    def submit(self, request: Request, attempt: Attempt) -> dict[str, Any]:
        """Return a receipt, or raise `NotSent`, `Refused` or `InDoubt`."""
        try:
            letter = compose(request, self._options, self._folder)
        except RequestError:
            raise NoBytesLeft("invalid_input") from None
        return self._send(letter, request, attempt)

    def close(self) -> None:
        self._pool.close()

    def _actlatch_compose(self, request: Request) -> Composed | None:
        """For the engine, which sends the very bytes that its guards saw."""
        if not self._options.has_templates and self._options.attachments_dir is None:
            return None
        letter = compose(request, self._options, self._folder)
        return Composed(letter.contents, partial(self._send, letter))

    def _send(self, letter: Letter, _request: Request, attempt: Attempt) -> dict[str, Any]:
        from actlatch.adapters.smtp import message
        from actlatch.adapters.smtp.dialogue import Server, deliver

        options = self._options
        letterhead = message.Letterhead(
            _filled("sender", options.sender, mailbox),
            _filled("reply_to", options.reply_to, mailbox) if options.reply_to else None,
            {name: _filled("header", text, header_value) for name, text in options.headers.items()},
        )
        login = self._login(attempt)
        server = Server(
            host=_filled("host", options.host, host_name),
            port=_filled("port", options.port_text, port_number),
            tls=options.tls,
            ca_file=options.ca_file and str(self._folder / expand(options.ca_file)),
            login=login,
        )
        data = message.write(letter, letterhead, attempt.key)
        envelope = letter.envelope
        try:
            status = deliver(server, self._pool, letterhead.sender.address, envelope, data, attempt)
        except NotSent as failure:
            if login is not None and failure.code.startswith("auth_5"):
                self._tokens.forget(login.secret)
            raise
        return {"smtp_status": status, "recipients": len(envelope)}

    def _login(self, attempt: Attempt) -> "Login | None":
        from actlatch.adapters.smtp.dialogue import Login

        options = self._options
        if options.username is None:
            return None
        username = expand(options.username).strip()
        if options.oauth is None:
            # A secret that was read from a file often ends in a line break.
            secret = expand(options.password or options.token or "").rstrip("\r\n")
            return Login(username, secret, is_token=options.password is None)
        by_http, needs_tls = HttpOptions(url=options.oauth.token_url), options.tls != "none"
        asking = build_token_request(by_http, options.oauth, needs_tls, self._folder)
        deadline = time.monotonic() + attempt.seconds_left
        token = self._tokens.get(asking, deadline, lambda: attempt.cancelled)
        return Login(username, token, is_token=True)


def preview(operation: Operation, request: Request, key: str) -> bytes:
    """The message with its `Bcc`. Any header may hold a credential, so none is filled in."""
    from actlatch.adapters.smtp import message

    def address(template: str) -> Mailbox:
        try:
            return _filled("", template, mailbox)
        except NoBytesLeft:
            return _UNSET

    options: SmtpOptions = read_options(operation)
    letterhead = message.Letterhead(
        address(options.sender),
        address(options.reply_to) if options.reply_to else None,
        {name: "..." if must_hide(name) else text for name, text in options.headers.items()},
    )
    letter = compose(request, options, operation.folder)
    return message.write(letter, letterhead, key, with_bcc=True)


def _filled(key: str, template: str, read: Callable[[str], T]) -> T:
    try:
        return read(expand(template))
    except ValueError:
        raise NoBytesLeft(f"bad_{key}") from None
