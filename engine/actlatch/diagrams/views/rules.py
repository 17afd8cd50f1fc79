"""A policy's rules as a table, with a row for each operation."""

from collections.abc import Mapping

from actlatch.diagrams import labels
from actlatch.diagrams.graph import Cell, Head, Judged, Stress, Table
from actlatch.explore.reach import Reach
from actlatch.lifecycle.table import SENDING
from actlatch.model.states import Mode, State
from actlatch.policy.keys import Key
from actlatch.policy.operation import Operation

_COLUMNS = ("operation", "what", "when", "approval", "limits", "the call")
_BY_GUARD = {
    "target_allowed": "what",
    "payload_valid": "what",
    "text_fits": "what",
    "approved": "approval",
    "within_limits": "limits",
}
# Their labels are written to stand under the name of their move.
_NEED_THEIR_MOVE = ("expires", "idempotent_for", "absent_after")
_CLAIM = (State.REQUESTED, "claim", State.CLAIMED)


def rules_table(listed: Mapping[str, Operation], reaches: Mapping[str, Reach], mode: Mode) -> Table:
    rows = [_row(name, operation, reaches.get(name), mode) for name, operation in listed.items()]
    used = [column for column in _COLUMNS if any(row[column] for row in rows)]
    return Table(tuple(used), tuple(tuple(row[column] for column in used) for row in rows))


def _row(name: str, operation: Operation, found: Reach | None, mode: Mode) -> dict[str, Cell]:
    cells: dict[str, list[str]] = {column: [] for column in _COLUMNS}
    kind = {"action": "", "repeatable": ", repeatable", "read": ", a read"}[operation.kind]
    cells["operation"] += [Head(name), (operation.adapter or "own adapter") + kind]
    if found is not None and mode in SENDING and _CLAIM in found.barred:
        cells["operation"].append(Judged(f"never sent: {found.barred[_CLAIM]}", Stress.SHUT))
    for key in labels.shown_keys().values():
        if operation.kind in key.only_for:
            for text in labels.values(operation, key.name):
                said = f"{key.moves[0][1]} {text}" if key.name in _NEED_THEIR_MOVE else text
                said = said.removeprefix("approval ")
                is_open = text.startswith("no limit")
                cells[_column(key)].append(Judged(said, Stress.WIDER) if is_open else said)
    for option in ("unknown_if", "not_sent_status", "not_sent_errors", "refused_errors"):
        cells["the call"] += labels.values(operation, option)
    return {column: tuple(texts) for column, texts in cells.items()}


def _column(key: Key) -> str:
    if key.guard is not None:
        return _BY_GUARD.get(key.guard, "when")
    return "approval" if key.moves[0][0] is State.HELD else "the call"
