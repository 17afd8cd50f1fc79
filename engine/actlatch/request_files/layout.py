"""How a row, whatever file it came from, becomes the four parts of a request."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from actlatch.model.errors import RequestError
from actlatch.model.payload import MISSING, pick
from actlatch.model.request import check_name
from actlatch.model.text import printable
from actlatch.request_files.lost_values import loss
from actlatch.request_files.template import Template, fold, fold_name

Row = dict[str, Any]
Parts = tuple[str, str, str, Row]

_ENVELOPE = ("id", "operation", "target")
# Only what reads like a heading is offered, since a file without a header has values there.
_HEADING = re.compile(r"(?:[^\W\d]|[ .#/()-]){1,40}")


def quoted(column: str) -> str:
    return f'"{printable(column, 60)}"'


def _nearest(column: str, present: list[str]) -> str | None:
    import difflib

    wanted, names = fold(column), {fold(name): name for name in present}
    longer = [name for name in names if set(wanted.split("_")) <= set(name.split("_"))]
    near = longer or difflib.get_close_matches(wanted, names, n=1, cutoff=0.75)
    return names[near[0]] if near else None


def missing(
    columns: list[str], noun: str, present: Iterable[str] = (), offers_options: bool = True
) -> str:
    """Name the absent columns, with the options or the `present` ones that could stand in."""
    headings = [name.strip() for name in present if _HEADING.fullmatch(name.strip())]
    with_option = _ENVELOPE if offers_options else ()
    near = (_nearest(column, headings) for column in columns if column not in with_option)
    guess = " and ".join(quoted(name) for name in near if name)
    options = [f"--{column}" for column in columns if column in with_option]
    advice = f". Add what is missing, or give {' and '.join(options)}" if options else ""
    if guess:
        advice = f". Perhaps you mean {guess}{advice}"
    return f"no {noun} {' or '.join(map(quoted, columns))}{advice}"


class Layout:
    """The caller's templates. `columns` lists what they need from every row."""

    def __init__(
        self,
        operation: str | None,
        id: str | None,
        target: str | None,
        fields: Mapping[str, str] | None,
    ) -> None:
        if operation is not None:
            check_name("operation", operation)
        self._operation = operation
        self.id = Template("--id", "{id}" if id is None else id)
        if not self.id.columns:
            raise RequestError(
                "--id names no column, so every row would have the same id. "
                "Put a column in braces, as in 'remind:{Invoice No}'."
            )
        self.target = Template("--target", "{target}" if target is None else target)
        self._fields: dict[str, Template] = {}
        for name, text in (fields or {}).items():
            if not isinstance(name, str) or not name:
                raise RequestError("--field needs a name, as in 'text={Message}'.")
            self._fields[name] = Template(f"--field {printable(name, 60)}", text)
        self.picks_fields = bool(self._fields)

        templates = [self.id, self.target, *self._fields.values()]
        self._bare = [template for template in templates if template.bare]
        needed = [column for template in templates for column in template.columns]
        self.columns = list(dict.fromkeys(needed + ["operation"] * (operation is None)))
        self.naming = self.id.columns + self.target.columns
        self._used = {fold_name(column.partition(".")[0]) for column in self.columns}

    def parts(self, row: Row, *, may_nest: bool) -> Parts:
        """The id, operation, target and payload. With `may_nest`, a `payload` key is special."""
        nested = _own(row, "payload") if may_nest else MISSING
        for template in self._bare:
            _refuse_forgotten_braces(template, row)
            if isinstance(nested, dict):
                _refuse_forgotten_braces(template, nested)

        def value(column: str) -> Any:
            found = find_cell(row, column)
            # The payload must never supply a target that the row left out.
            if found is MISSING and isinstance(nested, dict) and column not in _ENVELOPE:
                found = find_cell(nested, column)
            if found is MISSING:
                raise RequestError(f"the row has {missing([column], 'key', row)}")
            return found

        def name(column: str) -> str:
            return _as_name(column, value(column))

        def text(column: str) -> str:
            return _as_text(column, value(column))

        id, target = self.id.fill(name), self.target.fill(name)
        operation = self._operation or name("operation")
        if self._fields:
            payload = {
                field: value(template.columns[0]) if template.is_one_column else template.fill(text)
                for field, template in self._fields.items()
            }
        else:
            payload = {key: item for key, item in row.items() if fold_name(key) not in _ENVELOPE}
            if nested is not MISSING:
                payload = self._unwrap(nested, beside=payload)
        return id, operation, target, payload

    def _unwrap(self, payload: Any, beside: Row) -> Row:
        if not isinstance(payload, dict):
            raise RequestError('"payload" must be a JSON object')
        for key in beside:
            if fold_name(key) != "payload" and fold_name(key) not in self._used:
                raise RequestError(
                    f'{quoted(key)} stands beside "payload" and would not be sent. '
                    "Move it inside, or choose the fields with --field"
                )
        return payload


def _refuse_forgotten_braces(template: Template, row: Row) -> None:
    if find_cell(row, template.bare) is not MISSING:
        name = printable(template.bare, 60)
        raise RequestError(
            f"{template.option} is ambiguous, since {quoted(template.bare)} is also a column. "
            f"Write {{{name}}} for the cell, or {{={name}}} for that very text"
        )


def _own(row: Row, column: str) -> Any:
    wanted = fold_name(column)
    keys = [key for key in row if fold_name(key) == wanted]
    if len(keys) < 2:
        return row[keys[0]] if keys else MISSING
    # Both spellings of an envelope key stay out of the payload, so one would be lost.
    if column in keys and wanted not in (*_ENVELOPE, "payload"):
        return row[column]
    raise RequestError(f"both {quoted(keys[0])} and {quoted(keys[1])} could be {quoted(column)}")


def find_cell(row: Row, column: str) -> Any:
    found = _own(row, column)
    return pick(row, column) if found is MISSING else found


def _as_name(column: str, value: Any) -> str:
    if type(value) is int:
        return str(value)
    if value is not None and not isinstance(value, str):
        raise RequestError(f"{quoted(column)} must be text or a whole number")
    name: str = (value or "").strip()
    if not name:
        raise RequestError(f"{quoted(column)} is empty")
    if lost := loss(name):
        raise RequestError(f"{quoted(column)} holds {lost}")
    return name


def _as_text(column: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, dict | list):
        raise RequestError(f"{quoted(column)} is null, a list or an object, and cannot go in text")
    return json.dumps(value)
