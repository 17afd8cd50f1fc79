"""The tables that a request file needs while it is read and checked, which may not fit in memory.

Each class has an unnamed SQLite database of its own. That is a private temporary file, which goes
with the process, even one that is killed. It is no part of the store.
"""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from enum import IntEnum

from actlatch.store.look_alikes import Stored

# What any method here raises when the temporary folder is full or cannot be written.
TemporaryFileError = sqlite3.Error


def _create(schema: str) -> sqlite3.Connection:
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(
        f"PRAGMA temp_store = FILE; PRAGMA journal_mode = OFF; PRAGMA cache_size = -32768; {schema}"
    )
    return database


class SpoolTables:
    """A file's rows by number, and its ids. One thread fills it, and then any may read it."""

    def __init__(self) -> None:
        self._database = _create("""
            CREATE TABLE requests (
                number INTEGER PRIMARY KEY, line INTEGER, is_repeat INTEGER, parts BLOB
            );
            CREATE TABLE ids (
                id TEXT PRIMARY KEY, content BLOB, line INTEGER, number INTEGER
            ) WITHOUT ROWID;
            CREATE TABLE cells (number INTEGER PRIMARY KEY, cells BLOB);
        """)
        self._lock = threading.Lock()

    def add_id(self, id: str, content: bytes, line: int, number: int) -> tuple[bytes, int] | None:
        """Add a new id. For one that is there already, return its first content and line."""
        execute = self._database.execute
        values = (id, content, line, number)
        if execute("INSERT OR IGNORE INTO ids VALUES (?, ?, ?, ?)", values).rowcount:
            return None
        [(content, line)] = execute("SELECT content, line FROM ids WHERE id = ?", (id,))
        return content, line

    def add_row(self, number: int, line: int, is_repeat: bool, parts: bytes) -> None:
        values = (number, line, is_repeat, parts)
        self._database.execute("INSERT INTO requests VALUES (?, ?, ?, ?)", values)

    def add_cells(self, number: int, cells: bytes) -> None:
        self._database.execute("INSERT INTO cells VALUES (?, ?)", (number, cells))

    def commit(self) -> None:
        self._database.commit()

    def has_id(self, id: str) -> bool:
        with self._lock:
            return bool(self._database.execute("SELECT 1 FROM ids WHERE id = ?", (id,)).fetchall())

    def first_with(self, id: str) -> tuple[int, int]:
        with self._lock:
            query = "SELECT number, line FROM ids WHERE id = ?"
            [(number, line)] = self._database.execute(query, (id,))
        return number, line

    def cells(self, number: int) -> bytes:
        with self._lock:
            query = "SELECT cells FROM cells WHERE number = ?"
            [(cells,)] = self._database.execute(query, (number,))
        return bytes(cells)

    def row(self, number: int) -> tuple[int, bytes]:
        """The row's line and its parts."""
        with self._lock:
            query = "SELECT line, parts FROM requests WHERE number = ?"
            [(line, parts)] = self._database.execute(query, (number,))
        return line, parts

    def rows(self) -> Iterator[tuple[int, bool, bytes]]:
        """Each row's line, whether it repeats an earlier row, and its parts."""
        with self._lock:
            query = "SELECT line, is_repeat, parts FROM requests ORDER BY number"
            cursor = self._database.execute(query)
        while True:
            with self._lock:
                row = cursor.fetchone()
            if row is None:
                return
            yield row

    def close(self) -> None:
        self._database.close()


class ResultTables:
    """How each id of a file has ended so far: its state, reason and receipt."""

    def __init__(self) -> None:
        self._database = _create(
            "CREATE TABLE results (id TEXT PRIMARY KEY, state, reason, receipt)"
        )

    def put(self, id: str, state: str, reason: str, receipt: str) -> None:
        sql = "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)"
        self._database.execute(sql, (id, state, reason, receipt))

    def get(self, id: str) -> tuple[str, str, str] | None:
        sql = "SELECT state, reason, receipt FROM results WHERE id = ?"
        found: tuple[str, str, str] | None = self._database.execute(sql, (id,)).fetchone()
        return found

    def close(self) -> None:
        self._database.close()


class Kind(IntEnum):
    """Which form of a row's id a likeness was made from."""

    # The id as it is written.
    OWN = 0
    # The id in another notation or encoding.
    NOTATION = 1
    # What the id may have been before a spreadsheet changed its value.
    ORIGIN = 2


class LookAlikeTables:
    """The likenesses of a file's new rows, and what was found. Rows go by their spool number."""

    def __init__(self) -> None:
        self._database = _create("""
            CREATE TABLE likenesses (likeness TEXT, kind INTEGER, number INTEGER);
            CREATE TABLE placeholders (
                target TEXT, seq, id, operation, exact_target, state, fingerprint
            );
            CREATE INDEX placeholders_by_target ON placeholders (target);
            CREATE TABLE findings (number INTEGER PRIMARY KEY, refuses INTEGER, text TEXT);
        """)
        self._execute = self._database.execute

    def fill(self, likenesses: Iterable[tuple[str, Kind, int]]) -> None:
        """Add every likeness, with its kind and its row. Call this once."""
        # sqlite3 binds a plain int much faster than a subclass.
        rows = ((likeness, int(kind), number) for likeness, kind, number in likenesses)
        self._database.executemany("INSERT INTO likenesses VALUES (?, ?, ?)", rows)
        self._execute("CREATE INDEX by_likeness ON likenesses (likeness, kind, number)")

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Rows whose ids look alike, as written or in another notation."""
        return self._execute(
            "SELECT a.number, b.number FROM likenesses AS a JOIN likenesses AS b USING (likeness) "
            f"WHERE a.kind = {Kind.OWN} AND "
            f"(b.kind = {Kind.OWN} AND a.number < b.number OR b.kind = {Kind.NOTATION})"
        )

    def matches(self, likeness: str) -> list[tuple[int, Kind]]:
        """The rows with this likeness in any form of their id, each with that form's kind."""
        found = self._execute("SELECT number, kind FROM likenesses WHERE likeness = ?", (likeness,))
        return [(number, Kind(kind)) for number, kind in found]

    def matches_as_written(self, likeness: str) -> list[int]:
        sql = f"SELECT number FROM likenesses WHERE likeness = ? AND kind = {Kind.OWN}"
        return [number for (number,) in self._execute(sql, (likeness,))]

    def rows(self) -> Iterator[int]:
        sql = f"SELECT number FROM likenesses WHERE kind = {Kind.OWN}"
        return (number for (number,) in self._execute(sql))

    def add_placeholder(self, target_likeness: str, action: Stored) -> None:
        """Keep a stored action whose id holds a placeholder, such as #N/A."""
        sql = "INSERT INTO placeholders VALUES (?, ?, ?, ?, ?, ?, ?)"
        self._execute(sql, (target_likeness, *action))

    def has_placeholders(self) -> bool:
        return self._execute("SELECT 1 FROM placeholders").fetchone() is not None

    def placeholders(self, target_likeness: str) -> Iterator[Stored]:
        found = self._execute("SELECT * FROM placeholders WHERE target = ?", (target_likeness,))
        return (Stored(*values[1:]) for values in found)

    def add_finding(self, number: int, refuses: bool, text: str) -> None:
        """A row keeps its first finding, unless a later one refuses and that one did not."""
        self._execute(
            "INSERT INTO findings VALUES (?, ?, ?) ON CONFLICT (number) DO UPDATE "
            "SET refuses = 1, text = excluded.text WHERE excluded.refuses > refuses",
            (number, refuses, text),
        )

    def findings(self, refuses: bool, most: int) -> tuple[list[str], int]:
        """The texts of the first findings, and the count of all."""
        where = "FROM findings WHERE refuses = ?"
        first = self._execute(f"SELECT text {where} ORDER BY number LIMIT ?", (refuses, most))
        texts = [text for (text,) in first]
        [(count,)] = self._execute(f"SELECT COUNT(*) {where}", (refuses,))
        return texts, count

    def close(self) -> None:
        self._database.close()
