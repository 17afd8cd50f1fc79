"""A Temporal workflow whose refund is sent at most once, however often its activity is tried.

It needs SHOP_URL, and the policy of docs/how-to/workflow-engines.md in the working folder.

    temporal server start-dev
    python temporal_refund.py      # run it again after a crash, and the workflow resumes

`--unguarded` is the control.
"""

import argparse
import asyncio
import os
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

# Temporal's sandbox imports this file again for each workflow, so no engine is opened up here.
with workflow.unsafe.imports_passed_through():
    import httpx

    from actlatch import Engine, Policy, Request, State


class Refunds:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    @activity.defn
    async def refund(self, order: str, cents: int) -> dict[str, Any]:
        """Temporal tries again after any exception, which is safe after a `StoreError` too."""
        request = Request(f"refund:{order}", "refund", order, {"cents": cents})
        outcome = await self.engine.arun(request)
        is_open = outcome.state in (State.UNKNOWN, State.RELEASED, State.HELD)
        if is_open or outcome.retry_at or outcome.reason == "capability_disabled":
            print(outcome.message, flush=True)
            raise ApplicationError(outcome.message, type=outcome.state.value)
        return outcome.to_dict()


@activity.defn(name="refund")
async def unguarded_refund(order: str, cents: int) -> dict[str, Any]:
    url = f"{os.environ['SHOP_URL']}/orders/{order}/refunds"
    async with httpx.AsyncClient() as client:
        (await client.post(url, json={"cents": cents})).raise_for_status()
    return {"state": "confirmed"}


@workflow.defn
class ReturnOrder:
    @workflow.run
    async def run(self, order: str, cents: int) -> str:
        outcome = await workflow.execute_activity_method(
            Refunds.refund, args=[order, cents], start_to_close_timeout=timedelta(seconds=15)
        )
        return outcome["state"]


async def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--server", default="127.0.0.1:7233")
    parser.add_argument("--unguarded", action="store_true")
    options = parser.parse_args()

    client = await Client.connect(options.server)
    with Engine(Policy.load("actlatch.toml")) as engine:
        refund = unguarded_refund if options.unguarded else Refunds(engine).refund
        async with Worker(client, task_queue="shop", workflows=[ReturnOrder], activities=[refund]):
            state = await client.execute_workflow(
                ReturnOrder.run,
                args=["A-17", 950],
                id="return:A-17",
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_queue="shop",
            )
    print("The refund is", state)


if __name__ == "__main__":
    asyncio.run(main())
