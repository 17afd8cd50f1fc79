"""A decorated function: how a call to it becomes a request, and a request a call."""

import copy
import inspect
import re
import string
import typing
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from actlatch.decorator import identity
from actlatch.decorator.arguments import alike, as_data, detached, from_data, name_part
from actlatch.model.errors import RequestError
from actlatch.model.request import Request
from actlatch.model.template import split_format
from actlatch.run.bindings import Method
from actlatch.run.validation import refuse_generator

_FORMAT = string.Formatter()
_VAR_POSITIONAL = inspect.Parameter.VAR_POSITIONAL
_VAR_KEYWORD = inspect.Parameter.VAR_KEYWORD


class Template:
    """An id or a target, such as `refund:{order}` or `{customer.email}`."""

    def __init__(self, kind: str, text: str, signature: inspect.Signature, owner: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"The {kind} of {owner} is a template, such as 'refund:{{order}}'.")
        self.kind, self.text = kind, text
        try:
            self._parts = list(split_format(text))
        except ValueError as error:
            raise ValueError(f"The {kind} of {owner} is no template. {error}") from None
        self.fields = [field for _, field in self._parts if field is not None]
        for name, conversion, _ in self.fields:
            if re.split(r"[.\[]", name)[0] not in signature.parameters:
                names = ", ".join(signature.parameters) or "none"
                raise ValueError(
                    f"The {kind} of {owner} names {{{name}}}, which is no argument. "
                    f"It has: {names}."
                )
            if conversion:
                raise ValueError(f"The {kind} of {owner} cannot use !{conversion}.")

    def fill(self, arguments: Mapping[str, Any]) -> str:
        """The text, or "" if a part is missing, since many calls would share `refund:None`."""
        text = ""
        for literal, field in self._parts:
            text += literal
            if field is not None:
                value = _FORMAT.get_field(field.name, (), arguments)[0]
                part = name_part(field.name, value)
                if part is None or part == "":
                    return ""
                text += format(value, field.format) if field.format else str(part)
        return text

    def fault(self, arguments: Mapping[str, Any]) -> str | None:
        """Why `fill` gives nothing, if a part is the cause."""
        for name, _, _ in self.fields:
            if name_part(name, _FORMAT.get_field(name, (), arguments)[0]) in (None, ""):
                return f"the {self.kind} needs {{{name}}}, which is None, empty, NaN or infinite"
        return None


class Prepared(NamedTuple):
    """The request that a call stands for, and the method that makes it. See `Binding` too."""

    request: Request
    call: Method
    identity: Mapping[str, Any] | None
    older_identities: Callable[[], Iterable[Mapping[str, Any]]]
    fault: str | None


class GuardedFunction:
    def __init__(
        self,
        function: Callable[..., Any],
        operation: str,
        id: str,
        target: str,
        exclude: Iterable[str],
    ) -> None:
        self.function, self.operation = function, operation
        self.name: str = getattr(function, "__qualname__", type(function).__name__)
        if isinstance(function, staticmethod | classmethod):
            raise TypeError(f"Put @{type(function).__name__} above @engine.action on {self.name}.")
        refuse_generator(function, self.name)
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        self._excluded = {exclude} if isinstance(exclude, str) else set(exclude)
        for name in sorted(self._excluded - parameters.keys()):
            raise ValueError(f"{self.name} has no argument {name} to exclude.")
        self._excluded |= set(list(parameters)[:1]) & {"self", "cls"}
        self.id = Template("id", id, self._signature, self.name)
        self.target = Template("target", target, self._signature, self.name)
        if not self.id.fields and parameters.keys() - self._excluded:
            raise ValueError(
                f"The id of {self.name} names no argument, so every call would have the same one. "
                f"Write it as '{id}:{{{min(parameters.keys() - self._excluded)}}}'."
            )

    def prepare(self, args: Iterable[Any], kwargs: Mapping[str, Any]) -> Prepared:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        data = self._data(bound.arguments)
        request = self._request(bound.arguments, data)
        fault = None
        if not (request.id and request.target):
            fault = self.id.fault(bound.arguments) or self.target.fault(bound.arguments)
        for name in bound.arguments.keys() - self._excluded:
            bound.arguments[name] = detached(bound.arguments[name])

        def call(*_request_and_attempt: object) -> Any:
            return self.function(*bound.args, **bound.kwargs)

        async def call_async(*_request_and_attempt: object) -> Any:
            return await call()

        method = call_async if self.is_async else call
        older = partial(identity.older_payloads, data)
        return Prepared(request, method, identity.identity(data), older, fault)

    def _data(self, arguments: Mapping[str, Any]) -> Any:
        payload: dict[str, Any] = {}
        for name, value in arguments.items():
            if name not in self._excluded:
                spread = self._signature.parameters[name].kind is _VAR_KEYWORD
                fields = value if spread else {name: value}
                if not payload.keys().isdisjoint(fields):
                    raise RequestError(f"{self.name} got one name for two of its arguments.")
                payload.update(fields)
        return as_data(payload)

    def _request(self, arguments: Mapping[str, Any], data: Any) -> Request:
        id, target = self.id.fill(arguments), self.target.fill(arguments)
        try:
            return Request(id, self.operation, target, identity.payload(data))
        except RequestError as error:
            advice = f"If it is not data, leave it out of {self.name}'s payload with exclude=[...]."
            raise RequestError(f"{error} {advice}") from None

    @property
    def needs_only_data(self) -> bool:
        """Whether a stored payload is enough to call it."""
        parameters = (self._signature.parameters[name] for name in self._excluded)
        return all(
            p.default is not p.empty or p.kind in (_VAR_POSITIONAL, _VAR_KEYWORD)
            for p in parameters
        )

    def is_revivable(self, call: Prepared, args: Iterable[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether the request alone leads back to these very arguments, types and all."""
        if call.identity is not None:
            revived = self.revive(call.request)
            if revived is None or revived.identity != call.identity:
                return False
        given = self._signature.bind(*args, **kwargs)
        given.apply_defaults()
        rebuilt = self._rebuild(call.request).arguments
        return all(
            name in rebuilt
            and (
                rebuilt[name] is value
                or (name not in self._excluded and alike(rebuilt[name], value))
            )
            for name, value in given.arguments.items()
        )

    def revive(self, request: Request) -> Prepared | None:
        """The call that gives exactly `request`, if this function has one."""
        bound = self._rebuild(request)
        try:
            again = self.prepare(bound.args, bound.kwargs)
            fits = identity.has_payload(self._data(bound.arguments), request.payload)
        except Exception:
            return None
        if not fits or (again.request.id, again.request.target) != (request.id, request.target):
            return None
        # If an older release held it, the stored payload is what that fingerprinted.
        return again._replace(request=request, older_identities=lambda: [request.payload])

    def _rebuild(self, request: Request) -> inspect.BoundArguments:
        rest = copy.deepcopy(dict(request.payload))
        bound = self._signature.bind_partial()
        for name, parameter in self._signature.parameters.items():
            if name in self._excluded:
                continue
            if parameter.kind is _VAR_KEYWORD:
                bound.arguments[name] = rest
            elif name in rest:
                bound.arguments[name] = from_data(rest.pop(name), self._annotation(parameter))
        bound.apply_defaults()
        return bound

    def _annotation(self, parameter: inspect.Parameter) -> Any:
        """Resolve one parameter's annotation.

        They are resolved one at a time, since another may name what only a type checker imports.
        """
        if parameter.kind is not _VAR_POSITIONAL and parameter.annotation is not parameter.empty:
            alone = SimpleNamespace(__annotations__={"it": parameter.annotation})
            scope = getattr(inspect.unwrap(self.function), "__globals__", {})
            with suppress(Exception):
                return typing.get_type_hints(alone, scope)["it"]
        return Any
