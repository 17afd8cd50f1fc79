"""The tutorial's stand-ins: a month of invoices, and a mail server that delivers nothing.

It writes `invoices.xlsx` and `pdf/` into the current folder, and then serves on loopback until
Ctrl-C. It needs `pip install aiosmtpd`.
"""

import asyncio
import email
from contextlib import suppress
from datetime import date
from pathlib import Path

import xlsxwriter
from aiosmtpd.smtp import SMTP

NUMBERS = [f"INV-{n:04}" for n in range(1, 501)]
CUSTOMERS = ["Smith & Sons", "Café Zoë", "<b>Bold</b> Ltd", "O'Hara {{ 7 * 7 }}"]
UNANSWERED = 250


def pdf(text):
    """One page with one line."""
    stream = f"BT /F1 24 Tf 72 720 Td ({text}) Tj ET"
    font = "<< /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >>"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 /MediaBox [0 0 595 842] >>",
        f"<< /Type /Page /Parent 2 0 R /Contents 4 0 R /Resources << /Font {font} >> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
    ]
    body, index = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for n, each in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{n} 0 obj\n{each}\nendobj\n"
    end = f"trailer\n<< /Size 5 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + index + end).encode()


def write_invoices():
    Path("pdf").mkdir()
    with xlsxwriter.Workbook("invoices.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet("March")
        sheet.merge_range("A1:E1", "Invoices for March", book.add_format({"bold": True}))
        sheet.write_row("A3", ["Invoice No", "Customer", "E-mail", "Amount", "Due"])
        for n, number in enumerate(NUMBERS, 1):
            customer, address = CUSTOMERS[n % len(CUSTOMERS)], f"customer{n}@example.com"
            sheet.write_row(n + 2, 0, [number, customer, address, n * 2.5, date(2030, 4, 30)])
            Path("pdf", f"{number}.pdf").write_bytes(pdf(f"Invoice {number}"))


class Mailroom:
    """Keeps every message, and never answers for one of them."""

    def __init__(self):
        self.envelopes = []

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        count, message = len(self.envelopes), email.message_from_bytes(envelope.content)
        print(f"{count}: {message['Subject']!r} {message['Message-ID']!r}", flush=True)
        if count == UNANSWERED:
            print("This one gets no answer. Kill the run now.", flush=True)
            await asyncio.Event().wait()
        return "250 OK"


async def main():
    mailroom = Mailroom()
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(mailroom, hostname="localhost"), "127.0.0.1", 0
    )
    print(f"export SMTP_PORT={server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    if not Path("invoices.xlsx").exists():
        write_invoices()
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
