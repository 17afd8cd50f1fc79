"""What a policy allows: its values on the edges, and the moves that it makes impossible."""

from collections.abc import Iterator, Mapping

import attrs

from actlatch.diagrams import labels
from actlatch.diagrams.graph import Edge, Fact, Graph, Node, Stress
from actlatch.diagrams.views.lifecycle import lifecycle_graph, word_lines
from actlatch.explore.reach import Move, reach
from actlatch.lifecycle.table import Row
from actlatch.model.states import Mode, State
from actlatch.policy.keys import glob_list
from actlatch.policy.operation import Operation
from actlatch.policy.policy import Policy, internals

_TERMS = (
    ("impossible", "for a new request. An operator can still settle actions that are stored."),
    ("also denied", "an unlisted operation, a malformed request, and any request during a pause"),
)
_MOST_NAMES = 100


def policy_graph(
    policy: Policy, mode: Mode, operation: str | None = None, own_guards: tuple[str, ...] = ()
) -> Graph:
    listed = {name: policy.operations[name] for name in labels.chosen(operation, policy)}
    actions = {name: action for name, action in listed.items() if action.kind == "action"}
    reaches = {name: reach(action, mode) for name, action in actions.items()} or {
        "": reach(None, mode)
    }
    states = {state for found in reaches.values() for state in found.states}

    def node(state: State, node: Node) -> Node:
        if state in states:
            return node
        return attrs.evolve(node, caption="never reached", stress=Stress.SHUT)

    def edge(move: Move, row: Row, edge: Edge) -> Edge:
        possible = any(move in found.moves for found in reaches.values())
        said = {}
        for name, action in actions.items():
            said[name] = [
                text for key in labels.keys_on(row, mode) for text in labels.values(action, key)
            ]
        barred = {
            n: ["impossible:", r.barred[move]] for n, r in reaches.items() if move in r.barred
        }
        details = word_lines(row)
        if possible:
            details += labels.blocks(said | barred, len(reaches))
        else:
            details += labels.blocks(barred, len(reaches)) + labels.blocks(said, len(reaches))
        spells_out = "own_guards" in row.guards and not (row.unless or row.opt_in)
        if possible and own_guards and spells_out:
            details += labels.edge_lines([f"own guards: {', '.join(own_guards)}"])
        stress = Stress.NONE if possible else Stress.SHUT
        return attrs.evolve(edge, details=tuple(details), stress=stress)

    graph = lifecycle_graph(node, edge, actions.values())
    sends = State.SUBMITTED in states
    verdict = labels.MODE_MEANS[mode] if sends else "no new request reaches submitted"
    return attrs.evolve(
        graph,
        name="policy",
        title=f"{'Policy' if operation is None else operation} in {mode} mode: {verdict}",
        facts=tuple(_facts(policy, mode, listed, with_hook=operation is None)),
        legend=attrs.evolve(graph.legend, terms=_TERMS, stresses=((Stress.SHUT, "impossible"),)),
    )


def _facts(
    policy: Policy, mode: Mode, listed: Mapping[str, Operation], with_hook: bool
) -> Iterator[Fact]:
    actions = [
        _named(name, operation) for name, operation in listed.items() if operation.kind == "action"
    ]
    reads = [(name, operation) for name, operation in listed.items() if operation.kind == "read"]
    if actions:
        yield Fact("actions", ", ".join(actions[:_MOST_NAMES]))
    if free := [
        n for n, operation in listed.items() if operation.kind == "action" and not operation.limits
    ]:
        rest = f" and {len(free[_MOST_NAMES:]):,} more" if free[_MOST_NAMES:] else ""
        yield Fact("no limit", f"No count or budget caps {', '.join(free[:_MOST_NAMES])}{rest}.")
    for name, operation in reads[:_MOST_NAMES]:
        text = f"{_named(name, operation)} reads from {glob_list(operation.targets) or 'no target'}"
        text += (
            f", never from {glob_list(operation.deny_targets)}" if operation.deny_targets else ""
        )
        timeout = labels.values(operation, "timeout")[0]
        yield Fact("read", f"{text}, {timeout}. It runs in every mode, outside this lifecycle.")
    if more := len(actions[_MOST_NAMES:]) + len(reads[_MOST_NAMES:]):
        yield Fact("not named", f"{more:,} more operations")
    hook = internals(policy).hook
    if with_hook and hook.allow:
        yield Fact("hook", labels.hook(hook))
    if mode is not policy.mode:
        yield Fact("mode", f"{mode} was asked for. The policy itself says {policy.mode}.")
    owner = f", owned by {policy.owner[:200]}" if policy.owner else ""
    yield Fact("policy", f"{policy.digest}{owner}")


def _named(name: str, operation: Operation) -> str:
    return f"{name} ({operation.adapter or 'own adapter'})"
