"""The queries behind the console's pages. None reads the whole store."""

from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import NamedTuple, Self

import attrs

from actlatch.admin import commands
from actlatch.admin.alerts.channels import failures
from actlatch.admin.base import AdminBase
from actlatch.admin.obstacles import Obstacle, Total, find_obstacle, windows
from actlatch.admin.overview import Denial, denials
from actlatch.admin.timeline import Timeline, timeline
from actlatch.admin.waiting import count_kept
from actlatch.model.errors import StoreForbids
from actlatch.model.records import Action, LedgerRow, Pause
from actlatch.model.states import IN_FLIGHT, State
from actlatch.model.text import utc
from actlatch.policy.amounts import EXACT
from actlatch.policy.operation import Limit
from actlatch.run import messages, views
from actlatch.run.moves import is_due
from actlatch.store import actions, browsing, ledger, pauses, summaries, usage, verify_answers
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction

MOST_COUNTED = 10_000
MOST_SEARCHED = 50_000
MOST_RUNS = 20_000
MOST_PAUSES = 50
_MOST_KEPT = 1000
_MOST_DENIED = 1000
_MOST_STUCK = 10
_MOST_RECIPIENTS = 20
_WAITING = (State.UNKNOWN, State.HELD)
_STORED = (*_WAITING, State.FAILED, State.RELEASED, *sorted(IN_FLIGHT))


class Count(NamedTuple):
    """If `is_capped`, there may be more than `n`."""

    n: int
    is_capped: bool = False

    def __str__(self) -> str:
        return f"{self.n:,}{'+' * self.is_capped}"


class LimitUse(NamedTuple):
    """`used` is None if it depends on the target, or would take too long to add up.

    `scope` tells apart the recipients of a limit for each target.
    """

    operation: str
    limit: Limit
    used: Decimal | None
    scope: str = usage.WHOLE_OPERATION

    @property
    def left(self) -> Decimal:
        return max(EXACT.subtract(self.limit.ceiling, self.used or 0), Decimal(0))


class Summary(NamedTuple):
    """What every page shows."""

    now: datetime
    unknown: Count
    held: Count
    pauses: tuple[Pause, ...]


class Loose(NamedTuple):
    """What waits for something other than a decision."""

    approved: Count
    kept: Count
    conflicts: int


class Context(NamedTuple):
    """What helps to judge an action. `run` is the last one that held or claimed it.

    `denial` is a later run that was denied. `caller` names the function or agent that asked.
    """

    action: Action
    payload_chars: int
    run: LedgerRow | None
    limits: list[LimitUse]
    verified: verify_answers.Answer | None
    denial: LedgerRow | None
    obstacle: Obstacle | None
    caller: str | None


class Found(NamedTuple):
    """`older` is the `before` of the next page. `is_cut_short` says that the search gave up.

    `denied` has, by id, why a released action's last run was denied. `reasons` are worth offering.
    """

    actions: list[Action]
    exact: Action | None
    older: int | None
    is_cut_short: bool
    denied: dict[str, str]
    reasons: set[str]


class Activity(NamedTuple):
    """If `is_capped`, the timeline and the denials cover only the newest `runs`."""

    counts: dict[State, Count]
    runs: int
    is_capped: bool
    timeline: Timeline | None
    denials: list[Denial]
    limits: list[LimitUse]
    pauses: list[pauses.PastPause]


class Browsing(AdminBase):
    """Each read is short, since runs in this process may be waiting for the same connection."""

    @classmethod
    def of(cls, engine: AdminBase) -> Self:
        """It shares the engine's store. Do not close it."""
        return cls(engine._store, engine._setting)  # noqa: SLF001

    def summary(self) -> Summary:
        def read(tx: Transaction) -> Summary:
            unknown, held = (self._count(state, tx) for state in _WAITING)
            return Summary(utc(tx.now), unknown, held, pauses.in_force(tx))

        return self._store.read(read)

    def recover_leases(self) -> None:
        """The part of `recover` without which a dead worker's action would not show as unknown."""
        space = self._setting.space

        def find(tx: Transaction) -> list[str]:
            working = actions.unconfirmed(tx, space, *IN_FLIGHT)
            return [action.id for action in working if is_due(action, tx.now)]

        if due := self._store.read(find):
            with suppress(StoreForbids):
                self._write(partial(commands.recover, space, due))

    def waiting(self, after: int, size: int) -> tuple[list[str], int | None]:
        """The ids of the oldest unknown and held actions, and the `after` of the next page."""

        def read(tx: Transaction) -> list[tuple[int, str]]:
            oldest = partial(browsing.oldest_in, tx, self._setting.space)
            return sorted(row for state in _WAITING for row in oldest(state, after, size + 1))

        rows = self._store.read(read)
        return [id for _, id in rows[:size]], rows[size - 1][0] if rows[size:] else None

    def loose_ends(self) -> Loose:
        """Approvals and conflicts are looked for among the newest actions only."""
        space = self._setting.space

        def read(tx: Transaction) -> Loose:
            kept = Count(_MOST_KEPT, True)
            if browsing.count_kept_payloads(tx, _MOST_KEPT + 1) <= _MOST_KEPT:
                kept = Count(count_kept(self._setting, tx))
            after = browsing.last_seq(tx, "actions") - MOST_COUNTED
            n, released = browsing.count_approved(tx, space, MOST_COUNTED)
            approved = Count(n, released == MOST_COUNTED)
            return Loose(approved, kept, summaries.conflicts(tx, space, after))

        return self._store.read(read)

    def alert_failures(self) -> tuple[str, ...]:
        return self._store.read(partial(failures, self._setting))

    def stuck(self) -> tuple[list[Context], int]:
        """The oldest approved or kept actions that were denied and still cannot go.

        The number counts further ones that were denied.
        """
        denied = [each for each in self._store.read(self._denied) if each.has_payload]
        found = self._contexts([each.id for each in denied[:_MOST_STUCK]], denied).values()
        return [context for context in found if context.obstacle], len(denied[_MOST_STUCK:])

    def contexts(self, ids: list[str]) -> dict[str, Context]:
        """The context of each id that has an action."""
        return self._contexts(ids, None)

    def explained(self, action: Action) -> Action:
        """The action, with any obstacle in its message. This reads the ledger since its run."""
        if action.state is not State.RELEASED:
            return action

        def read(tx: Transaction) -> Action:
            stored = self._load(action.id, tx)
            denied = browsing.denied(tx, stored.space, stored.ledger_seq or 0, 1, stored.id)
            context = self._context(stored, denied, partial(usage.used, tx), tx)
            return (
                attrs.evolve(action, message=context.action.message) if context.obstacle else action
            )

        return self._store.read(read)

    def _denied(self, tx: Transaction) -> list[browsing.Denied]:
        after = browsing.last_seq(tx, "ledger") - MOST_RUNS
        return browsing.denied(tx, self._setting.space, after, _MOST_DENIED)

    def _contexts(self, ids: list[str], denied: list[browsing.Denied] | None) -> dict[str, Context]:
        totals: dict[usage.Window, Decimal | None] = {}

        def read(id: str, tx: Transaction) -> Context | None:
            nonlocal denied
            action = actions.load(tx, self._setting.space, id)
            if action is None:
                return None
            if denied is None and action.state is State.RELEASED:
                denied = self._denied(tx)
            return self._context(action, denied or [], partial(_quick_total, totals, tx), tx)

        return {id: found for id in ids if (found := self._store.read(partial(read, id)))}

    def _context(
        self, action: StoredAction, denied: list[browsing.Denied], total: Total, tx: Transaction
    ) -> Context:
        setting, run = self._setting, _run(action, action.ledger_seq, tx)
        denial = _run(action, next((d.run_seq for d in denied if d.id == action.id), None), tx)
        # A guard that objects after the claim leaves its reason on the action.
        last = denial or (run if run and run.reason == action.reason else None)
        summary = views.summary(setting, action)
        if obstacle := find_obstacle(setting, action, last, total, tx):
            message = messages.stored(setting, action, obstacle=str(obstacle))
            summary = attrs.evolve(summary, message=message)
        return Context(
            summary,
            browsing.payload_chars(tx, action.seq),
            run,
            self._limits(action.operation, action, total) if action.is_waiting else [],
            verify_answers.last(tx, action) if action.state is State.UNKNOWN else None,
            denial,
            obstacle,
            action.caller,
        )

    def search(
        self,
        *,
        text: str | None,
        state: str | None,
        operation: str | None,
        reason: str | None,
        within_s: float | None,
        before: int | None,
        size: int,
    ) -> Found:
        """The newest matching actions. An id that is given whole is found at any age."""
        space = self._setting.space

        def load(id: str, tx: Transaction) -> Action | None:
            action = actions.load(tx, space, id)
            return None if action is None else views.summary(self._setting, action)

        def read(tx: Transaction) -> Found:
            since = None if within_s is None else tx.now - within_s
            denied = self._denied(tx)
            also = [each.seq for each in denied if each.reason == reason]
            wanted = browsing.Search(text, state, operation, reason, since, also)
            top = browsing.last_seq(tx, "actions") + 1
            rows, floor = browsing.search(
                tx, space, wanted, min(before or top, top), size + 1, MOST_SEARCHED
            )
            found = [action for _, id in rows[:size] if (action := load(id, tx))]
            exact = load(text, tx) if text else None
            why = {each.id: each.reason for each in denied}
            reasons = browsing.reasons(tx, space, top - MOST_COUNTED) | {*why.values()}
            if rows[size:]:
                return Found(found, exact, rows[size - 1][0], False, why, reasons)
            return Found(found, exact, floor or None, floor > 0, why, reasons)

        return self._store.read(read)

    def activity(self) -> Activity:
        space, read = self._setting.space, self._store.read
        after = max(read(lambda tx: browsing.last_seq(tx, "ledger")) - MOST_RUNS, 0)

        def outcomes(tx: Transaction) -> tuple[int, Timeline | None]:
            runs, first, last = summaries.run_span(tx, space, after)
            return runs, timeline(tx, space, first, last, after) if runs else None

        def limits(name: str, tx: Transaction) -> list[LimitUse]:
            return self._limits(name, None, partial(_quick_total, {}, tx))

        runs, line = read(outcomes)
        return Activity(
            counts=read(self._counts),
            runs=runs,
            is_capped=after > 0,
            timeline=line,
            denials=read(lambda tx: denials(tx, space, after)),
            limits=[
                use
                for name, operation in self.policy.operations.items()
                if operation.limits
                for use in read(partial(limits, name))
            ],
            pauses=read(lambda tx: pauses.newest(tx, MOST_PAUSES)),
        )

    def _count(self, state: State, tx: Transaction) -> Count:
        n = browsing.count_in(tx, self._setting.space, state, MOST_COUNTED + 1)
        return Count(min(n, MOST_COUNTED), n > MOST_COUNTED)

    def _counts(self, tx: Transaction) -> dict[State, Count]:
        after = browsing.last_seq(tx, "actions") - MOST_SEARCHED
        confirmed = Count(browsing.count_confirmed(tx, self._setting.space, after), after > 0)
        return {State.CONFIRMED: confirmed} | {state: self._count(state, tx) for state in _STORED}

    def _limits(self, name: str, action: StoredAction | None, total: Total) -> list[LimitUse]:
        """A limit for each target shows the fullest of the action's recipients."""

        def fullest(limit: Limit) -> LimitUse:
            every = windows(self._setting, name, limit, action)
            known = [(n, w.scope) for w in every[:_MOST_RECIPIENTS] if (n := total(w)) is not None]
            if not known or len(known) < len(every):
                return LimitUse(name, limit, None)
            return LimitUse(name, limit, *max(known))

        operation = self.policy.operations.get(name)
        return [*map(fullest, operation.limits if operation else ())]


def _quick_total(
    totals: dict[usage.Window, Decimal | None], tx: Transaction, window: usage.Window
) -> Decimal | None:
    if window not in totals:
        is_quick = browsing.rows_to_total(tx, window, MOST_RUNS + 1) <= MOST_RUNS
        totals[window] = usage.used(tx, window) if is_quick else None
    return totals[window]


def _run(action: StoredAction, wanted: int | None, tx: Transaction) -> LedgerRow | None:
    if wanted is None:
        return None
    rows = ledger.page(tx, action.space == "mock", wanted - 1, 1)
    # Pruning frees a row's number for another run.
    return next((run for seq, run in rows if (seq, run.id) == (wanted, action.id)), None)
