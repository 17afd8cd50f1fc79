"""Answers that a model must get to read: a mock's result, and each verdict under `--as-text`."""

import os
import sys

import pytest

from support.gateway import policy, text

pytestmark = pytest.mark.anyio

HI = {"to": "ana", "text": "hi"}


async def test_mock_mode_shows_the_policys_mock_result(shop):
    async with shop.client('mock_result = { ticket = "for {payload.to}" }', "mock") as client:
        for _ in range(2):
            verdict, result = text(await client.call_tool("send", HI)).splitlines()
            assert (verdict[:28], result) == (
                "NOT DONE: this is a mock run",
                '{"ticket": "for ana"}',
            )
    assert not shop.effects


async def test_as_text_marks_no_verdict_as_an_error_and_leaves_the_servers_answers_alone(shop):
    async with shop.client(manner={"as_text": True}) as client:
        assert [tool.output_schema for tool in (await client.list_tools()).tools] == [None, None]
        assert (await client.call_tool("send", HI)).structured_content["n"] == 1
        assert (await client.call_tool("look", {**HI, "then": "error"})).is_error
        for call, verdict in (
            (HI, "ALREADY DONE"),
            ({}, "NOT DONE"),
            (HI | {"then": "die"}, "UNK"),
        ):
            reply = await client.call_tool("send", call)
            assert text(reply).startswith(verdict)
            assert (reply.is_error, reply.structured_content) == (False, None)


@pytest.mark.long
@pytest.mark.parametrize(
    ("mode", "verdicts"),
    [("dry-run", ["NOT DONE"] * 3), ("live", ["'n': 1", "ALREADY DONE", "ALREADY DONE"])],
)
async def test_a_stock_pydantic_ai_agent_reads_each_verdict(shop, mode, verdicts):
    pytest.importorskip("pydantic_ai")
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    seen = []

    def model(messages, _info):
        seen.extend(str(p.content) for p in messages[-1].parts if p.part_kind == "tool-return")
        return ModelResponse([ToolCallPart("send", HI) if len(seen) < 3 else TextPart("Over.")])

    (shop.folder / "actlatch.toml").write_text(policy(mode=mode))
    # As FastMCP answers: text and structured content, with no picture beside them.
    shop.argv.append("--no-picture")
    words = ["-m", "actlatch", "mcp", "--as-text", "--", *shop.argv]
    gateway = StdioTransport(
        sys.executable, words, dict(os.environ), str(shop.folder), keep_alive=False
    )
    tools = MCPToolset(gateway, init_timeout=120)
    result = await Agent(FunctionModel(model), toolsets=[tools]).run("Send it.")
    assert result.output == "Over."
    assert [verdict in each for verdict, each in zip(verdicts, seen, strict=True)] == [True] * 3
    assert len(shop.effects) == (mode == "live")
