"""The commands that look after a store: recover, audit, prune and migrate."""

from collections import Counter
from datetime import timedelta

import click

from actlatch.cli import exits, options, output
from actlatch.cli.options import Shared
from actlatch.cli.output import Styled, say
from actlatch.cli.queries import emit_action, say_in_flight, space
from actlatch.model.store_address import store_name
from actlatch.policy.policy import fill_in_store
from actlatch.policy.reading import seconds


@options.command("recover")
def recover_command(shared: Shared) -> None:
    """Settle what stopped workers left. This sends nothing."""
    with shared.admin() as admin:
        settled = admin.recover()
        for action in settled:
            if shared.json:
                emit_action(action)
            else:
                say(action.message)
        if not shared.json:
            say(f"Settled {output.counted(len(settled), 'action')}.")
        say_in_flight(admin, admin.status().counts, err=shared.json)


@options.command("audit")
@click.option("--secrets", is_flag=True, help="Also flag ids, targets and notes that look secret.")
def audit_command(shared: Shared, secrets: bool) -> int:
    """Check each history against the lifecycle.

    Exits 1 on a conflict, a history that the lifecycle does not allow, or damage to the store.
    With --secrets, it also does for text that looks like a secret, which it never prints.
    """
    from actlatch.admin.secret_scan import audit_with_secrets

    kinds: Counter[str] = Counter()
    with shared.admin() as admin:
        for finding in audit_with_secrets(admin) if secrets else admin.audit():
            kinds[finding.kind] += 1
            if shared.json:
                output.emit(finding)
            else:
                say(Styled(finding.kind, "red"), ": ", finding.message)
    if not shared.json:
        say(f"{output.counted(kinds.total(), 'finding')} among the {space(admin)} actions.")
        if kinds["secret"]:
            say("Revoke each real secret. The store keeps an action's id and target for good.")
    return exits.NOT_ALL_WELL if kinds else exits.OK


def _read_age(_context: click.Context, _option: object, text: str) -> timedelta:
    try:
        return timedelta(seconds=seconds(text))
    except ValueError:
        raise click.BadParameter("Give a duration of up to 3650d, such as 30d.") from None


@options.command("prune")
@click.option("--older-than", metavar="D", default="90d", callback=_read_age, help="Default: 90d.")
@click.option("--dry-run", is_flag=True, help="Only count what would be removed.")
def prune_command(shared: Shared, older_than: timedelta, dry_run: bool) -> None:
    """Remove old ledger rows, history and results.

    What blocks a repeat stays, and so does all of an action that is not confirmed or failed.
    """
    with shared.admin() as admin:
        pruned = admin.prune(older_than, dry_run=dry_run)
    if shared.json:
        output.emit(pruned)
    else:
        rows = output.counted(pruned.ledger_rows, "ledger row")
        actions = output.counted(pruned.actions, "action")
        verb = "Would remove" if dry_run else "Removed"
        say(f"{verb} {rows}, and the history and result of {actions}.")


@options.command("migrate", mode=None)
@click.option("--to", "url", metavar="URL", required=True, help="postgresql://user@host/database")
def migrate_command(shared: Shared, url: str) -> None:
    """Move a paused SQLite store to PostgreSQL.

    The copy is verified, and the old store then refuses to run. If interrupted, run it again.
    """
    with shared.admin() as admin:
        rows = admin.migrate(url)
    name = store_name(fill_in_store(url))
    if shared.json:
        output.emit({"store": name, "rows": rows})
        return
    actions = output.counted(rows["actions"], "action")
    runs = output.counted(rows["ledger"], "ledger row")
    say(f"{name} holds {actions} and {runs}. The old store refuses to run.")
    say("Set `store` in the policy to the new URL, restart its users, then run: actlatch resume")
