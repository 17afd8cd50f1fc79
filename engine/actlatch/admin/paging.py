"""`list` and `ledger` for a caller that comes back for each page, and so holds its own place.

Each page is oldest first. It comes with the `after` of the next, or None if it is the last.
"""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Literal, TypeVar

from actlatch.admin import lapsed
from actlatch.admin.admin import Admin
from actlatch.model.records import Action, LedgerRow
from actlatch.model.states import Mode
from actlatch.run import views
from actlatch.store import ledger
from actlatch.store.base import LOCK_WAIT_S, Store, Transaction, locked_store

T = TypeVar("T")


def action_page(
    admin: Admin, after: int, size: int, since: datetime | None = None, **filters: str
) -> tuple[list[Action], int | None]:
    """`filters` are those of `list`."""
    admin._recover_if_allowed()  # noqa: SLF001
    space, moment = admin.setting.space, None if since is None else since.timestamp()

    def read(tx: Transaction) -> list[tuple[int, Action]]:
        found = lapsed.page(tx, space, after, size + 1, since=moment, **filters)
        return [(action.seq or 0, views.summary(admin.setting, action)) for action in found]

    return _page(admin._store, "actions", read, size)  # noqa: SLF001


def ledger_page(
    admin: Admin, after: int, size: int, since: datetime | None = None, id: str | None = None
) -> tuple[list[LedgerRow], int | None]:
    admin._recover_if_allowed()  # noqa: SLF001
    mock, moment = admin.mode == Mode.MOCK, None if since is None else since.timestamp()
    read = partial(ledger.page, mock=mock, after=after, size=size + 1, id=id, since=moment)
    return _page(admin._store, "ledger", read, size)  # noqa: SLF001


def _page(
    store: Store,
    table: Literal["actions", "ledger"],
    read: Callable[[Transaction], list[tuple[int, T]]],
    size: int,
) -> tuple[list[T], int | None]:
    """The next page starts behind this one, so no row may still be on its way into this one."""
    settled: int | None = 0
    while settled is not None:
        found = store.read(read)
        after = found[size - 1][0] if len(found) > size else None
        if after is None or after <= settled or not store.commits_out_of_order:
            return [row for _, row in found[:size]], after
        settled = store.settled_seq(table, LOCK_WAIT_S)
    raise locked_store(store.name, f"{LOCK_WAIT_S:g}s")
