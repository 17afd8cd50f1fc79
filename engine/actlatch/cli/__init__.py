"""The `actlatch` command. A command's module is imported only when that command is asked for."""

import importlib
import io
from collections.abc import Sequence

import click

from actlatch.cli import exits, output
from actlatch.model.errors import ActlatchError
from actlatch.model.text import printable, suggestion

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
    "drill": "drill",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"{printable(cmd_name, 40)} is no command. {suggestion(cmd_name, COMMANDS)}")
        module = importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="actlatch")
def _actlatch() -> None:
    """Run actions that cannot be taken back, each at most once."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    try:
        code = _actlatch.main(
            arguments, "actlatch", standalone_mode=False, windows_expand_args=False
        )
    except click.ClickException as error:
        # It may quote an argument, so it is printed like any other text.
        error.show(usage := io.StringIO())
        output.complain(usage.getvalue().rstrip())
        return exits.BAD_CALL
    except ActlatchError as error:
        output.complain(str(error))
        return exits.BAD_CALL
    except click.Abort:
        return exits.INTERRUPTED
    except output.Closed:
        return exits.OUTPUT_CLOSED
    return int(code or exits.OK)
