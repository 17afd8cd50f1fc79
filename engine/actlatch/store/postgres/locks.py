"""A footprint's locks as advisory locks, each of which ends with its transaction."""

import hashlib
from collections.abc import Iterable, Mapping

from actlatch.store.footprint import RENEWALS, STORE, Lock, Query

# The server has room for 64 locks a connection on average. Past this, one lock on the store does.
MOST_LOCKS = 160

_TAKE = (
    "SELECT COUNT(CASE WHEN alone THEN pg_advisory_xact_lock(key) "
    "ELSE pg_advisory_xact_lock_shared(key) END) "
    "FROM unnest(CAST(? AS bigint[]), CAST(? AS boolean[])) AS locks (key, alone)"
)
_TRY = "SELECT pg_try_advisory_xact_lock_shared(key) FROM unnest(CAST(? AS bigint[])) AS key"
_HOLDERS = (
    "FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1 "
    "AND (CAST(classid AS bigint) << 32 | CAST(objid AS bigint)) IN (?, ?) "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


class Locks:
    """The statements for the locks of one store. `store_key` is its lock on the whole."""

    def __init__(self, store_key: int) -> None:
        self._store_key = store_key
        self._writers_keys = store_key, self._key(RENEWALS)

    def take(self, locks: Mapping[Lock, bool]) -> Query:
        """Everyone takes the store's lock first and the rest in one order, so none can deadlock."""
        if locks.get(STORE):
            locks = {STORE: True, RENEWALS: True}
        rest = [(self._key(lock), alone) for lock, alone in locks.items() if lock != STORE]
        ordered = [(self._store_key, locks[STORE])] if STORE in locks else []
        ordered += sorted(rest)
        return _TAKE, (_array(key for key, _ in ordered), _array(alone for _, alone in ordered))

    def take_if_free(self, locks: Iterable[Lock]) -> Query:
        """It answers with a row for each, which says whether it could be shared."""
        return _TRY, (_array(map(self._key, locks)),)

    def holders(self) -> Query:
        """It answers with a name for each transaction that is writing now."""
        return f"SELECT virtualtransaction {_HOLDERS}", self._writers_keys

    def cut_off(self, holders: list[str]) -> Query:
        """End the connections of those of `holders` that are still writing."""
        sql = f"SELECT pg_terminate_backend(pid) {_HOLDERS} AND virtualtransaction = ANY(?)"
        return sql, (*self._writers_keys, _array(holders))

    def _key(self, lock: Lock) -> int:
        """Every release that may write to a store at the same time must come to the same key."""
        text = "\0".join((str(self._store_key), *lock)).encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)


def _array(values: Iterable[object]) -> str:
    return "{" + ",".join(map(str, values)) + "}"


def exclude_each_other(one: Mapping[Lock, bool], other: Mapping[Lock, bool]) -> bool:
    return any(one[lock] or other[lock] for lock in one.keys() & other.keys())
