"""The command `drill`."""

from contextlib import suppress
from pathlib import Path

import click

from actlatch.cli import exits, options, output
from actlatch.cli.options import Shared
from actlatch.cli.output import Styled, say
from actlatch.explore.drill.evidence import markdown
from actlatch.explore.drill.report import Report, drill
from actlatch.model.errors import ActlatchError, PolicyError, RequestError
from actlatch.model.text import printable
from actlatch.policy.policy import Policy, store_path
from actlatch.request_files import read_requests


@options.command("drill", mode=None)
@click.option(
    "--operation",
    "names",
    metavar="NAME",
    multiple=True,
    help="The read or the action to drill; give it twice for both. Default: the first of each.",
)
@click.option("--sample", metavar="FILE", help="A request file to take the sample requests from.")
@click.option("-o", "--output", "file", metavar="FILE", help="Write the evidence, as Markdown.")
def drill_command(
    shared: Shared, names: tuple[str, ...], sample: str | None, file: str | None
) -> int:
    """Put the policy through six cases, against fixtures.

    No destination is contacted, and the real store is not opened. Exits 1 if a case fails.
    """
    if file == "-" and shared.json:
        raise click.UsageError("Standard output takes either --json or -o -, not both.")
    policy = shared.load_policy()
    if file is not None:
        _refuse_to_overwrite(file, policy, shared.store, sample)
    samples = () if sample is None else read_requests(sample)
    if sample is not None and not samples:
        raise RequestError(f"{printable(sample)} holds no request.")
    if shared.store is not None:
        output.warn("The drill uses a throwaway store, so --store is not opened.")
    report = drill(policy, names, samples)
    try:
        # Before the rows, so that a closed standard output cannot lose the evidence.
        if file not in (None, "-"):
            Path(str(file)).write_bytes(markdown(report).encode())
    except OSError as error:
        raise ActlatchError(f"Cannot write {printable(str(file))}: {error.strerror}.") from None
    for warning in report.warnings:
        output.warn(warning)
    if file == "-":
        output.write(markdown(report).encode())
    elif shared.json:
        for row in report.rows:
            output.emit(row)
        _say_changes(report, err=True)
    else:
        _summarise(report, file)
    return exits.OK if report.passed else exits.NOT_ALL_WELL


def _refuse_to_overwrite(file: str, policy: Policy, store: str | None, sample: str | None) -> None:
    stores: list[str | Path] = [store] if store else []
    with suppress(PolicyError):
        stores.append(store_path(policy))
    kept = [("the policy", policy.path), ("the sample", sample)]
    kept += [("the store", f"{path}{end}") for path in stores for end in ("", "-wal", "-shm")]
    for what, path in kept:
        with suppress(OSError):
            if path and (Path(file).resolve() == Path(path).resolve() or Path(file).samefile(path)):
                raise click.UsageError(f"-o names {what}. Write the evidence to another file.")


def _summarise(report: Report, file: str | None) -> None:
    say(f"Drill of {report.policy} (digest {report.digest}), against fixtures only")
    say("Operations drilled: ", ", ".join(report.drilled) or "none of the policy's own")
    if report.not_drilled:
        say("Not drilled: ", ", ".join(report.not_drilled))
    say()
    output.table(
        ("case", "state", "reason", "invocations", "result"),
        (
            (
                row.case,
                row.state or "",
                row.reason or "",
                str(row.invocations),
                Styled("passed", "green") if row.passed else Styled("FAILED", "bold red"),
            )
            for row in report.rows
        ),
    )
    say()
    _say_changes(report, err=False)
    say()
    for row in report.rows:
        for problem in row.problems:
            say(f"{row.case} failed: {problem}.")
    say(f"{sum(row.passed for row in report.rows)} of {len(report.rows)} cases passed.")
    if file is not None:
        say(f"Wrote {file}.")


def _say_changes(report: Report, err: bool) -> None:
    say("Changed for the drill:", err=err)
    for change in report.changes:
        say("  ", change, err=err)
