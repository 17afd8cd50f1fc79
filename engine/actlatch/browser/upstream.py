"""Send one request to the site, once, on a connection of its own, and relay the reply."""

import socket
import ssl
from collections.abc import Callable, Iterable
from contextlib import ExitStack

import h11

from actlatch.browser import script
from actlatch.browser.connection import Sockets, Wire, splice
from actlatch.browser.gate import Gate
from actlatch.browser.message import Message
from actlatch.browser.rule_syntax import WEBSOCKET

HTML = {"Content-Type": "text/html; charset=utf-8"}

_CONNECT_S = 30
_SILENCE_S = 600
# These concern one hop. Alt-Svc would invite the browser to use QUIC.
_NOT_RELAYED = {
    *(b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te"),
    *(b"trailer", b"transfer-encoding", b"upgrade", b"expect", b"host", b"alt-svc"),
}
_POLICIES = (b"content-security-policy", b"content-security-policy-report-only")

Headers = list[tuple[bytes, bytes]]


def forward(
    message: Message,
    browser: Wire,
    gate: Gate | None,
    *,
    sockets: Sockets,
    trust: Callable[[], ssl.SSLContext],
    on_page: Callable[[], None],
) -> None:
    """Every failure gets a 502: Chromium answers a bare close by sending the request again."""
    with ExitStack() as stack:
        if gate:
            stack.callback(gate.finish)
        failure = "could not reach the site. Nothing was sent."
        try:
            address = (message.host, message.port)
            stream = stack.enter_context(
                sockets.watch(socket.create_connection(address, _CONNECT_S))
            )
            if message.scheme == "https":
                name = message.host.rstrip(".")
                stream = stack.enter_context(trust().wrap_socket(stream, server_hostname=name))
            stream.settimeout(_SILENCE_S)
            if gate and not gate.begin_writing():
                raise ConnectionAbortedError("The gate has closed.")
            failure = "got no reply from the site. The request may have arrived."
            site = Wire(stream, h11.CLIENT)
            head = _exchange(site, message)
        except (OSError, UnicodeError, h11.ProtocolError) as error:
            if isinstance(error, ssl.SSLCertVerificationError):
                failure = "does not trust the site's certificate. Nothing was sent."
            browser.reply(502, script.notice(f"actlatch {failure}"), HTML)
            return
        if gate:
            headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            gate.finish(head.status_code, headers)
        if message.is_navigation and head.status_code // 100 != 3:
            on_page()
        _relay(head, site, browser, message)


def _exchange(site: Wire, message: Message) -> h11.Response | h11.InformationalResponse:
    headers = [(b"Host", message.authority.encode()), *_relayed(message.headers)]
    if message.header("transfer-encoding"):
        headers.append((b"Content-Length", b"%d" % len(message.body)))
    if WEBSOCKET in message.methods[:1]:
        headers += [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    else:
        headers.append((b"Connection", b"close"))
    request = h11.Request(method=message.method, target=message.target, headers=headers)
    site.send(request, h11.Data(message.body), h11.EndOfMessage())
    while isinstance(head := site.receive(), h11.InformationalResponse):
        if head.status_code == 101:
            return head
    if not isinstance(head, h11.Response):
        raise ConnectionResetError("The site did not reply.")
    return head


def _relay(
    head: h11.Response | h11.InformationalResponse, site: Wire, browser: Wire, message: Message
) -> None:
    if isinstance(head, h11.InformationalResponse):
        browser.send(head)
        splice(browser, site)
        return
    headers = [(b"Connection", b"close")]
    for name, value in _relayed(head.headers.raw_items()):
        if name.lower() in _POLICIES:
            value = script.admit_script(value.decode("latin-1"), message).encode("latin-1")
        headers.append((name, value))
    browser.send(h11.Response(status_code=head.status_code, reason=head.reason, headers=headers))
    while isinstance(event := site.receive(), h11.Data):
        browser.send(event)
    browser.send(h11.EndOfMessage())


def _relayed(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    listed = list(headers)
    chunked = any(name.lower() == b"transfer-encoding" for name, _ in listed)
    dropped = _NOT_RELAYED | {b"content-length"} if chunked else _NOT_RELAYED
    return [(name, value) for name, value in listed if name.lower() not in dropped]
