"""The `actlatch` command. A command's module is imported only when that command is asked for.

This file imports no library, so that even a broken installation makes the hook refuse.
"""

import sys
from collections.abc import Sequence

# In the order of `--help`. The module of the command NAME has it as `NAME_command`.
COMMANDS = {
    "init": "init",
    "check": "check",
    "run": "run",
    "status": "looking",
    "list": "looking",
    "show": "looking",
    "ledger": "looking",
    "resolve": "orders",
    "reopen": "orders",
    "approve": "orders",
    "reject": "orders",
    "pause": "orders",
    "resume": "orders",
    "recover": "upkeep",
    "audit": "upkeep",
    "prune": "upkeep",
    "migrate": "upkeep",
    "diagram": "diagram",
    "report": "report",
    "drill": "drill",
    "rehearse": "rehearse",
    "hook": "hook",
    "mcp": "mcp",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    words = sys.argv[1:] if arguments is None else list(arguments)

    def run() -> int:
        from actlatch.cli import group

        return group.run(words)

    if words[:1] != ["hook"]:
        return run()
    from actlatch.cli import hook_net

    return hook_net.end_process(run) if arguments is None else hook_net.pass_or_refuse(run)
