"""Send a reminder for each row of a spreadsheet, twice over, and count what arrives.

The mail server is a real one on loopback, which delivers nothing: `pip install aiosmtpd`.
"""

import asyncio
import os
import tempfile
from pathlib import Path

from aiosmtpd.smtp import SMTP

from actlatch import Engine, Policy, read_requests

HERE = Path(__file__).parent


class Mailroom:
    """Keeps the envelope of each message, and knows that one mailbox is closed."""

    def __init__(self):
        self.envelopes = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address == "closed@example.com":
            return "550 5.1.1 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        return "250 OK"


def send_reminders(store):
    requests = read_requests(
        HERE / "invoices.csv",
        operation="remind",
        id="remind:{Invoice No}",
        target="{E-mail}",
        fields={
            "subject": "Invoice {Invoice No} is due",
            "text": "Dear {Customer},\n\nPlease pay {Amount} EUR for invoice {Invoice No}.",
            "cc": "{Copy to}",
        },
    )
    with Engine(Policy.load(HERE / "actlatch.toml"), store=store) as engine:
        for request in requests:
            outcome = engine.run(request)
            notes = [outcome.reason, outcome.code, outcome.replayed and "replayed"]
            print(" ", outcome.id, outcome.state, *filter(None, notes))


async def main():
    mailroom = Mailroom()
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(mailroom, hostname="localhost"), "127.0.0.1", 0
    )
    os.environ["SMTP_PORT"] = str(server.sockets[0].getsockname()[1])
    async with server:
        # A real run keeps its store: that is what remembers who has been written to.
        with tempfile.TemporaryDirectory() as folder:
            for title in ("First run", "Second run"):
                print(title)
                await asyncio.to_thread(send_reminders, Path(folder, "actlatch.db"))
    print(f"The server has {len(mailroom.envelopes)} messages")
    for envelope in mailroom.envelopes:
        print(" ", *envelope.rcpt_tos)


if __name__ == "__main__":
    asyncio.run(main())
