"""What lets an agent fail and correct: repeatable tools, errors that are proof, lists, progress."""

import asyncio

import pytest
from mcp import types

from actlatch import Policy
from actlatch.gateway import draft, read_deadline
from support.gateway import text, until

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

REPEATABLE = 'kind = "repeatable"'
ERRORS = 'options.not_sent_errors = ["No match*"]\noptions.refused_errors = ["*declined"]'
RECIPIENTS = """targets = ["*@example.com"]
deny_targets = ["ceo@*"]
options.target = "{to}"
"""


def failing(words):
    result = {"content": [{"type": "text", "text": words}], "isError": True}
    return {"to": "ann", "then": "answer", "order": {"result": result}}


def protocol_error(code, message, **rest):
    error = {"code": code, "message": message, **rest}
    return {"to": "ann", "then": "answer", "order": {"error": error}}


def states(shop):
    return [action.state for action in shop.engine.list()]


async def test_a_repeatable_tool_writes_a_then_b_then_a_and_goes_on_after_an_error(shop):
    async with shop.client(REPEATABLE) as client:
        for n, letter in enumerate("ABA", 1):
            result = await client.call_tool("send", {"to": "ann", "text": letter})
            assert (result.is_error, text(result)) == (False, f"number {n}")
        for _ in range(2):
            result = await client.call_tool("send", failing("Stale element"))
            assert (result.is_error, text(result)) == (True, "Stale element")
        assert not (await client.call_tool("send", {"to": "ann", "text": "A"})).is_error
        lost = await client.call_tool("send", {"to": "ann", "then": "die"})
        assert text(lost).startswith("NOT CONFIRMED")
    assert len(shop.effects) == 7
    assert states(shop) == ["confirmed"] * 3 + ["failed"] * 2 + ["confirmed", "failed"]


async def test_a_repeatable_tool_uses_an_approval_once_under_any_spelling(shop):
    shop.declare({"type": "object", "properties": {"to": {}, "copies": {"default": 1}}})
    async with shop.client(f"{REPEATABLE}\napproval = true") as client:
        assert text(await client.call_tool("send", {"to": "ann"})).startswith("NOT DONE YET")
        shop.engine.approve(shop.engine.list()[0].id)
        assert not (await client.call_tool("send", {"to": "ann", "copies": 1})).is_error
        assert text(await client.call_tool("send", {"to": "ann"})).startswith("NOT DONE YET")
    assert (len(shop.effects), states(shop)) == (1, ["confirmed", "held"])


async def test_a_dry_run_does_not_call_a_repeatable_tool(shop):
    async with shop.client(REPEATABLE, "dry-run") as client:
        assert "dry run" in text(await client.call_tool("send", {"to": "ann"}))
        await client.call_tool("look", {"to": "ann"})
    assert [effect["name"] for effect in shop.effects] == ["look"]


async def test_a_listed_error_leaves_the_tool_free_and_any_other_stops_it(shop):
    async with shop.client(ERRORS) as client:
        for _ in range(2):
            said = text(await client.call_tool("send", failing("No match for\ns3cret")))
            assert said.startswith("NOT DONE: the tool turned")
            assert said.endswith("No match for\ns3cret")
        await client.call_tool("send", protocol_error(-32602, "No match"))
        assert len(shop.effects) == 3
        # In both lists, the one that sends nothing again wins.
        for _ in range(2):
            assert "refused" in text(await client.call_tool("send", failing("No match: declined")))
        assert len(shop.effects) == 4
        assert text(await client.call_tool("send", failing("Sent. No match"))).startswith("UNKNOWN")
        assert (await client.call_tool("send", {"to": "bo"})).is_error
    assert (len(shop.effects), states(shop)) == (5, ["released", "released", "failed", "unknown"])
    shop.world.close()
    assert b"s3cret" not in shop.world.stored_bytes()


async def test_only_a_protocol_error_that_rules_the_call_out_is_not_unknown(shop):
    cases = [
        (protocol_error(-32601, "Method not found"), "failed"),
        (protocol_error(-32601, "Method not found", data="tools/call"), "failed"),
        (protocol_error(-32602, "Unknown tool: send"), "failed"),
        (protocol_error(-32602, "MCP error -32602: Tool send not found"), "failed"),
        (protocol_error(-32601, "Method not found", data="roots/list"), "unknown"),
        (protocol_error(-32601, "MCP error -32601: Method not found"), "unknown"),
        (protocol_error(-32602, "Unknown tool: receipt"), "unknown"),
        (protocol_error(-32602, "Invalid request parameters"), "unknown"),
        (protocol_error(-32603, "Method not found"), "unknown"),
        (failing("Unknown tool: send"), "unknown"),
    ]
    async with shop.client("stop_on_unknown = false") as client:
        for arguments, _ in cases:
            await client.call_tool("send", arguments)
    assert states(shop) == [state for _, state in cases]


async def test_each_recipient_of_a_list_is_judged_and_charged(shop):
    shop.declare({"type": "object"})
    limit = 'limits = [{ count = 1, per = "1h", each = "target" }]'
    ann, bo, cy = (f"{name}@example.com" for name in ("ann", "bo", "cy"))
    many = [f"{n}@example.com" for n in range(200)]
    async with shop.client(RECIPIENTS + limit) as client:
        for to, words in (
            (["eve@evil.test", ann], "does not allow this target"),
            ([ann, "ceo@example.com", bo], "does not allow this target"),
            ([], "empty list"),
            ([ann, [bo]], "as text or a number"),
            ([ann, bo], "number 1"),
            ([cy, bo], "limit"),
            (cy, "number 2"),
            ([*many, "eve@evil.test"], "does not allow this target"),
            (many, "number 3"),
        ):
            assert words in text(await client.call_tool("send", {"to": to}))
    assert [effect["arguments"]["to"] for effect in shop.effects] == [[ann, bo], cy, many]
    targets = [action.target for action in shop.engine.list()]
    assert targets == [f"{ann}, {bo}", cy, "0@example.com and 199 more"]


async def test_a_call_waits_for_one_that_shares_a_recipient_and_stops_if_that_is_unknown(shop):
    shop.declare({"type": "object"}, {"type": "object", "required": ["never"]})
    ann, bo, cy = (f"{name}@example.com" for name in ("ann", "bo", "cy"))
    async with shop.client(RECIPIENTS) as client:
        first = asyncio.create_task(client.call_tool("send", {"to": [ann, bo], "then": "hang"}))
        await until(lambda: shop.effects)
        second = asyncio.create_task(client.call_tool("send", {"to": [cy, bo]}))
        await client.call_tool("send", {"to": ["dee@example.com"]})
        shop.go()
        assert text(await first).startswith("UNKNOWN")
        assert "earlier action on this target" in text(await second)
    assert len(shop.effects) == 2


async def test_progress_puts_a_reads_deadline_off_and_silence_does_not(shop, monkeypatch):
    monkeypatch.setattr(read_deadline, "MOST_TIMEOUTS", 600)
    async with shop.client('kind = "read"\ntimeout = "1s"') as client:
        busy = asyncio.create_task(client.call_tool("send", {"to": "ann", "then": "busy"}))
        await until(lambda: shop.effects)
        # This one begins later, so its timeout shows that the first has outlived its own.
        silent = await client.call_tool("send", {"to": "ann", "then": "hang"})
        assert "gave no answer" in text(silent)
        shop.go()
        assert text(await busy) == "number 1"


async def test_a_read_that_reports_progress_for_ever_ends_at_the_bound(shop):
    async with shop.client('kind = "read"\ntimeout = "50ms"') as client:
        result = await client.call_tool("send", {"to": "ann", "then": "busy"})
    assert "gave no answer" in text(result)


def test_a_draft_proposes_by_the_hints_and_each_proposal_can_be_accepted():
    hints = {"get": {"read_only_hint": True}, "put": {"idempotent_hint": True}, "post": {}}
    drafted = draft.policy_text(
        types.Tool(name=name, input_schema={}, annotations=types.ToolAnnotations(**hint))
        for name, hint in hints.items()
    )
    assert "Any other tool error stops the tool" in drafted
    before = Policy.parse(drafted).operations.values()
    assert [(each.kind, dict(each.options)) for each in before] == [("action", {})] * 3
    accepted = drafted.replace("\n# kind =", "\nkind =").replace("\n# options.", "\noptions.")
    after = Policy.parse(accepted).operations
    assert [each.kind for each in after.values()] == ["read", "repeatable", "action"]
    assert list(after["post"].options) == ["not_sent_errors", "refused_errors"]
