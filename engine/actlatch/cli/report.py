"""The command `report`."""

from contextlib import suppress
from pathlib import Path

import click

from actlatch.admin.admin import Admin
from actlatch.cli import options, output
from actlatch.cli.options import Shared
from actlatch.model.errors import ActlatchError, PolicyError
from actlatch.model.text import printable
from actlatch.policy.policy import store_path


@options.command("report")
@click.option(
    "-o", "--output", "file", metavar="FILE", required=True, help="Or - for standard output."
)
def report_command(shared: Shared, file: str) -> None:
    """Write an HTML page on what needs a person, and what happened."""
    from actlatch.report.page import report

    if file == "-" and shared.json:
        raise click.UsageError("With --json, -o must name a file.")
    with shared.admin() as admin:
        _refuse_overwriting(Path(file), shared, admin)
        made = report(admin)
    if made.trouble:
        output.warn(f"The report lacks diagrams. {made.trouble}")
    if file == "-":
        output.write(made.html)
        return
    try:
        Path(file).write_bytes(made.html)
    except OSError as error:
        raise ActlatchError(f"Cannot write {printable(file)}: {error.strerror}.") from None
    if shared.json:
        output.emit({"path": file, "unknown": made.unknown, "held": made.held})
    else:
        output.say(f"Wrote {file}: {made.unknown:,} unknown, {made.held:,} held.")


def _refuse_overwriting(file: Path, shared: Shared, admin: Admin) -> None:
    stores = [shared.store] if shared.store else []
    with suppress(PolicyError):
        stores.append(str(store_path(admin.policy)))
    kept = [("the policy", shared.policy_file)]
    kept += [("the store", f"{path}{end}") for path in stores for end in ("", "-wal", "-shm")]
    for what, path in kept:
        with suppress(OSError):
            if file.samefile(path):
                raise click.UsageError(f"-o names {what}. Write the report to another file.")
