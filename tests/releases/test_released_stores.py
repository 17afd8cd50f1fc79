"""The stores that d014b4e wrote open whole, and work goes on from where it stopped.

d014b4e/write_stores.py says what is in them.
"""

import json
import shutil
import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from actlatch import Engine, Event, MockAdapter, Policy, Request, State
from support.cli import invoke

RELEASE = Path(__file__).parent / "d014b4e"
POLICY = (RELEASE / "actlatch.toml").read_text()
WRITTEN_AT = 1_767_225_600
HOUR, DAY = 3600, 86400


class Released:
    """A copy of the release's store, ten minutes after it was written."""

    def __init__(self, world, kind):
        self.world, self.keys_sent = world, {}
        self.recorded = json.loads((RELEASE / f"{kind}.json").read_text())
        self.requests = {row[0]: Request(*row) for row in self.recorded["requests"]}
        self.actions = {row["id"]: row for row in self.recorded["actions"]}
        if kind == "sqlite":
            shutil.copyfile(RELEASE / "store.sqlite3", world.path)
        else:
            world.sql((RELEASE / "postgresql.sql").read_text(encoding="utf-8"))
        world.clock.advance(WRITTEN_AT + 600 - time.time())

    def engine(self, policy=POLICY, mode=None):
        poster = self.world.poster(lambda r, attempt: self.keys_sent.update({r.id: attempt.key}))
        adapters = dict.fromkeys(["notify", "counted", "pay", "careful", "paused"], poster)
        adapters["inbox"] = MockAdapter(events=[Event(id, "room", {}) for id in ("seen", "new")])
        store = self.world.store()
        self.world.engines.append(
            Engine(Policy.parse(policy), store=store, mode=mode, adapters=adapters)
        )
        return self.world.engines[-1]


@pytest.fixture
def released(world, store_kind, monkeypatch):
    monkeypatch.setenv("RECEIVER_URL", world.receiver.url)
    return Released(world, store_kind)


@pytest.fixture
def engine(released):
    engine = released.engine()
    yield engine
    assert engine.audit() == []


def like(recorded, value):
    """`value` in the shape of what was recorded of it. A record may have gained fields."""
    if isinstance(value, datetime):
        return str(value)
    if isinstance(recorded, list):
        return [like(*pair) for pair in zip(recorded, value, strict=True)]
    if isinstance(recorded, dict) and not isinstance(value, Mapping):
        return {name: like(field, getattr(value, name)) for name, field in recorded.items()}
    return value


def reasons(engine, operation, *targets_and_payloads):
    return [
        engine.run(Request(f"new:{n}", operation, target, payload)).reason
        for n, (target, payload) in enumerate(targets_and_payloads)
    ]


def test_every_action_reads_as_the_release_read_it(released, engine):
    states = " ".join(sorted({action["state"] for action in released.actions.values()}))
    assert states == "claimed confirmed failed held released submitted unknown"
    assert [action.id for action in engine.list()] == list(released.actions)
    # On SQLite, the upgrade takes the claim away.
    del released.actions["claimed"]
    for id, recorded in released.actions.items():
        assert like(recorded, engine.show(id)) == recorded


def test_every_ledger_row_reads_as_the_release_read_it(released, engine):
    for recorded, row in zip(released.recorded["ledger"], engine.ledger(), strict=True):
        guards = recorded.pop("guards")
        assert guards.items() <= row.guards.items()
        if row.id != "claimed":
            assert like(recorded, row) == recorded


def test_what_was_settled_or_in_doubt_replays_and_is_not_sent(released, engine, world):
    for id, request in released.requests.items():
        recorded = released.actions[id]
        if recorded["state"] in ("confirmed", "failed", "unknown", "held"):
            outcome = engine.run(request)
            assert (id, outcome.state, outcome.replayed) == (id, recorded["state"], True)
            assert outcome.result == recorded["result"]
    engine.run(Request("control", "notify", "room"))
    assert world.arrived == {"control": 1}


def test_another_payload_or_target_under_a_stored_id_is_a_conflict(released, engine, world):
    for id, one in released.requests.items():
        other_payload = Request(id, one.operation, one.target, {**one.payload, "more": 1})
        other_target = Request(id, one.operation, "elsewhere", one.payload)
        found = [engine.run(request).reason for request in (other_payload, other_target)]
        assert (id, found) == (id, ["id_conflict"] * 2)
    engine.run(Request("control", "notify", "room"))
    assert world.arrived == {"control": 1}


def test_an_older_releases_decorated_call_replays_and_other_arguments_conflict(engine):
    calls = []

    @engine.action("invoice", id="invoice:{number}", target="{customer}")
    def send_invoice(number, customer, total, lines=("a", "b"), urgent=False):
        calls.append(number)

    again = send_invoice(7, "customer-1", Decimal("19.90"))
    assert (again.replayed, again.unwrap()) == (True, 7)
    assert send_invoice(7, "customer-1", Decimal("20.00")).reason == "id_conflict"
    send_invoice(8, "customer-1", Decimal("19.90"))
    assert calls == [8]


def test_what_was_not_sent_goes_once_under_its_old_key(released, engine, world):
    ids = ["released", "unknown:safe", "failed:reopened", "claimed", "unknown", "failed:pruned"]
    world.clock.advance(HOUR)
    engine.resolve("unknown", "safe", "not there")
    engine.reopen("failed:pruned", "mended")
    for id in ids * 2:
        assert engine.run(released.requests[id]).state is State.CONFIRMED
    assert world.arrived == dict.fromkeys(ids, 1)
    assert released.keys_sent == {id: released.actions[id]["key"] for id in ids}


def test_a_submission_whose_worker_died_becomes_unknown(released, engine, world):
    world.clock.advance(HOUR)
    outcome = engine.run(released.requests["submitted"])
    assert (outcome.state, outcome.reason) == (State.UNKNOWN, "unknown_after_crash")
    assert engine.show("submitted").mark == "connected"
    engine.run(Request("control", "notify", "room"))
    assert world.arrived == {"control": 1}


def test_an_older_releases_unknown_still_halts_its_target(engine):
    assert reasons(engine, "careful", ("doubtful", {}), ("other", {})) == ["target_in_doubt", None]


def test_an_older_releases_submissions_still_count_against_a_limit(engine, world):
    found = reasons(engine, "counted", ("x", {}), ("z", {}), ("w", {}))
    assert found == ["limit_reached", None, "limit_reached"]
    world.clock.advance(DAY)
    assert engine.run(Request("next day", "counted", "x")).state is State.CONFIRMED


def test_an_older_releases_amounts_still_count_against_a_budget(engine, world):
    found = reasons(engine, "pay", *(("room", {"amount": n}) for n in ("28.61", "28.60", "0.01")))
    assert found == ["limit_reached", None, "limit_reached"]
    world.clock.advance(20 * DAY)
    assert engine.run(Request("later", "pay", "room", {"amount": "71.40"})).reason is None


def test_a_new_budget_counts_an_amount_that_the_release_showed(released):
    limits = 'limits = [{ sum = "amount", max = 20, per = "1d" }]\nshow = '
    engine = released.engine(POLICY.replace("show = ", limits))
    found = reasons(engine, "notify", ("room", {"amount": "7.51"}), ("room", {"amount": "7.50"}))
    assert found == ["limit_reached", None]


def test_an_approval_sends_its_payload_once_and_a_hold_can_be_approved(released, engine, world):
    assert [(one.id, one.state) for one in engine.run_approved()] == [("approved", "confirmed")]
    engine.approve("held")
    assert [(one.id, one.state) for one in engine.run_approved()] == [("held", "confirmed")]
    assert engine.run_approved() == []
    assert engine.run(released.requests["approved"]).replayed
    assert engine.run(released.requests["expired"]).state is State.HELD
    for id, received in zip(["approved", "held"], world.receiver.requests, strict=True):
        assert (received.path, received.json) == ("/refunds/room", {"amount": 50, "why": id})
        assert released.actions[id]["key"] in received.headers["idempotency-key"]


def test_an_approval_that_has_run_out_sends_nothing(released, engine, world):
    world.clock.advance(DAY)
    assert engine.run_approved() == []
    assert engine.run(released.requests["approved"]).state is State.HELD
    engine.run(Request("control", "notify", "room"))
    assert world.arrived == {"control": 1}


def test_an_older_releases_pause_holds_until_it_is_lifted(released, engine, world):
    recorded = released.recorded["pauses"]
    assert like(recorded, engine.status().pauses) == recorded
    assert engine.run(Request("denied", "paused", "room")).reason == "capability_disabled"
    assert not world.arrived
    engine.resume("paused")
    engine.run(Request("denied", "paused", "room"))
    assert world.arrived == {"denied": 1}


def test_an_event_acknowledged_by_an_older_release_is_not_polled_again(engine):
    assert [event.id for event in engine.poll("inbox")] == ["new"]


def test_mock_runs_and_dry_runs_have_used_no_live_id(released, engine, world):
    assert released.engine(mode="mock").run(Request("mock", "notify", "room")).replayed
    engine.run_many([Request(id, "notify", "room") for id in ("mock", "dry-run")])
    assert world.arrived == {"mock": 1, "dry-run": 1}


def test_an_older_releases_store_can_be_pruned_again_and_still_replays(released, engine, world):
    world.clock.advance(40 * DAY)
    assert engine.prune(timedelta(days=30)).actions > 0
    again = engine.run(released.requests["confirmed"])
    assert (again.state, again.replayed, again.result) == (State.CONFIRMED, True, None)


def test_check_reads_the_store_and_leaves_it_as_the_release_wrote_it(released, world, store_kind):
    def contents():
        if store_kind == "sqlite":
            return world.path.read_bytes()
        return world.sql("SELECT * FROM actlatch.meta ORDER BY name")

    shutil.copy(RELEASE / "actlatch.toml", world.folder)
    before = contents()
    result = invoke(world.folder, "check", "--store", getattr(world, "url", world.path))
    assert (result.code, "not compared" in result.out, contents()) == (0, False, before)
    released.engine().close()
    assert contents() != before
