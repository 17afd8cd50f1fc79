"""Exploring a policy: every path and every decision of each operation, and what they showed."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from actlatch.engine import Engine, runner_of
from actlatch.explore.dead_rules import dead_rules, never_sent
from actlatch.explore.decisions.rows import decisions
from actlatch.explore.decisions.sheet import Decision, Sheet
from actlatch.explore.paths import Path, search
from actlatch.explore.reach import ROWS, Move, reach
from actlatch.explore.samples.sampler import Sampler, require_listed
from actlatch.explore.sandbox import Sandbox, Standing
from actlatch.explore.scenario import Send
from actlatch.explore.script import NoExample, Script, to_hold
from actlatch.explore.wording import code
from actlatch.explore.worst_case import WorstCase, worst_case
from actlatch.lifecycle.table import SAME_ROUTE
from actlatch.model.request import Request
from actlatch.model.states import Mode, State
from actlatch.policy.policy import Policy

_HOLD: Move = (State.REQUESTED, "hold", State.HELD)


@attrs.frozen(kw_only=True)
class Edge:
    """One row of `explore --json`. An edge that is `allowed` and not `reached` is a gap."""

    operation: str
    source: State
    trigger: str
    state: State
    reached: bool
    allowed: bool
    example: dict[str, Any] | None
    why_not: str | None


class Problem(NamedTuple):
    where: str
    what: str


@attrs.frozen(kw_only=True)
class Explored:
    """One operation. `no_example` says why a request that it needs could not be made."""

    name: str
    edges: tuple[Edge, ...]
    paths: tuple[Path, ...]
    decisions: tuple[Decision, ...]
    worst_case: WorstCase
    dead_rules: tuple[str, ...]
    no_example: str | None

    @property
    def broken(self) -> list[Problem]:
        """Each broken promise, on the first path or row that showed it."""
        found = [(f"{row.rule}: {row.case}", row.broken) for row in self.decisions]
        found += [(", ".join(path.events), path.broken) for path in self.paths]
        first: dict[str, Problem] = {}
        for where, clauses in found:
            for what in clauses:
                first.setdefault(what, Problem(where, what))
        return list(first.values())

    @property
    def gaps(self) -> list[str]:
        """A sentence for each way in which the edges taken differ from those allowed."""
        if self.no_example is not None:
            return [could_not(self.no_example)]
        return [
            f"{edge.trigger} from {edge.source} to {edge.state}: "
            + (edge.why_not or "It was taken, though the policy does not allow it.")
            for edge in self.edges
            if edge.reached != edge.allowed
        ]


@attrs.frozen(kw_only=True)
class Exploration:
    policy: Policy
    guards: tuple[str, ...]
    operations: tuple[Explored, ...]

    @property
    def passed(self) -> bool:
        return not any(each.broken or each.gaps for each in self.operations)


def explore(
    source: Policy | Engine, names: Sequence[str] = (), samples: Sequence[Request] = ()
) -> Exploration:
    """Explore the operations in `names`, or all. An `Engine` brings its guards too."""
    policy = source.policy if isinstance(source, Engine) else source
    require_listed(policy, names, samples)
    with Sandbox(source) as sandbox:
        script = Script(sandbox, samples)
        # By name, so that moving an operation within the policy's file changes nothing.
        explored = tuple(_explore(script, name) for name in sorted({*names} or policy.operations))
    guards = runner_of(source).setting.guards if isinstance(source, Engine) else ()
    return Exploration(policy=policy, guards=(*guards,), operations=explored)


def could_not(why: str) -> str:
    return f"Could not make an example: {why}. Give one with --sample FILE."


def _explore(script: Script, name: str) -> Explored:
    sampler, operations = script.sandbox.samplers[name], script.sandbox.policy.operations
    operation, no_example = sampler.operation, None
    allowed, why_not = _allowed(sampler, script.sandbox.policy)
    try:
        sample = script.sample(name)
        rows, paths, seen = decisions(script, sample), list[Path](), set[Standing]()
        # This one first, since it meets all that the other does, and needs an approval besides.
        if (held := _held_sample(script, sample)) is not None:
            paths += search(script, held, seen, "over the threshold")
        elif _HOLD in allowed and not sampler.needs_approval(sample):
            no_example = "no request was found that needs an approval and is otherwise accepted"
        paths += search(script, sample, seen)
    except NoExample as error:
        no_example = None if never_sent(operation, operations) else str(error)
        rows, paths = _denial(script, sampler)
    return Explored(
        name=name,
        edges=(*_edges(name, paths, allowed, why_not, no_example),),
        paths=(*paths,),
        decisions=(*rows,),
        worst_case=worst_case(operation),
        dead_rules=(*dead_rules(operation, operations),),
        no_example=no_example,
    )


def _held_sample(script: Script, sample: Request) -> Request | None:
    """A second request to search from, if the first needs no approval and this one does."""
    sampler = script.sandbox.samplers[sample.operation]
    if sampler.needs_approval(sample):
        return None
    given = (each for each in script.given if each.operation == sample.operation)
    for request in filter(None, (to_hold(sampler, sample), *filter(sampler.needs_approval, given))):
        script.begin()
        script.do(Send(script.prepare(script.fresh(request))))
        if not script.sandbox.promises.guards_object():
            return request
    return None


def _denial(script: Script, sampler: Sampler) -> tuple[list[Decision], list[Path]]:
    """All that can be shown with no request that gets through."""
    request = sampler.nearest()
    script.begin()
    sheet = Sheet(script, request)
    sheet.add("any", f"the best guess, to {code(request.target)}", Send(request))
    moves = tuple(move for _, move in script.sandbox.moves)
    return sheet.rows, [
        Path(request=request, events=("send",), steps=(Send(request),), moves=moves)
    ]


def _allowed(sampler: Sampler, policy: Policy) -> tuple[set[Move], dict[Move, str]]:
    """As if live. A caller may always ask for a dry run, so its preview is allowed too."""
    live, dry = (reach(sampler.operation, m, policy.operations) for m in (Mode.LIVE, Mode.DRY_RUN))
    why_not = {
        move: (live if Mode.LIVE in ROWS[move].modes else dry).why_not[move]
        for move in ROWS.keys() - live.moves - dry.moves
    }
    if not sampler.carries_key:
        for move in (move for move in live.moves if SAME_ROUTE in ROWS[move].guards):
            why_not[move] = "The adapter does not give the action's key to the destination."
    return ROWS.keys() - why_not.keys(), why_not


def _edges(
    name: str, paths: list[Path], allowed: set[Move], why_not: dict[Move, str], lack: str | None
) -> Iterator[Edge]:
    shortest: dict[Move, Path] = {}
    for path in sorted(paths, key=lambda path: len(path.events)):
        for move in path.moves:
            shortest.setdefault(move, path)
    missed = could_not(lack or "no path that was tried took it")
    for move in ROWS:
        found = shortest.get(move)
        example = (
            None
            if found is None
            else {
                "target": found.request.target,
                "payload": found.request.payload,
                "path": list(found.events),
            }
        )
        yield Edge(
            operation=name,
            source=move[0],
            trigger=move[1],
            state=move[2],
            reached=found is not None,
            allowed=move in allowed,
            example=example,
            why_not=None if found else why_not.get(move, missed),
        )
