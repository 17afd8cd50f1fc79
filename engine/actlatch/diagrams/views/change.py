"""What a change of policy opened and closed."""

from collections.abc import Iterator
from itertools import pairwise

import attrs

from actlatch.diagrams import labels
from actlatch.diagrams.graph import Edge, Fact, Graph, Judged, Node, Stress
from actlatch.diagrams.views.lifecycle import MAIN_PATH, lifecycle_graph, word_lines
from actlatch.explore.comparison.changes import Change, compare, limit_changes
from actlatch.explore.reach import Move, reach
from actlatch.lifecycle.table import TABLE, Row
from actlatch.model.states import State
from actlatch.model.text import printable
from actlatch.policy.operation import Operation
from actlatch.policy.policy import Policy

_STRESS = {"wider": Stress.WIDER, "narrower": Stress.NARROWER, "neutral": Stress.NONE}
_MOST_CHANGES = 100
_DESTINATION = ("adapter", "options")
# A change under one of these names may leave the label as it is, and mean nothing for its edge.
_JUDGED_BY_LABEL = ("approval", "expires", "not_sent_status", "confirm_status")
# The main path, and the moves by which an unknown goes out again on the policy's word.
_TOWARDS_A_SEND = {
    (source, row.trigger, row.dest)
    for row in TABLE
    for source in row.sources
    if row.opt_in or (source, row.dest) in pairwise(MAIN_PATH)
}
_KEY = (
    (Stress.WIDER, "+ wider"),
    (Stress.NARROWER, "- narrower"),
    (Stress.FAINT, "unchanged"),
    (Stress.SHUT, "still impossible"),
)
_TERMS = (
    ("±", "the move became wider in one way and narrower in another"),
    ("opened", "a new request can make this move, and could not before"),
    ("closed", "a new request could make this move, and no longer can"),
)


class _Side:
    """One of the two policies."""

    def __init__(self, policy: Policy, names: list[str]) -> None:
        self.actions = {
            name: operation
            for name in names
            if (operation := policy.operations.get(name)) and operation.kind != "read"
        }
        self.reaches = {
            name: reach(self.actions.get(name), policy.mode, policy.operations) for name in names
        }
        found = [reach(None, policy.mode, {}), *self.reaches.values()]
        self.states = {state for each in found for state in each.states}
        self.moves = {move for each in found for move in each.moves}

    def values(self, name: str, key: str) -> list[str]:
        return labels.values(self.actions[name], key) if name in self.actions else []


def change_graph(before: Policy, after: Policy, operation: str | None = None) -> Graph:
    names = labels.chosen(operation, before, after)
    old, new = _Side(before, names), _Side(after, names)
    changes = [c for c in compare(before, after) if c.operation is None or c.operation in names]
    changes.sort(key=lambda change: list(_STRESS).index(change.direction))

    def node(state: State, node: Node) -> Node:
        was, now = state in old.states, state in new.states
        if was and now:
            return node
        if was == now:
            return attrs.evolve(node, caption="never reached", stress=Stress.SHUT)
        caption = "now reached" if now else "no longer reached"
        return attrs.evolve(node, caption=caption, stress=_shift(state in MAIN_PATH, now))

    def edge(move: Move, row: Row, edge: Edge) -> Edge:
        was, now = move in old.moves, move in new.moves
        keys = labels.keys_on(row, after.mode)
        keys += _DESTINATION if row.trigger == "submit" else ()
        said, stresses = {}, set()
        for name in names:
            said[name], found = _differences(old, new, name, move, keys, changes)
            # Fewer holds make a policy wider, but the claim edge already shows that direction.
            if row.dest is State.HELD:
                said[name] = [str(text) for text in said[name]]
            else:
                stresses |= found
        details = word_lines(row)
        if was != now:
            stresses.add(_shift(move in _TOWARDS_A_SEND, now))
            details.append("opened" if now else "closed")
            said = {n: [s for s in said[n] if s not in ("opened", "closed")] for n in names}
        elif now and row.trigger == "submit" and before.mode is not after.mode:
            found = {_STRESS[change.direction] for change in changes if change.key == "mode"}
            details += _was_and_now([f"{before.mode} mode"], [f"{after.mode} mode"], found)
            stresses |= found
        if both := {Stress.WIDER, Stress.NARROWER} <= stresses:
            details = [_spelt_out(text) for text in details]
            said = {name: [_spelt_out(text) for text in said[name]] for name in names}
        details += labels.blocks(said, len(names))
        rest = Stress.FAINT if details == word_lines(row) else Stress.NONE
        stress = _strongest(stresses, rest)
        sign = "± " if both else {Stress.WIDER: "+ ", Stress.NARROWER: "- "}.get(stress, "")
        stress = stress if was or now else Stress.SHUT
        return attrs.evolve(edge, title=sign + edge.title, details=tuple(details), stress=stress)

    graph = lifecycle_graph(node, edge, [*old.actions.values(), *new.actions.values()])
    facts = [_fact(change) for change in changes[:_MOST_CHANGES]]
    if more := len(changes) - len(facts):
        facts.append(
            Fact("not shown", f"{more:,} more. `actlatch check --against` lists them all.")
        )
    facts.append(Fact("policy", f"from {before.digest} to {after.digest}"))
    subject = "The policy" if operation is None else operation
    direction = changes[0].direction if changes else "neutral"
    verdict = "allows the same as before" if direction == "neutral" else f"became {direction}"
    return attrs.evolve(
        graph,
        name="change",
        title=f"{subject} {verdict}",
        facts=tuple(facts),
        legend=attrs.evolve(graph.legend, terms=_TERMS, stresses=_KEY),
    )


def _fact(change: Change) -> Fact:
    text = change.text if change.operation is None else f"{change.operation}: {change.text}"
    return Fact(change.direction, printable(text, 1000), _STRESS[change.direction])


def _strongest(stresses: set[Stress], rest: Stress = Stress.NONE) -> Stress:
    return next((s for s in (Stress.WIDER, Stress.NARROWER) if s in stresses), rest)


def _was_and_now(then: list[str], present: list[str], found: set[Stress]) -> list[str]:
    lines = [*(f"was: {text}" for text in then), *(f"now: {text}" for text in present)]
    return [Judged(line, _strongest(found)) for line in lines]


def _spelt_out(text: str) -> str:
    """The direction in a word too, for Mermaid and for print, which have no colour for a line."""
    if isinstance(text, Judged) and text.stress is not Stress.NONE and not text.startswith("was:"):
        return Judged(f"{text} ({text.stress})", text.stress)
    return text


def _limits(old: Operation, new: Operation) -> Iterator[tuple[list[str], set[Stress]]]:
    """The counts, and each field's budgets, apart: one may rise while another falls."""
    for field in dict.fromkeys(limit.sum for limit in (*old.limits, *new.limits)):
        sides = [
            [limit for limit in operation.limits if limit.sum == field] for operation in (old, new)
        ]
        if found := {_STRESS[direction] for direction, _ in limit_changes(*sides)}:
            unset = "no limit on the count" if field is None else f"no limit on {field}"
            then, present = ([f"at most {limit}" for limit in side] or [unset] for side in sides)
            yield _was_and_now(then, present, found), found


def _shift(sends: bool, opened: bool) -> Stress:
    """Only moves towards a send have a direction. A new hold opens moves, yet widens nothing."""
    if not sends:
        return Stress.NONE
    return Stress.WIDER if opened else Stress.NARROWER


def _differences(
    old: _Side, new: _Side, name: str, move: Move, keys: list[str], changes: list[Change]
) -> tuple[list[str], set[Stress]]:
    """What changed for one operation on one edge, and in which directions."""
    before, after = old.reaches[name], new.reaches[name]
    was, now = move in before.moves, move in after.moves
    said, stresses = [], set()
    # Say it only on the first edge that opens or closes, or each later edge would repeat it.
    if was != now and move[0] in before.states & after.states:
        said.append("opened" if now else "closed")
        stresses.add(_shift(move in _TOWARDS_A_SEND, now))
    for key in keys if now else ():
        then, present = old.values(name, key), new.values(name, key)
        own = "approval" if key == "expires" else key
        found = {
            _STRESS[change.direction]
            for change in changes
            if change.operation == name
            # A change of one option is filed under "options", and its text starts with its name.
            and own in (change.key.partition(".")[0], change.text.partition(" ")[0])
        }
        if not was:
            said += present
        elif key == "limits":
            for lines, directions in _limits(old.actions[name], new.actions[name]):
                said += lines
                stresses |= directions
        elif then != present:
            said += _was_and_now(then or labels.unset(key), present or labels.unset(key), found)
            stresses |= found
        elif found and key not in _JUDGED_BY_LABEL:
            said.append(Judged(f"{key} changed", _strongest(found)))
            stresses |= found
    return said, stresses
