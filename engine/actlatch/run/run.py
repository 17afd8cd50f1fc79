"""One run of one request: what it has learnt so far, its ledger row and its outcome."""

import json
import os
from collections.abc import Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from actlatch.lifecycle.guards import Checks, Objection, Step
from actlatch.lifecycle.table import GUARDS
from actlatch.model.outcome import Outcome
from actlatch.model.payload import FrozenDict, canonical, size
from actlatch.model.request import MAX_NAME_CHARS, Request
from actlatch.model.states import DOUBTS, State, Verdict
from actlatch.model.text import printable, utc
from actlatch.run import messages
from actlatch.run.bindings import Binding
from actlatch.run.call import Call, Lease
from actlatch.run.setting import Setting
from actlatch.store import ledger
from actlatch.store.base import Transaction
from actlatch.store.rows import Entry, StoredAction

_MOST_FIELDS = 100
_ALL_SKIPPED = dict.fromkeys(GUARDS, Verdict.SKIPPED)
_compact_json = json.JSONEncoder(separators=(",", ":")).encode


def new_run_id() -> str:
    return os.urandom(12).hex()


class Run:
    """`id` is random. It names the run in the ledger, and is the token of its claim.

    `by` is who asked for it.
    """

    __slots__ = (
        "amounts",
        "asked_id",
        "binding",
        "by",
        "call",
        "cancelled_as",
        "checks",
        "differs",
        "fingerprint",
        "follows_doubt",
        "id",
        "invocations",
        "lease",
        "ledger_seq",
        "not_resent",
        "previewed_steps",
        "recipients",
        "request",
        "required",
        "setting",
        "started_at",
        "submission",
    )

    def __init__(
        self, setting: Setting, binding: Binding, request: Request, id: str, by: str | None = None
    ) -> None:
        self.by = by
        self.setting = setting
        self.binding = binding
        self.request = request
        # A repeatable call may get another id than its caller gave.
        self.asked_id = request.id
        self.id = id
        self.started_at = setting.clock()
        self.checks = Checks()
        # Empty while the request is not known to be well formed.
        self.fingerprint = b""
        # Whether the action under its id, as last seen, has other content.
        self.differs = False
        self.recipients: list[str] = []
        self.amounts: dict[str, Decimal] = {}
        self.required: Sequence[Step] = ()
        # In a dry run, the ids of the required steps that were themselves only previewed.
        self.previewed_steps: Sequence[str] = ()
        # The call into `submit`, from the moment that the action is known to be submitted.
        self.call: Call | None = None
        # Set once the run may come to submit.
        self.lease: Lease | None = None
        # The outcome that a cancel stored. The run raises and so cannot return it, but a batch
        # reports it.
        self.cancelled_as: Outcome[Any] | None = None
        # Which of the action's submissions is this run's, once it has one.
        self.submission = 0
        # Whether an earlier try of the same call ended unknown, and why this one did not resend.
        self.follows_doubt = False
        self.not_resent: str | None = None
        self.invocations = 0
        self.ledger_seq: int | None = None

    def next_try(self, follows_doubt: bool) -> "Run":
        following = Run(self.setting, self.binding, self.request, new_run_id(), self.by)
        following.follows_doubt, following.asked_id = follows_doubt, self.asked_id
        return following

    def is_same(self, action: StoredAction) -> bool:
        """Whether the stored action counts as this request, and not as an id conflict."""
        self.differs = not (self.binding.from_store or self.has_content_of(action))
        if self.differs and self.binding.replays_any_payload:
            # A released one can still be sent, so its content has to be this run's.
            return action.operation == self.request.operation and action.state is not State.RELEASED
        return not self.differs

    def has_content_of(self, action: StoredAction) -> bool:
        if (action.operation, action.target) != (self.request.operation, self.request.target):
            return False
        return action.fingerprint == self.fingerprint or any(
            action.fingerprint == self.setting.fingerprint(canonical(identity))
            for identity in self.binding.older_identities()
        )

    def own_lease(self) -> Lease:
        if self.lease is None:
            raise RuntimeError("An action was submitted with no call to make.")
        return self.lease

    def sizes(self) -> dict[str, int]:
        fields = islice(self.request.payload.items(), _MOST_FIELDS) if self.fingerprint else ()
        return {name[:100]: size(value) for name, value in fields}

    def note_progress(self, tx: Transaction, state: State, has_row: bool) -> None:
        """Put the run in the ledger while it is under way, so that a crash leaves its row."""
        sent = state is State.SUBMITTED
        guards = ledger.encode_verdicts(self.checks.verdicts)
        effects = "possible" if sent else "none"
        progress = ledger.Progress(None, guards, state, None, None, 0, int(sent), effects)
        self._write(tx, progress, has_row)

    def end(
        self,
        tx: Transaction,
        state: State,
        reason: str | None,
        message: str,
        *,
        action: StoredAction | None = None,
        code: str | None = None,
        note: str | None = None,
        result: Any = None,
        result_kept: bool = False,
        replayed: bool = False,
        retry_at: float | None = None,
    ) -> Outcome[Any]:
        """Complete the run's ledger row, and make its outcome."""
        effects = "none"
        if self.call is not None and self.invocations:
            effects = "possible" if reason in DOUBTS else _SIDE_EFFECTS.get(state, effects)
        verdicts = self.checks.verdicts
        if self.setting.on_verdicts:
            self.setting.on_verdicts(self.request.operation, verdicts)
        self._write(
            tx,
            ledger.Progress(
                tx.now,
                ledger.encode_verdicts(verdicts),
                state,
                reason,
                code,
                int(replayed),
                self.invocations,
                effects,
            ),
        )
        return Outcome(
            id=self.request.id,
            mode=self.setting.mode,
            state=state,
            stored_state=None if action is None else action.state,
            reason=reason and str(reason),
            code=code,
            message=message,
            note=note,
            result=result,
            result_kept=result_kept,
            kept_until=utc(action.kept_until) if action and action.kept_until else None,
            replayed=replayed,
            invocations=self.invocations,
            retry_at=None if retry_at is None else utc(retry_at),
            run_id=self.id,
            guards=FrozenDict(_ALL_SKIPPED | verdicts),
        )

    def stop(
        self, tx: Transaction, state: State, objection: Objection, action: StoredAction | None
    ) -> Outcome[Any]:
        """End the run in `state`, with the reason and message of a guard's objection."""
        message = messages.stopped(self.setting, self.request.id, state, objection)
        reason, _, code, retry_at = objection
        return self.end(tx, state, reason, message, action=action, code=code, retry_at=retry_at)

    def deny(
        self, tx: Transaction, objection: Objection, action: StoredAction | None = None
    ) -> Outcome[Any]:
        self.announce(tx, "deny", State.DENIED, objection.reason)
        return self.stop(tx, State.DENIED, objection, action)

    def announce(self, tx: Transaction, trigger: str, state: State, reason: str | None) -> None:
        """Tell listeners of a move that ends the run and stores no action."""
        subject = StoredAction(None, self.setting.space, *self._names(), b"", tx.now)
        entry = Entry(tx.now, trigger, State.REQUESTED, state, reason, self.id, None, None)
        tx.moves.append((subject, entry))

    def _names(self) -> tuple[str, str, str]:
        request = self.request
        if self.fingerprint:
            return request.id, request.operation, request.target
        return (
            printable(request.id, MAX_NAME_CHARS),
            printable(request.operation, MAX_NAME_CHARS),
            printable(request.target, MAX_NAME_CHARS),
        )

    def _write(self, tx: Transaction, progress: ledger.Progress, has_row: bool = False) -> None:
        if (has_row or self.call is not None) and self.ledger_seq is not None:
            ledger.update_own(tx, self.ledger_seq, self.id, progress)
            return
        # `ledger_seq` can be set and the row missing, if its transaction was rolled back.
        if self.ledger_seq is not None and ledger.update(tx, self.ledger_seq, self.id, progress):
            return
        id, operation, target = self._names()
        opening = ledger.Opening(
            self.id,
            self.started_at,
            id,
            operation,
            self.binding.adapter_name,
            target,
            self.setting.mode,
            self.setting.policy.digest,
            _compact_json(self.sizes()),
            self._shown(),
            self.by,
        )
        self.ledger_seq = ledger.add(tx, opening, progress)

    def _shown(self) -> str | None:
        operation = self.binding.operation
        if not (operation and operation.show and self.fingerprint):
            return None
        return _compact_json(operation.shown(self.request.payload))


_SIDE_EFFECTS = {State.CONFIRMED: "confirmed", State.UNKNOWN: "possible"}
