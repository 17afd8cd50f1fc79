"""A store's connections to PostgreSQL: pooled, not shared with a fork, and with a deadline."""

import logging
import os
import select
import threading
import time
import weakref
from contextlib import suppress
from types import BuiltinFunctionType
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.waiting import wait_poll
from psycopg_pool import ConnectionPool

from actlatch.model.process_local import ProcessLocal

T = TypeVar("T")

POOL_SIZE = 4
_POOL_WAIT_S = 0.5
_WAKE_S = 0.1

# The pool warns of each lost connection, which a program that set up no logging would print.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


class Silence(psycopg.OperationalError):
    """The server did not answer in time.

    Keepalives cannot detect this, since its kernel answers them even while the server is frozen.
    """


class _Connection(psycopg.Connection[Any]):
    patience_s = 30.0

    def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        if isinstance(select.select, BuiltinFunctionType):
            return super().wait(self._until_silent(gen), *args, **options)
        # psycopg looks for gevent only at import. Its wait in C would stop every other greenlet.
        return wait_poll(self._until_silent(gen), self.pgconn.socket, _WAKE_S)

    def _until_silent(self, gen: PQGen[T]) -> PQGen[T]:
        """psycopg wakes this a few times a second, also when nothing has arrived."""
        give_up_at = time.monotonic() + self.patience_s
        try:
            wanted = next(gen)
            while (ready := (yield wanted)) or time.monotonic() < give_up_at:
                wanted = gen.send(ready)
        except StopIteration as end:
            value: T = end.value
            return value
        self.pgconn.finish()
        raise Silence(f"the server did not answer for {self.patience_s:g}s")


class _Local:
    """What one process has, and shares with no fork."""

    def __init__(self) -> None:
        self.writing = threading.Lock()
        self.opening = threading.Lock()
        self.pool: ConnectionPool[_Connection] | None = None
        self.lent: dict[int, ConnectionPool[Any]] = {}


class Connections:
    def __init__(self, options: dict[str, Any], patience_s: float) -> None:
        self._options, self._patience_s = options, patience_s
        self._closed = False
        self._local = ProcessLocal(_Local)

    @property
    def writing(self) -> "threading.Lock":
        return self._local.get().writing

    def take(self) -> psycopg.Connection[Any]:
        local = self._local.get()
        db = None
        if pool := local.pool or self._open_pool(local):
            with suppress(psycopg.OperationalError):
                db = pool.getconn(timeout=_POOL_WAIT_S)
                local.lent[id(db)] = pool
        # The pool only says that it waited in vain. Connecting directly says why.
        db = db or _Connection.connect(**self._options)
        db.patience_s = self._patience_s
        return db

    def give_back(self, db: psycopg.Connection[Any]) -> None:
        pool = self._local.get().lent.pop(id(db), None)
        if pool is None or db.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            # Which also rolls back.
            db.close()
        if pool is not None:
            pool.putconn(db)

    def close(self) -> None:
        """From now on, each transaction has a connection of its own."""
        local = self._local.get()
        with local.opening:
            self._closed, pool, local.pool = True, local.pool, None
        if pool is not None:
            _close(pool, os.getpid())

    def _open_pool(self, local: _Local) -> ConnectionPool[_Connection] | None:
        with local.opening:
            if local.pool is None and not self._closed:
                pool = ConnectionPool(
                    connection_class=_Connection,
                    kwargs=self._options,
                    min_size=1,
                    max_size=POOL_SIZE,
                    num_workers=1,
                    # Short, or the pool's back-off would outlast an outage. The next caller
                    # restarts it.
                    reconnect_timeout=1,
                    open=False,
                )
                try:
                    pool.open()
                except RuntimeError:
                    # Its threads cannot start. A direct connection needs none.
                    _close(pool, os.getpid())
                    return None
                # This also keeps a fork from collecting the pool, whose threads it does not have.
                weakref.finalize(self, _close, pool, os.getpid())
                local.pool = pool
            return local.pool


def _close(pool: ConnectionPool[Any], owner: int) -> None:
    if owner == os.getpid():
        # The collector may run on the pool's own thread, which cannot wait for itself.
        with suppress(RuntimeError):
            pool.close(timeout=1)
