"""SIGKILL at random moments. Each worker starts over the ids that the last one was killed in."""

import itertools
import random
import shutil
import sqlite3
from collections import Counter

import pytest

from actlatch import State
from actlatch.testing.receiver import Receiver
from proofs.faults.disk import sql
from proofs.faults.nursery import GROUP, Nursery, numbered
from support import World, eventually, post
from support.sizes import size

DRIVERS = ("sync", "async", "batch")
# Longer than a lease, so that no worker waits for the one before it.
DOWNTIME_S = 100
MOMENTS = ("opening the store", "claimed", "submitted, not sent", "submitted, arrived")
MOST_STORES = 40


def left_behind(world):
    """The stored states, read from a copy, so that the next worker has the log to recover."""
    copy = world.folder / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir()
    for file in world.folder.glob("actlatch.db*"):
        shutil.copy(file, copy)
    try:
        return dict(sql(copy / "actlatch.db", "SELECT id, state FROM actions"))
    except sqlite3.OperationalError as error:
        if "no such table" not in str(error):
            raise
        return {}


def kill_workers(nursery, world, kills, chance):
    """Returns, for each kill, its driver and the ids that it left in flight, with their states."""
    landings, stored = [], {}
    for kill in range(kills):
        driver = DRIVERS[kill % 3]
        # With no line to wait for, the kill may land while the store is made or recovered.
        lines = 0 if kill == 0 else chance.choice([0, 1, 1 + GROUP, 1 + 2 * GROUP, 1 + 2 * GROUP])
        world.clock.advance(DOWNTIME_S)
        said = nursery.fork(
            "endless",
            store=world.path,
            url=world.receiver.url,
            driver=driver,
            observes=chance.random() < 0.5,
            clock_s=world.clock.offset,
            first=max(0, len(stored) - GROUP),
            kill_after_lines=lines,
            kill_after_s=chance.uniform(0, 0.012),
        )
        before, stored = stored, left_behind(world)
        assert all(stored.get(id) == state for id, state in said[1:]), "a heard outcome was lost"
        working = {
            id: state
            for id, state in stored.items()
            if state in ("claimed", "submitted") and before.get(id) != state
        }
        landings.append((driver, working if said else None))
    return landings


def settle(world):
    """Check the store against the receiver, then finish the work as an operator would."""
    # Connections are accepted in order, so after this none of a dead worker's is still unread.
    post(world.receiver.url, "last")
    eventually(lambda: not world.receiver._connections)
    arrived = world.arrived
    del arrived["last"]
    assert [id for id, count in arrived.items() if count > 1] == [], "sent twice"
    world.clock.advance(DOWNTIME_S)
    engine = world.engine()
    states = {action.id: action.state for action in engine.list()}
    assert all(states.get(id) in (State.CONFIRMED, State.UNKNOWN) for id in arrived)
    for id, state in states.items():
        if state is State.UNKNOWN:
            assert engine.run(numbered(id)).invocations == 0
            engine.resolve(id, "complete" if arrived[id] else "safe", "asked the receiver")
    outcomes = engine.run_many(map(numbered, states))
    assert all(outcome.state is State.CONFIRMED for outcome in outcomes)
    assert world.arrived == dict.fromkeys([*states, "last"], 1)
    assert engine.audit() == []
    return arrived


def moment(working, arrived):
    """Where a kill landed, by the furthest action that it left in flight."""
    if working is None:
        return "opening the store"
    submitted = [id for id, state in working.items() if state == "submitted"]
    if submitted:
        return "submitted, arrived" if any(map(arrived.get, submitted)) else "submitted, not sent"
    return "claimed" if working else "nothing in flight"


def survive(folder, stores, kills_each, wanted=()):
    """Kills land by timing, so more stores follow until one has landed at each of `wanted`."""
    chance, landed, effects = random.Random(1), Counter(), 0
    with Nursery(folder) as nursery:
        for n in range(MOST_STORES):
            if n >= stores and all(landed[place] for place in wanted):
                break
            (folder / str(n)).mkdir()
            with Receiver() as receiver:
                world = World(folder / str(n), receiver)
                landings = kill_workers(nursery, world, kills_each, chance)
                arrived = settle(world)
                world.close()
            effects += len(arrived)
            landed.update((moment(working, arrived), driver) for driver, working in landings)
    assert effects > 0
    return landed, effects


@pytest.mark.long
def test_no_kill_sends_an_id_twice_or_loses_an_outcome(tmp_path):
    survive(tmp_path, stores=1, kills_each=9)


@pytest.mark.long
def test_kills_land_in_every_state_and_send_nothing_twice(tmp_path, figures):
    wanted = list(itertools.product(MOMENTS, DRIVERS))
    landed, effects = survive(tmp_path, size(6, MOST_STORES), kills_each=25, wanted=wanted)
    figures(f"{landed.total()} kills among {effects} effects, none twice")
    for where in sorted({where for where, _ in landed}):
        figures(f"  {where}: " + ", ".join(f"{landed[where, d]} {d}" for d in DRIVERS))
    assert [place for place in wanted if not landed[place]] == []
