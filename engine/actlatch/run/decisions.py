"""Ledger rows for decisions made outside a run: a hook's verdict, a browser's held request."""

import json
import os
from collections.abc import Mapping
from itertools import islice

from actlatch.model.request import MAX_NAME_CHARS
from actlatch.model.states import Reason, State
from actlatch.model.text import printable
from actlatch.policy.policy import Policy
from actlatch.store import ledger
from actlatch.store.base import Transaction

_MOST_FIELDS = 100


def record(
    tx: Transaction,
    policy: Policy,
    *,
    id: str | None,
    operation: str,
    adapter: str,
    target: str,
    reason: Reason,
    code: str | None,
    sizes: Mapping[str, int],
) -> None:
    """Add one finished row. It is given the fields' sizes, and so cannot store a value.

    A call that was let through stays `requested`, since actlatch cannot see whether it then ran.
    """
    run_id, passed = os.urandom(12).hex(), reason is Reason.TOOL_ALLOWED
    fields = {printable(name, 100): size for name, size in islice(sizes.items(), _MOST_FIELDS)}
    opening = ledger.Opening(
        run_id=run_id,
        started_at=tx.now,
        id=printable(id or run_id, MAX_NAME_CHARS),
        operation=operation,
        adapter=adapter,
        target=printable(target, MAX_NAME_CHARS),
        mode=policy.mode,
        policy_digest=policy.digest,
        fields=json.dumps(fields, separators=(",", ":")),
        shown=None,
    )
    progress = ledger.Progress(
        ended_at=tx.now,
        guards=ledger.encode_verdicts({}),
        state=State.REQUESTED if passed else State.DENIED,
        reason=reason,
        code=code and printable(code, 200),
        replayed=0,
        invocations=0,
        side_effects="possible" if passed else "none",
    )
    ledger.add(tx, opening, progress)
