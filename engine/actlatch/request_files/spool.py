"""Checked requests, kept on disk so that neither a long file nor a later edit matters."""

import hashlib
import marshal
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, overload

from actlatch.model.errors import RequestError
from actlatch.model.request import Request, validate
from actlatch.request_files.layout import Parts
from actlatch.request_files.table import RequestFile
from actlatch.request_files.template import Template
from actlatch.store.temporary import SpoolTables


class Entry(NamedTuple):
    """A request without its payload. `number` is its index in the spool."""

    number: int
    line: int
    id: str
    operation: str
    target: str


class Spool(Sequence[Request]):
    """A file's requests in order. Threads may share it.

    `name` is the file's, fit to print. `titles` are a table's, as its header spells them.
    """

    def __init__(
        self, rows: int, tables: SpoolTables, file: RequestFile, id_template: Template
    ) -> None:
        self.name, self.id_template = file.name, id_template
        self.is_json, self.is_workbook = file.is_json, file.is_workbook
        self.titles, self.warnings = file.titles, file.warnings
        self._numbers = range(rows)
        self._tables = tables
        weakref.finalize(self, tables.close).atexit = False

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Request]:
        return (request for _, request in self.with_lines())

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

    def with_lines(self) -> Iterator[tuple[int, Request]]:
        for line, _, parts in self._tables.rows():
            yield line, Request(*marshal.loads(parts))

    def entries(self) -> Iterator[Entry]:
        """The first row of each id."""
        for number, (line, is_repeat, parts) in enumerate(self._tables.rows()):
            if not is_repeat:
                yield Entry(number, line, *marshal.loads(parts)[:3])

    def entry(self, number: int) -> Entry:
        line, parts = self._fetch(number)
        return Entry(number, line, *parts[:3])

    def has_id(self, id: str) -> bool:
        return self._tables.has_id(id)

    def first_with(self, id: str) -> tuple[int, int]:
        """The number and the line of the first row with this id."""
        return self._tables.first_with(id)

    def cells(self, number: int) -> Any:
        """The row as the file had it, if that was kept: a list, or the object of a JSON file."""
        return marshal.loads(self._tables.cells(number))

    def _load(self, number: int) -> Request:
        return Request(*self._fetch(number)[1])

    def _fetch(self, number: int) -> tuple[int, Parts]:
        line, parts = self._tables.row(number)
        return line, marshal.loads(parts)


class SpoolWriter:
    """Checks each row as it is added. End with `finish` or `discard`."""

    def __init__(self) -> None:
        self._tables = SpoolTables()
        self._rows = 0

    def add(self, line: int, parts: Parts, cells: Any) -> None:
        request = Request(*parts)
        form = validate(request)
        names = f"{request.operation}\n{request.target}\n".encode()
        content = hashlib.blake2b(names + form, digest_size=16).digest()
        first = self._tables.add_id(request.id, content, line, self._rows)
        if first is not None and first[0] != content:
            raise RequestError(
                f"the row has the same id as the one on line {first[1]}, with other content. "
                "Give each action an id of its own"
            )
        self._tables.add_row(self._rows, line, first is not None, marshal.dumps(parts))
        if cells is not None:
            self._tables.add_cells(self._rows, marshal.dumps(cells))
        self._rows += 1

    def finish(self, file: RequestFile, id_template: Template) -> Spool:
        self._tables.commit()
        return Spool(self._rows, self._tables, file, id_template)

    def discard(self) -> None:
        self._tables.close()
