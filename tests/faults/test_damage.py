"""A damaged store gives a `StoreError` or an audit finding, and never another exception.

The file has no checksums. Damage that leaves it well formed goes unnoticed by a run, and the last
tests here show what that can cost.
"""

import random
import shutil
from contextlib import suppress
from types import SimpleNamespace

import pytest

from actlatch import Engine, NotSent, OperatorError, Policy, StoreError
from actlatch.runtime.needs import Call
from faults.disk import sql
from support import crash_at, policy_text, raising, request

PAGE = 4096
POLICY = Policy.parse(
    policy_text(
        'targets = ["*"]\nshow = ["amount"]\napproval = { field = "amount", over = 5 }\n'
        'limits = [{ sum = "amount", max = 1000, per = "1d" }]\n[operations.other]'
    )
)
AMOUNTS = {"confirmed": 1, "unknown": 1, "submitted": 1, "released": 1, "held": 9, "approved": 9}
NEVER_AGAIN = {"confirmed", "unknown", "submitted", "held"}
NONSENSE = ["SECRET", b"\xffSECRET", "[1]", '{"amount": "SECRET"}', 1e300, -(2**62), ""]


def order(id):
    return request(id, amount=AMOUNTS.get(id, 1))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A closed store with an action in each state, a pause and evidence."""
    path = tmp_path_factory.mktemp("damage") / "sound.db"
    faults = {"unknown": raising(OSError()), "released": raising(NotSent())}
    adapter = SimpleNamespace(submit=lambda request, _: faults.get(request.id, dict)(), inline=True)
    with Engine(POLICY, store=path, adapters={"notify": adapter}) as engine:
        for id in AMOUNTS:
            with suppress(StopIteration):
                crash_at(engine, order(id), lambda n, id=id: id == "submitted" and type(n) is Call)
        engine.approve("approved")
        engine.add_evidence("confirmed", "receipt")
        engine.pause("other", reason="a test")
    return path


def use(world):
    """Do all that a user might. Returns the complaints of the audit, and those of the rest."""
    world.receiver._requests.clear()
    world.clock.offset, findings, errors = 100, [], []

    def attempt(call, *arguments):
        try:
            return call(*arguments)
        except StoreError as error:
            errors.append(str(error))
        except OperatorError:
            pass
        return None

    if store := attempt(world.store):
        with Engine(POLICY, store=store, adapters={"notify": world.poster(inline=True)}) as engine:
            findings = [finding.message for finding in attempt(engine.audit) or ()] + errors
            for id in ("confirmed", "held"):
                attempt(engine.show, id)
            for call in (engine.ledger, engine.status, engine.list, engine.run_approved):
                attempt(call)
            for id in AMOUNTS:
                attempt(engine.run, order(id))
            attempt(engine.approve, "held")
            attempt(engine.resolve, "unknown", "complete", "looked")
    else:
        findings = errors
    assert "SECRET" not in repr(errors)
    return findings, errors


def restore(world, content):
    for file in world.folder.glob("actlatch.db*"):
        file.unlink()
    world.path.write_bytes(content)


def test_the_sound_store_draws_no_complaint_and_sends_only_what_is_due(world, sound):
    shutil.copy(sound, world.path)
    assert use(world) == ([], [])
    assert world.arrived == {"released": 1, "approved": 1}


@pytest.mark.parametrize("step", [7001, pytest.param(257, marks=pytest.mark.long)])
def test_a_truncated_store_is_refused_and_sends_nothing(world, sound, step):
    whole = sound.read_bytes()
    for size in (1, 99, 100, PAGE, len(whole) - PAGE, *range(step, len(whole) - PAGE, step)):
        restore(world, whole[:size])
        findings, _ = use(world)
        assert findings, size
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
        ("pauses", "at", "SECRET"),
        ("evidence", "at", 1e300),
    ]
    spoil_each_column(world, sound, lambda _all: cases)


@pytest.mark.long
def test_nor_does_any_bad_value_in_any_column(world, sound):
    spoil_each_column(world, sound, list)


@pytest.mark.long
def test_no_flipped_bit_gives_a_traceback_or_a_repeat_that_the_audit_misses(world, sound, capsys):
    whole, chance, noticed, repeats = sound.read_bytes(), random.Random(1), 0, 0
    places = chance.sample([n for n, byte in enumerate(whole) if byte], 1000)
    for place in places:
        flipped = bytes([whole[place] ^ 1 << chance.randrange(8)])
        restore(world, whole[:place] + flipped + whole[place + 1 :])
        findings, errors = use(world)
        noticed += bool(findings or errors)
        if not NEVER_AGAIN.isdisjoint(world.arrived):
            repeats += 1
            assert findings, place
    with capsys.disabled():
        print(f"\n{len(places)} flipped bits: {noticed} noticed, {repeats} sent an id again")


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
