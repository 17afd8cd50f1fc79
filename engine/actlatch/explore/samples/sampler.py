"""Requests that an operation's rules accept, and why they refuse any other.

They are judged here from the policy alone. If the engine's guards chose them, a broken guard would
choose a request that hides its own fault.
"""

import copy
import fnmatch
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import islice, product
from typing import Any, NamedTuple

import attrs

from actlatch.explore.samples.adapter_needs import (
    AdapterFacts,
    bundled_facts,
    known_targets,
    needed_fields,
)
from actlatch.explore.samples.patterns import glob_guesses
from actlatch.explore.samples.payloads import WORD, Guesser
from actlatch.model.errors import PolicyError, RequestError
from actlatch.model.payload import MISSING, pick, readings, strings
from actlatch.model.request import Request, check_name, validate
from actlatch.model.states import Reason
from actlatch.model.text import describe_error, printable, suggestion
from actlatch.policy.adapter_rules import adapter_rules
from actlatch.policy.amounts import amount
from actlatch.policy.operation import Limit, Operation
from actlatch.policy.policy import Policy
from actlatch.policy.schema.check import compile_schema

_TURNS = 4
_MOST_TARGETS = 20
# What a template's field may have to be: text, a number, or something to loop over.
_FIELD_VALUES: tuple[object, ...] = ("1", 1, [])


class Refusal(NamedTuple):
    """`stage` is how many kinds of rule the request had passed. `reason` is the engine's word."""

    stage: int
    why: str
    reason: Reason = Reason.INVALID_INPUT


class Sampler:
    """`adapter` stands for one that a program supplies, in place of the policy's."""

    def __init__(
        self, name: str, operation: Operation, adapter: AdapterFacts | None = None
    ) -> None:
        self.name, self.operation = name, operation
        self._schema = None if operation.schema is None else compile_schema(operation.schema)
        self.targets, self.carries_key = adapter or bundled_facts(operation)
        self._allowed = self.matcher(*operation.targets)
        self._denied = self.matcher(*operation.deny_targets)
        self.recipients = lru_cache(maxsize=256)(self._recipients)

    def matcher(self, *globs: str) -> re.Pattern[str]:
        flags = re.IGNORECASE if adapter_rules(self.operation.adapter).folds_case else re.NOFLAG
        return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", flags)

    def denies(self, target: str) -> bool:
        if not all(map(str.isascii, (target, *self.operation.deny_targets))):
            # Only the policy knows which other spellings a denial stands for.
            return self.operation.denies(target)
        return bool(self._denied.match(target))

    def lists(self, target: str) -> bool:
        """Whether a glob of `targets` matches, whatever the denials say."""
        return bool(self._allowed.match(target))

    def allows(self, target: str) -> bool:
        return self.lists(target) and not self.denies(target)

    def build(self) -> Request | Refusal:
        """The first guess that is accepted, or why the best of them was not."""
        request = self.nearest()
        if not self._targets:
            why = "no allowed target was found" if self.operation.targets else "it lists no targets"
            return Refusal(-1, why, Reason.TARGET_NOT_ALLOWED)
        return self.refusal(request) or request

    def nearest(self) -> Request:
        """The guess that passes the most rules."""
        best, best_stage = Request(WORD, self.name, WORD), -1
        for request in self._guesses():
            refusal = self.refusal(request)
            if refusal is None:
                return request
            if refusal.stage > best_stage:
                best, best_stage = request, refusal.stage
        return best

    def accepted(self) -> Iterator[Request]:
        return (request for request in self._guesses() if self.refusal(request) is None)

    def refusal(self, request: Request) -> Refusal | None:
        return next(self.refusals(request), None)

    def require_accepted(self, sample: Request) -> None:
        """For a sample of the user's own."""
        if refusal := self.refusal(sample):
            raise RequestError(
                f"The policy does not accept the sample for {self.name}: {refusal.why}."
            )

    def refusals(self, request: Request) -> Iterator[Refusal]:
        """Each rule that the request breaks by itself, whatever the store holds."""
        operation, recipients = self.operation, self.recipients(request)
        if isinstance(recipients, Refusal):
            yield recipients
            return
        if self.denies(request.target) or not all(map(self.allows, recipients)):
            why = "its target or one of its recipients is not allowed"
            yield Refusal(4, why, Reason.TARGET_NOT_ALLOWED)
        longest = max(map(len, strings(request.payload)), default=0)
        if operation.max_text is not None and longest > operation.max_text:
            why = f"it has text longer than max_text, which is {operation.max_text}"
            yield Refusal(5, why, Reason.TEXT_TOO_LONG)
        for limit in operation.limits:
            if weight(request, limit) > limit.ceiling:
                yield Refusal(6, f"it is over the limit of {limit}", Reason.LIMIT_REACHED)

    def is_valid(self, request: Request) -> bool:
        """False if the engine must call the request `invalid_input`."""
        return not isinstance(self.recipients(request), Refusal)

    def needs_approval(self, request: Request) -> bool:
        """Of a valid request."""
        approval = self.operation.approval
        if approval is None or approval.field is None or approval.over is None:
            return approval is not None
        return amount(pick(request.payload, approval.field)) > approval.over

    def spoil(self, request: Request) -> tuple[Request, str] | None:
        """`request` with one change that the rule calls invalid, and that change in words."""
        fields = request.payload
        # The drill drops `requires`, and so would not call a change to these invalid.
        in_ids = {field for step in self.operation.requires for field in step.payload_fields}
        in_ids |= {field.partition(".")[0] for field in in_ids}
        without = (
            ({k: v for k, v in fields.items() if k != name}, f"without the field {name}")
            for name in fields
            if name not in in_ids
        )
        named = dict.fromkeys([*fields, *(self.operation.schema or {}).get("properties", ())])
        nested = (
            ({**fields, name: [[]]}, f"with a nested list as {name}")
            for name in named
            if name not in in_ids
        )
        for payload, how in (*without, *nested):
            spoilt = attrs.evolve(request, payload=payload)
            if not self.is_valid(spoilt):
                return spoilt, how
        return None

    def _recipients(self, request: Request) -> list[str] | Refusal:
        try:
            validate(request)
        except RequestError as error:
            return Refusal(0, str(error))
        try:
            if fault := self._schema and self._schema(request.payload):
                return Refusal(1, fault)
        except RecursionError:
            return Refusal(1, "the schema refers to itself without end", Reason.GUARD_ERROR)
        for field in self.operation.amount_fields:
            values = list(readings(request.payload, field))
            try:
                amount(values[0] if len(values) == 1 else MISSING)
            except ValueError as error:
                return Refusal(2, f"the payload's {field} {error}")
        try:
            for step in self.operation.requires:
                step.id_for(request)
            answer = self.targets(request) if self.targets else request.target
            recipients = [answer] if isinstance(answer, str) else list(dict.fromkeys(answer))
            for recipient in recipients:
                check_name("recipient", recipient)
        except RequestError as error:
            return Refusal(3, str(error))
        except Exception as error:
            why = f"the adapter's targets() raised {describe_error(error)}"
            return Refusal(3, why, Reason.GUARD_ERROR)
        return recipients or Refusal(3, "the request has no recipient")

    @cached_property
    def _targets(self) -> list[str]:
        guesses = [guess for glob in self.operation.targets for guess in glob_guesses(glob)]
        distinct = dict.fromkeys([*known_targets(self.name, self.operation), *guesses])
        return list(islice(filter(self.allows, distinct), _MOST_TARGETS))

    def _guesses(self) -> Iterator[Request]:
        for payload, target in product(self._payloads(), self._targets or [WORD]):
            yield Request(WORD, self.name, target, payload)

    def _payloads(self) -> list[dict[str, Any]]:
        operation, found = self.operation, []
        text, fields = {"text": WORD[: operation.max_text]}, needed_fields(operation)
        values = _FIELD_VALUES if fields else (None,)
        for turn, full, value in product(range(_TURNS), (False, True), values):
            guesser = Guesser(
                root=operation.schema or {}, max_text=operation.max_text, turn=turn, full=full
            )
            bare = guesser.payload()
            # The schema's guess for a field may not suit the template that reads it.
            for keep in (True, False) if fields else (True,):
                for field in fields:
                    if not keep or pick(bare, field) is MISSING:
                        bare = with_field(bare, field, value)
                # An action with nothing in it would show little, and an e-mail needs its text.
                bases = (bare, text | bare) if bare or operation.kind == "read" else (text, bare)
                for payload in (payload for base in bases for payload in self._with_amounts(base)):
                    if payload not in found:
                        found.append(payload)
        return found

    def _with_amounts(self, base: dict[str, Any]) -> Iterator[dict[str, Any]]:
        yield base
        for number, keep in product((1, "1", 0.01, "0.01", 0), (True, False)):
            payload = base
            for field in self.operation.amount_fields:
                if not (keep and type(pick(payload, field)) in (int, float)):
                    payload = with_field(payload, field, number)
            yield payload


def require_listed(policy: Policy, names: Sequence[str], samples: Sequence[Request]) -> None:
    for name in (*names, *(sample.operation for sample in samples)):
        if name not in policy.operations:
            advice = suggestion(name, policy.operations)
            raise PolicyError(f"The policy has no operation {printable(name, 80)}. {advice}")


def weight(request: Request, limit: Limit) -> Decimal:
    """How much of the limit a valid request uses."""
    return Decimal(1) if limit.sum is None else amount(pick(request.payload, limit.sum))


def with_field(data: Any, path: str, value: object) -> dict[str, Any]:
    """A copy of `data`, in which the field that `pick` reads at `path` has this value."""
    head, dot, rest = path.partition(".")
    if dot and path not in data and isinstance(inner := data.get(head, {}), dict):
        return {**data, head: with_field(inner, rest, value)}
    return {**data, path: copy.copy(value)}
