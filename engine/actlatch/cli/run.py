"""The command `run`."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import click

from actlatch.cli import exits, options, output
from actlatch.cli.interrupts import Interrupts, cut_short
from actlatch.cli.options import Shared
from actlatch.cli.tally import Tally
from actlatch.model.errors import ActlatchError, StoreError
from actlatch.model.outcome import Outcome
from actlatch.model.request import Request
from actlatch.policy.policy import choose_mode
from actlatch.runtime.engine import Engine
from actlatch.runtime.request_files import read_requests


def _read_fields(
    _context: click.Context, _option: object, given: tuple[str, ...]
) -> dict[str, str] | None:
    fields: dict[str, str] = {}
    for text in given:
        name, equals, template = text.partition("=")
        name = name.strip()
        if not (name and equals):
            raise click.BadParameter("Write NAME=TEMPLATE, as in 'text=Hello {First Name}'.")
        if name in fields:
            raise click.BadParameter(f"The field {name} is given twice.")
        fields[name] = template
    return fields or None


@options.command("run", mode="Default: the policy's. live comes from the policy alone.")
@click.argument("file")
@click.option("--operation", metavar="O", help="The operation of every row.")
@click.option("--id", metavar="TEMPLATE", help="Such as 'remind:{Invoice No}'. Default: {id}.")
@click.option("--target", metavar="TEMPLATE", help="Default: {target}.")
@click.option(
    "--field",
    "fields",
    metavar="NAME=TEMPLATE",
    multiple=True,
    callback=_read_fields,
    help="A field of the payload; repeat it for more. Default: every other column.",
)
@click.option("--encoding", metavar="E", help="Default: UTF-8.")
@click.option(
    "--stop-after",
    metavar="N",
    type=click.IntRange(min=0),
    default=5,
    help="Stop after N outages in a row; 0 never stops. Default: 5.",
)
def run_command(shared: Shared, file: str, stop_after: int, **layout: Any) -> int:
    """Run a file of requests, each at most once.

    FILE is CSV, JSON Lines or a JSON array, and - is standard input. All of it is checked before
    the first send. Exits 0 when every row is confirmed or previewed, 3 when any is unknown, and 1
    otherwise. 2 is a bad call, file, policy or store.
    """
    policy = shared.load_policy()
    choose_mode(policy, shared.mode)
    requests = read_requests(file, **layout)
    tally = Tally(len(requests))
    stop, code, fault = None, None, None
    with Engine(policy, store=shared.store, mode=shared.mode) as engine, Interrupts() as interrupts:
        try:
            with _progress(tally.rows, shared.json) as advance:
                for outcome in _outcomes(engine, requests, interrupts):
                    tally.add(outcome)
                    if shared.json:
                        output.emit(outcome)
                    advance()
                    if 0 < stop_after <= tally.outages_in_a_row and tally.untried:
                        outages = output.counted(stop_after, "outage")
                        stop = f"Stopped after {outages} in a row. Check the destination."
                        break
        except KeyboardInterrupt:
            interrupts.pressed = True
        except output.Closed:
            stop, code = "Stopped, since standard output was closed.", exits.OUTPUT_CLOSED
        except ActlatchError as error:
            if isinstance(error, StoreError):
                tally.add_unanswered()
            stop, fault = "Stopped early.", error
        if interrupts.pressed:
            stop, code = "Interrupted.", exits.INTERRUPTED
        if stop or not shared.json:
            for line in tally.summary(engine, stop):
                output.say(*line, err=shared.json or code == exits.OUTPUT_CLOSED)
    if fault:
        raise fault
    return code or tally.exit_code


def _outcomes(
    engine: Engine, requests: Iterable[Request], interrupts: Interrupts
) -> Iterator[Outcome[Any]]:
    """An outcome for each row, in order. A row is run only when its outcome is asked for."""
    for request in requests:
        output.require_reader()
        started = datetime.now(UTC)
        try:
            with interrupts.allowed():
                outcome = engine.run(request)
        except KeyboardInterrupt:
            if (stored := cut_short(engine, request, started)) is not None:
                yield stored
            raise
        yield outcome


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
