"""Choosing the actions for `resolve` and `reopen`: by id, by filters, or from an export."""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import click

from actlatch.admin.admin import Admin
from actlatch.admin.standing import seen_without_hold
from actlatch.cli import output
from actlatch.model.errors import OperatorError
from actlatch.model.states import State
from actlatch.model.text import printable, suggestion

_MOST_KINDS = 10

confirm = click.option(
    "--confirm",
    metavar="CODE",
    help="With filters and no terminal: the code that the same command printed without it.",
)


class Chosen(NamedTuple):
    """`seen` is how the action stood when it was counted, if it was."""

    id: str
    seen: str | None = None


def require_one_way(ids: tuple[str, ...], filters: Mapping[str, Any], code: str | None) -> None:
    if bool(ids) == any(value is not None for value in filters.values()):
        raise click.UsageError("Give either ids, or filters such as --operation or --state.")
    if ids and code is not None:
        raise click.UsageError("--confirm goes with filters, not with ids.")


def by_filters(
    admin: Admin,
    intent: str,
    states: tuple[State, ...],
    filters: Mapping[str, Any],
    code: str | None,
    json: bool,
) -> list[Chosen]:
    """Count what matches, and have the operator agree. The first of `states` is the default.

    `intent` completes "to be ...". The code stands for it and for each action's last submission,
    so a code from an earlier count fits only if the very same actions would be changed.
    """
    state = filters["state"] or states[0]
    if state not in states:
        raise click.UsageError(f"Only {' or '.join(states)} actions can be {intent}.")
    chosen, kinds = [], Counter[tuple[str, str]]()
    for action in admin.each_action(**{**filters, "state": state}):
        if action.expires_at is None:
            chosen.append(Chosen(action.id, seen_without_hold(action.state, action.submissions)))
        else:
            chosen.append(Chosen(action.id, admin.standing(action.id).seen))
        kinds[action.operation, action.reason or ""] += 1
    if not chosen:
        output.say(f"No {state} action matches.", err=json)
        return []
    output.say(f"To be {intent}: {output.counted(len(chosen), f'{state} action')}.", err=json)
    for (operation, reason), count in kinds.most_common(_MOST_KINDS):
        output.say(f"  {count:,} of {operation} ({reason})", err=json)
    if others := sum(count for _, count in kinds.most_common()[_MOST_KINDS:]):
        output.say(f"  {others:,} others", err=json)
    _require_agreement(len(chosen), _code(intent, chosen), code, json)
    return chosen


def _code(intent: str, chosen: Iterable[Chosen]) -> str:
    lines = (intent, *(f"{id} {seen}" for id, seen in chosen))
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    return f"{len(lines) - 1}-{digest[:8]}"


def _require_agreement(count: int, expected: str, given: str | None, json: bool) -> None:
    if given == expected:
        return
    if given is not None:
        raise OperatorError(
            "Nothing was changed: that code is for another command or other actions, or one was "
            "sent again since. "
            "Check the destination again, then run this without --confirm."
        )
    if not json and all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        output.say("To go on, type their number.")
        if sys.stdin.readline().strip() not in (str(count), f"{count:,}"):
            raise OperatorError("Nothing was changed.")
        return
    if json:
        output.emit({"count": count, "confirm": expected})
    raise OperatorError(f"Nothing was changed. To go on, add: --confirm {expected}")


def from_export(
    admin: Admin,
    file: str,
    column: str,
    where: Mapping[str, str],
    encoding: str | None,
    sheet: str | None,
    filters: Mapping[str, Any],
    json: bool,
) -> list[Chosen]:
    """Each unknown or released action that the export names. The whole file is read first.

    An arrival stays true after a newer submission, so these are not tied to the one that was seen.
    """
    from actlatch.request_files.exports import search_export

    operation = filters["operation"]
    if admin.policy.path is not None and operation not in admin.policy.operations:
        advice = suggestion(operation, admin.policy.operations)
        output.warn(f"The policy has no operation {printable(operation)}. {advice}")
    states = [each for each in (State.UNKNOWN, State.RELEASED) if filters["state"] in (None, each)]
    if not states:
        raise click.UsageError("An export confirms only unknown or released actions.")
    ids: dict[str, str] = {}
    for state in states:
        for action in admin.each_action(**{**filters, "state": state}):
            ids[action.id] = ids[action.key] = action.id
    export = search_export(file, column, where, ids, encoding, sheet)
    found = dict.fromkeys(id for name, id in ids.items() if name in export.found)
    output.say(
        f"To be resolved as complete: {len(found):,} of "
        f"{output.counted(len(set(ids.values())), ' or '.join(states) + ' action')}, found in "
        f"{output.counted(export.rows, 'row')}. The rest stay as they are.",
        err=json,
    )
    return [Chosen(id) for id in found]
