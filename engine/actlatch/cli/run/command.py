"""The command `run`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import click

from actlatch.admin.admin import Admin
from actlatch.cli import exits, options, output
from actlatch.cli.interrupts import Interrupts
from actlatch.cli.options import Shared
from actlatch.cli.run.field_warnings import field_warnings
from actlatch.cli.run.previews import PreviewFolder, Previews
from actlatch.cli.run.progress import Report, Rows
from actlatch.cli.run.summary import Tally
from actlatch.drivers.batch import MAX_CONCURRENCY, Batch
from actlatch.engine import Engine, runner_of
from actlatch.model.errors import ActlatchError
from actlatch.model.states import Mode, Reason, State
from actlatch.policy.policy import choose_mode
from actlatch.request_files.amount_columns import check_amounts
from actlatch.request_files.layout import Layout
from actlatch.request_files.limit_forecast import LimitForecast
from actlatch.request_files.look_alikes.check import check_look_alikes
from actlatch.request_files.reading import read_spool
from actlatch.request_files.results_file import ResultsFile, check_results_path
from actlatch.request_files.row_checks import check_rows
from actlatch.request_files.spool import Spool

_EXPIRED = Reason.APPROVAL_EXPIRED


class _Pace(NamedTuple):
    stop_after: int
    concurrency: int
    wait: bool


def _refuse_dry_run(context: click.Context, _option: object, given: bool) -> None:
    if given:
        raise click.UsageError("There is no --dry-run. Use --mode dry-run.", context)


@options.command("run", mode="Default: the policy's. live comes from the policy alone.")
@click.argument("file", required=False)
@click.option("--operation", metavar="O", help="The operation of every row.")
@click.option("--id", metavar="TEMPLATE", help="Such as 'remind:{Invoice No}'. Default: {id}.")
@click.option("--target", metavar="TEMPLATE", help="Default: {target}.")
@click.option(
    "--field",
    "fields",
    metavar="NAME=TEMPLATE",
    multiple=True,
    callback=options.pairs("NAME=TEMPLATE, as in 'text=Hello {First Name}'", "field"),
    help="A field of the payload; repeat it for more. Default: every other column.",
)
@click.option("--encoding", metavar="E", help="Of a file with no byte-order mark. Default: UTF-8.")
@click.option("--sheet", metavar="NAME", help="Of a workbook. Default: the one with the columns.")
@click.option(
    "--preview",
    metavar="DIR",
    help="Send nothing, and write what would be sent to DIR, a file for each row.",
)
@click.option(
    "--results",
    metavar="FILE",
    help="Write the rows, with how each ended, to this .csv or .xlsx file.",
)
@click.option(
    "--allow-similar-ids",
    is_flag=True,
    help="Send a new row even if its id looks like another, as 7 does like 007.",
)
@click.option(
    "--stop-after",
    metavar="N",
    type=click.IntRange(min=0),
    default=5,
    help="Stop after N outages in a row; 0 never stops. Default: 5.",
)
@click.option(
    "--concurrency",
    metavar="N",
    type=click.IntRange(1, MAX_CONCURRENCY),
    default=1,
    help="Run up to N rows at once. Rows for one target keep their order. Default: 1.",
)
@click.option("--wait", is_flag=True, help="Sleep until a limit has room, and go on.")
@click.option("--approved", is_flag=True, help="Run the approved actions, in place of a FILE.")
@click.option("--by", metavar="NAME", help="Who asks for these requests. Default: your login name.")
@click.option("--dry-run", is_flag=True, hidden=True, expose_value=False, callback=_refuse_dry_run)
def run_command(
    shared: Shared,
    file: str | None,
    stop_after: int,
    concurrency: int,
    wait: bool,
    approved: bool,
    encoding: str | None,
    sheet: str | None,
    preview: str | None,
    results: str | None,
    allow_similar_ids: bool,
    by: str | None,
    **layout: Any,
) -> int:
    """Run a file of requests, each at most once.

    FILE is CSV, .xlsx, .ods, JSON Lines or a JSON array, and - is standard input. All of it is
    checked before the first send. Exits 0 when every row is confirmed or previewed, 3 when any is
    unknown, and 1 otherwise. 2 is a bad call, file, policy or store.
    """
    file_options = (encoding, sheet, results, allow_similar_ids, by, *layout.values())
    if approved == (file is not None) or (approved and any(file_options)):
        raise click.UsageError("Give either a FILE with its options, or --approved.")
    if preview is not None and shared.mode not in (None, Mode.DRY_RUN):
        raise click.UsageError("--preview is always a dry run. Leave --mode out.")
    mode = shared.mode if preview is None else Mode.DRY_RUN
    with Interrupts() as interrupts:
        try:
            policy = shared.load_policy()
            choose_mode(policy, mode)
            folder = None if preview is None else PreviewFolder(preview)
            spool, results_path = None, None
            if file is None:
                # With a mistaken --store, finding nothing approved would pass for success.
                shared.admin().close()
            else:
                results_path = None if results is None else check_results_path(results, file)
                spool = read_spool(
                    file, Layout(**layout), encoding, sheet, keeps_cells=results is not None
                )
                _warn([*field_warnings(layout["fields"] or {}), *spool.warnings])
                _warn(check_amounts(spool, policy))
            with (
                Engine(policy, store=shared.store, mode=mode) as engine,
                nullcontext() if by is None else engine.acting_for(by),
            ):
                runner = runner_of(engine)
                store, setting = runner.store, runner.setting
                reports: list[Report] = []
                if spool is not None:
                    if not allow_similar_ids:
                        _warn(check_look_alikes(spool, store, setting))
                    check_rows(spool, store, setting)
                    if setting.mode is Mode.DRY_RUN:
                        reports.append(LimitForecast(spool, runner))
                    if results_path is not None:
                        reports.append(ResultsFile(results_path, spool, store, setting))
                if folder is not None:
                    reports.append(Previews(folder, setting))
                pace = _Pace(stop_after, concurrency, wait and preview is None)
                return _send(engine, spool, reports, interrupts, shared.json, pace)
        except KeyboardInterrupt:
            return interrupts.exit_code


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        output.warn(warning)


def _warn_of_expired_approvals(admin: Admin) -> None:
    """Or "0 rows" would pass for "all sent"."""
    if count := sum(1 for _ in admin.each_action(state=State.RELEASED, reason=_EXPIRED)):
        listing = options.offer(admin, "list", f"--reason {_EXPIRED}")
        output.warn(
            f"The time for an approval ran out for {output.counted(count, 'action')}, not sent. "
            f"Make each request again. To see them, run: {listing}"
        )


def _send(
    engine: Engine,
    spool: Spool | None,
    reports: list[Report],
    interrupts: Interrupts,
    json: bool,
    pace: _Pace,
) -> int:
    """Run the file's rows, or without one the approved actions, and print the summary."""
    requests, approved = spool or (), spool is None
    stop_after, concurrency, wait = pace
    stop, code, fault = None, None, None
    runner, admin = runner_of(engine), Admin.of(engine)
    if approved:
        _warn_of_expired_approvals(admin)
    held = runner.approved_jobs() if approved else []
    can_ask = {name for name, binding in runner.bindings.items() if binding.verify is not None}
    previews = any(isinstance(report, Previews) for report in reports)
    tally = Tally(len(requests) + len(held), can_ask, not approved, previews)
    try:
        with _progress(tally.rows, json) as advance:
            rows = Rows(
                tally=tally,
                reports=reports,
                json=json,
                wait=wait,
                stop_after=stop_after,
                advance=advance,
                clock=admin.setting.clock,
            )
            batch = Batch(runner.driver, held or map(runner.job, requests), concurrency, rows)
            output.require_reader()
            with interrupts.first_calls(batch.interrupt):
                batch.drive()
        if rows.gave_up and tally.untried:
            outages = output.counted(stop_after, "outage")
            stop = f"Stopped after {outages} in a row."
            stop += "" if rows.cause_is_known else " Check the destination."
    except KeyboardInterrupt:
        stop, code = "Interrupted.", interrupts.exit_code
    except output.Closed:
        stop, code = "Stopped, since standard output was closed.", exits.OUTPUT_CLOSED
    except ActlatchError as error:
        stop, fault = "Stopped early.", error
    # Before the summary, which may find standard output closed. A first signal lets these finish.
    notes = []
    try:
        with interrupts.first_calls(lambda: None):
            for report in reports:
                try:
                    notes += report.finish()
                except ActlatchError as error:
                    fault = ActlatchError(f"{fault}\n{error}") if fault else error
    except KeyboardInterrupt:
        code = interrupts.exit_code
    to_stderr = json or code == exits.OUTPUT_CLOSED
    if stop or not json:
        for line in tally.summary(admin, stop):
            output.say(*line, err=to_stderr)
    for note in notes:
        output.say(note, err=to_stderr)
    if fault:
        raise fault
    return code or tally.exit_code


@contextmanager
def _progress(rows: int, json: bool) -> Iterator[Callable[[], None]]:
    # isatty, since rich takes FORCE_COLOR to mean a terminal. Lines of JSON would tear the bar.
    if not (sys.stderr and sys.stderr.isatty()) or (json and sys.stdout and sys.stdout.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    with Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as progress:
        task = progress.add_task("", total=rows)
        yield lambda: progress.advance(task)
