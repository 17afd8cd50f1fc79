"""The commands that look after a store: recover and audit."""

from actlatch.cli import exits, options, output
from actlatch.cli.looking import emit_action, say_in_flight, space
from actlatch.cli.options import Shared
from actlatch.cli.output import Styled, say


@options.command("recover")
def recover_command(shared: Shared) -> None:
    """Settle what stopped workers left. This sends nothing."""
    with shared.desk() as desk:
        settled = desk.recover()
        for action in settled:
            if shared.json:
                emit_action(action)
            else:
                say(action.message)
        if not shared.json:
            say(f"Settled {output.counted(len(settled), 'action')}.")
        say_in_flight(desk, desk.status().counts, err=shared.json)


@options.command("audit")
def audit_command(shared: Shared) -> int:
    """Check each history against the lifecycle.

    Exits 1 on a conflict, a history that the lifecycle does not allow, or damage to the store.
    """
    with shared.desk() as desk:
        findings = desk.audit()
    for finding in findings:
        if shared.json:
            output.emit(finding)
        else:
            say(Styled(finding.kind, "red"), ": ", finding.message)
    if not shared.json:
        say(f"{output.counted(len(findings), 'finding')} among the {space(desk)} actions.")
    return exits.NOT_ALL_WELL if findings else exits.OK
