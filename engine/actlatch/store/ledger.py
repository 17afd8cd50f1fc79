"""SQL for the ledger, which has a row for each run."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from actlatch.model.payload import FrozenDict, freeze
from actlatch.model.states import State, Verdict
from actlatch.model.text import utc
from actlatch.store.base import Transaction
from actlatch.store.migrations import migrations
from actlatch.store.row_checks import ascending, checked, damaged, json_object, kinds

# The hook loads this file for every tool call, and reads no row.
if TYPE_CHECKING:
    from actlatch.model.records import LedgerRow

# Verdicts are stored as one letter for each of these, and then the program's own guards as JSON.
# The order is part of the store format: add a new guard at the end.
_GUARD_ORDER = (
    "request_valid",
    "not_paused",
    "mode_permits",
    "operation_allowed",
    "payload_valid",
    "target_allowed",
    "text_fits",
    "target_settled",
    "within_limits",
    "own_guards",
    "connected",
    "identity_certain",
    "target_matches",
    "no_draft",
    "approved",
    "steps_done",
    "hours_permit",
)
_VERDICTS = {verdict[0]: verdict for verdict in Verdict}


class Opening(NamedTuple):
    """The columns that are known when a run starts. `fields` and `shown` are JSON."""

    run_id: str
    started_at: float
    id: str
    operation: str
    adapter: str | None
    target: str
    mode: str
    policy_digest: str
    fields: str
    shown: str | None
    asked_by: str | None = None


class Progress(NamedTuple):
    """The columns that change while a run goes on."""

    ended_at: float | None
    guards: str
    state: str
    reason: str | None
    code: str | None
    replayed: int
    invocations: int
    side_effects: str


_COLUMNS = Opening._fields + Progress._fields
_ROW = kinds(*Opening.__annotations__.values(), *Progress.__annotations__.values())
_WHAT = "a ledger row"
_INSERTED = ", ".join((*_COLUMNS, "format"))
_UPDATE = (
    f"UPDATE ledger SET {', '.join(f'{name} = ?' for name in Progress._fields)} "
    "WHERE seq = ? AND run_id = ? AND ended_at IS NULL"
)


def add(tx: Transaction, opening: Opening, progress: Progress) -> int:
    return tx.insert("ledger", _INSERTED, (*opening, *progress, len(migrations())))


def update(tx: Transaction, seq: int, run_id: str, progress: Progress) -> bool:
    """Bring a run's row up to date, unless the run has ended. False if it has no row."""
    if tx.execute(_UPDATE, (*progress, seq, run_id)).rowcount:
        return True
    sql = "SELECT 1 FROM ledger WHERE seq = ? AND run_id = ?"
    return tx.execute(sql, (seq, run_id)).fetchone() is not None


def update_own(tx: Transaction, seq: int, run_id: str, progress: Progress) -> None:
    """`update`, for a run whose row is known to be committed."""
    tx.queue(_UPDATE, (*progress, seq, run_id))


def note_silence(tx: Transaction, seq: int | None, state: State, reason: str | None) -> None:
    """Say what became of a run that did not complete its own row."""
    sql = "UPDATE ledger SET state = ?, reason = ? WHERE seq = ? AND ended_at IS NULL"
    tx.queue(sql, (state, reason, seq))


def was_previewed(tx: Transaction, id: str, operation: str) -> bool:
    """Whether the latest dry run of this id was a preview of this operation."""
    # Given a plain `id = ?`, SQLite puts that value into `substr` too, and so misses the index.
    sql = (
        "SELECT operation, state FROM ledger WHERE mode = 'dry-run' AND substr(id, 1, 200) = ? "
        "AND '' || id = ? ORDER BY seq DESC LIMIT 1"
    )
    row = tx.execute(sql, (id[:200], id)).fetchone()
    return row is not None and tuple(row) == (operation, State.PREVIEWED)


def encode_verdicts(verdicts: Mapping[str, str]) -> str:
    return _encode_verdicts(tuple(verdicts), tuple(verdicts.values()))


@lru_cache(maxsize=256)
def _encode_verdicts(names: tuple[str, ...], values: tuple[str, ...]) -> str:
    letters = {name: value[0] for name, value in zip(names, values, strict=True)}
    fixed = "".join(letters.pop(name, "s") for name in _GUARD_ORDER)
    return f"{fixed} {json.dumps(letters)}" if letters else fixed


@lru_cache(maxsize=256)
def _decode_verdicts(text: str) -> Mapping[str, str]:
    fixed, _, own = text.partition(" ")
    letters = dict(zip(_GUARD_ORDER, fixed, strict=False)) | json_object(_WHAT, own or "{}")
    return FrozenDict({name: _VERDICTS[letter] for name, letter in letters.items()})


def page(
    tx: Transaction,
    mock: bool,
    after: int,
    size: int,
    *,
    id: str | None = None,
    since: float | None = None,
    names: bool = True,
) -> list[tuple[int, "LedgerRow"]]:
    """The next `size` matching rows behind `seq` = `after`, oldest first.

    Without `names` it leaves out who asked, and so can read a store that has not been upgraded.
    """
    columns = (name if names or name != "asked_by" else "NULL" for name in _COLUMNS)
    sql = f"SELECT seq, {', '.join(columns)} FROM ledger WHERE mode {'=' if mock else '<>'} 'mock'"
    values: list[Any] = []
    for test, value in (("seq > ?", after), ("id = ?", id), ("started_at >= ?", since)):
        if value is not None:
            sql += f" AND {test}"
            values.append(value)
    rows = tx.execute(f"{sql} ORDER BY seq LIMIT ?", (*values, size)).fetchall()
    try:
        return [(seq, _row(rest)) for seq, *rest in ascending(_WHAT, rows, after)]
    except (KeyError, TypeError, ValueError):
        raise damaged(_WHAT) from None


def _row(row: list[Any]) -> "LedgerRow":
    from actlatch.model.records import LedgerRow

    values = dict(zip(_COLUMNS, checked(_WHAT, row, _ROW), strict=True))
    ended_at = values["ended_at"]
    values["by"] = values.pop("asked_by")
    values.update(
        started_at=utc(values["started_at"]),
        ended_at=None if ended_at is None else utc(ended_at),
        guards=_decode_verdicts(values["guards"]),
        state=State(values["state"]),
        replayed=bool(values["replayed"]),
        fields=FrozenDict(json_object(_WHAT, values["fields"])),
        shown=freeze(json_object(_WHAT, values["shown"] or "{}")),
    )
    return LedgerRow(**values)
