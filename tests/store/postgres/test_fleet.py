"""Sixteen processes under every fault at once, judged by what reached a real receiver."""

import multiprocessing
import os
import random
import signal
import time
from collections import Counter

import pytest

from actlatch import Engine, Policy, State, StoreError
from support import Poster, eventually, request
from support.postgres import Pair
from support.sizes import size

PROCESSES = 16
ROUNDS, KILLS_IN_A_ROUND = size(16, 250), 4
KILLS = ROUNDS * KILLS_IN_A_ROUND
PAUSES = size(2, 25)
# A room is offered more requests than its limit admits, and `pay` more than its budget.
IDS_FOR_A_ROOM, ROOM_LIMIT = 16, 8
AMOUNT, PAYMENTS = 7, KILLS // 2

POLICY = f"""
mode = "live"
[operations.notify]
targets = ["*"]
timeout = "1s"
limits = [{{ count = {ROOM_LIMIT}, per = "1d", each = "target" }}]
[operations.pay]
targets = ["*"]
timeout = "1s"
limits = [{{ sum = "amount", max = {AMOUNT * PAYMENTS}, per = "1d" }}]
"""


def numbered(n):
    operation = "notify" if n % 4 else "pay"
    return request(f"n{n}", f"room-{n // IDS_FOR_A_ROOM}", operation, amount=AMOUNT)


class Fleet:
    """Workers are forks of this process, which has already imported and run everything.

    They all pick ids near `frontier`, so they meet on ids, on rooms and on the budget.
    """

    def __init__(self, world, url):
        self._context, self._rng = multiprocessing.get_context("fork"), random.Random(1)
        self._policy, self._url = Policy.parse(POLICY), url
        self._poster = Poster(world.receiver.url, after=lambda *_: time.sleep(0.02))
        self._log = world.folder / "heard"
        self._log.touch()
        self.frontier = self._context.RawValue("q", 0)
        self._workers, self._thaw_at = [], {}

    def engine(self, name):
        url = f"{self._url}?application_name={name}"
        return Engine(
            self._policy, store=url, adapters=dict.fromkeys(["notify", "pay"], self._poster)
        )

    def heard(self, word):
        """What followed `word` in the lines that the workers wrote."""
        lines = (line.partition(" ") for line in self._log.read_text().splitlines())
        return [rest for first, _, rest in lines if first == word]

    def fill(self):
        while len(self._workers) < PROCESSES:
            self._workers.append(
                self._context.Process(target=self._work, args=(self._rng.random(),))
            )
            self._workers[-1].start()

    def kill_one(self):
        worker = self._workers.pop(self._rng.randrange(len(self._workers)))
        self._thaw_at.pop(worker, None)
        worker.kill()
        worker.join()
        code = worker.exitcode
        worker.close()
        return code

    def kill_all(self):
        return {self.kill_one() for _ in range(len(self._workers))}

    def freeze_one(self):
        """Some freezes outlast the lease."""
        worker = self._rng.choice(self._workers)
        os.kill(worker.pid, signal.SIGSTOP)
        self._thaw_at[worker] = time.monotonic() + self._rng.choice([0.1, 0.3, 1, 3])

    def wait_until(self, check):
        def thaw_and_check():
            for worker, at in list(self._thaw_at.items()):
                if at <= time.monotonic():
                    os.kill(worker.pid, signal.SIGCONT)
                    del self._thaw_at[worker]
            return check()

        eventually(thaw_and_check, 120)

    def _work(self, seed):
        rng = random.Random(seed)
        with self._log.open("a", buffering=1) as log:
            while True:
                try:
                    with self.engine("worker") as engine:
                        while True:
                            self._run_some(engine, rng, log)
                except StoreError as error:
                    log.write(f"error {error}\n")
                    time.sleep(0.05)

    def _run_some(self, engine, rng, log):
        near = range(self.frontier.value, self.frontier.value + 48)
        some = [numbered(n) for n in rng.sample(near, rng.choice([1, 1, 4]))]
        for outcome in engine.run_many(some) if len(some) > 1 else [engine.run(*some)]:
            word = outcome.reason if outcome.state is State.DENIED else outcome.state
            log.write(f"{word} {outcome.id}\n")
            if outcome.invocations or outcome.reason == "limit_reached" or rng.random() < 0.1:
                self.frontier.value += outcome.reason != "capability_disabled"


def pause_and_resume(fleet, operator, world):
    def submissions():
        return {action.id: action.submissions for action in operator.list() if action.submissions}

    fleet.freeze_one()
    operator.pause()
    before, denied = submissions(), len(fleet.heard("capability_disabled"))
    fleet.wait_until(lambda: len(fleet.heard("capability_disabled")) >= denied + 2 * PROCESSES)
    assert world.arrived.keys() <= before.keys()
    assert submissions() == before
    operator.resume()


def cut_a_connection(server):
    """The one that has been longest in a transaction."""
    workers = "SELECT pid FROM pg_stat_activity WHERE application_name = 'worker'"
    cut = server.sql(f"SELECT pg_terminate_backend(({workers} ORDER BY xact_start LIMIT 1))")
    return cut == [(True,)]


def deadlocks(server):
    return server.sql("SELECT SUM(deadlocks) FROM pg_stat_database")[0][0]


def spend_what_is_left(engine, numbers):
    """Run these in turn until the limit says no."""
    assert any(engine.run(numbered(n)).reason == "limit_reached" for n in numbers)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_no_fault_gives_a_duplicate_a_submission_in_a_pause_a_deadlock_or_an_inexact_budget(
    world, postgres, program, figures
):
    faults, codes = Counter(), set()
    with Pair(program("initdb"), synchronous=True) as pair:
        fleet, server = Fleet(world, pair.url), pair.primary
        operator = fleet.engine("operator")
        world.engines.append(operator)
        operator.run(numbered(0)).unwrap()
        try:
            for n in range(ROUNDS):
                fleet.fill()
                wanted = len(world.receiver.requests) + 10
                fleet.wait_until(lambda wanted=wanted: len(world.receiver.requests) >= wanted)
                if n % 3 == 1:
                    fleet.freeze_one()
                    faults["freezes"] += 1
                faults["cuts"] += cut_a_connection(server)
                if n % (ROUNDS // PAUSES) == 3:
                    pause_and_resume(fleet, operator, world)
                if n == ROUNDS // 2:
                    faults["deadlocks"] += deadlocks(server)
                    pair.fail_over()
                    server = pair.standby
                codes |= {fleet.kill_one() for _ in range(KILLS_IN_A_ROUND)}
        finally:
            codes |= fleet.kill_all()

        in_flight = {State.CLAIMED, State.RECHECKED, State.SUBMITTED}
        eventually(lambda: not in_flight & operator.status().counts.keys(), 60)
        rooms = fleet.frontier.value // IDS_FOR_A_ROOM + 4
        ids = rooms * IDS_FOR_A_ROOM
        for first in range(0, ids, IDS_FOR_A_ROOM):
            spend_what_is_left(operator, (n for n in range(first, first + IDS_FOR_A_ROOM) if n % 4))
        spend_what_is_left(operator, range(0, ids + 4 * PAYMENTS + 4, 4))

        confirmed, unknown = (operator.list(state=state) for state in ("confirmed", "unknown"))
        sure, charged = (
            {action.id for action in each} for each in (confirmed, confirmed + unknown)
        )
        errors = fleet.heard("error")
        assert set(world.arrived.values()) == {1}
        assert set(fleet.heard("confirmed")) <= sure <= world.arrived.keys() <= charged
        spent = Counter(a.target if a.operation == "notify" else "pay" for a in confirmed + unknown)
        assert spent == {f"room-{n}": ROOM_LIMIT for n in range(rooms)} | {"pay": PAYMENTS}
        assert faults["deadlocks"] + deadlocks(server) == 0
        assert [each for each in errors if "deadlock" in each or "damaged" in each] == []
        assert (codes, operator.audit()) == ({-signal.SIGKILL}, [])
        # The faults did strike work that was under way.
        assert unknown
        assert errors
        figures(
            f"fleet: {KILLS:,} kills, {faults['freezes'] + PAUSES} freezes, {faults['cuts']} cut "
            f"connections, {PAUSES} pauses, 1 failover; {len(world.arrived):,} arrived once, "
            f"{len(unknown)} unknown, {rooms} limits and 1 budget met exactly"
        )
