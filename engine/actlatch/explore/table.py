"""An exploration as the decision table, in Markdown.

It is committed and compared, so it has no date, path or random id, and no cell's width depends on
another row.
"""

import difflib
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

import attrs

from actlatch.explore.exploration import Exploration, Explored
from actlatch.explore.wording import code, number
from actlatch.explore.worst_case import Most, WorstCase
from actlatch.model.payload import canonical
from actlatch.model.states import Mode
from actlatch.policy.operation import Operation
from actlatch.policy.policy import Policy, internals

TITLE = "# Decision table"
_WIDTHS = (36, 46, 0)
_MOST_GLOBS = 8


def markdown(exploration: Exploration) -> str:
    return "\n\n".join(_blocks(exploration)) + "\n"


def difference(committed: str, now: str, name: str) -> list[str]:
    """The lines of a unified diff, in which each hunk names its operation.

    The padding of cells does not count, since an editor may have aligned the tables.
    """
    old, new = ([*map(_plain, text.strip().splitlines())] for text in (committed, now))
    lines = list(difflib.unified_diff(old, new, name, "the policy now", n=1, lineterm=""))
    for index, line in enumerate(lines):
        if line.startswith("@@"):
            start = int(line.split()[2].lstrip("+").partition(",")[0])
            headings = [each for each in new[:start] if each.startswith("## ")]
            lines[index] = " ".join([line, *headings[-1:]])
    return lines


def _plain(line: str) -> str:
    if not line.startswith("|"):
        return line.rstrip()
    if set(line) <= set("|-: "):
        return "|---|"
    return " | ".join(cell.strip() for cell in re.split(r"(?<!\\)\|", line)).strip()


def is_wide_open(operation: Operation, worst: WorstCase) -> bool:
    return operation.kind != "read" and worst.reaches_anyone and worst.is_unlimited


def _blocks(exploration: Exploration) -> Iterator[str]:
    policy = exploration.policy
    yield TITLE
    mode = "The policy is live."
    if policy.mode is not Mode.LIVE:
        mode = f"The policy's mode is {policy.mode}. This is what it would do if it were live."
    notes = [f"Written by `actlatch explore`. {mode}"]
    notes += [f"Its owner is {code(policy.owner)}."] if policy.owner else []
    if exploration.guards:
        notes.append(f"It includes the program's guards: {_listing(exploration.guards)}.")
    yield "\n".join(
        [*notes, f"The store, hook, operators and alerts are not explored ({_rest(policy)})."]
    )
    yield "## Worst case in 24 hours, with no approval"
    rows = (_worst_row(each, policy.operations[each.name]) for each in exploration.operations)
    yield _table(("operation", "to whom", "how many", "how much"), rows, (20, 30, 24, 0))
    for each in exploration.operations:
        yield from _section(each, policy.operations[each.name])


def _worst_row(explored: Explored, operation: Operation) -> tuple[str, ...]:
    worst = explored.worst_case
    whom = "**anyone**" if worst.reaches_anyone else _listing(worst.targets, _MOST_GLOBS)
    if worst.targets and operation.deny_targets:
        whom += f", but not {_listing(operation.deny_targets, _MOST_GLOBS)}"
    name = code(explored.name) + " **WIDE OPEN**" * is_wide_open(operation, worst)
    if operation.kind == "read":
        return name, whom or "nobody", "reads only", ""
    sums = "; ".join(f"{code(field)}: {_most(most)}" for field, most in worst.amounts.items())
    return name, whom or "nobody", _most(worst.requests), sums


def _most(most: Most) -> str:
    if most.in_all == 0:
        return "none"
    parts = ["**no limit**" if most.in_all is None else f"at most {number(most.in_all)}"]
    for bound, words in ((most.for_each_target, "for each target"), (most.at_once, "at once")):
        if bound is not None and (most.in_all is None or bound < most.in_all):
            parts.append(f"{number(bound)} {words}")
    return ", ".join(parts)


def _section(explored: Explored, operation: Operation) -> Iterator[str]:
    yield f"## {code(explored.name)}"
    allowed = sum(edge.allowed for edge in explored.edges)
    reached = sum(edge.allowed and edge.reached for edge in explored.edges)
    notes = [*_settings(operation)]
    if operation.repeatable:
        notes.append("Repeatable: the same request is sent again each time that it is made.")
    if operation.kind != "read":
        notes.append(f"Transitions: {reached} taken, of {allowed} that the policy allows.")
    notes += [f"**Dead rule:** {code(clause)}" for clause in explored.dead_rules]
    notes += [f"**Gap:** {code(sentence)}" for sentence in explored.gaps]
    notes += [f"**BROKEN:** {code(f'{where}: {what}')}" for where, what in explored.broken]
    yield "\n".join(f"- {note}" for note in notes)
    rows = (
        (rule if index == 0 else "", row.case, row.words)
        for rule, group in groupby(explored.decisions, lambda row: row.rule)
        for index, row in enumerate(group)
    )
    yield _table(("rule", "request", "decision"), rows, _WIDTHS)


def _settings(operation: Operation) -> Iterator[str]:
    """What no row shows. Options may hold a credential, and so are given only as a digest."""
    adapter = code(operation.adapter) if operation.adapter else "the program's own"
    options = f" (options {_digest(operation.options)})" if operation.options else ""
    yield f"Adapter: {adapter}{options}."
    if operation.schema is not None:
        yield f"Schema: {code(canonical(operation.schema).decode())}"
    if operation.show:
        yield f"In the ledger and in alerts: {_listing(operation.show)}."
    if not operation.keep_result:
        yield "Results are not stored."
    if operation.mock_result is not None:
        yield f"Mock mode returns {code(canonical(operation.mock_result).decode())}"


def _rest(policy: Policy) -> str:
    store, _, hook, operators, alerts = internals(policy)
    tables = [attrs.asdict(each) for each in (hook, alerts)]
    rights = {name: operator.may for name, operator in operators.items()}
    return f"digest {_digest(json.loads(json.dumps([store, tables, rights], default=str)))}"


def _digest(data: object) -> str:
    return hashlib.sha256(canonical(data)).hexdigest()[:8]


def _listing(texts: Iterable[str], most: int | None = None) -> str:
    spans = [*map(code, texts)]
    more = len(spans) - len(spans[:most])
    return ", ".join(spans[:most]) + f" and {more:,} more" * bool(more)


def _table(
    header: tuple[str, ...], rows: Iterable[tuple[str, ...]], widths: tuple[int, ...]
) -> str:
    lines = (header, tuple("-" * max(width, 8) for width in widths), *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)
