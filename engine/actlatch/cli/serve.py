"""The command `serve`."""

import math
import os
import re
from contextlib import AbstractContextManager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from actlatch.admin.logins import Logins, link_to
from actlatch.cli import host_engine, options, output
from actlatch.cli.interrupts import Interrupts
from actlatch.cli.logins import DEFAULT_HOST, DEFAULT_PORT, open_or_create
from actlatch.cli.options import Shared
from actlatch.cli.reconcile import Passes, log_printed
from actlatch.engine import Engine
from actlatch.model.errors import ActlatchError
from actlatch.policy.policy import internals

if TYPE_CHECKING:
    from actlatch.console.visitors import Identify

_SECRET_VARIABLE = "ACTLATCH_PROXY_SECRET"
_SHORTEST_SECRET = 16
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _read_root_path(_context: click.Context, _option: object, text: str) -> str:
    if not re.fullmatch(r"(/[\w.~-]+)*/?", text, re.ASCII):
        raise click.BadParameter("Write a path such as /ops.")
    return text.rstrip("/")


@options.command("serve", mode="Default: the policy's. live comes from the policy alone.")
@click.option("--host", metavar="H", default=DEFAULT_HOST, help=f"Default: {DEFAULT_HOST}.")
@click.option(
    "--port",
    metavar="P",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    help=f"Default: {DEFAULT_PORT}. 0 takes any free one.",
)
@click.option("--send", is_flag=True, help="Also run what is approved, and what keep_payload kept.")
@host_engine.option
@click.option(
    "--user-header",
    metavar="NAME",
    help=f"Take the operator's name from a sign-in proxy's header. Needs {_SECRET_VARIABLE}.",
)
@click.option("--allow-host", metavar="NAME", multiple=True, help="Also answer to this host name.")
@click.option(
    "--root-path",
    metavar="PATH",
    default="",
    callback=_read_root_path,
    help="The path prefix that a proxy strips.",
)
@click.option("--demo", is_flag=True, help="Open a throwaway store with something to decide.")
def serve_command(
    shared: Shared,
    host: str,
    port: int,
    send: bool,
    spec: str | None,
    user_header: str | None,
    allow_host: tuple[str, ...],
    root_path: str,
    demo: bool,
) -> None:
    """Serve the console and its API, and reconcile in the background."""
    if not all(map(find_spec, ("starlette", "uvicorn", "prometheus_client"))):
        raise ActlatchError(
            'serve needs the extra [console]. In a clone of actlatch, run: pip install ".[console]"'
        )
    from actlatch.console import app
    from actlatch.console.safety import host_name, is_loopback
    from actlatch.console.server import Server, listen

    try:
        host, *others = map(host_name, (host, *allow_host))
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    identify = None if user_header is None else _proxy_login(user_header)
    # A signal is the only way to end this, so a supervisor should see no failure.
    with (
        Interrupts() as interrupts,
        suppress(KeyboardInterrupt),
        listen(host, port) as listener,
        _open_engine(shared, spec, demo) as engine,
        log_printed(),
    ):
        passes = Passes(engine, interrupts, send or demo, shared.json)
        console = app(engine, identify=identify, hosts=[host, *others])
        console.state.is_demo = demo
        timeouts = (operation.timeout for operation in engine.policy.operations.values())
        with Server(console, listener, root_path, math.ceil(max(timeouts, default=0)) + 5):
            if not is_loopback(host):
                output.warn("This is plain HTTP beyond loopback. Put a proxy with TLS in front.")
            port = listener.getsockname()[1]
            _warn_of_links_elsewhere(internals(engine.policy).alerts.console, port)
            _announce(engine, _address(host, port), send, demo, shared.json)
            passes.watch()


def _open_engine(shared: Shared, spec: str | None, demo: bool) -> AbstractContextManager[Engine]:
    if demo:
        from actlatch.console.demo import demo_engine

        if (spec, shared.policy, shared.store, shared.mode) != (None, None, None, None):
            raise click.UsageError("--demo brings its own --engine, --policy, --store and --mode.")
        return demo_engine()
    if spec is not None:
        return host_engine.open_engine(shared, spec)
    with open_or_create(shared) as admin:
        policy = admin.policy
    return Engine(policy, store=shared.store, mode=shared.mode)


def _proxy_login(header: str) -> "Identify":
    from actlatch.console.visitors import PROXY_SECRET_HEADER, named_by_proxy

    if not re.fullmatch(r"[\w-]+", header, re.ASCII):
        raise click.UsageError("--user-header takes a header's name, such as X-Forwarded-User.")
    secret = os.environ.get(_SECRET_VARIABLE, "").strip()
    if len(secret) < _SHORTEST_SECRET:
        raise ActlatchError(
            f"--user-header needs a secret of at least {_SHORTEST_SECRET} characters in "
            f"{_SECRET_VARIABLE}. The proxy must send it in the header {PROXY_SECRET_HEADER}."
        )
    return named_by_proxy(header, secret)


def _address(host: str, port: int) -> str:
    host = _EVERY_ADDRESS.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _warn_of_links_elsewhere(address: str | None, port: int) -> None:
    """Any address beyond loopback is taken for a proxy's."""
    from actlatch.console.safety import is_loopback

    url = urlsplit(address or "")
    linked = url.port or (443 if url.scheme == "https" else 80)
    if url.hostname and is_loopback(url.hostname) and linked != port:
        output.warn(
            f"Alerts and sign-in links lead to {address}, but this listens on port {port}. "
            f"Unless a proxy joins the two, change [alerts] console or give --port {linked}."
        )


def _announce(engine: Engine, address: str, send: bool, demo: bool, json: bool) -> None:
    logins, policy = Logins(engine), internals(engine.policy)
    logins.note_address(address)
    link = None
    if not policy.operators:
        link = link_to(policy.alerts.console or address, logins.new_link(None))
    if json:
        output.emit({"event": "serving", "url": address, "mode": engine.mode, "link": link})
        return
    if demo:
        output.say(f"A demo is at {address}. It sends nothing real, and Ctrl-C discards it.")
    else:
        output.say(f"The console is at {address}, in {engine.mode} mode. Ctrl-C stops it.")
        if not send:
            output.say("Without --send, an approved action waits for its caller to run it again.")
    if link:
        output.say(f"Sign in with this link, which works once: {link}")
    else:
        output.say("For a sign-in link, run: actlatch login NAME")
