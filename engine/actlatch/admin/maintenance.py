"""Pruning a store, and moving it to PostgreSQL."""

from functools import partial

from actlatch.model.errors import OperatorError
from actlatch.model.records import Pruned
from actlatch.model.states import IN_FLIGHT, State
from actlatch.model.store_address import is_url
from actlatch.policy.policy import fill_in_store
from actlatch.run.setting import Setting
from actlatch.store import actions, pauses, pruning
from actlatch.store.base import Store, Transaction
from actlatch.store.opening import require_psycopg
from actlatch.store.sqlite.store import SqliteStore

# Another policy on this store may have longer limits. So the rows that limits count are kept at
# least this long, however short the age given to `prune`.
_KEEP_USAGE_S = 366 * 86400


def count_prunable(store: Store, setting: Setting, age_s: float) -> Pruned:
    before = store.read(lambda tx: tx.now) - age_s

    def count(table: str) -> int:
        step = partial(pruning.count_old, table, setting.space, before)
        return sum(store.read(partial(step, n)) for n in pruning.strides(store, table))

    return Pruned(actions=count("actions"), ledger_rows=count("ledger"))


def prune(store: Store, setting: Setting, age_s: float) -> Pruned:
    space, now = setting.space, store.read(lambda tx: tx.now)
    counts = {}
    for table, step in (("ledger", pruning.prune_ledger), ("actions", pruning.prune_actions)):
        strides = pruning.strides(store, table)
        counts[table] = sum(
            store.write(partial(step, space, now - age_s, n), False) for n in strides
        )
    windows = [
        limit.per for operation in setting.policy.operations.values() for limit in operation.limits
    ]
    before = now - max(age_s, _KEEP_USAGE_S, *windows)
    after: tuple[str, str] | None = ("", "")
    while after is not None:
        after = store.write(partial(pruning.prune_usage, space, before, after), True)
    return Pruned(actions=counts["actions"], ledger_rows=counts["ledger"])


def migrate(store: Store, url: str) -> dict[str, int]:
    url = fill_in_store(url)
    if not isinstance(store, SqliteStore) or not is_url(url):
        raise OperatorError("migrate moves a SQLite file to a URL such as postgresql://host/name.")
    require_psycopg(url)
    from actlatch.store.postgres.from_sqlite import move

    return move(store, url, _require_rest)


def _require_rest(tx: Transaction) -> None:
    if None not in {pause.operation for pause in pauses.in_force(tx)}:
        raise OperatorError("Only a paused store can move. First run: actlatch pause")
    for space in ("live", "mock"):
        for action in actions.unconfirmed(tx, space, *IN_FLIGHT, State.UNKNOWN, State.FAILED):
            if action.is_leased(tx.now):
                raise OperatorError(
                    f"A worker may still answer for {action.id}. Try again when it has, or when "
                    "its lease is over."
                )
