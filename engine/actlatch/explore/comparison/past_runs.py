"""How many of the ledger's runs would have ended otherwise under a new policy.

A row has the target, the time, each guard's verdict, the sizes of the payload's fields, and the
values that `show` listed. So each guard here answers True, False, or None for "cannot tell".
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

import attrs

from actlatch.explore.comparison import schemas
from actlatch.explore.comparison.changes import compare, lost_limits
from actlatch.explore.samples.schema_bounds import field_schema, plain, types
from actlatch.lifecycle.table import TARGET_GUARDS
from actlatch.model.payload import MISSING, strings
from actlatch.model.records import LedgerRow
from actlatch.model.states import Mode, Reason, State, Verdict
from actlatch.policy.amounts import EXACT, amount
from actlatch.policy.operation import Approval, Limit, Operation
from actlatch.policy.policy import Policy
from actlatch.policy.schema.check import compile_schema

# The ledger lists no more of a payload's fields.
_MOST_FIELDS = 100
_MOST_CHARGES = 50_000
_NOT_THE_POLICYS = ("request_valid", "not_paused", "own_guards", *TARGET_GUARDS)
_FORM_KEYS = ("schema", "adapter", "options")
_HOOK_REASONS = (Reason.TOOL_ALLOWED, Reason.TOOL_NOT_ALLOWED, Reason.SCRIPT_NOT_ALLOWED)


@attrs.frozen(kw_only=True)
class PastRuns:
    """`otherwise` is the sum of `further` and `less_far`. The rest of `runs` would end the same."""

    runs: int
    otherwise: int
    further: int
    less_far: int
    cannot_tell: int


class _Reach(IntEnum):
    DENIED = 0
    PREVIEWED = 1
    HELD = 2
    MOCKED = 3
    SENT = 4


def count_past_runs(old: Policy, new: Policy, rows: Iterable[LedgerRow]) -> PastRuns:
    """`rows` are oldest first."""
    changes = [change for change in compare(old, new) if change.direction != "neutral"]
    judges = {
        name: _Judge(rules, {(c.key, c.direction) for c in changes if c.operation == name})
        for name, rules in new.operations.items()
    }
    is_hook_changed = any(change.key == "hook" for change in changes)
    counts: Counter[int | None] = Counter()
    for row in rows:
        is_old, was = row.policy_digest == old.digest, _reached(row)
        # A weaker mode than the policy's was the caller's own choice.
        follows = row.mode == Mode.LIVE or (is_old and row.mode == old.mode)
        mode, now = new.mode if follows else Mode(row.mode), None
        if row.reason in _HOOK_REASONS:
            now = was if is_old and not is_hook_changed else None
        elif row.policy_digest == new.digest:
            now = was
        elif row.operation not in judges:
            now = was if row.replayed else _Reach.DENIED
        else:
            before = old.operations.get(row.operation) if is_old else None
            now = judges[row.operation].reach(row, was, mode, before)
        counts[None if now is None else (now > was) - (now < was)] += 1
    return PastRuns(
        runs=counts.total(),
        otherwise=counts[1] + counts[-1],
        further=counts[1],
        less_far=counts[-1],
        cannot_tell=counts[None],
    )


def _reached(row: LedgerRow) -> _Reach:
    failed = {name for name, verdict in row.guards.items() if verdict == Verdict.FAILED}
    if row.state is State.DENIED or failed - {"approved"}:
        return _Reach.DENIED
    if row.state in (State.PREVIEWED, State.HELD):
        return _Reach[row.state.name]
    return _Reach.MOCKED if row.mode == Mode.MOCK else _Reach.SENT


def _verdict(row: LedgerRow, guard: str) -> bool | None:
    verdict = row.guards.get(guard, Verdict.SKIPPED)
    return None if verdict == Verdict.SKIPPED else verdict == Verdict.PASSED


def _amount(row: LedgerRow, field: str | None) -> Decimal | None:
    with suppress(ValueError):
        return Decimal(1) if field is None else amount(row.shown.get(field, MISSING))
    return None


def _needs(approval: Approval | None, row: LedgerRow) -> bool | None:
    if approval is None or approval.over is None:
        return approval is not None
    value = _amount(row, approval.field)
    return None if value is None else value > approval.over


def _has_copies(row: LedgerRow) -> bool:
    return row.adapter == "smtp" and bool(row.fields.keys() & {"to", "cc", "bcc"})


class _Charge(NamedTuple):
    """A run used between `least` and `most` of a limit."""

    at: float
    id: str
    scope: str
    least: Decimal
    most: Decimal


class _Window:
    """What a new limit would have counted. It cannot tell while it is too full to remember."""

    def __init__(self, limit: Limit) -> None:
        self._limit, self._charges, self._blind_until = limit, deque[_Charge](), 0.0
        self._ids: set[str] = set()
        self._used: dict[str, tuple[int, Decimal, Decimal]] = {}

    def has_room(self, row: LedgerRow) -> bool | None:
        limit, at = self._limit, row.started_at.timestamp()
        while self._charges and self._charges[0].at <= at - limit.per:
            self._count(self._charges.popleft(), -1)
        weight = _amount(row, limit.sum)
        if weight is None or at < self._blind_until or row.id in self._ids:
            return True if row.id in self._ids else None
        _, least, most = self._used.get(self._scope(row), (0, Decimal(0), Decimal(0)))
        if EXACT.add(least, weight) > limit.ceiling:
            return False
        return True if EXACT.add(most, weight) <= limit.ceiling else None

    def charge(self, row: LedgerRow, is_sure: bool) -> None:
        limit, at = self._limit, row.started_at.timestamp()
        weight = _amount(row, limit.sum)
        if (
            weight is None
            or len(self._charges) >= _MOST_CHARGES
            or (limit.each and _has_copies(row))
        ):
            self._blind_until = at + limit.per
        elif row.id not in self._ids:
            charge = _Charge(at, row.id, self._scope(row), weight * is_sure, weight)
            self._charges.append(charge)
            self._count(charge, 1)

    def _scope(self, row: LedgerRow) -> str:
        return row.target if self._limit.each else ""

    def _count(self, charge: _Charge, sign: int) -> None:
        (self._ids.add if sign > 0 else self._ids.discard)(charge.id)
        count, least, most = self._used.pop(charge.scope, (0, Decimal(0), Decimal(0)))
        if count + sign:
            totals = EXACT.fma(sign, charge.least, least), EXACT.fma(sign, charge.most, most)
            self._used[charge.scope] = (count + sign, *totals)


class _Judge:
    """One operation of the new policy. `changes` has the key and direction of each change."""

    def __init__(self, rules: Operation, changes: set[tuple[str, str]]) -> None:
        self._rules, self._changes = rules, changes
        self._windows = {limit: _Window(limit) for limit in rules.limits}
        self._schema = None if rules.schema is None else compile_schema(rules.schema)
        # Once other runs would have been sent, the verdicts of the old limits no longer hold.
        self._more_at = self._fewer_at = float("-inf")

    def reach(
        self, row: LedgerRow, was: _Reach, mode: Mode, old: Operation | None
    ) -> _Reach | None:
        """`old` is the operation that the run had, if that is known."""
        if row.replayed and self._rules.repeatable and row.state is not State.HELD:
            # It would now be a new call, whose guards nobody judged.
            return None
        if row.replayed or _verdict(row, "operation_allowed") is None:
            # The store answered, and no rule was asked.
            may_resend = row.state is State.UNKNOWN and self._rules.idempotent_for is not None
            return None if may_resend and not self._holds(False, old, "idempotent_for") else was
        now = self._reach(row, mode, old)
        is_through, at = now is None or now >= _Reach.MOCKED, row.started_at.timestamp()
        if is_through and was < _Reach.MOCKED:
            self._more_at = at
        if was >= _Reach.MOCKED and now is not was:
            self._fewer_at = at
        if is_through and not (row.invocations and row.state is State.RELEASED):
            for window in self._windows.values():
                window.charge(row, now is not None)
        return now

    def _reach(self, row: LedgerRow, mode: Mode, old: Operation | None) -> _Reach | None:
        is_action, verdicts = self._rules.kind != "read", [*self._verdicts(row, old)]
        if False in verdicts or (is_action and mode is Mode.READ_ONLY):
            return _Reach.DENIED
        if None in verdicts:
            return None
        if is_action and mode is Mode.DRY_RUN:
            return _Reach.PREVIEWED
        if not (is_approved := self._approved(row, old)):
            return None if is_approved is None else _Reach.HELD
        return _Reach.MOCKED if mode is Mode.MOCK else _Reach.SENT

    def _holds(self, verdict: bool, old: Operation | None, *keys: str) -> bool:
        """Whether no change to these keys could have turned the verdict."""
        against = "narrower" if verdict else "wider"
        return old is not None and not any((key, against) in self._changes for key in keys)

    def _kept(self, row: LedgerRow, old: Operation | None, guard: str, *keys: str) -> bool | None:
        verdict = _verdict(row, guard)
        return verdict if verdict is not None and self._holds(verdict, old, *keys) else None

    def _verdicts(self, row: LedgerRow, old: Operation | None) -> Iterator[bool | None]:
        rules = self._rules
        yield from (_verdict(row, guard) is not False for guard in _NOT_THE_POLICYS)
        if _verdict(row, "operation_allowed") is False and row.reason != "operation_not_allowed":
            yield self._kept(row, old, "operation_allowed", "adapter", "kind")
        yield row.reason != Reason.CANCELLED
        yield self._payload_valid(row, old)
        yield self._target_allowed(row, old)
        yield self._text_fits(row, old)
        yield not rules.stop_on_unknown or self._kept(row, old, "target_settled", "stop_on_unknown")
        yield not rules.requires or self._kept(row, old, "steps_done", "requires")
        yield rules.hours is None or rules.hours.is_open(row.started_at.timestamp())
        yield from (self._within(limit, row, old) for limit in self._windows)

    def _payload_valid(self, row: LedgerRow, old: Operation | None) -> bool | None:
        rules, verdict = self._rules, _verdict(row, "payload_valid")
        is_whole = len(row.fields) < _MOST_FIELDS
        fields = _fields_read(rules)
        if old is not None and verdict is not None:
            is_same = all(getattr(old, key) == getattr(rules, key) for key in _FORM_KEYS)
            if is_same and fields == _fields_read(old):
                return verdict
            if verdict and fields <= _fields_read(old) and old.schema == rules.schema:
                return True
        required = [*plain(rules.schema).get("required", ()), *(f for f in fields if "." not in f)]
        if is_whole and any(name not in row.fields for name in required):
            return False
        fits: bool | None = self._schema is None or None
        if self._schema and is_whole and row.fields.keys() == row.shown.keys():
            fits = self._schema(row.shown) is None
        if fits is False:
            return False
        if verdict is False:
            # Unless the old rules explain the fault, the adapter may have found it.
            return True if fits and not fields and rules.adapter is None and old else None
        known = _fields_read(old) if old and verdict else set()
        if any(_amount(row, field) is None for field in fields - known):
            return None
        return fits or (True if verdict and old and self._is_schema_looser(old) else None)

    def _is_schema_looser(self, old: Operation) -> bool:
        return schemas.implies(old.schema or {}, self._rules.schema or {})

    def _target_allowed(self, row: LedgerRow, old: Operation | None) -> bool | None:
        verdict = _verdict(row, "target_allowed")
        if verdict is None and row.reason is None:
            # A poll has no target.
            return True
        if not _has_copies(row) and (old is None or verdict in (None, old.allows(row.target))):
            return self._rules.allows(row.target)
        # Some recipient is not the target, and the ledger does not name it.
        if self._rules.denies(row.target):
            return False
        return self._kept(row, old, "target_allowed", "targets", "deny_targets")

    def _text_fits(self, row: LedgerRow, old: Operation | None) -> bool | None:
        most, is_sure = self._rules.max_text, len(row.fields) < _MOST_FIELDS
        if most is None:
            return True
        for name in (name for name, size in row.fields.items() if size > most):
            if name in row.shown:
                if any(len(text) > most for text in strings(row.shown[name])):
                    return False
            elif old and _verdict(row, "payload_valid") and _is_text(old, name):
                return False
            else:
                # The size of a list or a number is that of its JSON.
                is_sure = False
        return is_sure or self._kept(row, old, "text_fits", "max_text")

    def _within(self, limit: Limit, row: LedgerRow, old: Operation | None) -> bool | None:
        has_room, verdict = self._windows[limit].has_room(row), _verdict(row, "within_limits")
        since = row.started_at.timestamp() - limit.per
        if old and verdict and self._more_at <= since and not lost_limits([limit], old.limits):
            return True
        # The ledger may have been pruned, so a verdict that still holds counts for more.
        if verdict is False and self._fewer_at <= since and self._holds(False, old, "limits"):
            return False
        return has_room

    def _approved(self, row: LedgerRow, old: Operation | None) -> bool | None:
        needs = _needs(self._rules.approval, row)
        if needs is False:
            return True
        if (kept := self._kept(row, old, "approved", "approval")) is not None:
            return kept
        is_unapproved = _verdict(row, "approved") is not True or (
            old is not None and _needs(old.approval, row) is False
        )
        return False if needs and is_unapproved else None


def _fields_read(rules: Operation) -> set[str]:
    return {*rules.amount_fields, *(f for step in rules.requires for f in step.payload_fields)}


def _is_text(rules: Operation, name: str) -> bool:
    return types(field_schema(rules, name)) == {"string"}
