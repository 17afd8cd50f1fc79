"""What a policy allows: a row for each operation, and the moves that it makes impossible."""

from collections.abc import Iterator, Mapping

import attrs

from actlatch.diagrams import labels
from actlatch.diagrams.graph import Edge, Fact, Graph, Node, Stress
from actlatch.diagrams.views.lifecycle import lifecycle_graph, word_lines
from actlatch.diagrams.views.rules import rules_table
from actlatch.explore.reach import ROWS, Move, has_move, reach
from actlatch.lifecycle.table import Row
from actlatch.model.states import Mode, State
from actlatch.policy.operation import Operation
from actlatch.policy.policy import Policy, internals

_TERMS = (
    ("impossible", "for a new request. An operator can still settle actions that are stored."),
    ("also denied", "an unlisted operation, a malformed request, and any request during a pause"),
)
# With more operations, the table is the whole picture.
_MOST_WITH_LIFECYCLE = 3


def policy_graph(
    policy: Policy, mode: Mode, operation: str | None = None, own_guards: tuple[str, ...] = ()
) -> Graph:
    listed = {name: policy.operations[name] for name in labels.chosen(operation, policy)}
    actions = {name: action for name, action in listed.items() if action.kind != "read"}
    reaches = {name: reach(each, mode, policy.operations) for name, each in actions.items()} or {
        "": reach(None, mode, {})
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
            if len(actions) == 1:
                keys = labels.keys_on(row, mode)
                said[name] = [text for key in keys for text in labels.values(action, key)]
            elif row.opt_in and has_move(action, row):
                # The values of several operations are in the table. An edge only says who has it.
                said[name] = ["allowed"]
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
    overview = len(listed) > _MOST_WITH_LIFECYCLE
    facts = [*_facts(policy, mode, listed, with_hook=operation is None)]
    if overview:
        facts += [Fact("own guards", ", ".join(own_guards))] if own_guards else []
        facts += [Fact("detail", "To see an operation's moves, draw it alone: --operation NAME.")]
    return attrs.evolve(
        graph,
        name="policy",
        title=f"{'Policy' if operation is None else operation} in {mode} mode: {verdict}",
        facts=tuple(facts),
        table=rules_table(listed, reaches, mode),
        waits=_waits(policy, listed),
        overview=overview,
        data={"mode": mode, "operations": [_data(policy, name, mode) for name in listed]},
        legend=attrs.evolve(graph.legend, terms=_TERMS, stresses=((Stress.SHUT, "impossible"),)),
    )


def _facts(
    policy: Policy, mode: Mode, listed: Mapping[str, Operation], with_hook: bool
) -> Iterator[Fact]:
    if any(operation.kind == "read" for operation in listed.values()):
        yield Fact("reads", "A read runs in every mode, outside the lifecycle.")
    hook = internals(policy).hook
    if with_hook and hook.allow:
        yield Fact("hook", labels.hook(hook))
    if mode is not policy.mode:
        yield Fact("mode", f"{mode} was asked for. The policy itself says {policy.mode}.")
    owner = f", owned by {policy.owner[:200]}" if policy.owner else ""
    yield Fact("policy", f"{policy.digest}{owner}")


def _waits(policy: Policy, listed: Mapping[str, Operation]) -> tuple[tuple[str, str], ...]:
    """What the listed operations wait for, and what waits for them."""
    pairs = (
        (step.operation, name)
        for name, operation in policy.operations.items()
        for step in operation.requires
    )
    return tuple(pair for pair in dict.fromkeys(pairs) if not listed.keys().isdisjoint(pair))


def _data(policy: Policy, name: str, mode: Mode) -> dict[str, object]:
    operation = policy.operations[name]
    why_not = reach(operation, mode, policy.operations).why_not
    moves = [
        dict(zip(("source", "trigger", "state"), move, strict=True))
        | {"allowed": move not in why_not, "why_not": why_not.get(move)}
        for move in ROWS
    ]
    rules = {key: said for key in labels.shown_keys() if (said := labels.values(operation, key))}
    return {
        "operation": name,
        "kind": operation.kind,
        "adapter": operation.adapter,
        "rules": rules,
        "waits_for": [*dict.fromkeys(step.operation for step in operation.requires)],
        "transitions": moves,
    }
