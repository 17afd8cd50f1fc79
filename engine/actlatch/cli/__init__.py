"""The `actlatch` command. A command's module is imported only when that command is asked for.

This file imports no library, so that even a broken installation makes the hook refuse.
"""

import sys
from collections.abc import Sequence

# In the order of `--help`. The module of the command NAME has it as `NAME_command`.
COMMANDS = {
    "init": "init",
    "check": "check",
    "run": "run.command",
    "status": "queries",
    "list": "queries",
    "show": "queries",
    "ledger": "queries",
    "resolve": "operator",
    "reopen": "operator",
    "approve": "operator",
    "reject": "operator",
    "evidence": "evidence",
    "pause": "operator",
    "resume": "operator",
    "reconcile": "reconcile",
    "serve": "serve",
    "login": "logins",
    "token": "logins",
    "recover": "maintenance",
    "audit": "maintenance",
    "prune": "maintenance",
    "migrate": "maintenance",
    "diagram": "diagram",
    "report": "report",
    "explore": "explore",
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

        return group.run(words, owns_process=arguments is None)

    if words[:1] != ["hook"]:
        return run()
    from actlatch.cli import hook_exit

    return hook_exit.end_process(run) if arguments is None else hook_exit.pass_or_refuse(run)
