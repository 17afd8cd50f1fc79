"""Explore scenarios and print the figures, or replay a trace. A violation gives exit status 1."""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path

from . import doubt_removals, doubt_scenarios, removals, scenarios
from .promises import Violation
from .search import coverage, explore, replay
from .world import describe_store

RULES = removals.RULES | doubt_removals.RULES
QUICK = scenarios.QUICK | doubt_scenarios.QUICK
SCENARIOS = scenarios.SCENARIOS | doubt_scenarios.SCENARIOS


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.proofs.explorer", description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--without", choices=RULES, help="take this rule out of the engine")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="a trace, as it was printed")
    parser.add_argument("--seed", type=int, default=0, help="for a scenario that takes walks")
    options = parser.parse_args(arguments)
    names = options.scenarios or ([RULES[options.without][0]] if options.without else [*QUICK])
    if unknown := set(names) - set(SCENARIOS):
        parser.error(f"there is no scenario {min(unknown)}")
    if options.replay and len(names) != 1:
        parser.error("name the one scenario that the trace is from")
    edges = set()
    without = (removals if options.without in removals.RULES else doubt_removals).without
    with without(options.without) if options.without else nullcontext():
        for name in names:
            try:
                if options.replay:
                    return _replay(SCENARIOS[name], options.replay, parser)
                report = explore(SCENARIOS[name], options.seed)
            except Violation as violation:
                print(f"# scenario {name}\n{violation}")
                return 1
            print(f"# {name}: {report}", flush=True)
            edges |= report.edges
    for edge, reached in coverage(edges):
        print("reached    " if reached else "not reached", edge)
    return 0


def _replay(scenario, path, parser):
    try:
        lines = [line.strip() for line in path.read_text().splitlines()]
        world = replay(scenario, [line for line in lines if line and not line.startswith("#")])
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"No promise was broken. The trace ends with {describe_store(world.store)}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
