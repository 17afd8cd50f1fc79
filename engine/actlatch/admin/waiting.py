"""Counting the kept payloads that wait for `reconcile --send`."""

from actlatch.model.states import State
from actlatch.run.setting import Setting
from actlatch.store import actions
from actlatch.store.base import Transaction
from actlatch.store.rows import StoredAction


def count_kept(setting: Setting, tx: Transaction) -> int:
    """An unknown counts only while `idempotent_for` lasts. An approved action is counted apart."""

    def waits(action: StoredAction) -> bool:
        if action.state is not State.UNKNOWN:
            return action.state is State.RELEASED and not action.approved
        operation = setting.policy.operations.get(action.operation)
        if operation is None or operation.idempotent_for is None or action.first_sent_at is None:
            return False
        return tx.now + operation.timeout <= action.first_sent_at + operation.idempotent_for

    return sum(map(waits, actions.with_kept_payload(tx, setting.space)))
