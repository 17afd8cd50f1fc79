"""The SMTP adapter: one connection and one message for one attempt, to all recipients or to none.

`message` reads the request and writes the message, `dialogue` says what each reply
means, and `connection` keeps the connection inside its deadline.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from actlatch.adapters.smtp import message
from actlatch.adapters.smtp.addresses import mailbox
from actlatch.adapters.smtp.options import SmtpOptions, host_name, port_number
from actlatch.model.adapter import Attempt
from actlatch.model.errors import NoBytesLeft, RequestError
from actlatch.model.request import Request
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options
from actlatch.policy.variables import expand

T = TypeVar("T")


class SmtpAdapter:
    """Safe to share between threads and across a fork. Making one touches nothing outside."""

    def __init__(self, operation: Operation) -> None:
        self._options: SmtpOptions = read_options(operation)
        self._folder = operation.folder

    def targets(self, request: Request) -> list[str]:
        """The whole envelope, bare and in lower case. Raises `RequestError` for a bad request."""
        return [address.lower() for address in message.read(request).envelope]

    def submit(self, request: Request, attempt: Attempt) -> dict[str, Any]:
        """Return a receipt, or raise `NotSent`, `Refused` or `InDoubt`."""
        from actlatch.adapters.smtp.dialogue import Server, deliver

        try:
            letter = message.read(request)
        except RequestError:
            raise NoBytesLeft("invalid_input") from None
        options = self._options
        sender = _filled("sender", options.sender, mailbox)
        login = None
        if options.username is not None and options.password is not None:
            # A secret that was read from a file often ends in a line break.
            login = (expand(options.username).strip(), expand(options.password).rstrip("\r\n"))
        server = Server(
            host=_filled("host", options.host, host_name),
            port=_filled("port", options.port_text, port_number),
            tls=options.tls,
            ca_file=options.ca_file and str(self._folder / expand(options.ca_file)),
            login=login,
        )
        data = message.write(letter, sender, attempt.key)
        envelope = letter.envelope
        status = deliver(server, sender.address, envelope, data, attempt)
        return {"smtp_status": status, "recipients": len(envelope)}


def _filled(key: str, template: str, read: Callable[[str], T]) -> T:
    try:
        return read(expand(template))
    except ValueError:
        raise NoBytesLeft(f"bad_{key}") from None
