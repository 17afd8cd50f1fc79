"""What is particular to PostgreSQL: connections that fail, several hosts, and its URL."""

import logging
import multiprocessing
import random
import select
import socket
import threading
import time
from contextlib import suppress

import pytest

from actlatch import Engine, Policy, State, StoreError
from actlatch.run.call import Call
from actlatch.store import actions
from actlatch.store.postgres.store import PostgresStore
from support import crash_at, eventually, request
from support.cli import invoke
from support.postgres import PASSWORD, PostgresWorld, Server, open_engine, work_through
from support.sizes import size

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def world(postgres_world):
    return postgres_world


def test_one_line_of_the_policy_moves_the_store(world):
    for replayed in (False, True):
        with open_engine(world.url, world.receiver.url) as engine:
            assert engine.run(request("it's 100%s ?")).replayed is replayed
    assert (world.arrived, list(world.folder.iterdir())) == ({"it's 100%s ?": 1}, [])


def test_leases_go_by_the_servers_clock(world, monkeypatch):
    engine = world.engine()
    crash_at(engine, request(), lambda need: isinstance(need, Call))
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 3600)
    assert world.engine().show("a-1").state is State.SUBMITTED
    world.clock.advance(32)
    assert engine.show("a-1").state is State.UNKNOWN


@pytest.mark.parametrize(
    "first",
    [
        pytest.param(lambda tx: actions.load(tx, "live", "a-1"), id="look-up"),
        pytest.param(lambda tx: tx.now, id="time"),
        pytest.param(lambda tx: tx.execute("DELETE FROM history", ()), id="execute"),
        pytest.param(lambda tx: tx.queue("DELETE FROM history", ()), id="queue"),
        pytest.param(
            lambda tx: tx.insert("pauses", "operation, actor, at", ("", "me", 0.0)), id="insert"
        ),
    ],
)
def test_a_writer_notices_a_replaced_store_whatever_it_does_first(world, first):
    store = world.engine()._store
    store.write(first, False)
    world.sql("UPDATE actlatch.meta SET value = 'ff' WHERE name = 'key'")
    with pytest.raises(StoreError, match="upgraded or replaced"):
        store.write(first, False)


def test_a_server_that_does_not_wait_for_its_disk_is_made_to(world):
    world.sql(f"ALTER DATABASE {world.database} SET synchronous_commit = off")
    store = world.engine()._store
    setting = "SELECT current_setting('synchronous_commit')"
    found = [store.write(lambda tx: tx.execute(setting, ()).fetchone(), s) for s in (True, False)]
    assert found == [("on",), ("off",)]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("UPDATE actlatch.meta SET value = '999' WHERE name = 'version'", "newer actlatch"),
        ("DROP TABLE actlatch.meta", "is not a store, and was left untouched"),
    ],
)
def test_a_newer_store_or_a_strangers_schema_is_refused(world, change, complaint):
    running = world.engine()
    world.sql(change)
    with pytest.raises(StoreError, match=complaint):
        world.store()
    with pytest.raises(StoreError, match="sent nothing"):
        running.run(request())
    assert world.arrived == {}


def test_no_message_log_or_output_holds_the_password(world, caplog):
    caplog.set_level(logging.DEBUG)
    host = f"127.0.0.1:{world.server.port}"
    urls = [
        world.url.replace("tester", "stranger"),
        f"{world.url}_missing",
        f"{world.url}?nonsense={PASSWORD}",
        f"postgresql://stranger@{host}/postgres?password={PASSWORD}",
        *(f"postgresql://tester:a{odd}{PASSWORD}@{host}/postgres" for odd in "@/?#%["),
        f"mysql+pymysql://tester:{PASSWORD}@{host}/postgres",
        f"jdbc:postgresql://{host}/postgres?password={PASSWORD}",
        f"'{world.url}'",
        f"postgresql://tester@{host}/postgres&password={PASSWORD}",
        f"host=127.0.0.1 port={world.server.port} password={PASSWORD}",
        f"postgresql:/tester:{PASSWORD}@{host}/postgres",
    ]
    said = []
    for url in urls:
        result = invoke(world.folder, "status", "--store", url)
        assert (result.code, result.out) == (2, "")
        said.append(result.err)
        with pytest.raises(StoreError) as raised:
            Engine(Policy.parse(""), store=url)
        said.append(repr(raised.value.__context__))
    for command in (["init"], ["check"], ["run", "sample.csv"], ["status", "--json"], ["pause"]):
        result = invoke(world.folder, *command, "--store", world.url)
        assert result.code == 0
        said += [result.out, result.err]
    assert f"postgresql://tester@{host}" in said[-2]
    assert "SECRET" not in "".join(
        [*said, caplog.text, (world.folder / "actlatch.toml").read_text()]
    )


class Relay:
    """Passes bytes to the server, but hangs up in place of the reply to the chosen commit."""

    def __init__(self, port):
        self._server, self.commits_until_drop = ("127.0.0.1", port), None
        self.frozen = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._pass, args=(client,), daemon=True).start()

    def _pass(self, client):
        with suppress(OSError), client, socket.create_connection(self._server) as server:
            while True:
                for source in select.select([client, server], [], [])[0]:
                    data = source.recv(65536)
                    if source is server and b"COMMIT\0" in data and self.commits_until_drop:
                        self.commits_until_drop -= 1
                        data = data if self.commits_until_drop else b""
                    if not data:
                        return
                    if self.frozen:
                        continue
                    (server if source is client else client).sendall(data)


@pytest.mark.parametrize(
    ("commit", "fate", "state", "arrived"),
    [
        (1, "This run sent nothing", State.RELEASED, {}),
        (2, "a-1 may have been sent", State.CONFIRMED, {"a-1": 1}),
    ],
)
def test_nothing_is_sent_or_reported_on_a_commit_whose_reply_is_lost(
    world, commit, fate, state, arrived
):
    relay = Relay(world.server.port)
    with open_engine(world.server.url(world.database, relay.port), world.receiver.url) as engine:
        relay.commits_until_drop = commit
        with pytest.raises(StoreError, match=f"lost during a commit.*{fate}"):
            engine.run(request())
        other = world.engine()
        eventually(lambda: other.show("a-1").state is not State.SUBMITTED)
        assert (other.show("a-1").state, world.arrived) == (state, arrived)
        assert (other.run(request()).state, world.arrived) == (State.CONFIRMED, {"a-1": 1})
        assert engine.run(request("control")).state is State.CONFIRMED
    relay.close()
    assert world.arrived == {"a-1": 1, "control": 1}


def test_a_server_that_falls_silent_is_given_up_on(world):
    relay = Relay(world.server.port)
    store = PostgresStore(world.server.url(world.database, relay.port), lock_wait_s=0.25)
    engine = world.engine(store=store)
    engine.run(request("control"))
    relay.frozen = True
    with pytest.raises(StoreError, match=r"did not answer for 0\.5s.*sent nothing"):
        engine.run(request())
    relay.frozen = False
    relay.close()
    assert world.arrived == {"control": 1}


def test_a_connection_that_died_while_idle_is_replaced(world):
    def hang_up(*_arguments):
        world.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = 'actlatch' AND datname = current_database()"
        )

    engine = world.engine(adapter=world.poster(after=hang_up))
    assert [engine.run(request(id)).state for id in "ab"] == [State.CONFIRMED] * 2


def test_an_engine_on_postgresql_works_on_both_sides_of_a_fork(world):
    engine = world.engine()
    engine.run(request("before"))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: [engine.run(request(id)).unwrap() for id in ("both", "child")]
    )
    child.start()
    engine.run(request("both"))
    child.join()
    engine.run(request("after"))
    assert (child.exitcode, world.arrived) == (
        0,
        dict.fromkeys(["before", "both", "child", "after"], 1),
    )


QUICK = 'targets = ["*"]\ntimeout = "2s"'


@pytest.mark.long
def test_eight_processes_under_sigkill_send_no_duplicate_and_meet_the_limit_exactly(world):
    rng, limit = random.Random(1), size(500, 1200)
    ids = [f"n{n}" for n in range(limit + 300)]
    rules = f'{QUICK}\nlimits = [{{ count = {limit}, per = "1h" }}]'
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "psycopg_pool", "cattrs", "actlatch.engine"])

    def start():
        arguments = (world.url, world.receiver.url, rules, rng.sample(ids, len(ids)))
        process = context.Process(target=work_through, args=arguments)
        process.start()
        return process

    workers, kills = [start() for _ in range(8)], 0
    while len(world.arrived) < limit - 200:
        world.receiver.wait_for(len(world.arrived) + rng.randrange(5, 15), timeout=120)
        victim = workers.pop(rng.randrange(8))
        victim.kill()
        victim.join()
        workers.append(start())
        kills += 1
    for worker in workers:
        worker.join()
    engine = world.engine(rules)
    world.clock.advance(5)
    counts = engine.status().counts
    confirmed = {action.id for action in engine.list(state="confirmed")}
    print(f"{kills} kills: {dict(counts)}, {len(world.arrived)} arrived")
    assert [worker.exitcode for worker in workers] == [0] * 8
    assert set(world.arrived.values()) == {1}
    assert (
        confirmed
        <= world.arrived.keys()
        <= confirmed | {a.id for a in engine.list(state="unknown")}
    )
    assert counts[State.UNKNOWN] > 0
    assert (counts[State.CONFIRMED] + counts[State.UNKNOWN], engine.audit()) == (limit, [])


@pytest.mark.long
def test_a_server_killed_under_load_causes_no_duplicate_and_no_false_report(
    tmp_path, actlatch_receiver, postgres, program
):
    heard, errors, stop = {}, [], threading.Event()

    def send(engine, prefix):
        n = 0
        while not stop.is_set():
            try:
                heard[f"{prefix}{n}"] = engine.run(request(f"{prefix}{n}")).state
                n += 1
            except StoreError as error:
                errors.append(str(error))
                time.sleep(0.02)

    with Server(program("initdb")) as server:
        world = PostgresWorld(tmp_path, actlatch_receiver, server)
        threads = [threading.Thread(target=send, args=(world.engine(QUICK), p)) for p in "aabcde"]
        for thread in threads:
            thread.start()
        try:
            for _ in range(5):
                world.receiver.wait_for(len(world.receiver.requests) + 100, timeout=120)
                server.kill()
                server.start()
            world.receiver.wait_for(len(world.receiver.requests) + 100, timeout=120)
        finally:
            stop.set()
            for thread in threads:
                thread.join()
        engine = world.engine()
        stored = {action.id: action.state for action in engine.list()}
        confirmed = {id for id, state in heard.items() if state is State.CONFIRMED}
        assert errors
        assert set(world.arrived.values()) == {1}
        assert confirmed <= world.arrived.keys() <= stored.keys()
        assert {stored[id] for id in confirmed} == {State.CONFIRMED}
        assert engine.audit() == []
        world.close()
