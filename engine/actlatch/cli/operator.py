"""An operator's orders: resolve, reopen, approve, reject, pause and resume."""

from collections.abc import Callable, Iterable
from typing import Literal

import click

from actlatch.admin.admin import Admin
from actlatch.admin.commands import RESOLUTIONS
from actlatch.cli import exits, options, output
from actlatch.cli.options import Shared
from actlatch.cli.queries import emit_action, say_pause
from actlatch.model.errors import OperatorError
from actlatch.model.records import Action

# Accepted because the commands that messages offer in mock mode all carry it.
_ANY_MODE = "Makes no difference: a pause covers every mode."

_ids = click.argument("ids", metavar="ID...", nargs=-1, required=True)
_note = click.option("--note", required=True, help="What you found. It goes into the history.")
_why = click.option("--note", help="Why. It goes into the history.")


@options.command("resolve")
@_ids
@click.option(
    "--as",
    "as_",
    required=True,
    type=click.Choice(list(RESOLUTIONS)),
    help="safe: it was not sent, and may run again. complete: it arrived. failed: give up on it.",
)
@_note
@options.by
def resolve_command(
    shared: Shared,
    ids: tuple[str, ...],
    as_: Literal["safe", "complete", "failed"],
    note: str,
    by: str | None,
) -> int:
    """Settle unknown actions, once you have checked."""
    return give_each(shared, ids, lambda admin, id: admin.resolve(id, as_, note, by=by))


@options.command("reopen")
@_ids
@_note
@options.by
def reopen_command(shared: Shared, ids: tuple[str, ...], note: str, by: str | None) -> int:
    """Let failed actions run again. This sends nothing."""
    return give_each(shared, ids, lambda admin, id: admin.reopen(id, note, by=by))


@options.command("approve")
@_ids
@_why
@options.by
def approve_command(shared: Shared, ids: tuple[str, ...], note: str | None, by: str | None) -> int:
    """Allow held actions one submission each. This sends nothing."""
    return give_each(shared, ids, lambda admin, id: admin.approve(id, note, by=by))


@options.command("reject")
@_ids
@_why
@options.by
def reject_command(shared: Shared, ids: tuple[str, ...], note: str | None, by: str | None) -> int:
    """Fail held or approved actions, and erase their payloads."""
    return give_each(shared, ids, lambda admin, id: admin.reject(id, note, by=by))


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


def give_each(shared: Shared, ids: Iterable[str], order: Callable[[Admin, str], Action]) -> int:
    """Try the order on each id. One that is refused does not stop the rest."""
    code = exits.OK
    with shared.admin() as admin:
        for id in dict.fromkeys(ids):
            try:
                action = order(admin, admin.copied_id(id))
            except OperatorError as error:
                output.complain(str(error))
                code = exits.BAD_CALL
                continue
            if shared.json:
                emit_action(action)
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
