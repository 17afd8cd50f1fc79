"""The command `mcp`. While it serves, standard output carries the protocol and nothing else."""

import asyncio
import os
import re
import signal
import threading
from collections.abc import Coroutine
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from actlatch.adapters import registry
from actlatch.cli import options
from actlatch.cli.options import Shared
from actlatch.cli.output import say
from actlatch.model.errors import ActlatchError, PolicyError, RequestError
from actlatch.model.request import check_name
from actlatch.model.text import printable, suggestion
from actlatch.policy.variables import UnsetVariable, expand_url

if TYPE_CHECKING:
    from actlatch.gateway.remote import Remote
    from actlatch.gateway.server import Manner
    from actlatch.gateway.upstream import Address

_FEATURES = ("elicitation", "roots", "sampling", "logging")
_HEADER = re.compile(r"([A-Za-z0-9_-]+)=([A-Za-z_][A-Za-z0-9_]*)")
_OWN_HEADER = re.compile(r"mcp-.*|accept|content-.*|host|transfer-encoding", re.IGNORECASE)
_WIND_UP_S = 15


@options.command("mcp", mode="Run in this mode. Default: the policy's.")
@click.option("--draft-policy", is_flag=True, help="Print a starting policy for the server.")
@click.option("--url", metavar="URL", help="Guard a remote server, in place of COMMAND.")
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="NAME=VARIABLE",
    help="Send this header to --url, with the value of an environment variable.",
)
@click.option("--by", metavar="NAME", help="Who asks for the calls. Default: the login name.")
@click.option("--ask", is_flag=True, help="Ask the client's user to approve a held call.")
@click.option(
    "--pass",
    "features",
    multiple=True,
    metavar="LIST",
    help=f"Let the server reach the client: {', '.join(_FEATURES)}.",
)
@click.option(
    "--as-text", is_flag=True, help="Give actlatch's own answers as text, and not as tool errors."
)
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
def mcp_command(
    shared: Shared,
    draft_policy: bool,
    url: str | None,
    headers: tuple[str, ...],
    by: str | None,
    ask: bool,
    features: tuple[str, ...],
    as_text: bool,
    command: tuple[str, ...],
) -> None:
    """Start the MCP server COMMAND, and stand between it and the agent."""
    if bool(command) == (url is not None):
        raise click.UsageError("Name the server in one way: -- COMMAND..., or --url URL.")
    if headers and url is None:
        raise click.UsageError("--header needs --url. A COMMAND gets the whole environment.")
    if draft_policy and (by is not None or ask or as_text):
        raise click.UsageError("--draft-policy only prints. Drop --by, --ask and --as-text.")
    if by is not None:
        try:
            check_name("name after --by", by)
        except RequestError as error:
            raise click.UsageError(f"Cannot start: {error}.") from None
    passed = _passed(features)
    if shared.json:
        raise click.UsageError("This command prints MCP or TOML. Drop --json.")
    if draft_policy and (shared.policy or shared.store or shared.mode):
        raise click.UsageError(
            "--draft-policy only prints. Drop --policy, --store and --mode, and end the line "
            "with: > actlatch.toml"
        )
    if find_spec("mcp") is None or find_spec("mcp_types") is None:
        raise ActlatchError(
            'This needs version 2 of the MCP SDK. In a clone of actlatch, run: pip install ".[mcp]"'
        )
    address = command if url is None else _remote(url, headers)
    if draft_policy:
        from actlatch.gateway import draft

        for line in asyncio.run(draft.from_server(address, passed)).splitlines():
            say(line)
    else:
        from actlatch.gateway.server import Manner

        _serve(shared, address, by, Manner(ask=ask, passed=passed, as_text=as_text))


# What follows the server's program is the server's, even `--policy` or `--mode`.
mcp_command.allow_interspersed_args = False


def _passed(features: tuple[str, ...]) -> set[str]:
    passed = set(re.findall(r"[^,\s]+", ",".join(features).lower()))
    for word in sorted(passed - {*_FEATURES}):
        raise click.UsageError(
            f"--pass has no {printable(word, 40)}. {suggestion(word, _FEATURES)}"
        )
    return passed


def _remote(template: str, headers: tuple[str, ...]) -> "Remote":
    """No message here quotes what it was given, which may be a secret in the wrong place."""
    import httpx2

    from actlatch.gateway.remote import Remote

    try:
        url = httpx2.URL(expand_url(template))
    except UnsetVariable as error:
        raise click.UsageError(f"--url needs the environment variable {error.name}.") from None
    except (ValueError, httpx2.InvalidURL):
        url = httpx2.URL()
    is_whole = url.scheme in ("http", "https") and url.host and not any(map(str.isspace, template))
    if not is_whole or not (url.port is None or 0 < url.port < 65536):
        raise click.UsageError("--url must be a whole URL that starts with https:// or http://")
    if url.userinfo:
        raise click.UsageError(
            "--url takes no login. Put it in a variable: --header Authorization=VARIABLE"
        )
    return Remote(str(url), dict(map(_header, headers)))


def _header(given: str) -> tuple[str, str]:
    if not (parts := _HEADER.fullmatch(given)):
        raise click.UsageError(
            "--header takes NAME=VARIABLE, as in Authorization=SHOP_AUTH. The value belongs in "
            "that environment variable, since other users can read a command line."
        )
    name, value = parts[1], os.environ.get(parts[2], "").strip()
    if _OWN_HEADER.fullmatch(name):
        raise click.UsageError(f"--header cannot set {name}, which belongs to the protocol.")
    if not value:
        raise click.UsageError(f"The environment variable for the header {name} is not set.")
    if not (value.isascii() and value.isprintable()):
        raise click.UsageError(f"The value for the header {name} must be one line of ASCII.")
    return name, value


def _serve(shared: Shared, address: "Address", by: str | None, manner: "Manner") -> None:
    policy = shared.load_policy()
    if not any(
        registry.find(operation.adapter).is_tool for operation in policy.operations.values()
    ):
        raise PolicyError(
            f'{shared.policy_file} has no operation with adapter = "mcp". '
            "`actlatch mcp --draft-policy -- COMMAND...` prints a policy that does."
        )
    from actlatch.gateway import calls, server
    from actlatch.gateway.remote import Remote

    destination = address.destination if isinstance(address, Remote) else None
    with calls.ToolCalls(
        policy, store=shared.store, mode=shared.mode, by=by, destination=destination
    ) as tool_calls:
        say(f"actlatch guards this server in {tool_calls.mode} mode.", err=True)
        signalled = asyncio.run(_until_signalled(server.serve(tool_calls, address, manner)))
    if signalled is not None:
        _die_of(signalled)


async def _until_signalled(serving: Coroutine[Any, Any, None]) -> int | None:
    """Serve, and wind up at a signal that asks the process to stop. Returns that signal."""
    loop, task = asyncio.get_running_loop(), asyncio.create_task(serving)
    signals: list[int] = []

    def stop(number: int) -> None:
        if not signals:
            task.cancel()
            # To die in the middle is safe too: the server is killed, and the leases run out.
            loop.call_later(_WIND_UP_S, _die_of, number)
        signals.append(number)

    if os.name == "posix" and threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                loop.add_signal_handler(number, stop, number)
    with suppress(asyncio.CancelledError):
        await task
    return signals[0] if signals else None


def _die_of(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
