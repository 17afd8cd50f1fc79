"""Adapters from other packages, which name a class under the entry point group `actlatch.adapters`.

The class is an ordinary adapter, and gets the options as keyword arguments. The contract is public:
see docs/how-to/package-an-adapter.md.
"""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NoReturn

from actlatch.adapters.credentials import fill_except_credentials
from actlatch.adapters.spec import AdapterSpec, Changes, Fill
from actlatch.model.errors import PolicyError, RequestError
from actlatch.model.payload import strings
from actlatch.model.states import Mode
from actlatch.model.text import describe_error, printable, suggestion
from actlatch.policy.operation import Operation
from actlatch.policy.reading import BadKey, join
from actlatch.policy.variables import BAD_VARIABLE, VARIABLE, UnsetVariable, expand

GROUP = "actlatch.adapters"


def find_plugin(name: str, bundled: Iterable[str]) -> AdapterSpec:
    """Import the class that an installed package offers under `name`. Raises `BadKey`."""
    installed = entry_points(group=GROUP)
    found = list(installed.select(name=name))
    if not found:
        advice = suggestion(name, [*bundled, *map(printable, sorted(installed.names))])
        raise BadKey("adapter", f"is not a known choice, and no installed package has it. {advice}")
    packages = " and ".join(sorted(map(_package, found)))
    if len(found) > 1:
        raise BadKey("adapter", f"is offered by more than one package: {packages}. Keep only one")
    source = f"comes from the package {packages}, whose {printable(found[0].value)}"
    try:
        cls = found[0].load()
        signature = inspect.signature(cls) if isinstance(cls, type) else None
    except Exception as error:
        # An ImportError names what is missing. The text of any other error may hold a secret.
        why = printable(str(error), 200) if isinstance(error, ImportError) else None
        raise BadKey(
            "adapter", f"{source} cannot be loaded: {why or describe_error(error)}"
        ) from None
    if signature is None or not _has(cls, "submit", "read", "poll"):
        raise BadKey("adapter", f"{source} is not a class with a submit, read or poll method")
    return PluginSpec(printable(name), cls, signature)


class PluginSpec(AdapterSpec):
    reads_variables_once = True

    def __init__(self, name: str, cls: type, signature: inspect.Signature) -> None:
        self._name, self._class, self._signature = name, cls, signature
        self.can_read = _has(cls, "read", "poll")

    def read_options(self, table: Mapping[str, Any], kind: str, where: str) -> Any:
        """Only the keys are checked here. The class sees the values when it is made."""
        parameters = self._signature.parameters.values()
        named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        for key, value in table.items():
            if key not in named and not takes_any:
                advice = suggestion(key, named)
                raise PolicyError(f"{join(where, key)} is not a known key. {advice}")
            if any("${" in VARIABLE.sub("", text) for text in strings(value)):
                raise PolicyError(f"{join(where, key)} {BAD_VARIABLE}.")
        for key, parameter in named.items():
            if parameter.default is parameter.empty and key not in table:
                raise PolicyError(f"{join(where, key)} is missing. Add it.")
        return table

    def make(self, operation: Operation) -> object:
        try:
            options = _filled(operation.options, expand)
        except UnsetVariable as error:
            return _WithoutVariable(error.name, _has(self._class, "targets"))
        try:
            return self._class(**options)
        except PolicyError as error:
            why = printable(str(error).rstrip("."), 300)
        except Exception as error:
            why = describe_error(error)
        # Raised out here, so that the class's error, which may quote an option, is not chained.
        raise PolicyError(f"The adapter {self._name} cannot be made from its options: {why}.")

    def destination(self, operation: Operation, fill: Fill) -> object:
        """Any option may say where requests go."""
        return _filled(operation.options, lambda text: fill_except_credentials(text, fill))

    def changes(self, old: Operation, new: Operation, names: list[str]) -> Changes:
        # The class may take any key, so even a key may hold a secret.
        yield "wider", "The destination may be another, since the options changed."

    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        yield from super().warnings(operation, mode)
        try:
            adapter = self.make(operation)
        except PolicyError as error:
            yield f"cannot run. {str(error).removesuffix('.')}"
        else:
            getattr(adapter, "close", bool)()


class _WithoutVariable:
    """Stands in for a class that cannot be made, so that the other operations can still run."""

    def __init__(self, variable: str, has_targets: bool) -> None:
        self._variable, self._has_targets = variable, has_targets

    def targets(self, request: Any) -> list[str]:
        if self._has_targets:
            raise RequestError(
                f"its recipients cannot be listed without the environment variable {self._variable}"
            )
        return [request.target]

    def submit(self, *_arguments: object) -> NoReturn:
        raise UnsetVariable(self._variable)

    read = poll = submit


def _has(cls: type, *methods: str) -> bool:
    return any(callable(getattr(cls, name, None)) for name in methods)


def _package(entry: EntryPoint) -> str:
    return printable(entry.dist.name if entry.dist else entry.module)


def _filled(value: Any, fill: Fill) -> Any:
    """A plain copy, with `fill` applied to each text."""
    if isinstance(value, Mapping):
        return {key: _filled(item, fill) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, fill) for item in value]
    return fill(value) if isinstance(value, str) else value
