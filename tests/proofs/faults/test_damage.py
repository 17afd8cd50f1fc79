"""A damaged store gives a `StoreError` or an audit finding, and never another exception.

The file has no checksums. Damage that leaves it well formed goes unnoticed by a run, and the last
tests here show what that can cost.
"""

import itertools
import os
import random
import shutil
import time
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import pytest

from actlatch import Engine, NotSent, OperatorError, Policy, StoreError, diagram
from actlatch.admin import overview
from actlatch.drivers import sync
from actlatch.run.call import Call
from actlatch.store import pruning, usage
from actlatch.store.sqlite.store import SqliteStore
from proofs.faults.disk import sql
from support import crash_at, policy_text, raising, request
from support.sizes import size

pytestmark = pytest.mark.slow

PAGE = 4096
DAY = 86400
MADE_AT = 1_800_000_000.5
POLICY = Policy.parse(
    policy_text(
        'targets = ["*"]\nshow = ["amount"]\napproval = { field = "amount", over = 5 }\n'
        'limits = [{ sum = "amount", max = 1000, per = "1d" }]\nkeep_payload = "1d"\n'
        "[operations.other]"
    )
)
AMOUNTS = {"confirmed": 1, "unknown": 1, "submitted": 1, "released": 1, "held": 9, "approved": 9}
# Only this meets the limit, which must not be what stops a repeat of the others.
TOO_MUCH = request("too-much", amount=999)
NEVER_AGAIN = {"confirmed", "unknown", "submitted", "held"}
NONSENSE = ["SECRET", b"\xffSECRET", "[1]", '{"amount": "SECRET"}', 1e300, -(2**62), ""]
COPIES = itertools.count()


def order(id):
    return request(id, amount=AMOUNTS.get(id, 1))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A closed store with an action in each state, a pause and evidence. Its bytes never vary."""
    path = tmp_path_factory.mktemp("damage") / "sound.db"
    faults = {"unknown": raising(OSError()), "released": raising(NotSent())}
    adapter = SimpleNamespace(submit=lambda request, _: faults.get(request.id, dict)(), inline=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "urandom", random.Random(1).randbytes)
        patch.setattr(time, "time", lambda: MADE_AT)
        store = SqliteStore(path, clock=time.time)
        with Engine(POLICY, store=store, adapters={"notify": adapter}) as engine:
            for id in AMOUNTS:
                with suppress(StopIteration):
                    crash_at(
                        engine, order(id), lambda n, id=id: id == "submitted" and type(n) is Call
                    )
            engine.approve("approved", by="me")
            engine.add_evidence("confirmed", "receipt", by="me")
            engine.pause("other", reason="a test", by="me")
    return path


@pytest.fixture
def world(world, monkeypatch):
    """Waiting for a lease takes no time."""
    hurried = SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: world.clock.advance(3600))
    monkeypatch.setattr(sync, "time", hurried)
    return world


def draw(engine):
    engine._store.read(lambda tx: overview.gather(engine._setting, tx))
    for view in ({"action": "confirmed"}, {"traffic": True}):
        diagram(engine, **view).render("dot")


def bounded(method):
    """A loop without an end fails its test, and does not fill the memory."""
    calls = itertools.count()

    def counted(*arguments):
        assert next(calls) < 1000, "the store is used without end"
        return method(*arguments)

    return counted


def use(world):
    """Do all that a user might. Returns the complaints of the audit, and those of the rest."""
    world.receiver._requests.clear()
    world.clock.offset, findings, errors = MADE_AT + 100 - time.time(), [], []

    def attempt(call, *arguments):
        try:
            return call(*arguments)
        except StoreError as error:
            errors.append(str(error))
        except OperatorError:
            pass
        return None

    if store := attempt(world.store):
        store.read, store.write = bounded(store.read), bounded(store.write)
        with Engine(POLICY, store=store, adapters={"notify": world.poster(inline=True)}) as engine:
            findings = [finding.message for finding in attempt(engine.audit) or ()] + errors
            for id in ("confirmed", "held"):
                attempt(engine.show, id)
            for call in (engine.ledger, engine.status, engine.list, engine.run_approved):
                attempt(call)
            attempt(draw, engine)
            for one in (*map(order, AMOUNTS), TOO_MUCH):
                attempt(engine.run, one)
            # After the runs, or it would settle the actions that they are to meet.
            attempt(partial(engine.reconcile, send=True))
            attempt(engine.approve, "held")
            attempt(engine.resolve, "unknown", "complete", "looked")
            world.clock.advance(400 * DAY)
            attempt(engine.prune, timedelta(days=1))
    else:
        findings = errors
    assert "SECRET" not in repr(errors)
    return findings, errors


def restore(world, content):
    """Under a new name, since a closed engine goes on offering an answer that its store refused."""
    for file in world.folder.glob("*.db*"):
        file.unlink(missing_ok=True)
    world.path = world.folder / f"{next(COPIES)}.db"
    world.path.write_bytes(content)


def test_an_undamaged_store_draws_no_complaint_and_sends_only_what_is_due(world, sound):
    shutil.copy(sound, world.path)
    assert use(world) == ([], [])
    assert world.arrived == {"released": 1, "approved": 1}


def test_an_undamaged_store_says_when_a_full_limit_has_room(world, sound):
    shutil.copy(sound, world.path)
    world.clock.offset = MADE_AT + 100 - time.time()
    with Engine(POLICY, store=world.store(), adapters={"notify": world.poster()}) as engine:
        outcome = engine.run(TOO_MUCH)
    assert outcome.reason == "limit_reached"
    assert outcome.retry_at.timestamp() == pytest.approx(MADE_AT + DAY, abs=1)


@pytest.mark.parametrize("step", [7001, pytest.param(size(1031, 257), marks=pytest.mark.long)])
def test_a_truncated_store_is_refused_and_sends_nothing(world, sound, step):
    whole = sound.read_bytes()
    for length in (1, 99, 100, PAGE, len(whole) - PAGE, *range(step, len(whole) - PAGE, step)):
        restore(world, whole[:length])
        findings, _ = use(world)
        assert findings, length
        assert world.arrived == {}


@pytest.mark.parametrize(
    "fill",
    [
        pytest.param(bytes(PAGE), id="zeros"),
        pytest.param(random.Random(1).randbytes(PAGE), id="noise", marks=pytest.mark.long),
    ],
)
def test_any_overwritten_page_is_reported_and_sends_no_id_again(world, sound, fill):
    whole = sound.read_bytes()
    for start in range(0, len(whole), PAGE):
        restore(world, whole[:start] + fill + whole[start + PAGE :])
        findings, _ = use(world)
        assert findings, start
        assert NEVER_AGAIN.isdisjoint(world.arrived), start


def reorderings(whole):
    """Copies in which the first row of a page has changed places with another of its rows."""
    for start in range(PAGE, len(whole), PAGE):
        is_leaf, rows = whole[start] in (10, 13), int.from_bytes(whole[start + 3 : start + 5])
        for other in range(1, rows * is_leaf):
            copy, a, b = bytearray(whole), start + 8, start + 8 + 2 * other
            copy[a : a + 2], copy[b : b + 2] = whole[b : b + 2], whole[a : a + 2]
            yield copy


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.long)])
def test_rows_out_of_order_are_reported_and_not_read_for_ever(world, sound, step):
    complaints = set()
    for content in list(reorderings(sound.read_bytes()))[::step]:
        restore(world, content)
        findings, errors = use(world)
        assert findings
        complaints.update(errors)
    assert any("a ledger row cannot be read" in complaint for complaint in complaints)


def read_window(store):
    window = usage.Window("live", "notify", usage.WHOLE_OPERATION, DAY, "amount")
    return store.read(lambda tx: list(itertools.islice(usage.oldest_first(tx, window), 100)))


def prune_usage(store):
    return store.write(lambda tx: pruning.prune_usage("live", MADE_AT + DAY, ("", ""), tx), False)


def stride_ledger(store):
    return list(itertools.islice(pruning.strides(store, "ledger"), 100))


@pytest.mark.parametrize("walk", [read_window, prune_usage, stride_ledger])
def test_each_walk_by_pages_refuses_rows_out_of_order(world, sound, monkeypatch, walk):
    monkeypatch.setattr(usage, "_PAGE", 2)
    monkeypatch.setattr(pruning, "STRIDE", 1)
    world.clock.offset = MADE_AT + 100 - time.time()
    shutil.copy(sound, world.path)
    sql(world.path, "UPDATE usage SET at = at + action, counted = 1")
    whole = world.path.read_bytes()

    def refuses(content):
        restore(world, content)
        try:
            with closing(world.store()) as store:
                assert walk(store) or content != whole
        except StoreError as error:
            return "cannot be read" in str(error)
        return False

    assert not refuses(whole)
    assert any(map(refuses, reorderings(whole)))


def test_a_counted_time_that_is_no_date_is_damage(world, sound):
    world.clock.offset = MADE_AT + 100 - time.time()
    shutil.copy(sound, world.path)
    with closing(world.store()) as store:
        assert read_window(store)
        sql(world.path, "UPDATE usage SET at = 1e200")
        with pytest.raises(StoreError, match="what a limit has counted cannot be read"):
            read_window(store)


@pytest.mark.parametrize("kind", ["held", "kept"])
def test_a_payloads_destination_that_is_not_text_is_damage(world, sound, kind):
    shutil.copy(sound, world.path)
    sql(world.path, f"UPDATE {kind}_payloads SET destination = ?", b"\xff")
    assert any(f"a {kind} payload cannot be read" in error for error in use(world)[1])


@pytest.mark.parametrize("start", [MADE_AT, 0])
def test_a_lease_longer_than_any_timeout_is_damage_and_not_waited_for(world, sound, start):
    shutil.copy(sound, world.path)
    sql(world.path, "UPDATE actions SET leased_at = ?, lease_until = ?", start, MADE_AT + 2 * DAY)
    assert any("lease cannot be read" in error for error in use(world)[1])
    assert NEVER_AGAIN.isdisjoint(world.arrived)


@pytest.mark.parametrize("seq", [2**60, 2**63 - 100])
def test_pruning_steps_over_a_gap_in_the_row_numbers(world, sound, seq):
    shutil.copy(sound, world.path)
    sql(world.path, "UPDATE ledger SET seq = ? WHERE id = 'confirmed'", seq)
    use(world)
    assert sql(world.path, "SELECT 1 FROM ledger WHERE id = 'confirmed'") == []


def spoil_each_column(world, sound, choose):
    whole = sound.read_bytes()
    columns = sql(
        sound,
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' AND NOT c.pk AND t.name <> 'acknowledgements'",
    )
    for table, column, value in choose([(*c, value) for c in columns for value in NONSENSE]):
        restore(world, whole)
        sql(world.path, f"UPDATE OR IGNORE {table} SET {column} = ?", value)
        try:
            findings, _ = use(world)
            # An action that has lost its name cannot be found by it.
            if (table, column) in (("actions", "id"), ("actions", "space")):
                assert findings
            else:
                assert NEVER_AGAIN.isdisjoint(world.arrived)
        except BaseException as error:
            error.add_note(f"with {table}.{column} = {value!r}")
            raise


def test_a_bad_value_in_a_row_gives_no_traceback_and_sends_no_id_again(world, sound):
    # One for each place where stored values are decoded.
    cases = [
        ("actions", "updated_at", 1e300),
        ("actions", "lease_until", "SECRET"),
        ("actions", "result", "SECRET"),
        ("actions", "id", "SECRET"),
        ("history", "at", "SECRET"),
        ("ledger", "guards", "SECRET"),
        ("ledger", "fields", "[1]"),
        ("usage", "amounts", '{"amount": "SECRET"}'),
        ("held_payloads", "payload", "[1]"),
        ("held_payloads", "destination", b"\xffSECRET"),
        ("kept_payloads", "destination", b"\xffSECRET"),
        ("pauses", "at", "SECRET"),
        ("evidence", "at", 1e300),
    ]
    spoil_each_column(world, sound, lambda _all: cases)


@pytest.mark.long
def test_no_bad_value_in_any_column_gives_a_traceback_or_sends_an_id_again(world, sound):
    # The step has no factor in common with the number of values, so each column and value is met.
    spoil_each_column(world, sound, lambda cases: cases[:: size(4, 1)])


@pytest.mark.long
def test_no_flipped_bit_gives_a_traceback_or_a_repeat_that_the_audit_misses(world, sound, figures):
    whole, chance, noticed, repeats = sound.read_bytes(), random.Random(1), 0, 0
    places = chance.sample([n for n, byte in enumerate(whole) if byte], size(150, 1000))
    for place in places:
        flipped = bytes([whole[place] ^ 1 << chance.randrange(8)])
        restore(world, whole[:place] + flipped + whole[place + 1 :])
        findings, errors = use(world)
        noticed += bool(findings or errors)
        if not NEVER_AGAIN.isdisjoint(world.arrived):
            repeats += 1
            assert findings, place
    figures(f"{len(places)} flipped bits: {noticed} noticed, {repeats} sent an id again")


@pytest.mark.parametrize(
    "tampering",
    [
        "DELETE FROM actions WHERE id = 'confirmed'",
        "UPDATE actions SET id = 'other' WHERE id = 'confirmed'",
        "UPDATE actions SET state = 'released' WHERE id = 'confirmed'",
    ],
)
def test_a_lost_or_rewritten_action_is_sent_again_and_only_an_audit_can_tell(
    world, sound, tampering
):
    shutil.copy(sound, world.path)
    sql(world.path, tampering)
    findings, _ = use(world)
    assert findings
    assert world.arrived["confirmed"] == 1


def test_a_store_emptied_to_no_bytes_cannot_be_told_from_a_new_one(world):
    for _ in range(2):
        restore(world, b"")
        with world.engine() as engine:
            assert (engine.audit(), engine.run(request()).replayed) == ([], False)
    assert world.arrived == {"a-1": 2}


def test_a_log_deleted_after_a_crash_takes_its_actions_with_it_unnoticed(world):
    world.engine().close()
    without_log = world.path.read_bytes()
    with world.engine() as engine:
        engine.run(request())
        assert world.path.read_bytes() == without_log
    restore(world, without_log)
    engine = world.engine()
    assert (engine.audit(), engine.run(request()).replayed) == ([], False)
    assert world.arrived == {"a-1": 2}
