"""One SMTP transaction, and what each way of ending it proves.

"Not sent" rests on no byte of the message having been written, on its final dot having been held
back, or on a refusal of the whole account. Codes are made of a step and a number, since a server's
text repeats addresses.

A connection that has carried a message may have gone stale, or have reached a limit of its session.
So whatever stops it before the message's first byte is no verdict: a new connection is asked.
"""

import re
import time
from base64 import b64encode
from contextlib import suppress

import attrs

from actlatch.adapters.smtp.connection import Connection
from actlatch.adapters.smtp.pool import Pool
from actlatch.adapters.tls import trust
from actlatch.model.adapter import Attempt
from actlatch.model.errors import AdapterSignal, InDoubt, NoBytesLeft, NotSent, Refused, StoreError

_LONGEST_MARGIN_S = 0.5
# A firewall may have dropped an idle connection without a word.
_LONGEST_PROBE_S = 2.0

# Permanent by their number, but about the session or the login, and not about this message.
_SET_UP = frozenset({500, 502, 503, 504, 521, 530, 534, 535, 538})
# Some servers keep their refusal of the sender until they hear a recipient.
_BAD_SENDER = re.compile(rb"5\.1\.[78]\b")
# The account may not send at all, so the next message would fare no better.
_ACCOUNT_REFUSED = re.compile(
    rb"""
      5\d\d\ 5\.(4\.5 | 1\.90 | 7\.233)\b          # a daily quota: Gmail, Microsoft 365
    | 5\d\d\ 5\.2\.0\ \S*SubmissionQuotaExceeded   # the same, at Microsoft 365
    | 5\d\d\ 5\.7\.(705 | 708)\b                  # the organisation or its address is blocked
    | 454\ Throttling\ failure                    # Amazon SES, which drops the message
    """,
    re.VERBOSE,
)
# Other numbers that start with 2 answer other commands: 221 is a goodbye.
_ACCEPTED = frozenset({250, 251, 252})
_TOO_LARGE = 552


@attrs.frozen(repr=False)
class Login:
    username: str
    secret: str
    is_token: bool


@attrs.frozen(kw_only=True, repr=False)
class Server:
    """Where to connect and how, with every variable filled in."""

    host: str
    port: int
    tls: str
    ca_file: str | None
    login: Login | None


def deliver(
    server: Server, pool: Pool, sender: str, recipients: list[str], message: bytes, attempt: Attempt
) -> int:
    """The status that accepted the message. Otherwise raises `NotSent`, `Refused` or `InDoubt`."""
    dialogue = _Dialogue(server, pool, attempt)
    used = pool.take(server)
    ending = dialogue.transact(used, sender, recipients, message)
    if used is not None and isinstance(ending, AdapterSignal) and dialogue.may_start_over:
        ending = dialogue.transact(None, sender, recipients, message)
    if isinstance(ending, int):
        return ending
    if isinstance(ending, NotSent) and not dialogue.has_begun_the_envelope:
        ending = NoBytesLeft(ending.code)
    # Raised out here, so that the library's error, which may quote the server, is not chained.
    raise ending


class _Dialogue:
    _line: Connection

    def __init__(self, server: Server, pool: Pool, attempt: Attempt) -> None:
        self._server, self._pool, self._attempt = server, pool, attempt
        seconds = attempt.seconds_left
        self._deadline = time.monotonic() + seconds
        # What is known early is said early, while the engine still waits to hear it.
        self._early = self._deadline - min(_LONGEST_MARGIN_S, seconds / 5)
        self._step = "connect"
        self.has_begun_the_envelope = False
        self._written = False
        self._may_quit = True

    @property
    def may_start_over(self) -> bool:
        return not (self._written or self._attempt.cancelled) and time.monotonic() < self._early

    def transact(
        self, used: Connection | None, sender: str, recipients: list[str], message: bytes
    ) -> int | AdapterSignal:
        """One try, on `used` or else on a new connection."""
        self._line = used or Connection(self._early)
        self._step, self._may_quit = "connect", True
        status = None
        try:
            if used is None:
                self.greet()
                self.log_in()
            else:
                self.probe()
            self.address(sender, recipients, len(message))
            status = self.send(message)
            return status
        except AdapterSignal as signal:
            return signal
        except Exception as error:
            return self.failure(error)
        finally:
            if status is not None:
                self._pool.give_back(self._server, self._line, self._early)
            elif self._may_quit:
                self._line.hang_up(self._early)
            else:
                self._line.drop()

    def probe(self) -> None:
        now = time.monotonic()
        self._line.deadline = now + min(_LONGEST_PROBE_S, (self._early - now) / 4)
        self._require(self._line.docmd("RSET")[0], 250)
        self._line.deadline = self._early
        self._attempt.mark("connected")

    def greet(self) -> None:
        server, line = self._server, self._line
        context = None if server.tls == "none" else trust(server.ca_file)
        line.open(server.host, server.port)
        if context and server.tls == "ssl":
            self._step = "tls"
            line.secure(context, server.host)
        self._step = "greeting"
        self._require(line.getreply()[0], 220)
        if line.ehlo()[0] != 250:
            self._require(line.helo()[0], 250)
        if context and server.tls == "starttls":
            self._step = "tls"
            if not line.has_extn("starttls"):
                raise NotSent("tls_not_offered")
            self._require(line.docmd("STARTTLS")[0], 220)
            line.secure(context, server.host)
            self._require(line.ehlo()[0], 250)
        self._attempt.mark("connected")

    def log_in(self) -> None:
        """One try, in UTF-8. `smtplib.login` takes only ASCII, and repeats a wrong password."""
        if self._server.login is None:
            return
        self._step = "auth"
        line, (username, secret, is_token) = self._line, attrs.astuple(self._server.login)
        offered = line.esmtp_features.get("auth", "").upper().split()
        if is_token and "XOAUTH2" in offered:
            # On a line of its own, since a token is longer than a command may be.
            self._require(line.docmd("AUTH XOAUTH2")[0], 334)
            status = line.docmd(_base64(f"user={username}\1auth=Bearer {secret}\1\1"))[0]
            if status == 334:
                # The server has described an error, and gives its number after an empty line.
                status = line.docmd("")[0]
        elif not is_token and "PLAIN" in offered:
            status = line.docmd("AUTH PLAIN", _base64(f"\0{username}\0{secret}"))[0]
        elif not is_token and "LOGIN" in offered:
            self._require(line.docmd("AUTH LOGIN")[0], 334)
            self._require(line.docmd(_base64(username))[0], 334)
            status = line.docmd(_base64(secret))[0]
        else:
            raise NotSent("auth_not_offered")
        self._require(status, 235)

    def address(self, sender: str, recipients: list[str], size: int) -> None:
        self._step, self.has_begun_the_envelope = "sender", True
        stated_size = f" SIZE={size}" if self._line.has_extn("size") else ""
        status, text = self._line.docmd(f"MAIL FROM:<{sender}>{stated_size}")
        _stop_if_account_refused(status, text)
        if status == _TOO_LARGE:
            raise Refused(f"size_{status}")
        self._require(status, 250)
        self._step = "recipient"
        for n, recipient in enumerate(recipients, 1):
            status, text = self._line.docmd(f"RCPT TO:<{recipient}>")
            _stop_if_account_refused(status, text)
            if status not in (250, 251):
                raise _refusal(f"recipient_{status}:{n}", status, text)
        self._attempt.mark("recipients accepted")

    def send(self, message: bytes) -> int:
        self._step = "data"
        line = self._line
        data = re.sub(rb"(?m)^\.", b"..", message.removesuffix(b"\r\n")) + b"\r\n"
        self._attempt.mark("sending the message")
        self._stop_if_cancelled()
        status, text = line.docmd("DATA")
        _stop_if_account_refused(status, text)
        if status != 354:
            raise _refusal(f"data_{status}", status, text)
        # From here on, a QUIT would be a line of the message.
        self._may_quit = False
        if time.monotonic() >= self._early:
            raise TimeoutError
        self._stop_if_cancelled()
        self._written, line.deadline = True, self._deadline
        line.send(data)
        # A server discards a message whose connection closes before the dot.
        self._stop_if_cancelled()
        line.send(b".\r\n")
        # The verdict is worth more than the mark.
        with suppress(StoreError):
            self._attempt.mark("sent the message, awaiting the reply")
        status, text = line.getreply()
        self._may_quit = True
        if status in _ACCEPTED:
            return status
        _stop_if_account_refused(status, text)
        if 500 <= status < 600 and status not in _SET_UP:
            raise _refusal(f"message_{status}", status, text)
        # A relay says 451 when its filter has the message but is slow, a server that shuts down
        # says 421 at any moment, and a complaint about the session is no verdict on the message.
        raise InDoubt(f"message_{status}" if 200 <= status < 600 else "reply_unreadable")

    def failure(self, error: Exception) -> AdapterSignal:
        self._may_quit = False
        late = time.monotonic() >= self._line.deadline
        if self._written:
            return InDoubt("reply_timeout" if late else "reply_lost", timed_out=late)
        if isinstance(error, StoreError):
            return NotSent("mark_failed")
        return NotSent(f"{self._step}_{'timeout' if late else 'failed'}")

    def _stop_if_cancelled(self) -> None:
        if self._attempt.cancelled:
            raise NotSent("cancelled")

    def _require(self, status: int, wanted: int) -> None:
        if status != wanted:
            raise NotSent(f"{self._step}_{status if status > 0 else 'failed'}")


def _stop_if_account_refused(status: int, text: bytes) -> None:
    if _ACCOUNT_REFUSED.match(b"%d %s" % (status, text)):
        raise NotSent(f"account_{status}")


def _refusal(code: str, status: int, text: bytes) -> AdapterSignal:
    permanent = 500 <= status < 600 and status not in _SET_UP and not _BAD_SENDER.match(text)
    return Refused(code) if permanent else NotSent(code)


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()
