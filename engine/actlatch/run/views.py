"""A stored action as callers see it."""

import json

import attrs

from actlatch.model.payload import freeze
from actlatch.model.records import NOTE, Action, Evidence, Transition
from actlatch.model.states import STATES
from actlatch.model.text import utc
from actlatch.run import messages
from actlatch.run.setting import Setting
from actlatch.store import actions, kept
from actlatch.store.base import Transaction
from actlatch.store.rows import Entry, StoredAction


def summary(setting: Setting, action: StoredAction) -> Action:
    return Action(
        id=action.id,
        operation=action.operation,
        target=action.target,
        mode=action.space,
        state=action.state,
        reason=action.reason and str(action.reason),
        code=action.code,
        message=messages.stored(setting, action),
        key=setting.attempt_key(action.id),
        mark=action.mark,
        submissions=action.submissions,
        created_at=utc(action.created_at),
        updated_at=utc(action.updated_at),
        expires_at=utc(action.expires_at) if action.expires_at and action.is_waiting else None,
        kept_until=None if action.kept_until is None else utc(action.kept_until),
        result_kept=action.result is not None,
    )


def detail(setting: Setting, action: StoredAction, tx: Transaction) -> Action:
    payload = actions.held_payload(tx, action)[0] if action.is_waiting else None
    if payload is None and (found := kept.load(tx, action)):
        payload = found.payload
    history = actions.history(tx, action)
    if action.pruned_in is not None:
        state, at = STATES.get(action.pruned_in, action.state), action.created_at
        history.insert(
            0, Entry(at, NOTE, state, state, None, None, None, "earlier history was pruned")
        )
    return attrs.evolve(
        summary(setting, action),
        result=None if action.result is None else json.loads(action.result),
        payload=None if payload is None else freeze(json.loads(payload)),
        history=tuple(transition(action, entry, action.space) for entry in history),
        evidence=tuple(
            Evidence(at=utc(at), kind=kind, note=note, by=by)
            for at, kind, note, by in actions.evidence(tx, action)
        ),
    )


def transition(action: StoredAction, entry: Entry, mode: str) -> Transition:
    return Transition(
        id=action.id,
        operation=action.operation,
        target=action.target,
        mode=mode,
        at=utc(entry.at),
        trigger=entry.trigger,
        source=entry.source,
        state=entry.dest,
        reason=entry.reason and str(entry.reason),
        run_id=entry.run_id,
        by=entry.by,
        note=entry.note,
    )
