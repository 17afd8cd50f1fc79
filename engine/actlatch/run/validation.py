"""Checking the adapters and guards that a program supplies, before a mistake uses an id up."""

import inspect
from collections.abc import Iterable, Mapping, Set
from functools import partial

from actlatch.lifecycle.table import GUARDS
from actlatch.model.errors import PolicyError
from actlatch.model.log import LOG
from actlatch.model.payload import FrozenDict
from actlatch.model.text import printable, suggestion
from actlatch.policy.policy import Policy
from actlatch.run.setting import GuardFunction


def check_adapter(operation: str, adapter: object) -> None:
    """Raise `TypeError` for what can never be an adapter, before it costs an id."""
    if isinstance(adapter, type):
        raise TypeError(f"The adapter for {operation} is a class. Pass an instance of it.")
    if not any(callable(getattr(adapter, name, None)) for name in ("submit", "read", "poll")):
        raise TypeError(f"The adapter for {operation} needs a method submit(request, attempt).")
    refuse_generator(getattr(adapter, "submit", None), f"The submit method for {operation}")
    if hasattr(adapter, "submit"):
        try:
            inspect.signature(adapter.submit).bind("request", "attempt")
        except TypeError:
            raise TypeError(f"submit for {operation} must take (request, attempt).") from None


def refuse_generator(function: object, what: str) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{what} is a generator, which does nothing when it is called.")


def refuse_misspelt(supplied: Set[str], policy: Policy) -> None:
    """Refuse an adapter supplied under a misspelt operation name.

    It would never be used, and the adapter that the policy names would send instead.
    """
    displaced = {
        name.casefold(): name for name, operation in policy.operations.items() if operation.adapter
    }
    for name in supplied - policy.operations.keys():
        import difflib

        for near in difflib.get_close_matches(name.casefold(), displaced, cutoff=0.8):
            if displaced[near] not in supplied:
                raise PolicyError(
                    f"adapters names {name}, which the policy does not list. "
                    f"Did you mean {displaced[near]}?"
                )
        LOG.warning("The policy does not list %s, so its adapter will not be used.", name)


def name_guards(
    guards: Iterable[GuardFunction] | Mapping[str, GuardFunction],
) -> Mapping[str, GuardFunction]:
    """Each guard under the name that verdicts and diagrams show."""
    named: dict[str, GuardFunction] = {}
    pairs = guards.items() if isinstance(guards, Mapping) else ((None, guard) for guard in guards)
    for given, guard in pairs:
        if not callable(guard):
            raise TypeError(f"A guard is a function of the request, not {type(guard).__name__}.")
        function = guard.func if isinstance(guard, partial) else guard
        base = name = printable(given or getattr(function, "__name__", type(guard).__name__), 80)
        number = 1
        while name in named or name in GUARDS:
            number += 1
            name = f"{base}_{number}"
        named[name] = guard
    return FrozenDict(named)


def check_verifiers(verifiers: Mapping[str, object], policy: Policy) -> None:
    for name, function in verifiers.items():
        if not callable(function):
            raise TypeError(f"verify for {name} is a function, not {type(function).__name__}.")
        if name not in policy.operations:
            advice = suggestion(name, policy.operations)
            raise PolicyError(f"verify names {name}, which the policy does not list. {advice}")
