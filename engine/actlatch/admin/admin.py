"""What the command line and the report do with a store. It needs no adapter, and sends nothing."""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from actlatch.admin.base import AdminBase
from actlatch.admin.commands import Command
from actlatch.admin.standing import Standing, standing
from actlatch.model.errors import OperatorError
from actlatch.model.records import Action, LedgerRow
from actlatch.model.text import printable, unescaped, utc
from actlatch.policy.operation import Limit
from actlatch.policy.policy import Policy
from actlatch.run import messages
from actlatch.run.opening import open_under
from actlatch.run.setting import Setting
from actlatch.store import actions, ledger, summaries, traffic, usage
from actlatch.store.base import Store
from actlatch.store.pruning import pruned_actions

if TYPE_CHECKING:
    from actlatch.admin.overview import Overview

_RECENT_RUNS = 100
_RECENT_S = 86400
_IDS_AT_ONCE = 5000
_RUNS_AT_ONCE = 1000


class UnknownSpending(NamedTuple):
    """How many submissions in a budget's window have no known amount."""

    operation: str
    limit: Limit
    submissions: int


class Admin(AdminBase):
    """The operators' commands, and queries that read a page at a time. It never creates a store."""

    @classmethod
    def open(
        cls,
        policy: Policy,
        *,
        store: str | os.PathLike[str] | Store | None = None,
        mode: str | None = None,
        upgrade: bool = True,
    ) -> "Admin":
        """Raises `NoStore` if there is none. Without `upgrade`, an older store can only be read."""
        return cls(*open_under(policy, store, mode, create=False, upgrade=upgrade))

    @classmethod
    def of(cls, engine: AdminBase) -> "Admin":
        """An `Admin` that shares the engine's store. Do not close it."""
        return cls(engine._store, engine._setting)  # noqa: SLF001

    @property
    def setting(self) -> Setting:
        return self._setting

    @property
    def store_name(self) -> str:
        return self._store.name

    @property
    def moved_to(self) -> str | None:
        """Where `migrate` took this store, if it did."""
        return self._store.moved_to

    def command_line(self, verb: str, id: str | None = None, options: str = "") -> str:
        """A command to copy, with the options that lead to this store."""
        return messages.command(self._setting, verb, id, options)

    def each_action(
        self,
        *,
        state: str | None = None,
        reason: str | None = None,
        operation: str | None = None,
        since: datetime | timedelta | None = None,
        target: str | None = None,
        prefix: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Action]:
        """`list`, in bounded memory."""
        return self._each_action(state, reason, operation, since, target, prefix, limit)

    def standing(self, id: str) -> Standing:
        """`show`, with what someone needs who is to decide on the action."""
        id = self._checked(id)
        self._settle(id)
        return self._store.read(lambda tx: standing(self._setting, self._load_to_show(id, tx), tx))

    def give(self, id: str, command: Command) -> Action:
        """Resolve, reopen, approve or reject. One checked command can serve many actions."""
        return self._give(id, command)

    def runs_under_other_policy(self) -> tuple[int, datetime] | None:
        """How many of the last day's newest runs had another policy, and when the last began."""
        space, digest = self._setting.space, self.policy.digest
        count, latest = self._store.read(
            lambda tx: summaries.other_policies(tx, space, digest, _RECENT_RUNS, tx.now - _RECENT_S)
        )
        return None if latest is None else (count, utc(latest))

    def each_ledger_row(
        self, *, id: str | None = None, since: datetime | timedelta | None = None
    ) -> Iterator[LedgerRow]:
        """`ledger`, in bounded memory."""
        return self._each_ledger_row(id, since)

    def past_runs(self) -> Iterator[LedgerRow]:
        """`each_ledger_row`, without `by`. It writes nothing, and can read an older store."""
        is_mock, after = self._setting.space == "mock", 0
        page = partial(ledger.page, mock=is_mock, size=_RUNS_AT_ONCE, names=False)
        while found := self._store.read(partial(page, after=after)):
            yield from (row for _, row in found)
            after = found[-1][0]

    def overview(self) -> "Overview":
        from actlatch.admin.overview import gather

        self._recover_if_allowed()
        return self._store.read(partial(gather, self._setting))

    def traffic(self, operation: str | None) -> tuple[traffic.Traffic, int]:
        """How often each move was made, and how many actions have lost their history."""
        self._recover_if_allowed()
        space = self._setting.space
        return self._store.read(
            lambda tx: (traffic.count(tx, space, operation), pruned_actions(tx, space, operation))
        )

    def unknown_spending(self) -> list[UnknownSpending]:
        found = []
        for name, operation in self.policy.operations.items():
            for limit in operation.limits:
                if limit.sum is not None:
                    scope = (self._setting.space, name, usage.WHOLE_OPERATION)
                    window = usage.Window(*scope, limit.per, limit.sum)
                    count = self._store.read(partial(usage.without_amount, window=window))
                    found.append(UnknownSpending(name, limit, count))
        return [each for each in found if each.submissions]

    def was_pruned(self, id: str) -> bool:
        return self._store.read(partial(self._load, id)).pruned_in is not None

    def awaits_answer(self, id: str) -> bool:
        """Whether the action's last call has yet to store how it ended."""
        return self._store.read(partial(self._load, id)).lease_until is not None

    def copied_id(self, text: str) -> str:
        """The id that `text` stands for. On screen, a no-break space in an id reads `\\xa0`."""
        meant = unescaped(text)
        if meant == text or not self._has(meant):
            return text
        if self._has(text):
            raise OperatorError(
                f"{printable(text)} could mean two actions. Type the character itself, or write "
                "a backslash that is part of the id as \\x5c."
            )
        return meant

    def ids_of_keys(self, keys: Iterable[str]) -> dict[str, str]:
        """The id of each key that an action has. A key is not stored, so this tries every id."""
        wanted, found, before = set(keys), dict[str, str](), 2**63 - 1
        page = partial(actions.newest_ids, space=self._setting.space, size=_IDS_AT_ONCE)
        while len(found) < len(wanted) and (rows := self._store.read(partial(page, before=before))):
            found |= {key: id for _, id in rows if (key := self._setting.attempt_key(id)) in wanted}
            before = rows[-1][0]
        return found

    def _has(self, id: str) -> bool:
        try:
            self._store.read(partial(self._load, self._checked(id)))
        except OperatorError:
            return False
        return True
