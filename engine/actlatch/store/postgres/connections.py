"""A store's connections to PostgreSQL: pooled, and not shared with a fork."""

import logging
import os
import threading
import weakref
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.pq import PipelineStatus, TransactionStatus
from psycopg_pool import ConnectionPool

from actlatch.model.process_local import ProcessLocal
from actlatch.store.postgres.pipeline import PipelineConnection

POOL_SIZE = 8
# Writers that wait for a lock must leave connections for readers, renewals and `pause`.
_MOST_WRITERS = 6
_POOL_WAIT_S = 0.5

# The pool warns of each lost connection, which a program that set up no logging would print.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


class _Local:
    """What one process has, and shares with no fork."""

    def __init__(self) -> None:
        self.writers = threading.Semaphore(_MOST_WRITERS)
        self.opening = threading.Lock()
        self.pool: ConnectionPool[PipelineConnection] | None = None
        self.lent: dict[int, ConnectionPool[Any]] = {}


class Connections:
    def __init__(self, options: dict[str, Any], patience_s: float) -> None:
        self._options, self._patience_s = options, patience_s
        self._closed = False
        self._local = ProcessLocal(_Local)

    @property
    def writers(self) -> threading.Semaphore:
        return self._local.get().writers

    def take(self) -> PipelineConnection:
        local = self._local.get()
        db = None
        if pool := local.pool or self._open_pool(local):
            with suppress(psycopg.OperationalError):
                db = pool.getconn(timeout=_POOL_WAIT_S)
                local.lent[id(db)] = pool
        # The pool only says that it waited in vain. Connecting directly says why.
        db = db or PipelineConnection.connect(**self._options)
        db.patience_s = self._patience_s
        return db

    def give_back(self, db: PipelineConnection) -> None:
        pool = self._local.get().lent.pop(id(db), None)
        is_idle = not db.closed and db.pgconn.transaction_status == TransactionStatus.IDLE
        if pool is None or not is_idle or db.pgconn.pipeline_status != PipelineStatus.OFF:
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

    def _open_pool(self, local: _Local) -> ConnectionPool[PipelineConnection] | None:
        with local.opening:
            if local.pool is None and not self._closed:
                pool = ConnectionPool(
                    connection_class=PipelineConnection,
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
