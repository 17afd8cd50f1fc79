"""The command `drill`."""

import click

from actlatch.cli import exits, options, output, policy_tests
from actlatch.cli.options import Shared
from actlatch.cli.output import Styled, say
from actlatch.explore.drill.evidence import markdown
from actlatch.explore.drill.report import Report, drill, drill_all


@options.command("drill", mode=None)
@click.option(
    "--operation",
    "names",
    metavar="NAME",
    multiple=True,
    help="The read or the action to drill; give it twice for both. Default: the first of each.",
)
@click.option("--all", "every", is_flag=True, help="Drill every operation.")
@policy_tests.sample
@click.option("-o", "--output", "file", metavar="FILE", help="Write the evidence, as Markdown.")
def drill_command(
    shared: Shared, names: tuple[str, ...], every: bool, sample: str | None, file: str | None
) -> int:
    """Put the policy through six cases, against fixtures.

    No destination is contacted, and the real store is not opened. Exits 1 if a case fails, or
    if --all has no sample for an operation.
    """
    if file == "-" and shared.json:
        raise click.UsageError("Standard output takes either --json or -o -, not both.")
    if every and names:
        raise click.UsageError("Give either --all or --operation.")
    policy = shared.load_policy()
    if file is not None:
        policy_tests.refuse_to_overwrite(file, policy, shared.store, sample)
    samples = policy_tests.read_samples(sample)
    if shared.store is not None:
        output.warn("The drill uses a throwaway store, so --store is not opened.")
    report = drill_all(policy, samples) if every else drill(policy, names, samples)
    # Before the rows, so that a closed standard output cannot lose the evidence.
    if file not in (None, "-"):
        policy_tests.write(str(file), markdown(report))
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
    return exits.OK if report.passed and not (every and report.not_drilled) else exits.NOT_ALL_WELL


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
                row.title,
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
            say(f"{row.title} failed: {problem}.")
    say(f"{sum(row.passed for row in report.rows)} of {len(report.rows)} cases passed.")
    if file is not None:
        say(f"Wrote {file}.")


def _say_changes(report: Report, err: bool) -> None:
    say("Changed for the drill:", err=err)
    for change in report.changes:
        say("  ", change, err=err)
