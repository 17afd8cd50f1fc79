"""A LangGraph agent whose refund is sent at most once, however often its tool node runs.

It needs SHOP_URL, and the policy of docs/how-to/agents.md in the working folder.

    python langgraph_refund.py start --cents 950
    python langgraph_refund.py resume      # after a crash, or once a person has decided

The model is scripted. Put your own in place of `scripted_model`. `--unguarded` is the control.
"""

import argparse
import inspect
import os

import httpx
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from langsmith import tracing_context

from actlatch import Engine, Policy

engine = Engine(Policy.load("actlatch.toml"))


@tool
@engine.tool("refund", id="refund:{order}", target="customer-{customer}")
def refund(order: str, customer: int, cents: int) -> str:
    """Refund an order to the customer who paid for it."""
    body = {"order": order, "customer": customer, "cents": cents}
    reply = httpx.post(f"{os.environ['SHOP_URL']}/refunds", json=body, timeout=30)
    return reply.raise_for_status().text


def wait_while_held(request, execute):
    """Pause the graph. The store is asked again after each resume, so resuming approves nothing."""
    while (answer := execute(request)).text.startswith("NOT DONE YET"):
        interrupt({"held": f"refund:{request.tool_call['args']['order']}"})
    return answer


def build(model, tools, checkpointer):
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools, wrap_tool_call=wait_while_held))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(checkpointer=checkpointer)


def scripted_model(cents):
    """Asks for one refund, then says what it was told. It keeps no state, so it can be resumed."""

    def answer(messages):
        if isinstance(messages[-1], ToolMessage):
            return AIMessage(f"The model was told: {messages[-1].content}")
        arguments = {"order": "A-17", "customer": 5, "cents": cents}
        return AIMessage("", tool_calls=[{"name": "refund", "args": arguments, "id": "call_1"}])

    return RunnableLambda(answer)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=["start", "resume"])
    parser.add_argument("--cents", type=int, default=950)
    parser.add_argument("--unguarded", action="store_true")
    options = parser.parse_args()

    tools = [tool(inspect.unwrap(refund.func)) if options.unguarded else refund]
    thread = {"configurable": {"thread_id": "ticket-1"}}
    with engine, tracing_context(enabled=False), SqliteSaver.from_conn_string("graph.db") as saver:
        graph = build(scripted_model(options.cents), tools, saver)
        if options.step == "start":
            given = {"messages": [HumanMessage("Please refund order A-17.")]}
        elif waiting := graph.get_state(thread).interrupts:
            given = Command(resume={pause.id: "look again" for pause in waiting})
        else:
            given = None
        # A model call that was not saved is made again, and a real model may then word it anew.
        state = graph.invoke(given, thread, durability="sync")

    if "__interrupt__" in state:
        for pause in state["__interrupt__"]:
            print(f"Waiting for an approval of {pause.value['held']}")
    else:
        print(state["messages"][-1].content)


if __name__ == "__main__":
    main()
