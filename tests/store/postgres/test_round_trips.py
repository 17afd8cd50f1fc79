"""How often a run waits for the server, counted on the wire."""

import select
import socket
import threading
from contextlib import suppress

import pytest

import support
from actlatch import Observation, State
from actlatch.store.postgres.store import PostgresStore
from support import ANY_TARGET, request

# The server ends its answer to each round trip with this message, and then one byte of status.
READY = b"Z\0\0\0\5"
EVERY_GUARD = """
stop_on_unknown = true
limits = [
    { count = 1000, per = "1h" },
    { count = 1000, per = "1h", each = "target" },
    { sum = "n", max = 1000, per = "1d" },
]
"""


class Counter:
    """A relay that counts the round trips of all its connections, once they have logged in."""

    def __init__(self, port):
        self._server, self._trips = ("127.0.0.1", port), []
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def during(self, work):
        before = len(self._trips)
        work()
        return len(self._trips) - before

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self._pass, args=(client,), daemon=True).start()

    def _pass(self, client):
        logged_in = False
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(1 << 20)):
                        return
                    if source is server and data[:-1].endswith(READY):
                        self._trips += [None] * logged_in
                        logged_in = True
                    (server if source is client else client).sendall(data)


@pytest.fixture
def counted(postgres_world):
    world = postgres_world
    counter = Counter(world.server.port)
    url = world.server.url(world.database, counter.listener.getsockname()[1])
    yield counter, lambda *given: world.engine(*given, store=PostgresStore(url))
    counter.listener.shutdown(socket.SHUT_RDWR)
    counter.listener.close()


@pytest.mark.parametrize("rules", ["", EVERY_GUARD], ids=["plain", "every guard"])
def test_a_run_takes_one_round_trip_to_look_and_two_for_each_commit(counted, rules):
    counter, open_engine = counted
    engine = open_engine(ANY_TARGET + rules)

    def run(id):
        assert engine.run(request(id, n=1)).state is State.CONFIRMED

    # On the way, each window becomes busy enough to keep its total.
    assert {counter.during(lambda n=n: run(f"n{n}")) for n in range(40)} == {1 + 2 + 2}
    assert counter.during(lambda: run("n0")) == 1 + 2


def test_a_claim_that_waits_for_an_observation_takes_two_more(counted, postgres_world):
    counter, open_engine = counted
    adapter = postgres_world.poster(observe=lambda request: Observation(target=request.target))
    engine = open_engine(ANY_TARGET + EVERY_GUARD, adapter)
    # It looks, judges before it observes, claims, submits and concludes.
    assert counter.during(lambda: engine.run(request(n=1)).unwrap()) == 1 + 2 + 2 + 2 + 2


def test_the_runs_of_a_batch_share_their_round_trips(counted):
    counter, open_engine = counted
    engine = open_engine(ANY_TARGET + EVERY_GUARD)
    driver, runner = engine._runner.driver, engine._runner
    for start in (0, 20, 40):
        steps = [runner.steps(request(f"n{n}", f"t{n}", n=1)) for n in range(start, start + 20)]
        instructions = [next(each) for each in steps]
        for expected in (1, 2):
            answers = []
            assert expected == counter.during(
                lambda a=answers, i=instructions: a.extend(driver.meet_together(i))
            )
            instructions = [each.send(a.value) for each, a in zip(steps, answers, strict=True)]
        for each, call in zip(steps, instructions, strict=True):
            call.submission.lease.end()
            each.close()
    assert engine.status().counts == {State.SUBMITTED: 60}


@pytest.mark.long
@pytest.mark.parametrize(("way", "prepares"), [("postgres_world", True), ("bouncer_world", False)])
def test_statements_are_prepared_only_on_a_connection_that_is_ours(request, way, prepares):
    engine = request.getfixturevalue(way).engine()
    for n in range(12):
        engine.run(support.request(f"n{n}")).unwrap()
    sql = "SELECT EXISTS (SELECT 1 FROM pg_prepared_statements)"
    assert engine._store.read(lambda tx: tx.execute(sql, ()).fetchone()) == (prepares,)
