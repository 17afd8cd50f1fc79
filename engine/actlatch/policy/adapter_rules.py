"""What reading a policy needs to know of an adapter. `adapters/spec.py` has the rest."""

import importlib
from collections.abc import Mapping
from typing import Any

import attrs

from actlatch.model.errors import PolicyError
from actlatch.policy.reading import read_table


@attrs.frozen
class NoOptions:
    """For an operation whose adapter comes from code, and so has its settings there."""


class AdapterRules:
    """The defaults are those of an operation that names no adapter."""

    options_class: type = NoOptions
    # Whether an operation may have `kind = "read"`.
    can_read = True
    # Whether `targets` and `deny_targets` ignore case.
    folds_case = False
    # The default of `stop_on_unknown`, for an action.
    stops_on_unknown = False
    # Whether the destination gets the key, which `idempotent_for` and `absent_after` need.
    carries_key = True

    def check_glob(self, glob: str) -> None:
        """Raise `ValueError`, with the rest of a sentence, if `glob` can match no target."""

    def read_options(self, table: Mapping[str, Any], kind: str, where: str) -> Any:
        """Check the options of an operation of this `kind`. Raises `PolicyError`."""
        options: Any = read_table(table, self.options_class, where)
        if kind != "action" and getattr(options, "verify", None) is not None:
            what = "a read" if kind == "read" else "a repeatable call"
            raise PolicyError(f"{where}.verify applies to actions, not to {what}. Remove it.")
        return options


def adapter_rules(name: str | None) -> AdapterRules:
    """Raises `BadKey` unless exactly one adapter has this name."""
    # Imported by name at run time, since `adapters` itself imports `policy`.
    rules: AdapterRules = importlib.import_module("actlatch.adapters.registry").find(name)
    return rules
