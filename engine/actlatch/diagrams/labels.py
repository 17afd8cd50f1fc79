"""A policy's values in words, and the edges that they go on. No text of `options` is shown."""

from collections.abc import Iterable, Mapping, Sequence

from actlatch.diagrams.graph import Head, Judged, wrap
from actlatch.lifecycle.table import STORE_GUARDS, Row
from actlatch.model.errors import PolicyError
from actlatch.model.states import Mode, State
from actlatch.model.text import duration, printable, suggestion
from actlatch.policy.hook_rules import HookRules
from actlatch.policy.operation import Operation
from actlatch.policy.policy import Policy

MODE_MEANS = {
    Mode.READ_ONLY: "every action is denied",
    Mode.DRY_RUN: "nothing is sent",
    Mode.MOCK: "actions go to a stand-in",
    Mode.LIVE: "actions are really sent",
}

_LINE_CHARS = 30
# Past these, a picture is of no use to a reader, and soon too large for Graphviz.
_MOST_GLOBS = 20
_MOST_LINES = 600

# The policy keys that each guard reads.
_KEYS = {
    "payload_valid": ("schema",),
    "target_allowed": ("targets", "deny_targets"),
    "text_fits": ("max_text",),
    "target_settled": ("stop_on_unknown",),
    "within_limits": ("limits",),
    "approved": ("approval",),
}


def chosen(operation: str | None, *policies: Policy) -> list[str]:
    """The names of the operations to draw."""
    names = sorted({name for policy in policies for name in policy.operations})
    if operation is not None and operation not in names:
        advice = suggestion(operation, names)
        raise PolicyError(f"The policy has no operation {printable(operation, 200)}. {advice}")
    return names if operation is None else [operation]


def keys_on(row: Row, mode: Mode) -> list[str]:
    """The policy keys to show on an edge. A guard that several edges share is spelt out once."""
    if row.dest is State.UNKNOWN:
        return ["timeout", "unknown_if"]
    if row.trigger == "release" and State.SUBMITTED in row.sources:
        return ["not_sent_status"]
    if row.trigger == "expire":
        return ["expires"]
    if row.dest is State.SUBMITTED:
        guards = [] if mode is Mode.DRY_RUN else [g for g in row.guards if g != "approved"]
    elif row.unless:
        guards = list(row.unless)
    elif (row.dest is State.PREVIEWED) != (mode is Mode.DRY_RUN):
        guards = []
    elif row.dest is State.CLAIMED:
        guards = [g for g in row.guards if g == "approved" or g not in STORE_GUARDS]
    else:
        guards = list(row.guards)
    return [key for guard in guards for key in _KEYS.get(guard, ())]


def values(operation: Operation, key: str) -> list[str]:
    """What the operation says for a key, or nothing if it is not set."""
    approval = operation.approval
    match key:
        case "targets":
            return [f"to {globs(operation.targets)}"] if operation.targets else []
        case "deny_targets" if operation.deny_targets:
            return [f"never to {globs(operation.deny_targets)}"]
        case "schema" if operation.schema is not None:
            return ["payload fits a schema"]
        case "max_text" if operation.max_text is not None:
            return [f"text up to {operation.max_text:,} character{'s' * (operation.max_text != 1)}"]
        case "stop_on_unknown" if operation.stop_on_unknown:
            return ["no unknown for the target"]
        case "limits":
            return [
                *(f"at most {limit}" for limit in operation.limits),
                *filter(None, [unlimited(operation)]),
            ]
        case "approval" if approval:
            when = f"if {approval.field} > {approval.over}" if approval.field else "always"
            return [f"approval {when}"]
        case "expires" if approval:
            return [f"after {duration(approval.expires)}"]
        case "timeout":
            return [f"timeout {duration(operation.timeout)}"]
        case "unknown_if" if operation.adapter == "http" and key in operation.options:
            return ["a reply that unknown_if matches"]
        case "not_sent_status" if operation.adapter in (
            "http",
            "browser",
        ) and operation.options.get(key):
            return [f"also on status {', '.join(map(str, sorted(set(operation.options[key]))))}"]
    return []


def unlimited(operation: Operation) -> str:
    """What the limits leave open, or nothing if one covers the whole operation."""
    if not operation.limits:
        return "no limit"
    return "no limit across targets" if all(limit.each for limit in operation.limits) else ""


def hook(rules: HookRules) -> str:
    never = f", never {globs(rules.deny)}" if rules.deny else ""
    text = f"An agent may call {globs(rules.allow)}{never}, in every mode, outside this lifecycle."
    if not rules.script_tools:
        return text
    scripts = [globs(rules.helpers), rules.handoff and f"a hand-off to {rules.handoff[:200]}"]
    what = " and ".join(filter(None, scripts))
    return f"{text} {globs(rules.script_tools)} may run {f'only {what}' if what else 'nothing'}."


def globs(patterns: Sequence[str]) -> str:
    """Quoted where a comma or a space could make one pattern look like two."""
    shown = [printable(glob, 200) for glob in patterns[:_MOST_GLOBS]]
    text = ", ".join(f'"{glob}"' if {",", " "} & set(glob) else glob for glob in shown)
    more = len(patterns) - len(shown)
    return f"{text} and {more:,} more not shown" if more else text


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
