"""The command `diagram`."""

import sys
from pathlib import Path

import click

from actlatch.cli import options, output
from actlatch.cli.options import Shared
from actlatch.model.errors import ActlatchError
from actlatch.model.text import printable
from actlatch.review.diagram import FORMATS, diagram


@options.command("diagram", mode=None)
@click.option("--format", type=click.Choice(FORMATS), help="Default: FILE's extension, or dot.")
@click.option("-o", "--output", "file", metavar="FILE", help="Default: standard output.")
def diagram_command(shared: Shared, format: str | None, file: str | None) -> None:
    """Draw the lifecycle. This needs no policy and no store."""
    file = None if file == "-" else file
    format = format or ("dot" if file is None else Path(file).suffix[1:].lower())
    if format not in FORMATS:
        raise click.UsageError(f"End the file's name in .{', .'.join(FORMATS)}, or give --format.")
    if format == "png" and file is None and (shared.json or sys.stdout.isatty()):
        raise click.UsageError("A PNG is not text. Name a file with -o.")
    if shared.policy is not None:
        shared.load_policy()
        output.warn("The diagram shows the whole lifecycle, whatever the policy allows.")
    drawing = diagram().render(format)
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
