"""What happened to one id. It shows no payload and no result."""

import heapq
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import attrs

from actlatch.admin.admin import Admin
from actlatch.diagrams.graph import Edge, Fact, Graph, Node, Stress
from actlatch.diagrams.labels import edge_lines
from actlatch.diagrams.views.lifecycle import lifecycle_graph, word_lines
from actlatch.explore.reach import Move
from actlatch.lifecycle.table import GUARDS, TABLE, Row
from actlatch.model.errors import OperatorError
from actlatch.model.records import REMARKS, Action, LedgerRow
from actlatch.model.states import State, Verdict
from actlatch.model.text import moment, printable

_MOST_STEPS = 60
_MOST_ON_AN_EDGE = 3
_NOTE_CHARS = 500
_UNSTORED: dict[State, Move] = {
    row.dest: (source, row.trigger, row.dest)
    for row in TABLE
    for source in row.sources
    if row.dest in (State.DENIED, State.PREVIEWED)
}
# What was wrong when a guard failed. Its name says what it wants, which would read backwards.
_FAULTS = {
    "request_valid": "the request was not valid",
    "not_paused": "a pause was in force",
    "mode_permits": "the mode was read-only",
    "operation_allowed": "the operation was not listed or had no adapter",
    "payload_valid": "the payload was not accepted",
    "target_allowed": "a recipient was not allowed",
    "text_fits": "a text was too long",
    "target_settled": "another action for the target was unknown",
    "steps_done": "a required step was not confirmed",
    "within_limits": "a limit or a budget had no room",
    "hours_permit": "it was outside the hours",
    "own_guards": "it did not pass the program's own guards",
    "connected": "the adapter did not see its destination",
    "identity_certain": "the adapter was unsure of its target",
    "target_matches": "the adapter saw another target",
    "no_draft": "an unsent draft was in the way",
    "approved": "it needed an approval",
}


class _Step(NamedTuple):
    """A move, or a remark if `move` is None. `faults` says what stopped it."""

    at: datetime
    move: Move | None
    text: str
    faults: str = ""


def action_graph(admin: Admin, id: str, runs: list[LedgerRow] | None = None) -> Graph:
    """Without `runs`, this searches the whole ledger for those of the id."""
    if runs is None:
        runs = admin.ledger(id=id) if id else []
    try:
        action = admin.show(id)
    except OperatorError:
        # A request that was only denied or previewed is in the ledger alone.
        if not any(run.state in _UNSTORED for run in runs):
            raise
        action = None
    unstored = [run for run in runs if run.state in _UNSTORED]
    stored = _stored_steps(action, runs) if action else ()
    steps = [*heapq.merge(stored, map(_run_step, unstored), key=lambda step: step.at)]
    subject = action or unstored[-1]
    start = steps[0].at
    facts: list[Fact] = []
    visits: dict[Move, list[list[str]]] = {}
    n = 0
    for step in steps:
        since = _since(start, step.at)
        if step.move is not None:
            n += 1
            stop = [step.faults] if step.faults else []
            visits.setdefault(step.move, []).append([f"step {n}", since, *stop])
        facts.append(Fact(f"step {n}" if step.move else "", f"{since}: {step.text}"))
    if (more := len(facts) - _MOST_STEPS) > 0:
        half = _MOST_STEPS // 2
        facts[half:-half] = [
            Fact("not shown", f"{more:,} more. `actlatch show` and `ledger` have them.")
        ]
    visited = {state for source, _, dest in visits for state in (source, dest)}

    def node(state: State, node: Node) -> Node:
        if state is subject.state:
            return attrs.evolve(node, caption=f"NOW: {node.caption}", stress=Stress.TAKEN)
        return node if state in visited else attrs.evolve(node, stress=Stress.FAINT)

    def edge(move: Move, row: Row, edge: Edge) -> Edge:
        times = visits.get(move, [])
        said = [text for visit in times[-_MOST_ON_AN_EDGE:] for text in visit]
        if len(times) > _MOST_ON_AN_EDGE:
            said.insert(0, f"{len(times):,} times, lately:")
        details = (*word_lines(row), *edge_lines(said))
        return attrs.evolve(edge, details=details, stress=Stress.TAKEN if times else Stress.FAINT)

    listed = admin.policy.operations.get(subject.operation)
    graph = lifecycle_graph(node, edge, [listed] if listed else [], visits)
    what = f"{subject.operation} to {subject.target}, in {subject.mode} mode, from {moment(start)}"
    rest = "none on record" if action and admin.was_pruned(id) else "not taken"
    key = ((Stress.TAKEN, "taken"), (Stress.FAINT, rest))
    return attrs.evolve(
        graph,
        name="action",
        title=f"{id} is {subject.state}",
        facts=(Fact("request", what), *facts),
        legend=attrs.evolve(graph.legend, terms=(), stresses=key),
    )


def _stored_steps(action: Action, runs: list[LedgerRow]) -> Iterator[_Step]:
    evidence = (
        _Step(e.at, None, f"evidence, {_short(e.kind)}, from {_short(e.by)}{_quoted(e.note)}")
        for e in action.evidence
    )
    return heapq.merge(_history(action, runs), evidence, key=lambda step: step.at)


def _history(action: Action, runs: list[LedgerRow]) -> Iterator[_Step]:
    by_id = {run.run_id: run for run in runs}
    for entry in action.history:
        if entry.trigger in REMARKS:
            yield _Step(entry.at, None, entry.trigger + _quoted(entry.note))
            continue
        run = by_id.get(entry.run_id or "")
        # A run's verdicts explain the move that ended it, and none before that.
        ended_it = run is not None and run.state is entry.state
        faults = _faults(run) if run and ended_it else ""
        text = _sentence(entry.trigger, entry.state, entry.reason, faults)
        text += f", by {_short(entry.by)}" if entry.by else ""
        move = (entry.source, entry.trigger, entry.state)
        yield _Step(entry.at, move, text + _quoted(entry.note), faults)


def _run_step(run: LedgerRow) -> _Step:
    move = _UNSTORED[run.state]
    faults = _faults(run) if run.state is State.DENIED else ""
    text = _sentence(move[1], run.state, run.reason, faults)
    return _Step(run.ended_at or run.started_at, move, text, faults)


def _faults(run: LedgerRow) -> str:
    failed = [name for name, verdict in run.guards.items() if verdict == Verdict.FAILED]
    if any(name not in GUARDS for name in failed):
        failed = [name for name in failed if name != "own_guards"]
    # A missing approval leads to a hold, so it is the cause only where nothing else failed.
    causes = [name for name in failed if name != "approved"] or failed
    return " and ".join(_FAULTS.get(name, f"it did not pass the guard {name}") for name in causes)


def _sentence(trigger: str, state: State, reason: str | None, faults: str) -> str:
    text = f"{trigger}, to {state}" + (f" ({reason})" if reason else "")
    return text + (f", since {faults}" if faults else "")


def _short(text: str) -> str:
    return printable(text, _NOTE_CHARS)


def _quoted(text: str | None) -> str:
    return f': "{_short(text)}"' if text else ""


def _since(start: datetime, at: datetime) -> str:
    seconds = (at - start).total_seconds()
    if not seconds:
        return "+0s"
    if seconds < 60:
        return f"{seconds:+.2f}s"
    minutes, hours, days = int(seconds // 60), int(seconds // 3600), int(seconds // 86400)
    if days:
        return f"+{days}d {hours % 24}h"
    return f"+{hours}h {minutes % 60}m" if hours else f"+{minutes}m {int(seconds % 60)}s"
