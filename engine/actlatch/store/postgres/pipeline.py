"""One round trip to PostgreSQL: any number of statements in libpq's pipeline mode, with a deadline.

This goes through `psycopg.pq`, since psycopg's own waiting has no deadline, and stops every
greenlet if gevent came after its import.
"""

import itertools
import os
import re
import selectors
import time
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import psycopg
import psycopg.abc
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGconn, PGresult

from actlatch.store.footprint import Query

_WAKE_S = 0.25
_USES_BEFORE_PREPARING, _MOST_PREPARED = 3, 100
_ANSWERED = (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK)


class Silence(psycopg.OperationalError):
    """The server did not answer in time.

    Keepalives cannot detect this, since its kernel answers them even while the server is frozen.
    """


class Reply(NamedTuple):
    """The server's answer to one statement. `tag` is its word for what it did."""

    rows: list[Any]
    rowcount: int
    tag: bytes | None

    def fetchone(self) -> Any:
        return self.rows[0] if self.rows else None

    def fetchall(self) -> list[Any]:
        return self.rows


class _Statement(NamedTuple):
    sql: bytes
    types: tuple[int, ...] | None


class PipelineConnection(psycopg.Connection[Any]):
    patience_s = 30.0

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self._values: psycopg.abc.Transformer | None = None
        self._is_direct: bool | None = None
        self._uses: Counter[_Statement] = Counter()
        self._prepared_as: dict[_Statement, bytes] = {}

    def round_trip(self, statements: Sequence[Query]) -> list[Reply]:
        """Run the statements in order. The server skips those after one that fails.

        If this raises and the connection is still open, then that is what happened. If the
        connection is closed, any of them may have run.
        """
        if self._is_direct is None:
            # A pooler makes up the process id that it gives a client at login.
            *replies, pid = self._run([*statements, ("SELECT pg_backend_pid()", ())])
            self._is_direct = pid.rows == [(self.info.backend_pid,)]
            return replies
        return self._run(statements)

    def _run(self, statements: Sequence[Query]) -> list[Reply]:
        values = self._values = self._values or Transformer(self)
        dumped = []
        for sql, given in statements:
            data = values.dump_sequence(given, [PyFormat.AUTO] * len(given))
            dumped.append((_Statement(_numbered(sql), values.types), data, values.formats))
        server = self.pgconn
        results: list[PGresult] = []
        # For each result, the statement and name that it prepares, if it does.
        prepares: list[tuple[_Statement, bytes] | None] = []
        try:
            server.enter_pipeline_mode()
            for statement, data, formats in dumped:
                if name := self._prepared_as.get(statement):
                    server.send_query_prepared(name, data, formats, Format.BINARY)
                else:
                    if self._is_worth_preparing(statement):
                        name = b"actlatch_" + os.urandom(8).hex().encode()
                        server.send_prepare(name, *statement)
                        prepares.append((statement, name))
                    text, types = statement
                    server.send_query_params(text, data, types, formats, Format.BINARY)
                prepares.append(None)
            server.pipeline_sync()
            _receive(server, results, self.patience_s)
            server.exit_pipeline_mode()
            paired = [*zip(results, prepares, strict=True)]
            self._prepared_as.update(
                new for result, new in paired if new and result.status in _ANSWERED
            )
        except BaseException as error:
            self.close()
            if isinstance(error, psycopg.Error):
                # The server may have said why it hung up.
                _raise_any_error(results)
            raise
        _raise_any_error(results)
        return [_reply(result, values) for result, new in paired if not new]

    def _is_worth_preparing(self, statement: _Statement) -> bool:
        """Planning is most of the server's work for a run. Behind a pooler it cannot be saved."""
        if not self._is_direct or len(self._prepared_as) >= _MOST_PREPARED:
            return False
        if len(self._uses) > 10 * _MOST_PREPARED:
            self._uses.clear()
        self._uses[statement] += 1
        return self._uses[statement] == _USES_BEFORE_PREPARING


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    """The statement with $1, $2 and so on for its marks. None of ours has a ? in a string."""
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()


def _receive(server: PGconn, results: list[PGresult], patience_s: float) -> None:
    """Send what libpq holds, and collect the results up to the end of the pipeline."""
    give_up_at = time.monotonic() + patience_s
    socket = server.socket
    with selectors.DefaultSelector() as selector:
        selector.register(socket, selectors.EVENT_READ)
        while True:
            selector.modify(socket, selectors.EVENT_READ | selectors.EVENT_WRITE * server.flush())
            if not selector.select(_WAKE_S) and time.monotonic() > give_up_at:
                raise Silence(f"the server did not answer for {patience_s:g}s")
            server.consume_input()
            while not server.is_busy():
                if server.status == ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection was lost")
                if (result := server.get_result()) is None:
                    continue
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return
                results.append(result)


def _raise_any_error(results: list[PGresult]) -> None:
    for result in results:
        if result.status not in _ANSWERED:
            code = (result.error_field(DiagnosticField.SQLSTATE) or b"").decode()
            text = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
            try:
                kind = psycopg.errors.lookup(code)
            except KeyError:
                kind = psycopg.OperationalError
            raise kind(text.decode(errors="replace"))


def _reply(result: PGresult, values: psycopg.abc.Transformer) -> Reply:
    rows = []
    if result.ntuples:
        values.set_pgresult(result)
        rows = values.load_rows(0, result.ntuples, tuple)
        values.set_pgresult(None)
    return Reply(rows, result.command_tuples or 0, result.command_status)
