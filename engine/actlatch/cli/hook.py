"""The command `hook`. It starts for every tool call, so it imports no more than it needs."""

import sys

import click

from actlatch.cli import exits, output


@click.command("hook")
@click.option("--policy", metavar="FILE", default="actlatch.toml", help="Default: ./actlatch.toml.")
@click.option("--store", metavar="FILE", help="Default: the policy's store.")
@click.option("--json", is_flag=True, expose_value=False, help="No effect: a pass prints nothing.")
def hook_command(policy: str, store: str | None) -> int:
    """Judge an agent's tool call, as a PreToolUse hook.

    The call is JSON on standard input. Exit 0 lets it run, and exit 2 refuses it.
    """
    from actlatch.hook.call import MAX_INPUT_BYTES
    from actlatch.hook.decision import decide
    from actlatch.policy.policy import load_policy

    # First, so that the host never writes to a closed pipe, which it may take for a mere fault.
    data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    decision = decide(load_policy(policy, schemas=False), store, data)
    if decision.passes:
        return exits.OK
    output.complain(decision.message)
    return exits.BAD_CALL
