"""`--by`: who asks, and whose repeats are whose."""

import pytest

from actlatch import OperatorError
from support.gateway import text, until

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

HI = {"to": "ana", "text": "hi"}


async def said_to(shop, by, rules="", call=HI):
    async with shop.client(rules, by=by) as client:
        return text(await client.call_tool("send", call))


async def test_each_name_has_its_own_repeats(shop):
    said = [await said_to(shop, by) for by in (None, "ann", "bo", "Ann")]
    assert [each[:8] for each in said] == ["number 1", "number 2", "number 3", "ALREADY "]


@pytest.mark.parametrize("rules", ['options.id = "hi:{to}"', 'options.repeat_key = "{to}"'])
async def test_an_id_or_a_repeat_key_of_the_policys_is_the_same_for_all(shop, rules):
    assert await said_to(shop, "ann", rules) == "number 1"
    assert (await said_to(shop, "bo", rules)).startswith("ALREADY DONE")


async def test_an_unknown_that_was_stored_without_a_name_still_blocks(shop):
    rules, call = "stop_on_unknown = false", {**HI, "then": "error"}
    await said_to(shop, None, rules, call)
    assert (await said_to(shop, "ann", rules, call)).startswith("UNKNOWN")
    shop.engine.resolve(shop.engine.list()[0].id, "complete", "It arrived.")
    assert (await said_to(shop, "ann", rules, call)).startswith("ALREADY DONE")
    assert len(shop.effects) == 1


@pytest.mark.long
async def test_a_call_without_a_name_that_was_confirmed_late_is_not_sent_again(shop):
    rules, call = 'timeout = "3s"', {**HI, "then": "hang"}
    async with shop.client(rules) as client:
        assert text(await client.call_tool("send", call)).startswith("UNKNOWN")
        shop.go()
        await until(lambda: shop.engine.list(state="confirmed"))
    assert (await said_to(shop, "ann", rules, call)).startswith("ALREADY DONE")
    assert len(shop.effects) == 1


async def test_the_requester_cannot_approve(shop):
    rules = 'approval = { approvers = ["ann", "bo"] }'
    await said_to(shop, "ann", rules)
    (held,) = shop.engine.list()
    with pytest.raises(OperatorError, match="ann asked for it"):
        shop.engine.approve(held.id, by="ann")
    shop.engine.approve(held.id, by="bo")
    assert await said_to(shop, "ann", rules) == "number 1"
