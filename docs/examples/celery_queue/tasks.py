"""A Celery task that may be delivered any number of times, and sends its message at most once.

Set CELERY_BROKER_URL, CELERY_RESULT_BACKEND, STORE_URL and CHAT_URL, and in this folder run:

    celery --app tasks worker
"""

from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from celery import Celery, Task

from actlatch import Engine, Policy, Request, State, StoreError

# Redis hands a waiting task out again after its visibility timeout, an hour by default.
LONGEST_WAIT_S = 300

app = Celery("tasks")
app.conf.update(
    # A task whose worker dies is delivered again.
    task_acks_late=True,
    task_reject_on_worker_lost=True,
    worker_prefetch_multiplier=1,
)


class MaybeSent(Exception):
    """Someone must look at the destination, and run `actlatch resolve`."""


class NotDelivered(Exception):
    """Nothing was delivered, and waiting will not change that."""


@cache
def engine() -> Engine:
    """Opened at the first task, so a program that only queues tasks needs no store."""
    return Engine(Policy.load(Path(__file__).with_name("actlatch.toml")))


@app.task(bind=True, max_retries=500)
def notify(task: Task, id: str, room: str, payload: dict[str, Any]) -> str:
    """`id` names the message. Celery's own id would differ if the message were queued twice."""
    wait_s: float = min(2**task.request.retries, LONGEST_WAIT_S)
    try:
        outcome = engine().run(Request(id, "notify", room, payload))
    except StoreError as error:
        # Safe even if the message left: `submitted` was stored before it did.
        raise task.retry(exc=error, countdown=wait_s) from None

    if outcome.state in (State.CONFIRMED, State.PREVIEWED, State.HELD):
        # The store has a held payload, and `actlatch run --approved` sends it.
        return outcome.state.value
    if outcome.state is State.UNKNOWN:
        raise MaybeSent(outcome.message)

    problem = NotDelivered(outcome.message)
    if outcome.retry_at:
        left_s = (outcome.retry_at - datetime.now(UTC)).total_seconds()
        raise task.retry(exc=problem, countdown=min(max(left_s, 1), LONGEST_WAIT_S))
    if outcome.state is State.RELEASED or outcome.reason == "capability_disabled":
        raise task.retry(exc=problem, countdown=wait_s)
    raise problem
