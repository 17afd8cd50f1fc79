"""An operator's commands: resolve, reopen, approve, reject, pause and resume."""

from collections.abc import Iterable
from typing import Any

import click

from actlatch.admin.admin import Admin
from actlatch.admin.base import decision, reopening, resolution
from actlatch.admin.commands import NO_RESULT, RESOLUTIONS, Command
from actlatch.cli import bulk, exits, options, output
from actlatch.cli.bulk import Chosen
from actlatch.cli.options import Shared
from actlatch.cli.queries import emit_action, say_pause
from actlatch.model.errors import OperatorError, RequestError
from actlatch.model.states import State

# Accepted because the commands that messages offer in mock mode all carry it.
_ANY_MODE = "Makes no difference: a pause covers every mode."

_ids = click.argument("ids", metavar="ID...", nargs=-1, required=True)
_ids_or_filters = click.argument("ids", metavar="[ID...]", nargs=-1)
_NOTE = "What you found. It goes into the history."
_why = click.option("--note", help="Why. It goes into the history.")


def _read_result(_context: click.Context, _option: object, text: str | None) -> object:
    if text is None:
        return NO_RESULT
    from actlatch.request_files.json_values import strict_decoder

    try:
        return strict_decoder().decode(text)
    except RequestError as error:
        raise click.BadParameter(f"{error}.") from None
    except (ValueError, RecursionError):
        raise click.BadParameter("""Give JSON, such as '{"id": 7}', '"text"' or null.""") from None


@options.command("resolve")
@_ids_or_filters
@click.option(
    "--as",
    "as_",
    type=click.Choice(list(RESOLUTIONS)),
    help="safe: it was not sent, and may run again. complete: it arrived. failed: give up on it.",
)
@click.option("--note", help=_NOTE)
@click.option(
    "--result", metavar="JSON", callback=_read_result, help="With complete: what later runs replay."
)
@options.filters
@bulk.confirm
@click.option("--from", "file", metavar="FILE", help="An export of what arrived, to confirm from.")
@click.option("--match", metavar="COLUMN", help="The export's column that holds the key or the id.")
@click.option(
    "--where",
    metavar="COLUMN=VALUE",
    multiple=True,
    callback=options.pairs("COLUMN=VALUE, as in status=sent", "column"),
    help="Only the export's rows with this cell; repeat it for more.",
)
@click.option("--encoding", metavar="E", help="Of an export with no byte-order mark.")
@click.option("--sheet", metavar="NAME", help="Of an export that is a workbook.")
@options.by
def resolve_command(
    shared: Shared,
    ids: tuple[str, ...],
    as_: str | None,
    note: str | None,
    result: object,
    confirm: str | None,
    file: str | None,
    match: str | None,
    where: dict[str, str] | None,
    encoding: str | None,
    sheet: str | None,
    by: str | None,
    **filters: Any,
) -> int:
    """Settle unknown actions, once you have checked.

    Give --as and --note, with ids or with filters. Or give --from, --operation and --match, to
    confirm each unknown or released action that an export names.
    """
    if file is not None:
        if not (match and filters["operation"]):
            raise click.UsageError("--from needs --operation and --match.")
        if ids or confirm or as_ not in (None, "complete") or result is not NO_RESULT:
            raise click.UsageError(
                "--from only confirms what the export names. It takes no id, --result or "
                "--confirm, and no --as but complete."
            )
        command = resolution("complete", note or f"found in {file}", by, result)
        with shared.admin() as admin:
            found = bulk.from_export(
                admin, file, match, where or {}, encoding, sheet, filters, shared.json
            )
            return _give_each(shared, admin, found, command)
    if match or where or encoding or sheet:
        raise click.UsageError("--match, --where, --encoding and --sheet go with --from.")
    if as_ is None or note is None:
        raise click.UsageError(f"Missing option '{'--as' if as_ is None else '--note'}'.")
    command = resolution(as_, note, by, result)
    states = (State.UNKNOWN, State.RELEASED) if as_ == "complete" else (State.UNKNOWN,)
    return _give_to_many(shared, ids, filters, confirm, command, f"resolved as {as_}", states)


@options.command("reopen")
@_ids_or_filters
@click.option("--note", required=True, help=_NOTE)
@options.filters
@bulk.confirm
@options.by
def reopen_command(
    shared: Shared,
    ids: tuple[str, ...],
    note: str,
    confirm: str | None,
    by: str | None,
    **filters: Any,
) -> int:
    """Let failed actions run again. This sends nothing.

    Give ids, or filters.
    """
    command = reopening(note, by)
    return _give_to_many(shared, ids, filters, confirm, command, "reopened", (State.FAILED,))


@options.command("approve")
@_ids
@_why
@options.by
def approve_command(shared: Shared, ids: tuple[str, ...], note: str | None, by: str | None) -> int:
    """Allow held actions one submission each. This sends nothing.

    Where the policy has a count, this is one vote.
    """
    return _give_to_ids(shared, ids, decision("approve", note, by))


@options.command("reject")
@_ids
@_why
@options.by
def reject_command(shared: Shared, ids: tuple[str, ...], note: str | None, by: str | None) -> int:
    """Fail held or approved actions, and erase their payloads."""
    return _give_to_ids(shared, ids, decision("reject", note, by))


@options.command("pause", mode=_ANY_MODE)
@click.option("--operation", metavar="O", help="Only this operation.")
@click.option("--reason", help="Why, for whoever meets the pause.")
@options.by
def pause_command(
    shared: Shared, operation: str | None, reason: str | None, by: str | None
) -> None:
    """Stop new sends, in every process that uses the store."""
    with shared.admin(urgent=True, operation=operation) as admin:
        admin.pause(operation, reason=reason, by=by)
        _print_pauses(shared, admin)


@options.command("resume", mode=_ANY_MODE)
@click.option("--operation", metavar="O", help="Only this operation's own pause.")
@options.by
def resume_command(shared: Shared, operation: str | None, by: str | None) -> None:
    """Lift every pause, or that of one operation."""
    with shared.admin(urgent=True) as admin:
        before = admin.status().pauses
        admin.resume(operation, by=by)
        for pause in before:
            if not shared.json and (not operation or pause.operation == operation):
                output.say(f"Lifted the pause on {pause.operation or 'everything'}.")
        _print_pauses(shared, admin)


def _give_to_many(
    shared: Shared,
    ids: tuple[str, ...],
    filters: dict[str, Any],
    code: str | None,
    command: Command,
    intent: str,
    states: tuple[State, ...],
) -> int:
    bulk.require_one_way(ids, filters, code)
    if ids:
        return _give_to_ids(shared, ids, command)
    with shared.admin() as admin:
        chosen = bulk.by_filters(admin, intent, states, filters, code, shared.json)
        return _give_each(shared, admin, chosen, command)


def _give_to_ids(shared: Shared, ids: Iterable[str], command: Command) -> int:
    with shared.admin() as admin:
        return _give_each(shared, admin, map(Chosen, dict.fromkeys(ids)), command, typed=True)


def _give_each(
    shared: Shared, admin: Admin, chosen: Iterable[Chosen], command: Command, typed: bool = False
) -> int:
    """Try the command on each action. One that is refused does not stop the rest."""
    code = exits.OK
    for id, seen in chosen:
        try:
            action = admin.give(admin.copied_id(id) if typed else id, command._replace(seen=seen))
        except OperatorError as error:
            output.complain(str(error))
            code = exits.BAD_CALL
            continue
        if command.result is not None and not action.result_kept:
            output.warn(f"The result of {action.id} was not stored, since keep_result is false.")
        if shared.json:
            emit_action(action)
        elif action.state is State.HELD and (hold := admin.standing(action.id).hold):
            output.say(f"{action.id} is still held. {hold.progress()}")
        else:
            output.say(action.message)
    return code


def _print_pauses(shared: Shared, admin: Admin) -> None:
    pauses = admin.status().pauses
    if shared.json:
        output.emit({"pauses": pauses})
        return
    for pause in pauses:
        say_pause(pause)
    output.say(
        f"To go on, run: {options.offer(admin, 'resume')}" if pauses else "Nothing is paused."
    )
