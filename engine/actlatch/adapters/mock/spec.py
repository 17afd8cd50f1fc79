"""The mock adapter, as the registry knows it."""

from collections.abc import Iterator, Mapping
from typing import Any

from actlatch.adapters.mock.adapter import ForgetfulMock
from actlatch.adapters.spec import AdapterSpec, Changes
from actlatch.model.states import Mode
from actlatch.policy.operation import Operation


class MockSpec(AdapterSpec):
    is_mock = True

    def read_options(self, table: Mapping[str, Any], kind: str, where: str) -> None:
        """Options are ignored, so that one word switches an operation to the mock and back."""

    def make(self, operation: Operation) -> object:
        return ForgetfulMock()

    def changes(self, old: Operation, new: Operation, names: list[str]) -> Changes:
        yield "neutral", "The options changed, and the mock adapter ignores them."

    def warnings(self, operation: Operation, mode: Mode) -> Iterator[str]:
        if mode is Mode.LIVE:
            yield "has the mock adapter in live mode: it uses live ids up, and sends nothing"


SPEC = MockSpec()
