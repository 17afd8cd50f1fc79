"""The command `explore`."""

from contextlib import ExitStack
from pathlib import Path

import click

from actlatch.admin.admin import Admin
from actlatch.cli import exits, host_engine, options, output, policy_tests
from actlatch.cli.options import Shared
from actlatch.cli.output import Styled, counted, say
from actlatch.engine import Engine
from actlatch.explore import table
from actlatch.explore.exploration import Exploration, explore
from actlatch.model.errors import ActlatchError
from actlatch.model.text import printable


@options.command("explore", mode=None)
@click.option("--operation", "names", metavar="O", multiple=True, help="Only this one. Repeatable.")
@policy_tests.sample
@click.option("-o", "--output", "file", metavar="FILE", help="Write the decision table there.")
@click.option("--check", metavar="FILE", help="Fail with the difference from this decision table.")
@click.option("--engine", "spec", metavar="MODULE:NAME", help="Your program's policy and guards.")
def explore_command(
    shared: Shared,
    names: tuple[str, ...],
    sample: str | None,
    file: str | None,
    check: str | None,
    spec: str | None,
) -> int:
    """Take every transition that the policy allows, and print its decision table.

    No destination is contacted, and the real store is not opened. Exits 1 if a promise is broken,
    an allowed transition was not taken, or the table differs from that of --check.
    """
    if file == "-" and shared.json:
        raise click.UsageError("Standard output takes either --json or -o -, not both.")
    if file is not None and check is not None:
        raise click.UsageError("-o writes the table and --check compares it. Give one of them.")
    committed = None if check is None else _read_table(check)
    with ExitStack() as stack:
        engine = None if spec is None else host_engine.open_engine(shared, spec)
        source = shared.load_policy() if engine is None else stack.enter_context(engine)
        policy = source.policy if isinstance(source, Engine) else source
        if file is not None:
            store = shared.store if engine is None else Admin.of(engine).store_name
            policy_tests.refuse_to_overwrite(file, policy, store, sample)
        if shared.store is not None:
            output.warn("explore uses a throwaway store, so --store is not opened.")
        exploration = explore(source, names, policy_tests.read_samples(sample))
    text = table.markdown(exploration)
    if file not in (None, "-"):
        policy_tests.write(str(file), text)
    changes = [] if committed is None else table.difference(committed, text, printable(str(check)))
    if shared.json:
        for edge in (edge for each in exploration.operations for edge in each.edges):
            output.emit(edge)
    elif file == "-" or (file, check) == (None, None):
        output.write(text.encode())
    for line in changes:
        say(line, err=shared.json)
    _summarise(exploration)
    if changes:
        say(f"The table differs from {check}. If that is meant, write it anew with -o.", err=True)
    elif check is not None:
        say(f"The table matches {check}.", err=True)
    elif file not in (None, "-"):
        say(f"Wrote {file}.", err=True)
    return exits.OK if exploration.passed and not changes else exits.NOT_ALL_WELL


def _read_table(file: str) -> str:
    name = printable(file)
    try:
        return Path(file).read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise ActlatchError(
            f"There is no table at {name}. `actlatch explore -o` writes one."
        ) from None
    except OSError as error:
        raise ActlatchError(f"Cannot read {name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ActlatchError(
            f"{name} is not UTF-8 text. Write it with `actlatch explore -o`."
        ) from None


def _summarise(exploration: Exploration) -> None:
    """On standard error, so that the table can be piped."""
    policy, explored = exploration.policy, exploration.operations
    for each in explored:
        if table.is_wide_open(policy.operations[each.name], each.worst_case):
            output.warn(f"{each.name} can send to anyone, with no limit and no approval.")
        for clause in each.dead_rules:
            output.warn(f"{each.name} has a dead rule: {clause}.")
        for sentence in each.gaps:
            say(Styled("Gap", "bold red"), f" in {each.name}. {sentence}", err=True)
        for where, what in each.broken:
            say(Styled("BROKEN", "bold red"), f" in {each.name}, at {where}: {what}.", err=True)
    edges = [edge for each in explored for edge in each.edges if edge.allowed]
    paths = counted(sum(len(each.paths) for each in explored), "path")
    rows = counted(sum(len(each.decisions) for each in explored), "decision")
    broken = counted(sum(len(each.broken) for each in explored), "broken promise")
    say(
        f"{counted(len(explored), 'operation')}, {paths}, {rows}. Took "
        f"{sum(edge.reached for edge in edges):,} of {counted(len(edges), 'allowed transition')}. "
        f"{broken}.",
        err=True,
    )
