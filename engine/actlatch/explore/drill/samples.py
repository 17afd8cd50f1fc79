"""Requests that an operation's rule accepts, and one that it must call invalid.

They are judged here from the policy alone. If the engine's guards chose them, a broken guard would
choose a request that hides its own fault.
"""

import copy
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import attrs

from actlatch.explore.drill.patterns import glob_guesses
from actlatch.explore.drill.payloads import WORD, Guesser
from actlatch.model.errors import RequestError
from actlatch.model.payload import MISSING, pick, strings
from actlatch.model.request import Request, validate
from actlatch.policy.amounts import amount
from actlatch.policy.operation import Operation
from actlatch.policy.schema.check import compile_schema
from actlatch.run import bindings

_TURNS = 4
_MOST_TARGETS = 20


class Refusal(NamedTuple):
    """`stage` is how many kinds of rule the request had passed."""

    stage: int
    why: str


class Sampler:
    def __init__(self, name: str, operation: Operation) -> None:
        self._name, self._rule = name, operation
        self._schema = None if operation.schema is None else compile_schema(operation.schema)
        # The one part of a real adapter that the drill uses. It only reads the request.
        self.targets: bindings.Method | None = getattr(bindings.bundled(operation), "targets", None)

    def build(self) -> Request | Refusal:
        """The first guess that is accepted, or why the best of them was not."""
        operation = self._rule
        guesses = (guess for glob in operation.targets for guess in glob_guesses(glob))
        targets = [*dict.fromkeys(filter(operation.allows, guesses))][:_MOST_TARGETS]
        best = Refusal(
            -1, "no allowed target was found" if operation.targets else "it lists no targets"
        )
        for payload, target in product(self._payloads(), targets):
            request = Request("drill", self._name, target, payload)
            refusal = self.refusal(request)
            if refusal is None:
                return request
            best = max(best, refusal, key=lambda found: found.stage)
        return best

    def refusal(self, request: Request) -> Refusal | None:
        operation = self._rule
        recipients = self._recipients(request)
        if isinstance(recipients, Refusal):
            return recipients
        if operation.denies(request.target) or not all(map(operation.allows, recipients)):
            return Refusal(4, "its target or one of its recipients is not allowed")
        longest = max(map(len, strings(request.payload)), default=0)
        if operation.max_text is not None and longest > operation.max_text:
            return Refusal(5, f"it has text longer than max_text, which is {operation.max_text}")
        for limit in operation.limits:
            if (amount(pick(request.payload, limit.sum)) if limit.sum else 1) > limit.ceiling:
                return Refusal(6, f"it is over the limit of {limit}")
        return None

    def spoil(self, request: Request) -> tuple[Request, str] | None:
        """`request` with one change that the rule calls invalid, and that change in words."""
        fields = request.payload
        without = (
            ({k: v for k, v in fields.items() if k != name}, f"without the field {name}")
            for name in fields
        )
        named = dict.fromkeys([*fields, *(self._rule.schema or {}).get("properties", ())])
        nested = (({**fields, name: [[]]}, f"with a nested list as {name}") for name in named)
        for payload, how in (*without, *nested):
            spoilt = attrs.evolve(request, payload=payload)
            if isinstance(self._recipients(spoilt), Refusal):
                return spoilt, how
        return None

    def _recipients(self, request: Request) -> list[str] | Refusal:
        """A refusal here is one that the engine must give as `invalid_input`."""
        try:
            validate(request)
        except RequestError as error:
            return Refusal(0, str(error))
        try:
            if fault := self._schema and self._schema(request.payload):
                return Refusal(1, fault)
        except RecursionError:
            return Refusal(1, "the schema refers to itself without end")
        for field in self._rule.amount_fields:
            try:
                amount(pick(request.payload, field))
            except ValueError as error:
                return Refusal(2, f"the payload's {field} {error}")
        try:
            return list(self.targets(request)) if self.targets else [request.target]
        except RequestError as error:
            return Refusal(3, str(error))

    def _payloads(self) -> list[dict[str, Any]]:
        operation, found = self._rule, []
        text = {"text": WORD[: operation.max_text]}
        for turn, full in product(range(_TURNS), (False, True)):
            guesser = Guesser(
                root=operation.schema or {}, max_text=operation.max_text, turn=turn, full=full
            )
            bare = guesser.payload()
            # An action with nothing in it would show little, and an e-mail needs its text.
            bases = (bare, text | bare) if bare or operation.kind == "read" else (text, bare)
            for payload in (payload for base in bases for payload in self._with_amounts(base)):
                if payload not in found:
                    found.append(payload)
        return found

    def _with_amounts(self, base: dict[str, Any]) -> Iterator[dict[str, Any]]:
        yield base
        for number, keep in product((1, "1", 0.01, "0.01", 0), (True, False)):
            payload = copy.deepcopy(base)
            for field in self._rule.amount_fields:
                if not (keep and type(pick(payload, field)) in (int, float)):
                    _put(payload, field, number)
            yield payload


def _put(data: dict[str, Any], path: str, value: object) -> None:
    """Set the field that `pick` reads."""
    head, dot, rest = path.partition(".")
    if dot and data.get(path, MISSING) is MISSING and isinstance(data.setdefault(head, {}), dict):
        _put(data[head], rest, value)
    else:
        data[path] = value
