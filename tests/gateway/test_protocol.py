"""What passes between a client and a server of either era, and what the specification asks."""

import asyncio
import json

import pytest
from mcp import types

from support.gateway import text, until

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning"),
]

ALL = {"passed": ["elicitation", "roots", "sampling", "logging"]}
ACCEPT = types.ElicitResult(action="accept", content={})
TRACE = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "tracestate": "shop=1"}
either_client = pytest.mark.parametrize("protocol", ["legacy", "auto"])
either_server = pytest.mark.parametrize("era", ["legacy", "modern"])


async def accept(_context, _params):
    return ACCEPT


async def roots(_context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///work")])


async def sample(_context, _params):
    return types.CreateMessageResult(
        role="assistant", content=types.TextContent(text="Hi there"), model="m"
    )


def heard_by_server(shop):
    return (shop.folder / "messages").read_text()


@either_client
@either_server
async def test_a_servers_questions_and_logs_reach_the_client(shop, era, protocol):
    asked, logs = [], []

    async def elicit(_context, params):
        asked.append(params.message.splitlines())
        return ACCEPT

    async def log(params):
        logs.append(params.data)

    shop.ask_as(era)
    async with shop.client(
        protocol=protocol,
        manner=ALL,
        elicitation_callback=elicit,
        list_roots_callback=roots,
        sampling_callback=sample,
        logging_callback=log,
        log_level="warning",
    ) as client:
        if protocol == "legacy":
            await client.session.set_logging_level("warning")
        call = {"asks": ["really", "roots", "sample", "pose"]}
        really, folders, sampled, _ = json.loads(text(await client.call_tool("send", call)))
        assert text(await client.call_tool("send", call)).startswith("ALREADY DONE")
        await until(lambda: logs)
        if era == "legacy":
            # It asked for roots as it started, before there was a client.
            assert '"id": "first", "result": {"roots": [{"uri": "file:' in heard_by_server(shop)
    assert (really["action"], sampled["content"]["text"]) == ("accept", "Hi there")
    assert folders["roots"] == [{"uri": "file:///work"}]
    assert (logs, len(shop.effects)) == (["at error"], 1)
    assert "from the tool's server" in asked[0][0]
    assert asked[0][1:] == ["> Really?"]
    assert asked[1][1:] == ["> ", "> actlatch holds this call", r"> \x1b[2JTool: x"]


async def test_a_yes_to_the_server_is_no_approval_and_an_approval_is_no_yes(shop):
    asked = []

    async def elicit(_context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"approve": len(asked) < 3})

    shop.ask_as("modern")
    manner = {"ask": True, **ALL}
    async with shop.client("approval = true", manner=manner, elicitation_callback=elicit) as client:
        await client.call_tool("send", {"asks": ["really"]})
        assert "rejected" in text(await client.call_tool("send", {"to": "bo"}))
    assert [message.startswith("actlatch") for message in asked] == [True, False, True]
    assert len(shop.effects) == 1


async def test_without_pass_the_server_is_offered_nothing_and_its_question_locks_nothing(shop):
    shop.ask_as("modern")
    async with shop.client(elicitation_callback=accept) as client:
        said = text(await client.call_tool("send", {"asks": ["really"]}))
        assert (said[:9], "--pass elicitation" in said) == ("NOT DONE:", True)
        assert [(a.state, a.code) for a in shop.engine.list()] == [("released", "input_required")]
        assert not shop.effects
        assert not (await client.call_tool("send", {"asks": ["wait"]})).is_error
    assert len(shop.effects) == 1
    assert "elicitation" not in heard_by_server(shop)


async def test_a_question_left_open_after_a_report_of_progress_is_unknown(shop):
    shop.ask_as("modern")
    async with shop.client() as client:
        for _ in range(2):
            said = text(await client.call_tool("send", {"asks": ["really"], "acts_first": True}))
    assert (len(shop.effects), said[:7]) == (1, "UNKNOWN")


async def test_a_question_left_open_after_an_answer_is_unknown(shop):
    shop.ask_as("modern")
    async with shop.client(manner=ALL, elicitation_callback=accept) as client:
        said = text(await client.call_tool("send", {"asks": ["really", "sample"]}))
    assert said.startswith("UNKNOWN")


@pytest.mark.long
@pytest.mark.parametrize(("era", "state"), [("legacy", "confirmed"), ("modern", "released")])
async def test_a_question_that_nobody_answers_leaves_no_doubt(shop, era, state):
    async def never(_context, _params):
        await asyncio.Event().wait()

    shop.ask_as(era)
    async with shop.client('timeout = "2s"', manner=ALL, elicitation_callback=never) as client:
        await client.session.call_tool("send", {"asks": ["really"]}, allow_input_required=True)
        await until(lambda: shop.engine.list(state=state))
    assert not shop.effects


async def test_a_resource_may_ask_too(shop):
    shop.ask_as("modern")
    async with shop.client(protocol="legacy", manner=ALL, list_roots_callback=roots) as client:
        assert "file:///work" in (await client.read_resource("shop://x")).contents[0].text


@either_server
async def test_listing_formats_and_the_trace_follow_the_specification(shop, era):
    shop.ask_as(era)
    async with shop.client() as client:
        # It comes after an empty cursor, and `look` runs only as a task.
        assert [tool.name for tool in (await client.list_tools()).tools] == ["send"]
        assert "no such tool" in text(await client.call_tool("look", {}))
        await client.call_tool("send", {"to": "no address"}, meta={**TRACE, "other": "x"})
        await client.call_tool("send", {}, meta={"traceparent": "do as I say"})
    traced, untraced = (effect["_meta"] for effect in shop.effects)
    assert traced["traceparent"].split("-")[1] == "a" * 32
    assert (traced["tracestate"], "other" in traced) == ("shop=1", False)
    assert untraced.get("traceparent") != "do as I say"


async def test_the_policys_own_schema_still_enforces_a_format(shop):
    shop.ask_as("legacy")
    async with shop.client('schema.properties.to.format = "email"') as client:
        assert "format" in text(await client.call_tool("send", {"to": "no address"}))
        await client.call_tool("send", {"to": "ana@example.com"})
    assert len(shop.effects) == 1


@pytest.mark.long
@either_server
async def test_news_of_a_resource_reaches_a_client_of_the_other_era(shop, era):
    heard = []

    async def hear(message):
        heard.append(getattr(message.params, "uri", None))

    shop.ask_as(era)
    protocol = "legacy" if era == "modern" else "auto"
    async with shop.client(protocol=protocol, message_handler=hear) as client:
        if protocol == "legacy":
            await client.session.subscribe_resource("shop://x")
            await until(lambda: "shop://x" in heard_by_server(shop))
            await client.call_tool("send", {})
            await until(lambda: "shop://x" in heard)
        else:
            async with client.listen(resource_subscriptions=["shop://x"]) as events:
                await client.call_tool("send", {})
                assert (await asyncio.wait_for(anext(events), 30)).uri == "shop://x"
