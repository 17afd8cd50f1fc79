"""The command `evidence`."""

import re

import click

from actlatch.cli import exits, options, output
from actlatch.cli.options import Shared
from actlatch.cli.queries import emit_action
from actlatch.model.errors import OperatorError
from actlatch.model.text import printable

_KEY = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _read_keys(_context: click.Context, _option: object, given: tuple[str, ...]) -> list[str]:
    """A key is often copied with what surrounds it, as in a Message-ID."""
    found = [set(_KEY.findall(text.lower())) for text in given]
    if any(len(keys) != 1 for keys in found):
        raise click.BadParameter("Give one key as `actlatch show` prints it, or a Message-ID.")
    return list(dict.fromkeys(keys.pop() for keys in found))


@options.command("evidence")
@click.argument("ids", metavar="[ID...]", nargs=-1)
@click.option(
    "--key",
    "keys",
    metavar="KEY",
    multiple=True,
    callback=_read_keys,
    help="An action's key or Message-ID, in place of its id; repeat it for more.",
)
@click.option("--kind", metavar="KIND", required=True, help="Such as bounce or receipt.")
@click.option("--note", default="", help="What it said. `show` prints it.")
@options.by
def evidence_command(
    shared: Shared, ids: tuple[str, ...], keys: list[str], kind: str, note: str, by: str | None
) -> int:
    """Record a bounce or a receipt. The action's state stays as it is."""
    if not ids and not keys:
        raise click.UsageError("Give an id, or --key.")
    code = exits.OK
    with shared.admin() as admin:
        by_key = admin.ids_of_keys(keys)
        for key in keys:
            if key not in by_key:
                output.complain(f"There is no {admin.setting.space} action with the key {key}.")
                code = exits.BAD_CALL
        for id in dict.fromkeys([*map(admin.copied_id, ids), *by_key.values()]):
            try:
                action = admin.add_evidence(id, kind, note, by=by)
            except OperatorError as error:
                output.complain(str(error))
                code = exits.BAD_CALL
                continue
            if shared.json:
                emit_action(action)
            else:
                output.say(f"Recorded: {printable(kind)}. {action.message}")
    return code
