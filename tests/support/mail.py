"""A real mail server on loopback, and an engine that sends to it."""

import asyncio
import email
import email.policy
import ssl
import threading
import time
from contextlib import ExitStack

import pytest
import trustme
from aiosmtpd.smtp import SMTP, AuthResult

from actlatch import Engine, Policy, Request
from actlatch.adapters.smtp.adapter import SmtpAdapter
from actlatch.model.adapter import Attempt

ALLOWED = 'targets = ["*@Example.com"]\ndeny_targets = ["CEO@example.com"]\n'
PLAIN = 'tls = "none"'
LOGIN = 'username = "bot"\npassword = "${SMTP_PASSWORD}"\n'
PASSWORD = "pässword 1"


class Session(SMTP):
    """aiosmtpd, except that the reply to a step can be swapped for a text or a coroutine."""

    step = "greeting"
    # This connection's own, in place of the server's.
    faults = None

    async def push(self, status):
        box = self.event_handler
        fault = (self.faults or box.faults).get(self.step)
        if callable(fault):
            await fault(self)
        else:
            await super().push(fault or status)
        if self.step == "DATA":
            self.step = "message"

    async def smtp_EHLO(self, hostname):
        self.step = "EHLO"
        await super().smtp_EHLO(hostname)

    async def smtp_RSET(self, arg):
        self.step = "RSET"
        await super().smtp_RSET(arg)

    async def smtp_MAIL(self, arg):
        self.step = "MAIL"
        await super().smtp_MAIL(arg)

    async def smtp_RCPT(self, arg):
        self.step = arg
        await super().smtp_RCPT(arg)

    async def smtp_DATA(self, arg):
        self.step = "DATA"
        await super().smtp_DATA(arg)

    async def smtp_QUIT(self, arg):
        self.step = "QUIT"
        await super().smtp_QUIT(arg)


async def drop(session):
    session.transport.close()


async def hang(session):
    await asyncio.Event().wait()


async def drip(session):
    while True:
        session.transport.write(b"250-wait\r\n")
        await asyncio.sleep(0.02)


async def flood(session):
    session.transport.write(b"250-more\r\n" * 20_000)
    await hang(session)


async def cut_short(session):
    session.transport.write(b"451")
    session.transport.close()


class Box:
    """A mail server on loopback, with all that reached it."""

    def __init__(self, loop, context=None, **options):
        self.envelopes, self.logins, self.faults, self.sessions = [], [], {}, []

        def session():
            made = Session(self, hostname="mail", authenticator=self.check, loop=loop, **options)
            self.sessions.append(made)
            return made

        start = loop.create_server(session, "127.0.0.1", 0, ssl=context)
        self.server = asyncio.run_coroutine_threadsafe(start, loop).result()
        self.port = self.server.sockets[0].getsockname()[1]

    @property
    def connections(self):
        return len(self.sessions)

    def check(self, server, session, envelope, mechanism, data):
        self.logins.append(mechanism)
        right = (data.login, data.password) == (b"bot", PASSWORD.encode())
        return AuthResult(success=right, handled=False)

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        return "250 queued for ana@example.com"


def parse(data):
    return email.message_from_bytes(data, policy=email.policy.default)


@pytest.fixture
def serve():
    loop, boxes = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def start(context=None, **options):
        boxes.append(Box(loop, context, **options))
        return boxes[-1]

    async def stop():
        for box in boxes:
            box.server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    yield start
    asyncio.run_coroutine_threadsafe(stop(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def box(serve):
    return serve()


@pytest.fixture
def certificate(tmp_path):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")

    def issue(name="127.0.0.1"):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        ca.issue_cert(name).configure_cert(context)
        return context

    return issue


def policy(port, options=PLAIN, rules=""):
    return (
        f'mode = "live"\n[operations.mail]\nadapter = "smtp"\n{ALLOWED}{rules}\n'
        f'[operations.mail.options]\nhost = "127.0.0.1"\nport = {port}\n'
        f'sender = "Bot <bot@example.org>"\n{options}'
    )


@pytest.fixture
def engine(tmp_path):
    with ExitStack() as stack:

        def make(port, options=PLAIN, rules="", mode=None):
            (tmp_path / "actlatch.toml").write_text(policy(port, options, rules))
            return stack.enter_context(Engine(Policy.load(tmp_path / "actlatch.toml"), mode=mode))

        yield make


def adapter(port):
    return SmtpAdapter(Policy.parse(policy(port)).operations["mail"])


def attempt(seconds, mark=lambda _mark: None):
    return Attempt("key", time.monotonic() + seconds, mark)


def mail(id="a", to="ana@example.com", **payload):
    return Request(id, "mail", to, {"subject": "Hi", "text": "Hello", **payload})


def brief(outcome):
    return outcome.state, outcome.code
