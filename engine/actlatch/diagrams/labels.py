"""A policy's values in words, and the edges that they go on. No text of `options` is shown."""

from collections.abc import Iterable, Mapping, Sequence

from actlatch.adapters import registry
from actlatch.diagrams.graph import Head, Judged, wrap
from actlatch.lifecycle.table import STORE_GUARDS, Row
from actlatch.model.errors import PolicyError
from actlatch.model.states import Mode, State
from actlatch.model.text import printable, suggestion
from actlatch.policy.hook_rules import HookRules
from actlatch.policy.keys import Key, declared, glob_list
from actlatch.policy.operation import Approval, Operation
from actlatch.policy.policy import Policy

MODE_MEANS = {
    Mode.READ_ONLY: "every action is denied",
    Mode.DRY_RUN: "nothing is sent",
    Mode.MOCK: "actions go to a stand-in",
    Mode.LIVE: "actions are really sent",
}

_LINE_CHARS = 30
# With more lines, a picture is of no use to a reader, and soon too large for Graphviz.
_MOST_LINES = 600

# What a diagram of a change says for an option that is not set.
_UNSET_OPTIONS = {
    "confirm_status": "the usual statuses",
    "not_sent_status": "no further status",
    "unknown_if": "no unknown_if",
    "not_sent_errors": "no not_sent_errors",
    "refused_errors": "no refused_errors",
}


def chosen(operation: str | None, *policies: Policy) -> list[str]:
    """The names of the operations to draw."""
    names = sorted({name for policy in policies for name in policy.operations})
    if operation is not None and operation not in names:
        advice = suggestion(operation, names)
        raise PolicyError(f"The policy has no operation {printable(operation, 200)}. {advice}")
    return names if operation is None else [operation]


def shown_keys() -> dict[str, Key]:
    """Each key that a diagram may show, by its name."""
    on_edges = {name: key for name, key in declared(Approval).items() if key.moves}
    return {**declared(Operation), **on_edges}


def keys_on(row: Row, mode: Mode) -> list[str]:
    """The names of the policy keys and options to show on an edge."""
    every, moves = shown_keys().values(), {(source, row.trigger) for source in row.sources}
    names = [key.name for guard in _guards_on(row, mode) for key in every if key.guard == guard]
    names += [key.name for key in every if moves.intersection(key.moves)]
    if row.dest is State.UNKNOWN:
        names.append("unknown_if")
    if row.trigger == "release" and State.SUBMITTED in row.sources:
        names += ("not_sent_status", "not_sent_errors")
    if row.trigger == "fail":
        names.append("refused_errors")
    if row.trigger == "confirm" and State.SUBMITTED in row.sources:
        names.append("confirm_status")
    return list(dict.fromkeys(names))


def _guards_on(row: Row, mode: Mode) -> Sequence[str]:
    """The guards whose keys an edge shows. A guard that several edges share is spelt out once."""
    if row.opt_in:
        return []
    if row.dest is State.SUBMITTED:
        return [] if mode is Mode.DRY_RUN else [g for g in row.guards if g != "approved"]
    if row.unless:
        return row.unless
    if (row.dest is State.PREVIEWED) != (mode is Mode.DRY_RUN):
        return []
    if row.dest is State.CLAIMED:
        return [g for g in row.guards if g == "approved" or g not in STORE_GUARDS]
    return row.guards


def values(operation: Operation, name: str) -> list[str]:
    """What the operation says for a key or an option, or nothing if it is not set."""
    key = shown_keys().get(name)
    if key is None:
        return registry.find(operation.adapter).labels(operation, name)
    table = operation.approval if name in declared(Approval) else operation
    if table is None or not (key.guard or key.moves):
        return []
    value = getattr(table, name)
    return key.lines(value) if key.label_default or key.is_set(value) else []


def unset(name: str) -> list[str]:
    """What a diagram of a change says for the side on which a key or an option is not set."""
    key = shown_keys().get(name)
    if key is None:
        return [_UNSET_OPTIONS[name]]
    if key.unset_label:
        return [key.unset_label]
    return [f"no {name}"] if key.default in (None, False, ()) else key.lines(key.default)


def hook(rules: HookRules) -> str:
    never = f", never {glob_list(rules.deny)}" if rules.deny else ""
    text = (
        f"An agent may call {glob_list(rules.allow)}{never}, in every mode, outside this lifecycle."
    )
    if not rules.script_tools:
        return text
    scripts = [glob_list(rules.helpers), rules.handoff and f"a hand-off to {rules.handoff[:200]}"]
    what = " and ".join(filter(None, scripts))
    return (
        f"{text} {glob_list(rules.script_tools)} may run {f'only {what}' if what else 'nothing'}."
    )


def blocks(said: Mapping[str, Sequence[str]], operations: int) -> list[str]:
    """Each operation's sentences under its name. If all say the same, no name is needed."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, sentences in said.items():
        if sentences:
            groups.setdefault(tuple(sentences), []).append(name)
    lines: list[str] = []
    for sentences, names in groups.items():
        if len(names) < operations:
            lines += (Head(line) for line in wrap(", ".join(names), _LINE_CHARS))
        lines += edge_lines(sentences)
    if len(lines) > _MOST_LINES:
        more = f"{len(lines) - _MOST_LINES:,} more lines not shown"
        return [*lines[:_MOST_LINES], more, "Draw one operation."]
    return lines


def edge_lines(sentences: Iterable[str]) -> list[str]:
    return [
        Judged(line, sentence.stress) if isinstance(sentence, Judged) else line
        for sentence in sentences
        for line in wrap(sentence, _LINE_CHARS)
    ]
