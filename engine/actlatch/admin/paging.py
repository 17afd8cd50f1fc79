"""`list` and `ledger` for a caller that comes back for each page, and so holds its own place.

Each page is oldest first. It comes with the `after` of the next, or None if it is the last.
"""

from datetime import datetime
from functools import partial

from actlatch.admin import lapsed
from actlatch.admin.admin import Admin
from actlatch.model.records import Action, LedgerRow
from actlatch.model.states import Mode
from actlatch.run import views
from actlatch.store import ledger


def action_page(
    admin: Admin, after: int, size: int, since: datetime | None = None, **filters: str
) -> tuple[list[Action], int | None]:
    """`filters` are those of `list`."""
    admin._recover_if_allowed()  # noqa: SLF001
    space, moment = admin.setting.space, None if since is None else since.timestamp()
    found = admin._store.read(  # noqa: SLF001
        lambda tx: lapsed.page(tx, space, after, size + 1, since=moment, **filters)
    )
    page = [views.summary(admin.setting, action) for action in found[:size]]
    return page, found[size - 1].seq if len(found) > size else None


def ledger_page(
    admin: Admin, after: int, size: int, since: datetime | None = None, id: str | None = None
) -> tuple[list[LedgerRow], int | None]:
    admin._recover_if_allowed()  # noqa: SLF001
    mock, moment = admin.mode == Mode.MOCK, None if since is None else since.timestamp()
    found = admin._store.read(  # noqa: SLF001
        partial(ledger.page, mock=mock, after=after, size=size + 1, id=id, since=moment)
    )
    return [row for _, row in found[:size]], found[size - 1][0] if len(found) > size else None
