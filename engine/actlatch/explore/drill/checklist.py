"""The recovery checklist. A test holds docs/how-to/runbook.md to these words and commands."""

from typing import NamedTuple


class Step(NamedTuple):
    title: str
    text: str
    commands: tuple[str, ...] = ()


CHECKLIST = (
    Step(
        "Pause",
        "Stop every process that uses the store. A call that has already begun goes on, and so do "
        "alerts.",
        ('actlatch pause --reason "under investigation"', "actlatch status"),
    ),
    Step(
        "Revoke credentials",
        "Revoke the adapter's tokens and passwords at the provider. A pause stops only actlatch. "
        "If an alert URL leaked, replace it at its service. If a console login leaked, end it with "
        "actlatch token NAME --revoke.",
    ),
    Step(
        "Keep the ledger and the input",
        "Export the ledger, and copy the request file and the policy beside it. Keep the store "
        "where it is: it is the only record of what was sent.",
        ("actlatch ledger --json > incident-ledger.jsonl", "actlatch audit"),
    ),
    Step(
        "State whether a write occurred",
        "For each action, say yes, no or unknown. Look for each unknown one at the destination, "
        "and resolve it as complete, safe or failed only on what you found there.",
        (
            "actlatch list --state unknown",
            "actlatch show ID",
            'actlatch resolve ID --as complete --note "found at the destination"',
        ),
    ),
    Step(
        "Tell the owner",
        "Give the policy's owner the ids, the times, whether each write occurred, and what is "
        "still unknown.",
        ("actlatch check",),
    ),
    Step(
        "Fix against fixtures",
        "Reproduce the fault and test the fix in mock mode. Use a scratch store, since the pause "
        "covers every mode of the real one.",
        ("actlatch run FILE --mode mock --store scratch.db",),
    ),
    Step(
        "Drill again before resuming",
        "Resume only when every case passes and new credentials are in place.",
        ("actlatch drill -o drill.md && actlatch resume",),
    ),
)
