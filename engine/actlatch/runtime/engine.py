"""The engine: a policy, a store and adapters, ready to run requests."""

import os
from collections.abc import Mapping
from typing import Any

from actlatch.model.adapter import Adapter
from actlatch.model.errors import ActlatchError
from actlatch.model.outcome import Outcome
from actlatch.model.request import Request
from actlatch.policy.policy import Policy
from actlatch.runtime import bindings, steps
from actlatch.runtime.bindings import Binding
from actlatch.runtime.desk import Desk
from actlatch.runtime.needs import Steps
from actlatch.runtime.run import Run
from actlatch.runtime.sync_driver import Driver


class Engine(Desk):
    """Runs requests under a policy, each at most once. Threads and tasks may share one.

    `store` overrides the policy's, and is created if need be. `mode` may be `read-only`, `dry-run`
    or `mock` whatever the policy says; `live` comes from the policy alone. `adapters` maps
    operations to the objects that carry them out.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        store: str | os.PathLike[str] | None = None,
        mode: str | None = None,
        adapters: Mapping[str, Adapter] | None = None,
    ) -> None:
        supplied = dict(adapters or {})
        for operation, adapter in supplied.items():
            bindings.check_adapter(operation, adapter)
        super().__init__(policy, store=store, mode=mode, create=True)
        self._driver = Driver(self._store)
        self._closed = False
        self._own_adapters: list[object] = []
        self._bindings: dict[str, Binding] = {}
        for operation, rule in policy.operations.items():
            served_by, name = supplied.get(operation), None
            own = bindings.bundled(rule) if served_by is None else None
            if own is not None:
                self._own_adapters.append(own)
                name = rule.adapter
            chosen = own if served_by is None else served_by
            self._bindings[operation] = bindings.bind(rule, chosen, self._setting.mode, name)

    def run(self, request: Request) -> Outcome[Any]:
        """Take one request through the lifecycle, and say how it ended.

        An exception from the adapter is an outcome, not raised. `KeyboardInterrupt` is raised
        again once it is stored: as `released` before the adapter is entered, as `unknown` after.
        `StoreError` says whether anything may have been sent.
        """
        return self._driver.drive(self._steps(request))

    def close(self) -> None:
        """Refuse further runs and let go of the store. An overdue call can still record its end."""
        self._closed = True
        for adapter in self._own_adapters:
            if close := getattr(adapter, "close", None):
                close()
        self._driver.threads.close()
        super().close()

    def _steps(self, request: Request) -> Steps[Outcome[Any]]:
        if not isinstance(request, Request):
            raise TypeError(f"Expected a Request, not {type(request).__name__}.")
        if self._closed:
            raise ActlatchError("This engine is closed.")
        binding = self._bindings.get(request.operation, bindings.UNLISTED)
        return steps.action_steps(Run(self._setting, binding, request, os.urandom(12).hex()))
