"""What the adapters tell the engine for another try: when to make it, and whether a byte left."""

import socket
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from actlatch import Policy, Request
from actlatch.model.adapter import Attempt
from actlatch.model.errors import AdapterSignal, InDoubt, NoBytesLeft, NotSent
from actlatch.run.bindings import bundled
from actlatch.testing.receiver import Receiver, Reply

# 1 January 2100.
RESET = 4102444800
SPENT = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(RESET)}
LEFT = SPENT | {"x-ratelimit-remaining": "9"}
DATE = {"Retry-After": "Fri, 01 Jan 2100 00:01:00 GMT"}
SMTP = 'host = "127.0.0.1", port = CLOSED, tls = "none", sender = '


def signal_of(name, options):
    policy = Policy.parse(f'[operations.op]\nadapter = "{name}"\noptions = {{ {options} }}')
    adapter = bundled(policy.operations["op"])
    request = Request("a", "op", "ann@example.com", {"subject": "Hi", "text": "Hi"})
    with pytest.raises(AdapterSignal) as raised:
        adapter.submit(request, Attempt("key", time.monotonic() + 30, lambda _mark: None))
    getattr(adapter, "close", bool)()
    return raised.value


@pytest.mark.parametrize(
    ("status", "headers", "kind", "when"),
    [
        (403, SPENT, NotSent, RESET),
        (429, SPENT, NotSent, RESET),
        (429, SPENT | DATE, NotSent, RESET + 60),
        (429, LEFT, NotSent, None),
        (401, LEFT, NotSent, None),
        (403, LEFT, InDoubt, None),
        *[(429, {"x-ratelimit-reset": t}, NotSent, None) for t in ("30", "x", "nan", "1e99")],
        (503, DATE, InDoubt, RESET + 60),
        (503, SPENT, InDoubt, None),
        (500, DATE, InDoubt, None),
    ],
)
def test_the_http_adapter_passes_on_when_a_reply_says_to_try_again(status, headers, kind, when):
    with Receiver() as receiver:
        receiver.script(Reply(status, headers=headers))
        signal = signal_of("http", f'url = "{receiver.url}"')
    assert (type(signal), signal.retry_at) == (kind, when and datetime.fromtimestamp(when, UTC))


@pytest.mark.parametrize(
    ("name", "options", "code"),
    [
        ("http", 'url = "http://127.0.0.1:CLOSED"', "connect_failed"),
        ("http", 'url = "UNTRUSTED"', "tls_failed"),
        ("http", 'url = "UNTRUSTED", ca_file = "missing.pem"', "bad_ca_file"),
        ("http", 'url = "${BAD}"', "bad_url"),
        ("smtp", SMTP + '"a@example.com"', "connect_failed"),
        ("smtp", SMTP + '"${BAD}"', "bad_sender"),
        ("command", 'argv = ["./missing"]', "program_not_found"),
    ],
)
def test_a_failure_before_the_first_byte_raises_no_bytes_left(monkeypatch, name, options, code):
    monkeypatch.setenv("BAD", "x")
    with Receiver(tls=True) as untrusted, closing(socket.socket()) as closed:
        closed.bind(("127.0.0.1", 0))
        options = options.replace("CLOSED", str(closed.getsockname()[1]))
        signal = signal_of(name, options.replace("UNTRUSTED", untrusted.url))
    assert (type(signal), signal.code) == (NoBytesLeft, code)


def test_a_not_sent_exit_code_does_not_prove_that_no_bytes_left():
    assert type(signal_of("command", 'argv = ["false"], not_sent_codes = [1]')) is NotSent
