"""`engine.tool`, and what else of an outcome a framework may show a model."""

import asyncio
import inspect
import pickle
import traceback
import typing
from decimal import Decimal

import pytest

from actlatch import Engine, OutcomeError, Policy, Refused, StoreError
from actlatch.engine import runner_of

POLICY = """
mode = "live"
operations.refund = { targets = ["*"], approval = { field = "cents", over = 100 } }
"""
NAMES = {"id": "refund:{order}", "target": "{order}"}


@pytest.fixture
def engine(tmp_path):
    with Engine(Policy.parse(POLICY), store=tmp_path / "actlatch.db") as engine:
        yield engine


def test_a_tool_takes_the_arguments_of_an_action():
    tool, action = map(inspect.signature, (Engine.tool, Engine.action))
    assert tool.parameters == action.parameters


def test_a_tool_keeps_its_parameters_and_docstring_and_says_that_it_returns_text(engine):
    async def refund(order: "Decimal", *, cents: int = 5) -> int:
        """Refund an order."""

    tool = engine.tool("refund", **NAMES)(refund)
    assert (tool.__name__, tool.__doc__) == ("refund", "Refund an order.")
    assert str(inspect.signature(tool)) == "(order: decimal.Decimal, *, cents: int = 5) -> str"
    assert typing.get_type_hints(tool) == {"order": Decimal, "cents": int, "return": str}
    assert refund.__annotations__["return"] is int
    assert asyncio.run(tool(Decimal(1))).endswith("(Reference: refund:1)")


@pytest.mark.parametrize(
    ("result", "shown"),
    [("é", "é"), (0, "0"), (Decimal("1.50"), "1.50"), ({"to": ("Zoë",)}, '{"to": ["Zoë"]}')],
)
def test_a_replay_shows_the_result_as_the_first_answer_did(engine, result, shown):
    tool = engine.tool("refund", **NAMES)(lambda order, cents=1: result)
    assert [tool("A").partition("\nResult: ")[2] for _ in range(2)] == [shown, shown]


def test_a_tools_error_rules_apply(engine):
    tool = engine.tool("refund", **NAMES, refused=KeyError)(lambda order, cents=1: {}[order])
    assert tool("A").startswith("NOT DONE: The destination refused it.")


def test_a_failed_store_is_told_as_unknown_and_logged(engine, monkeypatch, caplog):
    def fail(_steps):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(runner_of(engine), "drive", fail)
    assert engine.tool("refund", **NAMES)(lambda order: None)("A").startswith("UNKNOWN")
    assert "The disk is full." in caplog.text


def test_no_repr_str_or_result_names_an_operators_command(engine):
    @engine.action("refund", **NAMES)
    def refund(order, cents=1):
        raise Refused if order == "failed" else OSError

    outcomes = [refund("held. A", 500), refund("failed"), refund("unknown")]
    listing = engine.tool("refund", **NAMES)(lambda order, cents=1: outcomes)("all")
    assert "refund:failed is failed" in listing
    assert "actlatch" not in listing
    engine.pause()
    for outcome in [*outcomes, refund("paused")]:
        error = pickle.loads(pickle.dumps(OutcomeError(outcome)))
        command = outcome.message[outcome.message.index("run: actlatch ") :]
        assert "".join(traceback.format_exception(error)).count(command) == 1
        for text in (repr(outcome), str(outcome), repr(error), str(error)):
            assert f"{outcome.id} is {outcome.state}" in text
            assert "actlatch" not in text
    assert "actlatch" not in repr([engine.list(), engine.show("refund:unknown"), engine.ledger()])
