"""When two states are one.

A store's key is every row of every table, and a worker's is the position and the variables of each
of its generators, with all that its `Run` and its `Call` hold. So a new table, column or variable
counts until it is listed here. Left out is what the engine writes and never decides by:

- History and the ledger, with the counts and row numbers that point into them, and lifted pauses.
  Each history is audited before its store is merged, and what a step adds to it follows from the
  key. Whether a run has a ledger row at all does decide something, and is kept.
- Who asked for an action, since no scenario names approvers, and the last answer of `verify`,
  which only a person reads.
- An action's reason, code and mark, the text of messages and errors, and the length of a sleep.
- Exact times. The clock moves only in jumps past every lease, or past every approval as well, and
  a trace is too short for the small jumps to outlast an approval or any to outlast a limit's
  window. So a time is past, or ends with the next small jump, or with the next large one.
- `first_sent_at`, `call_ended_at` and the number of a run's submission.

The last two points hold only without `idempotent_for` and `absent_after`. Those decide by how old a
time is, so with either the clock and every time in a row or a variable count exactly.

`Model.needed_choices` also leaves out orders of steps that differ only in when a worker takes a
step that nobody else can see.

Run ids need no such care, since a run is named after its worker. A test checks the keys: it
takes seeded walks with merging and without, and compares the states and the choices at each step.
"""

from datetime import datetime
from decimal import Decimal
from functools import partial

import attrs

from actlatch.lifecycle.guards import Checks, Objection
from actlatch.model.outcome import Outcome
from actlatch.model.records import Action
from actlatch.model.request import Request
from actlatch.policy.operation import Operation
from actlatch.run.bindings import Binding
from actlatch.run.call import Call, Lease
from actlatch.run.run import Run
from actlatch.run.setting import Setting
from actlatch.store.rows import StoredAction

START = 2_000_000_000.0
PAST_LEASES_S, PAST_APPROVALS_S = 60.0, 2 * 86_400.0

_RECORDS = ("history", "ledger", "requesters", "verify_answers")
_COLUMNS = ("entries", "ledger_seq", "reason", "code", "mark")
_VARIABLES = ("poll_s", "started_at", "ledger_seq")
_ONLY_FOR_DOUBT = ("first_sent_at", "call_ended_at", "submission")


def _time(at, now):
    return "past" if at <= now else "soon" if at <= now + PAST_LEASES_S else "later"


class Keys:
    """`exact` is for a scenario with `idempotent_for` or `absent_after`."""

    def __init__(self, exact):
        self._exact, unused = exact, () if exact else _ONLY_FOR_DOUBT
        self._columns, self._left_out = (*_COLUMNS, *unused), (*_VARIABLES, *unused)
        fields = attrs.fields(StoredAction)
        self._fields = [f.name for f in fields if f.init and f.name not in self._columns]

    def queries(self, db):
        """For each table that counts, the SQL that reads what counts of it."""
        found, tables = [], db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        for (table,) in tables.fetchall():
            if table not in _RECORDS:
                names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
                where = ""
                if table == "pauses":
                    names.remove("seq")
                    where = " WHERE lifted_at IS NULL"
                columns = ", ".join(f'"{name}"' for name in names if name not in self._columns)
                found.append(f"SELECT {columns} FROM {table}{where}")
        return found

    def of_store(self, tables, now):
        tables = [tuple(rows) for rows in tables]
        key = tuple(
            tuple(tuple([_time(v, now) if type(v) is float else v for v in row]) for row in rows)
            for rows in tables
        )
        return (*key, *tables, ((now,),)) if self._exact else key

    def of_steps(self, steps):
        frames = []
        while steps is not None:
            frame = steps.gi_frame
            frames.append(
                (frame.f_code.co_name, frame.f_lasti, self._variables(frame.f_locals.items()))
            )
            steps = steps.gi_yieldfrom
        return tuple(frames)

    def of_run(self, run):
        fields = self._variables((name, getattr(run, name)) for name in Run.__slots__)
        return fields, run.ledger_seq is None

    def _variables(self, pairs):
        return frozenset(
            [(name, self.of(value)) for name, value in pairs if name not in self._left_out]
        )

    def of(self, value):
        """A value that a worker holds. An unfamiliar kind is an error, and never passed over."""
        if value is None or isinstance(value, bool | int | bytes | Decimal):
            return value
        if isinstance(value, str):
            return str(value)
        if isinstance(value, float):
            return "a time" if value >= START and not self._exact else value
        if isinstance(value, datetime):
            return "a time"
        if isinstance(value, Run | Setting | Binding | Operation | Request):
            return "the worker's own"
        if isinstance(value, Checks):
            return frozenset(value.verdicts.items()), self.of(value.objection)
        if isinstance(value, Objection):
            return value.reason
        if isinstance(value, tuple | list):
            return tuple([self.of(item) for item in value])
        if isinstance(value, dict):
            return self._variables(value.items())
        if isinstance(value, StoredAction):
            return tuple([self.of(getattr(value, name)) for name in self._fields])
        if isinstance(value, Action | Outcome):
            return value.id, value.state
        if isinstance(value, Call):
            flags = value.entered, value._given_up, value.cancelled, value.deadline < 0
            return self.of(value.function), flags, self.of(value.answer)
        if isinstance(value, Lease):
            if value.is_over or not value.has_begun:
                return value.is_over
            return value.caller_left, value.doubt_stored, self.of(value.call)
        if isinstance(value, BaseException):
            return type(value)
        if isinstance(value, partial):
            return self.of(value.func), self.of(value.args)
        if attrs.has(type(value)):
            return self.of(attrs.astuple(value, recurse=False))
        if callable(value):
            return value.__qualname__
        raise TypeError(f"A worker holds a {type(value).__name__}. Say here what counts of it.")
