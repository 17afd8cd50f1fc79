"""An OpenAI Agents SDK agent whose refund is sent at most once, however often its model asks.

It needs SHOP_URL, and the policy of docs/how-to/agents.md in the working folder.

    python openai_agents_refund.py

The model is scripted. Put your own in place of `scripted_model`. `--unguarded` is the control.
"""

import argparse
import inspect
import os

import httpx
from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from actlatch import Engine, Policy

engine = Engine(Policy.load("actlatch.toml"))


@engine.tool("refund", id="refund:{order}", target="customer-{customer}")
async def refund(order: str, customer: int, cents: int) -> str:
    """Refund an order to the customer who paid for it.

    Args:
        order: The order's number, such as A-17.
        customer: The customer's number.
        cents: The amount.
    """
    body = {"order": order, "customer": customer, "cents": cents}
    async with httpx.AsyncClient(timeout=30) as client:
        reply = await client.post(f"{os.environ['SHOP_URL']}/refunds", json=body)
    return reply.raise_for_status().text


def scripted_model(cents, second_order):
    """Asks for the refund twice, under two call ids, whatever it is told."""
    first = {"order": "A-17", "customer": 5, "cents": cents}
    return ScriptedModel(
        [
            [function_call("refund", first, call_id="call_1")],
            [function_call("refund", first | {"order": second_order}, call_id="call_2")],
            [assistant_message("That is all.")],
        ]
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cents", type=int, default=950)
    parser.add_argument("--second-order", default="A-17", help="how the repeat spells the order")
    parser.add_argument("--unguarded", action="store_true")
    options = parser.parse_args()

    set_tracing_disabled(True)
    model = scripted_model(options.cents, options.second_order)
    tool = function_tool(inspect.unwrap(refund) if options.unguarded else refund)
    with engine:
        Runner.run_sync(Agent("Support", model=model, tools=[tool]), "Please refund order A-17.")

    for item in model.last_call.input:
        if item.get("type") == "function_call_output":
            print(f"The model was told: {item['output']}")


if __name__ == "__main__":
    main()
