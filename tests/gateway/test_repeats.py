"""Which calls are the same one, counted at the server."""

import asyncio

import pytest

from actlatch import Engine, Request
from actlatch.gateway import repeats
from actlatch.run import steps
from actlatch.run.instructions import Sleep
from actlatch.store.base import Transaction
from support.gateway import Shop, text, until

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

HI = {"to": "ana", "text": "private words"}
FAILING = {**HI, "then": "error"}
BY_RECIPIENT = 'options.repeat_key = "{to}"'


@pytest.fixture(params=["world", pytest.param("postgres_world", marks=pytest.mark.long)])
def shop(request):
    return Shop(request.getfixturevalue(request.param))


async def test_a_repeat_is_replayed_across_a_restart_until_the_window_ends(shop):
    async with shop.client() as client:
        first = await client.call_tool("send", HI)
    shop.world.clock.advance(500)
    async with shop.client() as client:
        again = await client.call_tool("send", dict(reversed(HI.items())))
        assert len(shop.effects) == 1
        assert text(again).startswith("ALREADY DONE")
        assert (again.is_error, again.content[1:]) == (False, first.content)
        assert again.structured_content == first.structured_content
        # The repeat did not start the window again.
        shop.world.clock.advance(101)
        assert text(await client.call_tool("send", HI)) == "number 2"
        assert text(await client.call_tool("send", {**HI, "text": "other"})) == "number 3"
    assert [row.replayed for row in shop.engine.ledger()] == [False, True, False, False]
    assert not shop.world.holds("private words")
    assert shop.world.holds("number 3")


async def test_an_unknown_never_ages_out_and_the_window_runs_from_its_confirmation(shop):
    call = {**HI, "then": "error"}
    async with shop.client("stop_on_unknown = false") as client:
        await client.call_tool("send", call)
        shop.world.clock.advance(10**7)
        assert text(await client.call_tool("send", call)).startswith("UNKNOWN")
        shop.engine.resolve(shop.engine.list()[0].id, "complete", "seen")
        # There is no result to give, and the client would refuse a success without one.
        settled = await client.call_tool("send", call)
        assert (settled.is_error, text(settled)[:12]) == (True, "ALREADY DONE")
        assert len(shop.effects) == 1
        shop.world.clock.advance(601)
        await client.call_tool("send", call)
    assert len(shop.effects) == 2


async def test_a_repeat_with_other_arguments_is_replayed_and_says_so(shop):
    async with shop.client(BY_RECIPIENT) as client:
        await client.call_tool("send", HI)
        again = await client.call_tool("send", {**HI, "text": "reworded"})
        assert text(again).startswith("ALREADY DONE")
        assert "new arguments were not used" in text(again)
        assert again.structured_content["n"] == len(shop.effects) == 1
        assert "new arguments" not in text(await client.call_tool("send", HI))
        assert text(await client.call_tool("send", {"to": "ben"})) == "number 2"
    assert [row.reason for row in shop.engine.ledger()] == [None] * 4


async def declared_safe(shop, client):
    await client.call_tool("send", FAILING)
    return shop.engine.resolve(shop.engine.list()[0].id, "safe", "not there")


async def test_corrected_arguments_get_the_next_id_and_leave_the_first_as_it_was(shop):
    rules = 'targets = ["ana"]\noptions = { target = "{to}", repeat_key = "{text}" }'
    async with shop.client(rules) as client:
        first = shop.engine.show((await declared_safe(shop, client)).id)
        assert "not allow this target" in text(await client.call_tool("send", {**HI, "to": "eve"}))
        assert text(await client.call_tool("send", HI)) == "number 2"
        assert text(await client.call_tool("send", FAILING)).startswith("ALREADY DONE")
    assert [effect["arguments"] for effect in shop.effects] == [FAILING, HI]
    assert shop.engine.show(first.id) == first
    assert [action.state for action in shop.engine.list()] == ["released", "confirmed"]
    assert shop.engine.audit() == []


async def test_a_late_confirmation_after_safe_stops_a_corrected_call_and_tells_the_model(shop):
    rules = f'{BY_RECIPIENT}\napproval = {{ field = "order", over = 5 }}'
    corrected = {**HI, "order": 9}
    async with shop.client(rules) as slow, shop.client(rules) as client:
        late = asyncio.create_task(slow.call_tool("send", {**HI, "order": 1, "then": "hang"}))
        await until(lambda: shop.effects)
        shop.world.clock.advance(100)
        shop.engine.resolve(shop.engine.list()[0].id, "safe", "not there")
        assert text(await client.call_tool("send", corrected)).startswith("NOT DONE YET")
        shop.go()
        await late
        shop.engine.approve(shop.engine.list()[-1].id)
        told = text(await client.call_tool("send", corrected))
    assert told.startswith("ALREADY DONE")
    assert "new arguments were not used" in told
    assert len(shop.effects) == 1


@pytest.mark.parametrize("calls", [(FAILING, HI), (HI, FAILING)])
async def test_a_released_call_and_its_correction_are_not_both_sent_in_a_race(
    shop, monkeypatch, calls
):
    rules = f"stop_on_unknown = false\n{BY_RECIPIENT}"
    waiting, go, judge = [], [], steps._judge

    def stall_the_first(run, action):
        if not waiting:
            waiting.append(run)
            while not go:
                yield Sleep(0.01)
        yield from judge(run, action)

    async with shop.client(rules) as client:
        await declared_safe(shop, client)
        monkeypatch.setattr(steps, "_judge", stall_the_first)
        overtaken = asyncio.create_task(client.call_tool("send", calls[0]))
        await until(lambda: waiting)
        await client.call_tool("send", calls[1])
        go.append(True)
        assert "new arguments were not used" in text(await overtaken)
    assert [effect["arguments"] for effect in shop.effects] == [FAILING, calls[1]]


async def test_a_repeat_does_not_outlive_its_window_by_waiting_for_its_turn(shop):
    async with shop.client('options.repeat_window = "20s"') as client:
        await client.call_tool("send", HI)
        slow = asyncio.create_task(client.call_tool("send", {"to": "ben", "then": "hang"}))
        await until(lambda: len(shop.effects) == 2)
        again = asyncio.create_task(client.call_tool("send", HI))
        await until(lambda: shop.calls._turns["send"]._waiters)
        shop.world.clock.advance(21)
        shop.go()
        await slow
        assert text(await again).startswith("ALREADY DONE")
        assert text(await client.call_tool("send", HI)) == "number 3"


async def test_a_released_business_id_keeps_its_arguments(shop):
    async with shop.client('options.id = "mail:{to}"') as client:
        await declared_safe(shop, client)
        first = shop.engine.show("mail:ana")
        assert "Only that first call" in text(await client.call_tool("send", HI))
        assert (shop.engine.show("mail:ana"), len(shop.effects)) == (first, 1)
        await client.call_tool("send", FAILING)
    assert len(shop.effects) == 2


async def test_the_operator_is_told_that_only_the_agent_sends_an_approved_call(shop):
    async with shop.client("approval = true") as client:
        await client.call_tool("send", HI)
        with Engine(shop.engine.policy, store=shop.world.store()) as operator:
            approved = operator.approve(operator.list()[0].id)
            (tried,) = operator.run_approved()
            direct = operator.run(Request("mine", "send", "send", HI))
        assert approved.message.endswith("To send it, ask the agent to make the same call again.")
        for outcome in (tried, direct):
            assert "only an agent's call through `actlatch mcp`" in outcome.message
        assert shop.effects == []
        assert text(await client.call_tool("send", HI)) == "number 1"


@pytest.mark.parametrize("second", [HI, {**HI, "text": "reworded"}])
async def test_a_held_call_is_sent_as_approved_when_the_model_calls_again(shop, second):
    async with shop.client(f"approval = true\n{BY_RECIPIENT}") as client:
        held = await client.call_tool("send", HI)
        assert (held.is_error, text(held)[:12]) == (True, "NOT DONE YET")
        shop.world.clock.advance(3600)
        assert text(await client.call_tool("send", second)).startswith("NOT DONE YET")
        (action,) = shop.engine.list()
        shop.engine.approve(action.id)
        assert shop.effects == []
        done = await client.call_tool("send", second)
        assert not done.is_error
        assert ("new arguments were not used" in text(done)) == (second != HI)
        await client.call_tool("send", second)
    assert [effect["arguments"] for effect in shop.effects] == [HI]


@pytest.mark.long
async def test_a_tool_call_with_an_id_is_replayed_beyond_any_repeat_window(shop):
    async with shop.client('options.id = "refund:{order}"') as client:
        await client.call_tool("send", {**HI, "order": 17})
        shop.world.clock.advance(10**7)
        assert text(await client.call_tool("send", {**HI, "order": 17})).startswith("ALREADY DONE")
        other = await client.call_tool("send", {"to": "ben", "order": "17"})
        assert (other.is_error, "already done with other details" in text(other)) == (True, True)
        assert "order must be given" in text(await client.call_tool("send", HI))
    assert [action.id for action in shop.engine.list()] == ["refund:17"]
    assert len(shop.effects) == 1


@pytest.mark.long
async def test_racing_gateways_send_once_in_each_window(shop):
    rules = f"stop_on_unknown = false\n{BY_RECIPIENT}"
    async with shop.client(rules) as one, shop.client(rules) as other:
        for window in (1, 2, 3):
            calls = (
                client.call_tool("send", {**HI, "text": str(n)})
                for n, client in enumerate([one, other] * 3)
            )
            results = await asyncio.gather(*calls)
            assert [result.structured_content["n"] for result in results] == [window] * 6
            shop.world.clock.advance(601)
    assert len(shop.effects) == 3


@pytest.mark.long
async def test_a_reworded_call_waits_for_another_gateways_call_and_stops_at_its_unknown(shop):
    async with shop.client() as one, shop.client() as other:
        first = asyncio.create_task(one.call_tool("send", {**HI, "then": "hang"}))
        await until(lambda: shop.effects)
        second = asyncio.create_task(other.call_tool("send", {**HI, "text": "reworded"}))
        await asyncio.sleep(0.2)
        first.cancel()
        assert "may have happened" in text(await second)
    assert len(shop.effects) == 1


@pytest.mark.parametrize("count", [0, 1, 2, 3, 8, 1000, 10**9])
def test_the_newest_id_of_a_repeated_call_takes_few_queries_to_find(count):
    asked = []

    class Rows(Transaction):
        def execute(self, _sql, values):
            asked.append(int(values[1].split(":")[1]))
            return self

        def fetchall(self):
            return [("s",)] if 1 <= asked[-1] <= count else []

    assert repeats._newest(Rows(), "live", "s") == count
    assert len(asked) <= 2 * count.bit_length() + 1
