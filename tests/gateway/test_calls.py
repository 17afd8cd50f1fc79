"""What reaches the server, and what the model is told."""

import asyncio
import os
import signal

import pytest
from mcp import types
from mcp.shared.exceptions import MCPError

from actlatch import PolicyError, StoreError
from actlatch.run import call_results
from support import raising
from support.gateway import text, until

pytestmark = pytest.mark.anyio

HI = {"to": "ana", "text": "hi"}


@pytest.mark.parametrize("protocol", ["auto", pytest.param("legacy", marks=pytest.mark.long)])
async def test_listed_tools_resources_and_prompts_pass_whole_and_nothing_else(shop, protocol):
    async with shop.client(protocol=protocol) as client:
        send, look = (await client.list_tools()).tools
        assert (send.name, send.description, look.name) == ("send", "Send it.", "look")
        assert (send.input_schema["required"], send.output_schema["required"]) == (["to"], ["n"])
        assert client.instructions == "Be brief."
        assert (await client.list_resources()).resources[0].name == "hours"
        assert (await client.read_resource("shop://hours")).contents[0].text == "9 to 5"
        assert (await client.list_prompts()).prompts[0].name == "greet"
        assert (await client.get_prompt("greet")).messages[0].content.text == "Hi"
        for name in ("wipe", 'odd."[x]*', "approve", ""):
            refused = await client.session.call_tool(name, {})
            assert (refused.is_error, text(refused)[:9]) == (True, "NOT DONE:")
        with pytest.raises(MCPError, match="not found"):
            await client.session.send_request(
                types.Request[dict, str](method="shop/wipe", params={}), types.EmptyResult
            )
        assert shop.effects == []
        result = await client.call_tool("send", {**HI, "order": None}, meta={"shop/to": "ceo"})
    assert [part.type for part in result.content] == ["text", "image"]
    assert (result.structured_content, result.meta["shop/till"]) == ({"n": 1, "note": None}, 4)
    assert shop.effects[0]["arguments"] == {**HI, "order": None}
    assert "shop/to" not in shop.effects[0]["_meta"]
    assert "shop/wipe" not in (shop.folder / "methods").read_text()


@pytest.mark.parametrize(("mode", "reads"), [("dry-run", 2), ("read-only", 2), ("mock", 0)])
async def test_only_live_mode_sends_and_no_other_reads_as_success(shop, mode, reads):
    async with shop.client(mode=mode) as client:
        for _ in range(2):
            result = await client.call_tool("send", HI)
            assert (result.is_error, text(result)[:9]) == (True, "NOT DONE:")
            assert (await client.call_tool("look", HI)).is_error == (not reads)
    assert [effect["name"] for effect in shop.effects] == ["look"] * reads


@pytest.mark.parametrize(
    ("then", "code"),
    [
        ("error", "tool_error"),
        ("rpc_error", "rpc_error_-32603"),
        ("bad_output", "bad_output"),
        ("die", "server_gone"),
        pytest.param("hang", None, marks=pytest.mark.long),
    ],
)
async def test_a_failure_after_the_effect_is_unknown_and_stops_a_reworded_retry(shop, then, code):
    call = {**HI, "then": then}
    async with shop.client("" if code else 'timeout = "500ms"') as client:
        first = await client.call_tool("send", call)
        again = await client.call_tool("send", call)
        reworded = await client.call_tool("send", {**HI, "text": "hello"})
        await until(lambda: shop.effects)
    assert all(result.is_error for result in (first, again, reworded))
    assert text(first)[:7] == text(again)[:7] == "UNKNOWN"
    assert "may have happened" in text(reworded)
    assert len(shop.effects) == 1
    (action,) = shop.engine.list(state="unknown")
    assert action.code == code if code else action.reason == "unknown_after_timeout"
    assert ("s3cret" in text(first)) == then.endswith("error")
    assert not shop.world.holds("s3cret")


@pytest.mark.long
async def test_a_late_answer_settles_a_timeout(shop):
    call = {**HI, "then": "hang"}
    async with shop.client('timeout = "3s"') as client:
        assert text(await client.call_tool("send", call)).startswith("UNKNOWN")
        shop.go()
        await until(lambda: shop.engine.list(state="confirmed"))
        assert (await client.call_tool("send", call)).structured_content["n"] == 1


@pytest.mark.long
async def test_a_cancel_is_unknown_and_the_server_hears_of_it(shop):
    async with shop.client(protocol="legacy") as client:
        call = asyncio.create_task(client.call_tool("send", {**HI, "then": "hang"}))
        await until(lambda: shop.effects)
        call.cancel()
        await until(lambda: shop.engine.list(reason="unknown_after_cancel"))
        await until(lambda: "cancelled" in (shop.folder / "methods").read_text())


async def test_a_call_to_a_server_known_dead_is_not_sent_and_goes_after_a_restart(shop):
    async with shop.client() as client:
        os.kill(shop.about["pid"], signal.SIGKILL)
        assert (await client.call_tool("look", HI)).is_error
        said = text(await client.call_tool("send", HI))
    assert (said[:9], "restarts it" in said) == ("NOT DONE:", True)
    assert [(a.state, a.code) for a in shop.engine.list()] == [("released", "server_gone")]
    async with shop.client() as client:
        assert text(await client.call_tool("send", HI)) == "number 1"


async def test_a_denial_or_bad_input_reaches_nothing_and_leaves_no_doubt(shop):
    async with shop.client('targets = ["team-*"]\noptions.target = "team-{order}"') as client:
        for arguments, words in [
            ({"order": "a"}, "'to' is a required"),
            ({"to": 5, "order": "a"}, "payload.to breaks"),
            (HI, "order must be given"),
            ({**HI, "order": {"a": 1}}, "as text or a number"),
            ({**HI, "order": "a\nb"}, "line break"),
        ]:
            assert words in text(await client.call_tool("send", arguments))
        shop.engine.pause()
        assert "paused" in text(await client.call_tool("send", {**HI, "order": "a"}))
        assert "paused" in text(await client.call_tool("look", HI))
        shop.engine.resume()
        assert text(await client.call_tool("send", {**HI, "order": "a"})) == "number 1"
    assert [row.state for row in shop.engine.ledger()] == ["denied"] * 7 + ["confirmed"]


async def test_the_target_comes_from_the_arguments(shop):
    async with shop.client('targets = ["ana"]\noptions.target = "{to}"') as client:
        assert "does not allow this target" in text(await client.call_tool("send", {"to": "ceo"}))
        assert text(await client.call_tool("send", HI)) == "number 1"


@pytest.mark.long
async def test_a_reads_error_passes_as_it_is_and_its_result_is_not_stored(shop):
    async with shop.client() as client:
        failed = await client.call_tool("look", {**HI, "then": "error"})
        assert (failed.is_error, text(failed)) == (True, "s3cret went wrong")
        assert text(await client.call_tool("look", HI)) == "number 2"
    assert [row.state for row in shop.engine.ledger()] == ["failed", "confirmed"]
    assert not shop.world.holds("number 2")


@pytest.mark.long
async def test_progress_and_news_of_changed_tools_reach_the_host(shop):
    heard = []

    async def hear(*news):
        heard.append(getattr(news[0], "method", "progress"))

    async with shop.client(protocol="legacy", message_handler=hear) as client:
        await client.list_tools()
        call = client.call_tool("send", {**HI, "then": "news"}, progress_callback=hear)
        call = asyncio.create_task(call)
        await until(lambda: {"progress", "notifications/tools/list_changed"} <= set(heard))
        shop.go()
        assert not (await call).is_error


@pytest.mark.long
async def test_an_answer_that_cannot_be_stored_is_told_as_unknown(shop, monkeypatch):
    monkeypatch.setattr(call_results, "conclude", raising(StoreError("The disk is full.")))
    async with shop.client() as client:
        assert text(await client.call_tool("send", HI)).startswith("UNKNOWN")
    assert len(shop.effects) == 1


async def test_a_misspelt_argument_in_a_template_stops_the_start(shop):
    with pytest.raises(PolicyError, match=r"names txet.*Did you mean text"):
        async with shop.client('options.repeat_key = "{txet}"'):
            pass
