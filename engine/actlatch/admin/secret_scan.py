"""`audit --secrets`: looking for secrets in what the store keeps as plain text.

No finding quotes a secret. If an id holds one, the finding has no `id`, and its message has only
the part before the secret.
"""

import json
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

import attrs

from actlatch.admin.admin import Admin
from actlatch.admin.secret_shapes import find_secret, without_secret
from actlatch.model.records import Finding
from actlatch.model.text import moment, printable, utc
from actlatch.store import actions, ledger, pauses
from actlatch.store.base import Store, Transaction

_PAGE = 500
_ALL_PAUSES = 2**31 - 1


class _Text(NamedTuple):
    """A stored text. `id` and `operation` are those of its request, if it belongs to one."""

    id: str | None
    operation: str | None
    at: datetime
    place: str
    text: str


def audit_with_secrets(admin: Admin) -> Iterator[Finding]:
    """The findings of `audit`, and then one for each place of each request that has a secret."""
    findings = admin.audit()
    for finding in findings:
        yield attrs.evolve(finding, id=_safe(finding.id), message=without_secret(finding.message))
    if any(finding.kind == "damage" for finding in findings):
        return
    # An id and a target come back in each run of their request.
    told: set[tuple[str | None, str, str]] = set()
    for each in _texts(admin._store, admin.setting.space):  # noqa: SLF001
        secret = find_secret(each.text)
        if secret is None or (each.id, each.place, each.text) in told:
            continue
        told.add((each.id, each.place, each.text))
        name = "A pause" if each.id is None else without_secret(each.id)
        when = f"{without_secret(each.operation or 'everything')}, {moment(each.at)}"
        message = f"{name} ({when}): {each.place} seems to hold {secret.what}."
        yield Finding(id=_safe(each.id), kind="secret", message=printable(message))


def _safe(id: str | None) -> str | None:
    return None if id is None or find_secret(id) else id


def _texts(store: Store, space: str) -> Iterator[_Text]:
    """Each page is read in a transaction of its own, so that runs can go on meanwhile."""
    for read_page in (_action_texts, _run_texts):
        after: int | None = 0
        while after is not None:
            after, texts = store.read(partial(read_page, space, after))
            yield from texts
    for past in store.read(partial(pauses.newest, count=_ALL_PAUSES)):
        pause = past.pause
        yield _Text(None, pause.operation, pause.at, "its reason", pause.reason or "")


def _action_texts(space: str, after: int, tx: Transaction) -> tuple[int | None, list[_Text]]:
    page, texts = actions.page(tx, space, after, _PAGE), []
    for action in page:
        found = [(action.created_at, "its id", action.id)]
        found.append((action.created_at, "its target", action.target))
        history = actions.history(tx, action)
        found += (
            (entry.at, "a note in its history", entry.note) for entry in history if entry.note
        )
        evidence = actions.evidence(tx, action)
        found += ((at, "a note of its evidence", note) for at, _, note, _ in evidence)
        texts += [_Text(action.id, action.operation, utc(at), *rest) for at, *rest in found]
    return page[-1].seq if page else None, texts


def _run_texts(space: str, after: int, tx: Transaction) -> tuple[int | None, list[_Text]]:
    """A read, a preview and a denial store no action, so only the ledger has their names."""
    page, texts = ledger.page(tx, space == "mock", after, _PAGE), []
    for _, row in page:
        found = [("its id", row.id), ("its target", row.target)]
        if row.shown:
            found.append(("a field that show lists", json.dumps(row.shown, ensure_ascii=False)))
        texts += [_Text(row.id, row.operation, row.started_at, *each) for each in found]
    return page[-1][0] if page else None, texts
