"""`--engine MODULE:NAME`: the engine of the host program, with its functions and adapters."""

import importlib
import sys
from operator import attrgetter
from pathlib import Path

import click

from actlatch.cli.options import Shared
from actlatch.engine import Engine
from actlatch.model.errors import ActlatchError
from actlatch.model.text import describe_error, printable

option = click.option(
    "--engine",
    "spec",
    metavar="MODULE:NAME",
    help="Use your program's engine, with its policy, store and decorated functions.",
)


def open_engine(shared: Shared, spec: str) -> Engine:
    if (shared.policy, shared.store, shared.mode) != (None, None, None):
        raise click.UsageError("--engine brings its own --policy, --store and --mode.")
    return load_engine(spec)


def load_engine(spec: str) -> Engine:
    """The module is looked for in the current folder first. NAME may have dots."""

    def refusal(cause: str) -> ActlatchError:
        return ActlatchError(f"Cannot load --engine {printable(spec, 200)}. {cause}")

    module_name, _, name = spec.partition(":")
    parts = (*module_name.split("."), *name.split("."))
    if not all(map(str.isidentifier, parts)) or module_name.endswith(".py"):
        raise refusal("Write MODULE:NAME, as in shop.billing:engine for shop/billing.py.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ActlatchError as error:
        raise refusal(str(error)) from None
    except ModuleNotFoundError as error:
        if f"{module_name}.".startswith(f"{error.name}."):
            raise refusal(f"There is no module {error.name} here or on Python's path.") from None
        raise refusal(f"It imports {error.name}, which is not installed.") from None
    except (Exception, SystemExit) as error:
        # The error's own text may hold a secret, and this line often goes to a log.
        raise refusal(
            f"Importing it raised {describe_error(error)}. "
            f"For the traceback, run: python -c 'import {module_name}'"
        ) from None
    try:
        engine = attrgetter(name)(module)
    except AttributeError:
        raise refusal(f"The module {module_name} has no {name}.") from None
    if not isinstance(engine, Engine):
        raise refusal(f"{name} must be an Engine, and its type is {type(engine).__name__}.")
    return engine
