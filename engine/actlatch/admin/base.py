"""The operators' commands and queries that are public, since `Engine` has them too."""

import builtins
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Literal, Self, TypeVar

from actlatch.admin import commands, lapsed
from actlatch.admin.waiting import count_kept
from actlatch.model.errors import OperatorError, RequestError, StoreError, StoreForbids
from actlatch.model.records import Action, Finding, LedgerRow, Pruned, Status
from actlatch.model.request import check_name
from actlatch.model.states import Mode, Reason, State
from actlatch.model.text import login_name, printable, suggestion
from actlatch.policy.policy import Policy
from actlatch.run import views
from actlatch.run.call import RENEWAL_S
from actlatch.run.moves import is_due
from actlatch.run.setting import Setting
from actlatch.store import actions, ledger, pauses
from actlatch.store.base import Store, Transaction
from actlatch.store.footprint import touches
from actlatch.store.rows import StoredAction

T = TypeVar("T")

MAX_NOTE_CHARS = 4000
_PAGE = 1000


class AdminBase:
    """Queries on stored actions, and the operators' commands. Each command is synced to disk.

    `by` says who gives a command, and defaults to the user's login name. A command that is refused
    raises `OperatorError`.
    """

    def __init__(self, store: Store, setting: Setting) -> None:
        self._store, self._setting = store, setting

    @property
    def mode(self) -> str:
        return self._setting.mode

    @property
    def policy(self) -> Policy:
        return self._setting.policy

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def show(self, id: str) -> Action:
        """One action with its history, evidence, result and any held payload."""
        setting, id = self._setting, self._checked(id)
        self._settle(id)
        return self._store.read(lambda tx: views.detail(setting, self._load_to_show(id, tx), tx))

    def list(
        self,
        *,
        state: str | None = None,
        reason: str | None = None,
        operation: str | None = None,
        since: datetime | None = None,
        target: str | None = None,
        prefix: str | None = None,
        limit: int | None = None,
    ) -> builtins.list[Action]:
        """The matching actions, oldest first, and at most `limit` of them.

        `since` is about an action's last change. `prefix` is the exact start of its id.
        """
        return [*self._each_action(state, reason, operation, since, target, prefix, limit)]

    def ledger(
        self, *, id: str | None = None, since: datetime | None = None
    ) -> builtins.list[LedgerRow]:
        """A row for each run, oldest first. Mock mode has its own; all other modes share one."""
        return [*self._each_ledger_row(id, since)]

    def status(self) -> Status:
        from actlatch.admin.alerts.channels import failures

        self._recover_if_allowed()
        space = self._setting.space
        return self._store.read(
            lambda tx: Status(
                mode=self.mode,
                store=self._store.name,
                pauses=pauses.in_force(tx),
                counts=lapsed.counts(tx, space),
                approved=sum(action.approved for action in actions.with_payload(tx, space)),
                kept=count_kept(self._setting, tx),
                alert_failures=failures(self._setting, tx),
            )
        )

    def audit(self) -> builtins.list[Finding]:
        """Check the store and each history against the table. An empty list is a clean result."""
        from actlatch.admin import audit

        return audit.audit(self._store, self._setting.space)

    def recover(self) -> builtins.list[Action]:
        """Settle each lease, hold and approval that has run out, and return those actions."""
        space = self._setting.space
        due = self._store.read(partial(commands.find_due, space))
        settled = self._write(partial(commands.recover, space, due)) if due else []
        return [views.summary(self._setting, action) for action in settled]

    def prune(self, older_than: timedelta, *, dry_run: bool = False) -> Pruned:
        """Remove old ledger rows, and the history and result of old confirmed and failed actions.

        Their ids stay, so they still replay, without a result. No other action is touched.
        With `dry_run`, it only counts.
        """
        if older_than < timedelta(0):
            raise OperatorError("The age to prune at must not be negative.")
        from actlatch.admin import maintenance

        prune = maintenance.count_prunable if dry_run else maintenance.prune
        return prune(self._store, self._setting, older_than.total_seconds())

    def migrate(self, to: str) -> dict[str, int]:
        """Move this paused SQLite store to the PostgreSQL URL `to`, and count each table's rows.

        This store then refuses to run. If the move is interrupted, make it again.
        """
        from actlatch.admin import maintenance

        return maintenance.migrate(self._store, to)

    def resolve(
        self,
        id: str,
        as_: Literal["safe", "complete", "failed"],
        note: str,
        *,
        by: str | None = None,
        result: object = commands.NO_RESULT,
    ) -> Action:
        """Settle an unknown. `safe` is your word that it was not sent, and lets it run again.

        `safe` is refused while the action's call is still running. `complete` also confirms a
        released action that arrived after all. With it, later runs replay `result`, which may be
        None, unless the operation has `keep_result = false`.
        """
        return self._give(id, resolution(as_, note, by, result))

    def reopen(self, id: str, note: str, *, by: str | None = None) -> Action:
        """Let a failed action run again. This sends nothing."""
        return self._give(id, reopening(note, by))

    def approve(self, id: str, note: str | None = None, *, by: str | None = None) -> Action:
        """Vote for one submission of a held action's payload. This sends nothing.

        The action stays held until it has as many votes as the policy's `count` asks for.
        """
        return self._give(id, decision("approve", note, by))

    def reject(self, id: str, note: str | None = None, *, by: str | None = None) -> Action:
        """Fail a held or approved action, and erase its payload. It works until the submission."""
        return self._give(id, decision("reject", note, by))

    def add_evidence(self, id: str, kind: str, note: str = "", *, by: str | None = None) -> Action:
        """Attach news of delivery, such as a `receipt` or a `bounce`. The state stays as it is."""
        if not kind.strip():
            raise OperatorError("Evidence needs a kind, such as receipt or bounce.")
        id, entry = self._checked(id), (_text(kind), _text(note), _who(by))

        @touches(partial(actions.changing, self._setting.space, id))
        def add(tx: Transaction) -> None:
            actions.add_evidence(tx, self._load(id, tx), *entry)

        self._write(add)
        return self.show(id)

    def pause(
        self, operation: str | None = None, *, reason: str | None = None, by: str | None = None
    ) -> None:
        """Stop one operation, or everything, in every process that uses the store.

        Once this returns, no further action becomes `submitted`. One that already is goes on.
        """
        if operation is not None and operation not in self.policy.operations:
            # Pausing a misspelt name would seem to work, and stop nothing.
            advice = suggestion(operation, self.policy.operations)
            raise OperatorError(f"The policy has no operation {printable(operation)}. {advice}")
        why, who = reason and _text(reason), _who(by)
        self._write(partial(pauses.add, operation=operation, reason=why, by=who))
        try:
            self._store.outlast_writers()
        except StoreError as error:
            raise StoreError(
                f"The pause is stored, but a run that began before it may still submit. {error} "
                "Then pause again."
            ) from error

    def resume(self, operation: str | None = None, *, by: str | None = None) -> None:
        """Lift every pause, or only that of one operation."""
        who = _who(by)
        self._write(partial(commands.resume, operation and _text(operation), who))

    def _each_action(
        self,
        state: str | None,
        reason: str | None,
        operation: str | None,
        since: datetime | timedelta | None,
        target: str | None = None,
        prefix: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Action]:
        if limit is not None and (type(limit) is not int or limit < 0):
            raise OperatorError("A limit must be a whole number, and not negative.")
        for kind, value, choices in (("state", state, State), ("reason", reason, Reason)):
            if value is not None and value not in tuple(choices):
                advice = suggestion(value, choices)
                raise OperatorError(f"{printable(value)} is not a {kind}. {advice}")
        self._recover_if_allowed()
        page = partial(
            lapsed.page,
            space=self._setting.space,
            state=state,
            reason=reason,
            operation=operation and _text(operation),
            since=self._moment(since),
            target=target and _text(target),
            prefix=prefix and _text(prefix),
        )
        after, left = 0, sys.maxsize if limit is None else limit
        while found := self._store.read(partial(page, after=after, size=min(left, _PAGE))):
            yield from (views.summary(self._setting, action) for action in found)
            after, left = found[-1].seq or 0, left - len(found)

    def _each_ledger_row(
        self, id: str | None, since: datetime | timedelta | None
    ) -> Iterator[LedgerRow]:
        self._recover_if_allowed()
        page = partial(
            ledger.page,
            mock=self._setting.mode is Mode.MOCK,
            size=_PAGE,
            id=id and _text(id),
            since=self._moment(since),
        )
        after = 0
        while found := self._store.read(partial(page, after=after)):
            yield from (row for _, row in found)
            after = found[-1][0]

    def _give(self, id: str, command: commands.Command) -> Action:
        id = self._checked(id)
        body = partial(commands.give, self._setting, id, command)
        self._settle(id)
        # A dead process's lease lasts a moment longer. Wait to see whether it is renewed.
        give_up_at, lease_until = time.monotonic() + RENEWAL_S + 0.5, None
        while True:
            try:
                return views.summary(self._setting, self._write(body))
            except commands.NotQuiet as refusal:
                renewed = lease_until not in (None, refusal.lease_until)
                if renewed or time.monotonic() > give_up_at:
                    raise
                lease_until = refusal.lease_until
            time.sleep(0.05)

    def _settle(self, id: str) -> None:
        if self._store.read(lambda tx: is_due(self._load(id, tx), tx.now)):
            with suppress(StoreForbids):
                self._write(partial(commands.recover, self._setting.space, [id]))

    def _recover_if_allowed(self) -> None:
        """A role that may only read can still look. See `lapsed`."""
        with suppress(StoreForbids):
            self.recover()

    def _moment(self, since: datetime | timedelta | None) -> float | None:
        """A span is counted back from the store's time."""
        if isinstance(since, timedelta):
            return self._setting.clock() - since.total_seconds()
        return None if since is None else since.timestamp()

    def _load_to_show(self, id: str, tx: Transaction) -> StoredAction:
        return lapsed.as_seen(tx, self._load(id, tx))

    def _load(self, id: str, tx: Transaction) -> StoredAction:
        action = actions.load(tx, self._setting.space, id)
        if action is None:
            raise commands.no_such_action(self._setting, id)
        return action

    def _checked(self, id: str) -> str:
        if not isinstance(id, str):
            raise TypeError(f"An id is text, not {type(id).__name__}.")
        try:
            check_name("id", id)
        except RequestError:
            raise commands.no_such_action(self._setting, id) from None
        return id

    def _write(self, body: Callable[[Transaction], T]) -> T:
        return self._store.write(body, True)


def resolution(word: str, note: str, by: str | None, result: object) -> commands.Command:
    if word not in commands.RESOLUTIONS:
        advice = suggestion(str(word), commands.RESOLUTIONS)
        raise OperatorError(f"An unknown cannot be resolved as that. {advice}")
    stored = commands.stored_result(word, result)
    return commands.Command("resolve", word, _who(by), _text(_required(note)), stored)


def reopening(note: str, by: str | None) -> commands.Command:
    return commands.Command("reopen", None, _who(by), _text(_required(note)))


def decision(
    trigger: Literal["approve", "reject"], note: str | None, by: str | None
) -> commands.Command:
    return commands.Command(trigger, None, _who(by), note and _text(note))


def _text(text: str) -> str:
    """An operator's words as they are stored: whole, and fit for any database."""
    if len(text) > MAX_NOTE_CHARS:
        raise OperatorError(f"A note or a name has at most {MAX_NOTE_CHARS} characters.")
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _required(note: str) -> str:
    if not isinstance(note, str) or not note.strip():
        raise OperatorError("This command needs a note that says what you found.")
    return note


def _who(by: str | None) -> str:
    return _text(by or login_name() or "an operator")
