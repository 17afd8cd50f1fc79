"""SQL for acknowledged events and for cursors. The source keeps the events themselves."""

from typing import Any, NamedTuple

from actlatch.store.base import Transaction
from actlatch.store.footprint import Footprint, Lock, touches
from actlatch.store.row_checks import checked, json_object, kinds

_POSITION = kinds(str | None, str | None)
_LAST_POLL = "SELECT position, found FROM polls WHERE mode = ? AND operation = ? AND source = ?"


class Inbox(NamedTuple):
    """What a cursor belongs to. `source` is a digest of the server and the account."""

    mode: str
    operation: str
    source: str


class LastPoll(NamedTuple):
    """`position` is JSON, with the adapter's cursor under "cursor". `found` is a digest."""

    position: str | None = None
    found: str | None = None

    @property
    def cursor(self) -> Any:
        if self.position is None:
            return None
        return json_object("the cursor of a poll", self.position).get("cursor")


def is_acknowledged(tx: Transaction, mode: str, operation: str, digest: bytes) -> bool:
    sql = "SELECT 1 FROM acknowledgements WHERE mode = ? AND operation = ? AND event = ?"
    return tx.execute(sql, (mode, operation, digest)).fetchone() is not None


@touches(lambda **_: Footprint())
def acknowledge(tx: Transaction, mode: str, operation: str, digest: bytes) -> None:
    sql = "INSERT INTO acknowledgements VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    tx.queue(sql, (mode, operation, digest, tx.now))


def _lock(inbox: Inbox) -> Lock:
    return ("inbox", *inbox)


def _footprint(inbox: Inbox, *_rest: object) -> Footprint:
    footprint = Footprint().lock(_lock(inbox), True)
    footprint.read_ahead(_lock(inbox), _LAST_POLL, _LAST_POLL, tuple(inbox))
    return footprint


@touches(_footprint)
def last_poll(inbox: Inbox, tx: Transaction) -> LastPoll:
    row = tx.find(_lock(inbox), _LAST_POLL, tuple(inbox))
    return LastPoll() if row is None else LastPoll(*checked("the cursor of a poll", row, _POSITION))


@touches(_footprint)
def move_cursor(inbox: Inbox, old: str | None, new: str, tx: Transaction) -> bool:
    """False if another poller has moved it from `old`. Its position then stands."""
    if last_poll(inbox, tx).position != old:
        return False
    tx.changes(_lock(inbox))
    tx.queue(
        "INSERT INTO polls VALUES (?, ?, ?, ?, NULL) "
        "ON CONFLICT (mode, operation, source) DO UPDATE SET position = excluded.position",
        (*inbox, new),
    )
    return True


@touches(_footprint)
def note_found(inbox: Inbox, found: str | None, tx: Transaction) -> None:
    tx.changes(_lock(inbox))
    tx.queue(
        "INSERT INTO polls VALUES (?, ?, ?, NULL, ?) "
        "ON CONFLICT (mode, operation, source) DO UPDATE SET found = excluded.found",
        (*inbox, found),
    )
