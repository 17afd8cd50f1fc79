"""The calm phase: with no more faults, every action must end as sent, or as over its limit."""

from actlatch import State
from actlatch.model.states import IN_FLIGHT

from . import keys
from .promises import Violation


def choices(model, world):
    """What a calm world would do next, best first. Some of these steps may change nothing."""
    for n, worker in enumerate(world.workers):
        if worker.events:
            yield model.work, ((n,), worker.events[:1])
    if world.paused:
        yield model.order, ("resume", None)
    yield model.order, ("recover", None)
    if not IN_FLIGHT.isdisjoint(world.store.states.values()):
        yield model.wait, (keys.PAST_LEASES_S, False)
    for id, truth in zip(model.ids, world.truths, strict=True):
        state = world.store.states.get(id)
        if state is State.UNKNOWN:
            yield model.order, ("complete" if truth.effects else "safe", id)
        elif state is State.FAILED and not truth.effects:
            yield model.order, ("reopen", id)
        elif state is State.HELD:
            yield model.order, ("approve", id)
    if any("soon" in row for table in world.store.key for row in table):
        yield model.wait, (keys.PAST_LEASES_S, False)
    # Last, since another id's doubt holds a share of the limit until it is settled.
    if _all_ended(world) and not _is_full(model, world):
        for id in model.ids:
            if world.store.states.get(id) in (None, State.RELEASED):
                yield model.rerun, (id,)


def check_settled(model, world):
    if not _all_ended(world):
        raise Violation("unsettled", "a worker never ends")
    for id, truth in zip(model.ids, world.truths, strict=True):
        state = world.store.states.get(id)
        sent = state in (State.CONFIRMED, State.FAILED) and truth.effects
        if not sent and not (state in (None, State.RELEASED) and _is_full(model, world)):
            raise Violation("unsettled", f"{id} stays {state}")


def _all_ended(world):
    return not any(worker.events for worker in world.workers)


def _is_full(model, world):
    if model.scenario.limit is None:
        return False
    return sum(truth.effects + truth.lost_shares for truth in world.truths) >= model.scenario.limit
