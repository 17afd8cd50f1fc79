"""Finding the command that was asked for, and turning how it ended into an exit code."""

import gc
import importlib
import io
from collections.abc import Sequence

import click

from actlatch.cli import COMMANDS, exits, output
from actlatch.model.errors import ActlatchError
from actlatch.model.text import printable, suggestion


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"{printable(cmd_name, 40)} is no command. {suggestion(cmd_name, COMMANDS)}")
        module = importlib.import_module(f"{__package__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="actlatch")
@click.pass_obj
def _actlatch(owns_process: bool) -> None:
    """Run actions that cannot be taken back, each at most once."""
    if owns_process:
        # The command's modules are loaded. Collecting them at exit would take a tenth of a second.
        gc.freeze()


def run(arguments: Sequence[str], owns_process: bool) -> int:
    """Run one command, and return its exit code."""
    try:
        code = _actlatch.main(
            arguments,
            "actlatch",
            standalone_mode=False,
            windows_expand_args=False,
            obj=owns_process,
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
