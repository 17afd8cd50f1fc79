"""The types of `engine.action` and `engine.tool`, and the register of what they have decorated."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Protocol, TypeVar, overload

import attrs

from actlatch.model.outcome import Outcome
from actlatch.model.request import Request
from actlatch.model.states import Mode
from actlatch.run.bindings import Binding, Method
from actlatch.run.stored_requests import StoredRequest

if TYPE_CHECKING:
    from actlatch.decorator.error_rules import ErrorRules
    from actlatch.decorator.function import GuardedFunction, Prepared

P = ParamSpec("P")
R = TypeVar("R")


class Decorator(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Callable[P, Coroutine[Any, Any, Outcome[R]]]: ...

    @overload
    def __call__(self, function: Callable[P, R], /) -> Callable[P, Outcome[R]]: ...


class ToolDecorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, Any]], /
    ) -> Callable[P, Coroutine[Any, Any, str]]: ...

    @overload
    def __call__(self, function: Callable[P, Any], /) -> Callable[P, str]: ...


class Decorated(NamedTuple):
    function: "GuardedFunction"
    inline: bool
    verify: Method | None
    error_rules: "ErrorRules"

    def bind(
        self, listed: Binding, mode: Mode, prepared: "Prepared", revivable: bool = True
    ) -> Binding:
        """The operation's binding, with this call in the adapter's place."""
        name, call = self.function.name, prepared.call
        identity, older = prepared.identity, prepared.older_identities
        if mode is Mode.MOCK or listed.operation is None:
            return attrs.evolve(
                listed,
                targets=None,
                caller=name,
                revivable=revivable,
                identity=identity,
                older_identities=older,
                fault=prepared.fault,
            )
        live = mode is Mode.LIVE
        return Binding(
            operation=listed.operation,
            check_schema=listed.check_schema,
            adapter_name=name,
            caller=name,
            revivable=revivable,
            identity=identity,
            older_identities=older,
            fault=prepared.fault,
            inline=self.inline,
            submit=self.error_rules.around(call) if live else None,
            verify=self.verify if live else None,
            read=call if listed.operation.kind == "read" else None,
        )


class Register:
    """Finds the function behind a stored action, and never guesses between two."""

    def __init__(self) -> None:
        # The flag is False when several functions look alike, such as closures from one factory.
        self._found: dict[tuple[object, ...], tuple[Decorated, bool]] = {}

    def add(self, decorated: Decorated) -> None:
        f = decorated.function
        key = (f.operation, f.name, f.id.text, f.target.text, f.needs_only_data)
        known, unique = self._found.get(key, (decorated, True))
        self._found[key] = (decorated, unique and known.function.function == f.function)

    def _named(self, operation: str, name: str) -> list[tuple[Decorated, bool]]:
        return [found for key, found in list(self._found.items()) if key[:2] == (operation, name)]

    def revive(self, mode: Mode, stored: StoredRequest, listed: Binding) -> Binding | None:
        """The binding that makes a stored call again, if exactly one function can."""
        if stored.caller is None or not stored.revivable:
            return None
        found = self._fitting(stored.request, stored.caller)
        return found and found[0].bind(listed, mode, found[1])

    def _fitting(self, request: Request, name: str) -> tuple[Decorated, "Prepared"] | None:
        fitting = [
            (decorated, call, unique)
            for decorated, unique in self._named(request.operation, name)
            if decorated.function.needs_only_data and (call := decorated.function.revive(request))
        ]
        return fitting[0][:2] if len(fitting) == 1 and fitting[0][2] else None

    def verifier(self, caller: str, operation: str, listed: Binding) -> Binding | None:
        found = self._named(operation, caller)
        if len(found) != 1 or not found[0][1]:
            return None
        decorated = found[0][0]
        return Binding(
            operation=listed.operation,
            caller=caller,
            inline=decorated.inline,
            verify=decorated.verify,
        )
