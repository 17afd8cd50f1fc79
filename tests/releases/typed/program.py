"""A user's program. It must pass `mypy --strict`, and run."""

import asyncio
from decimal import Decimal
from typing import assert_type

from actlatch import Action, Attempt, Engine, Event, Outcome, Policy, Request, State, Transition

POLICY = """
mode = "live"
operations.refund.targets = ["*"]
operations.chat.targets = ["*"]
"""


class Chat:
    def submit(self, request: Request, attempt: Attempt) -> str:
        return attempt.key

    def poll(self) -> list[Event]:
        return [Event("1", "room")]


def short(request: Request) -> bool | str:
    return len(request.id) < 50 or "the id is long"


def listen(move: Transition) -> None:
    assert_type(move.state, State)


engine = Engine(Policy.parse(POLICY), adapters={"chat": Chat()}, guards=[short], listeners=[listen])


@engine.action("refund", id="plain:{order}", target="{order}", errors="http", not_sent=KeyError)
def refund(order: str, amount: Decimal, *, note: str = "") -> int:
    return 1


@engine.action("refund", id="async:{order}", target="{order}", refused=(KeyError, IndexError))
async def refund_async(order: str) -> list[str]:
    return [order]


@engine.tool("refund", id="tool:{order}", target="{order}")
def refund_tool(order: str) -> int:
    return 1


@engine.tool("refund", id="async-tool:{order}", target="{order}")
async def refund_tool_async(order: str) -> int:
    return 1


class Shop:
    @engine.action("refund", id="method:{order}", target="{order}")
    def refund(self, order: str) -> bool:
        return True

    @engine.action("refund", id="async-method:{order}", target="{order}")
    async def refund_async(self, order: str) -> str:
        return order

    @classmethod
    @engine.action("refund", id="class:{order}", target="{order}")
    def of_class(cls, order: str) -> float:
        return 0.5

    @staticmethod
    @engine.action("refund", id="static:{order}", target="{order}")
    def static(order: str) -> None:
        return None


async def main() -> None:
    outcome = assert_type(refund("a", Decimal(5), note="late"), Outcome[int])
    assert_type(outcome.result, int | None)
    assert_type(outcome.unwrap(), int)
    assert_type(await refund_async("a"), Outcome[list[str]]).unwrap()
    assert_type(await asyncio.create_task(refund_async("b")), Outcome[list[str]]).unwrap()
    assert_type(Shop().refund("a"), Outcome[bool]).unwrap()
    assert_type(await Shop().refund_async(order="a"), Outcome[str]).unwrap()
    assert_type(Shop.of_class("a"), Outcome[float]).unwrap()
    assert_type(Shop().static("a"), Outcome[None]).unwrap()
    assert_type(refund_tool("a"), str)
    assert_type(await refund_tool_async("a"), str)
    for event in assert_type(engine.poll("chat"), list[Event]):
        (await engine.arun(Request(event.id, "chat", event.target))).unwrap()
        engine.ack(event)
    print(len(assert_type(engine.list(state=State.CONFIRMED), list[Action])))


if __name__ == "__main__":
    with engine as entered:
        assert_type(entered, Engine)
        asyncio.run(main())
