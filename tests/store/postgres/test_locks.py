"""Two real connections race for each lock. Every race is also run without its lock, and is lost."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

import attrs
import pytest

from actlatch import NotSent, OperatorError, State, StoreError
from actlatch.admin.admin import Admin
from actlatch.admin.census import Census
from actlatch.admin.paging import action_page, ledger_page
from actlatch.drivers import leases
from actlatch.run.call import Call
from actlatch.run.claims import PreconditionUnmet
from actlatch.run.moves import load_settled
from actlatch.store import actions, inbox, usage
from actlatch.store.footprint import STORE, Footprint, touches
from actlatch.store.postgres import store as postgres_store
from actlatch.store.postgres.locks import Locks
from actlatch.store.postgres.transaction import Writing
from support import ANY_TARGET, crash_at, eventually, raising, request

ONE_IN_ALL = f'{ANY_TARGET}\nlimits = [{{ count = 1, per = "1h" }}]'
ONE_EACH = f'{ANY_TARGET}\nlimits = [{{ count = 1, per = "1h", each = "target" }}]'
WAITERS = (
    "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


@pytest.fixture
def world(postgres_world, monkeypatch):
    # A held commit must not be cut off, nor a renewal lapse, because the machine is slow.
    monkeypatch.setattr(postgres_store, "_GRACE_S", 7)
    monkeypatch.setattr(leases, "RENEWAL_S", 30.0)
    return postgres_world


@contextmanager
def held_before_commit(work, nth=1):
    """Run `work` on a thread up to its `nth` commit, which goes ahead when the block ends."""
    real, arrived, go_on = Writing.commit, threading.Event(), threading.Event()
    count = threading.local()

    def commit(tx):
        count.left = getattr(count, "left", 0) - 1
        if count.left == 0:
            arrived.set()
            go_on.wait(60)
        return real(tx)

    def counted():
        count.left = nth
        return work()

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(Writing, "commit", commit)
        future = pool.submit(counted)
        try:
            eventually(lambda: arrived.is_set() or future.done())
            assert arrived.is_set(), future.result()
            yield future
        finally:
            go_on.set()


def race(world, first, second, nth=1):
    """`second` starts while `first` is about to commit, and goes as far as it can."""
    with ThreadPoolExecutor(1) as pool, held_before_commit(first, nth) as earlier:
        later = pool.submit(second)
        eventually(lambda: later.done() or world.sql(WAITERS))
    return earlier.exception(60) or earlier.result(), later.exception(60) or later.result()


def runs(engine, *arguments, **payload):
    return lambda: engine.run(request(*arguments, **payload)).state


def one_id(world):
    return race(world, runs(world.engine()), runs(world.engine())) == ("confirmed", "confirmed")


def two_votes(world):
    rules = f"{ANY_TARGET}\napproval = {{ count = 2 }}"
    engine = world.engine(rules)
    engine.run(request())
    race(world, *(partial(world.engine(rules).approve, "a-1", by=name) for name in ("ann", "bo")))
    return engine.show("a-1").state is State.RELEASED


def asking_and_voting(world):
    rules = f'{ANY_TARGET}\napproval = {{ approvers = ["ann", "bo"] }}'
    engine, other = world.engine(rules), world.engine(rules)
    engine.run(request(), by="dee")
    ask, vote = partial(engine.run, request(), by="ann"), partial(other.approve, "a-1", by="ann")
    return isinstance(race(world, ask, vote)[1], OperatorError)


def a_renewal_and_a_recovery(world, whole_store=False):
    engine = world.engine()
    crash_at(engine, request(), lambda instruction: isinstance(instruction, Call))
    world.clock.advance(60)
    token = world.sql("SELECT token FROM actlatch.actions")[0][0]
    lease = leases.Lease("live", "a-1", token, None, None)
    renew = partial(world.store().write, partial(leases.renew, [lease]), True)
    settle = partial(engine._store.write, lambda tx: load_settled(tx, "live", "a-1"), True)
    race(world, renew, settle if whole_store else engine.recover)
    return world.sql("SELECT state FROM actlatch.actions") == [("submitted",)]


def limit_of_the_operation(world):
    race(world, runs(world.engine(ONE_IN_ALL), "a", "x"), runs(world.engine(ONE_IN_ALL), "b", "y"))
    return world.arrived == {"a": 1}


def limit_of_a_target(world):
    race(world, runs(world.engine(ONE_EACH), "a"), runs(world.engine(ONE_EACH), "b"))
    return world.arrived == {"a": 1}


def limit_that_only_the_other_policy_has(rules, world):
    race(world, runs(world.engine(), "a"), runs(world.engine(rules), "b"))
    return world.arrived == {"a": 1}


def total_that_only_another_policy_keeps(world):
    limited = world.engine(f'{ANY_TARGET}\nlimits = [{{ count = 42, per = "1h" }}]')
    limited.run_many([request(f"n{n}") for n in range(40)])
    race(world, runs(world.engine(), "a", "x"), runs(world.engine(), "b", "y"))
    assert world.arrived.keys() >= {"a", "b"}
    return limited.run(request("over")).state is State.DENIED


def a_release_and_a_limit(world):
    unsent = world.engine(ONE_IN_ALL, world.poster(raising(NotSent())))
    race(world, runs(unsent, "a", "x"), runs(world.engine(ONE_IN_ALL), "b", "y"), nth=2)
    return world.arrived == {"b": 1}


def stop_on_unknown(world):
    doubting = world.engine(adapter=world.poster(after=raising(OSError())))
    careful = world.engine(f"{ANY_TARGET}\nstop_on_unknown = true")
    race(world, runs(doubting, "a"), runs(careful, "b"), nth=2)
    return world.arrived == {"a": 1}


def required_step(world):
    rules = (
        f'{ANY_TARGET}\nrequires = [{{ operation = "charge", id = "charge:{{payload.order}}" }}]\n'
        f"[operations.charge]\n{ANY_TARGET}"
    )
    adapters = {"notify": world.poster(), "charge": world.poster()}
    engine, other = (world.engine(rules, adapters=adapters) for _ in range(2))
    race(world, runs(engine, "charge:1", "bank", "charge"), runs(other, "b", order=1), nth=2)
    return world.arrived == {"charge:1": 1, "b": 1}


def precondition_on_another_id(world):
    """As when two gateways each find that no call like theirs was made."""

    def unless(other, id):
        runner = world.engine()._runner
        binding = attrs.evolve(
            runner.binding(request()),
            precondition=lambda tx: not actions.existing(tx, "live", [other]),
        )
        with suppress(PreconditionUnmet):
            runner.drive(runner.steps(request(id, id), binding))

    race(world, partial(unless, "b", "a"), partial(unless, "a", "b"))
    return world.arrived == {"a": 1}


def cursor_of_a_poll(world):
    store, box = world.store(), inbox.Inbox("live", "notify", "source")
    moves = (partial(store.write, partial(inbox.move_cursor, box, None, to), True) for to in "12")
    return race(world, *moves) == (True, False)


def pause(world):
    engine, submitted = world.engine(), "SELECT COUNT(*) FROM actlatch.actions"
    _, then = race(world, runs(engine), lambda: engine.pause() or world.sql(submitted))
    return then == world.sql(submitted)


def body_that_names_no_locks(world):
    engine = world.engine()
    count = partial(engine._store.write, lambda tx: actions.counts(tx, "live"), False)
    return race(world, runs(engine), count)[1] != {}


def kind(name):
    return lambda lock, _alone: lock[0] == name


def scope(is_whole, alone):
    return lambda lock, how: lock[0] == "usage" and (lock[3] == "", how) == (is_whole, alone)


RACES = {
    "one id": (one_id, kind("action")),
    "two votes": (two_votes, kind("action")),
    "asking and voting": (asking_and_voting, kind("action")),
    "renewal and recovery": (a_renewal_and_a_recovery, kind("action")),
    "renewal and whole store": (
        partial(a_renewal_and_a_recovery, whole_store=True),
        kind("renewals"),
    ),
    "required step": (required_step, lambda lock, alone: lock[0] == "action" and not alone),
    "limit of the operation": (limit_of_the_operation, scope(True, alone=True)),
    "limit of a target": (limit_of_a_target, scope(False, alone=True)),
    "other policy's limit": (
        partial(limit_that_only_the_other_policy_has, ONE_IN_ALL),
        scope(True, alone=False),
    ),
    "other policy's limit of a target": (
        partial(limit_that_only_the_other_policy_has, ONE_EACH),
        scope(False, alone=False),
    ),
    "other policy's total": (total_that_only_another_policy_keeps, scope(True, alone=True)),
    "release": (a_release_and_a_limit, scope(True, alone=False)),
    "making doubt": (stop_on_unknown, lambda lock, alone: lock[0] == "doubt" and alone),
    "finding doubt": (stop_on_unknown, lambda lock, alone: lock[0] == "doubt" and not alone),
    "cursor": (cursor_of_a_poll, kind("inbox")),
    "precondition": (precondition_on_another_id, kind("store")),
    "whole store": (body_that_names_no_locks, lambda lock, alone: lock == STORE and alone),
    "pause": (pause, lambda lock, alone: lock == STORE and not alone),
}


@pytest.mark.parametrize("removed", [False, True], ids=["with", "without"])
@pytest.mark.parametrize("name", RACES)
def test_a_race_comes_out_right_with_its_lock_and_wrong_without(world, monkeypatch, name, removed):
    comes_out_right, is_its_lock = RACES[name]
    take = Locks.take

    def take_the_others(self, locks):
        return take(self, {k: alone for k, alone in locks.items() if not is_its_lock(k, alone)})

    if removed:
        monkeypatch.setattr(Locks, "take", take_the_others)
    assert comes_out_right(world) is not removed


@pytest.mark.parametrize(
    ("rules", "target"),
    [(ANY_TARGET, "x"), (f"{ANY_TARGET}\nstop_on_unknown = true", "x"), (ONE_EACH, "y")],
    ids=["no limit", "stop_on_unknown", "a limit for each target"],
)
def test_a_run_does_not_wait_for_one_that_touches_nothing_of_its_own(world, rules, target):
    engine = world.engine(rules)
    with held_before_commit(runs(engine, "a", "x")):
        assert (runs(engine, "b", target)(), world.arrived) == ("confirmed", {"b": 1})
    assert world.arrived == {"a": 1, "b": 1}


def test_evidence_does_not_wait_for_the_run_of_another_action(world):
    engine = world.engine()
    engine.run(request("a"))
    with held_before_commit(runs(engine, "b")) as other:
        assert len(engine.add_evidence("a", "receipt").evidence) == 1
    assert other.result() == "confirmed"


def test_the_same_id_in_another_schema_does_not_wait(world):
    other = world.engine(store=postgres_store.PostgresStore(f"{world.url}?schema=other"))
    with held_before_commit(runs(world.engine(ONE_IN_ALL))):
        assert runs(other)() == "confirmed"
        other.pause()


def test_a_renewal_skips_a_locked_action_and_renews_the_others(world):
    engine = world.engine()
    for id in "ab":
        crash_at(engine, request(id), lambda instruction: isinstance(instruction, Call))
    stored = partial(world.sql, "SELECT id, token, leased_at FROM actlatch.actions ORDER BY id")
    before = stored()
    both = [leases.Lease("live", id, token, None, None) for id, token, _ in before]
    renew = partial(engine._store.write, partial(leases.renew, both), True)
    lock_a = touches(lambda: actions.changing("live", "a"))(lambda tx: None)
    with held_before_commit(partial(engine._store.write, lock_a, False)):
        assert renew() is False
        assert [old == new for old, new in zip(before, stored(), strict=True)] == [True, False]
    assert (renew(), stored()[0] == before[0]) == (True, False)


def test_a_body_that_needs_more_than_it_named_is_run_again_with_more_and_commits_once(world):
    engine, held = world.engine(), []
    engine.run(request())

    @touches(Footprint)
    def save(tx):
        held.append(tx.held)
        tx.insert("pauses", "operation, actor, at", ("other", "me", 0.0))
        # Even a body that swallows the refusal cannot commit.
        with suppress(Exception):
            actions.save(tx, actions.load(tx, "live", "a-1"))

    engine._store.write(save, False)
    own = actions.lock("live", "a-1")
    assert [locks.get(own) for locks in held] == [None, False, True]
    assert len(engine.status().pauses) == 1


def test_a_body_that_keeps_needing_more_gets_the_whole_store(world):
    held = []

    @touches(Footprint)
    def load_many(tx):
        held.append(tx.held[STORE])
        for id in "abcdefgh":
            actions.load(tx, "live", id)

    world.store().write(load_many, False)
    assert held == [False, False, False, True]


def test_a_request_for_more_recipients_than_the_server_has_locks_is_sent(world):
    adapter = world.poster(targets=lambda _request: [f"r{n}" for n in range(400)])
    engine = world.engine(ONE_EACH, adapter)
    assert [runs(engine, id)() for id in "ab"] == ["confirmed", "denied"]


def test_a_save_over_a_changed_row_fails_the_commit_that_is_already_on_its_way(world):
    engine = world.engine()
    engine.run(request())

    def save(tx):
        action = actions.load(tx, "live", "a-1")
        world.sql("UPDATE actlatch.actions SET token = 'another'")
        actions.save(tx, action)
        tx.queue("DELETE FROM history", ())

    with pytest.raises(StoreError, match="changed under a transaction"):
        engine._store.write(save, True)
    assert engine.show("a-1").history


def test_a_change_that_the_server_refuses_fails_only_its_own_run_of_a_batch(world):
    engine = world.engine()
    world.sql("ALTER TABLE actlatch.actions ADD CHECK (id <> 'b')")
    with pytest.raises(StoreError, match="sent nothing for b"):
        engine.run_many([request(id, id) for id in "abc"], concurrency=3)
    assert world.arrived == {"a": 1, "c": 1}


def test_batches_that_name_the_same_locks_in_opposite_orders_do_not_deadlock(world):
    rules = f'{ANY_TARGET}\nlimits = [{{ count = 3, per = "1h", each = "target" }}]'
    targets = [f"t{n}" for n in range(20)]

    def send(n):
        order = targets[:: (-1) ** n]
        world.engine(rules).run_many([request(f"{n} {t}", t) for t in order], concurrency=20)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(4)))
    assert sorted(id.split()[1] for id in world.arrived.elements()) == sorted(targets * 3)


def test_a_total_that_a_batch_keeps_in_its_head_is_the_stored_one(world):
    engine = world.engine(f'{ANY_TARGET}\nlimits = [{{ sum = "n", max = 100, per = "1h" }}]')
    engine.run_many([request(f"n{n}", f"t{n}", n=1) for n in range(120)], concurrency=16)
    window = usage.Window("live", "notify", "", 3600.0, "n")
    assert len(world.arrived) == engine._store.read(partial(usage.used, window=window)) == 100


def test_a_listener_hears_of_an_actions_moves_in_order_though_one_commits_reply_is_slow(
    world, monkeypatch
):
    heard, committed, overtaken = [], threading.Event(), threading.Event()
    engine = world.engine(f"{ANY_TARGET}\napproval = true", listeners=[heard.append])
    commit = Writing.commit

    def slow_reply(tx):
        commit(tx)
        if committed.is_set():
            overtaken.set()
        else:
            committed.set()
            overtaken.wait(20)
            eventually(lambda: world.sql("SELECT state FROM actlatch.actions") == [("failed",)])

    monkeypatch.setattr(Writing, "commit", slow_reply)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(engine.run, request())
        assert committed.wait(20)
        engine.reject("a-1")
    eventually(lambda: len(heard) == 2)
    assert [move.trigger for move in heard] == ["hold", "reject"]


@pytest.mark.parametrize("page", [action_page, ledger_page])
def test_a_page_waits_for_a_row_with_a_lower_number_that_commits_later(world, monkeypatch, page):
    engine, asked = world.engine(), threading.Event()
    admin, settled_seq = Admin(engine._store, engine._setting), engine._store.settled_seq
    monkeypatch.setattr(engine._store, "settled_seq", lambda *a: asked.set() or settled_seq(*a))
    with ThreadPoolExecutor(1) as pool:
        with held_before_commit(runs(engine, "a")):
            engine.run_many([request(id) for id in "bc"])
            first = pool.submit(page, admin, 0, 1)
            eventually(lambda: first.done() or asked.is_set())
        rows, after = first.result()
    assert [row.id for row in rows + page(admin, after, 10)[0]] == ["a", "b", "c"]


def test_the_metrics_count_a_row_with_a_lower_number_that_commits_later(world):
    engine = world.engine()
    census = Census(Admin(engine._store, engine._setting))
    with held_before_commit(runs(engine, "a")):
        engine.run(request("b"))
        assert census.count().counts == {("notify", "confirmed"): 1}
    for _ in range(2):
        assert census.count().counts == {("notify", "confirmed"): 2}


def test_gaps_in_the_row_numbers_are_no_damage_and_pruning_passes_them(world):
    engine = world.engine()
    for id in "abc":
        engine.run(request(id))
        for table in ("actions", "ledger"):
            world.sql(f"SELECT nextval('actlatch.{table}_seq_seq') FROM generate_series(1, 5000)")
    assert ([action.id for action in engine.list()], engine.audit()) == (["a", "b", "c"], [])
    world.clock.advance(60)
    pruned = engine.prune(timedelta(0))
    assert (pruned.actions, pruned.ledger_rows) == (3, 3)
