"""Finding the rows of a file that would send an action again, under another spelling of its id.

A row is new if the store lacks its id. Each new row is compared with the other new rows, and with
the stored actions of its operation. What grows with the file is kept in a temporary database.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from itertools import islice

from actlatch.model.errors import RequestError
from actlatch.model.payload import canonical
from actlatch.model.request import Request
from actlatch.model.text import printable
from actlatch.request_files.look_alikes import spellings
from actlatch.request_files.look_alikes.sheet_values import (
    VALUE,
    may_have_lost_digits,
    origins,
    other_notations,
    remains,
)
from actlatch.request_files.look_alikes.spellings import (
    CELL_EDGE,
    TEXT_FORMULA_PATTERN,
    are_alike,
    likeness,
    rereadings,
)
from actlatch.request_files.lost_values import PLACEHOLDER_PATTERNS, is_placeholder
from actlatch.request_files.spool import Entry, Spool, temporary_database
from actlatch.run.setting import Setting
from actlatch.store import look_alikes as stored_actions
from actlatch.store.base import Store
from actlatch.store.look_alikes import MOST_ROUGH_FORMS, Sieve, Stored, rough

_EXAMPLES = 5
_IDS_PER_QUERY = 500

# How a likeness belongs to a row: as it is written, in another notation or encoding, or as what it
# may have been before a spreadsheet changed its value.
_OWN, _NOTATION, _ORIGIN = range(3)

_SCHEMA = """
CREATE TABLE likenesses (likeness TEXT, kind INTEGER, number INTEGER);
CREATE TABLE placeholders (target TEXT, seq, id, operation, exact_target, state, fingerprint);
CREATE INDEX placeholders_by_target ON placeholders (target);
CREATE TABLE findings (number INTEGER PRIMARY KEY, refuses INTEGER, text TEXT);
"""


def check_look_alikes(spool: Spool, store: Store, setting: Setting) -> list[str]:
    """Raise `RequestError` if a new row seems to repeat an action. Else return any warnings."""
    try:
        with closing(temporary_database(_SCHEMA)) as database:
            search = _Search(spool, store, setting, database)
            search.run()
            refused, doubtful = search.findings(refuses=True), search.findings(refuses=False)
    except sqlite3.Error as error:
        raise RequestError(
            f"The ids of {spool.name} cannot be compared in a temporary file: {error}. "
            "Check TMPDIR."
        ) from None
    if refused:
        advice = (
            "Nothing was sent. If each pair is one action, restore the earlier spelling or remove "
            "the row. If they are different actions, run again with --allow-similar-ids."
        )
        raise RequestError("\n".join([*refused, advice]))
    if doubtful:
        doubtful.append("Such rows count as new actions. --allow-similar-ids skips this check.")
    return doubtful


class _Search:
    def __init__(
        self, spool: Spool, store: Store, setting: Setting, database: sqlite3.Connection
    ) -> None:
        self._spool, self._store, self._setting, self._database = spool, store, setting, database
        self._template = spool.id_template
        self._operations: set[str] = set()
        # None once the store cannot sift for this file, and has to hand over every id.
        self._rough_forms: set[str] | None = set()
        self._fingerprint = lru_cache(maxsize=1024)(self._take_fingerprint)

    def run(self) -> None:
        self._database.executemany("INSERT INTO likenesses VALUES (?, ?, ?)", self._likenesses())
        if not self._operations:
            return
        self._database.execute("CREATE INDEX by_likeness ON likenesses (likeness, kind, number)")
        self._compare_rows()
        patterns = self._template.like_patterns([*PLACEHOLDER_PATTERNS, TEXT_FORMULA_PATTERN])
        sieve = None if self._rough_forms is None else Sieve(self._rough_forms, patterns)
        space = self._setting.space
        for action in stored_actions.candidates(self._store, space, self._operations, sieve):
            self._compare_stored(action)
        self._compare_placeholders()

    def findings(self, *, refuses: bool) -> list[str]:
        execute, where = self._database.execute, "FROM findings WHERE refuses = ?"
        first = execute(f"SELECT text {where} ORDER BY number LIMIT ?", (refuses, _EXAMPLES))
        lines = [text for (text,) in first]
        [(count,)] = execute(f"SELECT COUNT(*) {where}", (refuses,))
        return lines + [f"... and {count - len(lines):,} more like these."] * (count > len(lines))

    def _new_rows(self) -> Iterator[Entry]:
        rules = self._setting.policy.operations
        actions = {name for name, operation in rules.items() if operation.kind == "action"}
        rows = (row for row in self._spool.entries() if row.operation in actions)
        while some := list(islice(rows, _IDS_PER_QUERY)):
            ids = [row.id for row in some]
            known = stored_actions.known_ids(self._store, self._setting.space, ids)
            yield from (row for row in some if row.id not in known)

    def _likenesses(self) -> Iterator[tuple[str, int, int]]:
        for row in self._new_rows():
            self._operations.add(row.operation)
            id = self._marked(row.id)
            self._widen_sieve(id)
            # An id that was stored under another template has no marks.
            for form in set(map(likeness, {id, row.id})):
                yield form, _OWN, row.number
            for text in rereadings(id):
                yield likeness(text), _NOTATION, row.number
            for kind, change in ((_NOTATION, other_notations), (_ORIGIN, origins)):
                for form in spellings.variant_likenesses(id, change):
                    yield form, kind, row.number

    def _widen_sieve(self, id: str) -> None:
        if self._rough_forms is None:
            return
        plain = spellings.plain(id)
        forms = {plain, *spellings.variants(id, other_notations, origins)}
        self._rough_forms.update(rough(form.replace(CELL_EDGE, "")) for form in forms)
        lost_digits = any(map(may_have_lost_digits, VALUE.findall(plain)))
        if lost_digits or len(self._rough_forms) > MOST_ROUGH_FORMS:
            self._rough_forms = None

    def _compare_rows(self) -> None:
        pairs = self._database.execute(
            "SELECT a.number, b.number FROM likenesses AS a JOIN likenesses AS b USING (likeness) "
            f"WHERE a.kind = {_OWN} AND "
            f"(b.kind = {_OWN} AND a.number < b.number OR b.kind = {_NOTATION})"
        )
        for numbers in pairs:
            first, row = map(self._spool.entry, sorted(numbers))
            is_pair = first != row and first.operation == row.operation
            if is_pair and are_alike(first.target, row.target):
                same = self._fingerprint(first.number) == self._fingerprint(row.number)
                why = "the payload is the same" if same else "the payload differs"
                self._note(row, first.id, first.target, f"on line {first.line}", why, same)

    def _compare_stored(self, action: Stored) -> None:
        id = self._marked(action.id)
        if any(map(is_placeholder, self._template.cells(action.id))):
            sql = "INSERT INTO placeholders VALUES (?, ?, ?, ?, ?, ?, ?)"
            self._database.execute(sql, (likeness(action.target), *action))
        sql = "SELECT number, kind FROM likenesses WHERE likeness = ?"
        matches = self._database.execute(sql, (likeness(id),)).fetchall()
        changed = dict.fromkeys(spellings.variant_likenesses(id, remains), _ORIGIN)
        changed |= dict.fromkeys(map(likeness, rereadings(id)), _NOTATION)
        for form, kind in changed.items():
            found = self._database.execute(f"{sql} AND kind = {_OWN}", (form,))
            matches += [(number, kind) for number, _ in found]
        for number, kind in matches:
            row = self._spool.entry(number)
            # Another run may have stored the row's own id meanwhile.
            if row.id == action.id or row.operation != action.operation:
                continue
            has_left = not self._spool.has_id(action.id)
            # A file that still has the original was not put through a spreadsheet.
            if (has_left or kind != _ORIGIN) and are_alike(action.target, row.target):
                resaved = kind != _OWN or spellings.is_resaved(id, self._marked(row.id))
                self._judge(row, action, has_left, resaved)

    def _compare_placeholders(self) -> None:
        """An older release took #N/A for an id. Any id may be what that cell should have held."""
        execute = self._database.execute
        if not execute("SELECT 1 FROM placeholders").fetchone():
            return
        for (number,) in execute(f"SELECT number FROM likenesses WHERE kind = {_OWN}"):
            row = self._spool.entry(number)
            found = execute("SELECT * FROM placeholders WHERE target = ?", (likeness(row.target),))
            for action in (Stored(*values[1:]) for values in found):
                cells = zip(*map(self._template.cells, (action.id, row.id)), strict=False)
                if action.operation == row.operation and all(
                    is_placeholder(old) or are_alike(old, new) for old, new in cells
                ):
                    self._judge(row, action, has_left=True, resaved=False)

    def _judge(self, row: Entry, action: Stored, has_left: bool, resaved: bool) -> None:
        refuses, stored = True, action.fingerprint
        if self._fingerprint(row.number) == stored:
            why = "the payload is the same"
        elif has_left and self._as_once_spelt(self._spool[row.number], action) == stored:
            why = "the payload is the same but for that spelling"
        elif has_left and resaved:
            why = "that id has left the file, as when a sheet is saved again or misread"
        else:
            refuses, why = False, "the payload differs"
        self._note(row, action.id, action.target, f"in the store ({action.state})", why, refuses)

    def _as_once_spelt(self, request: Request, action: Stored) -> bytes:
        """The fingerprint of a payload that repeats cells of its id, with those as they were."""
        cells = zip(*map(self._template.cells, (request.id, action.id)), strict=False)
        earlier = {request.target: action.target, request.id: action.id, **dict(cells)}
        payload = {
            name: earlier.get(value, value) if isinstance(value, str) else value
            for name, value in request.payload.items()
        }
        return self._setting.fingerprint(canonical(payload))

    def _note(self, row: Entry, id: str, target: str, where: str, why: str, refuses: bool) -> None:
        ours, theirs = _contrasted(row.id, id)
        if row.target != target:
            targets = _contrasted(row.target, target)
            ours, theirs = f"{ours} for {targets[0]}", f"{theirs} for {targets[1]}"
        text = f"{self._spool.name}, line {row.line}: the id {ours} looks like {theirs} {where}, "
        self._database.execute(
            "INSERT INTO findings VALUES (?, ?, ?) ON CONFLICT (number) DO UPDATE "
            "SET refuses = 1, text = excluded.text WHERE excluded.refuses > refuses",
            (row.number, refuses, f"{text}and {why}."),
        )

    def _marked(self, id: str) -> str:
        return self._template.mark_cells(id, CELL_EDGE)

    def _take_fingerprint(self, number: int) -> bytes:
        return self._setting.fingerprint(canonical(self._spool[number].payload))


def _contrasted(one: str, other: str) -> list[str]:
    """Both in quotes. Where the screen might not show how they differ, they are spelt in ASCII."""
    texts = [one, other]
    if spellings.may_print_alike(one, other):
        texts = [text.encode("ascii", "backslashreplace").decode() for text in texts]
    return [f'"{printable(text)}"' for text in texts]
