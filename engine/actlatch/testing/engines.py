"""Engines for a test: in mock mode unless it says otherwise, and never on the policy's store."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import attrs

from actlatch.adapters.mock import MockAdapter
from actlatch.engine import Engine, runner_of
from actlatch.model.states import Mode
from actlatch.policy.policy import Policy
from actlatch.run import bindings


def make_engine(
    cleanup: ExitStack,
    store: Path,
    mock: MockAdapter,
    policy: Policy | str | os.PathLike[str],
    /,
    **options: Any,
) -> Engine:
    if not isinstance(policy, Policy):
        is_text = isinstance(policy, str) and not policy.endswith(".toml")
        policy = Policy.parse(str(policy)) if is_text else Policy.load(policy)
    options = {"store": store, "mode": "mock", **options}
    engine = cleanup.enter_context(Engine(policy, **options))
    if engine.mode == Mode.MOCK:
        for name, operation in policy.operations.items():
            if not isinstance((options.get("adapters") or {}).get(name), MockAdapter):
                # Not through `adapters`: the real adapter must still say who would receive it, and
                # read its templates and files.
                real = runner_of(engine).bindings[name]
                mocked = bindings.bind(operation, mock, Mode.MOCK)
                runner_of(engine).bindings[name] = attrs.evolve(
                    mocked, targets=real.targets, compose=real.compose
                )
    return engine
