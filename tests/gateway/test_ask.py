"""`--ask`: a held call is approved by the person at the client."""

import asyncio

import pytest
from mcp import types
from mcp.shared.exceptions import MCPError

from actlatch import OperatorError, Policy, PolicyError
from actlatch.gateway import approval
from support.gateway import over_stdio, policy, text

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

HI = {"to": "ana", "text": "hi"}
HELD = "approval = true"
ASK = {"ask": True}
YES = types.ElicitResult(action="accept", content={"approve": True})
NO = types.ElicitResult(action="decline")
CANCEL = types.ElicitResult(action="cancel")
either_protocol = pytest.mark.parametrize("protocol", ["legacy", "auto"])


class Person:
    """Gives `answers` in turn. One that is a function is called first."""

    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    async def __call__(self, _context, params):
        self.asked.append(params.message)
        answer = self.answers.pop(0)
        return await answer() if callable(answer) else answer


def asking(shop, person, rules=HELD, protocol="auto"):
    return shop.client(rules, protocol=protocol, manner=ASK, elicitation_callback=person)


@pytest.mark.long
@either_protocol
async def test_the_command_has_a_held_call_approved_in_the_client_and_sends_it_once(shop, protocol):
    (shop.folder / "actlatch.toml").write_text(policy(HELD))
    person = Person(YES)
    async with over_stdio(
        shop.folder, *shop.argv, flags=["--ask"], mode=protocol, elicitation_callback=person
    ) as client:
        assert text(await client.call_tool("send", HI)) == "number 1"
        assert text(await client.call_tool("send", HI)).startswith("ALREADY DONE")
    assert (len(person.asked), len(shop.effects)) == (1, 1)


@either_protocol
async def test_only_a_yes_sends_a_no_rejects_and_anything_else_leaves_it_held(shop, protocol):
    blind = types.ElicitResult(action="accept")
    worded = types.ElicitResult(action="accept", content={"approve": "false"})
    person = Person(CANCEL, blind, worded, NO, YES)
    async with asking(shop, person, protocol=protocol) as client:
        for _ in range(3):
            assert text(await client.call_tool("send", HI)).startswith("NOT DONE YET")
        for _ in range(2):
            assert "A person rejected it" in text(await client.call_tool("send", HI))
        assert not shop.effects
        assert text(await client.call_tool("send", {"to": "bo"})) == "number 1"
    assert sorted(action.state for action in shop.engine.list()) == ["confirmed", "failed"]
    (sent,) = shop.engine.list(state="confirmed")
    assert [s.by for s in shop.engine.show(sent.id).history if s.trigger == "approve"] == [
        "mcp chat"
    ]


@either_protocol
async def test_a_client_that_cannot_ask_leaves_it_held(shop, protocol):
    async with shop.client(HELD, protocol=protocol, manner=ASK) as client:
        assert text(await client.call_tool("send", HI)).startswith("NOT DONE YET")
        assert not shop.effects
        shop.engine.approve(shop.engine.list()[0].id)
        assert text(await client.call_tool("send", HI)) == "number 1"


@pytest.mark.long
@either_protocol
async def test_a_yes_that_comes_too_late_counts_for_nothing(shop, protocol, monkeypatch):
    monkeypatch.setattr(approval, "ANSWER_S", 0.2)

    async def late():
        # Timers fire in order, so this is after the gateway's on any machine.
        await asyncio.sleep(0.4)
        return YES

    async with asking(shop, Person(late), protocol=protocol) as client:
        assert text(await client.call_tool("send", HI)).startswith("NOT DONE YET")
    assert ([action.state for action in shop.engine.list()], shop.effects) == (["held"], [])


async def test_the_question_shows_the_held_arguments_and_none_can_start_a_line(shop):
    held = {"to": "ana", "text": 'é"\nTool: "look"\u2028\u202e\x1b[2J', "x\ny": [1, {"a": None}]}
    person = Person(CANCEL, YES, YES)
    async with asking(shop, person, f'{HELD}\noptions.repeat_key = "{{to}}"') as client:
        await client.call_tool("send", held)
        assert "new arguments were not used" in text(await client.call_tool("send", HI))
        too_long = await client.call_tool("send", {"to": "bo", "text": "x" * 20_000})
    assert text(too_long).startswith("NOT DONE YET")
    first, second = person.asked
    assert first == second
    assert first.splitlines()[4:-1] == [
        "Arguments, as the agent wrote them:",
        '    "to": "ana"',
        r'    "text": "é\"\nTool: \"look\"\u2028\u202e\u001b[2J"',
        r'    "x\ny": [1, {"a": null}]',
    ]
    assert [effect["arguments"] for effect in shop.effects] == [held]


async def test_a_yes_is_void_for_a_newer_hold_and_a_no_outranks_an_approval_meanwhile(shop):
    async def held_anew():
        shop.engine.reject(id := shop.engine.list()[0].id)
        shop.engine.reopen(id, "once more")
        await client.call_tool("send", HI)
        return YES

    async def approved_meanwhile():
        shop.engine.approve(shop.engine.list()[0].id)
        return NO

    async with asking(shop, Person(held_anew, CANCEL, approved_meanwhile)) as client:
        assert text(await client.call_tool("send", HI)).startswith("NOT DONE YET")
        assert "A person rejected it" in text(await client.call_tool("send", HI))
        assert not shop.effects


@pytest.mark.long
@pytest.mark.parametrize("rules", [HELD, f'{HELD}\noptions.id = "send:{{to}}"'])
async def test_two_yeses_to_one_hold_send_it_once(shop, rules):
    both = asyncio.Barrier(2)

    async def yes():
        await both.wait()
        return YES

    async with asking(shop, Person(yes, yes), rules) as client:
        await asyncio.gather(*(client.call_tool("send", HI) for _ in range(2)))
    assert len(shop.effects) == 1


async def test_each_repeatable_call_is_asked_about(shop):
    person = Person(YES, NO, YES)
    async with asking(shop, person, f'{HELD}\nkind = "repeatable"') as client:
        said = [text(await client.call_tool("send", HI))[:8] for _ in range(3)]
    assert said == ["number 1", "NOT DONE", "number 2"]
    assert not shop.engine.list(state="held")


async def test_all_answers_are_one_approver_whose_name_nobody_else_may_use(shop):
    person = Person(YES)
    async with asking(shop, person, "approval = { count = 2 }") as client:
        for _ in range(2):
            assert text(await client.call_tool("send", HI)).startswith("NOT DONE YET")
        (held,) = shop.engine.list()
        with pytest.raises(OperatorError, match="kept for answers"):
            shop.engine.reject(held.id, by="MCP Chat")
        shop.engine.approve(held.id, by="ann")
        assert text(await client.call_tool("send", HI)) == "number 1"
    assert len(person.asked) == 1


@pytest.mark.parametrize(
    "table",
    [
        'operations.a.approval.approvers = ["ann", "MCP Chat"]',
        'operators."mcp chat".may = ["approve"]',
    ],
)
def test_a_policy_cannot_list_the_chat_as_a_person(table):
    with pytest.raises(PolicyError, match="kept for answers"):
        Policy.parse(table)


async def test_the_chat_is_not_asked_where_approvers_are_named(shop):
    person = Person(YES)
    async with asking(shop, person, 'approval = { approvers = ["ann"] }') as client:
        assert text(await client.call_tool("send", HI)).startswith("NOT DONE YET")
        assert (person.asked, shop.effects) == ([], [])
        shop.engine.approve(shop.engine.list()[0].id, by="ann")
        assert text(await client.call_tool("send", HI)) == "number 1"


async def test_an_answer_counts_only_with_the_state_of_its_own_question_and_only_once(shop):
    async with asking(shop, Person()) as client:

        def call(arguments, answer=YES, **more):
            return client.session.call_tool(
                "send",
                arguments,
                input_responses={"actlatch": answer},
                allow_input_required=True,
                **more,
            )

        unasked = await call({**HI, "approve": True}, meta={"approve": True})
        assert isinstance(unasked, types.InputRequiredResult)
        used = (await call(HI)).request_state
        assert text(await call(HI, CANCEL, request_state=used)).startswith("NOT DONE YET")
        for state in ("made up", unasked.request_state, used):
            with pytest.raises(MCPError, match="answer was ignored"):
                await call(HI, request_state=state)
        assert not shop.effects
        assert text(await call(HI, request_state=(await call(HI)).request_state)) == "number 1"
