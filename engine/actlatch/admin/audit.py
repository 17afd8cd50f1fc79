"""Checking stored histories against the table."""

from collections.abc import Iterator

from actlatch.lifecycle.table import EDGES
from actlatch.model.records import CONFLICT, REMARKS, Finding
from actlatch.model.states import State
from actlatch.model.text import moment, printable, utc
from actlatch.store import actions
from actlatch.store.base import Store, Transaction
from actlatch.store.rows import Entry, StoredAction

_PAGE = 500


def audit(store: Store, space: str) -> list[Finding]:
    damage = store.read(lambda tx: tx.damage())
    if damage:
        return [Finding(id=None, kind="damage", message=printable(text, 300)) for text in damage]
    findings: list[Finding] = []
    after = 0

    def check_page(tx: Transaction) -> tuple[int | None, list[Finding]]:
        page = actions.page(tx, space, after, _PAGE)
        found = [f for action in page for f in check(action, actions.history(tx, action))]
        return page[-1].seq if page else None, found

    while True:
        last, found = store.read(check_page)
        if last is None:
            return findings
        findings += found
        after = last


def check(action: StoredAction, history: list[Entry]) -> Iterator[Finding]:
    def finding(kind: str, text: str) -> Finding:
        return Finding(id=action.id, kind=kind, message=printable(f"{action.id}: {text}."))

    state, submissions = action.pruned_in or State.REQUESTED, 0
    for n, entry in enumerate(history, 1):
        if entry.source != state:
            yield finding("bad_history", f"entry {n} starts from {entry.source}, not {state}")
        remark = entry.trigger in REMARKS and entry.dest is entry.source
        if not remark and (entry.source, entry.trigger, entry.dest) not in EDGES:
            edge = f"{entry.trigger} from {entry.source} to {entry.dest}"
            yield finding("bad_history", f"entry {n}, {edge}, is not in the table")
        if entry.trigger == CONFLICT:
            when = moment(utc(entry.at))
            yield finding("conflict", f"at {when}, while it was {entry.source}, {entry.note}")
        state = entry.dest
        submissions += entry.trigger in ("submit", "resend")
    if state != action.state:
        yield finding("bad_history", f"it is {action.state}, but its history ends in {state}")
    if len(history) != action.entries or not (
        action.pruned_in or submissions == action.submissions
    ):
        yield finding("bad_history", "entries were added to its history, or removed from it")
