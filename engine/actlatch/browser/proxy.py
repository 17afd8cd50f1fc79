"""The proxy on loopback. It reads each request whole, and only a verdict to pass sends it on.

No tunnel is blind: TLS ends here. A connection carries one request, so no reply is ever mistaken
for another's. Any error closes the connection with nothing sent.
"""

import logging
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

import attrs
import h11

from actlatch.browser import script
from actlatch.browser.certificates import CertificateAuthority
from actlatch.browser.connection import Sockets, Wire
from actlatch.browser.gate import Gate
from actlatch.browser.held import Held
from actlatch.browser.judge import Judge
from actlatch.browser.message import Message
from actlatch.browser.upstream import HTML, forward
from actlatch.model.errors import ActlatchError

MAX_BODY_BYTES = 128 * 2**20

_HOST = "127.0.0.1"
_TLS_HANDSHAKE = b"\x16"
_log = logging.getLogger("actlatch")


class Proxy:
    def __init__(
        self, judge: Judge, ca: CertificateAuthority, trust: Callable[[], ssl.SSLContext], port: int
    ) -> None:
        self._judge, self._ca, self._trust = judge, ca, trust
        self._sockets = Sockets()
        self._stopped = threading.Event()
        try:
            self._listener = socket.create_server((_HOST, port), backlog=512)
        except (OSError, OverflowError) as error:
            raise ActlatchError(f"The guard cannot listen on port {port}: {error}") from None
        self.url = f"http://{_HOST}:{self._listener.getsockname()[1]}"
        self._acceptor = threading.Thread(target=self._accept, name="actlatch-guard", daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        self._stopped.set()
        self._judge.close_gate()
        self._sockets.cut()
        # Closing a socket does not wake the thread that waits in accept(). A connection does.
        with suppress(OSError):
            socket.create_connection(self._listener.getsockname()).close()
        self._acceptor.join()
        self._listener.close()

    def _accept(self) -> None:
        while not self._stopped.is_set():
            try:
                stream, _ = self._listener.accept()
            except OSError:
                # Out of descriptors, most likely, until some connection ends.
                self._stopped.wait(0.05)
            else:
                threading.Thread(target=self._serve, args=(stream,), daemon=True).start()

    def _serve(self, stream: socket.socket) -> None:
        try:
            with suppress(OSError, h11.ProtocolError), self._sockets.watch(stream):
                self._converse(Wire(stream, h11.SERVER))
        except Exception as error:
            _log.warning("The guard dropped a request after %s.", type(error).__name__)

    def _converse(self, browser: Wire) -> None:
        if not isinstance(head := browser.receive(), h11.Request):
            return
        target = head.target.decode()
        if head.method == b"CONNECT":
            url = urlsplit(f"//{target}")
            self._tunnel(
                browser, Message("CONNECT", "https", url.hostname or "", url.port or 0, "")
            )
        elif (url := urlsplit(target)).scheme == "http" and url.hostname:
            rest = target[len(f"http://{url.netloc}") :]
            place = Message("", "http", url.hostname, url.port or 80, "")
            self._handle(browser, head, place, rest if rest.startswith("/") else f"/{rest}")
        else:
            browser.reply(400, script.notice("This is the actlatch guard, an HTTP proxy."), HTML)

    def _tunnel(self, outer: Wire, tunnel: Message) -> None:
        outer.receive()
        outer.send(h11.Response(status_code=200, headers=[]))
        stream = outer.stream
        if outer.parser.trailing_data[0]:
            self._judge.hold(tunnel, "not_allowed")
            return
        secure = stream.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE
        if secure:
            stream = self._ca.context_for(tunnel.host).wrap_socket(stream, server_side=True)
        with stream:
            browser = Wire(stream, h11.SERVER)
            head = None
            with suppress(h11.RemoteProtocolError):
                head = browser.receive()
            if isinstance(head, h11.ConnectionClosed):
                return
            # Only ws:// has a reason to be in a tunnel without TLS.
            if (
                isinstance(head, h11.Request)
                and head.target.startswith(b"/")
                and (secure or b"upgrade" in dict(head.headers))
            ):
                place = attrs.evolve(tunnel, scheme="https" if secure else "http")
                self._handle(browser, head, place, head.target.decode())
            else:
                self._judge.hold(tunnel, "not_allowed")

    def _handle(self, browser: Wire, head: h11.Request, place: Message, target: str) -> None:
        headers = tuple(head.headers.raw_items())
        message = attrs.evolve(place, method=head.method.decode(), target=target, headers=headers)
        # A page on another origin may read the proxy's own replies, and so see the 403.
        shared = {
            "Access-Control-Allow-Origin": message.header("origin") or "*",
            "Access-Control-Allow-Credentials": "true",
        }
        if (body := _body(browser, message)) is None:
            self._judge.hold(message, "not_allowed")
            text = f"actlatch held a request of over {MAX_BODY_BYTES // 2**20} MiB."
            browser.reply(413, script.notice(text), HTML | shared)
            return
        message = attrs.evolve(message, body=body)
        if message.path.startswith(script.PATH):
            kind = {"Content-Type": "application/json", "Cache-Control": "no-store"}
            browser.reply(200, script.answer(message, self._judge), kind | shared)
            return
        verdict = self._judge.decide(message)
        if isinstance(verdict, Held):
            capture = self._judge.capture
            if (
                capture
                and capture.keeps_page
                and verdict.reason == "final"
                and message.is_navigation
            ):
                browser.reply(204, b"", {})
            else:
                browser.reply(403, script.held_page(verdict), HTML | shared)
        elif verdict == "ignore":
            browser.reply(403, b"", shared)
        elif verdict == "preflight":
            granted = {
                "Access-Control-Allow-Methods": message.header("access-control-request-method"),
                "Access-Control-Allow-Headers": message.header("access-control-request-headers"),
                "Access-Control-Max-Age": "0",
            }
            browser.reply(200, b"", granted | shared)
        else:
            forward(
                message,
                browser,
                verdict if isinstance(verdict, Gate) else None,
                sockets=self._sockets,
                trust=self._trust,
                on_page=self._judge.page_loaded,
            )


def _body(browser: Wire, message: Message) -> bytes | None:
    """None if it is too long."""
    if int(message.header("content-length").partition(",")[0] or 0) > MAX_BODY_BYTES:
        return None
    if browser.parser.they_are_waiting_for_100_continue:
        browser.send(h11.InformationalResponse(status_code=100, headers=[]))
    body = bytearray()
    while isinstance(event := browser.receive(), h11.Data):
        body += event.data
        if len(body) > MAX_BODY_BYTES:
            return None
    return bytes(body)
