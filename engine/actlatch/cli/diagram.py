"""The command `diagram`."""

import sys
from pathlib import Path

import click

from actlatch.cli import options, output
from actlatch.cli.options import Shared
from actlatch.diagrams.diagram import FORMATS, SUFFIXES, Diagram, diagram
from actlatch.model.errors import ActlatchError
from actlatch.model.text import printable
from actlatch.policy.policy import Policy, choose_mode


@options.command("diagram", mode="Draw the policy in this mode, or with mock, mock actions.")
@click.option("--against", metavar="OLD", help="Draw what changed since this policy file.")
@click.option("--action", metavar="ID", help="Draw the path of one action.")
@click.option("--traffic", is_flag=True, help="Draw how often each move was made.")
@click.option("--operation", metavar="NAME", help="Draw only this operation.")
@click.option("--format", type=click.Choice(FORMATS), help="Default: FILE's extension, or dot.")
@click.option("-o", "--output", "file", metavar="FILE", help="Default: standard output.")
def diagram_command(
    shared: Shared,
    against: str | None,
    action: str | None,
    traffic: bool,
    operation: str | None,
    format: str | None,
    file: str | None,
) -> None:
    """Draw the lifecycle, or a policy (with --policy), a change, an action or traffic."""
    file = None if file == "-" else file
    format = format or ("dot" if file is None else SUFFIXES.get(Path(file).suffix.lower()))
    if format is None:
        raise click.UsageError(
            "End the file's name in .dot, .mmd, .svg, .png or .json, or give --format."
        )
    if format == "png" and file is None and (shared.json or sys.stdout.isatty()):
        raise click.UsageError("A PNG is not text. Name a file with -o.")
    drawing = _choose(shared, against, action, traffic, operation).render(format)
    if file is not None:
        try:
            Path(file).write_bytes(drawing)
        except OSError as error:
            raise ActlatchError(f"Cannot write {printable(file)}: {error.strerror}.") from None
    if shared.json:
        output.emit({"format": format, "path": file, "text": None if file else drawing.decode()})
    elif file is None:
        output.write(drawing)
    else:
        output.say(f"Wrote {file}.")


def _choose(
    shared: Shared, against: str | None, action: str | None, traffic: bool, operation: str | None
) -> Diagram:
    from actlatch.diagrams.views.policy import policy_graph

    if (against is not None) + (action is not None) + traffic > 1:
        raise click.UsageError("Give only one of --against, --action and --traffic.")
    if action is not None and operation is not None:
        raise click.UsageError("An action has one operation. Leave --operation out.")
    if action is not None or traffic:
        with shared.admin() as admin:
            action = action and admin.copied_id(action)
            return diagram(admin, action=action, traffic=traffic, operation=operation)
    if against is not None:
        if shared.mode is not None:
            raise click.UsageError("--against compares the policies' own modes. Leave --mode out.")
        return diagram(shared.load_policy(), against=Policy.load(against), operation=operation)
    if shared.policy is None and shared.mode is None and operation is None:
        return diagram()
    policy = shared.load_policy()
    return Diagram(policy_graph(policy, choose_mode(policy, shared.mode), operation))
