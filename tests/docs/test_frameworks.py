"""`engine.tool` in the three frameworks of docs/how-to/agents.md, each with a scripted model."""

import asyncio
import inspect

import httpx
import pytest

from actlatch import Engine, Policy
from actlatch.testing import Reply
from support.recipes import block, require

pytestmark = pytest.mark.long


def in_pydantic_ai(function, arguments):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def answer(messages, info):
        if (last := messages[-1].parts[-1]).part_kind == "tool-return":
            return ModelResponse([TextPart(last.model_response_str())])
        (shown,) = info.function_tools
        assert (shown.name, shown.description) == ("refund", "Refund an order.")
        assert shown.parameters_json_schema["required"] == list(arguments)
        return ModelResponse([ToolCallPart("refund", arguments)])

    return asyncio.run(Agent(FunctionModel(answer), tools=[function]).run("Refund it.")).output


def in_langgraph(function, arguments):
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langsmith import tracing_context

    def answer(state):
        if isinstance(last := state["messages"][-1], ToolMessage):
            return {"messages": [AIMessage(last.content)]}
        call = {"name": "refund", "args": arguments, "id": "call_1"}
        return {"messages": [AIMessage("", tool_calls=[call])]}

    graph = StateGraph(MessagesState).add_node("model", answer)
    graph.add_node("tools", ToolNode([tool(function)], handle_tool_errors=True))
    graph.add_edge(START, "model").add_edge("tools", "model")
    agent = graph.add_conditional_edges("model", tools_condition).compile()
    given = {"messages": [("user", "Refund it.")]}
    with tracing_context(enabled=False):
        is_async = inspect.iscoroutinefunction(function)
        state = asyncio.run(agent.ainvoke(given)) if is_async else agent.invoke(given)
    return state["messages"][-1].content


def in_the_agents_sdk(function, arguments):
    from agents import Agent, RunConfig, Runner, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    call = function_call("refund", arguments, call_id="call_1")
    model = ScriptedModel([[call], [assistant_message("That is all.")]])
    agent = Agent("Support", model=model, tools=[function_tool(function)])
    asyncio.run(Runner.run(agent, "Refund it.", run_config=RunConfig(tracing_disabled=True)))
    return model.last_call.input[-1]["output"]


@pytest.fixture
def policy(tmp_path):
    require("pydantic_ai", "langgraph", "agents")
    text = block("agents.md", "toml").replace('"5s"', '"2m"')
    (tmp_path / "actlatch.toml").write_text(text)
    return Policy.load(tmp_path / "actlatch.toml")


def sync_refund(url):
    def refund(order: str, cents: int) -> dict[str, int]:
        """Refund an order."""
        return httpx.post(url, json={"order": order}, timeout=120).json()

    return refund


def async_refund(url):
    async def refund(order: str, cents: int) -> dict[str, int]:
        """Refund an order."""
        async with httpx.AsyncClient(timeout=120) as client:
            return (await client.post(url, json={"order": order})).json()

    return refund


@pytest.mark.parametrize("make", [sync_refund, async_refund])
@pytest.mark.parametrize("framework", [in_pydantic_ai, in_langgraph, in_the_agents_sdk])
def test_a_tool_goes_through_a_dry_run_a_hold_a_replay_and_an_unknown(
    policy, actlatch_receiver, framework, make
):
    shop, bare = actlatch_receiver, make(actlatch_receiver.url)
    shop.respond = lambda _: Reply(json={"receipt": len(shop.requests)})

    def ask(engine, order, cents=950):
        """The verdict that the model read, the result, and all that the shop has had."""
        tool = engine.tool("refund", id="refund:{order}", target="customer-{order}")(bare)
        told = framework(tool, {"order": order, "cents": cents})
        assert "actlatch" not in told
        orders = "".join(request.json["order"] for request in shop.requests)
        return told.partition(":")[0], told.partition("\nResult: ")[2], orders

    with Engine(policy, mode="dry-run") as engine:
        assert ask(engine, "A") == ask(engine, "A") == ("NOT DONE", "", "")
    with Engine(policy) as engine:
        assert ask(engine, "A", 25000) == ask(engine, "A", 25000) == ("NOT DONE YET", "", "")
        engine.approve("refund:A")
        assert ask(engine, "A", 25000) == ("DONE", '{"receipt": 1}', "A")
        assert ask(engine, "A", 25000) == ("ALREADY DONE", '{"receipt": 1}', "A")
        shop.script(Reply.drop())
        assert ask(engine, "B") == ask(engine, "B") == ("UNKNOWN", "", "AB")
    framework(bare, {"order": "B", "cents": 950})
    assert len(shop.requests) == 3


@pytest.mark.parametrize("unwrap", [False, True])
def test_a_bare_action_in_langchain_shows_the_model_no_command(policy, unwrap):
    with Engine(policy) as engine:
        action = engine.action("refund", id="refund:{order}", target="customer-1")(sync_refund(""))

        def refund(order: str, cents: int):
            """Refund an order."""
            return action(order, cents).unwrap() if unwrap else action(order, cents)

        told = in_langgraph(refund, {"order": "A", "cents": 25000})
        assert "actlatch approve" in action("A", 25000).message
    assert "is held for an approval" in told
    assert "actlatch" not in told


def test_pydantic_ais_context_reaches_a_tool_that_excludes_it(policy):
    from pydantic_ai import RunContext

    with Engine(policy) as engine:

        @engine.tool("refund", id="refund:{order}", target="customer-1", exclude=["ctx"])
        async def refund(ctx: RunContext[None], order: str, cents: int) -> str:
            """Refund an order."""
            return ctx.tool_name

        assert in_pydantic_ai(refund, {"order": "A", "cents": 1}).endswith("Result: refund")
