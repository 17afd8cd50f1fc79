"""SQL for alerts: what each channel has been told, and who is sending to it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from actlatch.store.base import Transaction
from actlatch.store.row_checks import checked, json_object, kinds
from actlatch.store.rows import StoredAction

# Names the hold or the submission. Sending again under one key is the same doubt, and no news.
_SUBJECT = (
    "CASE WHEN a.state = 'held' "
    "THEN 'hold ' || COALESCE((SELECT hold FROM held_payloads h WHERE h.action = a.seq), '') "
    "ELSE 'submission ' || CAST(a.submissions - a.resends AS TEXT) END"
)
# The first test of the state is spelt out for the partial index.
_WAITING = (
    f"FROM actions a LEFT JOIN alerts t ON t.channel = ? AND t.action = a.seq "
    f"AND t.subject = {_SUBJECT} "
    "WHERE a.space = ? AND a.state <> 'confirmed' AND a.state IN ('held', 'unknown')"
)
# An unknown is `submitted` while it is being sent again.
_SETTLED = (
    "FROM alerts WHERE COALESCE((SELECT state FROM actions a WHERE a.seq = alerts.action), '') "
    "NOT IN ('held', 'unknown', 'submitted')"
)
_ROWS_AT_ONCE = 500


class ChannelState(NamedTuple):
    """`failures` counts the tries in a row that failed, and `error` is the last one's cause."""

    token: str | None = None
    lease_until: float | None = None
    tried_at: float | None = None
    failures: int = 0
    error: str | None = None


class Backlog(NamedTuple):
    """What one channel has to hear, in figures.

    `news` counts the actions that it has not been told of. The times are those of its messages
    about the others, and `recent_messages` counts the ones since a given time.
    """

    news: int
    first_told_at: float | None
    last_told_at: float | None
    recent_messages: int


class Waiting(NamedTuple):
    """A held or unknown action. `told_at` is None if this hold or submission is news."""

    seq: int
    id: str
    operation: str
    state: str
    updated_at: float
    subject: str
    told_at: float | None


_CHANNEL = kinds(*ChannelState.__annotations__.values())
_ONE_WAITING = kinds(*Waiting.__annotations__.values())


def channel_state(tx: Transaction, space: str, channel: str) -> ChannelState:
    columns = ", ".join(ChannelState._fields)
    sql = f"SELECT {columns} FROM alert_channels WHERE space = ? AND channel = ?"
    row = tx.execute(sql, (space, channel)).fetchone()
    return ChannelState() if row is None else ChannelState(*checked("an alert", row, _CHANNEL))


def save_channel(tx: Transaction, space: str, channel: str, state: ChannelState) -> None:
    changes = ", ".join(f"{name} = excluded.{name}" for name in ChannelState._fields)
    tx.execute(
        "INSERT INTO alert_channels VALUES (?, ?, ?, ?, ?, ?, ?) "
        f"ON CONFLICT (space, channel) DO UPDATE SET {changes}",
        (space, channel, *state),
    )


def backlog(tx: Transaction, space: str, channel: str, recent_since: float) -> Backlog:
    sql = (
        "SELECT COUNT(*) - COUNT(t.sent_at), MIN(t.sent_at), MAX(t.sent_at), "
        f"COUNT(DISTINCT CASE WHEN t.sent_at > ? THEN t.sent_at END) {_WAITING}"
    )
    return Backlog(*tx.execute(sql, (recent_since, channel, space)).fetchone())


def waiting(tx: Transaction, space: str, channel: str) -> list[Waiting]:
    """Every held or unknown action, oldest first."""
    sql = (
        f"SELECT a.seq, a.id, a.operation, a.state, a.updated_at, {_SUBJECT}, t.sent_at {_WAITING}"
    )
    rows = tx.execute(sql, (channel, space)).fetchall()
    # Sorted here, since ORDER BY could lead a planner to walk the whole table by `seq`.
    return sorted(Waiting(*checked("an action", row, _ONE_WAITING)) for row in rows)


def note_told(tx: Transaction, channel: str, told: Sequence[Waiting]) -> None:
    for start in range(0, len(told), _ROWS_AT_ONCE):
        some = told[start : start + _ROWS_AT_ONCE]
        tx.execute(
            f"INSERT INTO alerts VALUES {', '.join(['(?, ?, ?, ?)'] * len(some))} "
            "ON CONFLICT (channel, action) "
            "DO UPDATE SET subject = excluded.subject, sent_at = excluded.sent_at",
            [value for each in some for value in (channel, each.seq, each.subject, tx.now)],
        )


def shown_in_ledger(tx: Transaction, action: StoredAction) -> Mapping[str, Any]:
    """The payload's values that the action's last run was allowed to record."""
    sql = "SELECT shown FROM ledger WHERE seq = ? AND id = ? AND shown IS NOT NULL"
    row = tx.execute(sql, (action.ledger_seq, action.id)).fetchone()
    return {} if row is None else json_object("a ledger row", row[0])


def has_stale(tx: Transaction, listed: Collection[str], idle_since: float) -> bool:
    """Whether `remove_stale` would remove anything."""
    if _abandoned(tx, listed, idle_since):
        return True
    return tx.execute(f"SELECT 1 {_SETTLED} LIMIT 1", ()).fetchone() is not None


def remove_stale(tx: Transaction, listed: Collection[str], idle_since: float) -> None:
    """Forget settled actions, and the channels that are neither `listed` nor in use."""
    tx.execute(f"DELETE {_SETTLED}", ())
    for channel in _abandoned(tx, listed, idle_since):
        tx.execute("DELETE FROM alerts WHERE channel = ?", (channel,))
        tx.execute("DELETE FROM alert_channels WHERE channel = ?", (channel,))


def _abandoned(tx: Transaction, listed: Collection[str], idle_since: float) -> list[str]:
    sql = "SELECT channel FROM alert_channels WHERE COALESCE(lease_until, tried_at, 0) < ?"
    return [name for (name,) in tx.execute(sql, (idle_since,)).fetchall() if name not in listed]
