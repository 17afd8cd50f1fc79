"""A read's deadline, which each report of progress puts off.

No other call's is put off. Its timeout is also its lease, which other workers wait for.
"""

import asyncio
from functools import partial

import attrs

from actlatch.gateway.upstream import Exchange
from actlatch.model.errors import InDoubt
from actlatch.model.request import Request
from actlatch.model.text import duration
from actlatch.policy.operation import LONGEST_TIMEOUT_S, Operation
from actlatch.policy.reading import Seconds
from actlatch.run.bindings import Binding

# However much progress a server reports, a read ends after this many times its timeout.
MOST_TIMEOUTS = 10


def extended(binding: Binding, operation: Operation, exchange: Exchange) -> Binding:
    """The engine keeps the bound, and the read itself gives up after a `timeout` of silence."""
    bound_s = Seconds(min(MOST_TIMEOUTS * operation.timeout, LONGEST_TIMEOUT_S))
    exchange.timeout_s = bound_s
    read = partial(_read, exchange, operation.timeout)
    return attrs.evolve(binding, operation=attrs.evolve(operation, timeout=bound_s), read=read)


async def _read(exchange: Exchange, timeout_s: float, request: Request) -> None:
    now, deadline = asyncio.get_running_loop().time, asyncio.timeout(timeout_s)

    def put_off() -> None:
        if not deadline.expired():
            deadline.reschedule(now() + timeout_s)

    try:
        async with deadline:
            exchange.on_progress = put_off
            await exchange.read(request)
    except TimeoutError:
        raise InDoubt(f"no answer within {duration(timeout_s)}", timed_out=True) from None
    finally:
        exchange.on_progress = None
