"""The command `mcp`. While it serves, standard output carries the protocol and nothing else."""

import asyncio
import signal
from importlib.util import find_spec

import click

from actlatch.adapters import registry
from actlatch.cli import options
from actlatch.cli.options import Shared
from actlatch.cli.output import say
from actlatch.model.errors import ActlatchError, PolicyError


@options.command("mcp", mode="Run in this mode. Default: the policy's.")
@click.option("--draft-policy", is_flag=True, help="Print a starting policy for the server.")
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def mcp_command(shared: Shared, draft_policy: bool, command: tuple[str, ...]) -> None:
    """Start the MCP server COMMAND, and stand between it and the agent."""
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
    if draft_policy:
        from actlatch.gateway import draft

        for line in asyncio.run(draft.from_server(command)).splitlines():
            say(line)
    else:
        _serve(shared, command)


# What follows the server's program is the server's, even `--policy` or `--mode`.
mcp_command.allow_interspersed_args = False


def _serve(shared: Shared, command: tuple[str, ...]) -> None:
    policy = shared.load_policy()
    if not any(
        registry.find(operation.adapter).is_tool for operation in policy.operations.values()
    ):
        raise PolicyError(
            f'{shared.policy_file} has no operation with adapter = "mcp". '
            "`actlatch mcp --draft-policy -- COMMAND...` prints a policy that does."
        )
    from actlatch.gateway import calls, server

    with calls.ToolCalls(policy, store=shared.store, mode=shared.mode) as tool_calls:
        say(f"actlatch guards this server in {tool_calls.mode} mode.", err=True)
        # The SDK's read of standard input cannot be interrupted, so Ctrl-C would wait for a line.
        # To die at once is safe: the server is killed, and a call under way becomes unknown.
        before = signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            asyncio.run(server.serve(tool_calls, command))
        finally:
            signal.signal(signal.SIGINT, before)
