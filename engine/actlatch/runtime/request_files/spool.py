"""Checked requests, kept on disk so that neither a long file nor a later edit matters.

SQLite's unnamed database is a private temporary file that goes with the process, even one that is
killed. It also holds the index of ids, which would not fit in memory either.
"""

import hashlib
import marshal
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import overload

from actlatch.model.errors import RequestError
from actlatch.model.request import Request, validate
from actlatch.runtime.request_files.layout import Parts

_SCHEMA = """
PRAGMA temp_store = FILE;
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32768;
CREATE TABLE requests (number INTEGER PRIMARY KEY, parts BLOB);
CREATE TABLE ids (id TEXT PRIMARY KEY, content BLOB, line INTEGER) WITHOUT ROWID;
"""


class Spool(Sequence[Request]):
    """A file's requests in order. Threads may share it."""

    def __init__(self, rows: int, database: sqlite3.Connection) -> None:
        self._numbers = range(rows)
        self._database = database
        self._lock = threading.Lock()
        weakref.finalize(self, database.close).atexit = False

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Request]:
        return map(self._load, self._numbers)

    @overload
    def __getitem__(self, index: int) -> Request: ...

    @overload
    def __getitem__(self, index: slice) -> list[Request]: ...

    def __getitem__(self, index: int | slice) -> Request | list[Request]:
        if isinstance(index, slice):
            return [self._load(number) for number in self._numbers[index]]
        return self._load(self._numbers[index])

    def __repr__(self) -> str:
        return f"<{len(self)} requests>"

    def _load(self, number: int) -> Request:
        with self._lock:
            query = "SELECT parts FROM requests WHERE number = ?"
            [(parts,)] = self._database.execute(query, (number,))
        return Request(*marshal.loads(parts))


class SpoolWriter:
    """Checks each row as it is added. End with `finish` or `discard`."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._rows = 0

    def add(self, line: int, parts: Parts) -> None:
        request = Request(*parts)
        form = validate(request)
        names = f"{request.operation}\n{request.target}\n".encode()
        content = hashlib.blake2b(names + form, digest_size=16).digest()
        execute = self._database.execute
        entry = (request.id, content, line)
        if not execute("INSERT OR IGNORE INTO ids VALUES (?, ?, ?)", entry).rowcount:
            [(earlier, first)] = execute("SELECT content, line FROM ids WHERE id = ?", entry[:1])
            if earlier != content:
                raise RequestError(
                    f"the row has the same id as the one on line {first}, with other content. "
                    "Give each action an id of its own"
                )
        execute("INSERT INTO requests VALUES (?, ?)", (self._rows, marshal.dumps(parts)))
        self._rows += 1

    def finish(self) -> Spool:
        self._database.commit()
        return Spool(self._rows, self._database)

    def discard(self) -> None:
        self._database.close()
