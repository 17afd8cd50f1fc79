"""What the gateway makes of a tool's own schemas: their defaults, and their deadline."""

from typing import Annotated, Literal

import pydantic
import pytest

from support.gateway import Shop, text

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


class Style(pydantic.BaseModel):
    bold: bool = False
    size: int = 12


class Card(pydantic.BaseModel):
    kind: Literal["card"] = "card"
    fee: int = 1


class Bank(pydantic.BaseModel):
    kind: Literal["bank"] = "bank"
    fee: int = 2


class Send(pydantic.BaseModel):
    to: str
    then: str | None = None
    copies: int = 1
    style: Style = Style(size=10)
    title: Style | None = None
    parts: list[Style] = []
    named: dict[str, Style] = {}
    pay: Annotated[Card | Bank, pydantic.Field(discriminator="kind")] | None = None


SCHEMA = Send.model_json_schema()
ANA = {"to": "ana"}
BY_ID = 'options.id = "send:{to}"'
IDENTITIES = ["", BY_ID, 'options.repeat_key = "{to} {copies} {style}"']
SAME = [
    ({}, {"copies": 1.0, "then": None, "parts": []}),
    ({"copies": 2}, {"copies": 2, "style": {"size": 10}}),
    ({"style": {}}, {"style": {"size": 12, "bold": False}}),
    ({"title": {}}, {"title": {"size": 12}}),
    ({"parts": [{}, {"size": 3}]}, {"parts": [{"bold": False}, {"size": 3, "bold": False}]}),
    ({"named": {"a": {}}}, {"named": {"a": {"size": 12}}}),
    ({"pay": {"kind": "card"}}, {"pay": {"kind": "card", "fee": 1}}),
    ({"pay": {"kind": "bank", "fee": 2}}, {"pay": {"kind": "bank"}}),
    ({"pay": {"kind": "bank", "fee": 1}}, {"pay": {"kind": "bank", "fee": 1}, "copies": 1}),
]


@pytest.fixture(params=["world", pytest.param("postgres_world", marks=pytest.mark.long)])
def any_shop(request):
    return Shop(request.getfixturevalue(request.param))


def without_defaults(schema):
    """Under this, a call is stored as it is spelt, as version 0.1.0 stored every call."""
    if isinstance(schema, dict):
        return {key: without_defaults(item) for key, item in schema.items() if key != "default"}
    return schema


async def test_a_call_that_spells_out_a_default_is_a_repeat_and_any_other_value_is_not(shop):
    shop.declare(SCHEMA)
    async with shop.client() as client:
        for first, second in SAME:
            assert text(await client.call_tool("send", ANA | first)).startswith("number")
            again = text(await client.call_tool("send", ANA | second))
            assert again.startswith("ALREADY DONE"), second
            assert "new arguments" not in again
    assert [effect["arguments"] for effect in shop.effects] == [ANA | first for first, _ in SAME]


@pytest.mark.parametrize("rules", [*IDENTITIES[1:], 'options.repeat_key = "{to} {style.size}"'])
async def test_a_default_is_the_same_call_under_an_id_or_a_repeat_key(shop, rules):
    shop.declare(SCHEMA)
    spelt = ANA | {"copies": 1, "style": {"size": 10}}
    async with shop.client(rules) as client:
        await client.call_tool("send", spelt)
        assert text(await client.call_tool("send", ANA)).startswith("ALREADY DONE")
        assert [effect["arguments"] for effect in shop.effects] == [spelt]
        other = await client.call_tool("send", ANA | {"style": {}})
        assert text(other).startswith("NOT DONE" if rules == BY_ID else "number 2")


@pytest.mark.parametrize("rules", IDENTITIES)
async def test_a_call_that_was_stored_as_it_was_spelt_is_found_under_any_spelling(any_shop, rules):
    shop = any_shop
    spellings = [{}, {"copies": 1}, {"then": None, "style": {"size": 10}}, Send(to="").model_dump()]
    shop.declare(without_defaults(SCHEMA))
    async with shop.client(rules) as client:
        for n, spelling in enumerate(spellings):
            await client.call_tool("send", spelling | {"to": str(n)})
    shop.declare(SCHEMA)
    async with shop.client(rules) as client:
        for n in range(len(spellings)):
            for spelling in spellings:
                again = await client.call_tool("send", spelling | {"to": str(n)})
                assert text(again).startswith("ALREADY DONE"), (n, spelling)
        assert len(shop.effects) == len(spellings)
        shop.world.clock.advance(601)
        await client.call_tool("send", {"to": "1", "copies": 1})
        await client.call_tool("send", {"to": "1"})
    assert len(shop.effects) == len(spellings) + (rules != BY_ID)


@pytest.mark.parametrize("rules", IDENTITIES)
async def test_an_approval_that_was_stored_as_it_was_spelt_sends_once(shop, rules):
    rules += "\napproval = true"
    shop.declare(without_defaults(SCHEMA))
    async with shop.client(rules) as client:
        await client.call_tool("send", ANA | {"copies": 1})
    shop.declare(SCHEMA)
    async with shop.client(rules) as client:
        assert text(await client.call_tool("send", ANA)).startswith("NOT DONE YET")
        (held,) = shop.engine.list()
        shop.engine.approve(held.id)
        assert text(await client.call_tool("send", ANA)) == "number 1"
        assert text(await client.call_tool("send", ANA | {"copies": 1})).startswith("ALREADY DONE")
    assert [effect["arguments"] for effect in shop.effects] == [ANA]


async def test_run_approved_leaves_a_call_that_spelt_a_default_to_the_agent(shop):
    shop.declare(SCHEMA)
    async with shop.client("approval = true") as client:
        await client.call_tool("send", ANA | {"copies": 1})
        shop.engine.approve(shop.engine.list()[0].id)
        assert [outcome.reason for outcome in shop.engine.run_approved()] == ["adapter_missing"]
        assert not shop.effects
        assert text(await client.call_tool("send", ANA)) == "number 1"


async def test_a_default_that_refers_to_itself_or_is_in_doubt_merges_no_calls(shop):
    either = [{"properties": {name: {"default": 1}}} for name in "ab"]
    properties = {"next": {"$ref": "#", "default": {}}, "one": {"anyOf": either}}
    shop.declare({"type": "object", "properties": properties})
    calls = [{}, {"one": {"a": 1}}, {"one": {"b": 1}}, {"next": {"next": {"to": "ana"}}}]
    async with shop.client() as client:
        for call in calls * 2:
            await client.call_tool("send", call)
    assert [effect["arguments"] for effect in shop.effects] == calls


async def test_a_slow_input_schema_denies_and_a_slow_output_schema_is_unknown(shop, monkeypatch):
    monkeypatch.setattr("actlatch.policy.schema.deadline.LEAST_S", 0.05)
    levels = {f"n{n}": {"allOf": [{"$ref": f"#/$defs/n{n + 1}"}] * 2} for n in range(40)}
    shop.declare(
        {"type": "object", "properties": {"to": {"pattern": "^(a|aa)+$"}}},
        {"type": "object", "$ref": "#/$defs/n0", "$defs": levels | {"n40": {}}},
    )
    async with shop.client() as client:
        slow = text(await client.call_tool("send", {"to": "a" * 40 + "!"}))
        assert slow.startswith("NOT DONE")
        assert "ran out of time on the pattern" in slow
        assert not shop.effects
        assert text(await client.call_tool("send", {"to": "aa"})).startswith("UNKNOWN")
    assert len(shop.effects) == 1
