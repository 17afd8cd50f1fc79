"""Finding the rows of a file that would send an action again, under another spelling of its id.

A row is new if the store lacks its id. Each new row is compared with the other new rows, and with
the stored actions of its operation. What grows with the file is kept in a temporary database.
"""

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
    MARKED_TEXT_PATTERNS,
    are_alike,
    likeness,
    rereadings,
)
from actlatch.request_files.lost_values import PLACEHOLDER_PATTERNS, is_placeholder
from actlatch.request_files.spool import Entry, Spool
from actlatch.run.setting import Setting
from actlatch.store import look_alikes as stored_actions
from actlatch.store.base import Store
from actlatch.store.look_alikes import MOST_ROUGH_FORMS, Sieve, Stored, rough
from actlatch.store.temporary import Kind, LookAlikeTables, TemporaryFileError

_EXAMPLES = 5
_IDS_PER_QUERY = 500


def check_look_alikes(spool: Spool, store: Store, setting: Setting) -> list[str]:
    """Raise `RequestError` if a new row seems to repeat an action. Else return any warnings."""
    try:
        with closing(LookAlikeTables()) as tables:
            search = _Search(spool, store, setting, tables)
            search.run()
            refused, doubtful = search.findings(refuses=True), search.findings(refuses=False)
    except TemporaryFileError as error:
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
        self, spool: Spool, store: Store, setting: Setting, tables: LookAlikeTables
    ) -> None:
        self._spool, self._store, self._setting, self._tables = spool, store, setting, tables
        self._template = spool.id_template
        self._operations: set[str] = set()
        # None once the store cannot sift for this file, and has to hand over every id.
        self._rough_forms: set[str] | None = set()
        self._fingerprint = lru_cache(maxsize=1024)(self._take_fingerprint)

    def run(self) -> None:
        self._tables.fill(self._likenesses())
        if not self._operations:
            return
        self._compare_rows()
        patterns = self._template.like_patterns([*PLACEHOLDER_PATTERNS, *MARKED_TEXT_PATTERNS])
        sieve = None if self._rough_forms is None else Sieve(self._rough_forms, patterns)
        space = self._setting.space
        for action in stored_actions.candidates(self._store, space, self._operations, sieve):
            self._compare_stored(action)
        self._compare_placeholders()

    def findings(self, *, refuses: bool) -> list[str]:
        lines, count = self._tables.findings(refuses, _EXAMPLES)
        return lines + [f"... and {count - len(lines):,} more like these."] * (count > len(lines))

    def _new_rows(self) -> Iterator[Entry]:
        operations = self._setting.policy.operations
        actions = {name for name, operation in operations.items() if operation.kind == "action"}
        rows = (row for row in self._spool.entries() if row.operation in actions)
        while some := list(islice(rows, _IDS_PER_QUERY)):
            ids = [row.id for row in some]
            known = stored_actions.known_ids(self._store, self._setting.space, ids)
            yield from (row for row in some if row.id not in known)

    def _likenesses(self) -> Iterator[tuple[str, Kind, int]]:
        for row in self._new_rows():
            self._operations.add(row.operation)
            id = self._marked(row.id)
            self._widen_sieve(id)
            # An id that was stored under another template has no marks.
            for form in set(map(likeness, {id, row.id})):
                yield form, Kind.OWN, row.number
            for text in rereadings(id):
                yield likeness(text), Kind.NOTATION, row.number
            for kind, change in ((Kind.NOTATION, other_notations), (Kind.ORIGIN, origins)):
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
        for numbers in self._tables.pairs():
            first, row = map(self._spool.entry, sorted(numbers))
            is_pair = first != row and first.operation == row.operation
            if is_pair and are_alike(first.target, row.target):
                same = self._fingerprint(first.number) == self._fingerprint(row.number)
                why = "the payload is the same" if same else "the payload differs"
                self._note(row, first.id, first.target, f"on line {first.line}", why, same)

    def _compare_stored(self, action: Stored) -> None:
        id = self._marked(action.id)
        if any(map(is_placeholder, self._template.cells(action.id))):
            self._tables.add_placeholder(likeness(action.target), action)
        matches = self._tables.matches(likeness(id))
        changed = dict.fromkeys(spellings.variant_likenesses(id, remains), Kind.ORIGIN)
        changed |= dict.fromkeys(map(likeness, rereadings(id)), Kind.NOTATION)
        for form, kind in changed.items():
            matches += [(number, kind) for number in self._tables.matches_as_written(form)]
        for number, kind in matches:
            row = self._spool.entry(number)
            # Another run may have stored the row's own id meanwhile.
            if row.id == action.id or row.operation != action.operation:
                continue
            has_left = not self._spool.has_id(action.id)
            # A file that still has the original was not put through a spreadsheet.
            if (has_left or kind != Kind.ORIGIN) and are_alike(action.target, row.target):
                resaved = kind != Kind.OWN or spellings.is_resaved(
                    id, self._marked(row.id), self._spool.is_workbook
                )
                self._judge(row, action, has_left, resaved)

    def _compare_placeholders(self) -> None:
        """An older release took #N/A for an id. Any id may be what that cell should have held."""
        if not self._tables.has_placeholders():
            return
        for row in map(self._spool.entry, self._tables.rows()):
            for action in self._tables.placeholders(likeness(row.target)):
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
        self._tables.add_finding(row.number, refuses, f"{text}and {why}.")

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
