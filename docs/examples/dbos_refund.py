"""A DBOS workflow whose refund is sent at most once, however often its step runs.

It needs SHOP_URL, and the policy of docs/how-to/workflow-engines.md in the working folder.

    python dbos_refund.py      # run it again after a crash, and the workflow resumes

`--unguarded` is the control.
"""

import argparse
import os
from typing import Any

import httpx
from dbos import DBOS, SetWorkflowID

from actlatch import Engine, Policy, Request, State

engine = Engine(Policy.load("actlatch.toml"))


@DBOS.step(retries_allowed=True)
def refund(order: str, cents: int) -> dict[str, Any] | None:
    """None means "ask again later". A `StoreError` is raised, and is safe to retry."""
    outcome = engine.run(Request(f"refund:{order}", "refund", order, {"cents": cents}))
    is_open = outcome.state in (State.UNKNOWN, State.RELEASED, State.HELD)
    if is_open or outcome.retry_at or outcome.reason == "capability_disabled":
        print(outcome.message, flush=True)
        return None
    return outcome.to_dict()


@DBOS.step(retries_allowed=True)
def unguarded_refund(order: str, cents: int) -> dict[str, Any]:
    url = f"{os.environ['SHOP_URL']}/orders/{order}/refunds"
    httpx.post(url, json={"cents": cents}).raise_for_status()
    return {"state": "confirmed"}


@DBOS.workflow()
def return_order(order: str, cents: int, unguarded: bool) -> str:
    step, wait_s = unguarded_refund if unguarded else refund, 1
    # DBOS keeps a step's output for good, so only a new step can see that an unknown is settled.
    while (outcome := step(order, cents)) is None:
        DBOS.sleep(wait_s)
        wait_s = min(2 * wait_s, 300)
    return outcome["state"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--unguarded", action="store_true")
    options = parser.parse_args()

    DBOS(config={"name": "shop", "system_database_url": "sqlite:///dbos.db"})
    DBOS.launch()
    with engine, SetWorkflowID("return:A-17"):
        print("The refund is", return_order("A-17", 950, options.unguarded))
    DBOS.destroy()


if __name__ == "__main__":
    main()
